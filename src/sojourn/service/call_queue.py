"""Serving requests that must take turns anyway on one thread, rather than on a thread each."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Result = TypeVar("Result")


class CallQueue(Generic[Result]):
    """Runs the calls that are waiting one after another, and answers them together.

    Answering each at once would wake the event loop, which then competes with the next call for the GIL.
    """

    def __init__(self) -> None:
        self._waiting: list[Callable[[], Result]] = []
        self._answers: asyncio.Task[list[Future[Result]]] | None = None
        self._turn = asyncio.Lock()

    async def take(self, call: Callable[[], Result]) -> Result:
        """Return what the call returns, or raise what it raises."""
        if self._answers is None:
            self._answers = asyncio.create_task(self._run_waiting())
        place = len(self._waiting)
        self._waiting.append(call)
        # A client that hangs up must not cancel the calls of the others.
        return (await asyncio.shield(self._answers))[place].result()

    async def _run_waiting(self) -> list[Future[Result]]:
        async with self._turn:
            calls, self._waiting, self._answers = self._waiting, [], None
            return await asyncio.to_thread(lambda: list(map(_outcome, calls)))


def _outcome(call: Callable[[], Result]) -> Future[Result]:
    outcome: Future[Result] = Future()
    try:
        outcome.set_result(call())
    except Exception as error:
        outcome.set_exception(error)
    return outcome
