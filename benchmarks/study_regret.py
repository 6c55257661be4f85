"""The default learner's regret under competing events, late entry, weights, clusters and monthly decisions.

    python -m benchmarks.study_regret [--sets 6] [WORLD ...]

Regret is measured against the best of a few regimes: those learned here and one from 60,000 patients.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.study_worlds import WORLDS, Competing
from sojourn.data.stages import Ending

SIZES = (250, 1000, 4000)
N_PLAYED = 20_000


class Toxic(Competing):
    """Arm 1 lowers the hazard of the event in the way that counts as a success, and raises that of death."""

    def rates(self, stage, covariates, arm):
        lost, event, move, _ = super().rates(stage, covariates, 0 * arm)
        helps = -0.6 if self.better == "longer" else 0.5
        return lost, event * np.exp(helps * arm), move, np.exp(-2 + arm * (1.6 + 1.2 * covariates[:, 0]))


STUDIES = {name: WORLDS[name] for name in list(WORLDS)[:6]}
STUDIES |= {"toxic-longer": Toxic(), "toxic-shorter": Toxic(better="shorter")}


def with_competing_censored(data):
    stages = [
        replace(
            stage,
            ending=np.where(stage.ending == Ending.COMPETING, Ending.CENSORED, stage.ending),
            cause=None,
        )
        for stage in data.stages
    ]
    return replace(data, stages=tuple(stages), schema=replace(data.schema, causes=()))


def regrets(world, sets):
    criterion, sign = sj.RestrictedMean(world.criterion.end), 1 if world.better == "longer" else -1

    def value(data):
        learner = sj.RegimeLearner(criterion).seeded_copy(0).fit(data)
        return sign * world.value(learner, N_PLAYED)[criterion.measure]

    values = {n: [value(world.sample(n, seed)) for seed in range(sets)] for n in SIZES}
    if world.causes:
        for n in SIZES[1:]:
            values[f"censored, {n}"] = [
                value(with_competing_censored(world.sample(n, seed))) for seed in range(sets)
            ]
    best = max(value(world.sample(60_000, 99)), *map(max, values.values()))
    return {name: best - np.mean(each) for name, each in values.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--sets", type=int, default=6)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    table = pd.DataFrame({name: regrets(STUDIES[name], arguments.sets) for name in arguments.worlds})
    print(table.T.round(4).to_string())


if __name__ == "__main__":
    main()
