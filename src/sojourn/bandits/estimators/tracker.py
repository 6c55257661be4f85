"""Keeping a policy's posterior up to date as people enter and time passes."""

from math import frexp, inf, ldexp
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.estimators.arrays import ZERO, People, Posterior, Rows, lean_kernel
from sojourn.bandits.estimators.binned import N_BINS, BinnedTable, binned_rows, clear_binned, revise_binned
from sojourn.bandits.estimators.increment import IncrementTable, clear_increment, increment_rows
from sojourn.bandits.estimators.merge import MergeTable, clear_merge, merge_rows
from sojourn.bandits.estimators.newton import CHUNK, PRIOR_PRECISION, fit_arms
from sojourn.bandits.estimators.summaries import count_outcome, fit_mean_times, fit_shares
from sojourn.bandits.rule import COX, MEAN_TIMES, SHARES, Rule, current_size
from sojourn.kernels import kernel

MERGE, INCREMENT, BINNED = range(3)
#: Positions in `Tracker.state`. A block of 0 means that the tables must be rebuilt.
METHOD, BLOCK, COUNTED = range(3)
ONE_BLOCK = 2**40


class Tracker(NamedTuple):
    """A posterior, the tables behind it, and the moment up to which they are filled."""

    state: Ints
    now: Floats
    posterior: Posterior
    rows: Rows
    merge: MergeTable
    increment: IncrementTable
    binned: BinnedTable
    work: Floats

    @classmethod
    def empty(cls, method: int, capacity: int, n_arms: int, periods: int) -> Self:
        """Make room for a number of people, in the one table that the method uses."""
        return cls(
            np.array([method, 0, 0], np.int64),
            np.array([-inf]),
            Posterior.empty(n_arms),
            Rows.empty(n_arms, periods * N_BINS if method == BINNED else capacity),
            MergeTable.empty(capacity * (method == MERGE), periods),
            IncrementTable.empty(capacity * (method == INCREMENT)),
            BinnedTable.empty(capacity * (method == BINNED), periods, n_arms),
            np.zeros((n_arms + 4, CHUNK)),
        )


# Inlined, since handing over all of a tracker's arrays would cost as much as a small refit.
@kernel(allocates=False, forceinline=True, no_cfunc_wrapper=True, no_cpython_wrapper=True)
def refit(tracker: Tracker, rule: Rule, people: People, seen: int, now: float, tolerance: float) -> None:
    """Update the posterior with what was known at `now` of the `seen` people who entered before it."""
    state, posterior, rows = tracker.state, tracker.posterior, tracker.rows
    block = ONE_BLOCK
    if rule.periods > 1:
        block = (current_size(rule.planned_size, seen) + rule.periods - 1) // rule.periods
    span = tracker.binned.span[0]
    if state[METHOD] == BINNED:
        span = ldexp(1.0, frexp(now - people.entry[0])[1]) if seen else 1.0
    if block != state[BLOCK] or now < tracker.now[0] or span != tracker.binned.span[0]:
        state[BLOCK], state[COUNTED] = block, 0
        posterior.outcomes.fill(0.0)
        clear_merge(tracker.merge)
        clear_increment(tracker.increment)
        clear_binned(tracker.binned, span, block)
    tracker.now[0] = now

    if rule.model == SHARES:
        state[COUNTED] = fit_shares(people, state[COUNTED], seen, now, rule.cutpoint, posterior)
    elif rule.model == MEAN_TIMES:
        fit_mean_times(people, seen, now, posterior, tracker.work)
    elif rule.model == COX:
        if not seen:
            n_rows = ZERO
        elif state[METHOD] == MERGE:
            n_rows = merge_rows(tracker.merge, people, seen, now, block, rows)
        elif state[METHOD] == INCREMENT:
            n_rows = increment_rows(
                tracker.increment, people, seen, (now - people.entry[0]) / seen, block, rows
            )
        else:
            n_rows = binned_rows(tracker.binned, people, seen, now, rows)
        state[COUNTED] = seen
        fit_arms(rows, n_rows, PRIOR_PRECISION, tolerance, posterior, tracker.work)


@lean_kernel
def revise(tracker: Tracker, rule: Rule, people: People, who: Ints, durations: Floats, events: Bools) -> None:
    """Record or correct outcomes, in a tracker that merges or bins."""
    state, outcomes = tracker.state, tracker.posterior.outcomes
    for position in range(len(who)):
        person, duration, event = who[position], durations[position], events[position]
        counted = state[BLOCK] != 0 and person < state[COUNTED]
        if counted and rule.model == SHARES:
            count_outcome(outcomes, people, person, rule.cutpoint, -1)
        elif counted and state[METHOD] == BINNED:
            if not revise_binned(tracker.binned, people, person, duration, event):
                state[BLOCK] = 0
        elif counted and people.duration[person] <= tracker.now[0] - people.entry[person]:
            state[BLOCK] = 0
        people.duration[person], people.event[person] = duration, event
        if counted and rule.model == SHARES:
            count_outcome(outcomes, people, person, rule.cutpoint, 1)
