"""Global ids for any tracker's tracklets and for CSI clips, from a whole recording at once."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crbtrack.radio.ids import id_key
from crbtrack.reid.answer import Answer, Evidence
from crbtrack.reid.chains import Chain, calibrate_on, join_touching
from crbtrack.reid.crowds import matches_across_cameras
from crbtrack.reid.embedding import VIDEO
from crbtrack.reid.gallery import Person
from crbtrack.reid.matching import Probe
from crbtrack.reid.movement import floor_distance_m, gap_s
from crbtrack.reid.resolver import MOST_CONFLICT, Resolver
from crbtrack.reid.sighting import Visit
from crbtrack.reid.tracklets import Tracklet

# The surest stays are settled first, so that doubtful ones meet a fuller gallery. Every box needs an id, so
# the last pass takes the best match, unless a new person is likelier than not.
PASSES = (0.97, 0.9, 0.8, 0.8, 0.65, 0.0)
PAIRED_SHARE = 0.5  # of a clip's time, that a camera must see its person for


@dataclass(frozen=True)
class Link:
    person: str | None
    """None for a clip whose person is unknown."""
    probability: float
    """That its unbroken stay is this person's or, for their first stay, that it is nobody else's."""


def link(
    tracklets: Sequence[Tracklet],
    clips: Sequence[Evidence] = (),
    resolver: Resolver | None = None,
    beside: Mapping[str, str] | None = None,
    appearance_only: bool = False,
) -> tuple[dict[Tracklet, Link], list[Link]]:
    """The person of each tracklet and each clip (from `resolver.gather`). The resolver's gallery learns them.

    A wearer who is not enrolled is named after their tag.
    `beside` gives, for a router, a camera that watches the same spot. `appearance_only` is the control: it
    ignores time and place.
    """
    resolver = resolver or Resolver()
    resolver.gallery.max_visits, resolver.gallery.max_entries = None, sys.maxsize  # every id must last
    if appearance_only:
        chains = [Chain([tracklet]) for tracklet in tracklets if tracklet.visits]
    else:
        chains = join_touching(tracklets, resolver.movement, resolver.matcher.looks_ratio)
    resolver.matcher.video_calibration = calibrate_on(chains)
    # The tagged and the longest first: they make the best descriptions for the rest to be matched with.
    chains.sort(key=lambda chain: (not chain.tags, -sum(len(visit.time_s) for visit in chain.visits)))
    stays = [_evidence(chain) for chain in chains]
    if appearance_only:
        stays, clips = ([replace(item, visits=[]) for item in items] for items in (stays, clips))
    there = [_seen_by_router(clip, stays, beside or {}) for clip in clips]
    homes = [next(iter(s)) if len(s) == 1 and max(s.values()) >= PAIRED_SHARE else None for s in there]
    for clip, home in zip(clips, homes, strict=True):
        if home is not None:
            stays[home].probes += clip.probes
            stays[home].tag = stays[home].tag or clip.tag
    renamed: dict[str, str] = {}
    stay_links = [Link(None, 0.0)] * len(stays)
    for sureness in PASSES:
        for number, stay in enumerate(stays):
            if stay_links[number].person is None:
                stay_links[number] = _settle(resolver, stay, chains[number], renamed, sureness)
    _join_crowds(resolver, stays, stay_links, renamed)
    clip_links = [Link(None, 0.0) if home is None else stay_links[home] for home in homes]
    in_order = sorted(range(len(clips)), key=lambda n: min((v.start_s for v in clips[n].visits), default=0.0))
    for number in 2 * in_order:  # a later clip may settle an earlier one
        if clip_links[number].person is None:
            answer, other = resolver.decide(clips[number], top=1)
            if answer.status == "new" and there[number]:  # more likely one of those whom the camera saw
                answer = answer._replace(status="unknown")
            clip_links[number] = _accept(resolver, clips[number], answer, other, renamed)

    names = {}
    for tag in sorted({tag for chain in chains for tag in chain.tags}):
        if (wearer := resolver.gallery.wearer(id_key(tag))) and not wearer.enrolled:
            names[wearer.name] = f"tag {tag}" if tag in resolver.gallery else tag

    def final(found: Link) -> Link:
        if not found.person:
            return found
        return replace(found, person=names.get(name := _latest(found.person, renamed), name))

    by_tracklet = {
        t: final(found) for chain, found in zip(chains, stay_links, strict=True) for t in chain.tracklets
    }
    return by_tracklet, [final(found) for found in clip_links]


def _evidence(chain: Chain) -> Evidence:
    visits = chain.visits
    time_s = max(visit.end_s for visit in visits)
    probes = [Probe(VIDEO, camera, vector, time_s) for camera, vector in chain.looks().items()]
    return Evidence(probes, visits, id_key(min(chain.tags, default="")))


def _settle(
    resolver: Resolver, evidence: Evidence, chain: Chain, renamed: dict[str, str], sureness: float
) -> Link:
    """`sureness` takes the place of the resolver's own thresholds."""
    answer, other = resolver.decide(evidence, top=1)
    if not evidence.tag and not other and answer.conflict <= MOST_CONFLICT:
        name, chance = answer.matches[0][:2] if answer.matches else ("", 0.0)
        new = answer.new_probability
        person = resolver.gallery.get(name)
        if person and _has_name(person) and chance < resolver.threshold:
            chance = 0.0  # a real name is never given on less than the resolver's own threshold
        if person and person.tag in map(id_key, chain.ruled_out):
            chance = 0.0
        if chance and (chance >= sureness if sureness else new < 0.5):
            answer = answer._replace(status="known", person=name, probability=chance)
        else:
            answer = answer._replace(
                status="new" if new >= sureness else "unknown", person=None, probability=new
            )
    elif sureness == 0 and answer.status == "unknown":
        answer = answer._replace(status="new", probability=answer.new_probability)
    by_radio = max((chance for tracklet in chain.tracklets for chance in tracklet.tags.values()), default=1)
    answer = answer._replace(probability=min(answer.probability, by_radio))
    return _accept(resolver, evidence, answer, other, renamed)


