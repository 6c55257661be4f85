"""From survival curves that start with a stage to a criterion's value on the clock of the whole study."""

import numpy as np

from sojourn.aliases import Floats
from sojourn.survival.criteria import Criterion, RestrictedMean
from sojourn.survival.grid import integrate, interpolate
from sojourn.survival.ties import reaches


def criterion_values(criterion: Criterion, grid: Floats, curves: Floats, start: Floats) -> Floats:
    """Return the value of each curve.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt
        The composite gives its probability.
    grid : ndarray of shape (n_knots,)
    curves : ndarray of shape (n_rows, n_arms, n_knots)
    start : ndarray of shape (n_rows,)

    Returns
    -------
    ndarray of shape (n_rows, n_arms)
    """
    flat, start = curves.reshape(-1, len(grid)), start.repeat(curves.shape[1])
    if isinstance(criterion, RestrictedMean):
        values = np.minimum(start, criterion.end) + integrate(grid, flat, criterion.end - start)
    else:
        left = criterion.time - start
        values = np.where(reaches(start, criterion.time), 1, interpolate(grid, flat, left[:, None])[:, 0])
    return values.reshape(curves.shape[:2])
