"""Wrong verdicts and the late arm's share when two arms are equal, but one's results are reported late.

python -m benchmarks.goals.late_reports [--runs 1000] [NAME ...]
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import sojourn as sj

WEEKS, WEEKLY, DAYS = 16, 100, 30
#: The days by which the kit's reports are late, whether each file claims to be complete, and a
#: share of the runs.
CASES = {
    "21 days": (lambda rng: 21, False, 1),
    "0 to 42 days": (lambda rng: rng.uniform(0, 42, WEEKLY), False, 0.3),
    "21 days, against a weekly complete_to": (lambda rng: 21, True, 0.3),
}


def play(seed, delay, claims_complete):
    """Return whether any status named a winner, and the kit's share of the people."""
    rng, n = np.random.default_rng(seed), WEEKS * WEEKLY
    experiment = sj.Experiment.create(
        ":memory:",
        arms=["call", "kit"],
        better="shorter",
        goal=sj.SurvivalAt(DAYS),
        planned_size=n,
        random_state=seed,
    )
    dated, known, won = np.full(n, np.inf), np.full(n, np.inf), False
    for week in range(WEEKS + 12):
        today, people = 7 * week, np.arange(WEEKLY) + WEEKLY * week
        due = np.flatnonzero(known <= today)
        known[due], is_last = np.inf, week == WEEKS + 11
        if week:
            complete_to = today if claims_complete else today - 42 if is_last else None
            experiment.record_batch(pd.DataFrame({"id": due, "at": dated[due]}), complete_to=complete_to)
            status = experiment.status(as_of=today)
            won |= status.best is not None
        if week < WEEKS:
            is_kit = experiment.assign_batch(pd.DataFrame({"id": people}), at=today)["arm"] == "kit"
            dated[people] = today + np.where(
                rng.random(WEEKLY) < 0.3, np.ceil(rng.exponential(20, WEEKLY)), np.inf
            )
            known[people] = dated[people] + is_kit * delay(rng)
        elif week == WEEKS:
            experiment.close_enrolment()
    assert status.final
    return won, status.arms.loc["kit", "assigned"] / n


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("names", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    for name in arguments.names:
        *settings, share_of_runs = CASES[name]
        runs = round(arguments.runs * share_of_runs)
        won, share = np.array([play(seed, *settings) for seed in range(runs)]).T
        print(
            f"{name:40} {runs} runs: wrong {won.mean():.1%}, share {share.mean():.3f} "
            f"({share.std() / runs**0.5:.3f})",
            flush=True,
        )
