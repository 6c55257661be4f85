"""A planner's questions about the default policy, answered by simulation."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Progress
from sojourn.bandits.goals import Goal
from sojourn.bandits.policies.default import default_policy
from sojourn.bandits.scenarios.scenario import Scenario
from sojourn.bandits.simulation import simulate
from sojourn.errors import InputError, require_between
from sojourn.parallel import seed_sequence

#: Floors are tried in these steps of equal allocation, which is 0.01 with two arms.
_STEPS = 50
_ALWAYS_TRIED = (0, 5, 10, 20, 35, _STEPS)


@dataclass(frozen=True)
class PowerPlan:
    """What each allocation floor costs, and what it buys.

    Attributes
    ----------
    summary : pandas.DataFrame
        A row per floor, from 0 to equal allocation, with the columns of `Simulation.summary` and `power_se`.
    default_floor : float
        The floor that an experiment keeps unless told otherwise.
    floor : float or None
        The least floor whose simulated power reaches the target, or None if none does.
    power : float
        The target.
    better : {"longer", "shorter"}
    seed : int
        Passing it as `random_state` repeats the result.
    """

    summary: pd.DataFrame
    default_floor: float
    floor: float | None
    power: float
    better: Better
    seed: int


def plan_power(
    scenario: Scenario,
    *,
    goal: Goal | None = None,
    power: float = 0.8,
    max_age: float | None = None,
    random_state: int | np.random.Generator | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> PowerPlan:
    """Find how many people the default policy gives a worse arm, and the floor that makes a verdict likely.

    A verdict shows every worse arm to be worse: at some look or, with a goal, in the final analysis.

    Parameters
    ----------
    scenario : Scenario
    goal : RestrictedMean, SurvivalAt or HazardRatio, optional
        Without one, hazard ratios are compared up to the end of enrolment.
    power : float, default 0.8
        The wanted chance of a verdict.
    max_age : float, optional
        See `default_policy`.
    random_state : int or numpy Generator, optional
        Every floor meets the same simulated people.
    progress : callable, optional
        Called with the floors tried and a bound on their number.
    **options
        `capacity`, `capacity_period`, `costs`, `stratify`, `replicates`, `alpha`, `n_jobs` and `refit`,
        as in `simulate`.
    """
    require_between("power", power, 0.01, 0.999)
    default_step = round(default_policy(scenario.n, goal=goal).auto_floor_total * _STEPS)
    if scenario.truth(goal)[0].all():
        raise InputError("With no effect no arm is worse. Plan for the smallest effect that would matter.")
    seed = cast(int, seed_sequence(random_state).entropy)
    per_step = _STEPS * len(scenario.arms)

    @cache
    def row(step: int) -> "pd.Series[float]":
        if progress:
            progress(row.cache_info().currsize, len(_ALWAYS_TRIED) + 5)
        policy = default_policy(scenario.n, goal=goal, floor=step / per_step, max_age=max_age)
        result = simulate(scenario, policy, random_state=seed, **options)
        found = result.summary.iloc[0].drop("type_i_error")
        found["power_se"] = np.sqrt(found["power"] * (1 - found["power"]) / result.replicates)
        return found

    # With several arms power can peak before equal allocation, so the search starts from a grid.
    needed = next((step for step in _ALWAYS_TRIED if row(step)["power"] >= power), None)
    if needed:
        between = range(_ALWAYS_TRIED[_ALWAYS_TRIED.index(needed) - 1] + 1, needed)
        needed = between.start + bisect_left(between, True, key=lambda step: row(step)["power"] >= power)
    steps = sorted({*_ALWAYS_TRIED, default_step, needed or 0})
    summary = pd.DataFrame(map(row, steps), pd.Index([step / per_step for step in steps], name="floor"))
    floor = None if needed is None else needed / per_step
    return PowerPlan(summary, default_step / per_step, floor, power, scenario.better, seed)
