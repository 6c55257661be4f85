"""The one reader of tables: any frame or file becomes named columns."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sojourn import limits
from sojourn.aliases import Ints, Label, Table
from sojourn.errors import InputError, some, warn
from sojourn.tables.coded_text import CodedText
from sojourn.tables.columns import Column
from sojourn.tables.formats.opening import Request, read_file
from sojourn.tables.labels import name_key
from sojourn.tables.row_filter import RowFilter
from sojourn.tables.source import NO_CODEBOOK, Source
from sojourn.tables.witnesses import first_values

#: For each column, the value or the values of the rows to keep.
Where: TypeAlias = Mapping[str, Label | Sequence[Label | None] | None] | None

#: CDISC's analysis files stack several endpoints, which these columns tell apart.
_ENDPOINT_NAMES = ("PARAMCD", "PARAM", "PARAMN")
_ENDPOINT_VALUES = ("AVAL", "CNSR")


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
        self._columns: dict[int, Column] = {}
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
        copies = (pd.Series(np.asarray(self._cells(at))) for at in positions)
        if positions[1:] and not all(map(next(copies).equals, copies)):
            raise InputError(
                f"The table has {len(positions)} different columns called {name!r}. Rename all but one."
            )
        return positions[0]

    def __getitem__(self, name: object) -> Column:
        position = self.position(name)
        if position not in self._columns:  # each stage may ask again
            self._columns[position] = self._column(position)
        return replace(self._columns[position])  # so that what is worked out from its cells is not kept

    def _column(self, position: int) -> Column:
        cells, categories, ordered = self._cells(position), None, False
        codebook = self.source.codebooks.get(position, NO_CODEBOOK)
        if codebook.fault:
            raise InputError(f"Column {self.names[position]!r} {codebook.fault}")
        zoned = isinstance(cells.dtype, pd.DatetimeTZDtype)
        if isinstance(cells, pd.Categorical):
            categories, ordered = tuple(cells.categories), bool(cells.ordered)
            cells = np.array([*categories, None], object)[cells.codes]
        elif zoned:
            cells = cells.tz_convert(None).to_numpy()
        elif not isinstance(cells, np.ndarray | CodedText):
            plain = cells.dtype.kind == "f" or (cells.dtype.kind in "iub" and not cells.isna().any())
            cells = cells.to_numpy() if plain else cells.to_numpy(object, na_value=None)
        cells = cells if self._kept is None else cells[self._kept]
        return Column(
            self.names[position], cells, self.places, self.source, categories, ordered, zoned, codebook
        )

    def where(self, conditions: Mapping[str, object]) -> "Sheet":
        """Return the rows that have one of the given values in each of the given columns."""
        row_filter = RowFilter(conditions)
        kept = self.take(row_filter.rows(self.__getitem__))
        row_filter.conclude(self.source)
        return kept

    def cells(self, position: int) -> Any:
        """Return a column's cells as the table holds them."""
        cells = self._cells(position)
        return cells if self._kept is None else cells[self._kept]

    def alike(self, cells: Mapping[int, Any], places: Ints) -> "Sheet":
        """Return other rows of the same table, given their `cells`."""
        other = copy(self)
        other._cells, other.places, other._kept, other._columns = cells.__getitem__, places, None, {}
        return other

    def take(self, rows: Ints) -> "Sheet":
        """Return the rows at these positions."""
        kept = copy(self)
        kept.places, kept._columns = self.places[rows], {}
        kept._kept = rows if self._kept is None else self._kept[rows]
        return kept


def _pools_endpoints(asked: set[str]) -> bool:
    """Say whether a CDISC file's values are asked for without the column that says of which endpoint."""
    names, values = (map(name_key, each) for each in (_ENDPOINT_NAMES, _ENDPOINT_VALUES))
    return asked.isdisjoint(names) and not asked.isdisjoint(values)


def refuse_several_endpoints(sheet: Sheet, request: Request) -> None:
    """Refuse to pool the endpoints of a CDISC file, in which each patient has a row for each."""
    if not _pools_endpoints(request.expect):
        return
    name = next((name for name in _ENDPOINT_NAMES if name in sheet), None)
    if name is not None and len(endpoints := sheet[name].with_witnesses(first_values).labels()[1]) > 1:
        raise InputError(
            f"The table holds several endpoints: its {name} is {some(map(repr, endpoints))}. Choose one with "
            f"where, as in where={{{name!r}: {endpoints[0]!r}}} or --where {name}={endpoints[0]}."
        )


def request_for(
    expect: Sequence[object], also: Sequence[str], where: Where, encoding: str | None
) -> tuple[list[object], Request]:
    """Check the arguments of `read_table`. Return all the names to expect, and what to ask of a file."""
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f'where gives a value for each column, as in {{"PARAMCD": "OS"}}, not {where!r}.')
    names = [name for name in (*expect, *(where or ())) if name is not None]
    if lists := [name for name in names if isinstance(name, list)]:
        raise InputError(f"Name one column, not the list {lists[0]!r}. To cross columns, join them in one.")
    keys = {name_key(str(name)) for name in names}
    optional = (*also, *_ENDPOINT_NAMES) if _pools_endpoints(keys) else also
    return names, Request(keys, keys and keys.union(map(name_key, optional)), encoding)


def read_table(
    table: Table,
    expect: Sequence[object] = (),
    *,
    also: Sequence[str] = (),
    where: Where = None,
    encoding: str | None = None,
) -> Sheet:
    """Read a frame or a file.

    Parameters
    ----------
    table : frame or path
        A pandas or polars frame, or a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file. A worksheet
        can be named after the path, as in ``trial.xlsx#Visits``.
    expect : list of str
        Names of columns that will be asked for. They help to find the header row and the worksheet.
    also : list of str
        Columns that will be asked for if they are there. To ask for one that is in neither list costs
        another pass over a file.
    where : mapping, optional
        Keep only the rows with this value, or one of these values, in each of these columns.
    encoding : str, optional
        The encoding of a file's text, unless it is UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Sheet
        Its `notes` say which rows were skipped.
    """
    names, request = request_for(expect, also, where, encoding)
    if isinstance(table, Sheet):
        return table.where(where) if where else table
    sheet = open_sheet(table, names, request)
    sheet = sheet.where(where) if where else sheet
    refuse_several_endpoints(sheet, request)
    return sheet


def open_sheet(table: Table, expect: Sequence[object], request: Request) -> Sheet:
    """Return all the rows of a frame or a file."""
    if isinstance(table, str | os.PathLike):
        found = read_file(Path(table), request)
        return Sheet(found.names, found.cells, found.places, found.source, expect)
    if isinstance(table, pd.DataFrame):
        return _pandas_sheet(table, expect)
    import narwhals as nw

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


def _other_cells(frame: Any, position: int) -> Any:
    import narwhals as nw

    series = frame[:, position]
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
