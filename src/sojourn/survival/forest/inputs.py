"""Reading the X and y of scikit-learn's interface."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from sojourn.aliases import Bools, Floats
from sojourn.data.covariates import code_features, learn_features
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError, some, warn
from sojourn.survival.ties import checked_numbers, checked_outcome
from sojourn.tables.event_words import direction_of

OUTCOME_FORMS = "y must be a structured array of a boolean event and a time, or a frame with time and event."


class ArrayError(InputError, TypeError):
    """An X that is no table of numbers, for which scikit-learn expects a ValueError or a TypeError."""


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
    values = _read_array(X, least_rows=int(columns is None))
    if columns is not None and values.shape[1] != len(columns):
        raise InputError(
            f"X has {values.shape[1]} features, but SurvivalForest is expecting {len(columns)} features as "
            f"input. Give it the shape (n_rows, {len(columns)})."
        )
    if np.isinf(values).any():
        rows = np.flatnonzero(np.isinf(values).any(axis=1))
        raise InputError(
            f"X is infinite at positions {some(rows)}; correct those rows or make the values NaN."
        )
    return Features(values, tuple(Covariate(f"x{index}") for index in range(values.shape[1]))), False


def _read_array(X: Any, least_rows: int) -> Floats:
    try:
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows)
        return checked_numbers("The columns of X, unless it is a frame,", array)
    except (TypeError, ValueError) as error:
        raise ArrayError(str(error)) from None


def read_outcome(y: Any, n_rows: int) -> tuple[Floats, Bools]:
    """Return the times and event flags of a structured array, a frame, or a plain array of event times."""
    if y is None:
        raise InputError(f"SurvivalForest requires y to be passed, but the target y is None. {OUTCOME_FORMS}")
    names = _field_names(y) or tuple(getattr(y, "columns", ()))
    time, event = _named_outcome(y, names) if names else _uncensored_outcome(y)
    if len(time) != n_rows:
        raise InputError(f"X has {n_rows} rows and y has {len(time)}; they must match.")
    return time, event


def _field_names(array: Any) -> tuple[str, ...]:
    return getattr(getattr(array, "dtype", None), "names", None) or ()


def _is_field(array: Any) -> bool:
    """Say whether an array is a view of one field of a structured array."""
    base = getattr(array, "base", None)
    return base is not None and (bool(_field_names(base)) or _is_field(base))


def _uncensored_outcome(y: Any) -> tuple[Floats, Bools]:
    """Read scikit-learn's usual target as times that all end in the event, as R's Surv(time) does."""
    # Whoever cuts one column from a table has most likely left the events behind.
    if hasattr(y, "name") or _is_field(y) or np.asarray(y).ndim != 1:
        raise InputError(OUTCOME_FORMS)
    time, event, _ = checked_outcome(y, np.ones(np.asarray(y).shape, bool))
    if len(time) > 1 and np.isin(time, (0, 1)).all():
        raise InputError(f"y holds only 0 and 1, which are event flags and not times. {OUTCOME_FORMS}")
    warn(f"y holds times alone, so every row is taken to have had the event. With censoring, {OUTCOME_FORMS}")
    return time, event


def _named_outcome(y: Any, names: tuple[str, ...]) -> tuple[Floats, Bools]:
    if len(names) > 2:
        raise InputError(
            f"y has the columns {some(map(repr, names), 8)}, but must hold only a time and an event. The "
            "forest cannot use a start time, a weight or a cause."
        )
    flags = [name for name in names if name == "event" or np.asarray(y[name]).dtype == bool]
    if len(names) < 2 or len(flags) != 1:
        raise InputError(OUTCOME_FORMS)
    if direction_of(str(flags[0])) < 0:
        raise InputError(
            f"By its name, {flags[0]!r} in y flags censoring. Give y a column called event instead, which is "
            "true for those who had it."
        )
    time, event = y[names[1 - names.index(flags[0])]], y[flags[0]]
    return checked_outcome(time, event)[:2]
