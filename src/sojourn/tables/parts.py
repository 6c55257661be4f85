"""Reading a table of any size in parts, each of which holds all the rows of some ids."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sojourn import limits
from sojourn.aliases import Ints, Table
from sojourn.errors import InputError
from sojourn.tables.coded_text import CodedText
from sojourn.tables.columns import Column
from sojourn.tables.formats.opening import read_batches
from sojourn.tables.labels import name_key, positions_named
from sojourn.tables.reader import Sheet, Where, open_sheet, refuse_several_endpoints, request_for
from sojourn.tables.row_filter import RowFilter
from sojourn.tables.spool import Spool

#: A part has about so many rows, or so many cells if that makes it shorter.
PART_ROWS, PART_CELLS = 200_000, 4_000_000


def judged_whole(sheet: Sheet) -> Sheet:
    """Have each question about a column settled by all its rows, as it is for a `SplitTable`."""
    if sheet.source.whole.parts is None and len(sheet) > 1:
        sheet.source.whole.parts = lambda name: [sheet[name]]
    return sheet


class SplitTable:
    """A table that is read once into a spool, and then comes back a part at a time.

    Parameters
    ----------
    spool : Spool
    table, expect, also, where, encoding
        As for `read_table`.
    numeric : list of str
        The columns that are only ever read as numbers.

    Attributes
    ----------
    first : Sheet
        The first batch of rows.
    n_parts : int
        How many parts it takes to hold the rows. With one, `first` is all of them.
    """

    def __init__(
        self,
        spool: Spool,
        table: Table,
        expect: Sequence[object],
        also: Sequence[str],
        numeric: Iterable[str],
        where: Where,
        encoding: str | None,
    ) -> None:
        names, self._request = request_for(expect, also, where, encoding)
        self._spool, self._sizes = spool, Counter[int]()
        self._part_rows = max(1, min(PART_ROWS, PART_CELLS // len(self._request.wanted)))
        if isinstance(table, str | os.PathLike):
            keys = set(map(name_key, numeric)).difference(map(name_key, where or ()))
            found = read_batches(Path(table), self._request, keys, self._part_rows)
            batches = (Sheet(each.names, each.cells, each.places, each.source, names) for each in found)
        else:
            batches = (open_sheet(table, names, self._request) for _ in range(1))
        row_filter = RowFilter(where) if where else None
        if row_filter:
            batches = (batch.take(row_filter.rows(batch.__getitem__)) for batch in batches)
        self.first, second = next(batches), next(batches, None)
        self._positions = positions_named(self.first.names, self._request.wanted)
        self._is_spooled, self.n_parts = second is not None, 1
        if second is not None:
            n_rows = sum(
                self._put("batches", batch, slice(None)) for batch in chain([self.first, second], batches)
            )
            self.n_parts = max(2, -(-n_rows // self._part_rows))
        self.first.source.whole.parts = lambda name: (batch[name] for batch in self._batches())
        if row_filter:
            row_filter.conclude(self.first.source)
        refuse_several_endpoints(self.first, self._request)

    def split(self, id: str | None, n_parts: int) -> None:
        """Deal the rows out by their id or, if there is none, in their order."""
        self.first.source.whole.is_split, n_before = True, 0
        for batch in self._batches():
            in_order = (n_before + np.arange(len(batch))) // self._part_rows
            part_of = in_order if id is None else _hashed(batch[id]) % n_parts
            for part, rows in groups(part_of):
                self._sizes[part] += self._put(part, batch, rows)
            n_before += len(batch)
        if max(self._sizes.values(), default=0) > limits.MOST_ROWS // 10:
            raise InputError(
                f"Column {id!r} has one id, or none, in very many rows. Give each person their own."
            )

    def has_rows_in(self, part: int) -> bool:
        """Say whether a part of the `split` table has any row."""
        return self._sizes[part] > 0

    def rows_in(self, parts: Iterable[int]) -> Sheet:
        """Return the rows of some parts of the `split` table."""
        pieces = [piece for part in parts for piece in self._spool.get((id(self), part))]
        if not pieces:
            return self.first.take(np.empty(0, np.int64))
        cells = {at: _joined([each[at] for _, each in pieces]) for at in self._positions}
        return self.first.alike(cells, np.concatenate([places for places, _ in pieces]))

    def _put(self, key: object, sheet: Sheet, rows: Ints | slice) -> int:
        cells = {at: sheet.cells(at)[rows] for at in self._positions}
        # Coded text would take all the batch's texts with it.
        plain = {at: np.asarray(each) if isinstance(each, CodedText) else each for at, each in cells.items()}
        self._spool.put((id(self), key), (sheet.places[rows], plain))
        return len(sheet.places[rows])

    def _batches(self) -> Iterator[Sheet]:
        if not self._is_spooled:
            yield self.first
        for places, cells in self._spool.get((id(self), "batches")):
            yield self.first.alike(cells, places)


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each key with the increasing positions that have it."""
    order = np.argsort(keys, kind="stable")
    present, starts = np.unique(keys[order], return_index=True)
    return zip(present.tolist(), np.split(order, starts[1:]), strict=False)


def _hashed(ids: Column) -> Ints:
    """Return a number for each row, the same for ids that are one id or may be one misspelt."""
    codes, keys, _ = ids.distinct
    bare = np.array([key.casefold().lstrip("0") for key in keys], object)
    return np.asarray(pd.util.hash_array(bare, categorize=False) >> 1, np.int64)[codes]


def _joined(pieces: list[Any]) -> Any:
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return np.concatenate(pieces)
    series = pd.concat(map(pd.Series, pieces))
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
