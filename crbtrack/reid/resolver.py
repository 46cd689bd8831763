"""Who a sighting is of: a known person, a new one, or "unknown", with a probability."""

import math
from collections.abc import Mapping

import numpy as np

from crbtrack.errors import InputError
from crbtrack.reid.agreement import TAG, Joined, join_cues
from crbtrack.reid.answer import Answer, Evidence, likeliest, match_of, modality_log_ratios, posterior
from crbtrack.reid.embedding import CSI, VIDEO, Embedder, unit
from crbtrack.reid.gallery import Gallery, Person
from crbtrack.reid.matching import HALF_LIVES_S, Matcher, Probe
from crbtrack.reid.models import BuiltIn, embed_clip
from crbtrack.reid.movement import IMPOSSIBLE, Movement
from crbtrack.reid.sighting import Sighting

THRESHOLD = 0.8
NEW_THRESHOLD = 0.6  # lower, as a second name for one person does less harm than one name for two
NEW_PRIOR = 0.5
WORTH_SHOWING = 0.1
MOST_CONFLICT = 0.5  # past this, a sighting is likelier to be of two people than of one
MOST_CONFLICT_TO_LEARN = 0.2  # one wrong vector goes on giving wrong names, so learning asks for more
MOST_ALIASES = 32  # records of one person under strangers' names that are looked for


