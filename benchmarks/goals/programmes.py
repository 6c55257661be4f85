"""The default design on random weekly programmes, on which its constants were chosen, beside a fixed trial.

python -m benchmarks.goals.programmes [--runs 400] [--first 0]; those from 100 on were not tuned to.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import sojourn as sj


def programme(index, null=False):
    """Return a scenario and its goal. The effect gives a fixed trial a z of 3.2 to 7, or two arms tie."""
    rng, n_arms = np.random.default_rng([7, index]), [2, 2, 3, 2, 4, 2, 6, 2][index % 8]
    n, weeks = int(rng.choice([600, 900, 1400, 2400])), int(rng.choice([30, 60, 80]))
    better = ["shorter", "longer"][index % 2 if n_arms == 2 else index // 8 % 2]
    time, total_hazard = 7 * weeks * rng.choice([0.12, 0.25, 0.4, 0.6]), rng.choice([0.35, 0.8, 1.5, 3.0])
    is_share = rng.random() < 0.35
    goal, breaks = (sj.SurvivalAt if is_share else sj.RestrictedMean)(time), time * np.array([0.12, 0.3, 0.6])
    shape = np.exp(rng.normal(0, 0.5) * np.array([1, 0.3, -0.3, -1]))
    base = shape * min(total_hazard, 1.2 if is_share else 3) / (shape @ np.diff([0, *breaks, time]))
    crossing, sign = index % 8 in (3, 7), 1 if better == "shorter" else -1
    wiggle = rng.choice([0.5, 0.9, 1.5]) * np.array([-1, -0.7, 0.4, 0.6]) * sign if crossing else 0
    steps = [1] if n_arms == 2 else [*rng.uniform(0, 0.45, n_arms - 2) * (rng.random() < 0.6), 1]
    if null and n_arms > 2:
        steps[-2] = 1
    settings = {"breaks": breaks, "better": better, "horizon": 7 * weeks, "batches": weeks}
    settings["drift"] = rng.choice([0, 0, -0.7, 0.7]) * (not crossing)

    def scenario(effect):
        rates = [base, *(base * np.exp(sign * effect * step + wiggle) for step in steps)]
        return sj.Scenario.piecewise(n, rates=rates, **settings)

    def fixed_z(effect):
        ages, values = np.linspace(0, time, 400), scenario(effect).values(goal)
        squares = (
            values
            if is_share
            else 2 * np.trapezoid(scenario(effect).survival(ages) * ages[:, None], ages, axis=0)
        )
        variances, rival = squares - values**2, np.argmax(-sign * values[:-1])
        return -sign * (values[-1] - values[rival]) / np.sqrt((variances[-1] + variances[rival]) * n_arms / n)

    if null:
        return scenario(0.5 if n_arms > 2 else brentq(fixed_z, -2, 2, xtol=1e-12) if crossing else 0), goal
    wanted = min(rng.choice([3.2, 3.8, 4.5, 5.5, 7.0]), 0.9 * fixed_z(2.5))
    return scenario(brentq(lambda effect: fixed_z(effect) - wanted, -1.5 if crossing else 0.001, 2.5)), goal


def measure(index, runs):
    scenario, goal = programme(index)
    settings = {"goal": goal, "replicates": runs, "random_state": index, "n_jobs": -1}
    ours = sj.simulate(scenario, **settings).summary.iloc[0]
    fixed = sj.simulate(scenario, sj.EqualAllocation(), interim_looks=False, **settings).summary.iloc[0]
    row = {"arms": len(scenario.arms), "regret ratio": ours["regret"] / fixed["regret"]}
    return row | {"power": ours["power"], "fixed power": fixed["power"], "wrong": ours["wrong_verdict"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    table = pd.DataFrame([measure(options.first + index, options.runs) for index in range(32)])
    print(table.round(3).to_string(), table.mean().round(3).to_string(), sep="\n")
