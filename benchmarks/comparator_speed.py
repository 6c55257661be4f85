"""Time each method's fit at two sizes: `python -m benchmarks.comparator_speed [--sizes 1000 100000]`."""

import argparse
import time
import warnings
from functools import partial

import sojourn as sj
from benchmarks.common import best_time

MEAN, SURVIVAL = sj.RestrictedMean(10), sj.SurvivalAt(5)
METHODS = {
    "RegimeLearner": sj.RegimeLearner(MEAN, random_state=0),
    "QLearning": sj.QLearning(),
    "CensoredQLearning, linear": sj.CensoredQLearning(MEAN),
    "CensoredQLearning, forest": sj.CensoredQLearning(MEAN, "forest", random_state=0),
    "BackwardAFT": sj.BackwardAFT(),
    "DWSurv": sj.DWSurv(),
    "SurvivalRuleSearch": sj.SurvivalRuleSearch(SURVIVAL, random_state=0),
    "OutcomeWeightedLearning, linear": sj.OutcomeWeightedLearning(MEAN, random_state=0),
    "OutcomeWeightedLearning, Gaussian": sj.OutcomeWeightedLearning(MEAN, kernel="gaussian", random_state=0),
    "BestFixedRegime": sj.BestFixedRegime(MEAN),
}


def log_hazards(stage, z, first):
    return [-2 + 0.5 * z[:, 2] + side * (z[:, 0] - z[:, 1]) for side in (-0.5, 0.5)]


def trial(n, n_stages, rewards):
    """Two arms and five covariates; for Q-learning the times are read as rewards."""
    world = sj.HazardWorld(log_hazards, n_stages=n_stages, n_covariates=5)
    outcome = {"reward": "time"} if rewards else {"time": "time", "event": "event"}
    return sj.Trajectories.from_long(
        world.sample(n, 0), id="id", stage="stage", arm="arm", covariates=world.covariates, **outcome
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[1_000, 100_000])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    small, large = options.sizes
    print(
        f"| Method | Stages | CPU s at {small:,} | CPU s at {large:,} | Ratio (linear: {large / small:g}) |"
    )
    print("| --- | --- | --- | --- | --- |")
    for name in options.methods:
        for n_stages in (1, 2):
            fits = [
                partial(METHODS[name].fit, trial(n, n_stages, name == "QLearning")) for n in options.sizes
            ]
            few, start = best_time(fits[0], options.repeats, time.process_time), time.process_time()
            fits[1]()  # the small fits have warmed it up
            many = time.process_time() - start
            print(f"| {name} | {n_stages} | {few:.3g} | {many:.3g} | {many / few:.3g} |", flush=True)


if __name__ == "__main__":
    main()
