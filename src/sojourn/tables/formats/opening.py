"""Opening a file of any supported format with the library made for it."""

import csv
import io
import re
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from sojourn import limits
from sojourn.errors import InputError
from sojourn.tables.formats.margins import FileTable

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL = {
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
}


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Return the file and the worksheet that a path such as trial.xlsx#Visits names."""
    parts = re.fullmatch(rf"(?i)(.*?(?:{'|'.join(map(re.escape, _WORKBOOKS))}))#(.+)", path.name)
    return (path.with_name(parts[1]), parts[2]) if parts and not path.exists() else (path, None)


def read_file(path: Path, expect: set[str], encoding: str | None) -> FileTable | pd.DataFrame:
    """Return the columns of a file; Parquet gives a frame."""
    path, sheet = split_sheet(path.expanduser())
    try:
        if not path.exists() or path.is_dir():
            raise InputError("there is no such file.")
        _check_size(path.stat().st_size)
        suffix = path.suffix.lower()
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in (".gz", ".bz2", ".xz", ".zip", ".7z"):
            raise InputError("it is compressed. Unpack it first.")
        if suffix in (".rds", ".rda", ".rdata"):
            raise InputError("it is in R's own format. Save the table with write.csv.")
        # Each library is loaded only for its own kind of file.
        if suffix in _STATISTICAL:
            from sojourn.tables.formats.statistical import read_statistical

            return read_statistical(path, _STATISTICAL[suffix], encoding)
        if suffix in _WORKBOOKS:
            from sojourn.tables.formats.workbooks import read_workbook

            _check_archive(path)
            return read_workbook(path, sheet, expect)
        from sojourn.tables.formats.delimited import read_delimited

        return read_delimited(_read_bytes(path), expect, encoding)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"Cannot read {path}: look for a quotation mark that is never closed ({error})."
        ) from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Keep only the columns that are needed.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _read_bytes(path: Path) -> bytes:
    content = io.BytesIO()
    with path.open("rb") as file:
        while content.write(file.read(2**24)):
            _check_size(content.tell())  # a pipe has no size to check beforehand
    return content.getvalue()


def _check_size(size: int) -> None:
    if size > limits.MOST_FILE_BYTES:
        raise InputError(
            f"it holds more than {limits.MOST_FILE_BYTES / 2**30:g} GiB, which is the limit. "
            "Keep only the columns that are needed, or pass a frame."
        )


def _damaged(kind: str, error: Exception) -> InputError:
    return InputError(f"it is damaged or is not {kind} ({error}). Save it again, or correct its extension.")


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError("Parquet needs pyarrow. Install sojourn[parquet].") from None
    try:
        with pq.ParquetFile(path) as file:
            _check_size(4 * file.metadata.num_rows * file.metadata.num_columns)  # few cells unpack to less
            frame: pd.DataFrame = file.read().to_pandas()
    except pa.ArrowException as error:
        raise _damaged("a Parquet file", error) from None
    return frame


def _check_archive(path: Path) -> None:
    """Refuse a zipped workbook that unpacks to too much, or to more than it declares, as calamine would."""
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
            if part := archive.testzip():
                raise zipfile.BadZipFile(f"{part} is not as declared")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise _damaged("a workbook", error) from None
