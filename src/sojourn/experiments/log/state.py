"""What the log adds up to. Every change passes through `apply`, whoever wrote the entry."""

import json
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from math import inf
from typing import Any, Literal, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.bandits.live import LiveState
from sojourn.bandits.personalised.live import PersonalisedState
from sojourn.bandits.policies import PersonalisedThompson
from sojourn.experiments.clock import Clock
from sojourn.experiments.draws import Draws
from sojourn.experiments.log.completeness import Completeness
from sojourn.experiments.results import Assignment
from sojourn.experiments.settings import Settings
from sojourn.storage.database.schema import EntryKind
from sojourn.storage.database.store import FIELDS

Enrolment: TypeAlias = Literal["running", "paused", "closed"]
#: Entries of one kind, field by field. A field that is null throughout may be left out.
Columns: TypeAlias = Mapping[str, Sequence[Any]]
STORED_FLOAT = np.dtype("<f8")


def as_columns(rows: Sequence[tuple[Any, ...]]) -> Columns:
    """Turn rows of the log into columns."""
    return dict(zip(FIELDS, zip(*rows, strict=True), strict=True))


class ExperimentState:
    """An experiment's state after some position of its log.

    Attributes
    ----------
    position : int
    written : float or None
        The time written on the entry at that position.
    live : LiveState
        Each person's arm, entry and outcome, and what the policy makes of them.
    people, probabilities, known_to, open_arms, covariates, treatments : list
        The other fields of each assignment as they are stored, in order of entry.
    offers : list
        After each change of arms, the number of people who had entered before it and the arms then active.
    row_of : dict
        Each id's place in that order.
    latest : float
        The latest entry.
    numeric : list
        Whether each covariate is a number; None until it has had a value.
    previous : bytes or None
        The latest probabilities, which show whether a policy has committed.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.position = 0
        self.written: float | None = None
        self.enrolment: Enrolment = "running"
        self.clock = Clock(settings.clock)
        self.arms = list(settings.arms)
        self.retired: set[int] = set()
        self.live = (
            PersonalisedState(settings.policy, len(self.arms), settings.better, len(settings.covariates))
            if isinstance(settings.policy, PersonalisedThompson)
            else LiveState(settings.policy, len(self.arms), settings.better)
        )
        self.offers: list[tuple[int, Bools]] = [(0, self.live.active)]
        self.draws = Draws(settings.seed)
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

    def read(self, rows: Sequence[tuple[Any, ...]]) -> None:
        """Apply the log's next rows."""
        # Between the rare entries of other kinds, all assignments can be taken before all outcomes.
        for _, group in groupby(rows, lambda row: row[1] <= EntryKind.OUTCOME or row[1]):
            run = list(group)
            counts = accumulate((row[1] == EntryKind.ASSIGNMENT for row in run), initial=len(self.people))
            after = [count for row, count in zip(run, counts, strict=False) if row[1] == EntryKind.OUTCOME]
            for kind in sorted({row[1] for row in run}):
                self.apply(EntryKind(kind), as_columns([row for row in run if row[1] == kind]), after)
        self.position, _, self.written, *_ = rows[-1]

    def apply(self, kind: EntryKind, entries: Columns, after: Sequence[int] | None = None) -> None:
        """Apply entries of one kind. Outcomes out of turn say `after` how many assignments they came."""
        if kind == EntryKind.ASSIGNMENT:
            self._enrol(entries)
        elif kind == EntryKind.OUTCOME:
            rows = [self.row_of[person] for person in entries["person"]]
            ends = [inf if moment is None else moment for moment in entries["moment"]]
            events = list(map(bool, entries["event"]))
            if isinstance(self.live, PersonalisedState):
                self.live.record(rows, ends, events, after)
            else:
                self.live.record(rows, ends, events)
            self.completeness.observe(rows, entries["complete_to"])
        elif kind == EntryKind.COMPLETE:
            self.completeness.declare(entries["complete_to"][-1])
        elif kind == EntryKind.CLOCK:
            self.clock = Clock(json.loads(entries["detail"][-1]))
        elif kind == EntryKind.STATE:
            self.enrolment = json.loads(entries["detail"][-1])
        else:
            for arm, name in zip(entries["arm"], entries["detail"], strict=True):
                if arm == len(self.arms):
                    self.arms.append(json.loads(name))
                    self.live.add_arm()
                self.live.set_active(arm, kind == EntryKind.ARM_ADDED)
            self.retired = set(np.flatnonzero(~self.live.active).tolist())
            self.offers.append((len(self.people), self.live.active))

    def describe(self, covariates: Sequence[str | None] | None, *, lasting: bool = True) -> None:
        """Show the next entrants' covariates to a policy that uses them."""
        if isinstance(self.live, PersonalisedState):
            self.live.describe(json.loads(f"[{','.join(filter(None, covariates or ()))}]"), lasting=lasting)

    def _enrol(self, entries: Columns) -> None:
        people = entries["person"]
        first, nulls = len(self.people), [None] * len(people)
        # Those whose arms it has just drawn are in it already.
        if len(self.live) == first and isinstance(self.live, PersonalisedState):
            self.describe(entries["covariates"])
            self.live.extend(entries["arm"], entries["moment"], entries.get("complete_to", nulls))
        elif len(self.live) == first:
            self.live.extend(entries["arm"], entries["moment"])
        self.row_of.update(zip(people, range(first, first + len(people)), strict=True))
        self.people += people
        self.probabilities += entries.get("probabilities", nulls)
        self.known_to += entries.get("complete_to", nulls)
        self.open_arms += entries.get("open_arms", nulls)
        self.covariates += entries.get("covariates", nulls)
        self.treatments += entries.get("detail", nulls)
        self.latest = entries["moment"][-1]
        self.previous = next(filter(None, reversed(entries.get("probabilities", ()))), self.previous)
        for text in entries.get("covariates", ()):
            if None not in self.numeric:
                break
            self.numeric = [
                isinstance(value, float) if known is None and value is not None else known
                for known, value in zip(self.numeric, json.loads(text), strict=True)
            ]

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