class Resolver:
    """Weighs appearance, CSI, tags, time and place against a gallery, by Bayes' rule."""

    def __init__(
        self,
        gallery: Gallery | None = None,
        embedder: Embedder | None = None,
        movement: Movement | None = None,
        threshold: float = THRESHOLD,
        new_prior: float = NEW_PRIOR,
        half_lives_s: Mapping[str, float] = HALF_LIVES_S,
    ) -> None:
        """`new_prior` is the share of sightings that are expected to be of people not in the gallery."""
        self.gallery = Gallery() if gallery is None else gallery
        self.embedder, self.movement = embedder or BuiltIn(), movement or Movement()
        if not (
            0.5 <= threshold <= 1 and 0 < new_prior < 1 and all(life > 0 for life in half_lives_s.values())
        ):
            raise InputError(
                "The threshold must be from 0.5 to 1, new_prior between 0 and 1, and half-lives above 0."
            )
        if len(self.gallery) and self.gallery.model != self.embedder.name:
            raise InputError(
                f"The gallery was made with the model {self.gallery.model!r}, not {self.embedder.name!r}. "
                "Use that model, or enrol the people again in a new gallery."
            )
        self.gallery.model, self.threshold, self.new_prior = self.embedder.name, threshold, new_prior
        self.matcher = Matcher(self.gallery, self.embedder, {**HALF_LIVES_S, **half_lives_s})

    def enroll(self, name: str, *sightings: Sighting) -> None:
        """Add sightings of a person whose name is certain."""
        self.enroll_evidence(name, self.gather(*sightings))

    def enroll_evidence(self, name: str, evidence: Evidence) -> None:
        """As `enroll`, for what `gather` gave."""
        person, wearer = self.gallery.get(name), self.gallery.wearer(evidence.tag)
        if not name:
            raise InputError("A person's name cannot be empty.")
        if not self.gallery.make_room(len(evidence.probes), person):
            raise InputError(
                f"The gallery is full, at {self.gallery.max_entries} entries. Forget somebody first."
            )
        if wearer:
            wearer.tag = ""  # it has changed hands
        person = person or self.gallery.add_person(name)
        person.enrolled = True
        self.store(person, evidence, trusted=True)

    def query(self, *sightings: Sighting, top: int = 5) -> Answer:
        """Who these sightings of one person are of. The gallery is left as it is."""
        return self.decide(self.gather(*sightings), top)[0]

    def observe(self, *sightings: Sighting, top: int = 5) -> Answer:
        """As `query`, but a known person's record is updated, and a new person is added."""
        evidence = self.gather(*sightings)
        return self.accept(evidence, *self.decide(evidence, top))

    def accept(self, evidence: Evidence, answer: Answer, other: Person | None = None) -> Answer:
        """Act on what `decide` gave."""
        if answer.status == "unknown":
            return answer
        person = self.gallery[answer.person] if answer.person else None
        if answer.conflict > (MOST_CONFLICT_TO_LEARN if person else MOST_CONFLICT):
            evidence = Evidence(visits=evidence.visits)
        if person and other:
            self.gallery.merge(person, other)
        if not self.gallery.make_room(len(evidence.probes), person):
            if person:
                self.gallery.add_visits(person, evidence.visits)
            return answer._replace(merged=other.name if other else None)
        person = person or self.gallery.add_person()
        self.store(person, evidence, trusted=bool(evidence.tag))
        return answer._replace(person=person.name, merged=other.name if other else None)

    def gather(self, *sightings: Sighting) -> Evidence:
        if len(tags := {sighting.tag for sighting in sightings} - {""}) > 1:
            raise InputError(f"Sightings of one person cannot have several tags: {', '.join(sorted(tags))}.")
        evidence = Evidence(tag=tags.pop() if tags else "")
        for sighting in sightings:
            vectors = sighting.embedding or embed_clip(self.embedder, sighting.clip)
            visit = sighting.visit(on_camera=VIDEO in vectors or bool(len(sighting.clip.frames)))
            evidence.visits += [visit] if visit else []
            time_s = visit.end_s if visit else math.nan
            evidence.probes += [
                Probe(modality, sighting.sensor, unit(vectors[modality]), time_s, sighting.source)
                for modality in (VIDEO, CSI)
                if modality in vectors
            ]
        return evidence

    def store(self, person: Person, evidence: Evidence, trusted: bool) -> None:
        on_camera = any(probe.modality == VIDEO for probe in evidence.probes)
        for probe in evidence.probes:
            sure = trusted or (on_camera and probe.modality == CSI)
            kind = self.matcher.kind(probe)
            self.gallery.add_vector(
                person, kind, probe.sensor, probe.vector, probe.time_s, sure, probe.source
            )
        self.gallery.add_visits(person, evidence.visits)
        person.tag = evidence.tag or person.tag

    def decide(self, evidence: Evidence, top: int = 5) -> tuple[Answer, Person | None]:
        """The answer, and a second record that the evidence shows to be of the same person."""
        people = self.gallery.people
        comparisons = [self.matcher.compare(probe) for probe in evidence.probes]
        looks = {
            modality: modality_log_ratios(evidence.probes, comparisons, modality) for modality in (VIDEO, CSI)
        }
        wearer = self.gallery.wearer(evidence.tag)
        (chances, new, conflict), other = self._weigh(evidence, wearer, looks)
        # People who have only their prior would crowd out those who were compared.
        shown = chances * ((looks[VIDEO] + looks[CSI] != 0) | (chances > WORTH_SHOWING))
        matches = [match_of(people, number, chances, comparisons) for number in likeliest(shown, max(top, 1))]
        best = matches[0].probability if matches else 0.0
        answer = Answer("unknown", None, max(best, new), new, matches[:top], conflict=conflict)
        if conflict > MOST_CONFLICT:
            return answer, None
        if best >= self.threshold:
            return answer._replace(status="known", person=matches[0].person, probability=best), other
        if new >= NEW_THRESHOLD or (evidence.tag and not wearer):
            return answer._replace(status="new", probability=new), None
        return answer, None

    def _weigh(
        self, evidence: Evidence, wearer: Person | None, looks: Mapping[str, np.ndarray | float]
    ) -> tuple[Joined, Person | None]:
        log_odds = allowed = self._log_odds_by_place(evidence)
        if wearer and log_odds[self.gallery.numbers[wearer.name]] == IMPOSSIBLE:
            return Joined(np.zeros(len(log_odds)), 0.0, 1.0), None  # the tag is lent, or on the wrong box
        cues = {
            modality: np.append(self._beside_a_tag(ratios, wearer) if evidence.tag else ratios, 0.0)
            for modality, ratios in looks.items()
            if isinstance(ratios, np.ndarray) and ratios.any()
        }
        if evidence.tag:
            cues = cues or {VIDEO: np.zeros(len(log_odds) + 1)}  # even an unseen carrier may have borrowed it
            cues[TAG] = self._tag_log_ratios(evidence.tag, wearer)
            allowed = log_odds + cues[TAG][:-1]
        if not wearer and (pair := self._two_halves(allowed, looks[VIDEO], looks[CSI])):
            kept, dropped, chance = pair
            chances = np.zeros(len(log_odds))
            chances[kept] = chance
            return Joined(chances, 1 - chance, 0.0), self.gallery.people[dropped]
        return join_cues(log_odds, cues), None

    def may_merge(self, first: Person, second: Person) -> bool:
        """Whether nothing shows two records to be of two people."""
        if (first.enrolled and second.enrolled) or (first.tag and second.tag):
            return False
        return self.movement.log_ratio(first.visits, second.visits) != IMPOSSIBLE

    def _log_odds_by_place(self, evidence: Evidence) -> np.ndarray:
        """Of each person against a new one. Half of the prior goes to those who were seen a moment ago."""
        people = self.gallery.people
        since_s = min((v.start_s for v in evidence.visits), default=math.inf) - self.movement.horizon_s
        until_s = max((v.end_s for v in evidence.visits), default=-math.inf) + self.movement.horizon_s
        recent = [
            number
            for number, person in enumerate(people)
            if person.last_s > since_s
            and any(v.end_s > since_s and v.start_s < until_s for v in person.visits)
        ]
        prior = np.full(len(people), 1 / max(len(people), 1))
        if recent:
            prior /= 2
            prior[recent] += 0.5 / len(recent)
        log_odds = np.log(prior * (1 - self.new_prior) / self.new_prior)
        log_odds[recent] += [self.movement.log_ratio(evidence.visits, people[n].visits) for n in recent]
        return log_odds

    def _tag_log_ratios(self, tag: str, wearer: Person | None) -> np.ndarray:
        """Of each person and a new one, if the tag is their own. A new tag may be anyone's who has none."""
        people = self.gallery.people
        fits = [person is wearer if wearer else not person.tag for person in people]
        return np.where([*fits, not wearer], 0.0, IMPOSSIBLE)

    def _beside_a_tag(self, log_ratios: np.ndarray, wearer: Person | None) -> np.ndarray:
        """Without the matches to strangers that are no evidence against the tag."""
        people = self.gallery.people
        if not wearer:  # or of several people in one uniform, each with a tag, only one would get a record
            tagged = [bool(person.tag) and not person.enrolled for person in people]
            return np.where(tagged, np.minimum(log_ratios, 0), log_ratios)
        log_ratios = log_ratios.copy()
        for number in likeliest(log_ratios, MOST_ALIASES):  # the wearer's own records, made without the tag
            if not people[number].enrolled and self.may_merge(people[number], wearer):
                log_ratios[number] = 0.0
        return log_ratios

    def _two_halves(
        self, log_odds: np.ndarray, video: np.ndarray | float, csi: np.ndarray | float
    ) -> tuple[int, int, float] | None:
        """If a person known only on camera and one known only by CSI both fit: keep, drop, how sure."""
        if isinstance(video, float) or isinstance(csi, float) or not len(log_odds):
            return None
        by_video, by_csi = (
            posterior(np.where(ratios == 0, IMPOSSIBLE, log_odds + ratios))[0] for ratios in (video, csi)
        )
        seen, heard = int(by_video.argmax()), int(by_csi.argmax())
        chance = float(by_video[seen] * by_csi[heard])
        first, second = self.gallery.people[seen], self.gallery.people[heard]
        if chance < self.threshold or csi[seen] or video[heard] or not self.may_merge(first, second):
            return None
        return (heard, seen, chance) if second.enrolled else (seen, heard, chance)
