"""The true values behind a scenario: each arm's goal, and which arms are best."""

from collections.abc import Callable, Sequence

import numpy as np

from sojourn.aliases import Better, Bools, Floats
from sojourn.bandits.scenarios.conditions import Law
from sojourn.survival.criteria import Count, Criterion
from sojourn.survival.ties import TIME_TOLERANCE

#: Rounding to more steps than this within a goal's time is as good as none.
MOST_STEPS = 1_000_000


def goal_values(survival: Callable[[Floats], Floats], goal: Criterion, rounding: float | None) -> Floats:
    """Put curves, which `survival` gives as (ages, arms), through a goal."""
    if rounding:
        jumps = rounding * np.arange(min(int(goal.end / rounding * (1 + TIME_TOLERANCE)), MOST_STEPS) + 1)
        if len(jumps) <= MOST_STEPS:
            levels = survival(jumps)
            levels[0] = 1
            return np.asarray(goal.step_weights(jumps[1:]) @ levels)
    ages = _fine_ages(goal.end)
    curves = np.ascontiguousarray(survival(ages).T)
    return goal.of_curves(ages, curves, np.zeros(len(curves)))


def with_competing(ages: Floats, survival: Floats, rates: Floats, count: Count) -> Floats:
    """Return the share without the event as it is counted, where a competing one has a constant hazard."""
    if count == "any":
        return np.asarray(survival * np.exp(-np.outer(ages, rates)))
    middles = np.append(0, (ages[1:] + ages[:-1]) / 2)
    incidence = -np.diff(survival, axis=0, prepend=1) * np.exp(-np.outer(middles, rates))
    return np.asarray(1 - incidence.cumsum(axis=0))


def best_by_mean(
    survival: Callable[[Floats], Floats], laws: Sequence[Law], until: float, better: Better
) -> Bools:
    """Mark the arms with the best restricted mean."""
    ages = _fine_ages(until)
    sign = 1 if better == "longer" else -1
    means = sign * np.trapezoid(survival(ages), ages, axis=0)
    # Where curves differ by less than rounding error, near 0 or 1, their hazards still tell them apart.
    hazards = sign * np.array([law.cumulative_hazard(ages).sum() for law in laws])
    leading = means == means.max()
    return np.asarray(leading & (hazards == hazards[leading].min()))


def _fine_ages(until: float) -> Floats:
    """Return ages whose geometric part follows very early events, and whose linear part late steps."""
    return np.union1d(until * np.geomspace(1e-12, 1, 1000), np.linspace(0, until, 10_000))
