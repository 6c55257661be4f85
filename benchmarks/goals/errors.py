"""Wrong verdicts and coverage of the default design, counting a miss at any look.

python -m benchmarks.goals.errors [--runs 2000]
"""

import argparse

import numpy as np
import pandas as pd

import sojourn as sj

MEAN, SHARE, RATIO = sj.RestrictedMean(90), sj.SurvivalAt(90), sj.HazardRatio(90)
WEEKLY = {"horizon": 350, "batches": 50, "better": "shorter"}


def weibull(effects, n=1000, median=18, **settings):
    return sj.Scenario.weibull(n, log_hazard_ratios=effects, median=median, **WEEKLY | settings)


def unequal_spreads():
    """Both arms have a restricted mean of 45: one from early events or none, one from middling ones."""
    steady = [1e-9, 0.2, 0.2]
    mean = sj.Scenario.piecewise(2, breaks=[40, 41], rates=[steady, steady], better="shorter").values(MEAN)[0]
    # The area under a curve with the hazard h until time 1, and none later.
    hazards = np.linspace(0.1, 2, 2_000_001)
    hazard = hazards[abs(-np.expm1(-hazards) / hazards + 89 * np.exp(-hazards) - mean).argmin()]
    return sj.Scenario.piecewise(1000, breaks=[1, 40], rates=[[hazard, 0, 0], [1e-9, 1e-9, 0.2]], **WEEKLY)


#: The conditions, each met with no effect and, for coverage, with a log hazard ratio of 0.4 on the last arm.
CONDITIONS = {
    "two arms": (MEAN, 2, {}),
    "a share": (SHARE, 2, {"median": 200}),
    "a hazard ratio": (RATIO, 2, {}),
    "slow events, longer": (sj.RestrictedMean(250), 2, {"median": 270, "better": "longer"}),
    "one by one, longer": (MEAN, 2, {"batches": None, "better": "longer"}),
    "drift of 1": (MEAN, 2, {"drift": 1.0}),
    "calendar shocks": (MEAN, 2, {"shocks": {100: 2.5, 220: 0.6}}),
    "weekly ties": (MEAN, 2, {"rounding": 7}),
    "unequal dropout": (MEAN, 2, {"dropout_rate": [0.002, 0.02]}),
    "200 people": (MEAN, 2, {"n": 200}),
    "200 people, a rare event": (SHARE, 2, {"n": 200, "median": 600}),
    "8 arms": (MEAN, 8, {}),
    "8 arms, all of those": (
        MEAN,
        8,
        {"n": 200, "rounding": 7, "dropout_rate": [0.002, 0.02] * 4, "shocks": {100: 2.5, 220: 0.6}},
    ),
    "10,000 people, drift of 2": (MEAN, 2, {"n": 10_000, "drift": 2.0}),
}


def cases():
    for name, (goal, n_arms, settings) in CONDITIONS.items():
        effect = 0.4 * (1000 / max(1000, settings.get("n", 0))) ** 0.5
        yield (
            name,
            goal,
            weibull([0] * n_arms, **settings),
            weibull([0] * (n_arms - 1) + [effect], **settings),
        )
    yield "two best of three", MEAN, weibull([0, 0.4, 0.4]), None
    yield (
        "crossing hazards",
        SHARE,
        sj.Scenario.piecewise(2000, breaks=[30], rates=[[0.02, 0.002], [0.002, 0.011]], **WEEKLY),
        None,
    )
    yield "equal means, unequal spreads", MEAN, unequal_spreads(), None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs, rows = parser.parse_args().runs, {}
    for seed, (name, goal, null, effect) in enumerate(cases()):
        settings = {
            "goal": goal,
            "replicates": max(1, runs * 2000 // max(2000, null.n)),
            "random_state": seed,
            "n_jobs": -1,
        }
        found = sj.simulate(null, **settings).summary.iloc[0]
        rows[name] = {"wrong": found["wrong_verdict"], "coverage": found["coverage"]}
        if effect is not None and effect.truth(goal)[1] is not None:
            rows[name]["coverage with an effect"] = (
                sj.simulate(effect, **settings).summary["coverage"].iloc[0]
            )
    table = 100 * pd.DataFrame(rows).T
    print(table.round(1).to_string())
    raise SystemExit(bool(table["wrong"].max() > 5 or table.drop(columns="wrong").min().min() < 95))
