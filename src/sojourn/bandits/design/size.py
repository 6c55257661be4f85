"""How many people a verdict takes, in an adaptive experiment and in a fixed trial."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import ceil, inf
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from sojourn.aliases import Better, Floats, Progress
from sojourn.bandits.goals import Goal, HazardRatio, counted, follow_up_of, require_goal
from sojourn.bandits.policies.baselines import EqualAllocation
from sojourn.bandits.resources import Resources
from sojourn.bandits.scenarios.scenario import Scenario
from sojourn.bandits.simulation import simulate
from sojourn.bandits.verdicts.decisions import AnalysisPlan, Gains
from sojourn.errors import InputError, require_between, require_positive
from sojourn.parallel import seed_sequence

#: One trial of so many people on each arm shows what a person tells, to about 1%.
PEOPLE_FOR_VARIANCE = 50_000
#: Each has an outcome on every arm, and beyond 20 arms this bound on those makes them fewer.
MOST_OUTCOMES = 20_000_000
MOST_PLANNED, MOST_RAISES = 1_000_000, 20
#: The adaptive sizes that may be tried, as multiples of the fixed trial's.
MULTIPLES = 0.9 * 1.03 ** np.arange(63)
#: Where no formula gives the size, it is sought in these steps, so many of which make a doubling.
STEP, STEPS_TO_DOUBLE, MOST_DOUBLINGS = 2 ** (1 / 16), 16, 5
_SIMULATED = ("regret", "power", "wrong_verdict")
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


@dataclass(frozen=True, repr=False)
class SizePlan:
    """The default adaptive design beside a fixed trial with the same power.

    Attributes
    ----------
    summary : pandas.DataFrame
        The rows `adaptive` and `fixed`. `people` is the planned size, and `duration` the time from the first
        entry to the final analysis. `regret` (people on a worse arm), `power` and `wrong_verdict` are
        simulated.
    goal : RestrictedMean, SurvivalAt or HazardRatio
    power : float
        The target.
    better : {"longer", "shorter"}
    seed : int
        Passing it as `random_state` repeats the result.
    """

    summary: pd.DataFrame
    goal: Goal
    power: float
    better: Better
    seed: int

    @property
    def people(self) -> int:
        """The `planned_size` of the adaptive experiment."""
        return int(self.summary["people"].iloc[0])

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.4g}".format)
        return f"For {self.power:.0%} power on the {self.goal}; {self.better} times are better\n{table}"


def plan_size(
    scenario: Scenario,
    goal: Goal,
    *,
    power: float = 0.8,
    accrual: float | None = None,
    alpha: float = 0.05,
    random_state: int | np.random.Generator | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> SizePlan:
    """Find how many people it takes to name the best arm, adaptively and in a fixed trial.

    Parameters
    ----------
    scenario : Scenario
        Its `n` plays no part.
    goal : RestrictedMean, SurvivalAt or HazardRatio
        A hazard ratio needs its `follow_up`.
    power : float, default 0.8
    accrual : float, optional
        People per unit of time. By default, however many they are, they enter within the scenario's horizon.
    alpha : float, default 0.05
        Two-sided.
    random_state : int or numpy Generator, optional
    progress : callable, optional
        Called with the sizes tried and a bound on their number.
    **options
        `capacity`, `capacity_period`, `costs`, `stratify`, `replicates`, `n_jobs` and `refit`, as
        in `simulate`.
    """
    require_goal(goal)
    require_between("power", power, 0.5, 0.99)
    if accrual is not None:
        require_positive("accrual", accrual)
    if follow_up_of(goal) == inf:
        raise InputError(
            "Say how long people are followed after the last has entered: HazardRatio(follow_up)."
        )
    resources = Resources.of(scenario.arms, goal, *map(options.get, ("capacity", "capacity_period", "costs")))
    costs = resources.cost_of_each(len(scenario.arms)) if resources.costs else None
    if scenario.truth(goal, costs)[0].sum() > 1 or (scenario.population and scenario.population.interacts):
        raise InputError(
            "No one arm is best in this scenario. Plan for the smallest effect that would matter."
        )
    seed = cast(int, seed_sequence(random_state).entropy)

    def sized(n: int) -> Scenario:
        return scenario.resized(n, accrual and n / accrual)

    @cache
    def row(n: int, fixed: bool) -> dict[str, float]:
        if progress:
            progress(min(row.cache_info().currsize, 8), 8)
        policy = EqualAllocation() if fixed else None
        settings: dict[str, Any] = {"alpha": alpha, "random_state": seed} | options
        found = simulate(sized(n), policy, goal=goal, interim_looks=not fixed, **settings).summary.iloc[0]
        duration = sized(n).horizon + follow_up_of(goal) + scenario.circumstances.wait
        return {"people": n, "duration": duration, **{name: found[name] for name in _SIMULATED}}

    def plan(adaptive: int, fixed: int) -> SizePlan:
        rows = [row(adaptive, False), row(fixed, True)]
        summary = pd.DataFrame(rows, pd.Index(["adaptive", "fixed"], name="design"))
        return SizePlan(summary, goal, power, scenario.better, seed)

    fixed = fixed_size(scenario, goal, power, alpha, costs)
    if resources or scenario.circumstances:
        fixed = _least_enough(lambda n: row(n, True)["power"] >= power, fixed)
        return plan(_least_enough(lambda n: row(n, False)["power"] >= power, fixed), fixed)

    # With an accrual the size sets the duration, on which the events seen may depend.
    for _ in range(6 if accrual else 0):
        fixed = fixed_size(
            sized(ceil((fixed * fixed_size(sized(fixed), goal, power, alpha)) ** 0.5)), goal, power, alpha
        )
    # The normal approximation flatters small trials.
    shortfall = 2.5 * (power * (1 - power) / options.get("replicates", 1000)) ** 0.5
    for _ in range(MOST_RAISES):
        if row(fixed, True)["power"] >= power - shortfall:
            break
        fixed = ceil(1.04 * fixed)
    sizes = [ceil(multiple * fixed) for multiple in MULTIPLES]
    enough = bisect_left(sizes, True, key=lambda n: row(n, False)["power"] >= power)
    if enough == len(sizes):
        raise InputError(
            f"A fixed trial needs about {fixed:,} people, but even {sizes[-1]:,} do not give the adaptive "
            f"design {power:.0%} power. Ask for less, or run EqualAllocation()."
        )
    return plan(sizes[enough], fixed)


def _least_enough(is_enough: Callable[[int], bool], guess: int) -> int:
    """Return the least size that is enough, by doubling a guess and then bisecting."""
    for doublings in range(MOST_DOUBLINGS + 1):
        if is_enough(most := guess * 2**doublings):
            sizes = [max(2, ceil(most / STEP**step)) for step in range(STEPS_TO_DOUBLE - 1, 0, -1)]
            return [*sizes, most][bisect_left(sizes, True, key=is_enough)]
    raise InputError(
        f"Even {most:,} people do not give this power. It takes more clusters or more capacity or, under a "
        "limit, a longer enrolment, which accrual allows."
    )


def fixed_size(
    scenario: Scenario, goal: Goal, power: float, alpha: float, costs: Floats | None = None
) -> int:
    """Return the people with whom equal allocation and one analysis show the best arm to beat each other.

    A hazard ratio's variance is Schoenfeld's, 4 over the pair's events. The comparisons share the best arm,
    which gives them a correlation of a half. Strata, clusters and limits are not allowed for.
    """
    n_arms, z = len(scenario.arms), -ndtri(alpha / 2)
    is_best, truth = scenario.truth(goal, costs)
    best, others = int(is_best.argmax()), ~is_best
    cohort = (
        scenario.resized(n_arms * min(PEOPLE_FOR_VARIANCE, MOST_OUTCOMES // n_arms**2))
        .draw(np.random.default_rng(0))
        .counting(counted(goal, scenario.better))
    )
    people = cohort.given((np.arange(len(cohort.entry)) % n_arms).astype(np.int32))
    now = cohort.entry[-1] + follow_up_of(goal)
    table = AnalysisPlan(goal, None, 0.0, alpha, interim_looks=False).compare(people, now, n_arms, True)
    gains = Gains.of(table, scenario.better, costs)
    gain, error = gains.estimate[best, others], (gains.estimate - gains.lower)[best, others] / z
    if not np.isfinite(gain).all():
        raise InputError(f"Too few in this scenario have an event or are followed far enough for the {goal}.")
    if truth is not None:
        net = (truth if scenario.better == "longer" else -truth) - (0 if costs is None else costs)
        gain = abs(net[best] - net[others])
    if isinstance(goal, HazardRatio):
        events = np.bincount(people.arm, people.event & (people.entry + people.duration <= now), n_arms)
        error = np.sqrt(4 / (events[best] + events[others]))

    def is_enough(n: int) -> bool:
        expected_z = gain / error * np.sqrt(n / len(cohort.entry))
        all_beaten = ndtr(np.sqrt(2) * (expected_z - z) + _NODES[:, None]).prod(axis=1)
        return bool(all_beaten @ _NODE_WEIGHTS / _NODE_WEIGHTS.sum() >= power)

    size = bisect_left(range(MOST_PLANNED + 1), True, lo=2 * n_arms, key=is_enough)
    if size > MOST_PLANNED:
        raise InputError(f"By the {goal}, even a fixed trial would need over {MOST_PLANNED:,} people.")
    return size
