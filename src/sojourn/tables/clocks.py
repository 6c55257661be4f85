"""Several columns of numbers or dates, read as the time since each person's follow-up began."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError
from sojourn.tables.columns import Column
from sojourn.tables.dates import read_moments, years_by_order, zone_of
from sojourn.tables.numerals import is_number, read_number
from sojourn.tables.witnesses import first_rows, rows_with_codes

NUMBERS = "numbers"
_SCALES = {"number": NUMBERS, "date": "dates", "timestamp": "dates", "zoned": "timestamps with a time zone"}
#: Whole numbers in this range may be dates without separators, such as 20240331.
_EARLIEST_COMPACT, _LATEST_COMPACT = 1900_01_01, 2100_12_31


def read_on_scale(column: Column, date_order: str | None) -> tuple[str | None, Floats]:
    """Return what a column holds, in words (None if it is empty), and its moments."""
    judged = column if column.cells.dtype.kind == "M" else column.with_witnesses(_each_kind_of_moment)
    scale, moments = _read_on_scale(judged, date_order)
    return scale, moments[: len(column)]


def _each_kind_of_moment(column: Column) -> Ints:
    """Return a row for each kind of cell that bears on how the others are read."""
    if column.cells.dtype.kind != "O":
        numbers = column.cells.astype(float)
        return first_rows([_may_be_compact(numbers), ~_may_be_compact(numbers) & ~np.isnan(numbers)])
    kinds: dict[object, int] = {}
    for code, key in enumerate(column.distinct[1]):
        if is_number(key):
            kinds.setdefault(bool(_may_be_compact(np.array(read_number(key, ".")))), code)
        elif any(years := years_by_order(key)):
            kinds.setdefault((years, zone_of(key)), code)
    return rows_with_codes(column, kinds.values())


def _may_be_compact(numbers: Floats) -> Bools:
    return np.asarray(
        (numbers >= _EARLIEST_COMPACT) & (numbers <= _LATEST_COMPACT) & (numbers == np.floor(numbers))
    )


def _read_on_scale(column: Column, date_order: str | None) -> tuple[str | None, Floats]:
    kind, moments = read_moments(column, date_order)
    if kind != "number":
        return kind and _SCALES[kind], moments
    column.refuse(
        np.isin(moments, column.missing_codes()), "has a code that is labelled as missing", "Empty the cell."
    )
    column.refuse_doubtful_codes(moments)
    filled = moments[~np.isnan(moments)]
    if _may_be_compact(filled).all():
        codes, numbers = pd.factorize(np.nan_to_num(moments).astype(np.int64))
        dates = pd.to_datetime(numbers.astype(str), format="%Y%m%d", errors="coerce")[codes]
        if np.count_nonzero(dates.notna()) > len(filled) / 2:
            remedy = "Its other values are dates such as 20240331."
            column.refuse(np.asarray(dates.isna()) & ~np.isnan(moments), "has impossible dates", remedy)
            return _read_on_scale(replace(column, cells=dates.to_numpy()), date_order)
    return NUMBERS, moments


def same_moment(one: Floats, other: Floats) -> Bools:
    """Mark the times that differ only by rounding, as sums of lengths and differences of timestamps do."""
    return np.isclose(one, other, rtol=1e-9, atol=1e-10)


@dataclass(frozen=True)
class Clock:
    """Where each person's time is 0.

    Attributes
    ----------
    origin : ndarray of shape (n_people,)
    scale : str or None
        What the origins were written as. Dates are days.
    name : str or None
        The column that they came from. Without one, every origin is 0.
    date_order : str or None
    """

    origin: Floats
    scale: str | None = NUMBERS
    name: str | None = None
    date_order: str | None = None

    @classmethod
    def starting_at(cls, column: Column, date_order: str | None) -> Self:
        """Take the origins from a column with a cell for each person."""
        scale, origin = read_on_scale(column, date_order)
        column.refuse(np.isnan(origin), "has no value", "Fill in these cells.")
        return cls(origin, scale, column.name, date_order)

    def read(self, column: Column, people: Ints | slice = slice(None)) -> Floats:
        """Return the time from these people's origins to their cells, with NaN for an empty one."""
        scale, moments = read_on_scale(column, self.date_order)
        if scale not in (None, self.scale) and self.name is None:
            raise InputError(
                f"Column {column.name!r} holds {scale}, but nothing says on which date follow-up began. Name "
                "the columns of dates in start and stop, in place of time."
            )
        if scale not in (None, self.scale):
            raise InputError(
                f"Column {column.name!r} holds {scale}, but {self.name!r} holds {self.scale}. Write both in "
                "the same way."
            )
        return np.asarray(moments - self.origin[people])

    def read_filled(self, column: Column, people: Ints | slice = slice(None)) -> Floats:
        """Do as `read`, and refuse an empty cell."""
        times = self.read(column, people)
        column.refuse(np.isnan(times), "has no value", "Fill in these cells.")
        return times
