"""The fixed design's size against rpact's, and its power against a log-rank test's on the same trials.

RSCRIPT=... python -m benchmarks.goals.fixed_trial [RUNS]; R needs rpact.
"""

import sys

import numpy as np

import sojourn as sj
from benchmarks.common import run_r, unless_absent
from sojourn.bandits.design.size import fixed_size
from sojourn.survival.logrank import logrank

#: Power, hazard ratio, the control's median, accrual, follow-up, and the share lost in 12 units of time.
SURVIVAL = [
    (0.8, 0.7, 12, 24, 12, 0),
    (0.9, 0.5, 30, 12, 6, 0),
    (0.8, 1.3, 2, 12, 3, 0),
    (0.9, 0.8, 60, 36, 24, 0.05),
    (0.8, 0.65, 9, 18, 12, 0.15),
]
RATES = [(0.8, 0.15, 0.28), (0.9, 0.5, 0.6), (0.8, 0.03, 0.05)]


def log_rank_power(scenario, goal, runs):
    rng, n_shown = np.random.default_rng(1), 0
    for _ in range(runs):
        people = scenario.draw(rng).given(rng.integers(2, size=scenario.n))
        followed = scenario.horizon + goal.follow_up - people.entry
        event = people.event & (people.duration <= followed)
        n_shown += logrank(np.minimum(people.duration, followed), event, people.arm).p_value < 0.05
    return n_shown / runs


def against_rpact(n, kind, case):
    with unless_absent("rpact"):
        theirs = float(run_r("rpact.R", kind, *case))
        print(f"    against rpact's {theirs:.0f}: {n / theirs - 1:+.1%}")


def main(runs=10_000):
    for case in SURVIVAL:
        power, ratio, median, accrual, follow_up, lost = case
        settings = {
            "median": median,
            "horizon": accrual,
            "dropout_rate": -np.log1p(-lost) / 12,
            "better": "longer",
        }
        scenario, goal = (
            sj.Scenario.weibull(2, log_hazard_ratios=[0, np.log(ratio)], **settings),
            sj.HazardRatio(follow_up),
        )
        n = fixed_size(scenario, goal, power, 0.05)
        options = {"goal": goal, "interim_looks": False, "replicates": runs, "random_state": 0}
        ours = sj.simulate(scenario.resized(n), sj.EqualAllocation(), **options).summary["power"].iloc[0]
        log_rank = log_rank_power(scenario.resized(n), goal, runs)
        print(f"{case}: {n} people; power {ours:.3f}, log-rank {log_rank:.3f}")
        against_rpact(n, "survival", case)
    for case in RATES:
        scenario = sj.Scenario.from_shares(case[1:], by=90, horizon=365, better="shorter")
        n = fixed_size(scenario, sj.SurvivalAt(90), case[0], 0.05)
        print(f"{case}: {n} people")
        against_rpact(n, "rates", case)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
