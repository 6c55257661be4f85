"""When two times count as the same, and how a step function is read at such times."""

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some
from sojourn.tables.event_words import direction_of
from sojourn.tables.numerals import widened

#: Times that differ by less than this share of their size are tied, such as 0.1 + 0.2 and 0.3.
TIME_TOLERANCE = 1e-9


def distinct_times(time: Floats) -> tuple[Floats, Ints]:
    """Return the increasing distinct times, and each row's position among them."""
    order = np.argsort(time)
    ordered = time[order]
    first = np.ones(len(time), bool)
    first[1:] = ordered[:-1] < ordered[1:] * (1 - TIME_TOLERANCE)
    position = np.empty(len(time), np.int64)
    position[order] = np.cumsum(first) - 1
    return ordered[first], position


def reaches(time: Floats | float, limit: Floats | float) -> Bools:
    """Mark the times that are at or past a limit, up to rounding."""
    return np.greater_equal(time, limit * (1 - TIME_TOLERANCE))


def jumps_passed(jumps: Floats, times: ArrayLike, left: bool = False) -> Ints:
    """Count the increasing jumps at or before each time, or strictly before it for a left limit."""
    moved = checked_numbers("Times", times) * (1 - TIME_TOLERANCE if left else 1 + TIME_TOLERANCE)
    return np.searchsorted(jumps, moved, side="left" if left else "right")


def read_steps(jumps: Floats, values: Floats, times: ArrayLike, start: float, left: bool = False) -> Floats:
    """Read a right-continuous step function that equals `start` before its first jump."""
    return np.concatenate([[start], values])[jumps_passed(jumps, times, left)]


def checked_numbers(what: str, values: ArrayLike) -> Floats:
    """Return values as numbers, refusing those that numpy would turn into counts of nanoseconds."""
    if (
        getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M")
        or np.asarray(values).dtype.kind in "mM"
    ):
        raise InputError(
            f"{what} are dates or timedeltas, which name no unit. Pass numbers: for a duration in days, "
            "divide it by np.timedelta64(1, 'D')."
        )
    try:
        return widened(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be plain numbers ({error}).") from None


def checked_outcome(
    time: ArrayLike, event: ArrayLike, weights: ArrayLike | None = None
) -> tuple[Floats, Bools, Floats]:
    """Return times, events and weights as arrays, refusing values that no estimator can use."""
    times, events = checked_numbers("Times", time), np.asarray(event)
    mass = np.ones(times.shape) if weights is None else checked_numbers("Weights", weights)
    name = getattr(event, "name", None)
    # A comparison such as CNSR == 0 keeps the column's name, and says which way it is meant.
    if (
        isinstance(name, str)
        and direction_of(name) < 0
        and (events.dtype != bool or "censored" in name.lower())
    ):
        raise InputError(
            f"By its name, the column {name!r} flags censoring, but here 1 or true must mean the event. Pass "
            "(column == 0).to_numpy() if 0 is the event, or column.to_numpy() if 1 is."
        )
    events = events if events.dtype.kind in "biu" else checked_numbers("Events", event)
    if times.ndim != 1 or not len(times) or not times.shape == events.shape == mass.shape:
        raise InputError("Times, events and weights need one value for each row, and at least one row.")
    for name, values in (("Times", times), ("Weights", mass)):
        if not (values.min() >= 0 and values.max() < np.inf):
            rows = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
            raise InputError(f"{name} must be finite and not negative; correct positions {some(rows)}.")
    if events.dtype != bool and len(rows := np.flatnonzero((events != 0) & (events != 1))):
        raise InputError(f"Events must be 0 or 1, or true or false; recode positions {some(rows)}.")
    if not mass.any():
        raise InputError("Every weight is 0; give some row a positive weight.")
    return times, events.astype(bool, copy=False), mass


def are_counts(weights: Floats) -> bool:
    """Say whether weights are whole numbers, and so stand for that many rows, as R's survival takes them."""
    return bool((weights == np.floor(weights)).all())
