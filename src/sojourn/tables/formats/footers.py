"""Telling the notes and totals below a table from its last rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Bools, Floats
from sojourn.tables import numerals
from sojourn.tables.formats.margins import MARGIN
from sojourn.tables.labels import folded, is_total, spelling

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
class Ends:
    """The rows of a table that have something filled in: all of them, or its first and its last.

    Attributes
    ----------
    cells : ndarray of shape (n_rows, n_columns)
    after_blank : ndarray of shape (n_rows,)
        Whether an empty row comes just before.
    n_between : int
        How many rows are left out.
    between : callable
        Given the positions of some columns, reads their cells in those rows. That is slow, and seldom needed.
    """

    cells: NDArray[Any]
    after_blank: Bools
    n_between: int = 0
    between: Callable[[list[int]], list[NDArray[Any]]] = lambda columns: [np.empty(0) for _ in columns]

    def filled(self, row: int) -> dict[int, str]:
        """Return the cells of a row that are not empty, by their column."""
        return {column: text for column, cell in enumerate(self.cells[row]) if (text := spelling(cell))}

    def is_lone(self, row: int, column: int, everywhere: bool) -> bool:
        """Say whether no other row has this cell: none at hand, or none at all."""
        cell = self.cells[row, column]
        if (self.cells[:, column] == cell).sum() > 1:
            return False
        return not everywhere or cell not in self.between([column])[0].tolist()

    def numbers_under(self, n_above: int, row: int, only_sums: bool) -> list[tuple[float, Floats]]:
        """Return each number in a row, or each that may be a sum, with the numbers of its column above it."""
        found = {}
        for column, text in self.filled(row).items():
            if numerals.is_number(text):
                numbers = _numbers(np.append(self.cells[:n_above, column], self.cells[row, column]))
                if not only_sums or np.nansum(np.abs(numbers[:-1])) <= 2 * numbers[-1] > 0:
                    found[column] = numbers
        unseen = self.between(list(found)) if found else []
        columns = [np.append(_numbers(more), seen) for more, seen in zip(unseen, found.values(), strict=True)]
        return [(numbers[-1], numbers[:-1][~np.isnan(numbers[:-1])]) for numbers in columns]


def _numbers(cells: NDArray[Any]) -> Floats:
    if cells.dtype.kind in "if":
        return cells.astype(float)
    texts = list(map(spelling, cells))
    return numerals.read_numbers(texts, min(numerals.decimal_marks(texts[-200:]), default="."))


def _sums(ends: Ends, n_above: int, row: int) -> list[int]:
    """Return how many terms each sum in a row has: each cell that the positive cells above add up to."""
    return [
        int(np.count_nonzero(terms > 0))
        for cell, terms in ends.numbers_under(n_above, row, only_sums=True)
        if np.isclose(np.abs(terms).sum(), cell, 1e-3)
    ]


def _statistic_called(text: str) -> Statistic | None:
    name = re.sub(r"[ .:]*(?:\(.*\))?$", "", folded(text))
    return next((statistic for names, statistic in _STATISTICS.items() if re.fullmatch(names, name)), None)


def _is_summary(text: str) -> bool:
    return is_total(text) or _statistic_called(text) is not None


def _holds_statistic(ends: Ends, n_above: int, row: int, heading: str) -> bool:
    """Say whether a row has several numbers, each of which is what its heading says of the cells above."""
    if (statistic := _statistic_called(heading)) is None:
        return False
    numbers = ends.numbers_under(n_above, row, only_sums=False)
    pairs = [(statistic(terms), cell) for cell, terms in numbers if len(terms) > 1]
    return len(pairs) > 1 and all(np.isclose(*pair, _ROUNDING) for pair in pairs)


def _sums_or_counts(ends: Ends, row: int, among_ids: bool) -> bool:
    """Say whether a row holds the sum of a column or, below numbered ids, nothing but their count."""
    n_rows = row + ends.n_between
    if among_ids and n_rows >= _CONVINCING_SUM and list(ends.filled(row).values())[1:] == [str(n_rows)]:
        return True
    return max(_sums(ends, row, row), default=0) >= _CONVINCING_SUM


def _is_note(ends: Ends, row: int) -> bool:
    filled = ends.filled(row)
    position, text = next(iter(filled.items()), (0, ""))
    if not filled or numerals.is_number(text):
        return False
    column, n_top = ends.cells[:, position], min(20, max(1, row // 2))
    above = [spelling(cell) for cell in column[:n_top]]
    fewest = min(len(ends.filled(other)) for other in range(min(n_top, 5)))
    among_ids = all(any(map(str.isdigit, each)) for each in above) and len(set(above)) == len(above)
    if _is_summary(text):
        # Among words it may be a name or a category, such as Max or a total resection.
        if among_ids or all(map(numerals.is_number, above)):
            return True
        if not ends.is_lone(row, position, everywhere=True):
            return False
        n_above = row
        while n_above and _is_summary(spelling(column[n_above - 1])):
            n_above -= 1
        adds_up = is_total(text) and (len(filled) < fewest or len(_sums(ends, n_above, row)) > 1)
        return adds_up or _holds_statistic(ends, n_above, row, text)
    is_word = not any(map(str.isdigit, text)) and ends.is_lone(row, position, everywhere=False)
    if is_word and _sums_or_counts(ends, row, among_ids) and ends.is_lone(row, position, everywhere=True):
        return True  # a total in a language that is not listed
    unlike = ends.after_blank[row] or not any(map(_PROSE.search, above))
    return bool(2 * len(filled) <= fewest and unlike and _PROSE.search(text))


def footer_length(ends: Ends) -> int:
    """Count the last rows that are totals, or prose that is unlike the rows at the top."""
    count = 0
    while count < min(MARGIN, len(ends.cells) - 1) and _is_note(ends, len(ends.cells) - 1 - count):
        count += 1
    return count
