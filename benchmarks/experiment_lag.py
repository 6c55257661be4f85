"""Late reports do not bias the allocation, and a live experiment has the regret of the simulator.

python -m benchmarks.experiment_lag [RUNS]
"""

import sys

import numpy as np

import sojourn as sj
from tests.experiments.driving import drive, weekly_programme

WEEKS, PER_WEEK, MEAN_DAYS = 16, 50, 20


def no_delay(_, size):
    return np.zeros(size)


def ten_days(_, size):
    return np.full(size, 10.0)


def up_to_ten_days(random, size):
    return random.uniform(0, 10, size)


# Files come weekly, so an outcome that takes 10 days to report is recorded within 17.
REPORTING = {
    "weekly files, defaults": {"delay": no_delay},
    "weekly files, taken as instant": {"delay": no_delay, "reporting_lag": 0},
    "10 days late, defaults": {"delay": ten_days},
    "10 days late, taken as instant": {"delay": ten_days, "reporting_lag": 0},
    "0 to 10 days late, stated lag 17": {"delay": up_to_ten_days, "reporting_lag": 17},
    "0 to 10 days late, defaults": {"delay": up_to_ten_days},
    "0 to 10 days late, taken as instant": {"delay": up_to_ten_days, "reporting_lag": 0},
}


def mean_and_error(values, digits=3):
    return f"{np.mean(values):.{digits}f} ({np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f})"


def late_reports(runs):
    """The second of two equal arms joins late, so its people are newer. Its fair share is a half."""
    print(f"Share given the newer of two equal arms, over {runs} runs; unbiased is 0.5")
    for name, settings in REPORTING.items():
        shares = []
        for seed in range(runs):
            arms, late = weekly_programme(
                seed, rate=1 / MEAN_DAYS, weeks=WEEKS, per_week=PER_WEEK, joins=WEEKS // 2, **settings
            )
            shares.append(arms[late].mean())
        print(f"  {name:38}{mean_and_error(shares)}", flush=True)


def regrets(runs):
    print(f"Regret over {runs} live runs and 4,000 simulated ones")
    scenarios = {
        "two arms, shorter": {"median": 0.05, "log_hazard_ratios": [0, 0.5], "better": "shorter"},
        "three arms, longer": {"median": 0.2, "log_hazard_ratios": [0, -0.3, -0.7], "better": "longer"},
    }
    for name, settings in scenarios.items():
        scenario, policy = sj.Scenario.weibull(n=400, **settings), sj.default_policy(planned_size=400)
        best = len(scenario.arms) - 1
        live = [(drive(scenario, seed, policy=policy) != best).sum() for seed in range(runs)]
        row = sj.simulate(scenario, policy, replicates=4000, random_state=0, inference=False).summary.iloc[0]
        print(
            f"  {name:22}live {mean_and_error(live, 1)}, "
            f"simulate {row['regret']:.1f} ({row['regret_se']:.1f})"
        )


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    late_reports(count)
    regrets(count)
