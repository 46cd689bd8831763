import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.io.clips import read_clips
from crbtrack.reid.gallery import Gallery
from crbtrack.reid.models import OwnModel
from crbtrack.reid.movement import Movement
from crbtrack.reid.resolver import Resolver
from crbtrack.reid.sighting import Sighting
from crbtrack.reid.storage import load_gallery, save_gallery
from reid.made_up import channel, heard, seen


def verdict(answer):
    return answer.status, answer.person


def test_known_new_and_unknown():
    resolver = Resolver()
    assert verdict(resolver.observe(Sighting("door", 0, seen(0)))) == ("new", "person-1")
    assert verdict(resolver.observe(Sighting("door", 100, seen(1)))) == ("new", "person-2")
    answer = resolver.observe(Sighting("door", 200, seen(0)))
    assert verdict(answer) == ("known", "person-1")
    assert answer.new_probability + sum(match.probability for match in answer.matches) == pytest.approx(1)
    assert verdict(resolver.observe(Sighting("router", 300, heard(0)))) == ("unknown", None)
    assert len(resolver.gallery.people) == 2


def test_place_tells_twins_apart_and_nobody_is_in_two_places():
    resolver = Resolver()
    resolver.enroll("west", Sighting("a", 0, seen(0), (0, 0)))
    resolver.enroll("east", Sighting("b", 0, seen(0), (30, 0)))
    assert verdict(resolver.query(Sighting("c", 2, seen(0), (28, 0)))) == ("known", "east")
    assert resolver.query(Sighting("c", 2, seen(0), (15, 0))).status == "new"
    assert resolver.query(Sighting("c", 500, seen(0), (28, 0))).status == "unknown"
    assert verdict(resolver.query(Sighting("a", 0, seen(0)))) == ("known", "east")


def test_travel_times_between_sensors_with_no_places():
    resolver = Resolver(movement=Movement(travel_s={("roof", "cellar"): 90}))
    resolver.enroll("ann", Sighting("cellar", 0, seen(0)))
    assert [resolver.query(Sighting("roof", t, seen(0))).status for t in (80, 100)] == ["new", "known"]


def test_a_tag_outweighs_a_new_coat_but_not_physics():
    resolver = Resolver()
    resolver.enroll("ann", Sighting("a", 0, seen(0), (0, 0), tag="t1"))
    assert verdict(resolver.query(Sighting("a", 99, seen(1), tag="t1"))) == ("known", "ann")
    assert resolver.query(Sighting("a", 99, seen(1), tag="t2")).status == "new"
    assert resolver.query(Sighting("a", 99, seen(0), tag="t2")).status == "unknown"  # her double, or her?
    assert resolver.query(Sighting("b", 1, seen(0), (90, 0), tag="t1")).status == "unknown"


def test_a_sighting_by_both_carries_a_name_to_the_router_until_the_csi_ages():
    resolver = Resolver()
    for person in range(3):
        resolver.enroll(f"p{person}", Sighting("camera", 100 * person, seen(person)))
    assert resolver.query(Sighting("router", 900, heard(1, 1))).status == "unknown"
    for person in range(3):
        time_s = 1000 + 100 * person
        resolver.observe(Sighting("camera", time_s, seen(person)), Sighting("router", time_s, heard(person)))
    answers = [resolver.query(Sighting("router", time_s, heard(1, 1))) for time_s in (1300, 4000, 90_000)]
    assert [verdict(answer) for answer in answers] == [("known", "p1"), ("unknown", None), ("unknown", None)]
    assert answers[2].matches[0].probability == pytest.approx(0.5 / 3, abs=1e-3)  # just the prior


def test_a_sighting_by_both_merges_a_camera_record_with_a_router_record():
    resolver = Resolver()
    resolver.observe(Sighting("camera", 0, seen(0)))
    resolver.enroll("ann", Sighting("router", 100, heard(0)))
    resolver.enroll("bob", Sighting("router", 200, heard(1)))
    answer = resolver.observe(Sighting("both", 300, seen(0, channel(0, 1))))
    assert (answer.person, answer.merged) == ("ann", "person-1")
    assert verdict(resolver.query(Sighting("camera", 400, seen(0)))) == ("known", "ann")


def test_another_rooms_channel_says_nothing():
    resolver = Resolver()
    for person in range(3):
        resolver.enroll(str(person), Sighting("hall", 0, heard(person)))
    assert resolver.query(Sighting("attic", 100, heard(0, room=1))).new_probability == pytest.approx(0.5)
    assert resolver.query(Sighting("hall", 100, heard(9))).status == "new"


def test_a_users_shared_space_is_calibrated_across_modalities():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(13, 32))

    def sighting(person, modality):
        return Sighting(modality, embedding={modality: centres[person] + 0.3 * rng.normal(size=32)})

    resolver = Resolver(embedder=OwnModel("mine", len, len, shared_space=True))
    for person in [*range(10)] * 3:
        resolver.enroll(str(person), sighting(person, "video"), sighting(person, "csi"))
    resolver.enroll("on camera only", sighting(11, "video"))
    assert verdict(resolver.query(sighting(11, "csi"))) == ("known", "on camera only")
    assert resolver.query(sighting(12, "csi")).status == "new"
    with pytest.raises(InputError, match="made with the model 'mine'"):
        Resolver(resolver.gallery)


