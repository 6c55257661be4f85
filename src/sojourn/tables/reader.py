"""The one reader of tables: any frame or file becomes named columns."""

import difflib
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from sojourn import limits
from sojourn.aliases import Ints, Table
from sojourn.errors import InputError, SojournWarning, some
from sojourn.tables.columns import Column, Source
from sojourn.tables.formats.margins import name_key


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
        warnings.warn(text, SojournWarning, stacklevel=2)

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
        return Column(self.names[position], cells, self.places, self.source, categories, ordered, zoned)


def read_table(table: Table, expect: Sequence[object] = ()) -> Sheet:
    """Read a frame or a file.

    Parameters
    ----------
    table : frame or path
        A pandas or polars frame, or a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file. A worksheet
        can be named after the path, as in ``trial.xlsx#Visits``.
    expect : list of str
        Names of columns that will be asked for. They help to find the header row and the worksheet.

    Returns
    -------
    Sheet
        Its `notes` say which rows were skipped.
    """
    if isinstance(table, Sheet):
        return table
    if isinstance(table, str | os.PathLike):
        from sojourn.tables.formats.opening import read_file  # its libraries are not needed for a frame

        grid = read_file(Path(table), {name_key(str(name)) for name in expect if name is not None})
        if not isinstance(grid, pd.DataFrame):
            return Sheet(grid.names, grid.columns.__getitem__, grid.places, grid.source, expect)
        table = grid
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
    row = frame.to_numpy(object)[0] if len(frame) == 1 else None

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
