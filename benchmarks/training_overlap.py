"""How often a saved regime knows part of its training patients: python -m benchmarks.training_overlap."""

import numpy as np

import sojourn as sj
from sojourn.regimes.training_sample import TrainingSample

SHARES = (0.95, 0.8, 0.5, 0.3, 0.2)


def main():
    world, rng = sj.HazardWorld(lambda _, z, __: [-2 + z[:, 0], -2 - z[:, 0]], 1, 2), np.random.default_rng(0)
    for n in (100, 200, 400, 1000):
        everyone, refusals = world.trajectories(30 * n, 0), np.zeros(1 + len(SHARES), int)
        for _ in range(100):
            order = rng.permutation(len(everyone))
            saved = TrainingSample(TrainingSample.of(everyone.take(order[:n])).counts)
            offered = [order[n : 2 * n], *(order[: int(share * n)] for share in SHARES)]
            refusals += [saved.overlaps(everyone.take(patients)) for patients in offered]
        print(f"| {n:,} |", " | ".join(map(str, refusals)), "|")


if __name__ == "__main__":
    main()