def test_an_uncalibrated_other_modality_does_not_call_a_known_person_new():
    rng = np.random.default_rng(0)
    centres, resolver = (
        rng.normal(size=(10, 32)),
        Resolver(embedder=OwnModel("mine", len, len, shared_space=True)),
    )
    for person, centre in enumerate(centres):
        resolver.enroll(str(person), Sighting("video", embedding={"video": centre}))
    faint = Sighting("csi", embedding={"csi": centres[3] + 2 * rng.normal(size=32)})
    assert resolver.query(faint).status == "unknown"


def test_a_large_gallery_gives_the_exact_best_match():
    vectors = np.random.default_rng(0).normal(size=(1500, 300))
    resolver = Resolver(embedder=OwnModel("mine", len))
    for number, vector in enumerate(vectors):
        resolver.enroll(str(number), Sighting("a", embedding={"video": vector}))
    probe = vectors[700] + vectors[0][::-1]
    best = resolver.query(Sighting("a", embedding={"video": probe})).matches[0]
    cosine = probe @ vectors[700] / np.linalg.norm(probe) / np.linalg.norm(vectors[700])
    assert (best.person, best.similarity) == ("700", pytest.approx(cosine, abs=1e-3))


def test_the_gallery_stays_bounded_and_keeps_enrolled_people():
    resolver = Resolver(Gallery(max_entries=3))
    resolver.enroll("ann", Sighting("a", 0, seen(0)))
    for number in range(1, 6):
        resolver.observe(Sighting("a", 0, seen(1), tag=f"t{number}"))
    assert {person.name for person in resolver.gallery.people} == {"ann", "person-4", "person-5"}
    resolver.enroll("bob", Sighting("a", 0, seen(2, channel(2))))
    with pytest.raises(InputError, match="full"):
        resolver.enroll("cy", Sighting("a", 0, seen(3)))
    assert verdict(resolver.query(Sighting("a", 99, seen(2)))) == ("known", "bob")


def test_one_person_seen_for_ever_takes_bounded_room():
    resolver = Resolver()
    for take in range(50):
        resolver.enroll("ann", Sighting("r", take, heard(0, take)))
    assert (len(resolver.gallery), len(resolver.gallery["ann"].visits)) == (32, 16)


def test_saved_reloaded_and_forgotten(tmp_path):
    resolver, path = Resolver(), tmp_path / "people.gallery"
    for person, name in enumerate(["Ánn", "bob-the-forgotten", "cy"]):
        resolver.enroll(
            name, Sighting("a", person, seen(person, channel(person)), (person, 0), f"tag-{name}")
        )
    probe = Sighting("a", 9, seen(2), (3, 0))
    save_gallery(resolver.gallery, path)
    gallery = load_gallery(path)
    assert Resolver(gallery).query(probe) == resolver.query(probe)
    assert path.stat().st_mode & 0o077 == 0
    traces = [
        b"forgotten",
        *(index.vectors[1].astype(np.float16).tobytes() for index in gallery.indexes.values()),
    ]
    assert all(trace in path.read_bytes() for trace in traces)
    gallery.forget("bob-the-forgotten")
    save_gallery(gallery, path)
    assert not any(trace in path.read_bytes() for trace in traces)
    again = Resolver(load_gallery(path))
    assert [again.query(Sighting("a", 99, seen(person))).person for person in range(3)] == ["Ánn", None, "cy"]


def test_a_newer_or_damaged_gallery_is_refused(tmp_path):
    for index, cause in [(b'{"format_version": 99}', "newer"), (b'{"format_version": 1}', "damaged")]:
        np.savez(tmp_path / "a.npz", index=np.frombuffer(index, np.uint8))
        with pytest.raises(InputError, match=cause):
            load_gallery(tmp_path / "a.npz")


def test_real_strangers_are_seldom_named(real_data):
    gallery, queries = (read_clips(real_data / f"csi/wiper81/{name}.csv") for name in ("gallery", "query"))
    resolver, strangers = Resolver(), sorted({row.person for row in gallery})[::3]
    for row in gallery:
        if row.person not in strangers:
            resolver.enroll(row.person, Sighting.of_row(row))
    answers = [(row.person, resolver.query(Sighting.of_row(row)).person) for row in queries]
    assert np.mean([given is not None for real, given in answers if real in strangers]) <= 0.1
    assert np.mean([given == real for real, given in answers if real not in strangers]) >= 0.55


@pytest.mark.parametrize("trained_on_them", [False, True])
def test_a_models_look_alikes_are_seldom_named(trained_on_them):
    """A model keeps the people whom it was trained on further apart than it keeps strangers."""
    rng, resolver = np.random.default_rng(0), Resolver(embedder=OwnModel("made up", video=np.mean))
    centres = rng.normal(size=(640, 48))
    if trained_on_them:
        centres[:40] = 7 * np.eye(40, 48)
        centres[40:] += 5 * np.eye(40, 48)[rng.integers(40, size=600)]

    def sighting(person, camera):
        noise = rng.normal(size=48) * (0.4 if trained_on_them else 1.3)
        return Sighting(camera, embedding={"video": centres[person] + noise})

    for person in range(40):
        for camera in "abcd":
            resolver.enroll(str(person), sighting(person, camera))
    assert np.mean([resolver.query(sighting(n, "e")).status == "known" for n in range(40, 640)]) <= 0.03
    right = [resolver.query(sighting(n % 40, "e")).person == str(n % 40) for n in range(200)]
    assert np.mean(right) > 1 / 3  # or naming nobody would pass
