"""Bias, coverage and width of `evaluate` in simulation, with every model right and with each one wrong.

    python -m benchmarks.evaluation [--runs 1000] [--outcome-model cox] [--learner default] [ROW ...]

A model is made wrong by hiding the history from it. The targets are a bias under a fifth of a standard error,
coverage of at least 93%, and a mean standard error within 1.2 times the spread of the estimates.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import sojourn as sj
from benchmarks.evaluation_worlds import BEST_RULE, confounded, true_values

CRITERION = sj.SurvivalAt(1.5, horizon=2)
ROWS = {
    "right": {},
    "propensity-wrong": {"propensity_model": "constant"},
    "censoring-wrong": {"censoring": "kaplan-meier"},
    "outcome-wrong": {"outcome_model": "arm"},
    "no-better-arm": {},
    "weighted": {"estimator": "weighted"},
}


def without_learning(result):
    """Return the result as it would be if the variance ignored that the regime was learned."""
    steady = {
        name: replace(each, instability=0 * each.instability) for name, each in result.estimates.items()
    }
    return replace(result, estimates=steady)


def one_run(row, arguments, seed):
    """Return the estimate, its error, its limits and those without learning, for each measure and row."""
    warnings.simplefilter("ignore", sj.SojournWarning)
    learns = row == "no-better-arm"
    learner = sj.RegimeLearner(CRITERION, sj.CoxModel() if arguments.learner == "cox" else None)
    options = {"outcome_model": arguments.outcome_model, "curve_steps": 1, "random_state": seed} | ROWS[row]
    result = sj.evaluate(
        learner if learns else BEST_RULE, confounded(arguments.n, seed, 1 - learns), CRITERION, **options
    )

    def figures(each, measure):
        contrasts = each.contrasts_of(measure=measure).loc[
            ["observed", "best fixed" if learns else "always 1"]
        ]
        return np.vstack([each.values(measure).loc["learned"], contrasts])

    naive = without_learning(result)
    return [
        np.column_stack([figures(result, measure), figures(naive, measure)[:, 2:]])
        for measure in result.measures
    ]


def truths(row):
    """Return each quantity's true value on both measures."""
    if row == "no-better-arm":
        return {"value": true_values(0), "minus observed": np.zeros(2), "minus best fixed": np.zeros(2)}
    best = true_values(arms=lambda x, z: x > 0 if z is None else z)
    always = true_values(arms=lambda x, _: np.ones(len(x), bool))
    return {"value": best, "minus observed": best - true_values(), "minus always 1": best - always}


def coverage(lower, upper, truth):
    return np.mean((lower <= truth + 1e-12) & (truth - 1e-12 <= upper))


def report(row, runs):
    lines = []
    for column, (quantity, truth) in enumerate(truths(row).items()):
        for place, measure in enumerate(["mean to 2", "survival at 1.5"]):
            estimate, error, *limits = runs[:, place, column].T
            miss = estimate - truth[place]
            line = {"quantity": quantity, "measure": measure, "truth": truth[place]}
            line |= {"bias / se": miss.mean() / error.mean(), "se / spread": error.mean() / miss.std()}
            line["coverage"] = coverage(*limits[:2], truth[place])
            if row == "no-better-arm":
                line["ignoring the learning"] = coverage(*limits[2:], truth[place])
            lines.append(line)
    print(f"\n{row}: {len(runs)} runs\n{pd.DataFrame(lines).round(3).to_string(index=False)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--n", type=int, default=1000)
    parser.add_argument("--outcome-model", choices=["forest", "cox"], default="forest")
    parser.add_argument("--learner", choices=["cox", "default"], default="cox")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for row in arguments.rows:
        run = delayed(partial(one_run, row, arguments))
        report(row, np.array(Parallel(arguments.jobs)(map(run, range(arguments.runs)))))


if __name__ == "__main__":
    main()
