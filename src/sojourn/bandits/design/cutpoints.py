"""The calculator applied to any scenario, and regret as the cutpoint varies."""

from math import log
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sojourn.bandits.design.calculator import Design
from sojourn.bandits.policies.base import Floor, Policy
from sojourn.bandits.policies.baselines import DichotomisedExploreThenCommit, DichotomisedThompson
from sojourn.bandits.policies.survival import SurvivalExploreThenCommit, SurvivalThompson
from sojourn.bandits.scenarios.conditions import finite_numbers
from sojourn.bandits.scenarios.scenario import Scenario
from sojourn.bandits.simulation import simulate
from sojourn.errors import InputError

_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def nearest_design(scenario: Scenario, log_hazard_ratio: float) -> Design:
    """Return the calculator for a planning effect and the Weibull curve nearest to the first arm's.

    That curve passes through the first arm's at the quartiles of its events, so a Weibull is found exactly.
    """
    ages = np.array([scenario.event_quantile(0.25), scenario.event_quantile(0.75)])
    survival = scenario.survival(ages)[:, 0]
    if not (0 < ages[0] < ages[1] and 0 < survival[1] < survival[0]):
        raise InputError("The first arm has too few distinct event times for the design calculator.")
    early, late = -np.log(survival)
    shape = float(np.clip(log(late / early) / log(ages[1] / ages[0]), 0.05, 20))
    rate = float(late ** (1 / shape) / ages[1])
    return Design(
        scenario.n, log_hazard_ratio=log_hazard_ratio, shape=shape, rate=rate, horizon=scenario.horizon
    )


def sweep_cutpoints(
    scenario: Scenario,
    cutpoints: ArrayLike | None = None,
    *,
    log_hazard_ratio: float | None = None,
    floor: Floor = 0.0,
    **options: Any,
) -> pd.DataFrame:
    """Simulate the dichotomised policies at several cutpoints, beside the survival ones that need none.

    Parameters
    ----------
    scenario : Scenario
    cutpoints : sequence of float, optional
        By default, quantiles of the first arm's events from 5% to 95%.
    log_hazard_ratio : float, optional
        A planning effect. With it explore-then-commit runs too, each version with the calculator's target.
    floor : float or "auto", default 0
        The least probability of an arm, under every policy.
    **options
        `replicates`, `random_state`, `n_jobs`, `refit` and `progress`, as in `simulate`.

    Returns
    -------
    pandas.DataFrame
        `method`, `cutpoint` (NaN for the survival version), `regret` and `regret_se`.
    """
    if cutpoints is None:
        cutpoints = [cut for cut in map(scenario.event_quantile, _SHARES) if 0 < cut < scenario.horizon]
    cuts = np.unique(finite_numbers("cutpoints", cutpoints)).tolist()
    method = "Thompson sampling"
    runs: list[tuple[str, float, Policy]] = [(method, np.nan, SurvivalThompson(floor=floor))]
    runs += [(method, cut, DichotomisedThompson(cut, floor=floor)) for cut in cuts]
    if log_hazard_ratio is not None:
        method, design = "Explore-then-commit", nearest_design(scenario, log_hazard_ratio)
        runs.append((method, np.nan, SurvivalExploreThenCommit(design.survival().precision, floor=floor)))
        for cut in cuts:
            target = design.dichotomised(cut).precision
            runs.append((method, cut, DichotomisedExploreThenCommit(cut, target, floor=floor)))
    named = {f"{policy.name} {position}": policy for position, (*_, policy) in enumerate(runs)}
    summary = simulate(scenario, named, inference=False, **options).summary
    sweep = pd.DataFrame([run[:2] for run in runs], columns=["method", "cutpoint"])
    sweep[["regret", "regret_se"]] = summary[["regret", "regret_se"]].to_numpy()
    sweep.attrs["better"] = scenario.better
    return sweep
