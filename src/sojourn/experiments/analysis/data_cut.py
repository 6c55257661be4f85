"""An experiment's people as of a moment, copied so that analysis need not hold up assignment."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.bandits.arrays import People
from sojourn.bandits.verdicts.grouped import Groups
from sojourn.bandits.verdicts.hazard_ratios import cut_people
from sojourn.errors import some, warn
from sojourn.experiments.clock import Clock
from sojourn.experiments.log.delays import HABIT, before_stragglers, silent_since
from sojourn.experiments.log.randomisation import past_uniforms
from sojourn.experiments.log.state import ExperimentState, Steering
from sojourn.experiments.settings import Settings
from sojourn.parallel import in_parallel
from sojourn.tables.labels import natural_order

#: Numbers have no present by which to tell a slip of the finger. There an outcome is a stray if the silence
#: before it is this many times as long as the whole experiment until then; an extra digit makes it nine.
_STRAY_SILENCE = 3
#: Long silences are usual at first, so there must be this many other outcomes for each stray.
_OUTCOMES_PER_STRAY = 10
#: With so many people, the parts of an analysis take long enough to be worth a second thread.
_MANY_PEOPLE = 50_000


class Reporting(NamedTuple):
    """For each arm, how late its reports come, how many broke a statement, and whether it is oddly silent."""

    delay: Floats
    n_broken: Ints
    silent: Bools
    #: Whether its delay keeps later outcomes from counting.
    holds_back: Bools
    #: How far past a moment `complete_to` must lie for outcomes to count as complete to it.
    allowance: float
    #: Those whose outcomes follow a silence in which many were due, and so do not count yet.
    stragglers: list[str]


@dataclass(frozen=True)
class DataCut:
    """Those who had entered by a moment, in order of entry, with their outcomes as now recorded.

    Attributes
    ----------
    steering : list of Steering
        The changes of arms and of enrolment until then.
    labels : tuple
        The arms that then existed.
    as_of, complete_to : float
        Minus infinity if there is no such moment yet.
    recorded_to : float
        As `complete_to`, but never beyond what the log itself shows, whatever `as_of` says.
    in_the_past : bool
        Whether `as_of` lies before the default.
    arm, entry, end, event : ndarray of shape (n_people,)
        The end is infinite for somebody without an outcome by `as_of`.
    causes, cause : tuple of str, and ndarray of shape (n_people,)
        The competing events so far, and each person's as a position among them, or -1.
    stratum, cluster, offer : ndarray of shape (n_people,) or None
        Codes. `offer` is that of the chances of limited arms.
    drawn, by_chance : ndarray of shape (n_people,)
        Those whose arm was drawn here, and those together with any who were randomised elsewhere.
    comparable : ndarray of shape (n_people,)
        Those among whom the arms can be compared without regard to covariates. They got theirs by chance,
        unless nobody did.
    reporting : Reporting
    room : dict
        How many more each limited arm can take in the period of `as_of`.
    n_withdrawn : int
        The assignments that have been withdrawn, at any time.
    goal_set_after, leeway_before_goal : int, float
        See `ExperimentState`.
    """

    settings: Settings
    steering: list[Steering]
    clock: Clock
    labels: tuple[Label, ...]
    as_of: float
    in_the_past: bool
    complete_to: float
    recorded_to: float
    arm: Ints
    entry: Floats
    end: Floats
    event: Bools
    causes: tuple[str, ...]
    cause: Ints
    stratum: Ints | None
    cluster: Ints | None
    offer: Ints | None
    drawn: Bools
    by_chance: Bools
    comparable: Bools
    reporting: Reporting
    room: dict[int, int]
    n_withdrawn: int
    goal_set_after: int
    leeway_before_goal: float

    @classmethod
    def of(cls, state: ExperimentState, as_of: object, date_order: str | None) -> Self:
        """Copy what a state holds as of a moment; by default, and on a calendar at most, the present."""
        live, clock = state.live, Clock(state.clock.kind, date_order)
        present = _present(state)
        moment = present if as_of is None else clock.read(as_of, or_date=True)
        if moment > present and state.clock.is_calendar:
            if moment > clock.furthest():
                warn(f"as_of is in the future, so this is as of the present, {clock.show(present)}.")
            moment = present
        if moment == present:
            _warn_of_dates_ahead(state, present)
        size = int(live.entries.searchsorted(moment, side="right"))
        ended = live.ends[:size] <= moment
        steering = list(state.steering) if moment >= present else _steering_until(state, moment, size)
        n_arms = len(steering[-1].active)
        complete_to, reporting = _complete_to(state, moment, present, n_arms)
        names, cause = _causes(state, ended)
        settings, memberships = state.settings, state.memberships
        cluster = None if settings.clustered_by is None else memberships.cluster[:size].copy()
        drawn, by_chance = _by_chance(state, size, cluster)
        comparable = _comparable(state, size, n_arms, by_chance & ~drawn)
        return cls(
            settings=state.settings,
            steering=steering,
            clock=clock,
            labels=tuple(state.arms[:n_arms]),
            as_of=moment,
            in_the_past=moment < present,
            complete_to=complete_to,
            recorded_to=complete_to
            if moment <= present
            else _complete_to(state, present, present, n_arms)[0],
            arm=live.arms[:size].copy(),
            entry=live.entries[:size].copy(),
            end=np.where(ended, live.ends[:size], inf),
            event=live.events[:size] & ended,
            causes=names,
            cause=cause,
            stratum=memberships.stratum_codes(size) if settings.strata else None,
            cluster=cluster,
            offer=memberships.offers.codes(size) if settings.capacity else None,
            drawn=drawn,
            by_chance=by_chance,
            comparable=comparable & by_chance if by_chance.any() else comparable,
            reporting=reporting,
            room=_room(state, moment, size),
            n_withdrawn=len(state.withdrawn_places),
            goal_set_after=state.goal_set_after,
            leeway_before_goal=state.leeway_before_goal,
        )

    @property
    def time(self) -> Floats:
        """Each person's follow-up as far as outcomes are complete."""
        time: Floats = np.maximum(np.minimum(self.end, self.complete_to) - self.entry, 0)
        return time

    @property
    def counted(self) -> Bools:
        """Whether that follow-up ends in the event."""
        return self.event & (self.end <= self.complete_to)

    @property
    def happened(self) -> Bools:
        """Whether each person has had the event or a competing one."""
        return self.event | (self.cause >= 0)

    @property
    def failed(self) -> Bools:
        """Whether each person has had what counts as the event."""
        return self.happened if self.settings.count == "any" else self.event

    @property
    def is_descriptive(self) -> bool:
        """Whether there are people, but nobody who is known to have been randomised."""
        return bool(len(self.arm)) and not self.by_chance.any()

    @property
    def is_grouped(self) -> bool:
        """Whether comparisons must allow for strata, clusters, limits or events that rule out the event."""
        return bool(self.settings.grouping or self.settings.capacity or (self.happened != self.failed).any())

    def side_by_side(self, *parts: Callable[[], Any]) -> list[Any]:
        """Return the results of independent parts of its analysis."""
        n_jobs = 2 if len(self.arm) >= _MANY_PEOPLE else 1
        return in_parallel(lambda part: part(), parts, n_jobs, local=True)

    def people(
        self, moment: float, max_age: float | None = None, failed: Bools | None = None
    ) -> tuple[People, Groups | None]:
        """Return the comparable people as known at a moment, and their groups if those matter.

        If `failed` marks some other cause as the event, all the rest compete with it.
        """
        kept = self.comparable & (self.entry <= moment)
        records = self.arm[kept], self.entry[kept], self.end[kept], self.happened[kept]
        people = cut_people(*records, moment, max_age)
        is_event = (self.failed if failed is None else failed)[kept]
        if failed is None and not self.is_grouped:
            return people, None
        codes = (None if each is None else each[kept] for each in (self.stratum, self.cluster, self.offer))
        return people._replace(event=people.event & is_event), Groups.of(people.event & ~is_event, *codes)


