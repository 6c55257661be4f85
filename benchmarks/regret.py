"""The default model's regret as the trial grows, in worlds whose best regime is known exactly.

python -m benchmarks.regret [--sets 4]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import sojourn as sj
from benchmarks.common import FIGURES
from benchmarks.worlds import FAR_SIGHTED, WORLDS

SIZES = (300, 1000, 3000, 10_000, 30_000)
CRITERION = sj.RestrictedMean(10)


def regrets(world, sets):
    best = world.value(world.best, CRITERION)
    for n in SIZES:
        # Large trials vary less, so fewer of them do.
        seeds = range(sets if n <= 3000 else max(sets // 4, 1))
        learners = (
            sj.RegimeLearner(CRITERION, random_state=0).fit(world.trajectories(n, 77 + seed))
            for seed in seeds
        )
        yield best - np.mean([world.value(learner, CRITERION) for learner in learners])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=4)
    sets = parser.parse_args().sets
    warnings.simplefilter("ignore", sj.SojournWarning)
    table = pd.DataFrame(
        {name: list(regrets(WORLDS[name], sets)) for name in WORLDS if name not in FAR_SIGHTED}, SIZES
    )
    print(table.assign(mean=table.mean(axis=1)).T.round(3))
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, (name, column) in enumerate(table.clip(lower=1e-3).items()):
        axes.loglog(column, linestyle="-" if index < 10 else "--", linewidth=1, alpha=0.7, label=name)
    axes.loglog(table.mean(axis=1), "ko-", linewidth=2.5, label="mean")
    axes.set_xticks(SIZES, [f"{n:,}" for n in SIZES])
    axes.set(xlabel="Patients in the trial", ylabel="Years lost of 10 (drawn down to 0.001)")
    figure.legend(loc="outside right", frameon=False, fontsize=8)
    figure.savefig(FIGURES / "regret_by_size.png", dpi=100)


if __name__ == "__main__":
    main()
