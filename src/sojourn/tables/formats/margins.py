"""Finding the table in a text file or a worksheet: its header, and the rows that merely surround it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Ints
from sojourn.errors import InputError, some
from sojourn.tables import numerals
from sojourn.tables.labels import name_key, spelling
from sojourn.tables.source import Source

#: The header is looked for in this many rows, and notes below the table in as many.
MARGIN = 100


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


def find_header(rows: Callable[[], Iterable[Sequence[object]]], expect: set[str]) -> int:
    """Return the position of the row with the expected names, or else of the first that could be names."""
    most, best = most_names(rows(), expect)
    if most > 1 or (most and len(expect) == 1):
        return best
    filled = [[text for text in map(spelling, row) if text] for row in islice(rows(), MARGIN)]
    if not any(filled):
        raise InputError("it holds no table. Its first row should name the columns.")
    words = [sum(not numerals.is_number(text) for text in texts) for texts in filled]
    wordiest = max(1, len(filled[words.index(max(words))]))
    return next(position for position, texts in enumerate(filled) if len(texts) >= wordiest)


def starts_with_units(top: NDArray[Any]) -> bool:
    """Say whether the first row holds only dashes, or no number and words above several numeric columns."""
    if len(top) <= 2 or any(numerals.is_number(spelling(cell)) for cell in top[0]):
        return False
    columns = ([spelling(cell) for cell in column] for column in top[:10].T)
    heads = [
        head for head, *rest in columns if any(rest) and all(map(numerals.is_number, filter(None, rest)))
    ]
    only_dashes = set("".join(map(spelling, top[0]))) == {"-"}
    return bool(only_dashes or np.count_nonzero(~numerals.missing(heads)) > 1)


def source_of(top: NDArray[Any], separator: str | None) -> Source:
    """Describe a table whose first rows may settle its decimal mark. A worksheet has no separator."""

    @cache
    def shown_marks() -> set[str]:
        return numerals.decimal_marks({cell.strip() for cell in top.flat if isinstance(cell, str)})

    def decimal_mark(seen: str, likely_thousands: bool) -> str | None:
        marks = shown_marks()
        if marks == {"."} or (marks == {","} and (seen == "," or separator != ",")):
            return min(marks)
        return (
            "."
            if seen == "." and ("." in marks or (not marks and separator != ";" and not likely_thousands))
            else None
        )

    return Source(False, "row" if separator is None else "line", decimal_mark)


@dataclass
class Tally:
    """How many rows are of some kind, and the numbers of the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, places: Ints) -> None:
        """Count some more rows."""
        self.count += len(places)
        self.first = [*self.first, *places[:6].tolist()][:6]


@dataclass(frozen=True)
class Skipped:
    """The rows of a file that are not its table's, by the reason."""

    above: Tally = field(default_factory=Tally)
    blank: Tally = field(default_factory=Tally)
    units: Tally = field(default_factory=Tally)
    repeats: Tally = field(default_factory=Tally)
    footer: Tally = field(default_factory=Tally)

    def report(self, source: Source) -> None:
        """Add a note for each reason."""
        for rows, what in (
            (self.above, "above the header"),
            (self.blank, "with nothing filled in"),
            (self.units, "of units or descriptions below the header"),
            (self.repeats, "repeating the header"),
            (self.footer, "of notes or totals below the table"),
        ):
            if rows.count:
                count = f"{rows.count:,} {source.unit}{'s' * (rows.count > 1)}"
                source.note(f"Skipped {count} {what} ({some(rows.first)}).")