def _complete_to(
    state: ExperimentState, as_of: float, present: float, n_arms: int
) -> tuple[float, Reporting]:
    """Return how far every arm's outcomes count as complete as of a moment, and why no further."""
    live, completeness = state.live, state.completeness
    seen_from = completeness.seen_from(as_of, present)
    seeming, stated = completeness.for_decisions(seen_from), completeness.stated(seen_from)
    lateness = state.delays.for_analysis(live.arms, live.entries, len(state.arms))
    limits, at_least = lateness.by_arm(seeming, stated)[0], lateness.broken.before(stated)[0]
    is_held = limits < seeming
    broke_off = before_stragglers(live.entries, live.ends, float(stated[0]), float(seeming[0]))
    straggles = (live.ends > broke_off) & (live.ends <= min(seeming[0], as_of))
    stragglers = state.people.take(np.flatnonzero(straggles))
    limits = np.minimum(limits, broke_off)
    limit = min(float(limits.min()), as_of)
    silent = np.zeros(len(limits), bool)
    if limit > at_least.min():
        for arm in np.flatnonzero(lateness.n_deliveries < HABIT):
            last = silent_since(live.arms == arm, live.entries, live.ends, live.events, float(limits[arm]))
            last = max(last, at_least[arm])
            silent[arm], limits[arm] = last < min(limits[arm], limit), last
    delay = np.where(is_held | (lateness.behind.reached == -inf), lateness.behind.length, 0.0).max(axis=0)
    allowance = float(np.where(at_least < stated, lateness.broken.length, 0.0).max())
    reporting = Reporting(
        delay[:n_arms], lateness.n_broken[:n_arms], silent[:n_arms], is_held[:n_arms], allowance, stragglers
    )
    return min(float(limits.min()), as_of), reporting


