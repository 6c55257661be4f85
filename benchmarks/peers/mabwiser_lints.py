"""MABWiser's LinTS on dichotomised outcomes: prints the regret of each cohort in a file, for each setting.

The arguments are the file and JSON with `better`, `floor`, the `steps` of the refit schedule, and `settings`:
pairs of a cutpoint and an alpha. An outcome is learned from once the person is as old as the cutpoint.
"""

import json
import sys

import numpy as np
from mabwiser.mab import MAB, LearningPolicy


def regret(entry, times, x, best, seed, cutpoint, alpha):
    (n, n_arms), rng = times.shape, np.random.default_rng(seed)
    contexts = np.column_stack([np.ones(n), x])
    rewards = 1.0 * ((times <= cutpoint) == (ORDER["better"] == "shorter"))
    bandit = MAB(list(range(n_arms)), LearningPolicy.LinTS(alpha=alpha), seed=seed)
    arms, by_floor = rng.integers(n_arms, size=n), rng.random(n) < n_arms * ORDER["floor"]
    ripe = np.array([step for step in ORDER["steps"] if 0 < step < n])
    starts = np.append(entry.searchsorted(entry[ripe - 1] + cutpoint), n)
    taught = 0
    for known, start, stop in zip(ripe, starts, starts[1:], strict=False):
        if start < stop:
            new = np.arange(taught, known)
            bandit.partial_fit(arms[new], rewards[new, arms[new]], contexts[new])
            batch, taught = slice(start, stop), known
            arms[batch] = np.where(by_floor[batch], arms[batch], bandit.predict(contexts[batch]))
    return int(n - best[np.arange(n), arms].sum())


ORDER = json.loads(sys.argv[2])
with np.load(sys.argv[1]) as file:
    cohorts = list(zip(*(file[name] for name in ("entry", "times", "x", "best")), strict=True))
regrets = [
    [regret(*cohort, seed, *setting) for seed, cohort in enumerate(cohorts)] for setting in ORDER["settings"]
]
print(json.dumps(regrets))
