"""Coverage of the arms' values when an arm is added or retired while the outcome drifts.

python -m benchmarks.goals.staggered_arms [--runs 1000]
"""

import argparse

import numpy as np
import pandas as pd

import sojourn as sj

#: Everybody's chance of the event in each period, what arm c adds to it, and the people in a period.
SHARES, GAIN, SIZE = np.array([0.1, 0.2, 0.5, 0.6]), 0.1, 300
#: The arms that are open in each period.
CASES = {
    "added halfway": ["ab", "ab", "abc", "abc"],
    "retired halfway": ["abc", "abc", "ab", "ab"],
    "one replaces another": ["ab", "ab", "bc", "bc"],
}


def play(seed, open_arms):
    """Return each arm's value and limits."""
    rng, before = np.random.default_rng(seed), set(open_arms[0])
    settings = {"goal": sj.SurvivalAt(1), "policy": sj.EqualAllocation(), "random_state": seed}
    experiment = sj.Experiment.create(":memory:", arms=sorted(before), better="shorter", **settings)
    for period, (share, now) in enumerate(zip(SHARES, map(set, open_arms), strict=True)):
        for arm in now - before:
            experiment.add_arm(arm)
        for arm in before - now:
            experiment.retire_arm(arm)
        ids, before = period * SIZE + np.arange(SIZE), now
        arms = experiment.assign_batch(pd.DataFrame({"id": ids}), at=period)["arm"]
        has_event = rng.random(SIZE) < share + GAIN * (arms == "c").to_numpy()
        experiment.record_batch(pd.DataFrame({"id": ids[has_event], "at": period + 0.5}))
    experiment.record_many([], complete_to=5)
    return experiment.status().arms[["value", "value_lower", "value_upper"]].to_numpy().T


def true_values(open_arms):
    """Weight the periods as the reference arm does: by its chance times that of the others."""
    chance = 1 / np.array([len(each) for each in open_arms])
    return 1 - np.average(SHARES, weights=chance * (1 - chance)) - np.array([0, 0, GAIN])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for name, open_arms in CASES.items():
        value, lower, upper = np.array([play(seed, open_arms) for seed in range(runs)]).transpose(1, 0, 2)
        truth = true_values(open_arms)
        print(
            f"{name:22} largest bias {np.abs(value.mean(axis=0) - truth).max():.4f}, "
            f"all limits hold in {((lower < truth) & (truth < upper)).all(axis=1).mean():.1%}",
            flush=True,
        )
