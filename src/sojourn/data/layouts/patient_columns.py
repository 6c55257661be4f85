"""The optional columns with one value for each patient: the sampling design, late entry and the calendar."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Floats, Ints
from sojourn.data.layouts.entrants import Entrants
from sojourn.data.layouts.options import ReadingOptions
from sojourn.data.schema import Layout
from sojourn.tables.clocks import Clock, same_moment
from sojourn.tables.columns import Column
from sojourn.tables.dates import read_moments
from sojourn.tables.labels import folded
from sojourn.tables.reader import Sheet

Values = TypeVar("Values", bound=NDArray[Any])


def read_patient_columns(
    sheet: Sheet, layout: Layout, options: ReadingOptions, entrants: Entrants, clock: Clock, total: Floats
) -> dict[str, Any]:
    """Return these fields of `Trajectories`, with None for those that are not named."""

    def read(name: str | None, how: Callable[[Column], Values]) -> Values | None:
        return None if name is None else how(_constant(sheet[name], entrants))

    def from_first_row(name: str | None, how: Callable[[Column], Values]) -> Values | None:
        return None if name is None else how(sheet[name][entrants.rows[0]])

    return {
        "weights": read(layout.weights, _weights),
        "clusters": read(layout.clustered_by, read_clusters),
        "at_risk_from": read(layout.at_risk_from, lambda column: _late_entry(column, clock, total)),
        "entry": from_first_row(options.entry, lambda column: _entry(column, layout.date_order)),
        "follow_up": from_first_row(options.follow_up, lambda column: _follow_up(column, total)),
    }


def _constant(column: Column, entrants: Entrants) -> Column:
    """Return the cell of each patient's first row, and refuse a later row that holds something else."""
    if len(entrants.rows) > 1:
        is_numeric = column.cells.dtype.kind in "iuf"
        codes, filled = column.cells if is_numeric else column.distinct[0], ~column.empty()
        for patients, rows in zip(entrants.patients[1:], entrants.rows[1:], strict=True):
            differs = filled[rows] & (codes[rows] != codes[entrants.rows[0][patients]])
            column[rows].refuse(
                differs, "differs from the patient's first row", "Give each patient one value."
            )
    return column[entrants.rows[0]]


def _weights(column: Column) -> Floats:
    weights = column.numbers(required=True)
    remedy = "A sampling weight is above 0. Leave out patients who were not sampled."
    column.refuse(weights <= 0, "has weights of 0 or less", remedy)
    return weights


def read_clusters(column: Column) -> Ints:
    """Return a code for each cell's cluster. Names, unlike ids with digits, match whatever their case."""
    codes, ids = column.ids()
    if ids.dtype.kind == "O":
        merged, ids = pd.factorize(
            np.array([name if re.search("[0-9]", name) else folded(name) for name in ids], object)
        )
        codes = merged[codes]
    column.refuse(np.full(len(codes), len(ids) < 2), "has one cluster", "Robust errors need many.")
    return codes


def _late_entry(column: Column, clock: Clock, total: Floats) -> Floats:
    entry = clock.read_filled(column)
    at_the_end = same_moment(entry, total)
    remedy = (
        "Give the time at which the patient came under observation, on the same clock as the other times."
    )
    column.refuse((entry > total) & ~at_the_end, "is after the end of the patient's follow-up", remedy)
    column.refuse(
        np.full(len(entry), (entry <= 0).all() and clock.name is not None),
        "is never after the first start",
        "Follow-up counts from each patient's first start. To count from 0, as on the scale of age, name "
        "the end in time, without start and stop.",
    )
    return np.where(at_the_end, total, np.maximum(entry, 0))


def _entry(column: Column, date_order: str | None) -> Floats:
    entry = read_moments(column, date_order)[1]
    column.refuse(np.isnan(entry), "has no value", "Fill in these cells.")
    return entry


def _follow_up(column: Column, total: Floats) -> Floats:
    follow_up = column.times()
    remedy = "Give the time from entry to the close of the data, in the unit of the times."
    column.refuse(total > follow_up * (1 + 1e-9), "is shorter than the patient's time in the study", remedy)
    return np.maximum(follow_up, total)  # a sum of stages may be longer by rounding
