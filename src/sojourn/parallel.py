"""Dividing work: into chunks, and among threads, a cluster's workers or the user's joblib back end."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property, partial
from numbers import Integral
from threading import Lock
from typing import Any, Literal, TypeVar

import numpy as np
from joblib import Parallel, ParallelBackendBase, delayed, effective_n_jobs, parallel_config
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from sojourn.aliases import Progress
from sojourn.errors import InputError, require_count

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Where this thread's tasks go: to a cluster, nowhere because it runs on one, or else to joblib's choice.
backend: ContextVar[ParallelBackendBase | Literal["sequential"] | None] = ContextVar("backend", default=None)


def n_workers(n_jobs: int | None, *, local: bool = False) -> int:
    """Return how many tasks `in_parallel` would run at once."""
    chosen = backend.get()
    if isinstance(chosen, str) or (local and n_jobs in (None, 1)):
        return 1
    if local:
        with parallel_config("threading"):
            return int(effective_n_jobs(n_jobs))
    return int(effective_n_jobs(n_jobs) if chosen is None else chosen.effective_n_jobs(n_jobs))


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    progress: Progress | None = None,
    *,
    local: bool = False,
) -> list[Result]:
    """Return `work(item)` for each item, in order. A task may run twice, so it must change nothing.

    Parameters
    ----------
    n_jobs : int or None
        Threads. Inside `sojourn.cluster`, all of its workers are used instead.
    progress : callable, optional
        Called in this thread with the number of items done and their total.
    local : bool
        Stay on this machine's threads, for work that costs less than sending it. BLAS is left as it is.
    """
    task = work if local else partial(_on_one_blas_thread, work)
    size, chosen = min(len(items), n_workers(n_jobs, local=local)), backend.get()
    if size <= 1:
        return _collect(map(task, items), len(items), progress)
    if local or (chosen is None and isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)):
        # joblib's own threads poll for results, which costs a short fit much of its second core.
        pool = ThreadPoolExecutor(size)
        try:
            return _collect(pool.map(task, items), len(items), progress)
        finally:
            pool.shutdown(cancel_futures=True)
    run = Parallel(n_jobs, backend=chosen, return_as="generator")
    return _collect(run(map(delayed(task), items)), len(items), progress)


def _collect(results: Iterable[Result], total: int, progress: Progress | None) -> list[Result]:
    done = []
    for result in results:
        done.append(result)
        if progress:
            progress(len(done), total)
    return done


def _on_one_blas_thread(work: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread:
        return work(item)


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
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}.")


def seed_sequence(
    random_state: int | np.random.Generator | np.random.RandomState | None,
) -> np.random.SeedSequence:
    """Return the root from which each task's seed is spawned; its `entropy` repeats the run."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return np.random.SeedSequence(int(np.random.default_rng(random_state).integers(2**31)))
    require_count("random_state", random_state, 0)
    return np.random.SeedSequence(int(random_state))
