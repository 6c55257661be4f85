"""Reading the X and y of scikit-learn's interface."""

from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.covariates import code_features, learn_features
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError, some
from sojourn.survival.ties import checked_numbers, checked_outcome
from sojourn.tables.event_words import direction_of


def read_rows(
    X: Any, columns: tuple[Covariate, ...] | None = None, named: bool = True
) -> tuple[Features, bool]:
    """Code a frame by its column names, or an array by position; also return which it was.

    `columns` and `named` describe the training rows when these are new ones.
    """
    if hasattr(X, "columns") and named:
        if columns is not None:
            return code_features(X, columns), True
        # Sorted by name, so that the order of the columns changes nothing.
        return learn_features(X, sorted(map(str, X.columns))), True
    if columns is not None and named:
        raise InputError("The forest was fitted to a frame, whose columns it matches by name: pass a frame.")
    values = checked_numbers("The columns of X, unless it is a frame,", X)
    if values.ndim != 2 or (columns is not None and values.shape[1] != len(columns)):
        wanted = "n_columns" if columns is None else len(columns)
        raise InputError(f"X must have the shape (n_rows, {wanted}), not {values.shape}.")
    if np.isinf(values).any():
        rows = np.flatnonzero(np.isinf(values).any(axis=1))
        raise InputError(
            f"X is infinite at positions {some(rows)}; correct those rows or make the values NaN."
        )
    return Features(values, tuple(Covariate(f"x{index}") for index in range(values.shape[1]))), False


def read_outcome(y: Any, n_rows: int) -> tuple[Floats, Bools]:
    """Return the times and event flags of a structured array or a frame."""
    names = getattr(getattr(y, "dtype", None), "names", None) or tuple(getattr(y, "columns", ()))
    if len(names) > 2:
        raise InputError(
            f"y has the columns {some(map(repr, names), 8)}, but must hold only a time and an event. The "
            "forest cannot use a start time, a weight or a cause."
        )
    flags = [name for name in names if name == "event" or np.asarray(y[name]).dtype == bool]
    if len(names) < 2 or len(flags) != 1:
        raise InputError(
            "y must be a structured array of a boolean event and a time, or a frame with time and event."
        )
    if direction_of(str(flags[0])) < 0:
        raise InputError(
            f"By its name, {flags[0]!r} in y flags censoring. Give y a column called event instead, which is "
            "true for those who had it."
        )
    time, event = y[names[1 - names.index(flags[0])]], y[flags[0]]
    time, event, _ = checked_outcome(time, event)
    if len(time) != n_rows:
        raise InputError(f"X has {n_rows} rows and y has {len(time)}; they must match.")
    return time, event
