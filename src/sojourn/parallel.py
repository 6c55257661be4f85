"""Running independent tasks on threads, or on whichever joblib back end the user has chosen."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from sojourn.errors import InputError, require_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None) -> list[Result]:
    """Return `work(item)` for each item, in order."""
    if len(items) == 1 or effective_n_jobs(n_jobs) == 1:
        return [work(item) for item in items]
    return list(Parallel(n_jobs, prefer="threads")(delayed(work)(item) for item in items))


def require_jobs(n_jobs: object) -> None:
    """Refuse a number of workers that joblib would not understand."""
    if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}.")


def seed_sequence(random_state: int | None) -> np.random.SeedSequence:
    """Return the root from which each task's seed is spawned; its `entropy` repeats the run."""
    if random_state is None:
        return np.random.SeedSequence(int(np.random.default_rng().integers(2**31)))
    require_count("random_state", random_state, 0)
    return np.random.SeedSequence(int(random_state))
