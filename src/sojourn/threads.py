"""A number of threads that nested pieces of work share, so that none idles while another has work to spare.

A thread with several tasks works through them itself, and offers them to its team meanwhile. A free thread
takes from the latest offer, which is the one that holds others up. Five folds on two threads then end
together: the last fold's own pieces go to the thread that has no fold left.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, Lock, Thread
from typing import Any, Generic, TypeVar

from sojourn.aliases import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Offer:
    """The tasks of one call of `share`. An error withdraws those that have not begun."""

    def __init__(self, work: Callable[[int], Any], n_tasks: int) -> None:
        self.work, self.context = work, copy_context()
        self.waiting = deque(range(n_tasks))
        self.results: dict[int, Any] = {}
        self.errors: dict[int, BaseException] = {}
        #: The helpers at work on it, and what the last of them sets if the owner waits.
        self.n_helping = 0
        self.finished: Event | None = None

    def run(self, task: int) -> None:
        try:
            self.results[task] = self.work(task)
        except BaseException as error:
            self.errors[task] = error

    def take(self) -> int | None:
        return self.waiting.popleft() if self.waiting and not self.errors else None


class _Team:
    """At most `size` threads work at once. One that must wait lends its place, and is handed one back."""

    def __init__(self, size: int) -> None:
        self.size, self._n_free, self._lock = size, size - 1, Lock()
        self._offers: list[_Offer] = []

    def own_tasks(self, offer: _Offer) -> Iterator[int]:
        """Make an offer, and yield the tasks that nobody else takes, beginning with the first."""
        with self._lock:
            task = offer.take()
            self._offers.append(offer)
            self._recruit()
        while task is not None:
            yield task
            with self._lock:
                task = offer.take()

    def withdraw(self, offer: _Offer) -> None:
        """End an offer, and wait for the tasks that helpers have begun."""
        with self._lock:
            self._offers.remove(offer)
            if not offer.n_helping:
                return
            offer.finished = Event()
            self._n_free += 1
            self._recruit()
        offer.finished.wait()

    def _recruit(self) -> None:
        for _ in range(min(self._n_free, sum(len(offer.waiting) for offer in self._offers))):
            self._n_free -= 1
            Thread(target=self._help).start()

    def _help(self) -> None:
        while True:
            with self._lock:
                for offer in reversed(self._offers):
                    if (task := offer.take()) is not None:
                        break
                else:
                    self._n_free += 1
                    return
                offer.n_helping += 1
            offer.context.copy().run(offer.run, task)
            with self._lock:
                offer.n_helping -= 1
                if offer.finished and not offer.n_helping:
                    offer.finished.set()
                    return


_team: ContextVar[_Team | None] = ContextVar("team", default=None)


def team_size() -> int:
    """Return the number of threads that the present work shares."""
    return team.size if (team := _team.get()) else 1


@contextmanager
def team_of(n_threads: int) -> Iterator[None]:
    """Let the work in this block use so many threads, unless it is part of work that shares as many."""
    token = _team.set(_team.get() if team_size() >= n_threads else _Team(n_threads))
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
    team, offer, n_reported = _team.get() or _Team(1), _Offer(lambda task: work(items[task]), len(items)), 0

    def report() -> None:
        nonlocal n_reported
        while progress and n_reported < len(offer.results):
            n_reported += 1
            progress(n_reported, len(items))

    try:
        for task in team.own_tasks(offer):
            offer.run(task)
            report()
    finally:
        team.withdraw(offer)
    if offer.errors:
        raise offer.errors[min(offer.errors)]
    report()
    return [offer.results[task] for task in range(len(items))]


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
