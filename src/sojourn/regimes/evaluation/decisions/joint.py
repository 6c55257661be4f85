"""Statements about several estimates at once. Their errors come as `Estimate.error_parts` gives them."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr

from sojourn.aliases import Floats
from sojourn.regimes.evaluation.estimates import ROUNDING, Precision

#: A direction with less than this share of the greatest variance follows from the others, up to rounding
#: and the caps on weights.
LEAST_VARIANCE = 1e-3
#: Enough to find the chance that all intervals hold to 0.1 of a point.
N_DRAWS = 50_000
DRAWS_AT_ONCE = 1_000


class Wald(NamedTuple):
    """A test that some estimates have the same expectation."""

    statistic: float
    freedom: int
    p_value: float


def covariance(parts: Floats) -> Floats:
    """Return the covariance of estimates, from error parts of shape (n_units, n_parts, n_estimates)."""
    rows = parts.reshape(-1, parts.shape[-1])
    return rows.T @ rows


def equality(estimates: Floats, parts: Floats) -> Wald:
    """Test equality in as many directions as the estimates are free to differ.

    The statistic is referred to Hotelling's distribution, with the mean precision of those directions.
    """
    # Centring on the precise estimates keeps a very noisy one out of every other difference.
    variances = np.diag(covariance(parts))
    reference = int(variances.argmin())
    differences, parts = estimates - estimates[reference], parts - parts[..., reference, None]
    errors = np.sqrt(np.diag(covariance(parts)))
    free = errors > ROUNDING * np.sqrt(variances)
    if not free.any():
        return Wald(0.0, 0, 1.0)
    differences, parts = differences[free] / errors[free], parts[..., free] / errors[free]
    sizes, directions = np.linalg.eigh(covariance(parts))
    directions = directions[:, sizes > LEAST_VARIANCE * sizes.max()]
    precision, rank = Precision.of_parts(parts @ directions), directions.shape[1]
    statistic = float(np.sum((differences @ directions / precision.errors) ** 2))
    freedom = 1 / np.mean(1 / precision.freedom)
    if (left := freedom - rank + 1) <= 0:
        return Wald(statistic, rank, 1.0)
    return Wald(statistic, rank, float(fdtrc(rank, left, statistic * left / (rank * freedom))))


def level_of_each(variance: Floats, contrasts: Floats, level: float) -> float:
    """Return the level at which each contrast's interval makes them all hold together at `level`.

    `contrasts` has shape (n_estimates, n_contrasts). The greatest of their errors is simulated as normal.
    """
    sizes, directions = np.linalg.eigh(variance)
    loadings = (directions * np.sqrt(np.maximum(sizes, 0))).T @ contrasts
    errors = np.linalg.norm(loadings, axis=0)
    free = errors > ROUNDING * errors.max()
    if free.sum() < 2:
        return level
    loadings, rng = loadings[:, free] / errors[free], np.random.default_rng(0)
    greatest = [
        np.abs(rng.standard_normal((DRAWS_AT_ONCE, len(sizes))) @ loadings).max(axis=1)
        for _ in range(N_DRAWS // DRAWS_AT_ONCE)
    ]
    return max(float(2 * ndtr(np.quantile(greatest, level)) - 1), level)
