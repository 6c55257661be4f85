"""Functions of one covariate, and log risks that are sums of their products."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.kernels import kernel, kernel_array
from sojourn.parallel import chunks
from sojourn.survival.curve_cox import MOST_LOG_RISK

#: A term's shapes are its value and then cosines of its rank, the first of which is a flattened line.
N_SHAPES = 7
N_KNOTS = 21


@dataclass(frozen=True)
class Shapes:
    """`N_SHAPES` functions of each linear term, all centred. A missing value gives 0.

    Attributes
    ----------
    terms : LinearTerms
    knots, ranks : ndarray of shape (n_terms, N_KNOTS)
        Quantiles of each term and their ranks from 0 to 1. A new value is held within them.
    centres : ndarray of shape (n_terms, N_SHAPES)
    """

    terms: LinearTerms
    knots: Floats
    ranks: Floats
    centres: Floats

    @classmethod
    def fit(cls, features: Features) -> Self:
        """Take scales and quantiles from training rows."""
        terms = LinearTerms.fit(features)
        values = cls._values(terms, features)
        n_seen = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
        places = (np.linspace(0, 1, N_KNOTS) * (n_seen - 1)).round().astype(np.int64)
        knots = np.take_along_axis(np.sort(values), places, axis=1)
        tied = knots[:, :, None] == knots[:, None, :]
        ranks = tied @ np.linspace(0, 1, N_KNOTS) / tied.sum(axis=2)
        shapes = cls(terms, knots, ranks, np.zeros((len(knots), N_SHAPES)))
        totals = shapes(features)[1:].sum(axis=1, dtype=np.float64).reshape(-1, N_SHAPES)
        return replace(shapes, centres=totals / n_seen)

    def __post_init__(self) -> None:
        # The kernel does not check bounds, and these arrays may come from a file.
        n_terms = len(self.terms.column)
        if not self.knots.shape == self.ranks.shape == (n_terms, N_KNOTS) or self.centres.shape != (
            n_terms,
            N_SHAPES,
        ):
            raise ValueError("the shapes do not fit their terms")

    @staticmethod
    def _values(terms: LinearTerms, features: Features) -> Floats:
        """Return a row for each term, in single precision so that values equal up to rounding are tied."""
        return kernel_array(terms(features, missing=np.nan).T, np.float32)

    @property
    def can_curve(self) -> Bools:
        """Whether each term takes more than two values."""
        return np.asarray(np.count_nonzero(np.diff(self.knots), axis=1) > 1)

    def __getitem__(self, kept: Ints) -> "Shapes":
        return Shapes(self.terms[kept], self.knots[kept], self.ranks[kept], self.centres[kept])

    def __call__(self, features: Features) -> Floats:
        """Return float32 rows: ones, and then `N_SHAPES` for each term; a column per patient."""
        basis = np.empty((1 + len(self.knots) * N_SHAPES, len(features)), np.float32)
        _fill_basis(self._values(self.terms, features), self.knots, self.ranks, self.centres, basis)
        return basis


@kernel(allocates=False)
def _fill_basis(values: Floats, knots: Floats, ranks: Floats, centres: Floats, basis: Floats) -> None:
    basis[0] = 1
    for term in range(len(knots)):
        shapes, at, rank = basis[1 + term * N_SHAPES : 1 + (term + 1) * N_SHAPES], knots[term], ranks[term]
        can_curve = False
        for knot in at:
            can_curve |= at[0] < knot < at[-1]
        shapes[:] = 0
        for row, raw in enumerate(values[term]):
            if np.isnan(raw):
                continue
            value, below = min(max(raw, at[0]), at[-1]), 0
            shapes[0, row] = value - centres[term, 0]
            if not can_curve:
                shapes[1, row] = shapes[0, row]
                continue
            for index in range(1, N_KNOTS - 1):
                below += at[index] <= value
            step = (value - at[below]) / (at[below + 1] - at[below] + 1e-30)
            first = np.cos(np.pi * (rank[below] + step * (rank[below + 1] - rank[below])))
            before, cosine = 1.0, first
            for order in range(1, N_SHAPES):
                shapes[order, row] = np.sqrt(2) * cosine - centres[term, order]
                before, cosine = cosine, 2 * first * cosine - before


@dataclass(frozen=True)
class LogRisk:
    """Each arm's log risk at one stage.

    Attributes
    ----------
    shapes : Shapes
    factors : ndarray of shape (2, n_products)
        The two rows of the basis that each product multiplies; row 0 is the constant.
    coefficients : ndarray of shape (n_products, n_arms)
    """

    shapes: Shapes
    factors: Ints
    coefficients: Floats

    def __call__(self, features: Features) -> Floats:
        """Return log risks of shape (n_rows, n_arms)."""
        parts = [self.products(features[rows]) @ self.coefficients for rows in chunks(len(features))]
        return np.clip(np.concatenate(parts), -MOST_LOG_RISK, MOST_LOG_RISK)

    def products(self, features: Features) -> Floats:
        """Return the products, of shape (n_rows, n_products)."""
        basis = self.shapes(features)
        return np.asarray(basis[self.factors[0]] * basis[self.factors[1]]).T

    def scaled(self, sizes: Floats) -> "LogRisk":
        """Multiply each product's coefficients, and merge equal products."""
        kept = self.coefficients.any(axis=1)
        factors, merged = np.unique(self.factors[:, kept], axis=1, return_inverse=True)
        coefficients = np.zeros((factors.shape[1], self.coefficients.shape[1]))
        np.add.at(coefficients, merged.ravel(), (self.coefficients * sizes[:, None])[kept])
        return LogRisk(self.shapes, factors, coefficients)
