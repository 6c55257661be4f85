"""Bias, width and coverage of `evaluate` on studies as they really come, and on two hard designs.

    python -m benchmarks.evaluation_studies [--runs 1000] [--estimator weighted] [WORLD ...]

In each world of `study_worlds`, a written rule is evaluated with the defaults. The targets are a bias under a
fifth of a standard error, and coverage of at least 93%.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import sojourn as sj
from benchmarks.study_worlds import WORLDS


def one_run(world, estimator, seed):
    """Return a row for each measure and quantity, with its estimate, error and limits."""
    warnings.simplefilter("ignore", sj.SojournWarning)
    options = {"estimator": estimator, "curve_steps": 1, "most_fixed": 0, "random_state": seed}
    result = sj.evaluate(world.rule, world.sample(world.n, seed), world.criterion, **options)
    rows = {}
    for measure in ("restricted mean", "survival", *result.incidences):
        values, contrasts = result.values(measure), result.contrasts_of(measure=measure)
        rows[measure, "value"], rows[measure, "observed"] = values.loc["learned"], values.loc["observed"]
        for other in ("observed", world.rival):
            rows[measure, f"minus {other}"] = contrasts.reindex([other]).iloc[0]
    return pd.DataFrame(rows).T


def truths(world, n=1_000_000):
    """Return the true value of each of those rows."""
    example = world.population(50, np.random.default_rng(0))
    regimes = world.rule.fit(example), None, sj.FixedRegime(world.rival_arms).fit(example)
    own, observed, rival = (pd.Series(world.value(regime, n)) for regime in regimes)
    quantities = {"value": own, "observed": observed, "minus observed": own - observed}
    return pd.DataFrame(quantities | {f"minus {world.rival}": own - rival}).stack()


def figures(runs, truth):
    """Summarise the runs that gave a value, from an array of shape (n_runs, 4)."""
    estimate, error, lower, upper = runs[~np.isnan(runs[:, 0])].T
    return {
        "truth": truth,
        "bias / se": (estimate.mean() - truth) / error.mean(),
        "se / spread": error.mean() / estimate.std(),
        "coverage": np.mean((lower <= truth + 1e-12) & (truth - 1e-12 <= upper)),
        "left empty": 1 - len(estimate) / len(runs),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS), help=", ".join(WORLDS))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--estimator", choices=["doubly-robust", "weighted"], default="doubly-robust")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.worlds:
        run, truth = delayed(partial(one_run, WORLDS[name], arguments.estimator)), truths(WORLDS[name])
        tables = Parallel(arguments.jobs)(map(run, range(arguments.runs)))
        runs, rows = np.array(tables), tables[0].index
        table = pd.DataFrame([figures(runs[:, place], truth[row]) for place, row in enumerate(rows)], rows)
        print(f"\n{name}: {len(runs)} runs\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
