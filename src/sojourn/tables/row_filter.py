"""Keeping the rows that `where` asks for."""

from collections.abc import Callable, Mapping

import numpy as np

from sojourn.aliases import Bools, Ints
from sojourn.errors import InputError, some
from sojourn.tables import numerals
from sojourn.tables.columns import Column
from sojourn.tables.labels import folded, several, spelling
from sojourn.tables.source import Source
from sojourn.tables.witnesses import first_values, rows_with_codes


class RowFilter:
    """Finds the rows with one of the given values in each of the given columns, in each part of a table."""

    def __init__(self, conditions: Mapping[str, object]) -> None:
        self._wanted = {
            name: list(map(spelling, several(each) or [None])) for name, each in conditions.items()
        }
        #: Of each column, its first few values and those that were asked for.
        self._seen: dict[str, Column] = {}
        self._n_rows = self._n_kept = 0

    def rows(self, column_called: Callable[[str], Column]) -> Ints:
        """Return the rows to keep."""
        marks = []
        for name, values in self._wanted.items():
            column = column_called(name)
            found = np.any([_matching(column, value) for value in values], axis=0)
            marks.append(found[column.distinct[0]])
            seen = column[np.union1d(first_values(column), rows_with_codes(column, np.flatnonzero(found)))]
            self._seen[name] = self._seen[name].followed_by(seen) if name in self._seen else seen
        kept = np.flatnonzero(np.all(marks, axis=0))
        self._n_rows += len(marks[0])
        self._n_kept += len(kept)
        return kept

    def conclude(self, source: Source) -> None:
        """Refuse a value that no row had, since it may be mistyped, and note what was kept."""
        for name, values in self._wanted.items():
            _refuse_doubtful(self._seen[name], values)
        said = " and ".join(
            f"{name} is {' or '.join(text or 'empty' for text in texts)}"
            for name, texts in self._wanted.items()
        )
        if self._n_rows and not self._n_kept:
            raise InputError(f"There is no row in which {said}. Correct where.")
        source.note(f"Kept the {self._n_kept:,} of {self._n_rows:,} rows in which {said}.")


def _matching(column: Column, value: str) -> Bools:
    """Mark the `distinct` values that are this one."""
    keys = column.distinct[1]
    if column.categories is not None and value in map(spelling, column.categories):
        return np.array([key == value for key in keys], bool)
    return column.keys_among([value]) if value else numerals.missing(keys, numerals.MISSING)


def _refuse_doubtful(column: Column, wanted: list[str]) -> None:
    keys = column.distinct[1]
    shown = some((repr(column.codebook.value_labels.get(key, key)) for key in keys), 12)
    matches = [_matching(column, value) for value in wanted]
    for value, alike in zip(wanted, matches, strict=True):
        if len(keys) and not alike.any():
            raise InputError(f"where asks for {value!r} in column {column.name!r}, which has only {shown}.")
    only_case_differs = len({folded(key) for key in keys if key}) == 1
    if only_case_differs and np.any(matches, axis=0).sum() > len(wanted):
        raise InputError(
            f"Only letter case tells apart the values {shown} of column {column.name!r}. List each spelling "
            "in where or, if they differ in meaning, pass a frame in which the column is categorical."
        )
