"""How often a run gives most people the worse arm when the baseline hazard drifts with the time of entry."""

import argparse
from itertools import product

import pandas as pd

import sojourn as sj

N = 2000
DRIFTS, EFFECTS = (-2, -1, 0, 1, 2), (0.1, 0.2, 0.3, 0.4)
POLICIES = {
    "one period": sj.HorizonThompson(N),
    "default": sj.default_policy(N, floor=0),
    "one period, floor": sj.HorizonThompson(N, floor="auto"),
    "default, floor": sj.default_policy(N),
    "no plan, one period, floor": sj.SurvivalThompson(floor="auto"),
    "no plan, default, floor": sj.default_policy(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--median", type=float, default=0.05)
    parser.add_argument("--better", default="shorter")
    parser.add_argument("--n-jobs", type=int, default=1)
    options = parser.parse_args()
    summaries = {}
    for seed, (drift, effect) in enumerate(product(DRIFTS, EFFECTS)):
        scenario = sj.Scenario.weibull(
            N, log_hazard_ratios=[0, effect], median=options.median, drift=drift, better=options.better
        )
        summaries[drift, effect] = sj.simulate(
            scenario,
            POLICIES,
            replicates=options.runs,
            random_state=seed,
            inference=False,
            n_jobs=options.n_jobs,
        ).summary
    table = pd.concat(summaries, names=["drift", "effect"])
    for title, values in (
        ("Percent mostly on the worse arm", 100 * table.mostly_worse),
        ("Regret", table.regret),
    ):
        cells = values.unstack("policy")[list(POLICIES)]
        print(
            title, cells.round(1).to_string(), cells.groupby("drift").mean().round(1).to_string(), sep="\n\n"
        )
