"""Coverage of `evaluate`'s intervals on the logs of personalised experiments.

python -m benchmarks.personalised_inference [RUNS [WORLD [default]]]. With "default" the learner and the
outcome model are the defaults, and otherwise Cox models, which are many times quicker.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

import sojourn as sj
from sojourn.bandits.personalised.runs import run_personalised
from sojourn.data.schema import Schema
from sojourn.data.stages import Stage, StageSchema

N, MEDIAN, HORIZON = 1200, 0.12, 0.2
#: The interaction, the drift of the log hazard over the enrolment, and the hazard of dropout.
WORLDS = {"differ": (0.6, 0.0, 1.0), "alike": (0.0, 0.0, 0.0), "drift": (0.4, 1.0, 1.0)}


def draw_log(scenario, rng):
    """Run the policy as a live experiment would, and close the data at the end of enrolment."""
    cohort, rows = scenario.draw(rng), np.arange(N)
    policy = sj.PersonalisedThompson(N)
    allocator = partial(policy.allocation, "shorter")
    people, chances = run_personalised(policy.model, allocator, cohort, rng.random(N), 1e-3)
    follow_up, arm = 1 - cohort.entry, people.arm.astype(np.int64)
    ending = (people.event & (people.duration <= follow_up)).astype(np.int64)
    times = np.zeros(N), np.minimum(people.duration, follow_up)
    stage = Stage(
        rows, cohort.features.values, arm, *times, ending, np.ones((N, 2), bool), chances[rows, arm]
    )
    schema = Schema((StageSchema(1, (0, 1), cohort.features.columns),))
    return sj.Trajectories(rows, (stage,), schema, "shorter", cohort.entry, follow_up, adaptive=True)


def true_means(x, entry, interaction, drift):
    """Return each person's restricted mean on both arms."""
    shared = 0.5 * x[:, 2] + drift * (entry - 0.5)
    rates = np.log(2) / MEDIAN * np.exp(np.column_stack([shared, shared + interaction * x[:, 0]]))
    return -np.expm1(-rates * HORIZON) / rates


class Remembering(sj.RegimeLearner):
    """Keeps each block's regime, whose true value is the target."""

    def _learn(self, data):
        super()._learn(data)
        FITTED.append(self)


FITTED = []


def one_run(world, scenario, rng, default):
    data, criterion = draw_log(scenario, rng), sj.RestrictedMean(HORIZON)
    FITTED.clear()
    regimes = {
        "learned": Remembering(criterion, None if default else sj.CoxModel()),
        "rule": sj.Rule(lambda people: 1 * (people["x1"] > 0)),
    }
    result = sj.evaluate_together(
        regimes, data, criterion, outcome_model="forest" if default else "cox", curve_steps=1
    )
    # The target is the value for new people who enter as those scored did, under the same weights.
    scored = np.flatnonzero(data.follow_up >= HORIZON * (1 - 1e-9))[-len(result.folds) :]
    copies = np.repeat(np.arange(len(scored)), 8)
    fresh = data.take(scored[copies])
    x = fresh.stages[0].covariates
    x[:] = rng.standard_normal(x.shape)
    x[1::2] = -x[::2]
    means, learned = true_means(x, fresh.entry, *WORLDS[world][:2]), np.zeros(len(x), int)
    for block, regime in enumerate(FITTED):
        rows = result.folds[copies] == block
        learned[rows] = regime.choose(fresh.take(rows), 0).arm
    plans = {"learned": learned, "rule": 1 * (x[:, 0] > 0), "always 0": 0, "always 1": 1}
    truth = {
        name: np.average(means[np.arange(len(x)), arms], weights=result.weights[copies])
        for name, arms in plans.items()
    }
    rows = [(name, *result.summary.loc[name, ["estimate", "se"]], value) for name, value in truth.items()]
    contrast = result.contrasts.loc["always 0", ["estimate", "se"]]
    return [*rows, ("learned - always 0", *contrast, truth["learned"] - truth["always 0"])]


def main(runs=1000, only=None, default=False):
    warnings.simplefilter("ignore", sj.SojournWarning)
    for world in [only] if only else WORLDS:
        interaction, drift, dropout = WORLDS[world]
        scenario = sj.Scenario.weibull(
            N,
            median=MEDIAN,
            log_hazard_ratios=[0, 0],
            better="shorter",
            covariates=3,
            prognostic={"x3": 0.5},
            interactions={"x1": [0, interaction]},
            drift=drift,
            dropout_rate=dropout,
        )
        rng = np.random.default_rng(0)
        rows = [row for _ in range(int(runs)) for row in one_run(world, scenario, rng, default)]
        table = pd.DataFrame(rows, columns=["regime", "estimate", "se", "truth"]).eval(
            "error = estimate - truth"
        )
        by = table.assign(covered=table["error"].abs() <= 1.96 * table["se"]).groupby("regime", sort=False)
        summary = {
            "coverage": by["covered"].mean(),
            "bias / spread": by["error"].mean() / by["error"].std(),
            "se / spread of errors": by["se"].mean() / by["error"].std(),
            "se / spread of estimates": by["se"].mean() / by["estimate"].std(),
        }
        print(f"{world}, {runs} runs\n{pd.DataFrame(summary).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
