"""Draws of the regression, kept in a form that holds nothing of any one patient."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.kernels import kernel, kernel_array
from sojourn.parallel import chunks
from sojourn.regimes.models.values.factors import Binning
from sojourn.regimes.models.values.sweep import MOST_FACTORS

#: So many rows' products fit in the processor's cache.
ROWS_PER_CHUNK = 512


@dataclass(frozen=True)
class ValuePosterior:
    """Draws of each arm's value, as a share of its possible range.

    Attributes
    ----------
    binning : Binning
    term, tables : ndarrays of shape (n_factors,) and (n_factors, N_BINS)
        The term that each factor in use reads, and its value in each bin.
    products : ndarray of shape (MOST_FACTORS, n_products)
        Their factors, of which -1 is the constant 1.
    shape : tuple of int
        (n_arms + 1, 1 + n_draws). Log odds have a part for each arm, and last one that all share. Their mean
        comes before the draws.
    part, product, coefficients : ndarray of shape (n_coefficients,)
        Each coefficient's place in the flattened `shape`, its product and its value.
    """

    binning: Binning
    term: Ints
    tables: Floats
    products: Ints
    shape: tuple[int, int]
    part: Ints
    product: Ints
    coefficients: Floats

    def __post_init__(self) -> None:
        # The kernel does not check bounds, and these arrays may come from a file.
        n_factors, n_products = len(self.tables), self.products.shape[1]
        if not (
            self.products.shape == (MOST_FACTORS, n_products)
            and self.part.shape == self.product.shape == self.coefficients.shape == (len(self.part),)
            and _within(self.products, -1, n_factors)
            and _within(self.part, 0, self.shape[0] * self.shape[1])
            and _within(self.product, 0, n_products)
        ):
            raise ValueError("the posterior's coefficients do not fit its products")

    @cached_property
    def _of_all(self) -> "_Terms":
        return _Terms.of(self.products, self.product, self.part, self.coefficients)

    @cached_property
    def _of_mean(self) -> "_Terms":
        part, draw = np.divmod(self.part, self.shape[1])
        return _Terms.of(
            self.products, self.product[draw == 0], part[draw == 0], self.coefficients[draw == 0]
        )

    def draws(self, features: Features, only_mean: bool = False) -> Floats:
        """Return float32 shares of shape (n_arms, 1 + n_draws, n_rows): the estimate, and then the draws."""
        codes, terms = self.binning(features), self._of_mean if only_mean else self._of_all
        shape = self.shape[0], 1 if only_mean else self.shape[1]
        draws = np.empty((shape[0] - 1, shape[1], len(features)), np.float32)
        first_bins = self.tables.shape[1] * np.arange(len(self.tables))[:, None]
        for rows in chunks(len(features), ROWS_PER_CHUNK):
            values = self.tables.take(first_bins + codes[self.term, rows])
            values = np.vstack([values, np.ones((1, values.shape[1]))], dtype=np.float32)
            parts = np.zeros((*shape, values.shape[1]), np.float32)
            _add_products(values, *terms, parts.reshape(shape[0] * shape[1], values.shape[1]))
            # The logistic function, by way of numpy's vectorised tanh.
            draws[:, :, rows] = (1 + np.tanh((parts[:-1] + parts[-1]) / 2)) / 2
        return draws


class _Terms(NamedTuple):
    """Coefficients in the order of their products, each with its part and the factors of its product."""

    factors: Ints
    part: Ints
    coefficients: Floats

    @classmethod
    def of(cls, products: Ints, product: Ints, part: Ints, coefficients: Floats) -> "_Terms":
        order = np.argsort(product, kind="stable")
        return cls(
            kernel_array(products.T[product[order]], np.int64),
            kernel_array(part[order], np.int64),
            kernel_array(coefficients[order], np.float32),
        )


def _within(places: Ints, least: int, end: int) -> bool:
    return bool(((least <= places) & (places < end)).all())


@kernel(allocates=False)
def _add_products(values: Floats, factors: Ints, part: Ints, coefficients: Floats, parts: Floats) -> None:
    """Add each coefficient times its product to its part; the last row of `values` is the constant."""
    for term in range(len(part)):
        first, second, third = values[factors[term, 0]], values[factors[term, 1]], values[factors[term, 2]]
        total, coefficient = parts[part[term]], coefficients[term]
        for row in range(len(total)):
            total[row] += coefficient * (first[row] * second[row] * third[row])
