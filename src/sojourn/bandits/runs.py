"""One simulated run of a policy that sees no covariates."""

from collections.abc import Callable, Hashable
from math import inf
from typing import Literal, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.allocation import COMMIT, Allocation, decide, is_committed, pick
from sojourn.bandits.arrays import ZERO, Cohort, People, censor_at, lean_kernel
from sojourn.bandits.estimators.tracker import (
    BINNED,
    EVEN_ENTRY,
    EXACT,
    PERIOD_SIZE,
    STALE,
    Estimator,
    Tracker,
    refit,
)
from sojourn.bandits.live import BlindState, LiveState
from sojourn.bandits.randomiser import Entrant, Randomiser
from sojourn.bandits.resources import Resources

Refit: TypeAlias = Literal["lazy", "exact", "binned"]
#: Assigns a cohort, given a uniform draw for each person, and returns what happened to them.
Runner: TypeAlias = Callable[[Cohort, Floats], People]

#: The growth in arrivals between lazy refits. Explore-then-commit must see its target soon after it is met.
LAZY_GROWTH, COMMIT_GROWTH = 0.02, 0.005
#: Bounds on the order of the error in a log hazard ratio.
LAZY_TOLERANCE, EXACT_TOLERANCE = 1e-3, 1e-6


class CompiledRunner:
    """Runs a compiled rule on cohort after cohort of `n` people, in the same working memory."""

    def __init__(self, estimator: Estimator, allocation: Allocation, n: int, refit: Refit) -> None:
        self._estimator, self._allocation, self._refit = estimator, allocation, refit
        self._people = People.empty(n)
        self._trackers: dict[int, Tracker] = {}

    def __call__(self, cohort: Cohort, uniforms: Floats) -> People:
        """Assign a cohort. The next call overwrites the result."""
        estimator, allocation, people = self._estimator, self._allocation, self._people
        people.entry[:] = cohort.entry
        method, growth, tolerance = BINNED, 0.0, EXACT_TOLERANCE
        if self._refit == "lazy":
            method, tolerance = EXACT, LAZY_TOLERANCE
            growth = COMMIT_GROWTH if allocation.rule.kind == COMMIT else LAZY_GROWTH
        elif self._refit == "exact":
            gaps = np.diff(cohort.entry)
            method = EVEN_ENTRY if len(gaps) and np.ptp(gaps) < 1e-9 * gaps[0] else EXACT
        if method not in self._trackers:
            self._trackers[method] = Tracker.empty(estimator, method, *cohort.times.shape)
        outcomes = censor_at(*cohort.outcomes, estimator.max_age)
        _run(self._trackers[method], allocation, people, *outcomes, uniforms, growth, tolerance)
        return people


def run_live(state: LiveState, max_age: float, cohort: Cohort, uniforms: Floats) -> People:
    """Put a cohort through a new live state, one by one. It is slow, but serves a rule written in Python."""
    durations, events = cohort.outcomes
    for person, at in enumerate(cohort.entry):
        (arm,), _ = state.assign(uniforms[person], at, at)
        state.record(person, at + durations[person, arm], events[person, arm])
    whole = cohort.given(state.arms)
    return People(state.entries, state.arms, *censor_at(whole.duration, whole.event, max_age))


def run_restricted(
    state: BlindState, resources: Resources, wait: float, refit: Refit, cohort: Cohort, uniforms: Floats
) -> tuple[People, Ints]:
    """Put a cohort through the `Randomiser` of a live experiment, whose policy sees outcomes after a `wait`.

    Also returns a code for each person's `Draw.offer`.
    """
    (durations, events), n = cohort.outcomes, len(uniforms)
    groups = ([None] * n if codes is None else codes.tolist() for codes in (cohort.stratum, cohort.cluster))
    entrants = list(map(Entrant, cohort.entry.tolist(), *groups))
    randomiser, costs = Randomiser(resources), resources.cost_of_each(state.n_arms)
    arms, growth = np.zeros(n, np.int32), LAZY_GROWTH if refit == "lazy" else 0.0
    proposals: dict[frozenset[int], tuple[list[float], float] | None] = {}
    fitted_at = -inf

    def propose(person: int, closed: frozenset[int]) -> tuple[list[float], float] | None:
        nonlocal fitted_at
        if entrants[person].at > fitted_at and person >= (1 + growth) * len(state):
            new = np.arange(len(state), person)
            state.extend(arms[new], cohort.entry[new])
            state.record(new, cohort.entry[new] + durations[new, arms[new]], events[new, arms[new]])
            fitted_at = entrants[person].at
            proposals.clear()
        if closed not in proposals:
            proposals[closed] = state.propose(
                fitted_at, fitted_at - wait, closed, costs, randomiser.design_effect
            )
        return proposals[closed]

    offers, codes = np.zeros(n, np.int64), dict[Hashable, int]()
    for person, draw in enumerate(randomiser.draw(entrants, uniforms.tolist(), propose)):
        arms[person] = draw.arm
        offers[person] = codes.setdefault(draw.offer(resources.capacity), len(codes))
    return cohort.given(arms), offers


@lean_kernel
def _run(
    tracker: Tracker,
    allocation: Allocation,
    people: People,
    durations: Floats,
    events: Bools,
    uniforms: Floats,
    growth: float,
    tolerance: float,
) -> None:
    """Assign everyone, filling `people`, with a refit after each `growth` in arrivals."""
    tracker.state[PERIOD_SIZE] = STALE
    tracker.posterior.mean.fill(0.0)
    allocation.assigned.fill(0)
    allocation.probabilities.fill(0.0)
    next_refit, fitted_at, seen = 0, -inf, ZERO
    for person in range(len(uniforms)):
        now = people.entry[person]
        if now > people.entry[seen]:
            seen = person
        due = person >= next_refit and now > fitted_at
        refitted = due and not is_committed(allocation.rule, allocation.probabilities)
        if refitted:
            refit(tracker, people, seen, now, tolerance)
            next_refit, fitted_at = person + int(growth * person), now
        decide(allocation, tracker.posterior, person, refitted)
        arm = people.arm[person] = pick(allocation.probabilities, uniforms[person])
        people.duration[person], people.event[person] = durations[person, arm], events[person, arm]
        allocation.assigned[arm] += 1
