"""Parquet files, of which only the columns that are asked for are unpacked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sojourn import limits
from sojourn.errors import InputError, missing_extra
from sojourn.tables.labels import name_key, positions_named
from sojourn.tables.source import FileTable, LazyColumns, Source


class ParquetFile:
    """A Parquet file, with the columns and methods of a `DelimitedFile`."""

    def __init__(self, path: Path, expect: set[str]) -> None:
        self._path, self._source = path, Source()
        with self._opened() as file:
            self._n_rows, schema = file.metadata.num_rows, file.schema_arrow
        # As in a frame, pandas' index counts only where it is asked for. A range is stored as its ends.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._ranges = {
            str(each["name"]): range(each["start"], each["stop"], each["step"])
            for each in index
            if isinstance(each, dict) and each["name"] not in (None, *schema.names)
        }
        self._names = [
            name
            for name in (*schema.names, *self._ranges)
            if name_key(name) in expect or not (name in index or name in self._ranges)
        ]

    def table(self, wanted: set[str]) -> FileTable:
        """Read the columns with these `name_key`s, and any other when it is asked for."""
        cells = LazyColumns(self._read, (), self._read(positions_named(self._names, wanted)))
        return FileTable(self._names, cells, np.arange(1, self._n_rows + 1), self._source)

    def batches(self, wanted: set[str], numeric: set[str], n_rows: int) -> Iterator[FileTable]:
        """Yield so many rows at a time."""
        first, positions = 0, positions_named(self._names, wanted)
        if not self._n_rows or not self._stored(positions):
            yield self.table(wanted)
            return
        with self._opened() as file:
            for batch in file.iter_batches(n_rows, columns=self._stored(positions)):
                rows = slice(first, first + len(batch))
                cells = {at: self._cells(batch, at, rows) for at in positions}
                yield FileTable(
                    self._names, cells.__getitem__, np.arange(rows.start, rows.stop) + 1, self._source
                )
                first = rows.stop

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import pyarrow as pa
            import pyarrow.parquet as pq
        except ImportError:
            raise missing_extra("Parquet needs pyarrow", "parquet") from None
        try:
            with pq.ParquetFile(self._path, buffer_size=2**20, pre_buffer=False) as file:
                yield file
        except pa.ArrowException as error:
            if isinstance(error, MemoryError):
                raise
            raise InputError(
                f"it is damaged or is not a Parquet file ({error}). Save it again, or correct its extension."
            ) from None

    def _stored(self, positions: list[int]) -> list[str]:
        return list(dict.fromkeys(name for at in positions if (name := self._names[at]) not in self._ranges))

    def _read(self, positions: list[int]) -> dict[int, Any]:
        limits.require_room(self._n_rows, len(positions))
        with self._opened() as file:
            table = file.read(self._stored(positions))
            return {at: self._cells(table, at, slice(None)) for at in positions}

    def _cells(self, table: Any, position: int, rows: slice) -> Any:
        name = self._names[position]
        if name in self._ranges:
            span = self._ranges[name][rows]
            return np.arange(span.start, span.stop, span.step)
        copies = table.schema.get_all_field_indices(name)
        series = table.column(copies[self._names[:position].count(name) if copies[1:] else 0]).to_pandas()
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
