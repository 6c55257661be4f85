"""Regret when no verdict is wanted, and both designs on the outcomes of real trials.

python -m benchmarks.goals.least_regret [--runs 1000] [suite] [crossing] [replay]
"""

import argparse

import pandas as pd

import sojourn as sj
from benchmarks.bandit_suite import BASIC, build
from benchmarks.common import shared_file, unless_absent
from benchmarks.goals.programmes import programme


def regrets(scenario, goal, runs, seed, with_cut=True):
    """Return mean regrets by the goal, without floors. The Cox policy is the default without a goal."""
    cox = sj.default_policy(scenario.n, floor=0)
    policies = {"goal": sj.default_policy(scenario.n, goal=goal, verdict=False, floor=0)}
    # The slightest change keeps `simulate` from giving the default its goal.
    policies["cox"] = sj.HorizonThompson(scenario.n, cox.urgency + 1e-9, periods=cox.periods)
    if with_cut:
        policies["dichotomised"] = sj.DichotomisedThompson(goal.end)
    return sj.simulate(
        scenario, policies, replicates=runs, random_state=seed, inference=False, n_jobs=-1
    ).summary["regret"]


def suite(runs):
    """The goal is the restricted mean to three medians, or to the length of enrolment if that is less."""
    rows = {}
    for seed, name in enumerate(BASIC):
        scenario = build(name)[0]
        goal = sj.RestrictedMean(min(3 * scenario.medians[0], 1))
        rows[name] = regrets(scenario, goal, runs, seed, with_cut=False)
    table = pd.DataFrame(rows).T.assign(ratio=lambda table: table["goal"] / table["cox"])
    print(table.round(2).to_string(), f"Mean ratio {table['ratio'].mean():.3f}", sep="\n")


def crossing(runs):
    cases = {f"random {index}": programme(index) for index in range(103, 132, 4)}
    weekly = {"horizon": 350, "batches": 50}
    rates = [[0.066, 0.012, 6e-4, 1e-4], [1e-4, 1e-4, 0.028, 0.005]]
    cases["quick text, slow kit"] = (
        sj.Scenario.piecewise(3000, breaks=[10, 20, 50], rates=rates, better="shorter", **weekly),
        sj.SurvivalAt(90),
    )
    weekly = {"horizon": 700, "batches": 100, "better": "longer"}
    cases["discount"] = (
        sj.Scenario.piecewise(6000, breaks=[60], rates=[[0.003, 0.003], [0.0015, 0.006]], **weekly),
        sj.RestrictedMean(365),
    )
    cases["late benefit"] = (
        sj.Scenario.piecewise(1500, breaks=[90], rates=[[0.004, 0.004], [0.0048, 0.0018]], **weekly),
        sj.RestrictedMean(360),
    )
    table = pd.DataFrame(
        {name: regrets(*case, runs, seed) for seed, (name, case) in enumerate(cases.items())}
    ).T
    print(table.assign(ratio=table["goal"] / table["dichotomised"]).round(2).to_string())


def replay_one(scenario, goal, runs, seed):
    row = regrets(scenario, goal, runs, seed).to_dict()
    settings = {"goal": goal, "replicates": runs, "random_state": seed, "n_jobs": -1}
    ours = sj.simulate(scenario, **settings).summary.iloc[0]
    fixed = sj.simulate(scenario, sj.EqualAllocation(), interim_looks=False, **settings).summary.iloc[0]
    row |= {
        "default": ours["regret"],
        "fixed": fixed["regret"],
        "power": ours["power"],
        "fixed power": fixed["power"],
    }
    return row | {"wrong": ours["wrong_verdict"], "fixed wrong": fixed["wrong_verdict"]}


def replay(runs):
    """The goal is the restricted mean to a time that a fifth of each arm reached, or to 26 weeks."""
    rows = {}
    for seed, (name, trial) in enumerate(
        pd.read_csv(shared_file("data", "oncology_pairs.csv")).groupby("pair")
    ):
        goal = sj.RestrictedMean(trial.groupby("arm")["time"].quantile(0.8).min())
        rows[name] = replay_one(sj.Scenario.from_data(trial, better="longer"), goal, runs, seed)
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string(), table.mean().round(3).to_string(), sep="\n")
    penn = pd.read_csv(shared_file("data", "penn_bonus.csv"))
    trials = {f"offer {arm}": penn[penn["arm"].isin([0, arm])] for arm in range(1, 7)} | {"all": penn}
    rows = {
        name: replay_one(
            sj.Scenario.from_data(trial, better="shorter", entry="enrol_week"), sj.RestrictedMean(26), runs, 0
        )
        for name, trial in trials.items()
    }
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string(), table.iloc[:-1].mean().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    parts = {"suite": suite, "crossing": crossing, "replay": replay}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    for part in options.parts:
        with unless_absent(part):
            parts[part](options.runs)
