"""Type I error, coverage and power of the always-valid comparison, looked at after each 5% of growth."""

import argparse

import pandas as pd

import sojourn as sj

EFFECT = 0.4
WEEKLY = {"rounding": 1 / 52, "batches": 52}
#: Each has 1,000 people and two arms, and shorter times are better, unless it says otherwise.
SCENARIOS = {
    "fast events": {"median": 0.02},
    "slow, rising hazard, longer": {"shape": 2, "median": 0.5, "better": "longer"},
    "falling hazard": {"shape": 0.5, "median": 0.2},
    "drift of 1": {"median": 0.05, "drift": 1},
    "hazards double at 0.45": {"median": 0.1, "shocks": {0.45: 2}},
    "weekly ties, median 1 week": {"median": 0.02, **WEEKLY},
    "weekly ties, dropout": {"median": 0.1, "dropout_rate": 3, **WEEKLY},
    "unequal dropout": {"median": 0.1, "dropout_rate": [1, 7]},
    "3 arms": {"median": 0.02, "n_arms": 3},
    "5 arms": {"median": 0.02, "n_arms": 5},
    "3 arms, drift, ties, dropout": {"median": 0.1, "n_arms": 3, "drift": 1, "dropout_rate": 3, **WEEKLY},
    "5 arms, drift, ties, dropout": {"median": 0.1, "n_arms": 5, "drift": 1, "dropout_rate": 3, **WEEKLY},
    "10,000 people, drift of 3": {"median": 0.05, "n": 10_000, "drift": 3},
}


def measure(name, runs, n_jobs):
    """Run a scenario with no effect, and with one on the last arm. Large ones get fewer runs."""
    settings = {"n": 1000, "n_arms": 2, "better": "shorter"} | SCENARIOS[name]
    n, n_arms = settings["n"], settings.pop("n_arms")
    policies = {
        "survival TS": sj.SurvivalThompson(),
        "horizon TS": sj.HorizonThompson(n),
        "balance": sj.BalanceRule(n),
        "default": sj.default_policy(n),
    }
    if name == "fast events":
        policies |= {"survival TS, floor 0.1": sj.SurvivalThompson(floor=0.1), "equal": sj.EqualAllocation()}
    runs = max(1, runs * 1000 // n // (1 if n_arms == 2 else 2))
    null, effect = (
        sj.simulate(
            sj.Scenario.weibull(log_hazard_ratios=[0] * (n_arms - 1) + [last], **settings),
            policies,
            replicates=runs,
            random_state=list(SCENARIOS).index(name),
            n_jobs=n_jobs,
        ).summary
        for last in (0, EFFECT)
    )
    percent = 100 * pd.concat([null.type_i_error, effect.coverage, effect.power], axis=1)
    return percent.assign(regret=effect.regret, runs=runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--scenarios", nargs="+", default=list(SCENARIOS), choices=SCENARIOS)
    parser.add_argument("--n-jobs", type=int, default=1)
    options = parser.parse_args()
    table = pd.concat({name: measure(name, options.runs, options.n_jobs) for name in options.scenarios})
    print(table.round(1).to_string())
    raise SystemExit(bool(table.type_i_error.max() > 5 or table.coverage.min() < 95))
