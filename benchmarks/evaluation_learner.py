"""What `evaluate` makes of a learner: its power and its false claims.

    python -m benchmarks.evaluation_learner ring|shuffled [--runs N] [--learner cox] [--jobs 2]

ring      the gain over the best fixed regime should be detected in at least 80% of runs at n = 1,000
shuffled  with the arms of ACTG 175 shuffled, at most 5% of runs should claim a gain over observed practice
"""

import argparse
import runpy
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed

import sojourn as sj
from benchmarks.common import shared_file, unless_absent

BASELINE = "age wtkg hemo homo drugs karnof oprior z30 preanti race gender str2 symptom cd40 cd80"


def ring_trial(seed):
    """Sample the world of the comparison with dtrSurv in which arm 1 is better inside a circle."""
    table = runpy.run_path(str(shared_file("judge", "worlds.py")))["Ring"]().sample(1000, seed)
    roles = {role: role for role in ("id", "stage", "arm", "time", "event")}
    return sj.Trajectories.from_long(table, covariates=list(table.filter(like="z")), **roles)


def learner_for(arguments, horizon):
    model = {"default": None, "cox": sj.CoxModel(), "forest": sj.SurvivalForest(100)}[arguments.learner]
    return sj.RegimeLearner(sj.RestrictedMean(horizon), model, n_jobs=1)


def contrast(arguments, data, horizon, other, seed):
    """Return the contrast's estimate, error and lower limit, and whether the verdict claims a gain."""
    warnings.simplefilter("ignore", sj.SojournWarning)
    options = {"outcome_model": arguments.outcome_model, "curve_steps": 1, "random_state": seed}
    result = sj.evaluate(learner_for(arguments, horizon), data, **options)
    return *result.contrasts.loc[other, ["estimate", "se", "lower"]], result.verdict.startswith(
        "Personalising"
    )


def ring_run(arguments, seed):
    return contrast(arguments, ring_trial(seed), 10, "best fixed", seed)


def shuffled_run(arguments, trial, seed):
    (stage,) = trial.stages
    shuffled = replace(stage, arm=np.random.default_rng([seed, 175]).permutation(stage.arm))
    return contrast(arguments, replace(trial, stages=(shuffled,)), 1000, "observed", seed)


def repeat(run, arguments, other):
    runs = np.array(Parallel(arguments.jobs)(map(delayed(run), range(arguments.runs))), float)
    estimate, error, lower, claimed = runs.T
    print(
        f"{arguments.check}: {len(runs)} runs, {arguments.learner} learner, {arguments.outcome_model} "
        "outcomes"
    )
    print(
        f"learned minus {other}: mean {estimate.mean():.3g}, se / spread {error.mean() / estimate.std():.2f}"
    )
    print(f"interval above 0 in {np.mean(lower > 0):.1%}; the verdict claims a gain in {claimed.mean():.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["ring", "shuffled"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--learner", choices=["default", "cox", "forest"], default="default")
    parser.add_argument("--outcome-model", choices=["forest", "cox"], default="forest")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.check == "ring":
        repeat(partial(ring_run, arguments), arguments, "best fixed")
    else:
        roles = {
            "arm": "arms",
            "time": "days",
            "event": "cens",
            "event_value": 1,
            "covariates": BASELINE.split(),
        }
        trial = sj.Trajectories.from_long(shared_file("data", "actg175.csv"), **roles)
        repeat(partial(shuffled_run, arguments, trial), arguments, "observed")


if __name__ == "__main__":
    with unless_absent("this check"):
        main()
