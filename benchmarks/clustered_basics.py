"""How often the basics' 95% limits miss when whole centres are randomised and the arm has no effect.

python -m benchmarks.clustered_basics [RUNS]
"""

import sys

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.stats import norm

import sojourn as sj

#: The standard deviation of the centres' log hazards.
SPREAD = 0.5
#: Centres in all, and those that get the second arm.
DESIGNS = ((10, 5), (20, 10), (20, 4), (60, 30))
TRUE_SURVIVAL = quad(lambda z: np.exp(-np.exp(SPREAD * z)) * norm.pdf(z), -8, 8)[0]


def misses(rng, centres, treated):
    centre = np.repeat(np.arange(centres), rng.integers(10, 60, centres))
    life = rng.exponential(np.exp(-SPREAD * rng.normal(size=centres))[centre])
    seen = rng.uniform(0.5, 3, len(life))
    table = pd.DataFrame(
        {"centre": centre, "arm": centre < treated, "time": np.minimum(life, seen), "event": life < seen}
    )
    roles = {"time": "time", "event": "event", "clustered_by": "centre"}
    cox = sj.cox_regression(table, covariates="arm", **roles).summary.iloc[0]
    curve = sj.kaplan_meier(table, **roles).at([1]).iloc[0]
    return {
        "Cox, uncorrected": abs(cox.coefficient) > norm.ppf(0.975) * cox.se,
        "Cox": cox.p < 0.05,
        "log-rank": sj.logrank_test(table, group="arm", **roles).p_value < 0.05,
        "survival at 1": not curve.lower <= TRUE_SURVIVAL <= curve.upper,
    }


def main(runs):
    rng = np.random.default_rng(0)
    rates = {
        f"{treated} of {centres} centres": pd.DataFrame(
            misses(rng, centres, treated) for _ in range(runs)
        ).mean()
        for centres, treated in DESIGNS
    }
    print(pd.DataFrame(rates).T.round(3))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
