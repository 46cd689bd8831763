"""The page, in a real browser."""

import json
import time

import pytest
from PIL import Image

from building import house
from crbtrack.radio.readings import Readings
from crbtrack.running.events import Event
from live.servers import until
from serving.visitor import TOKEN, at, step

MARKUP = '<img src=x onerror="alert(1)">'
DESKTOP, PHONE = (1280, 800), (360, 740)


class Tab:
    def __init__(self, browser):
        self.browser, self.click, self.value = browser, browser.click, browser.value

    def open(self, visitor, size=DESKTOP):
        shape = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size == PHONE}
        self.browser.send("Emulation.setDeviceMetricsOverride", **shape)
        self.browser.open(visitor.address)

    def texts(self, selector):
        """Of the elements that can be seen."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(one => one.checkVisibility()).map(one => one.textContent)")

    def shows(self, selector, *parts):
        def is_shown():
            texts = self.texts(selector)
            return len(texts) == len(parts) and all(map(str.__contains__, texts, parts))

        until(is_shown, f"{parts} in {selector}")

    def pixel(self, canvas, u, v):
        pen = f"document.getElementById('{canvas}').getContext('2d')"
        return self.value(f"[...{pen}.getImageData({u}, {v}, 1, 1).data]")[:3]

    def on_plan(self, x_m, y_m):
        return self.value(f"import('./page.js').then(page => page.viewport.toScreen([{x_m}, {y_m}]))")


@pytest.fixture
def tab(browser):
    yield Tab(browser)
    assert not browser.dialogs
    browser.open("about:blank")
    browser.send("Emulation.clearDeviceMetricsOverride")


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_an_operator_finds_a_tag_and_its_camera_and_every_id_stays_text(serve, tab, tmp_path, size):
    picture = Image.new("RGB", (120, 60), "white")
    picture.paste("red", (0, 0, 30, 20))  # the north-west corner
    picture.save(tmp_path / "plan.png")
    text = house.site_text().replace(
        "z_m = 3.0\n", 'z_m = 3.0\npicture = "plan.png"\npicture_m = [0, 0, 12, 6]\n'
    )
    board, visitor = serve(house.site(tmp_path, text.replace('"a1"', json.dumps(MARKUP))))
    tags = [at(MARKUP * 5, 2, 2), at("__proto__", 9, 4), at("AA:BB:CC:00:11:22", 9, 2, "first", 0.7)]
    board.anchor_watch.queue(Readings.of([0], "ann", anchor=[1], value=[-60]))
    board.faulty_anchors = lambda: [MARKUP]
    board.post(step(0, tags, [("first", tags[2].tag, (400, 200, 100, 300), "tracked")]))
    board.add_events([Event(65, MARKUP * 5, MARKUP, "enter")])
    board.end()
    tab.open(visitor, size)
    tab.shows("#notice", "The recording has ended")
    assert sorted(tab.texts("#rows .title")) == sorted(one.tag for one in tags)

    box, (u, v) = tab.browser.box("#plan"), tab.on_plan(2, 2)
    tab.click((box["x"] + u, box["y"] + v))
    tab.shows("#chosen-id", MARKUP * 5)
    tab.click("#tab-events")
    tab.shows("#rows button", f"{MARKUP}1:05Entered {MARKUP}")
    assert tab.value("document.documentElement.scrollWidth") == size[0]
    assert tab.value("document.querySelectorAll('img').length") == 1  # the icon

    tab.click("#tab-tags")
    tab.browser.type("aabbcc00", into="#search")
    tab.shows("#chosen-place", "first-east (70%) · first")
    tab.shows("#floors [aria-pressed=true]", "first")
    until(lambda: (red := tab.pixel("plan", *tab.on_plan(2.5, 4.5)))[0] > red[1] + 80, "the plan's picture")
    assert min(tab.pixel("plan", *tab.on_plan(2.5, 1.5))) > 200
    asked = "performance.getEntriesByType('resource').map(one => one.name)"
    assert all(name.startswith(visitor.address) and "picture" not in name for name in tab.value(asked))
    tab.click("#watch")
    tab.shows("#caption", "first, 0:00: tracked")
    assert tab.pixel("frame", 398, 350)[1] > 150 > tab.pixel("frame", 450, 350)[1]

    tab.click("#problems")
    until(lambda: tab.texts("#rows .title")[0] == MARKUP and "Faulty" in tab.texts("#rows .detail")[0])


def test_the_page_asks_for_the_token_and_says_when_it_is_stale_cut_off_or_back(serve, tab):
    board, visitor = serve(source="live", token=TOKEN)
    board.post(step(time.time() - 100, [at("ann", 2, 2)]))
    tab.open(visitor)
    tab.shows("#status", "Locked")
    tab.browser.type("a-guess", into="#token")
    tab.shows("#refused", "not the token")
    tab.browser.type(TOKEN, into="#token")
    tab.shows("#notice", "2 min old")
    assert TOKEN not in tab.value("location.href + document.cookie")
    until(lambda: board.post(step(time.time(), [at("ann", 2, 2)])) or tab.texts("#status") == ["Live"])
    assert tab.texts("#notice") == []

    serve.stop()
    tab.value("{ const now = performance.now.bind(performance); performance.now = () => now() + 5000; }")
    tab.shows("#notice", "out of date")
    board, _ = serve(port=visitor.port, token=TOKEN)
    board.post(step(0, [at("bob", 2, 2)]))
    tab.shows("#rows .title", "bob")


def test_among_a_thousand_tags_one_is_found_and_followed_upstairs(serve, tab):
    board, visitor = serve()
    crowd = [at(f"t{n}", n % 12, n % 6) for n in range(999)]
    board.post(step(0, [*crowd, at("t999", 1, 5)]))
    tab.open(visitor)
    tab.shows("#more", "700 more")
    tab.browser.type("T999", into="#search")
    tab.shows("#chosen-place", "ground-west")
    board.post(step(1, [*crowd, at("t999", 1, 5, "first")]))
    tab.shows("#floors [aria-pressed=true]", "first")
    board.post(step(31, crowd))
    tab.shows("#chosen-place", "Unknown. 30 s ago: first-west")
