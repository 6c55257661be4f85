"""Design matrices: covariates as the terms of a linear model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features


@dataclass(frozen=True)
class LinearTerms:
    """Standardised terms for a penalised linear model.

    A number gives itself, a category gives an indicator for each of its commonest levels, and a column with
    missing values gives an indicator of that too. A missing value sits at its term's mean. Terms that do not
    vary are left out.

    Attributes
    ----------
    column : ndarray of shape (n_terms,)
        The feature that each term reads.
    level : ndarray of shape (n_terms,)
        The code that an indicator marks, or `NUMBER` or `MISSING`.
    centre, scale : ndarray of shape (n_terms,)
    """

    NUMBER = -1
    MISSING = -2
    #: Rarer levels share the reference, which bounds the cost of a category with thousands of levels.
    MOST_INDICATORS = 50

    column: Ints
    level: Ints
    centre: Floats
    scale: Floats

    @classmethod
    def fit(cls, features: Features) -> Self:
        """Choose the terms and their scales from training rows."""
        terms: list[tuple[int, int, float, float]] = []
        for column, (values, n_levels) in enumerate(zip(features.values.T, features.n_levels, strict=True)):
            seen = values[~np.isnan(values)]
            if 0 < len(seen) < len(values):
                terms.append((column, cls.MISSING, 1 - len(seen) / len(values), 0.5))
            if not len(seen) or seen.min() == seen.max():
                continue
            if not n_levels:
                terms.append((column, cls.NUMBER, seen.mean(), seen.std()))
                continue
            shares = np.bincount(seen.astype(np.int64)) / len(seen)
            n_indicators = 1 if np.count_nonzero(shares) == 2 else np.count_nonzero(shares)
            commonest = np.argsort(-shares, kind="stable")[: min(n_indicators, cls.MOST_INDICATORS)]
            # One scale for all indicators, so that a penalty holds rare levels back the most.
            terms += [(column, level, shares[level], 0.5) for level in commonest]
        table = np.array(terms, float).reshape(-1, 4).T.copy()
        return cls(table[0].astype(np.int64), table[1].astype(np.int64), table[2], table[3])

    def __call__(self, features: Features, missing: float = 0.0) -> Floats:
        """Return the matrix of shape (n_rows, n_terms), without an intercept; `missing` fills the gaps."""
        terms = features.values[:, self.column]
        gaps = np.isnan(terms)
        marks = np.flatnonzero(self.level != self.NUMBER)
        marks_missing = self.level[marks] == self.MISSING
        terms[:, marks] = np.where(marks_missing, gaps[:, marks], terms[:, marks] == self.level[marks])
        terms = (terms - self.centre) / self.scale
        terms[gaps & (self.level != self.MISSING)] = missing
        return np.ascontiguousarray(terms)
