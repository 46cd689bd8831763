"""`crbtrack reid link --readings`. Person n has the track ids 10 n + 1, 2 and 3."""

from pathlib import Path

import numpy as np
import pytest

from crbtrack import edit_gallery
from crbtrack.io.tables import read_table
from crbtrack.reid.linking import link
from crbtrack.reid.resolver import Resolver
from crbtrack.reid.sighting import Sighting, Visit
from crbtrack.reid.tracklets import Tracklet
from reid.made_up import seen
from reid_tags.conftest import TAGS

LINK = ["reid", "link", "--tracks", "door=own.txt", "--video", "door=door.mp4", "--out", "linked"]
RADIO = ["--site", "site.toml", "--readings", "tags.csv"]


def names():
    table = read_table("linked/links.csv", ["track", "person"])
    pairs = list(zip(table.text("track"), table.text("person"), strict=True))
    return [{name for track, name in pairs if int(track) // 10 == person} for person in range(3)]


def test_tags_name_their_wearers_or_give_their_enrolled_names(cli, hall):
    with edit_gallery("staff") as gallery:
        Resolver(gallery).enroll("Bo", Sighting("door", clip=seen(1), tag=TAGS[1]))
    assert cli(*LINK, *RADIO, "--gallery", "staff").status == 0
    walker, sitter, (stranger,) = names()
    assert (walker, sitter) == ({TAGS[0]}, {"Bo"}) and stranger.startswith("person-")


def test_a_tag_that_could_be_on_either_of_two_names_neither(cli, hall):
    rows = [f"{n / 5},{id_},{x},130,30,100,1" for n in range(5, 255, 5) for id_, x in ((1, 285), (11, 325))]
    Path("own.txt").write_text("\n".join(rows))
    Path("tags.csv").write_text(
        "time_s,tag,x_m,y_m,sigma_m\n" + "".join(f"{s},t,0,7.2,1\n" for s in range(10))
    )
    assert cli(*LINK, *RADIO).status == 0
    assert sorted(names()[0] | names()[1]) == ["person-1", "person-2"]


@pytest.mark.parametrize(("chances", "is_named"), [({}, True), ({"t": 0.01}, False)])
def test_looks_name_a_wearers_double_only_while_the_tag_is_silent(chances, is_named):
    looks = Resolver().gather(Sighting("door", clip=seen(0))).probes[0].vector
    first, later = (Tracklet("door", s, [Visit("door", np.arange(5.0) + s)], [looks]) for s in (0, 100))
    first.note_radio({"t": 0.97}, 0.8)
    later.note_radio(chances, 0.8)
    links, _ = link([first, later])
    assert (links[first].person, links[first].probability) == ("t", 0.97)
    assert (links[later].person == "t") == is_named


@pytest.mark.parametrize(
    ("options", "cause"),
    [(RADIO[2:], "--readings needs --site"), ((*RADIO, "--video-start", 900), "Say when the video began")],
)
def test_readings_that_cannot_be_used_are_refused(cli, hall, options, cause):
    status, _, err = cli(*LINK, *options)
    assert status == 2 and cause in err and not Path("linked").exists()
