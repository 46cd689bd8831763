"""A sighting whose tag, video and CSI may be of different people."""

import json
from itertools import product

import numpy as np
import pytest

from crbtrack import Resolver
from crbtrack.io.clips import Clip
from crbtrack.opencv import cv2
from crbtrack.reid.agreement import STRAY_SHARES, join_cues
from crbtrack.reid.sighting import Sighting
from reid.made_up import channel, heard, seen

ANN, BOB, STRANGER = 0, 1, 3


@pytest.fixture
def resolver():
    resolver = Resolver()
    for person, name in enumerate(["ann", "bob", "cy"]):
        resolver.enroll(name, Sighting("door", 100 * person, seen(person, channel(person)), tag=f"{name}'s"))
    return resolver


def sighting(video=None, csi=None, tag="", time_s=300):
    packets = None if csi is None else channel(csi, take=1)
    clip = Clip(csi=packets) if video is None else seen(video, packets)
    return Sighting("door", time_s, clip, tag=tag)


def contents(gallery):
    return gallery.vector_counts(), [(p.name, p.tag, len(p.visits)) for p in gallery.people]


@pytest.mark.parametrize(
    "cues",
    [
        (BOB, None, "ann's"),
        (None, BOB, "ann's"),
        (BOB, BOB, "ann's"),
        (ANN, BOB, "ann's"),
        (BOB, ANN, "ann's"),
        (ANN, BOB, ""),
        (ANN, None, "nobody's"),
    ],
)
@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_cues_of_two_people_name_nobody_and_teach_nothing(resolver, cues, threshold):
    resolver.threshold, before = threshold, contents(resolver.gallery)
    answer = resolver.observe(sighting(*cues))
    assert (answer.status, answer.person) == ("unknown", None) and answer.conflict > 0.5
    assert answer.probability < 0.8 and contents(resolver.gallery) == before


def test_each_cue_that_agrees_adds_to_the_probability_and_is_learnt(resolver):
    cues = [(None, None, "ann's"), (ANN, None, ""), (ANN, None, "ann's"), (ANN, ANN, "ann's")]
    answers = [resolver.query(sighting(*each)) for each in cues]
    assert {answer.person for answer in answers} == {"ann"}
    tag, video, both, _ = (answer.probability for answer in answers)
    assert 0.97 < tag < 1 and both > max(tag, video, 0.999) and answers[-1].probability > 0.999
    resolver.observe(sighting(ANN, ANN, "ann's"))
    assert resolver.gallery.vector_counts() == [3, 2, 2]


def test_evidence_that_has_faded_does_not_contradict_a_tag(resolver):
    assert resolver.query(sighting(None, BOB, "ann's", time_s=86_400)).person == "ann"
    assert resolver.query(sighting(BOB, None, "ann's", time_s=7 * 86_400)).person == "ann"


def test_new_clothes_are_learnt_from_a_tag_next_day_but_not_minutes_later(resolver):
    for time_s, vectors in [(300, 2), (86_400, 3)]:
        assert resolver.observe(sighting(STRANGER, None, "ann's", time_s)).person == "ann"
        assert resolver.gallery.vector_counts()[ANN] == vectors


def test_a_match_to_what_may_be_the_wearers_own_nameless_record_is_no_conflict():
    resolver = Resolver()
    resolver.observe(Sighting("router", 0, heard(ANN)))
    resolver.enroll("bob", Sighting("router", 100, heard(BOB)))
    resolver.enroll("ann", Sighting("door", 200, seen(ANN), tag="ann's"))
    assert resolver.query(Sighting("router", 300, heard(ANN, 1), tag="ann's")).person == "ann"


def test_tags_tell_apart_people_in_one_uniform():
    resolver, tags = Resolver(), ["t1", "t2", "t3"] * 2
    names = [
        resolver.observe(Sighting("door", 100 * n, seen(0), tag=tag)).person for n, tag in enumerate(tags)
    ]
    assert names == ["person-1", "person-2", "person-3"] * 2


def test_the_command_says_why(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for person in (ANN, BOB):
        cv2.imwrite(f"{person}.png", seen(person).frames[0])
    header = "person,sensor,video,csi,tag\n"
    (tmp_path / "known.csv").write_text(f"{header}ann,door,0.png,,t0\nbob,door,1.png,,t1\n")
    (tmp_path / "asked.csv").write_text(f"{header},door,1.png,,t0\n,door,1.png,,t1\n")
    assert cli("reid", "enroll", "people", "known.csv").status == 0
    answers = json.loads(cli("reid", "query", "people", "asked.csv", "--json").out)
    assert [(answer["person"], round(answer["conflict"])) for answer in answers] == [(None, 1), ("bob", 0)]
    assert cli("reid", "query", "people", "asked.csv").out.count("disagree") == 1


def test_the_sums_equal_a_plain_enumeration_of_whose_each_cue_is():
    rng, cues = np.random.default_rng(0), list(STRAY_SHARES)
    odds, ratios = rng.random(2), dict(zip(cues, rng.normal(0, 4, (3, 3)), strict=True))
    prior, totals, apart = np.append(odds, 1) / (odds.sum() + 1), np.zeros(3), 0.0
    for person, strays, owners in product(range(3), product([0, 1], repeat=3), product(range(3), repeat=3)):
        weight = prior[person]
        for cue, stray, owner in zip(cues, strays, owners, strict=True):
            share = STRAY_SHARES[cue]
            weight *= np.exp(ratios[cue][owner]) * (
                share * prior[owner] if stray else (1 - share) * (owner == person)
            )
        totals += weight * np.bincount(owners, minlength=3) / 3
        apart += weight * any(strays)
    chances, new, conflict = join_cues(np.log(odds), ratios)
    assert [*chances, new, conflict] == pytest.approx(np.append(totals, apart) / totals.sum())
