"""Finding the table in a text file or a worksheet: its header, its rows, and what merely surrounds it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some
from sojourn.tables import numerals
from sojourn.tables.columns import Source
from sojourn.tables.labels import folded, is_total, spelling

#: The header is looked for in this many rows, and notes below the table in as many.
MARGIN = 100
_PROSE = re.compile(r"^[#*`]|^[-=_]{3}|[^\W\d][\s:=]|\s[^\W\d]")
#: So many positive numbers do not add up to the one below them by chance.
_CONVINCING_SUM = 4
#: A statistic that was rounded for display is within this share of its value.
_ROUNDING = 0.02

Statistic: TypeAlias = Callable[[Floats], Any]
#: What people put below a table besides its totals, by the row's heading.
_STATISTICS: dict[str, Statistic] = {
    "n|count|anzahl": len,
    "m[ií]n(?:imum|imo)?": np.min,
    "m(?:ax|áx|ass)(?:imum|imo)?": np.max,
    "mean|average|avg|media|mittelwert|moyenne|promedio": np.mean,
    "m[eé]diaa?n[ae]?": np.median,
    r"s\.?d|std|std?\.? ?dev\w*|standard ?(?:deviation|abweichung)|stabw|[ée]cart.type": partial(
        np.std, ddof=1
    ),
}


@dataclass(frozen=True)
class FileTable:
    """The named columns of a file, and the number of each row in it."""

    names: list[str]
    columns: list[NDArray[Any]]
    places: Ints
    source: Source


@lru_cache(4096)
def name_key(name: str) -> str:
    """Return a column's name without the differences of case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", spelling(name)).strip().casefold()


def most_names(rows: Iterable[Sequence[object]], expect: set[str]) -> tuple[int, int]:
    """Return the most expected names that one of the top rows holds, and the first such row's position."""
    most, best = 0, 0
    for position, row in enumerate(islice(rows, MARGIN if expect else 0)):
        count = len(expect.intersection(name_key(spelling(cell)) for cell in row))
        if count > most:
            most, best = count, position
        elif 2 * most > len(expect):
            break
    return most, best


def find_header(rows: Sequence[Sequence[object]], expect: set[str]) -> int:
    """Return the position of the row with the expected names, or else of the first that could be names."""
    most, best = most_names(rows, expect)
    if most > 1 or (most and len(expect) == 1):
        return best
    filled = [[text for text in map(spelling, row) if text] for row in rows[:MARGIN]]
    if not any(filled):
        raise InputError("it holds no table. Its first row should name the columns.")
    words = [sum(not numerals.is_number(text) for text in texts) for texts in filled]
    wordiest = max(1, len(filled[words.index(max(words))]))
    return next(position for position, texts in enumerate(filled) if len(texts) >= wordiest)


def trim(
    names: Sequence[object], columns: list[NDArray[Any]], above: int, separator: str | None
) -> FileTable:
    """Drop empty rows, repeats of the header and notes below the table.

    `above` counts the rows up to and including the header; `separator` is None for a worksheet.
    """
    titles = [spelling(name) for name in names]
    places = np.arange(above + 1, above + 1 + len(columns[0]))
    blank, repeat = _rows_reading(columns, [""] * len(titles)), _rows_reading(columns, titles)
    footer = _footer(columns, blank)
    units = _units(columns)
    keep = ~(blank | repeat | footer | units)
    kept = columns if keep.all() else [column[keep] for column in columns]

    @cache
    def shown_marks() -> set[str]:
        cells = {cell.strip() for column in kept for cell in column[:200] if isinstance(cell, str)}
        floats = separator is not None and any(column.dtype.kind == "f" for column in kept)
        return numerals.decimal_marks(cells) | ({"."} if floats else set())

    def decimal_mark(seen: str, likely_thousands: bool) -> str | None:
        marks = shown_marks()
        if marks == {"."} or (marks == {","} and (seen == "," or separator != ",")):
            return min(marks)
        return (
            "."
            if seen == "." and ("." in marks or (not marks and separator != ";" and not likely_thousands))
            else None
        )

    source = Source(False, "row" if separator is None else "line", decimal_mark)
    last = np.flatnonzero(keep)[-1] if keep.any() else 0
    for skipped, what in (
        (np.arange(1, above), "above the header"),
        (places[:last][blank[:last]], "with nothing filled in"),
        (places[units & ~repeat], "of units or descriptions below the header"),
        (places[repeat], "repeating the header"),
        (places[footer], "of notes or totals below the table"),
    ):
        if len(skipped):
            count = f"{len(skipped):,} {source.unit}{'s' * (len(skipped) > 1)}"
            source.note(f"Skipped {count} {what} ({some(skipped)}).")
    return FileTable(titles, kept, places[keep], source)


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


