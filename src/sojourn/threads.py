"""A number of threads that nested pieces of work share, so that none idles while another has work to spare.

Each running thread holds a permit. A thread with several tasks starts a helper whenever a permit is free,
and lends its own while it waits for them. Five folds on two threads then end together: the last fold's
own pieces go to the thread that has no fold left.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Lock, Semaphore, Thread
from typing import Any, Generic, NamedTuple, TypeVar

from sojourn.aliases import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Team(NamedTuple):
    size: int
    permits: Semaphore


_team: ContextVar[_Team] = ContextVar("team", default=_Team(1, Semaphore(0)))  # noqa: B039


def team_size() -> int:
    """Return the number of threads that the present work shares."""
    return _team.get().size


@contextmanager
def team_of(n_threads: int) -> Iterator[None]:
    """Let the work in this block use so many threads, unless it is part of work that shares as many."""
    token = _team.set(_team.get() if team_size() >= n_threads else _Team(n_threads, Semaphore(n_threads - 1)))
    try:
        yield
    finally:
        _team.reset(token)


def share(
    work: Callable[[Item], Result], items: Sequence[Item], progress: Progress | None = None
) -> list[Result]:
    """Return `work(item)` for each item, in order, from this thread and any of its team that are free.

    The first item is this thread's, and so are the calls of `progress`. Of several errors, that of the
    earliest item is raised, as it would be on one thread.
    """
    permits, waiting, lock = _team.get().permits, list(reversed(range(len(items)))), Lock()
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}
    helpers: list[Thread] = []
    n_reported = 0

    def take() -> int | None:
        with lock:
            return waiting.pop() if waiting and not errors else None

    def run(index: int) -> None:
        try:
            results[index] = work(items[index])
        except BaseException as error:
            errors[index] = error

    def help_out() -> None:
        try:
            while (index := take()) is not None:
                run(index)
        finally:
            permits.release()

    def report() -> None:
        nonlocal n_reported
        while progress and n_reported < len(results):
            n_reported += 1
            progress(n_reported, len(items))

    try:
        while (index := take()) is not None:
            while len(helpers) < len(waiting) and permits.acquire(blocking=False):
                helpers.append(Thread(target=copy_context().run, args=[help_out]))
                helpers[-1].start()
            run(index)
            report()
    finally:
        with lock:
            waiting.clear()
        _wait_for(helpers, permits)
    if errors:
        raise errors[min(errors)]
    report()
    return [results[index] for index in range(len(items))]


def _wait_for(helpers: list[Thread], permits: Semaphore) -> None:
    if helpers:
        permits.release()
        for helper in helpers:
            helper.join()
        permits.acquire()


def together(*tasks: Callable[[], Any]) -> list[Any]:
    """Return the results of tasks that do not depend on each other."""
    return share(lambda task: task(), tasks)


class Once(Generic[Result]):
    """A result that is worked out by the first thread to ask for it."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, self._lock = work, Lock()
        self._results: list[Result] = []

    def __call__(self) -> Result:
        """Return the result."""
        with self._lock:
            if not self._results:
                self._results.append(self._work())
        return self._results[0]
