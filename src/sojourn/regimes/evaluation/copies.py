"""Refusing patients who are copies of each other, as a join of tables leaves them.

A copy in one fold gives its outcome away to the others, and makes every interval too short. Coarse data have
identical records too, so the copies are set against what shuffling the event times would leave.
"""

import numpy as np
import pandas as pd

from sojourn.aliases import Floats, Ints
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some
from sojourn.survival.ties import distinct_times

#: Fewer repeated records than this, or a smaller share of copies, do no harm.
LEAST_REPEATED, LEAST_SHARE = 10, 0.05
#: Times are coarse if there are fewer distinct ones than this share of the distinct records.
COARSE = 0.5
#: How many times as many copies as by chance mean a fault. Coarse times tie more where covariates matter.
FINE_EXCESS, COARSE_EXCESS = 1.5, 3.0
#: With this many records, it is a fault too if like covariates never come with different outcomes.
LEAST_SETTLED = 50


def refuse_copies(data: Trajectories) -> None:
    """Refuse data in which far more patients have the same record than chance would give."""
    if data.clusters is not None:  # copies within a cluster share a fold, and count once in the variance
        return
    first, outcome, seen = data.stages[0], np.zeros(len(data)), np.zeros(len(data), bool)
    for stage in data.stages:
        outcome[stage.patients] += stage.length if stage.reward is None else stage.reward
        # Many may be censored on one day, and only an ending's time is the patient's own.
        seen[stage.patients] = stage.ending != Ending.CENSORED
    rows = np.flatnonzero(seen)
    if len(rows) < 2 * LEAST_REPEATED:
        return
    rows = rows[np.argsort(first.arm[rows], kind="stable")]
    history = _codes(np.column_stack([first.covariates[rows], first.arm[rows]]))
    times, time = distinct_times(outcome[rows] - outcome.min())
    record = history * len(times) + time
    distinct, counts = np.unique(record, return_counts=True)
    n_copies = len(rows) - len(distinct)
    if np.count_nonzero(counts > 1) < LEAST_REPEATED or n_copies < LEAST_SHARE * len(rows):
        return
    within_arms = np.lexsort([np.random.default_rng(0).random(len(rows)), first.arm[rows]])
    by_chance = len(rows) - len(np.unique(history * len(times) + time[within_arms]))
    excess = COARSE_EXCESS if len(times) < COARSE * len(distinct) else FINE_EXCESS
    settled = len(distinct) == history.max() + 1 >= LEAST_SETTLED and n_copies > by_chance + LEAST_REPEATED
    if settled or n_copies > excess * by_chance + 4 * np.sqrt(by_chance):
        example = data.ids[np.sort(rows[record == distinct[counts.argmax()]])]
        raise InputError(
            f"{n_copies:,} of the {len(rows):,} patients whose outcome is known are identical copies of "
            f"another, with the same covariates, arm and outcome, as are patients {some(example)}. About "
            f"{by_chance:,} would be by chance. A join of tables often repeats rows: drop the duplicates. If "
            "they are different people, name the column of the independent units with clustered_by."
        )


def _codes(rows: Floats) -> Ints:
    """Number the distinct rows."""
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0])
