"""Setting aside the rows of a batch that would be refused, so that the others can be applied."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Ints, Table
from sojourn.errors import InputError, warn
from sojourn.experiments.results import WHO, RowError
from sojourn.storage.atomic import replacing, require_replaceable
from sojourn.tables.columns import Column
from sojourn.tables.formats.opening import split_sheet
from sojourn.tables.reader import Sheet
from sojourn.tables.safe_csv import csv_bytes

Result = TypeVar("Result")


def sift(
    ids: Sequence[str], places: Ints, attempt: Callable[[Ints], Result]
) -> tuple[Result, dict[int, str]]:
    """Repeat an attempt without the rows that it refuses. Return its result, and their reasons.

    What is wrong with the batch as a whole is still raised.
    """
    reasons: dict[int, str] = {}
    rows, names = np.arange(len(ids)), np.array(ids, object)
    while True:
        try:
            return attempt(rows), dict(sorted(reasons.items()))
        except RowError as error:
            bad = pd.Series(names[rows]).isin(error.people).to_numpy() | np.isin(places[rows], error.places)
            if not bad.any():
                raise
            reasons |= {row: error.reason.replace(WHO, repr(ids[row])) for row in rows[bad].tolist()}
            rows = rows[~bad]


def require_rejects(rejects: str | os.PathLike[str] | None, table: Table) -> None:
    """Refuse, before anything is applied, a file of rejects that cannot be written or is the table itself."""
    if rejects is None:
        return
    if not isinstance(rejects, str | os.PathLike):
        raise InputError(f"rejects must be the path of a CSV file to write, not {rejects!r}.")
    require_replaceable(rejects)
    if isinstance(table, str | os.PathLike) and Path(rejects).exists():
        source = split_sheet(Path(table))[0]
        if source.exists() and source.samefile(rejects):
            raise InputError(f"{rejects} is the table itself, which would be lost. Choose another name.")


def sift_table(
    sheet: Sheet, id: str, rejects: str | os.PathLike[str] | None, attempt: Callable[[Sheet], Result]
) -> tuple[Result, tuple[tuple[str, str], ...]]:
    """Apply a table whole or, given `rejects`, write there the rows that are refused, and apply the rest.

    Also returns the id and the reason of each such row.
    """
    if rejects is None:
        return attempt(sheet), ()
    codes, keys, _ = sheet[id].distinct
    ids = [keys[code] for code in codes]
    result, reasons = sift(ids, sheet.places, lambda rows: attempt(_SomeRows(sheet, rows)))
    rows, columns = np.array(list(reasons), np.int64), {}
    for name in filter(None, sheet.names):
        with suppress(InputError):  # a column that cannot be read, and that nothing needed
            column = sheet[name][rows].spelt()
            cells = np.asarray(column.cells)
            columns[name] = pd.to_datetime(cells, utc=True) if column.zoned else cells
    table = pd.DataFrame(columns).drop(columns=["rejected_row", "reason_rejected"], errors="ignore")
    table = table.assign(rejected_row=sheet.places[rows], reason_rejected=list(reasons.values()))
    with replacing(rejects, private=True) as file:
        file.write(csv_bytes(table))
    if reasons:
        warn(
            f"{len(reasons):,} of {len(sheet):,} rows cannot be used. They are in "
            f"{rejects}, with the reasons."
        )
    return result, tuple((ids[row], reason) for row, reason in reasons.items())


class _SomeRows(Sheet):
    """Some rows of a table, whose columns say which rows they refuse."""

    def __init__(self, whole: Sheet, rows: Ints) -> None:
        vars(self).update(vars(whole))
        self._whole, self._rows, self.places = whole, rows, whole.places[rows]

    def __getitem__(self, name: object) -> Column:
        return _TellingColumn.of(self._whole[name][self._rows])


class _TellingColumn(Column):
    @classmethod
    def of(cls, column: Column) -> Column:
        return cls(*(getattr(column, field.name) for field in fields(column)))

    def __getitem__(self, rows: Ints | Bools | slice) -> Column:
        return self.of(super().__getitem__(rows))

    def refuse(self, bad: Bools, problem: str, remedy: str) -> None:
        try:
            super().refuse(bad, problem, remedy)
        except InputError as error:
            if "told apart" in problem:  # the order of day and month is a question about the whole file
                raise
            reason = f"Column {self.name!r} {problem.rstrip(',')}. {remedy}"
            raise RowError(str(error), reason, places=self.places[bad].tolist()) from None
