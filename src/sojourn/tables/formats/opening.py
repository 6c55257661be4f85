"""Opening a file of any supported format with the library made for it."""

import csv
import io
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from sojourn import limits
from sojourn.errors import InputError, some
from sojourn.tables.formats.margins import MARGIN, Grid, find_header, most_names, name_key, trim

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


def read_file(path: Path, expect: set[str], encoding: str | None) -> Grid | pd.DataFrame:
    """Return a typed file as a frame, and a text file or a worksheet as a grid."""
    path, sheet = split_sheet(path.expanduser())
    try:
        if not path.exists() or path.is_dir():
            raise InputError("there is no such file.")
        _check_size(path.stat().st_size)
        suffix = path.suffix.lower()
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in _STATISTICAL:
            return _read_statistical(path, _STATISTICAL[suffix])
        if suffix in _WORKBOOKS:
            return _read_workbook(path, sheet, expect)
        from sojourn.tables.formats.delimited import read_delimited

        return read_delimited(_read_bytes(path), expect, encoding)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"Cannot read {path}: look for a quotation mark that is never closed ({error})."
        ) from None
    except MemoryError:
        raise InputError("it does not fit in memory. Keep only the columns that are needed.") from None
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


def _read_statistical(path: Path, kind: str) -> pd.DataFrame:
    import pyreadstat

    try:
        frame: pd.DataFrame = getattr(pyreadstat, f"read_{kind}")(str(path))[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise _damaged(f"a {path.suffix} file", error) from None
    return frame


def _read_workbook(path: Path, chosen: str | None, expect: set[str]) -> Grid:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()))
                if part := archive.testzip():  # calamine would unpack more than a part declares
                    raise zipfile.BadZipFile(f"{part} is not as declared")
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
            sheets = {
                name: sheet
                for name in (visible if chosen is None else [_sheet_called(chosen, book.sheet_names)])
                if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height
            }
    except calamine.PasswordError:
        raise InputError("it has a password. Save a copy without one.") from None
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        if "Cell limit" in str(error):
            raise InputError(f"a sheet is too large ({error}). Delete any cell far from the table.") from None
        raise _damaged("a workbook", error) from None
    if not sheets:
        raise InputError("the workbook is empty." if chosen is None else f"the sheet {chosen!r} is empty.")
    hits = {
        name: (most_names(sheet.to_python(nrows=MARGIN), expect)[0], min(sheet.width, sheet.height, 2))
        for name, sheet in sheets.items()
    }
    best = [name for name in sheets if hits[name] == max(hits.values())]
    if len(best) > 1:
        raise InputError(
            f"the table could be on any of the sheets {some(map(repr, best))}. "
            f"Name one, as in {path.name}#{best[0]}."
        )
    # A failed formula must not pass for an empty cell, which can mean that a stage was never entered.
    rows = [
        [str(cell) if type(cell) is calamine.CellError else cell for cell in row]
        for row in sheets[best[0]].to_python(skip_empty_area=False, preserve_errors=True)
    ]
    header = find_header(rows, expect)
    cells = np.array(rows, object)[header + 1 :]
    grid = trim(rows[header], list(cells.T), header + 1, None)
    if len(sheets) > 1:
        grid.source.note(f"Read the sheet {best[0]!r} and no other.")
    return grid


def _sheet_called(wanted: str, names: list[str]) -> str:
    alike = [wanted] if wanted in names else [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) != 1:
        raise InputError(f"it has no sheet {wanted!r}. Its sheets are {some(map(repr, names), 20)}.")
    return alike[0]
