"""Finding the table in a text file or a worksheet: its header, its rows, and what merely surrounds it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Bools, Ints
from sojourn.data import numerals
from sojourn.data.columns import Source
from sojourn.data.labels import spelling
from sojourn.errors import InputError, some

#: The header is looked for in this many rows, and notes below the table in as many.
MARGIN = 100
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average|count)\b[ :]*(\(.*\))?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """The named columns of a file, and the number of each row in it."""

    names: list[str]
    columns: list[NDArray[Any]]
    places: Ints
    source: Source


def name_key(name: str) -> str:
    """Return a column's name without the differences of case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", spelling(name)).strip().casefold()


def header_fit(row: Sequence[object], expect: set[str]) -> tuple[int, int]:
    """Return how many expected names a row holds, and how many cells that could be names."""
    texts = [text for text in map(spelling, row) if text]
    return len(expect.intersection(map(name_key, texts))), sum(not numerals.is_number(text) for text in texts)


def find_header(rows: Sequence[Sequence[object]], expect: set[str]) -> int:
    """Return the position of the first row that looks most like the names of the columns."""
    fits = [header_fit(row, expect) for row in rows[:MARGIN]]
    filled = [sum(bool(spelling(cell)) for cell in row) for row in rows[:MARGIN]]
    if not any(filled):
        raise InputError("The file holds no table. Its first row should name the columns.")
    header = fits.index(max(fits))
    # A row as full as this one above it is no title, so without an expected name to go by it is the header.
    if not fits[header][0]:
        header = next(
            at
            for at, count in enumerate(filled)
            if count >= max(filled[header] - 1, min(2, max(filled)))
            and (at == header or count >= filled[header] or fits[at][1] == count > 2)
        )
    return header


def trim(names: Sequence[object], columns: list[NDArray[Any]], above: int, separator: str | None) -> Grid:
    """Drop empty rows, repeats of the header and notes below the table.

    `above` counts the rows up to and including the header; `separator` is None for a worksheet.
    """
    titles = [spelling(name) for name in names]
    places = np.arange(above + 1, above + 1 + len(columns[0]))
    blank, repeat = _rows_reading(columns, [""] * len(titles)), _rows_reading(columns, titles)
    footer = _footer(columns, blank)
    keep = ~(blank | repeat | footer)
    kept = columns if keep.all() else [column[keep] for column in columns]

    @cache
    def shown_marks() -> set[str]:
        cells = {cell.strip() for column in kept for cell in column[:200] if isinstance(cell, str)}
        floats = separator is not None and any(column.dtype.kind == "f" for column in kept)
        return numerals.decimal_marks(cells) | ({"."} if floats else set())

    def decimal_mark(seen: str) -> str | None:
        marks = shown_marks()
        if marks == {"."} or (marks == {","} and (seen == "," or separator != ",")):
            return min(marks)
        return "." if seen == "." and ("." in marks or (not marks and separator != ";")) else None

    source = Source(False, "row" if separator is None else "line", decimal_mark)
    last = np.flatnonzero(keep)[-1] if keep.any() else 0
    for skipped, what in (
        (np.arange(1, above), "above the header"),
        (places[:last][blank[:last]], "with nothing in it"),
        (places[repeat], "repeating the header"),
        (places[footer], "of notes or totals below the table"),
    ):
        if len(skipped):
            count = f"{len(skipped):,} {source.unit}{'s' * (len(skipped) > 1)}"
            source.note(f"Skipped {count} {what.replace('in it', 'filled in')}: {some(skipped)}.")
    return Grid(titles, kept, places[keep], source)


def _rows_reading(columns: list[NDArray[Any]], texts: list[str]) -> Bools:
    """Mark the rows whose cells are these texts. Each column looks only at the rows still in question."""
    rows = np.arange(len(columns[0]))
    for column, text in zip(columns, texts, strict=True):
        cells = column[rows]
        same = pd.isna(cells) if not text else np.zeros(len(cells), bool)
        if cells.dtype.kind == "O":
            same |= np.strings.strip(cells.astype(np.dtypes.StringDType())) == text
        rows = rows[same]
    marked = np.zeros(len(columns[0]), bool)
    marked[rows] = True
    return marked


def _footer(columns: list[NDArray[Any]], blank: Bools) -> Bools:
    """Mark the last rows if they are totals, or prose that is unlike the column above it."""
    footer = np.zeros(len(blank), bool)
    rows = np.flatnonzero(~blank)
    for count, row in enumerate(rows[:0:-1][:MARGIN], 1):
        filled = [(at, text) for at, column in enumerate(columns) if (text := spelling(column[row]))]
        if not filled:
            break
        at, text = filled[0]
        above = [spelling(cell) for cell in columns[at][rows[: min(20, max(1, (len(rows) - count) // 2))]]]
        sparse = len(filled) <= len(columns) // 2
        prose = bool(re.search(r"^[#*]|[^\W\d].*[\s:=]|\s[^\W\d]", text)) and not any(
            re.search(r"[\s:#*=]", cell) for cell in above
        )
        alone = (
            len(filled) == 1 < len(columns)
            and blank[row - 1]
            and not numerals.is_number(text)
            and " " in text
        )
        if not ((_TOTAL.fullmatch(text) and text not in above) or (sparse and prose) or alone):
            break
        footer[row] = True
    return footer
