"""Mean regret of every policy on 21 scenarios, beside the values of an independent implementation.

The score is the mean, over the twelve basic scenarios, of regret over that of Survival Thompson sampling.
"""

import argparse
import re

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import shared_file, unless_absent

BASELINE = "survival TS"
#: People, Weibull shape, median, effects, direction, the best cutpoint for Thompson sampling, and departures.
SUITE = {
    "F1": (500, 1, 0.02, [0.5], "shorter", 0.0303, {}),
    "F2": (2000, 1, 0.02, [-0.2], "shorter", 0.0464, {}),
    "F3": (1000, 0.5, 0.02, [-0.3], "longer", 0.0447, {}),
    "F4": (3000, 2, 0.01, [0.8], "shorter", 0.0100, {}),
    "M1": (1000, 1, 0.2, [0.3], "shorter", 0.1195, {}),
    "M2": (2000, 0.5, 0.2, [0.1], "shorter", 0.0433, {}),
    "M3": (1000, 2, 0.2, [-0.5], "longer", 0.1577, {}),
    "M4": (3000, 1, 0.1, [0.4], "longer", 0.0621, {}),
    "S1": (500, 1, 1, [0.8], "shorter", 0.1520, {}),
    "S2": (2000, 0.5, 1, [-0.3], "shorter", 0.0770, {}),
    "S3": (2000, 2, 0.6, [-0.3], "longer", 0.3119, {}),
    "S4": (5000, 1, 2, [-0.2], "longer", 0.1742, {}),
    "K3": (1500, 1, 0.05, [0.2, 0.4], "shorter", 0.0500, {}),
    "K5": (2000, 1, 0.5, [0, 0, 0, -0.5], "longer", 0.1172, {}),
    "K8": (3000, 0.5, 0.1, np.arange(1, 8) / 10, "shorter", 0.0718, {}),
    "C1": (1000, 1, 0.03, [0], "shorter", 0.0697, {"cure_fractions": [0.7, 0.6]}),
    "C2": (1000, 1, 0.1, [0.5], "shorter", 0.0621, {"cure_fractions": 0.6}),
    "N1": (2000, 1, 0.2, [-0.5], "longer", 0.2866, {"effect_from": 0.1}),
    "N2": (1000, 1, 0.2, [0.7], "shorter", 0.0621, {"effect_until": 0.05}),
    "D1": (2000, 1, 0.05, [0.3], "shorter", 0.0500, {"drift": -1}),
    "D2": (2000, 1, 0.05, [0.3], "shorter", 0.0500, {"drift": 1}),
}
BASIC = list(SUITE)[:12]


def build(name):
    """Return a scenario and the policies that meet it. Explore-then-commit is told the true effect."""
    n, shape, median, effects, better, cutpoint, departures = SUITE[name]
    law = {"n": n, "shape": shape, "median": median}
    scenario = sj.Scenario.weibull(log_hazard_ratios=[0, *effects], better=better, **law, **departures)
    policies = {}
    if name in BASIC:
        design = sj.Design(log_hazard_ratio=effects[0], **law)
        policies["naive"] = sj.NaiveThompson()
        for label, cut in (("median", scenario.median_cutpoint), ("best", None)):
            plan = design.dichotomised(cut)
            policies[f"dichotomised ETC {label}"] = sj.DichotomisedExploreThenCommit(
                plan.cutpoint, plan.precision
            )
        policies["survival ETC"] = sj.SurvivalExploreThenCommit(design.survival().precision)
    return scenario, policies | {
        "dichotomised TS median": sj.DichotomisedThompson(scenario.median_cutpoint),
        "dichotomised TS best": sj.DichotomisedThompson(cutpoint),
        BASELINE: sj.SurvivalThompson(),
        "horizon TS": sj.HorizonThompson(n),
        "balance": sj.BalanceRule(n),
        "default": sj.default_policy(n, floor=0),
    }


def measure(name, runs, wanted, n_jobs):
    scenario, policies = build(name)
    chosen = {
        label: policy for label, policy in policies.items() if not wanted or label in (*wanted, BASELINE)
    }
    seed = list(SUITE).index(name)
    result = sj.simulate(scenario, chosen, replicates=runs, random_state=seed, inference=False, n_jobs=n_jobs)
    table = result.summary.reset_index().assign(scenario=name)
    table[["ratio", "ratio_se"]] = [result.ratio(label, BASELINE) for label in chosen]
    return table


def reference():
    """Read the independent implementation's table of "mean (error)" cells."""
    page = (shared_file("design", "bandits.md")).read_text(encoding="utf-8")
    lines = page[page.index("| Id | Naive") : page.index("| **Score**")].splitlines()[2:]
    policies = list(build("F1")[1])[:-1]
    cells = [
        (name.strip(), policy, *map(float, re.findall(r"[\d.]+", cell)))
        for name, *row in (line.split("|")[1:-1] for line in lines)
        for policy, cell in zip(policies, row, strict=True)
        if cell.strip()
    ]
    return pd.DataFrame(cells, columns=["scenario", "policy", "reference", "reference_se"])


def report(table):
    table["cell"] = [f"{row.regret:.1f} ({row.regret_se:.1f})" for row in table.itertuples()]
    print(table.pivot_table("cell", "scenario", "policy", "first", sort=False).to_string(na_rep=""))
    scores = table[table.scenario.isin(BASIC)].groupby("policy", sort=False)
    print(
        scores.agg(
            score=("ratio", "mean"),
            score_se=("ratio_se", lambda errors: np.linalg.norm(errors) / len(errors)),
            worst_ratio=("ratio", "max"),
            mostly_worse=("mostly_worse", "mean"),
        ).round(3)
    )
    with unless_absent("the reference values"):
        return agrees_with_reference(table)
    return True


def agrees_with_reference(table):
    table = table.merge(reference(), how="left")
    table["z"] = (table.regret - table.reference) / np.hypot(table.regret_se, table.reference_se)
    z = table.z.dropna()
    print(
        f"{(z.abs() <= 4).sum()} of {len(z)} cells are within 4 standard errors of the reference. Farthest:"
    )
    print(table.loc[z.abs().nlargest(5).index, ["scenario", "policy", "cell", "reference", "z"]].round(1))
    return bool((z.abs() <= 4).all())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--scenarios", nargs="+", default=list(SUITE), choices=SUITE)
    parser.add_argument("--policies", nargs="+")
    parser.add_argument("--n-jobs", type=int, default=1)
    options = parser.parse_args()
    tables = [measure(name, options.runs, options.policies, options.n_jobs) for name in options.scenarios]
    raise SystemExit(not report(pd.concat(tables)))