def _by_chance(state: ExperimentState, size: int, cluster: Ints | None) -> tuple[Bools, Bools]:
    """Mark those who were drawn here, and those who were randomised anywhere. A cluster goes by its first."""
    drawn, stated = state.probabilities.lengths(size) > 0, state.stated_randomised()
    first = slice(size) if cluster is None else state.memberships.founder[cluster]
    return drawn[first], drawn[first] | stated[first]


def _causes(state: ExperimentState, ended: Bools) -> tuple[tuple[str, ...], Ints]:
    """Return the competing events of those whose follow-up has ended, and each person's among them or -1."""
    rows, cause = np.fromiter(state.causes, np.int64), np.full(len(ended), -1)
    counts = np.isin(rows, np.flatnonzero(ended)) if len(rows) else np.zeros(0, bool)
    causes = list(compress(state.causes.values(), counts))
    names = tuple(sorted(set(causes), key=natural_order))
    cause[rows[counts]] = list(map(names.index, causes))
    return names, cause


def _room(state: ExperimentState, moment: float, size: int) -> dict[int, int]:
    capacity, period_of = state.settings.resources.capacity, state.randomiser.period_of
    if not (capacity and size):
        return dict(capacity)
    first = bisect_left(state.live.entries[:size], period_of(moment), key=period_of)
    return {arm: most - int((state.live.arms[first:size] == arm).sum()) for arm, most in capacity.items()}


def _present(state: ExperimentState) -> float:
    """Return the clock's moment or, among numbers, the latest one recorded that is no stray."""
    ends = state.live.ends[state.live.ends < inf]
    stated = max(state.latest, state.completeness.declared)
    if state.clock.is_calendar:
        recorded = np.append(ends, [state.latest, state.completeness.declared])
        return state.clock.now(float(recorded[recorded <= state.clock.furthest()].max(initial=-inf)))
    most_strays = len(ends) // (_OUTCOMES_PER_STRAY + 1)
    if most_strays and len(ends) < len(state.people):  # a stray matters only to those who are still waiting
        last = np.maximum(np.sort(ends)[-most_strays - 1 :], stated)
        elapsed = last[:-1] - state.live.entries[0]
        before_stray = (np.diff(last) > _STRAY_SILENCE * elapsed) & (elapsed > 0)
        if before_stray.any():
            return float(last[before_stray.argmax()])
    return float(ends.max(initial=stated))


def _warn_of_dates_ahead(state: ExperimentState, present: float) -> None:
    ends = state.live.ends
    ahead = (state.live.entries > present) | ((ends > present) & (ends < inf))
    if ahead.any():
        who = some(repr(state.people[row]) for row in np.flatnonzero(ahead))
        warn(
            f"The entry or outcome of {who} is dated well after {state.clock.show(present)}, and does "
            "not count yet. If that is a mistake, withdraw the entry or correct the outcome."
        )


def _steering_until(state: ExperimentState, moment: float, n_entered: int) -> list[Steering]:
    """Return the changes made by a moment, which include all that came before somebody who had entered."""
    made = [change.since <= moment or change.after_people < n_entered for change in state.steering]
    return state.steering[: np.flatnonzero(made)[-1] + 1]


def _comparable(state: ExperimentState, size: int, n_arms: int, randomised_elsewhere: Bools) -> Bools:
    """Mark the people whose arm had nothing to do with who they are.

    They could have had any arm and, under a personalised policy, their draw fell within their arm's floor.
    That part of the draw is as wide for every person and arm, so these people form a plain randomised trial.
    """
    policy = state.settings.policy
    unrestricted = np.ones(size, bool)
    if any(state.open_arms.distinct):
        unrestricted = np.asarray((state.offered(size) == state.active_at_entry(size)).all(axis=1))
    if not policy.uses_covariates:
        return unrestricted
    chances = state.probability_table(np.arange(size))[:, :n_arms]
    by_floor = policy.comparable(state.live.arms[:size], chances, past_uniforms(state)[:size])
    return np.asarray(unrestricted & (by_floor | randomised_elsewhere))
