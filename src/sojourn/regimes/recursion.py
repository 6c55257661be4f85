"""The backward recursion that every method of learning a regime shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from sojourn.aliases import Floats, Progress
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import Trajectories

Fitted = TypeVar("Fitted")
Carried = TypeVar("Carried")

_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def reporting_to(progress: Progress | None) -> Iterator[None]:
    """Have recursions in this block report their progress, whichever method runs them."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def backward(
    data: Trajectories, fit_stage: Callable[[int, Carried | None], tuple[Fitted, Carried]]
) -> tuple[Fitted, ...]:
    """Fit the stages from last to first, and return the fits from first to last.

    `fit_stage(stage, later)` returns its fit and what it carries back, with a row for each entrant. The stage
    before receives that as `later`, which lines up with its own rows that moved on. The last stage gets None.
    """
    fits = []
    later: Carried | None = None
    for stage in reversed(range(len(data.stages))):
        fitted, later = fit_stage(stage, later)
        fits.append(fitted)
        if progress := _progress.get():
            progress(sum(map(len, data.stages[stage:])), sum(map(len, data.stages)))
    return tuple(reversed(fits))


def carried_back(stage: Stage, later: Floats | None, otherwise: Floats | float) -> Floats:
    """Line up what the next stage carries back with this stage's entrants."""
    values = np.full(len(stage), otherwise, np.float64)
    if later is not None:
        values[stage.ending == Ending.MOVED_ON] = later
    return values