def _accept(
    resolver: Resolver, evidence: Evidence, answer: Answer, other: Person | None, renamed: dict[str, str]
) -> Link:
    answer = resolver.accept(evidence, answer, other)
    if answer.merged and answer.person:
        renamed[answer.merged] = answer.person
    return Link(answer.person, answer.probability)


def _join_crowds(
    resolver: Resolver, stays: Sequence[Evidence], links: Sequence[Link], renamed: dict[str, str]
) -> None:
    gallery = resolver.gallery
    looks: dict[str, dict[str, np.ndarray]] = {}
    for stay, found in zip(stays, links, strict=True):
        for probe in stay.probes:
            if probe.modality == VIDEO and found.person:
                crowd = looks.setdefault(probe.sensor, {})
                crowd[found.person] = crowd.get(found.person, 0) + probe.vector * max(len(stay.visits), 1)
    for names in matches_across_cameras(looks):
        first, second = (gallery[_latest(name, renamed)] for name in names)
        if (
            first is not second
            and not (_has_name(first) or _has_name(second))
            and resolver.may_merge(first, second)
        ):
            gallery.merge(first, second)
            renamed[second.name] = first.name


def _has_name(person: Person) -> bool:
    return person.enrolled or bool(person.tag)


def _latest(name: str, renamed: Mapping[str, str]) -> str:
    while name in renamed:
        name = renamed[name]
    return name


def _seen_by_router(clip: Evidence, stays: Sequence[Evidence], beside: Mapping[str, str]) -> dict[int, float]:
    """The stays that a camera saw by the router while it recorded this clip, and for what share of it."""
    if not clip.visits or clip.visits[0].on_camera:
        return {}
    heard, shares = clip.visits[0], {}
    times_s = np.linspace(heard.start_s, heard.end_s, 16)
    for number, stay in enumerate(stays):
        if near := [visit for visit in stay.visits if _by_router(visit, heard, beside)]:
            seen = np.any([(times_s >= visit.start_s) & (times_s <= visit.end_s) for visit in near], axis=0)
            shares[number] = float(seen.mean())
    return shares


def _by_router(visit: Visit, heard: Visit, beside: Mapping[str, str]) -> bool:
    if gap_s(visit, heard) > 0:
        return False
    distance_m = floor_distance_m(visit, heard)
    return visit.sensor == beside.get(heard.sensor) or (
        distance_m is not None and distance_m <= heard.radius_m
    )
