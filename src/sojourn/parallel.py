"""Dividing work: into chunks, and among threads or whichever joblib back end the user has chosen."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

from sojourn.errors import InputError, require_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None) -> list[Result]:
    """Return `work(item)` for each item, in order."""
    if len(items) == 1 or effective_n_jobs(n_jobs) == 1:
        return [work(item) for item in items]
    return list(Parallel(n_jobs, prefer="threads")(delayed(work)(item) for item in items))


def chunks(n_rows: int, size: int = 20_000) -> list[slice]:
    """Cut rows into runs that bound the memory used. No rows give one empty run."""
    return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]


class _OneBlasThread:
    """Holds BLAS to one thread while any block is open, and then gives the user's setting back.

    On our small matrices more threads only wait for each other, and their number would change the rounding.
    """

    def __init__(self) -> None:
        self._lock, self._n_open = Lock(), 0

    @cached_property
    def _controller(self) -> Any:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_open:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._n_open += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_open -= 1
            if not self._n_open:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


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
