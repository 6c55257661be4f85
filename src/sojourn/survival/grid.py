"""The bounded time grid on which curves live.

A curve holds its value at each knot and is linear in between, which favours neither early nor late times
within a cell. Cell 0 is the instant 0; cell i runs from knot i − 1, exclusive, to knot i. A time that many
events share gets a second knot just before it, so that the curve steps there exactly.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, require_choice, require_count
from sojourn.kernels import kernel, kernel_array
from sojourn.limits import MOST_GRID_TIMES
from sojourn.survival.ties import TIME_TOLERANCE, checked_numbers

Spacing: TypeAlias = Literal["auto", "uniform", "quadratic", "exponential", "quantile"]

#: With no more distinct event times than this, each gets its step; otherwise those with this share's inverse.
MOST_STEPS = 100
#: The "auto" spacing divides a cell that holds more than this many times an even share of the events.
MOST_CROWDING = 4


def make_grid(horizon: float, n_times: int, spacing: Spacing | ArrayLike, event_times: Floats) -> Floats:
    """Return increasing knots from 0 to the horizon.

    Parameters
    ----------
    horizon : float
    n_times : int
        The number of cells, not counting those added for steps.
    spacing : {"auto", "uniform", "quadratic", "exponential", "quantile"} or array-like
        How the knots are spread, or the knots themselves. "auto" is even, with quantiles of the events added
        in crowded cells, as where a long tail would leave most events in the first.
    event_times : ndarray
    """
    # In units of the rounding tolerance, times that tie are equal whatever their own unit.
    unit = 100 * TIME_TOLERANCE * horizon
    event_times = event_times[event_times <= horizon + TIME_TOLERANCE * horizon]
    _, first, counts = np.unique(np.round(event_times / unit), return_index=True, return_counts=True)
    common = (counts * MOST_STEPS >= counts.sum()) | (len(counts) <= MOST_STEPS)
    steps = np.minimum(event_times[first[common]], horizon)
    steps = steps[steps > unit]
    knots = np.concatenate([steps, [0, horizon], _spread(horizon, n_times, spacing, event_times)])
    knots = knots[np.unique(np.round(knots / unit), return_index=True)[1]]
    return np.unique(np.concatenate([knots, steps - unit / 10]))


def _spread(horizon: float, n_times: int, spacing: Spacing | ArrayLike, event_times: Floats) -> Floats:
    if not isinstance(spacing, str):
        given = checked_numbers("The times of time_grid", spacing).ravel()
        if not 0 < len(given) <= MOST_GRID_TIMES or not (given >= 0).all():
            raise InputError(f"time_grid must list from 1 to {MOST_GRID_TIMES:,} times, none below 0.")
        return given[given < horizon]
    require_choice("time_grid", spacing, ("auto", "uniform", "quadratic", "exponential", "quantile"))
    require_count("n_times", n_times, 1, MOST_GRID_TIMES)
    shares = np.arange(1, n_times) / n_times
    if spacing == "quantile" and len(event_times):
        return np.minimum(np.quantile(event_times, shares), horizon)
    if spacing == "auto" and len(event_times):
        even, quantiles = horizon * shares, np.quantile(event_times, shares, method="nearest")
        cell = np.searchsorted(even, quantiles)
        return np.append(even, np.minimum(quantiles[np.bincount(cell)[cell] > MOST_CROWDING], horizon))
    if spacing == "exponential":
        return horizon * np.expm1(4 * shares) / float(np.expm1(4))
    return horizon * (shares**2 if spacing == "quadratic" else shares)


def cell_of(grid: Floats, times: Floats) -> Ints:
    """Return the cell that holds each time, or the number of cells for a time past the grid."""
    return np.asarray(np.searchsorted(grid, times - TIME_TOLERANCE * grid[-1]))


def is_instant(grid: Floats) -> Bools:
    """Mark the cells that hold a single time: the first, and those of steps."""
    return np.asarray(np.diff(grid, prepend=0) < 50 * TIME_TOLERANCE * grid[-1])


def midpoints(grid: Floats) -> Floats:
    """Return the middle of each cell."""
    return np.concatenate([[0.0], (grid[1:] + grid[:-1]) / 2])


def interpolate(grid: Floats, curves: Floats, times: Floats) -> Floats:
    """Read curves at given times: 1 before time 0, and flat past the grid.

    Parameters
    ----------
    grid : ndarray of shape (n_knots,)
    curves : ndarray of shape (n_rows, n_knots)
    times : ndarray of shape (n_rows, n_times) or (1, n_times)

    Returns
    -------
    ndarray of shape (n_rows, n_times)
    """
    values = np.empty((len(curves), times.shape[1]))
    _interpolate(kernel_array(grid), kernel_array(curves, np.float32), kernel_array(times), values)
    return values


def integrate(grid: Floats, curves: Floats, ends: Floats) -> Floats:
    """Return the area under each row's curve from 0 to that row's end, which is at most the last knot."""
    areas = np.empty(len(curves))
    _integrate(kernel_array(grid), kernel_array(curves, np.float32), kernel_array(ends), areas)
    return areas


@kernel(allocates=False)
def _interpolate(grid: Floats, curves: Floats, times: Floats, values: Floats) -> None:
    slack, last = TIME_TOLERANCE * grid[-1], len(grid) - 1
    for row in range(len(curves)):
        knot = 0  # times mostly increase along a row, so the search resumes where it stopped
        for column, time in enumerate(times[min(row, len(times) - 1)]):
            if grid[knot] > time + slack:
                knot = 0
            while knot < last and grid[knot + 1] <= time + slack:
                knot += 1
            value = np.float64(curves[row, knot])
            if time < -slack:
                value = np.float64(1)
            elif knot < last and time > grid[knot] + slack:
                value += (curves[row, knot + 1] - value) * (time - grid[knot]) / (grid[knot + 1] - grid[knot])
            values[row, column] = value


@kernel(allocates=False)
def _integrate(grid: Floats, curves: Floats, ends: Floats, areas: Floats) -> None:
    for row in range(len(curves)):
        curve, end, area, knot = curves[row], ends[row], 0.0, 0
        while knot + 1 < len(grid) and grid[knot + 1] <= end:
            area += (grid[knot + 1] - grid[knot]) * (np.float64(curve[knot]) + curve[knot + 1]) / 2
            knot += 1
        if knot + 1 < len(grid) and end > grid[knot]:
            slope = (curve[knot + 1] - curve[knot]) / (grid[knot + 1] - grid[knot])
            area += (end - grid[knot]) * (curve[knot] + slope * (end - grid[knot]) / 2)
        areas[row] = area
