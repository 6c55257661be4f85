"""Covariates as models see them: a matrix of numbers."""

from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.tables.labels import with_codes


@dataclass(frozen=True)
class Covariate:
    """A named column.

    Attributes
    ----------
    name : str
    levels : tuple or None
        The categories in the order of their codes, or None for a number.
    file_codes : tuple
        What stood for each level in a file with value labels.
    missing_ranges : tuple of (float, float)
        The least and the greatest of the numbers that such a file declared to be missing.
    ignores_labels : bool
        Whether it was learned without reading value labels, so that 999 = Unknown was the number 999.
    """

    name: str
    levels: tuple[Label, ...] | None = None
    file_codes: tuple[Label, ...] = ()
    missing_ranges: tuple[tuple[float, float], ...] = ()
    ignores_labels: bool = False

    def __post_init__(self) -> None:
        if self.levels and self.file_codes:
            object.__setattr__(self, "levels", with_codes(self.levels, self.file_codes))


@dataclass(frozen=True)
class Features:
    """Rows of covariates.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Numbers, or the codes of categories. Missing values are NaN.
    columns : tuple of Covariate
    """

    values: Floats
    columns: tuple[Covariate, ...]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Features":
        return Features(self.values[rows], self.columns)

    @property
    def n_levels(self) -> Ints:
        """The number of categories in each column; 0 for a number."""
        return np.array([len(column.levels or ()) for column in self.columns], np.int64)

    def select(self, columns: Ints | None) -> "Features":
        """Keep the columns at these positions; None keeps all."""
        if columns is None:
            return self
        return Features(self.values.take(columns, axis=1), tuple(self.columns[each] for each in columns))

    def with_column(self, column: Covariate, values: Floats | Ints) -> "Features":
        """Append one column."""
        return Features(np.column_stack([self.values, values]), (*self.columns, column))
