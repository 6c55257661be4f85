"""What the log adds up to. Every change passes through `ExperimentState.apply`, whoever wrote the entry."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from math import floor, inf, nextafter
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.goals import follow_up_of, goal_from_dict
from sojourn.bandits.policies.base import Policy
from sojourn.bandits.randomiser import Draw, Randomiser
from sojourn.bandits.resumable import PagedArray, Resumable
from sojourn.errors import InputError, some
from sojourn.experiments.clock import SECONDS_PER_DAY, Clock
from sojourn.experiments.log.completeness import Completeness
from sojourn.experiments.log.covariate_kinds import CovariateKinds, decoded
from sojourn.experiments.log.delays import COMPETING_EVENT, PATIENCE, ReportingDelays, Reports
from sojourn.experiments.log.memberships import Detail, Membership, Memberships, details_in
from sojourn.experiments.log.registers import STORED_FLOAT, Coded, Names, Probabilities
from sojourn.experiments.results import WHO, Assignment, ConflictError, Ending, RowError
from sojourn.experiments.settings import Settings
from sojourn.storage.database.schema import Entries, EntryKind
from sojourn.tables.labels import find_label

Enrolment: TypeAlias = Literal["running", "paused", "closed"]


class Steering(NamedTuple):
    """Whether people are enrolled, and into which arms, from some point of the log."""

    enrolment: Enrolment
    #: For each arm that then existed.
    active: Bools
    #: How many people had entered before, and the earliest moment on the calendar at which it was so.
    after_people: int
    since: float


class ExperimentState(Resumable):
    """An experiment after some entries of its log.

    Parameters
    ----------
    settings : Settings
    amendments : Entries
        All the amendments among the entries to come, since they say how to read those before them.

    Attributes
    ----------
    live : LiveState
        Each person's arm, entry and outcome, and what the policy makes of them.
    people, probabilities, known_to, open_arms, treatments
        The other fields of each assignment as they are stored, in order of entry.
    memberships : Memberships
        The same, if the settings are restricted.
    causes : dict
        By their place, the cause of those whose follow-up ended in a competing event.
    randomised : PagedArray
        The places of those whose arm is stated to have been drawn at random elsewhere.
    withdrawn_at : dict
        The position of each id's latest withdrawal.
    withdrawn_places : list
        Which assignments those were, counted from 0. Their draws are not used again.
    withdrawn_entries : set
        Those assignments and their outcomes, as (kind, id, moment).
    superseded : set
        Each outcome that was corrected or retracted, as (id, moment, ending).
    steering : list of Steering
    latest : float
        The latest entry.
    previous : bytes or None
        The latest probabilities, which show whether a policy has committed.
    goal_set_after, leeway_before_goal : int, float
        If the goal came late, the people who had entered, and the leeway of the policy that drew their arms.
    declared_ahead : bool
        Whether outcomes were ever declared complete to a moment in the future, as schema 0001 allowed.
    """

    unsaved = ("settings",)

    def __init__(self, settings: Settings, amendments: Entries) -> None:
        self.settings = settings
        self.clock = Clock(settings.clock)
        self.arms = list(settings.arms)
        self.retired: set[int] = set()
        self.live = settings.policy.start(len(self.arms), settings.better, len(settings.covariates))
        self.steering = [Steering("running", self.live.active, 0, -inf)]
        self.completeness = Completeness(settings.reporting_lag)
        self.delays = ReportingDelays(settings.reporting_lag)
        self.randomiser = Randomiser(settings.resources)
        self.memberships = Memberships()
        self.causes: dict[int, str] = {}
        self.randomised = PagedArray(np.int64)
        self.declared_ahead = False
        self.goal_set_after, self.leeway_before_goal = 0, 0.0
        self.latest = -inf
        self.previous: bytes | None = None
        self.people, self.probabilities, self.known_to = Names(), Probabilities(), PagedArray(float)
        self.open_arms: Coded[str | None] = Coded()
        self.treatments: Coded[str | None] = Coded()
        self.superseded: set[tuple[str, float, Ending]] = set()
        self.withdrawn_places: list[int] = []
        self.withdrawn_entries: set[tuple[int, str, float]] = set()
        self.withdrawn_at: dict[str, int] = {}
        self.expect_withdrawals(amendments)
        declarations = decoded(amendments.of_kind(EntryKind.COVARIATE_KIND).detail)
        self.covariate_kinds = CovariateKinds(settings, declarations)
        #: The detail of the entry that set the goal.
        self._goal_entry: str | None = None

    def saved(self) -> dict[str, Any]:
        """Return the attributes to save, with the delays that the next assignment would have to measure."""
        self.delays.for_decisions(self.live.arms, self.live.entries, len(self.arms))
        return super().saved() | {"clock": self.clock.kind}

    def resume(self, saved: dict[str, Any]) -> None:
        """Take over saved attributes."""
        if saved["_goal_entry"] is not None:
            self._set_goal(saved["_goal_entry"])
        super().resume(saved | {"clock": Clock(saved["clock"])})
        if self.memberships.clusters:
            self.randomiser.recall = partial(self._cluster_draw, np.bincount(self.memberships.cluster[:]))

    def _cluster_draw(self, sizes: Ints, cluster: str) -> tuple[Draw, int] | None:
        if (row := self.memberships.founder_of(cluster)) is None:
            return None
        first = Detail(Membership(), full=self.memberships.full[row])
        draw = first.draw(int(self.live.arms[row]), self.probabilities[row] or None)
        return draw, int(sizes[self.memberships.cluster[row]])

    def expect_withdrawals(self, amendments: Entries) -> None:
        """Prepare for the withdrawals among the entries to come."""
        withdrawals = amendments.of_kind(EntryKind.WITHDRAWAL)
        self.withdrawn_at.update(zip(withdrawals.person, withdrawals.position, strict=True))

    @property
    def enrolment(self) -> Enrolment:
        """Whether people are enrolled now."""
        return self.steering[-1].enrolment

    def is_withdrawn(self, person: str) -> bool:
        """Say whether somebody's assignment has been withdrawn, and no other made since."""
        return person in self.withdrawn_at and person not in self.people

    def rows_of(self, people: Sequence[str]) -> list[int]:
        """Return the places of people who must have an arm."""
        rows = self.people.rows_of(people)
        if None in rows:
            unknown = [person for person, row in zip(people, rows, strict=True) if row is None]
            if self.is_withdrawn(unknown[0]):
                raise ConflictError.about(unknown[:1], f"The assignment of {WHO} has been withdrawn.")
            remedy = "not been assigned. Check the spelling, with any leading zeros."
            message = f"{some(map(repr, unknown))} {'has' if len(unknown) == 1 else 'have'} {remedy}"
            raise RowError(message, f"{WHO} has {remedy}", unknown)
        return rows

    def endings(self, rows: list[int]) -> list[Ending]:
        """Return how some people's follow-up ended; False also if it has not."""
        events: list[Ending] = self.live.events[rows].tolist()
        return list(map(self.causes.get, rows, events)) if self.causes else events

    def complete_to(self, at: Floats, *, wary: bool = True) -> Floats:
        """Return how far outcomes count as complete for the next assignments, given the arms' delays.

        Assignments made under schema 0003 were not `wary` of stragglers.
        """
        limits = self.completeness.for_decisions(at, wary=wary)
        if lateness := self.delays.for_decisions(self.live.arms, self.live.entries, len(self.arms)):
            limits = lateness.by_arm(limits, self.completeness.stated(at)).min(axis=1)
        if self.settings.goal is None or (patience := PATIENCE * follow_up_of(self.settings.goal)) == inf:
            return limits
        # Until an arm's first report nothing can show that it is late, so that report is awaited.
        for arm in range(len(self.arms)):
            if (first_report := self.delays.first_report.get(arm, inf)) > at[0] and arm not in self.retired:
                first = next(change.after_people for change in self.steering if arm < len(change.active))
                opened = self.live.entries[first] if first < len(self.people) else at[0]
                held = np.minimum(limits, np.maximum(opened, self.completeness.stated(at)))
                limits = np.where(at < min(first_report, opened + patience), held, limits)
        return limits

    def arm_code(self, arm: object) -> int:
        """Return the code of an arm that the experiment must have."""
        code = find_label(arm, self.arms)
        if code < 0:
            raise InputError(f"There is no arm {arm!r}. The arms are {some(self.arms, 12)}.")
        return code

    def read(self, entries: Entries) -> None:
        """Apply the log's next entries, of whatever kinds."""
        if self.withdrawn_at:
            entries = self._without_withdrawn(entries)
        self._read_standing(entries)

    def _read_standing(self, entries: Entries) -> None:
        kinds = np.array(entries.kind)
        if (is_statement := kinds == EntryKind.RANDOMISED).any():  # they are many, and their order is nothing
            self._read_standing(entries.take(np.flatnonzero(~is_statement).tolist()))
            self.apply(entries.of_kind(EntryKind.RANDOMISED))
            return
        is_rare = (kinds != EntryKind.ASSIGNMENT) & (kinds != EntryKind.OUTCOME)
        start = 0
        for rare in np.flatnonzero(is_rare).tolist():
            self._read_stretch(entries.take(range(start, rare)))
            self.apply(entries.take([rare]))
            start = rare + 1
        self._read_stretch(entries.take(range(start, len(kinds))))

    def _without_withdrawn(self, entries: Entries) -> Entries:
        withdrawn_at = [self.withdrawn_at.get(person, 0) for person in entries.person]
        is_withdrawn = np.less(entries.position, withdrawn_at)
        is_assignment = np.equal(entries.kind, EntryKind.ASSIGNMENT)
        first_place = len(self.people) + len(self.withdrawn_places)
        self.withdrawn_places += (first_place + np.flatnonzero(is_withdrawn[is_assignment])).tolist()
        gone = entries.take(np.flatnonzero(is_withdrawn).tolist())
        self.withdrawn_entries.update(zip(gone.kind, gone.person, gone.moment, strict=True))
        return entries.take(np.flatnonzero(~is_withdrawn).tolist())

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
        """Apply entries of one kind. Amendments have been applied from the start."""
        match EntryKind(entries.kind[0]):
            case EntryKind.ASSIGNMENT:
                self._enrol(entries)
            case EntryKind.OUTCOME:
                self._record(entries)
            case EntryKind.COMPLETE:
                self._declare_complete(entries.complete_to[-1], entries.written[-1])
            case EntryKind.CLOCK:
                self.clock = Clock(json.loads(entries.detail[-1]))
            case EntryKind.STATE:
                self._steer(json.loads(entries.detail[-1]), entries.written[-1])
            case EntryKind.GOAL:
                self._set_goal(entries.detail[-1])
            case EntryKind.RANDOMISED:
                self.randomised.extend(self.rows_of(entries.person))
            case EntryKind.ARM_ADDED | EntryKind.ARM_RETIRED:
                self._change_arms(entries)

    def describe(self, covariates: Iterable[str | None]) -> None:
        """Show the next entrants' covariates to a policy that uses them."""
        if self.settings.policy.uses_covariates:
            self.live.describe(decoded(covariates))

    def _enrol(self, entries: Entries) -> None:
        first = len(self.people)
        covariates = self.covariate_kinds.as_declared(entries.covariates)
        if len(self.live) == first:  # those whose arms it has just drawn are in it already
            self.describe(covariates)
            self.live.extend(entries.arm, entries.moment, entries.complete_to)
        self.people.extend(entries.person)
        self.probabilities.extend([chances or b"" for chances in entries.probabilities])
        self.known_to.extend(entries.complete_to)
        self.open_arms.extend(entries.open_arms)
        self.covariate_kinds.observe(covariates)
        self.treatments.extend(self._note_details(entries) if self.settings.is_restricted else entries.detail)
        self.latest = entries.moment[-1]
        self.previous = next(filter(None, reversed(entries.probabilities)), self.previous)

    def _note_details(self, entries: Entries) -> list[str | None]:
        """Take in people's strata and clusters, and return their treatments."""
        details, limited = details_in(entries.detail), self.settings.resources.capacity
        is_noted = len(self.randomiser) == len(self.people)  # as those are whose arms it has just drawn
        if limited or not is_noted:
            draws = list(map(Detail.draw, details, entries.arm, entries.probabilities))
        if limited:
            self.memberships.offers.extend([draw.offer(limited) for draw in draws])
        if not is_noted:
            for detail, at, draw in zip(details, entries.moment, draws, strict=True):
                self.randomiser.note(detail.membership.entering(at), draw)
        self.memberships.extend(details)
        return [detail.treatment for detail in details]

    def _record(self, entries: Entries, after: Sequence[int] | None = None) -> None:
        """Apply outcomes. Those taken out of turn say `after` how many assignments they came."""
        rows = self.rows_of(entries.person)
        ends = [inf if moment is None else moment for moment in entries.moment]
        events = list(map(bool, entries.event))
        endings, competing = list[Ending](events), None
        if any(entries.detail):
            endings = [
                json.loads(cause) if cause else event
                for cause, event in zip(entries.detail, events, strict=True)
            ]
            competing = np.array(list(map(bool, entries.detail)))
        corrected = list(compress(rows, (self.live.ends[rows] < inf).tolist()))
        if corrected or len(set(rows)) < len(rows):
            self._note_superseded(rows, ends, endings)
        if self.causes or competing is not None:
            for row, ending in zip(rows, endings, strict=True):
                self.causes.pop(row, None)
                self.causes |= {row: ending} if isinstance(ending, str) else {}
        self.live.record(rows, ends, events, after, competing, self.settings.count)
        self.completeness.observe(rows, entries.complete_to, corrected)
        after = after or [len(self.people)] * len(rows)
        arms, latest = self.live.arms[rows].tolist(), self.live.entries[np.subtract(after, 1)].tolist()
        kinds = [COMPETING_EVENT if isinstance(ending, str) else int(ending) for ending in endings]
        reports = Reports(rows, arms, ends, kinds, after, latest)
        self.delays.observe(reports, entries.written, self.completeness.declared)

    def _note_superseded(self, rows: list[int], ends: list[float], endings: list[Ending]) -> None:
        earlier_ends = self.live.ends[rows]
        standing = dict(zip(rows, zip(earlier_ends.tolist(), self.endings(rows), strict=True), strict=True))
        for row, end, ending in zip(rows, ends, endings, strict=True):
            if standing[row][0] < inf:
                self.superseded.add((self.people[row], *standing[row]))
            standing[row] = end, ending

    def _declare_complete(self, moment: float, written: float) -> None:
        day_written = written / SECONDS_PER_DAY
        if self.clock.is_calendar and moment > day_written + 1:  # a day allows for any time zone
            self.declared_ahead, moment = True, floor(day_written)
        self.completeness.declare(moment)

    def _steer(self, enrolment: Enrolment, written: float) -> None:
        if self.clock.is_calendar:
            since = self.clock.of_seconds(written)
        else:  # all that is known is that it came after every moment recorded so far
            ends = self.live.ends
            recorded = max(self.latest, self.completeness.declared, ends[ends < inf].max(initial=-inf))
            since = nextafter(recorded, inf)
        self.steering.append(Steering(enrolment, self.live.active, len(self.people), since))

    def _set_goal(self, detail: str) -> None:
        self._goal_entry, stored = detail, json.loads(detail)
        before, policy = self.settings.policy, Policy.from_dict(stored["policy"])
        goal = goal_from_dict(stored["goal"])
        self.settings = replace(self.settings, goal=goal, margin=stored["margin"], policy=policy)
        if self.people:
            self.goal_set_after, self.leeway_before_goal = len(self.people), before.leeway(len(self.arms))
        if policy != before:
            self.live = self.live.handed_to(policy.start(len(self.arms), self.settings.better))
        if rows := list(self.causes):  # the goal says how they count
            self.live.record(
                rows, self.live.ends[rows], False, None, np.ones(len(rows), bool), self.settings.count
            )

    def _change_arms(self, entries: Entries) -> None:
        for kind, arm, name in zip(entries.kind, entries.arm, entries.detail, strict=True):
            if arm == len(self.arms):
                self.arms.append(json.loads(name))
                self.live.add_arm()
            self.live.set_active(arm, kind == EntryKind.ARM_ADDED)
        self.retired = set(np.flatnonzero(~self.live.active).tolist())
        self._steer(self.enrolment, entries.written[-1])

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

    def probability_table(self, rows: Ints) -> Floats:
        """Return some entrants' probabilities of each arm."""
        return self.probabilities.table(rows, len(self.arms))

    def stated_randomised(self) -> Bools:
        """Mark those whose arm is stated to have been drawn at random elsewhere."""
        stated = np.zeros(len(self.people), bool)
        stated[self.randomised[:]] = True
        return stated

    def active_at_entry(self, size: int) -> Bools:
        """Mark the arms that were active when each of the first entrants came."""
        is_active = np.zeros((size, len(self.arms)), bool)
        for change in self.steering:
            is_active[change.after_people :, : len(change.active)] = change.active
        return is_active

    def offered(self, size: int) -> Bools:
        """Mark those of them that were also open to the entrant."""
        listed = self.listed_arms(self.open_arms.distinct)[self.open_arms.codes(size)]
        return np.asarray(self.active_at_entry(size) & listed)

    def listed_arms(self, listed: Sequence[str | None]) -> Bools:
        """Mark each person's open arms, given as the log stores them, whether retired or not."""
        codes = np.arange(len(self.arms))
        if not any(listed):
            return np.ones((len(listed), len(codes)), bool)
        offers, which = np.unique([offer or "" for offer in listed], return_inverse=True)
        patterns = np.array([np.isin(codes, json.loads(offer) if offer else codes) for offer in offers])
        return np.asarray(patterns[which])
