"""The most that any policy can inflate a final analysis's error, against the bound that sojourn uses.

The score is a random walk. Before each step the policy sees it, and spends either 1 or `ratio` people on the
step. Dynamic programming gives the greatest chance that z ends above the boundary.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr

from sojourn.bandits.verdicts.boundaries import INFLATION

PEOPLE = 600


def worst_error(z, ratio):
    score = np.linspace(-1.5, 4.5, 401) * np.sqrt(PEOPLE)
    cell, spent, chance = score[1] - score[0], np.arange(PEOPLE + 1), np.zeros((PEOPLE + 1, len(score)))
    for steps in range(PEOPLE, -1, -1):
        after_step = gaussian_filter1d(chance, 1 / cell, axis=1, mode="nearest")
        chance = np.maximum(*(after_step[np.minimum(spent + cost, PEOPLE)] for cost in (1, ratio)))
        chance[PEOPLE] = ndtr((score - z * np.sqrt(steps + 0.5)) / (0.3 * cell))
    return np.interp(0, score, chance[0])


if __name__ == "__main__":
    for ratio in (1, 2, 5, 10, 25):
        for z in (2.0, 2.4, 2.9):
            bound = 1 + INFLATION * z**2 * np.log(ratio)
            print(f"ratio {ratio}, z {z}: {worst_error(z, ratio) / ndtr(-z):.2f} times; bound {bound:.2f}")
