"""Adding up a stage's curve from the event within it and the event after a move."""

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.kernels import kernel

_vectorised = kernel(allocates=False, fastmath={"contract", "nnan", "nsz"})
_ONE, _TWO = np.float32(1), np.float32(2)


@_vectorised
def _chance(hazard: np.float32) -> np.float32:
    """Return 1 − exp(−hazard) by a series and six doublings, which unlike the library's vectorise."""
    x = min(hazard, np.float32(20)) * np.float32(1 / 64)
    chance = x * (_ONE - x * (np.float32(1 / 2) - x * (np.float32(1 / 6) - x * np.float32(1 / 24))))
    for _ in range(6):
        chance *= _TWO - chance
    return chance


@_vectorised
def compose(
    risks: Floats, hazards: Floats, period: Ints, instant: Bools, work: Floats, curves: Floats
) -> None:
    """Fill `curves`, of shape (n_rows, n_arms, n_knots).

    Parameters
    ----------
    risks : ndarray of shape (3, n_rows, n_arms)
        Of the event, of moving on, and of the event after a move.
    hazards : ndarray of shape (n_arms, 2 + n_periods, n_knots)
        Cumulative, at a risk of 1: of the event, of moving on, and of the event after a move in each period.
    period : ndarray of shape (n_arms, n_knots)
    instant : ndarray of shape (n_knots,)
    work : ndarray of shape (2, n_knots + n_periods)
    """
    n_rows, n_arms, n_knots = curves.shape
    left, moves = work[0], work[1, : hazards.shape[1] - 2]
    for row in range(n_rows):
        for arm in range(n_arms):
            curve, dying, leaving = curves[row, arm], risks[0, row, arm], risks[1, row, arm]
            for knot in range(n_knots):
                curve[knot] = _chance(dying * hazards[arm, 0, knot])
                left[knot] = _chance(leaving * hazards[arm, 1, knot])
            moves[:] = 0
            survival, had_died, had_left = _ONE, np.float32(0), np.float32(0)
            for knot in range(n_knots):
                dies, leaves = curve[knot] - had_died, left[knot] - had_left
                # Of those who would do both in one cell, half move first; at an instant, the event is first.
                overtaken = np.float32(0) if instant[knot] else dies * leaves / _TWO
                survival -= dies * (_ONE - had_left) - overtaken
                moves[period[arm, knot]] += leaves * (_ONE - curve[knot]) + overtaken
                had_died, had_left, curve[knot] = curve[knot], left[knot], survival
            for index in range(len(moves)):
                moved, risk, hazard = moves[index], risks[2, row, arm], hazards[arm, 2 + index]
                for knot in range(n_knots):
                    curve[knot] = max(curve[knot] - moved * _chance(risk * hazard[knot]), np.float32(0))
