"""What the log adds up to. Every change passes through `ExperimentState.apply`, whoever wrote the entry."""

import json
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, Literal, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.experiments.clock import Clock
from sojourn.experiments.log.completeness import Completeness
from sojourn.experiments.results import Assignment
from sojourn.experiments.settings import Settings
from sojourn.storage.database.schema import Entries, EntryKind

Enrolment: TypeAlias = Literal["running", "paused", "closed"]
STORED_FLOAT = np.dtype("<f8")


def decoded(texts: Iterable[str | None]) -> list[Any]:
    """Read many stored JSON values at once, leaving out the nulls."""
    values: list[Any] = json.loads(f"[{','.join(filter(None, texts))}]")
    return values


class ExperimentState:
    """An experiment after some entries of its log.

    Attributes
    ----------
    live : LiveState
        Each person's arm, entry and outcome, and what the policy makes of them.
    people, probabilities, known_to, open_arms, covariates, treatments : list
        The other fields of each assignment as they are stored, in order of entry.
    row_of : dict
        Each id's place in that order.
    offers : list
        After each change of arms, the number of people who had entered before it and the arms then active.
    latest : float
        The latest entry.
    numeric : list
        Whether each covariate is a number; None until it has had a value.
    previous : bytes or None
        The latest probabilities, which show whether a policy has committed.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.enrolment: Enrolment = "running"
        self.clock = Clock(settings.clock)
        self.arms = list(settings.arms)
        self.retired: set[int] = set()
        self.live = settings.policy.start(len(self.arms), settings.better, len(settings.covariates))
        self.offers: list[tuple[int, Bools]] = [(0, self.live.active)]
        self.completeness = Completeness(settings.reporting_lag)
        self.numeric = [False if name in settings.categorical else None for name in settings.covariates]
        self.latest = -inf
        self.previous: bytes | None = None
        self.row_of: dict[str, int] = {}
        self.people: list[str] = []
        self.probabilities: list[bytes | None] = []
        self.known_to: list[float | None] = []
        self.open_arms: list[str | None] = []
        self.covariates: list[str | None] = []
        self.treatments: list[str | None] = []

    def read(self, entries: Entries) -> None:
        """Apply the log's next entries, of whatever kinds."""
        kinds = np.array(entries.kind)
        is_rare = (kinds != EntryKind.ASSIGNMENT) & (kinds != EntryKind.OUTCOME)
        start = 0
        for rare in np.flatnonzero(is_rare).tolist():
            self._read_stretch(entries.take(range(start, rare)))
            self.apply(entries.take([rare]))
            start = rare + 1
        self._read_stretch(entries.take(range(start, len(kinds))))

    def _read_stretch(self, entries: Entries) -> None:
        """Apply assignments and outcomes, however they alternate, in two steps rather than one by one."""
        is_assignment = np.equal(entries.kind, EntryKind.ASSIGNMENT)
        enrolled_so_far = len(self.people) + np.cumsum(is_assignment)
        if is_assignment.any():
            self._enrol(entries.take(np.flatnonzero(is_assignment).tolist()))
        if not is_assignment.all():
            places = np.flatnonzero(~is_assignment)
            self._record(entries.take(places.tolist()), after=enrolled_so_far[places].tolist())

    def apply(self, entries: Entries) -> None:
        """Apply entries of one kind."""
        match EntryKind(entries.kind[0]):
            case EntryKind.ASSIGNMENT:
                self._enrol(entries)
            case EntryKind.OUTCOME:
                self._record(entries)
            case EntryKind.COMPLETE:
                self.completeness.declare(entries.complete_to[-1])
            case EntryKind.CLOCK:
                self.clock = Clock(json.loads(entries.detail[-1]))
            case EntryKind.STATE:
                self.enrolment = json.loads(entries.detail[-1])
            case EntryKind.ARM_ADDED | EntryKind.ARM_RETIRED:
                self._change_arms(entries)

    def describe(self, covariates: Iterable[str | None]) -> None:
        """Show the next entrants' covariates to a policy that uses them."""
        if self.settings.policy.uses_covariates:
            self.live.describe(decoded(covariates))

    def _enrol(self, entries: Entries) -> None:
        first = len(self.people)
        if len(self.live) == first:  # those whose arms it has just drawn are in it already
            self.describe(entries.covariates)
            self.live.extend(entries.arm, entries.moment, entries.complete_to)
        self.row_of.update(zip(entries.person, range(first, len(self.live)), strict=True))
        self.people += entries.person
        self.probabilities += entries.probabilities
        self.known_to += entries.complete_to
        self.open_arms += entries.open_arms
        self.covariates += entries.covariates
        self.treatments += entries.detail
        self.latest = entries.moment[-1]
        self.previous = next(filter(None, reversed(entries.probabilities)), self.previous)
        for text in entries.covariates:
            if None not in self.numeric:
                break
            self.numeric = [
                isinstance(value, float) if known is None and value is not None else known
                for known, value in zip(self.numeric, json.loads(text), strict=True)
            ]

    def _record(self, entries: Entries, after: Sequence[int] | None = None) -> None:
        """Apply outcomes. Those taken out of turn say `after` how many assignments they came."""
        rows = [self.row_of[person] for person in entries.person]
        ends = [inf if moment is None else moment for moment in entries.moment]
        events = list(map(bool, entries.event))
        self.live.record(rows, ends, events, after)
        self.completeness.observe(rows, entries.complete_to)

    def _change_arms(self, entries: Entries) -> None:
        for kind, arm, name in zip(entries.kind, entries.arm, entries.detail, strict=True):
            if arm == len(self.arms):
                self.arms.append(json.loads(name))
                self.live.add_arm()
            self.live.set_active(arm, kind == EntryKind.ARM_ADDED)
        self.retired = set(np.flatnonzero(~self.live.active).tolist())
        self.offers.append((len(self.people), self.live.active))

    def assignment(self, row: int, new: bool = False) -> Assignment:
        """Return what was recorded for an entrant."""
        stored = self.probabilities[row]
        chances = (
            dict(zip(self.arms, np.frombuffer(stored, STORED_FLOAT).tolist(), strict=False))
            if stored
            else None
        )
        at = self.clock.show(float(self.live.entries[row]))
        treatment = None if (text := self.treatments[row]) is None else json.loads(text)
        return Assignment(self.people[row], self.arms[self.live.arms[row]], at, chances, new, treatment)

    def probability_table(self, rows: Sequence[int]) -> Floats:
        """Return entrants' probabilities: 0 for arms added since, and NaN if the arm was chosen elsewhere."""
        unknown = np.full(len(self.arms), np.nan, STORED_FLOAT).tobytes()
        stored = [self.probabilities[row] or unknown for row in rows]
        if min(map(len, stored), default=len(unknown)) < len(unknown):
            stored = [each.ljust(len(unknown), b"\0") for each in stored]
        return np.frombuffer(b"".join(stored), STORED_FLOAT).reshape(-1, len(self.arms))

    def active_at_entry(self, size: int) -> Bools:
        """Mark the arms that were active when each of the first entrants came."""
        is_active = np.zeros((size, len(self.arms)), bool)
        for first, active in self.offers:
            is_active[first:, : len(active)] = active
        return is_active

    def offered(self, size: int) -> Bools:
        """Mark those of them that were also open to the entrant."""
        codes, listed = np.arange(len(self.arms)), self.open_arms[:size]
        if not any(listed):
            return self.active_at_entry(size)
        offers, which = np.unique([offer or "" for offer in listed], return_inverse=True)
        patterns = np.array([np.isin(codes, json.loads(offer) if offer else codes) for offer in offers])
        return np.asarray(self.active_at_entry(size) & patterns[which])
