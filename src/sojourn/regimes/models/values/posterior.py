"""Draws of the regression, kept in a form that holds nothing of any one patient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.parallel import chunks
from sojourn.regimes.models.values.factors import Binning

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

    @cached_property
    def _matrix(self) -> "sparse.csr_array":
        shape = self.shape[0] * self.shape[1], self.products.shape[1]
        return sparse.csr_array((self.coefficients, (self.part, self.product)), shape)

    def draws(self, features: Features) -> Floats:
        """Return float32 shares of shape (n_arms, 1 + n_draws, n_rows): the estimate, and then the draws."""
        codes = self.binning(features)
        draws = np.empty((self.shape[0] - 1, self.shape[1], len(features)), np.float32)
        first_bins = self.tables.shape[1] * np.arange(len(self.tables))[:, None]
        for rows in chunks(len(features), ROWS_PER_CHUNK):
            values = self.tables.take(first_bins + codes[self.term, rows])
            values = np.vstack([values, np.ones((1, values.shape[1]), np.float32)])
            parts = (self._matrix @ values[self.products].prod(axis=0)).reshape(*self.shape, -1)
            # The logistic function, by way of numpy's vectorised tanh.
            draws[:, :, rows] = (1 + np.tanh((parts[:-1] + parts[-1]) / 2)) / 2
        return draws
