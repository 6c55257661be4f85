"""The simulation study of Cho, Holloway, Couper and Kosorok: `python -m benchmarks.paper_study`.

Each method learns from the same training sets and is played on the same new patients. Values are cached in a
file for each method, so a run resumes, more training sets add to those done, and `--rerun` redoes one method.
"""

import argparse
import json
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import sojourn as sj
from benchmarks.common import FIGURES
from benchmarks.forest_speed import PAPER
from sojourn.reports import style
from sojourn.storage.atomic import replacing

SETTINGS = ("base", "censored", "small", "large")
DESIGNS = ("randomised", "observational")
CRITERIA = {"restricted mean to 10": sj.RestrictedMean(10), "survival at 5": sj.SurvivalAt(5)}
#: The published methods see the stage's covariates and the time elapsed; our default sees its default.
CURRENT = {"history": "current"}
# SurvivalRuleSearch takes at most two stages and QLearning no censoring, so neither applies.
METHODS = {
    "default": lambda aim: sj.RegimeLearner(aim),
    "paper-forest": lambda aim: sj.RegimeLearner(with_ties_broken(aim), paper_forest(), **CURRENT),
    "q-linear": lambda aim: sj.CensoredQLearning(aim, **CURRENT),
    "q-forest": lambda aim: sj.CensoredQLearning(aim, "forest", **CURRENT),
    "aft": lambda aim: sj.BackwardAFT(**CURRENT),
    "dwsurv": lambda aim: sj.DWSurv(**CURRENT),
    "dwsurv-published": lambda aim: sj.DWSurv(censoring="logistic", **CURRENT),
    "outcome-weighted": lambda aim: sj.OutcomeWeightedLearning(aim, **CURRENT),
    "best-fixed": lambda aim: sj.BestFixedRegime(aim),
    "observed": lambda aim: None,
}


def with_ties_broken(aim):
    return sj.SurvivalAt(aim.time, 10) if isinstance(aim, sj.SurvivalAt) else aim


def paper_forest():
    return sj.SurvivalForest(300, 5, n_times=200, **PAPER)


def value_of(method, n_new, setting, design, n, criterion, replicate):
    """Return the true value of the regime learned from one training set, or None if the method refuses it."""
    world, aim = sj.TumourWorld(setting, design == "randomised"), CRITERIA[criterion]
    learner = METHODS[method](aim)
    if learner is not None:
        if "random_state" in learner.get_params():
            learner.set_params(random_state=replicate)
        with warnings.catch_warnings(action="ignore", category=sj.SojournWarning):
            try:
                learner.fit(world.trajectories(n, 1 + replicate))
            except sj.InputError:
                return None
    return world.value(learner, aim, n_new, random_state=0)


def run(method, cases, options):
    """Return a method's value in each case, computing only those that are not cached."""
    path = options.cache / f"{method}-{options.new_patients}.json"
    done = json.loads(path.read_text()) if path.exists() and method not in options.rerun else {}
    wanted = [case for case in cases if str(case) not in done]
    values = Parallel(options.n_jobs, return_as="generator")(
        delayed(value_of)(method, options.new_patients, *case) for case in wanted
    )
    try:
        for case, value in zip(wanted, values, strict=True):
            done[str(case)] = value
    finally:
        with replacing(path) as file:
            file.write(json.dumps(done).encode())
    return [done[str(case)] for case in cases]


def print_tables(results, methods):
    for criterion, rows in results.groupby("criterion", sort=False):
        digits, cells = (
            3 if "survival" in criterion else 2,
            rows.groupby(["setting", "design", "n"], sort=False),
        )
        means, errors = cells[methods].mean(), cells[methods].sem()
        print(f"\nMean true {criterion}; no standard error exceeds {errors.max(axis=None):.{digits}f}.\n")
        print("| " + " | ".join(["setting", "design", "n", *methods]) + " |")
        print("|" + " --- |" * (3 + len(methods)))
        for case, values in [*means.iterrows(), (("all", "", ""), means.mean())]:
            shown = [f"{v:.{digits}f}" if v != values.max() else f"**{v:.{digits}f}**" for v in values]
            print("| " + " | ".join([*map(str, case), *shown]) + " |")
    for method, count in results[methods].isna().sum().items():
        if count:
            print(f"\n{method} refused {count} of {len(results)} training sets, which its means leave out.")


def draw(results, methods):
    settings = list(results["setting"].unique())
    figure = Figure(figsize=(2 + 2.4 * len(settings), 7.5), layout="constrained")
    panels = figure.subplots(len(CRITERIA), len(settings), sharey=True, squeeze=False)
    for ax, (criterion, setting) in zip(panels.flat, product(CRITERIA, settings), strict=True):
        rows = results[(results["criterion"] == criterion) & (results["setting"] == setting)]
        groups = rows.groupby(["design", "n"], sort=False)
        for index, ((design, n), group) in enumerate(groups):
            low, middle, high = group[methods].quantile([0.25, 0.5, 0.75]).to_numpy()
            place = np.arange(len(methods)) + 0.7 * ((index + 0.5) / len(groups) - 0.5)
            marks = {
                "fmt": "o",
                "markersize": 3,
                "color": style.colour(index),
                "label": f"{design}, n = {n:,}",
            }
            style.axes(ax).errorbar(middle, place, xerr=[middle - low, high - middle], **marks)
        ax.set(title=setting, xlabel=criterion, ylim=(len(methods) - 0.5, -0.5))
        ax.set_yticks(range(len(methods)), methods)
    title = "Median and quartiles of the true value over training sets"
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(settings), title=title, frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training-sets", type=int, default=20)
    parser.add_argument("--new-patients", type=int, default=10_000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 1_000])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument(
        "--rerun", nargs="+", choices=METHODS, default=[], help="forget these methods' values"
    )
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "sojourn-paper-study")
    parser.add_argument("--figure", type=Path, default=FIGURES / "paper_study.png")
    parser.add_argument("--n-jobs", type=int, default=-1)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    options.figure.parent.mkdir(parents=True, exist_ok=True)
    cases = list(product(options.settings, DESIGNS, options.sizes, CRITERIA, range(options.training_sets)))
    results = pd.DataFrame(cases, columns=["setting", "design", "n", "criterion", "replicate"])
    for method in options.methods:
        results[method] = np.array(run(method, cases, options), float)
    print_tables(results, options.methods)
    style.save(draw(results, options.methods), options.figure)


if __name__ == "__main__":
    main()
