"""Picking the few cells of a column that settle how all of it is read. See `Column.with_witnesses`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from sojourn.aliases import Bools, Ints
from sojourn.tables import numerals

if TYPE_CHECKING:
    from sojourn.tables.columns import Column

#: More values than a message lists.
_SEVERAL = 13


def first_rows(kinds: Iterable[Bools]) -> Ints:
    """Return the first row of each kind that occurs."""
    return np.array([marks.argmax() for marks in kinds if marks.any()], np.int64)


def rows_with_codes(column: "Column", codes: Iterable[int]) -> Ints:
    """Return a row for each of some `distinct` values."""
    row_of = np.zeros(len(column.distinct[1]), np.int64)
    row_of[column.distinct[0]] = np.arange(len(column))
    return row_of[list(codes)]


def first_values(column: "Column") -> Ints:
    """Pick the first few different values."""
    return rows_with_codes(column, range(min(len(column.distinct[1]), _SEVERAL)))


def of_precision(column: "Column") -> Ints:
    """Pick what `numerals.was_single` looks for."""
    if column.cells.dtype.kind != "f":
        return np.arange(min(len(column), 1))
    numbers = column.cells
    nearly_full = numerals.need_more_bits(numbers, numerals.NEARLY_SINGLE_BITS) & (
        numbers > np.floor(numbers)
    )
    return first_rows([numerals.need_more_bits(numbers, numerals.SINGLE_BITS), nearly_full])


def of_decimal_mark(column: "Column") -> Ints:
    """Pick a cell that shows each decimal mark, and the greatest of each kind that leaves it in doubt."""
    _, keys, values = column.distinct
    picked: dict[object, tuple[float, int]] = {}
    for code, key in enumerate(keys):
        if isinstance(values[code], float):
            continue
        if key.isascii() and key.isdigit():
            kind, size = "whole", float(key)
        elif numerals.EITHER_WAY.fullmatch(key):
            kind, size = f"{key[-4]} {key.endswith('0')}", abs(float(key.replace(",", ".")))
        else:
            kind, size = "".join(numerals.decimal_marks([key])), 0
        if kind and (kind not in picked or size > picked[kind][0]):
            picked[kind] = size, code
    return rows_with_codes(column, [code for _, code in picked.values()])
