"""The one reader of tables: any frame or file becomes named columns."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd

from sojourn import limits
from sojourn.aliases import Bools, Ints, Label, Table
from sojourn.errors import InputError, some, warn
from sojourn.tables import numerals
from sojourn.tables.columns import Codebook, Column, Source
from sojourn.tables.formats.margins import name_key
from sojourn.tables.labels import folded, several, spelling

#: For each column, the value or the values of the rows to keep.
Where: TypeAlias = Mapping[str, Label | Sequence[Label | None] | None] | None

#: CDISC's analysis files stack several endpoints, which these columns tell apart.
_ENDPOINT_NAMES = ("PARAMCD", "PARAM", "PARAMN")
_ENDPOINT_VALUES = ("AVAL", "CNSR")
_NO_CODEBOOK = Codebook()


class Sheet:
    """The columns of a table, found by name whatever its letter case and spacing.

    Attributes
    ----------
    names : tuple of str
    places : ndarray
        The number of each row as the user sees it, from 1.
    source : Source
    """

    def __init__(
        self,
        names: Iterable[object],
        cells: Callable[[int], Any],
        places: Ints,
        source: Source,
        expect: Sequence[object],
    ) -> None:
        self.names = tuple(str(name).strip() for name in names)
        self.places, self.source, self._cells, self._expect = places, source, cells, set(expect)
        self._kept: Ints | None = None
        self._exact: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._exact.setdefault(name, []).append(position)
        if len(self.names) > limits.MOST_COLUMNS:
            raise InputError(
                f"The table has {len(self.names):,} columns; the limit is {limits.MOST_COLUMNS:,}. "
                "Keep only the columns that are needed."
            )

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, name: object) -> bool:
        return bool(self._positions(name))

    @property
    def notes(self) -> list[str]:
        """What has been skipped or reinterpreted so far."""
        return self.source.notes

    def warn(self, text: str) -> None:
        """Note something that may change a result, and warn of it too."""
        self.source.note(text)
        warn(text)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        loose: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            loose.setdefault(name_key(name), []).append(position)
        return loose

    def _positions(self, name: object) -> list[int]:
        if exact := self._exact.get(str(name).strip()):
            return exact
        loose = self._loose.get(name_key(str(name)), [])
        # An absent time T1 is not the covariate t1.
        return [at for at in loose if not {name, self.names[at]} <= self._expect]

    def position(self, name: object) -> int:
        """Return where a column stands, and refuse a name that fits none, or several that differ."""
        positions = self._positions(name)
        if not positions:
            close = difflib.get_close_matches(str(name), self.names, 1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            known = some((repr(name[:40]) for name in self.names), 30)
            raise InputError(f"The table has no column {name!r}. {hint}Its columns are {known}.")
        if any(
            not pd.Series(self._cells(positions[0])).equals(pd.Series(self._cells(at)))
            for at in positions[1:]
        ):
            raise InputError(
                f"The table has {len(positions)} different columns called {name!r}. Rename all but one."
            )
        return positions[0]

    def __getitem__(self, name: object) -> Column:
        position = self.position(name)
        codebook = self.source.codebooks.get(position, _NO_CODEBOOK)
        if codebook.fault:
            raise InputError(f"Column {self.names[position]!r} {codebook.fault}")
        cells, categories, ordered = self._cells(position), None, False
        zoned = isinstance(cells.dtype, pd.DatetimeTZDtype)
        if isinstance(cells, pd.Categorical):
            categories, ordered = tuple(cells.categories), bool(cells.ordered)
            cells = np.array([*categories, None], object)[cells.codes]
        elif zoned:
            cells = cells.tz_convert(None).to_numpy()
        elif not isinstance(cells, np.ndarray):
            plain = cells.dtype.kind == "f" or (cells.dtype.kind in "iub" and not cells.isna().any())
            cells = cells.to_numpy() if plain else cells.to_numpy(object, na_value=None)
        cells = cells if self._kept is None else cells[self._kept]
        return Column(
            self.names[position], cells, self.places, self.source, categories, ordered, zoned, codebook
        )

    def where(self, conditions: Mapping[str, object]) -> "Sheet":
        """Return the rows that have one of the given values in each of the given columns."""
        keep = np.ones(len(self), bool)
        wanted = {name: list(map(spelling, several(values) or [None])) for name, values in conditions.items()}
        for name, texts in wanted.items():
            keep &= _rows_with(self[name], texts)
        said = " and ".join(
            f"{name} is {' or '.join(text or 'empty' for text in texts)}" for name, texts in wanted.items()
        )
        if len(self) and not keep.any():
            raise InputError(f"There is no row in which {said}. Correct where.")
        self.source.note(f"Kept the {keep.sum():,} of {len(self):,} rows in which {said}.")
        return self.take(np.flatnonzero(keep))

    def take(self, rows: Ints) -> "Sheet":
        """Return the rows at these positions."""
        kept = copy(self)
        kept.places = self.places[rows]
        kept._kept = rows if self._kept is None else self._kept[rows]
        return kept


def _rows_with(column: Column, wanted: list[str]) -> Bools:
    """Mark the rows with one of these values. One that no row has is refused, since it may be mistyped."""
    codes, keys, _ = column.distinct
    shown = some((repr(column.codebook.value_labels.get(key, key)) for key in keys), 12)
    only_case_differs = len({folded(key) for key in keys if key}) == 1
    found = np.zeros(len(keys), bool)
    for value in wanted:
        alike = column.keys_among([value]) if value else numerals.missing(keys, numerals.MISSING)
        if value in keys and column.categories is not None:
            alike = np.equal(keys, value)
        if len(keys) and not alike.any():
            raise InputError(f"where asks for {value!r} in column {column.name!r}, which has only {shown}.")
        found |= alike
    if only_case_differs and found.sum() > len(wanted):
        raise InputError(
            f"Only letter case tells apart the values {shown} of column {column.name!r}. List each spelling "
            "in where or, if they differ in meaning, pass a frame in which the column is categorical."
        )
    return found[codes]


def _refuse_several_endpoints(sheet: Sheet, asked: set[str]) -> None:
    """Refuse to pool the endpoints of a CDISC file, in which each patient has a row for each."""
    if asked.isdisjoint(map(name_key, _ENDPOINT_VALUES)) or not asked.isdisjoint(
        map(name_key, _ENDPOINT_NAMES)
    ):
        return
    name = next((name for name in _ENDPOINT_NAMES if name in sheet), None)
    if name is not None and len(endpoints := sheet[name].labels()[1]) > 1:
        raise InputError(
            f"The table holds several endpoints: its {name} is {some(map(repr, endpoints))}. Choose one with "
            f"where, as in where={{{name!r}: {endpoints[0]!r}}} or --where {name}={endpoints[0]}."
        )


def read_table(
    table: Table, expect: Sequence[object] = (), *, where: Where = None, encoding: str | None = None
) -> Sheet:
    """Read a frame or a file.

    Parameters
    ----------
    table : frame or path
        A pandas or polars frame, or a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file. A worksheet
        can be named after the path, as in ``trial.xlsx#Visits``.
    expect : list of str
        Names of columns that will be asked for. They help to find the header row and the worksheet.
    where : mapping, optional
        Keep only the rows with this value, or one of these values, in each of these columns.
    encoding : str, optional
        The encoding of a file's text, unless it is UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Sheet
        Its `notes` say which rows were skipped.
    """
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f'where gives a value for each column, as in {{"PARAMCD": "OS"}}, not {where!r}.')
    if isinstance(table, Sheet):
        return table.where(where) if where else table
    expect = [name for name in (*expect, *(where or ())) if name is not None]
    if lists := [name for name in expect if isinstance(name, list)]:
        raise InputError(f"Name one column, not the list {lists[0]!r}. To cross columns, join them in one.")
    sheet = _open(table, expect, encoding)
    sheet = sheet.where(where) if where else sheet
    _refuse_several_endpoints(sheet, {name_key(str(name)) for name in expect})
    return sheet


def _open(table: Table, expect: Sequence[object], encoding: str | None) -> Sheet:
    if isinstance(table, str | os.PathLike):
        from sojourn.tables.formats.opening import read_file  # its libraries are not needed for a frame

        found = read_file(Path(table), {name_key(str(name)) for name in expect}, encoding)
        if not isinstance(found, pd.DataFrame):
            return Sheet(found.names, found.columns.__getitem__, found.places, found.source, expect)
        table = found
    if isinstance(table, pd.DataFrame):
        return _pandas_sheet(table, expect)
    other = nw.from_native(table, pass_through=True)
    other = other.collect() if isinstance(other, nw.LazyFrame) else other
    if not isinstance(other, nw.DataFrame):
        raise InputError(
            f"A table is a pandas or polars frame or the path of a file, not {type(table).__name__}."
        )
    return Sheet(other.columns, partial(_other_cells, other), np.arange(1, len(other) + 1), Source(), expect)


def _pandas_sheet(frame: pd.DataFrame, expect: Sequence[object]) -> Sheet:
    # An index counts as a column only where it is asked for, so it never becomes a covariate unasked.
    if asked := [name for name in frame.index.names if name and name in expect and name not in frame.columns]:
        frame = frame.reset_index(asked)
    names = frame.columns.tolist()
    # Taking a column from a frame costs far more than reading one cell, so a lone row is taken whole.
    is_plain_row = len(frame) == 1 and pd.CategoricalDtype not in map(type, frame.dtypes.to_numpy())
    row = frame.to_numpy(object)[0] if is_plain_row else None

    def cells(position: int) -> Any:
        if row is not None and isinstance(cell := row[position], int | float | str):
            return np.array([cell], object if isinstance(cell, str) else None)
        series = frame[names[position]] if frame.columns.is_unique else frame.iloc[:, position]
        return series.values if isinstance(series.dtype, np.dtype) else series.array

    return Sheet(names, cells, np.arange(1, len(frame) + 1), Source(), expect)


def _other_cells(frame: nw.DataFrame[Any], position: int) -> Any:
    series = frame.get_column(frame.columns[position])
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        return pd.Categorical(series.to_numpy())
    if (
        series.dtype.is_float()
        or series.dtype == nw.String
        or (series.dtype.is_integer() and not series.null_count())
    ):
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))
