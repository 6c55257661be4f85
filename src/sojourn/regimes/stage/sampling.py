"""How a study's rows were sampled: what each stands for, and which of them depend on each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from sojourn.aliases import Bools, Floats, Ints
from sojourn.survival.few_clusters import Correction

#: Two clusters say nothing of their spread. Limits this many times wider say as little, and stay finite.
MOST_WIDENING = 20.0


@dataclass(frozen=True)
class Sampling:
    """The weight and the cluster of each row. A unit is a cluster, or else a row.

    Attributes
    ----------
    weights : ndarray of shape (n_rows,)
        They average 1 over the study's patients.
    clusters : ndarray of shape (n_rows,) or None
        Codes, which may have gaps.
    """

    weights: Floats
    clusters: Ints | None = None

    @classmethod
    def simple(cls, n_rows: int) -> Self:
        """Describe independent rows that count alike."""
        return cls(np.ones(n_rows))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.weights[rows], None if self.clusters is None else self.clusters[rows])

    @property
    def units(self) -> Ints:
        """Each row's unit, numbered from 0 without gaps."""
        if self.clusters is None:
            return np.arange(len(self.weights))
        return np.unique(self.clusters, return_inverse=True)[1]

    @property
    def n_units(self) -> int:
        """The number of independent units."""
        return int(self.units.max(initial=-1)) + 1

    def weighted(self, values: Floats) -> Floats:
        """Multiply an array with a leading axis of rows by their weights."""
        return (values.T * self.weights).T

    def by_unit(self, values: Floats) -> Floats:
        """Add up values of shape (n_rows,) or (n_rows, n_columns) within each unit."""
        if self.clusters is None or not len(values):
            return values
        n_rows = len(values)
        return np.asarray(scipy.sparse.csr_array((np.ones(n_rows), (self.units, np.arange(n_rows)))) @ values)

    def z_score(self, values: Floats) -> float:
        """Return the weighted total of values over its standard error, if their expectation is 0."""
        totals = self.by_unit(self.weighted(values))
        return float(totals.sum() / max(np.sqrt(totals @ totals), 1e-300))

    def design_effect(self, terms: Floats, outcome: Floats, residual: Floats) -> float:
        """Return how much clusters widen the variance of slopes on these terms, with the allowance for few.

        A model may have fitted the clusters' own luck, so their likeness is read from the plain outcomes.
        """
        if self.clusters is None:
            return 1.0
        about_mean = outcome - np.average(outcome, weights=self.weights)
        scores, independent = (self.weighted(terms * each[:, None]) for each in (about_mean, residual))
        scores -= scores.mean(axis=0)
        excess = float(np.sum(self.by_unit(scores) ** 2) - np.sum(scores**2))
        few = Correction.if_few(self.weights, self.units, 2).multiplier(0.95) / Correction().multiplier(0.95)
        return max(1 + excess / float(np.sum(independent**2) + 1e-12), 1) * min(few, MOST_WIDENING) ** 2

    def folds(self, n_folds: int, strata: Ints | Bools, rng: np.random.Generator) -> Ints:
        """Deal whole units into folds at random, evenly among units whose rows have like strata."""
        units = self.units
        mean_stratum = np.bincount(units, strata) / np.bincount(units)
        order = np.lexsort([rng.permutation(len(mean_stratum)), mean_stratum])
        return np.asarray((np.argsort(order) % n_folds)[units])
