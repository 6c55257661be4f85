"""Covariates as models see them: a matrix of numbers."""

from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label


@dataclass(frozen=True)
class Covariate:
    """A named column.

    Attributes
    ----------
    name : str
    levels : tuple or None
        The categories in the order of their codes, or None for a number.
    """

    name: str
    levels: tuple[Label, ...] | None = None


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

    def with_column(self, column: Covariate, values: Floats | Ints) -> "Features":
        """Append one column."""
        return Features(np.column_stack([self.values, values]), (*self.columns, column))