def _units(columns: list[NDArray[Any]]) -> Bools:
    """Mark the first row if it holds only dashes, or no number and words above several numeric columns."""
    units = np.zeros(len(columns[0]), bool)
    if len(units) > 2 and not any(numerals.is_number(spelling(column[0])) for column in columns):
        tops = ([spelling(cell) for cell in column[:10]] for column in columns)
        heads = [
            top[0] for top in tops if any(top[1:]) and all(map(numerals.is_number, filter(None, top[1:])))
        ]
        only_dashes = set("".join(spelling(column[0]) for column in columns)) == {"-"}
        units[0] = only_dashes or np.count_nonzero(~numerals.missing(heads)) > 1
    return units


def _numbers_under(columns: list[NDArray[Any]], above: Ints, row: int) -> Iterator[tuple[float, Floats]]:
    """Yield each number in a row, with the numbers above it."""
    for column in columns:
        if numerals.is_number(spelling(column[row])):
            texts = [spelling(cell) for cell in column[np.append(above, row)]]
            numbers = numerals.read_numbers(texts, min(numerals.decimal_marks(texts[-200:]), default="."))
            yield numbers[-1], numbers[:-1][~np.isnan(numbers[:-1])]


def _sums(columns: list[NDArray[Any]], above: Ints, row: int) -> list[int]:
    """Return how many terms each sum in a row has: each cell that the positive cells above add up to."""
    return [
        int(np.count_nonzero(terms > 0))
        for cell, terms in _numbers_under(columns, above, row)
        if cell and np.isclose(np.abs(terms).sum(), cell, 1e-3)
    ]


def _statistic_called(text: str) -> Statistic | None:
    name = re.sub(r"[ .:]*(?:\(.*\))?$", "", folded(text))
    return next((statistic for names, statistic in _STATISTICS.items() if re.fullmatch(names, name)), None)


def _is_summary(text: str) -> bool:
    return is_total(text) or _statistic_called(text) is not None


def _holds_statistic(columns: list[NDArray[Any]], above: Ints, row: int, heading: str) -> bool:
    """Say whether a row has several numbers, each of which is what its heading says of the cells above."""
    if (statistic := _statistic_called(heading)) is None:
        return False
    pairs = [
        (statistic(terms), cell) for cell, terms in _numbers_under(columns, above, row) if len(terms) > 1
    ]
    return len(pairs) > 1 and all(np.isclose(*pair, _ROUNDING) for pair in pairs)


def _sums_or_counts(columns: list[NDArray[Any]], above: Ints, row: int, among_ids: bool) -> bool:
    """Say whether a row holds the sum of a column or, below numbered ids, nothing but their count."""
    cells = [text for column in columns if (text := spelling(column[row]))]
    if among_ids and len(above) >= _CONVINCING_SUM and cells[1:] == [str(len(above))]:
        return True
    return max(_sums(columns, above, row), default=0) >= _CONVINCING_SUM


def _footer(columns: list[NDArray[Any]], blank: Bools) -> Bools:
    """Mark the last rows if they are totals, or prose that is unlike the rows at the top."""
    footer = np.zeros(len(blank), bool)
    rows = np.flatnonzero(~blank)
    for count, row in enumerate(rows[:0:-1][:MARGIN], 1):
        filled = [(column, text) for column in columns if (text := spelling(column[row]))]
        if not filled or numerals.is_number(text := filled[0][1]):
            break
        column, top = filled[0][0], rows[: min(20, max(1, (len(rows) - count) // 2))]
        above = [spelling(cell) for cell in column[top]]
        fewest = min(sum(bool(spelling(each[other])) for each in columns) for other in top[:5])
        among_ids = all(any(map(str.isdigit, each)) for each in above) and len(set(above)) == len(above)
        is_lone, body = (column == column[row]).sum() == 1, rows[:-count]
        if _is_summary(text):
            while len(body) and _is_summary(spelling(column[body[-1]])):
                body = body[:-1]
            # Among words it may be a name or a category, such as Max or a total resection.
            is_note = among_ids or all(map(numerals.is_number, above))
            if is_lone and not is_note:
                adds_up = is_total(text) and (len(filled) < fewest or len(_sums(columns, body, row)) > 1)
                is_note = adds_up or _holds_statistic(columns, body, row, text)
        elif is_lone and not any(map(str.isdigit, text)) and _sums_or_counts(columns, body, row, among_ids):
            is_note = True  # a total in a language that is not listed
        else:
            unlike = blank[row - 1] or not any(map(_PROSE.search, above))
            is_note = 2 * len(filled) <= fewest and unlike and bool(_PROSE.search(text))
        if not is_note:
            break
        footer[row] = True
    return footer
