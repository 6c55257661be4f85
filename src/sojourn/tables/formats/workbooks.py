"""Excel and OpenDocument workbooks: choosing the sheet, and what its cells' values do not show."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import python_calamine as calamine
from numpy.typing import NDArray

from sojourn import limits
from sojourn.aliases import Bools
from sojourn.errors import InputError, some
from sojourn.tables.formats.footers import Ends, footer_length
from sojourn.tables.formats.margins import (
    MARGIN,
    Skipped,
    find_header,
    most_names,
    source_of,
    starts_with_units,
)
from sojourn.tables.labels import name_key, spelling
from sojourn.tables.source import Codebook, FileTable

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_ODS_SPECIAL = re.compile(rb"-spanned=|:formula=")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


class Cell(NamedTuple):
    """A place on a sheet, counted from 0."""

    row: int
    column: int


def read_workbook(path: Path, chosen: str | None, expect: set[str]) -> FileTable:
    """Read the chosen sheet, or else the only one that fits the expected names best."""
    try:
        _check_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            is_ods = path.suffix.lower() == ".ods"
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
            sheets = {
                name: sheet
                for name in (visible if chosen is None else [_sheet_called(chosen, book.sheet_names)])
                if (sheet := book.get_sheet_by_name(name, load_merged_cells=not is_ods)).height
            }
        if not sheets:
            raise InputError(
                "the workbook is empty." if chosen is None else f"the sheet {chosen!r} is empty."
            )
        name = _best_sheet(sheets, expect, path)
        n_rows, n_columns = np.add(sheets[name].end or 0, 1)
        if n_rows * n_columns > limits.MOST_SHEET_CELLS:
            raise InputError(
                f"the sheet {name!r} spans {n_rows * n_columns:,} cells; the limit is "
                f"{limits.MOST_SHEET_CELLS:,}. Delete any cell far from the table, or save it as CSV."
            )
        if is_ods:
            merged, uncalculated = _ods_oddities(path, name)
        else:
            merged = [(Cell(*first), Cell(*last)) for first, last in sheets[name].merged_cell_ranges]
            uncalculated = (
                list(_uncalculated(path, name)) if path.suffix.lower() in (".xlsx", ".xlsm") else []
            )
    except calamine.PasswordError:
        raise InputError("it has a password. Save a copy without one.") from None
    except (
        calamine.CalamineError,
        ElementTree.ParseError,
        KeyError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        if "Cell limit" in str(error):
            raise InputError(f"a sheet is too large ({error}). Delete any cell far from the table.") from None
        raise InputError(
            f"it is damaged or is not a workbook ({error}). Save it again, or correct its extension."
        ) from None
    table = _table(sheets[name], merged, uncalculated, expect)
    if len(sheets) > 1:
        table.source.note(f"Read the sheet {name!r} and no other.")
    return table


def _check_size(path: Path) -> None:
    """Refuse a workbook that unpacks to too much, or to more than it declares, as calamine would."""
    limits.require_file_size(path.stat().st_size, limits.MOST_WORKBOOK_BYTES)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.require_file_size(unpacked, limits.MOST_WORKBOOK_BYTES)
            if part := archive.testzip():
                raise zipfile.BadZipFile(f"{part} is not as declared")


def _sheet_called(wanted: str, names: list[str]) -> str:
    alike = [wanted] if wanted in names else [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) != 1:
        raise InputError(f"it has no sheet {wanted!r}. Its sheets are {some(map(repr, names), 20)}.")
    return alike[0]


def _best_sheet(sheets: dict[str, calamine.CalamineSheet], expect: set[str], path: Path) -> str:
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
    return best[0]


def _table(
    sheet: calamine.CalamineSheet, merged: list[tuple[Cell, Cell]], uncalculated: list[Cell], expect: set[str]
) -> FileTable:
    # A failed formula must not pass for an empty cell, which can mean that a stage was never entered.
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row in rows:
        if calamine.CellError in map(type, row):
            row[:] = [str(cell) if type(cell) is calamine.CellError else cell for cell in row]
    merged = [
        (first, last) for first, last in merged if first.row < len(rows) and first.column < len(rows[0])
    ]
    # In a header of two rows, some names are merged over both.
    top = _filled_down(np.array(rows[:MARGIN], object), [span for span in merged if span[0].row < MARGIN])
    header = find_header(top.tolist, expect)
    merged = [(first, last) for first, last in merged if first.row > header]
    cells = _filled_down(np.array(rows, object), merged)
    table = _trimmed([spelling(name) for name in top[header]], cells, header)

    kept = set((table.places - 1).tolist())
    spanning = [
        Cell(first.row, column)
        for first, last in merged
        if first.row in kept and last.column > first.column and cells[first] != ""
        for column in range(first.column + 1, last.column + 1)
    ]
    # A row of nothing but such formulas looks empty, unlike a total that was skipped.
    uncalculated = [
        cell
        for cell in uncalculated
        if cell.row in kept or (cell.row > header and (cells[cell.row : cell.row + 1] == "").all())
    ]
    for faulty, fault in (
        (spanning, "is merged with the column before it in row {}. Give each cell its own value."),
        (uncalculated, "has a formula that was never calculated in row {}. Open the workbook and save it."),
    ):
        for cell in reversed(faulty):
            table.source.codebooks[cell.column] = Codebook(fault=fault.format(cell.row + 1))
    return table


def _trimmed(names: list[str], cells: NDArray[Any], header: int) -> FileTable:
    """Drop what stands above the header, empty rows, repeats of the header and notes below the table."""
    blank, repeat = _rows_reading(cells, [""] * len(names)), _rows_reading(cells, names)
    is_below = np.arange(len(cells)) > header
    rows = np.flatnonzero(is_below & ~blank & ~repeat)
    first = int(starts_with_units(cells[rows[:MARGIN]]))
    end = len(rows) - footer_length(Ends(cells[rows[first:]], blank[rows[first:] - 1]))
    kept, skipped = rows[first:end], Skipped()
    skipped.above.add(np.arange(header) + 1)
    skipped.blank.add(np.flatnonzero((is_below & blank)[: kept.max(initial=0)]) + 1)
    skipped.units.add(rows[:first] + 1)
    skipped.repeats.add(np.flatnonzero(is_below & repeat) + 1)
    skipped.footer.add(rows[end:] + 1)
    source = source_of(cells[kept[: 2 * MARGIN]], None)
    skipped.report(source)
    return FileTable(names, lambda position: cells[kept, position], kept + 1, source)


def _rows_reading(cells: NDArray[Any], texts: list[str]) -> Bools:
    """Mark the rows whose cells are these texts. Each column looks only at the rows still in question."""
    rows = np.arange(len(cells))
    for column, text in zip(cells.T, texts, strict=True):
        rows = rows[np.strings.strip(column[rows].astype(np.dtypes.StringDType())) == text]
    return np.isin(np.arange(len(cells)), rows)


def _filled_down(cells: NDArray[Any], merged: list[tuple[Cell, Cell]]) -> NDArray[Any]:
    """Give each row that a merged cell covers its value, as a reader of the sheet would."""
    for first, last in merged:
        cells[first.row : last.row + 1, first.column] = cells[first]
    return cells


def _uncalculated(path: Path, name: str) -> Iterator[Cell]:
    """Yield the formulas that a program wrote with no result, or with a 0 that stands in for it."""
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
        parts = {
            sheet.get("name"): targets.get(sheet.get(_RELATION), "") for sheet in book.iterfind(".//{*}sheet")
        }
        part = parts[name]
        content = archive.read(part[1:] if part.startswith("/") else f"xl/{part}") if part else b""
    if not _FORMULA.search(content):
        return
    awaits_calculation = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    without_result, doubtful, none_calculated = [], [], True
    for _, row in ElementTree.iterparse(io.BytesIO(content)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        for cell in row.iterfind("{*}c[@r][{*}f]"):
            if (result := cell.findtext("{*}v") or "") not in ("", "0"):
                none_calculated = False
            elif result or cell.get("t") in ("str", "inlineStr"):
                doubtful.append(cell.attrib["r"])
            else:
                without_result.append(cell.attrib["r"])
        row.clear()  # the whole tree would take ten times the memory of its text
    for address in without_result + (doubtful if awaits_calculation and none_calculated else []):
        letters = address.rstrip("0123456789")
        column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
        yield Cell(int(address[len(letters) :]) - 1, column - 1)


def _ods_oddities(path: Path, name: str) -> tuple[list[tuple[Cell, Cell]], list[Cell]]:
    """Return the merged ranges and the formulas without a result, which calamine does not give for ODS."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table") if _ODS_SPECIAL.search(content) else ()
    merged, uncalculated, row = [], [], 0

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    for table in (table for table in tables if table.get(f"{_TABLE}name") == name):
        for cells in table.iter(f"{_TABLE}table-row"):
            column = 0
            for cell in cells:
                last = Cell(
                    row + count(cell, "rows-spanned") - 1, column + count(cell, "columns-spanned") - 1
                )
                if last != (row, column):
                    merged.append((Cell(row, column), last))
                if cell.get(f"{_TABLE}formula") and not cell.get(_VALUE_TYPE) and not len(cell):
                    uncalculated.append(Cell(row, column))
                column += count(cell, "columns-repeated")
            row += count(cells, "rows-repeated")
    return merged, uncalculated
