"""Covariates as small whole numbers, which is all that a tree compares."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.kernels import kernel, kernel_array

MOST_BINS = 512
#: Edges are searched in runs of this many.
RUN = 32
MOST_ROWS_SORTED = 100_000


@dataclass(frozen=True)
class Bins:
    """How each column becomes codes: 0 for missing, and from 1 for a level or a range of numbers.

    Attributes
    ----------
    edges : ndarray of shape (n_columns, width)
        The upper edges of each column's bins, padded with infinity to whole runs.
    n_levels : ndarray of shape (n_columns,)
        0 for a number.
    """

    edges: Floats
    n_levels: Ints

    def __post_init__(self) -> None:
        if self.edges.ndim != 2 or self.n_levels.shape != self.edges.shape[:1] or not self.edges.shape[1]:
            raise ValueError("the bins do not fit their columns")

    @classmethod
    def fit(cls, features: Features, most_bins: int = MOST_BINS) -> Self:
        """Put edges between distinct values, at quantiles if there are too many."""
        sample = features.values[:: len(features) // MOST_ROWS_SORTED + 1]
        columns = [
            np.empty(0) if n_levels else _edges(values, most_bins)
            for values, n_levels in zip(sample.T, features.n_levels, strict=True)
        ]
        edges = np.full((len(columns), RUN * (max(map(len, columns), default=0) // RUN + 1)), np.inf)
        for padded, column in zip(edges, columns, strict=True):
            padded[: len(column)] = column
        return cls(edges, features.n_levels)

    def codes(self, values: Floats) -> Ints:
        """Return codes of shape (n_columns, n_rows): stored by column, as splitting reads them."""
        if values.shape[1] != len(self.edges):
            raise ValueError(f"expected {len(self.edges)} columns, not {values.shape[1]}")
        codes = np.empty(values.shape[::-1], np.uint16)
        run_ends = kernel_array(self.edges[:, RUN - 1 :: RUN])
        _encode(kernel_array(values), self.edges, run_ends, self.n_levels, codes)
        return codes


def _edges(values: Floats, most_bins: int) -> Floats:
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    gaps = np.diff(ordered)
    # Values that differ only by rounding, such as sums of stage lengths, share a bin.
    after = np.flatnonzero(gaps > 1e-12 * np.abs(ordered[1:]))
    if len(after) >= most_bins:
        quantiles = np.arange(1, most_bins) * len(ordered) // most_bins
        after = after[np.unique(np.minimum(np.searchsorted(after, quantiles), len(after) - 1))]
    # Just off the middle, where a new value on the same lattice would lie and rounding would pick its side.
    edges: Floats = ordered[after] + 0.500123 * gaps[after]
    return edges


@kernel(allocates=False)
def _encode(values: Floats, edges: Floats, run_ends: Floats, n_levels: Ints, codes: Ints) -> None:
    for first in range(0, len(values), 1024):
        for column in range(len(edges)):
            found = codes[column, first : first + 1024]
            for row, value in enumerate(values[first : first + 1024, column]):
                if np.isnan(value):
                    found[row] = 0
                elif n_levels[column]:
                    found[row] = min(int(value) + 1, n_levels[column])
                else:
                    # Counting the runs below and then the edges in one run has no branch to mispredict.
                    start = RUN * _count_below(run_ends[column], value)
                    found[row] = 1 + start + _count_below(edges[column, start : start + RUN], value)


@kernel(allocates=False, inline="always")
def _count_below(edges: Floats, value: float) -> int:
    count = 0
    for index in range(len(edges)):
        count += edges[index] < value
    return count
