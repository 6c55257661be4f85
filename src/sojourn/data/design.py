"""Design matrices: covariates as the terms of a linear model, and the products of those with the arm."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError
from sojourn.limits import MOST_TERMS

#: A column counts as a combination of earlier ones if they leave less than this share of its square.
LEAST_NEW_SHARE = 1e-10


@dataclass(frozen=True)
class LinearTerms:
    """The columns of a design matrix, each read from one covariate. Calling it gives the matrix.

    A number gives itself, a category gives indicators of its levels, and a covariate with missing values
    gives an indicator of that too. A missing value sits at its term's centre.

    Attributes
    ----------
    column : ndarray of shape (n_terms,)
        The feature that each term reads.
    level : ndarray of shape (n_terms,)
        The code that an indicator marks, or `NUMBER` or `MISSING`.
    centre, scale : ndarray of shape (n_terms,)
    intercept : bool
        Whether a constant leads the matrix.
    names : tuple of str
        Of the matrix's columns, where their coefficients are shown.
    """

    NUMBER = -1
    MISSING = -2
    #: Rarer levels share the reference, which bounds the cost of a category with thousands of levels.
    MOST_INDICATORS = 50

    column: Ints
    level: Ints
    centre: Floats
    scale: Floats
    intercept: bool = False
    names: tuple[str, ...] = ()

    @classmethod
    def fit(cls, features: Features) -> Self:
        """Choose standardised terms for a penalised model, leaving out those that do not vary."""
        values, n_levels = np.ascontiguousarray(features.values.T), features.n_levels
        is_seen = ~np.isnan(values)
        n_seen = is_seen.sum(axis=1)
        varies = np.fmin.reduce(values, axis=1, initial=np.inf) < np.fmax.reduce(
            values, axis=1, initial=-np.inf
        )
        mean = np.where(is_seen, values, 0).sum(axis=1) / n_seen.clip(1)
        spread = np.sqrt(np.square(np.where(is_seen, values - mean[:, None], 0)).sum(axis=1) / n_seen.clip(1))
        terms: list[tuple[int, int, float, float]] = []
        for column, count in enumerate(n_seen.tolist()):
            if 0 < count < len(features):
                terms.append((column, cls.MISSING, 1 - count / len(features), 0.5))
            if varies[column] and not n_levels[column]:
                terms.append((column, cls.NUMBER, mean[column], spread[column]))
            elif varies[column]:
                shares = np.bincount(values[column, is_seen[column]].astype(np.int64)) / count
                n_indicators = 1 if np.count_nonzero(shares) == 2 else np.count_nonzero(shares)
                commonest = np.argsort(-shares, kind="stable")[: min(n_indicators, cls.MOST_INDICATORS)]
                # One scale for all indicators, so that a penalty holds rare levels back the most.
                terms += [(column, level, shares[level], 0.5) for level in commonest]
        return cls._of(terms)

    @classmethod
    def identifiable(cls, features: Features, columns: Ints | None = None) -> Self:
        """Choose an intercept and named terms of which none is a combination of the others.

        They suit a model without a penalty. `columns` are the features to read; by default all.
        """
        every = cls.fit(features)
        wanted = np.arange(len(every.column))
        if columns is not None:
            wanted = wanted[np.isin(every.column, columns)]
        # A category's commonest level comes last, so that it is the one left out as the reference.
        candidates = every[wanted[np.lexsort((-wanted, every.column[wanted]))]]
        require_few_terms(candidates.width)
        x = candidates(features)
        terms = candidates[independent_columns(x.T @ x)]
        return replace(terms, intercept=True, names=("intercept", *terms._name(features.columns, " = ")))

    @classmethod
    def treatment_coded(cls, features: Features) -> Self:
        """Choose named terms as R does: numbers as they are, and each level against the first."""
        chosen: list[tuple[int, int, float, float]] = []
        for column, (values, n_levels) in enumerate(zip(features.values.T, features.n_levels, strict=True)):
            later_levels = np.unique(values[~np.isnan(values)])[1:].tolist() if n_levels else []
            chosen += [(column, level, 0.0, 1.0) for level in later_levels or [cls.NUMBER]]
        terms = cls._of(chosen)
        return replace(terms, names=terms._name(features.columns, "="))

    @classmethod
    def _of(cls, terms: list[tuple[int, int, float, float]]) -> Self:
        column, level, centre, scale = np.array(terms, float).reshape(-1, 4).T.copy()
        return cls(column.astype(np.int64), level.astype(np.int64), centre, scale)

    def _name(self, covariates: tuple[Covariate, ...], equals: str) -> tuple[str, ...]:
        names = []
        for column, level in zip(self.column, self.level, strict=True):
            covariate = covariates[column]
            if level >= 0 and covariate.levels:
                names.append(f"{covariate.name}{equals}{covariate.levels[level]}")
            else:
                names.append(f"{covariate.name} is missing" if level == self.MISSING else covariate.name)
        return tuple(names)

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return self.intercept + len(self.column)

    @property
    def to_units(self) -> Floats:
        """The matrix that turns an intercept and these terms' coefficients into the covariates' own units."""
        matrix = np.diag(np.append(1, 1 / self.scale))
        matrix[0, 1:] = -self.centre / self.scale
        return matrix

    def __getitem__(self, kept: Ints | Bools) -> Self:
        return type(self)(self.column[kept], self.level[kept], self.centre[kept], self.scale[kept])

    def __call__(self, features: Features, missing: float = 0.0) -> Floats:
        """Return the matrix of shape (n_rows, width); `missing` fills the gaps."""
        terms = features.values[:, self.column]
        gaps = np.isnan(terms)
        marks = np.flatnonzero(self.level != self.NUMBER)
        marks_missing = self.level[marks] == self.MISSING
        terms[:, marks] = np.where(marks_missing, gaps[:, marks], terms[:, marks] == self.level[marks])
        terms = (terms - self.centre) / self.scale
        terms[gaps & (self.level != self.MISSING)] = missing
        if self.intercept:
            terms = np.column_stack([np.ones(len(terms)), terms])
        return np.ascontiguousarray(terms)


@dataclass(frozen=True)
class ArmInteractions:
    """Products of patterns over the arms, such as indicators or contrasts, with the terms of a matrix.

    Attributes
    ----------
    patterns : ndarray of shape (n_arms, n_patterns)
    kept : ndarray of shape (n_patterns, n_terms)
        Marks the products that are in the design.
    """

    patterns: Floats
    kept: Bools

    def __call__(self, x: Floats, arm: Ints) -> Floats:
        """Return the products for rows of terms and the arms that they received."""
        pattern, term = np.nonzero(self.kept)
        return np.asarray(self.patterns[arm][:, pattern] * x[:, term])

    def by_arm(self, coefficients: Floats) -> Floats:
        """Turn the products' coefficients, (n_products, ...), into each arm's, (n_arms, n_terms, ...)."""
        table = np.zeros(self.kept.shape + coefficients.shape[1:])
        table[self.kept] = coefficients
        return np.tensordot(self.patterns, table, 1)


def require_few_terms(n_terms: int) -> None:
    """Refuse a regression whose matrix of cross-products would be too large to solve."""
    if n_terms > MOST_TERMS:
        raise InputError(
            f"A regression would have {n_terms:,} coefficients, and can have at most {MOST_TERMS:,}. Name "
            "fewer covariates, or merge rare categories or arms."
        )


def independent_columns(gram: Floats) -> Bools:
    """Mark the columns that are no combination of earlier ones, given their cross-products."""
    left, kept = gram.copy(), np.zeros(len(gram), bool)
    for column in range(len(gram)):
        if left[column, column] > LEAST_NEW_SHARE * gram[column, column]:
            kept[column], rest = True, slice(column + 1, None)
            left[rest, rest] -= np.outer(left[rest, column], left[column, rest] / left[column, column])
    return kept
