"""Chromium, driven with real mouse and key events over its DevTools pipe."""

import itertools
import json
import os
import subprocess
import sys
import time

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --disable-background-networking "
    "--disable-component-update --remote-debugging-pipe --window-size=1100,700"
)
# Chromium reads commands from file 3, and answers on file 4.
LAUNCH = "import os, sys; os.dup2(0, 3); os.dup2(1, 4); os.dup2(2, 1); os.execv(sys.argv[1], sys.argv[1:])"
KEY_CODES = {
    "Enter": 13,
    "Tab": 9,
    "Escape": 27,
    "Delete": 46,
    "Backspace": 8,
    "ArrowRight": 39,
    "ArrowDown": 40,
}
CONTROL, SHIFT = 2, 8


class Browser:
    def __init__(self, program, folder):
        flags = [*FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([sys.executable, "-c", LAUNCH, program, *flags], **pipes)
        self.numbers, self.unread, self.session = itertools.count(1), b"", {}
        self.dialogs, self.errors, self.downloads = [], [], folder / "downloads"
        self.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")
        self.send("Runtime.enable")

    def close(self):
        self.session = {}
        self.post("Browser.close")
        self.process.communicate(timeout=60)

    def post(self, method, **params):
        message = {"id": next(self.numbers), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        return message["id"]

    def wait(self, key, value):
        """The next message with this in it. Meanwhile, questions are noted and answered with yes."""
        while True:
            while b"\0" not in self.unread:
                more = self.process.stdout.read1()
                assert more, "Chromium has ended"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            message = json.loads(text)
            if message.get("method") == "Page.javascriptDialogOpening":
                self.dialogs.append(message["params"]["message"] or message["params"]["type"])
                self.post("Page.handleJavaScriptDialog", accept=True)
            elif message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"]["exceptionDetails"])
            if message.get(key) == value:
                return message

    def send(self, method, **params):
        return self.wait("id", self.post(method, **params))["result"]

    def open(self, page):
        self.dialogs.clear()
        self.post("Page.navigate", url=page if isinstance(page, str) else page.as_uri())
        self.wait("method", "Page.loadEventFired")

    def value(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert not self.errors and "exceptionDetails" not in answer, self.errors or answer
        return answer["result"].get("value")

    def box(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")

    def mouse(self, kind, at, **more):
        self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", x=at[0], y=at[1], **more)

    def click(self, at, count=1, **more):
        """On a point of the window, or on the element that a selector finds."""
        if isinstance(at, str):
            self.value(f"document.querySelector({json.dumps(at)}).scrollIntoView({{block: 'nearest'}})")
            box = self.box(at)
            at = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for number in range(1, count + 1):
            for kind in ("Pressed", "Released"):
                self.mouse(kind, at, button="left", clickCount=number, **more)

    def drag(self, start, end):
        self.mouse("Pressed", start, button="left", clickCount=1)
        self.mouse("Moved", end, button="left", buttons=1)
        self.mouse("Released", end, button="left", clickCount=1)

    def press(self, key, modifiers=0):
        keys = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0), "modifiers": modifiers}
        self.send("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **keys)
        self.send("Input.dispatchKeyEvent", type="keyUp", **keys)

    def type(self, text, into=None, then="Enter"):
        if into:
            self.click(into, count=3)
        self.send("Input.insertText", text=text)
        self.press(then)

    def download(self, name):
        """Clicks Save, and returns the text of the file."""
        self.click("#save")
        for _ in range(3000):
            if (path := next(self.downloads.glob(name), None)) and path.stat().st_size:
                text = path.read_text("utf-8")
                path.unlink()
                return text
            time.sleep(0.01)
        raise AssertionError(f"{name} was not saved")

    def on_plan(self, x_m, y_m):
        """Where the page now shows a place."""
        box, (u, v) = self.box("#plan"), self.value(f"view.toScreen([{x_m}, {y_m}])")
        return box["x"] + u, box["y"] + v
