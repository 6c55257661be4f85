"""Opening a file of any supported format with the library made for it."""

import csv
import importlib
import io
import lzma
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sojourn import limits
from sojourn.errors import InputError
from sojourn.tables.formats.delimited.file import DelimitedFile
from sojourn.tables.formats.parquet import ParquetFile
from sojourn.tables.source import FileTable

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_STATISTICAL = {
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
}
#: The modules of the standard library that unpack a text as it is read.
_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
#: Text is checked in pieces that stay in the processor's cache until pandas has parsed them.
_PIECE_BYTES = 2**19
_LONGEST_WORD = 1000


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Return the file and the worksheet that a path such as trial.xlsx#Visits names."""
    parts = re.fullmatch(rf"(?i)(.*?(?:{'|'.join(map(re.escape, _WORKBOOKS))}))#(.+)", path.name)
    return (path.with_name(parts[1]), parts[2]) if parts and not path.exists() else (path, None)


@dataclass(frozen=True)
class Request:
    """What is asked of a file. Columns are given by their `name_key`.

    Attributes
    ----------
    expect : set of str
        The columns by which the header and the worksheet are known.
    wanted : set of str
        Those to read at once, or all if there is none.
    encoding : str or None
    """

    expect: set[str]
    wanted: set[str]
    encoding: str | None


def read_file(path: Path, request: Request) -> FileTable:
    """Read the wanted columns. Any other is read when it is asked for."""
    path, sheet = split_sheet(path.expanduser())
    with _naming(path):
        suffix = _suffix(path)
        # Each library is loaded only for its own kind of file.
        if suffix in _WORKBOOKS:
            from sojourn.tables.formats.workbooks import read_workbook

            return read_workbook(path, sheet, request.expect)
        limits.require_file_size(path.stat().st_size)
        if suffix in _STATISTICAL:
            from sojourn.tables.formats.statistical import StatisticalFile

            table = StatisticalFile(path, _STATISTICAL[suffix], request.encoding).table(request.wanted)
        else:
            table = _text_or_parquet(path, request, is_limited=True).table(request.wanted)

    def cells(position: int) -> Any:
        with _naming(path):
            return table.cells(position)

    return replace(table, cells=cells)


def read_batches(path: Path, request: Request, numeric: set[str], n_rows: int) -> Iterator[FileTable]:
    """Yield the wanted columns of a text or Parquet file of any size, about so many rows at a time.

    There is at least one batch, and just one for a file of another kind. The batches share their `source`,
    whose notes are complete only at the end. The `numeric` columns must not be asked for their spelling.
    """
    path = path.expanduser()
    if split_sheet(path)[0].suffix.lower() in (*_WORKBOOKS, *_STATISTICAL):
        yield read_file(path, request)
        return
    with _naming(path):
        yield from _text_or_parquet(path, request, is_limited=False).batches(request.wanted, numeric, n_rows)


def _text_or_parquet(path: Path, request: Request, is_limited: bool) -> DelimitedFile | ParquetFile:
    if _suffix(path) in _PARQUET:
        return ParquetFile(path, request.expect)
    return DelimitedFile(_Content(path, is_limited), request.expect, request.encoding)


def _suffix(path: Path) -> str:
    """Return the extension of a file that can be read."""
    if not path.exists() or path.is_dir():
        raise InputError("there is no such file.")
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    holds_no_text = inner in (*_WORKBOOKS, *_PARQUET, *_STATISTICAL, ".tar")
    if suffix in (".zip", ".7z") or (suffix in _COMPRESSED and holds_no_text):
        raise InputError("it is compressed. Unpack it first.")
    if suffix in (".rds", ".rda", ".rdata"):
        raise InputError("it is in R's own format. Save the table with write.csv.")
    return suffix


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn whatever stops the reading into an InputError that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except (csv.Error, pd.errors.ParserError, MemoryError) as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error):
            raise InputError(f"{path} does not fit in memory. Name fewer columns, or split it.") from None
        raise InputError(
            f"Cannot read {path}: look for a quotation mark that is never closed ({error})."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: it is damaged ({error}). Copy or pack it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


class _Content:
    """Yields the bytes of a text file in pieces that end with a line, from its start at each call."""

    def __init__(self, path: Path, is_limited: bool) -> None:
        self._path, self._is_limited = path, is_limited
        self._unpacker = _COMPRESSED.get(path.suffix.lower())
        self._small: bytes | None = None
        if not path.is_file():  # a pipe can be read only once
            folder = tempfile.mkdtemp()
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._path = Path(folder, "copy")
            with path.open("rb") as pipe, self._path.open("wb") as copy:
                while copy.write(pipe.read(_PIECE_BYTES)):
                    self._require_size(copy.tell())
        self._version = self._current_version()
        if self._path.stat().st_size < _PIECE_BYTES:
            self._small = self._path.read_bytes()

    def __call__(self) -> Iterator[bytes]:
        if self._small is None and self._current_version() != self._version:
            raise InputError("it changed while it was being read. Try again.")
        with ExitStack() as stack:
            file = stack.enter_context(
                self._path.open("rb") if self._small is None else io.BytesIO(self._small)
            )
            if self._unpacker:
                file = stack.enter_context(importlib.import_module(self._unpacker).open(file))
            while piece := file.read(_PIECE_BYTES) + file.readline(_PIECE_BYTES):
                # A piece that ends within a character could not tell its encoding.
                if b"\0" in piece:
                    piece += file.read(len(piece) % 2)
                elif piece[-1] > 127:
                    piece += _to_next_ascii(file)
                yield piece
                self._require_size(file.tell())

    def _current_version(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def _require_size(self, n_bytes: int) -> None:
        if self._is_limited:
            limits.require_file_size(n_bytes)


def _to_next_ascii(file: io.BufferedIOBase) -> bytes:
    more = file.read(1)
    while more[-1:] > b"\x7f" and len(more) < _LONGEST_WORD:
        more += file.read(1) or b"\n"
    return more
