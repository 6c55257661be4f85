"""Keeping a posterior up to date as people enter and time passes.

Simulations and live experiments both call `refit`, so an estimator that it knows serves both.
"""

from math import frexp, inf, ldexp
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import ADD, REMOVE, ZERO, People, Posterior, RiskTable, current_size, lean_kernel
from sojourn.bandits.estimators.goal_posterior import fit_goal
from sojourn.bandits.estimators.partial_likelihood import PRIOR_PRECISION, fit_arms, work_array
from sojourn.bandits.estimators.shares_and_means import count_outcome, fit_mean_times, fit_shares
from sojourn.bandits.risk_sets.binned import N_BINS, BinnedSets, binned_rows, clear_binned, revise_binned
from sojourn.bandits.risk_sets.even_entry import EvenEntrySets, clear_even_entry, even_entry_rows
from sojourn.bandits.risk_sets.exact import ExactSets, clear_exact, exact_rows
from sojourn.kernels import kernel

#: What is estimated.
NOTHING, HAZARD_RATIOS, SHARES, MEAN_TIMES, GOAL = range(5)
#: How the risk sets are kept.
EXACT, EVEN_ENTRY, BINNED = range(3)
#: Positions in `Tracker.state`: that method, the people in a period of entry, and the people counted so far.
METHOD, PERIOD_SIZE, COUNTED = range(3)
#: The period sizes that stand for "start again" and for a single period.
STALE, EVERYBODY = 0, 2**40
#: Without a plan, the periods of entry first divide this many people.
UNPLANNED_SIZE = 1000


class Estimator(NamedTuple):
    """What a policy estimates. The policies document the settings."""

    quantity: int
    periods: int = 1
    planned_size: int = UNPLANNED_SIZE
    max_age: float = inf
    cutpoint: float = 0.0
    #: The kind of goal, whose time is `max_age`.
    measure: int = 0


class Tracker(NamedTuple):
    """A posterior, the risk sets behind it, and the moment up to which they are filled."""

    estimator: Estimator
    state: Ints
    now: Floats
    posterior: Posterior
    rows: RiskTable
    exact: ExactSets
    even_entry: EvenEntrySets
    binned: BinnedSets
    work: Floats

    @classmethod
    def empty(cls, estimator: Estimator, method: int, capacity: int, n_arms: int) -> Self:
        """Make room for a number of people, in the one kind of risk sets that the method uses."""
        method = BINNED if estimator.quantity == GOAL else method
        return cls(
            estimator,
            np.array([method, STALE, 0], np.int64),
            np.array([-inf]),
            Posterior.empty(n_arms),
            RiskTable.empty(n_arms, estimator.periods * N_BINS if method == BINNED else capacity),
            ExactSets.empty(capacity if method == EXACT else 0, estimator.periods),
            EvenEntrySets.empty(capacity if method == EVEN_ENTRY else 0),
            BinnedSets.empty(capacity if method == BINNED else 0, estimator.periods, n_arms),
            work_array(n_arms),
        )


# Inlined, since handing over all of a tracker's arrays would cost as much as a small refit.
@kernel(allocates=False, forceinline=True, no_cfunc_wrapper=True, no_cpython_wrapper=True)
def refit(tracker: Tracker, people: People, seen: int, now: float, tolerance: float) -> None:
    """Update the posterior with what was known at `now` of the `seen` people who entered before it."""
    estimator, state, posterior, rows = tracker.estimator, tracker.state, tracker.posterior, tracker.rows
    period_size = EVERYBODY
    if estimator.periods > 1:
        period_size = -(-current_size(estimator.planned_size, seen) // estimator.periods)  # rounded up
    span = tracker.binned.span[0]
    if state[METHOD] == BINNED:  # the least power of two above the time since the first entry
        span = ldexp(1.0, frexp(now - people.entry[0])[1]) if seen else 1.0
    if period_size != state[PERIOD_SIZE] or now < tracker.now[0] or span != tracker.binned.span[0]:
        state[PERIOD_SIZE], state[COUNTED] = period_size, 0
        posterior.outcomes.fill(0.0)
        clear_exact(tracker.exact)
        clear_even_entry(tracker.even_entry)
        clear_binned(tracker.binned, span, period_size)
    tracker.now[0] = now

    if estimator.quantity == SHARES:
        state[COUNTED] = fit_shares(people, state[COUNTED], seen, now, estimator.cutpoint, posterior)
    elif estimator.quantity == MEAN_TIMES:
        fit_mean_times(people, seen, now, posterior, tracker.work)
    elif estimator.quantity == GOAL:
        n_periods = binned_rows(tracker.binned, people, seen, now, rows, estimator.quantity == GOAL) // N_BINS
        state[COUNTED] = seen
        fit_goal(tracker.binned, rows, n_periods, estimator.measure, estimator.max_age, posterior)
    elif estimator.quantity == HAZARD_RATIOS:
        if not seen:
            n_rows = ZERO
        elif state[METHOD] == EXACT:
            n_rows = exact_rows(tracker.exact, people, seen, now, period_size, rows)
        elif state[METHOD] == EVEN_ENTRY:
            spacing = (now - people.entry[0]) / seen
            n_rows = even_entry_rows(tracker.even_entry, people, seen, spacing, period_size, rows)
        else:
            n_rows = binned_rows(tracker.binned, people, seen, now, rows, estimator.quantity == GOAL)
        state[COUNTED] = seen
        fit_arms(rows, n_rows, PRIOR_PRECISION, tolerance, posterior, tracker.work)


@lean_kernel
def revise(tracker: Tracker, people: People, who: Ints, durations: Floats, events: Bools) -> None:
    """Record or correct outcomes, in a tracker whose risk sets are exact or binned."""
    estimator, state, outcomes = tracker.estimator, tracker.state, tracker.posterior.outcomes
    for position in range(len(who)):
        person, duration, event = who[position], durations[position], events[position]
        counted = state[PERIOD_SIZE] != STALE and person < state[COUNTED]
        if counted and estimator.quantity == SHARES:
            count_outcome(outcomes, people, person, estimator.cutpoint, REMOVE)
        elif counted and state[METHOD] == BINNED:
            if not revise_binned(tracker.binned, people, person, duration, event):
                state[PERIOD_SIZE] = STALE
        elif counted and people.duration[person] <= tracker.now[0] - people.entry[person]:
            state[PERIOD_SIZE] = STALE  # exact risk sets cannot take back an outcome
        people.duration[person], people.event[person] = duration, event
        if counted and estimator.quantity == SHARES:
            count_outcome(outcomes, people, person, estimator.cutpoint, ADD)
