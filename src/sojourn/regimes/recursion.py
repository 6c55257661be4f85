"""The backward recursion that every method of learning a regime shares."""

from collections.abc import Callable
from typing import TypeVar

from sojourn.data.trajectories import Trajectories

Fitted = TypeVar("Fitted")
Carried = TypeVar("Carried")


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
    return tuple(reversed(fits))
