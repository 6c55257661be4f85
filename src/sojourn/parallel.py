"""Dividing work: into chunks, and among threads, a cluster's workers or the user's joblib back end.

joblib and threadpoolctl are imported where they are needed, which keeps them out of a command's start-up.
"""

import os
import platform
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib import import_module
from numbers import Integral
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np

from sojourn.aliases import Progress
from sojourn.errors import InputError, SojournWarning, require_count, warn
from sojourn.threads import share, team_of, team_size

if TYPE_CHECKING:
    from joblib import ParallelBackendBase

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Where this thread's tasks go: to a cluster, nowhere because it is a worker's, or else to joblib's choice.
backend: ContextVar["ParallelBackendBase | Literal['sequential'] | None"] = ContextVar(
    "backend", default=None
)


def n_workers(n_jobs: int | None, *, local: bool = False) -> int:
    """Return how many tasks `in_parallel` would run at once."""
    return _workers(n_jobs, local).number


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
        Threads, or workers of the back end that `joblib.parallel_config` names. Inside `sojourn.cluster`, all
        of its workers are used instead.
    progress : callable, optional
        Called in this thread with the number of items done and their total.
    local : bool
        Stay on this machine's threads, for work that costs less than sending it. BLAS is left as it is.
    """
    task = work if local else partial(_on_one_blas_thread, work)
    workers = _workers(n_jobs, local)
    if workers.elsewhere is not None and min(len(items), workers.number) > 1:
        return _collect(_send(task, items, workers), len(items), progress)
    # joblib's own threads poll for results, which costs a short fit much of its second core.
    with team_of(1 if workers.elsewhere else workers.number):
        return share(task, items, progress)


def on_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Return a block in which `threads.share` and `in_parallel` divide their work among `n_jobs` threads."""
    # Only one thread at a time can send tasks to a cluster.
    return team_of(1 if backend.get() else n_workers(n_jobs, local=True))


class _Workers(NamedTuple):
    """How many tasks run at once, and the back end that runs them unless this process's threads do."""

    number: int
    elsewhere: "ParallelBackendBase | None" = None


def _workers(n_jobs: int | None, local: bool) -> _Workers:
    asked = _asked_for(n_jobs, local)
    return asked if asked.elsewhere else _Workers(max(asked.number, team_size()))


def _asked_for(n_jobs: int | None, local: bool) -> _Workers:
    chosen = backend.get()
    if isinstance(chosen, str) or (local and n_jobs in (None, 1)):
        return _Workers(1)
    if chosen is not None and not local:
        return _Workers(chosen.effective_n_jobs(n_jobs), chosen)
    # Unless joblib is loaded, nobody can have chosen one of its back ends.
    if n_jobs == 1 or ("joblib" not in sys.modules and (n_jobs or 1) > 0):
        return _Workers(int(n_jobs or 1))
    from joblib.parallel import SequentialBackend, ThreadingBackend, get_active_backend

    active = get_active_backend(prefer="threads")[0]
    if n_jobs is None:
        n_jobs = get_active_backend()[1]
    if isinstance(active, SequentialBackend):
        return _Workers(1)
    if local or isinstance(active, ThreadingBackend):
        return _Workers(int(ThreadingBackend().effective_n_jobs(n_jobs)))
    return _Workers(int(active.effective_n_jobs(n_jobs or active.default_n_jobs)), active)


def _collect(results: Iterable[Result], total: int, progress: Progress | None) -> list[Result]:
    done = []
    for result in results:
        done.append(result)
        if progress:
            progress(len(done), total)
    return done


def chunks(n_rows: int, size: int = 20_000) -> list[slice]:
    """Cut rows into runs that bound the memory used. No rows give one empty run."""
    return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]


class _SharedBlock:
    """A setting of the whole process, which holds while any thread is inside and is then given back."""

    def __init__(self, setting: Callable[[], AbstractContextManager[Any]]) -> None:
        self._setting, self._undo = setting, ExitStack()
        self._lock, self._n_open = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_open:
                self._undo.enter_context(self._setting())
            self._n_open += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_open -= 1
            if not self._n_open:
                self._undo.close()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # it has a BLAS of its own, and only those already loaded are found
    return ThreadpoolController()


#: On our small matrices more threads only wait for each other, and their number would change the rounding.
one_blas_thread = _SharedBlock(lambda: _thread_pools().limit(limits=1, user_api="blas"))


def _on_one_blas_thread(work: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread:
        return work(item)


class _Warned(NamedTuple):
    """A warning on its way from a worker, with the fields of `warnings.warn_explicit`."""

    message: str
    category: type[Warning]
    filename: str
    lineno: int


#: The warnings of the task that this thread runs for another process.
_warned: ContextVar[list[_Warned]] = ContextVar("warned")


@contextmanager
def _keeping_warnings() -> Iterator[None]:
    """Keep every warning of a task, so that the user's own filters can judge it."""
    show = warnings.showwarning

    def keep(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        if (kept := _warned.get(None)) is None:
            show(message, category, filename, lineno, *rest)
        else:
            kept.append(_Warned(str(message), category, filename, lineno))

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = keep  # type: ignore[assignment]
        yield


_warnings_kept = _SharedBlock(_keeping_warnings)


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _send(task: Callable[[Item], Result], items: Sequence[Item], workers: _Workers) -> Iterator[Result]:
    """Yield the results of a joblib back end, and raise its workers' warnings here."""
    from joblib import Parallel, delayed, wrap_non_picklable_objects

    run = Parallel(
        workers.number,
        backend=workers.elsewhere,
        return_as="generator" if getattr(workers.elsewhere, "supports_return_generator", False) else "list",
        max_nbytes=None,  # large arrays would arrive read-only, and numba would compile again for those
    )
    # The multiprocessing back end cannot pickle a closure by itself.
    portable = wrap_non_picklable_objects(partial(_as_worker, task, _this_process()), keep_wrapper=False)
    already_shown: dict[Any, Any] = {}
    for result, warned in run(map(delayed(portable), items)):
        for message, category, filename, lineno in warned:
            if category is SojournWarning:
                warn(message)
            else:
                warnings.warn_explicit(message, category, filename, lineno, registry=already_shown)
        yield result


def _as_worker(
    task: Callable[[Item], Result], sender: tuple[str, int], item: Item
) -> tuple[Result, list[_Warned]]:
    """Run a task on a worker without dividing it further, since the other workers have tasks of their own."""
    warned: list[_Warned] = []
    context = copy_context()
    context.run(backend.set, "sequential")
    if _this_process() == sender:  # its warnings reach the user as they are
        return context.run(task, item), warned
    context.run(_warned.set, warned)
    with _warnings_kept:
        return context.run(task, item), warned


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
