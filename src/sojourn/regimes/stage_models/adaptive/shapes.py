"""Functions of one covariate, and log risks that are sums of their products."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features, LinearTerms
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
        missing = cls._missing(terms, features)
        ordered = np.sort(np.where(missing, np.nan, terms(features)).astype(np.float32), axis=0)
        places = np.outer(np.linspace(0, 1, N_KNOTS), (~missing).sum(axis=0) - 1).round().astype(np.int64)
        knots = np.take_along_axis(ordered, places, axis=0).T.copy()
        tied = knots[:, :, None] == knots[:, None, :]
        ranks = tied @ np.linspace(0, 1, N_KNOTS) / tied.sum(axis=2)
        shapes = cls(terms, knots, ranks, np.zeros((len(knots), N_SHAPES)))
        totals = shapes(features)[1:].sum(axis=1, dtype=np.float64).reshape(-1, N_SHAPES)
        return replace(shapes, centres=totals / (~missing).sum(axis=0)[:, None])

    @staticmethod
    def _missing(terms: LinearTerms, features: Features) -> Bools:
        return np.asarray(np.isnan(features.values[:, terms.column]) & (terms.level != terms.MISSING))

    @property
    def can_curve(self) -> Bools:
        """Whether each term takes more than two values."""
        return np.asarray(np.count_nonzero(np.diff(self.knots), axis=1) > 1)

    def __getitem__(self, kept: Ints) -> "Shapes":
        terms = LinearTerms(*(field[kept] for field in vars(self.terms).values()))
        return Shapes(terms, self.knots[kept], self.ranks[kept], self.centres[kept])

    def __call__(self, features: Features) -> Floats:
        """Return float32 rows: ones, and then `N_SHAPES` for each term; a column per patient."""
        values = np.clip(self.terms(features).T, self.knots[:, :1], self.knots[:, -1:]).astype(np.float32)
        basis = np.ones((1 + len(values) * N_SHAPES, len(features)), np.float32)
        shapes = basis[1:].reshape(len(values), N_SHAPES, len(features))
        for own, value, knots, ranks in zip(shapes, values, self.knots, self.ranks, strict=True):
            own[:] = np.interp(value, knots, ranks)
        shapes *= np.pi * np.arange(N_SHAPES, dtype=np.float32)[:, None]
        np.cos(shapes, out=shapes)
        shapes *= np.sqrt(2, dtype=np.float32)
        shapes[:, 0] = values
        flat = ~self.can_curve
        shapes[flat, 1] = values[flat]
        shapes -= self.centres[:, :, None].astype(np.float32)
        shapes[flat, 2:] = 0
        shapes *= ~self._missing(self.terms, features).T[:, None]
        return basis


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
        return np.transpose(basis[self.factors[0]] * basis[self.factors[1]])

    def scaled(self, sizes: Floats) -> "LogRisk":
        """Multiply each product's coefficients, and merge equal products."""
        kept = self.coefficients.any(axis=1)
        factors, merged = np.unique(self.factors[:, kept], axis=1, return_inverse=True)
        coefficients = np.zeros((factors.shape[1], self.coefficients.shape[1]))
        np.add.at(coefficients, merged.ravel(), (self.coefficients * sizes[:, None])[kept])
        return LogRisk(self.shapes, factors, coefficients)
