"""The personalised model's posterior, in which an interaction is taken to be absent until the data show it.

A person's log hazard is the sum of prognostic terms, an effect of the arm, and interactions of the arm with
each term. Each interaction is 0, or else normal. The share that are not 0 is learned with them.
"""

from functools import cache
from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.estimators.arrays import summing_kernel
from sojourn.bandits.personalised.likelihood import Exposure, log_likelihood
from sojourn.survival.newton import maximise

#: Prior variances of an arm's effect, and of a prognostic slope and an interaction per standard deviation.
ARM_VARIANCE, PROGNOSTIC_VARIANCE, INTERACTION_VARIANCE = 0.5, 0.25, 0.1
N_SWEEPS = 3


class Belief(NamedTuple):
    """The coefficients of each arm's log hazard ratio against the first.

    Attributes
    ----------
    mean : ndarray of shape (n_arms - 1, n_terms)
    covariance : ndarray of shape (n_arms - 1, n_terms, n_arms - 1, n_terms)
    """

    mean: Floats
    covariance: Floats


@cache
def _codes(n_arms: int) -> Floats:
    """Return what each arm takes from the prognostic block and from each block of effects."""
    effects = np.array([[-0.5], [0.5]]) if n_arms == 2 else np.eye(n_arms)
    return np.column_stack([np.ones(n_arms), effects])


def _mix(codes: Floats, matrix: Floats) -> Floats:
    """Return (codes ⊗ I) matrix (codes ⊗ I)ᵀ for a symmetric matrix."""
    size = len(matrix) // codes.shape[1] * len(codes)
    half = (codes @ matrix.reshape(codes.shape[1], -1)).reshape(size, -1)
    return (codes @ half.T.reshape(codes.shape[1], -1)).reshape(size, size)


def fit_belief(
    x: Floats,
    arm: Ints,
    age: Floats,
    event: Bools,
    *,
    n_arms: int,
    period_size: float,
    interactions: float,
    tolerance: float,
    start: Floats | None = None,
) -> tuple[Belief, Floats]:
    """Return the posterior, and the mode with every interaction present, from which a later fit may start.

    Parameters
    ----------
    x : ndarray of shape (n_people, n_terms)
        In order of entry, led by a constant.
    arm, age, event : ndarray of shape (n_people,)
    period_size : float
        People are compared only within runs of this many.
    interactions : float
        About how many are expected beforehand.
    """
    codes, n_terms = _codes(n_arms), x.shape[1]
    prior = np.full((codes.shape[1], n_terms), INTERACTION_VARIANCE)
    prior[0], prior[1:, 0] = PROGNOSTIC_VARIANCE, ARM_VARIANCE * (2 if n_arms == 2 else 1)
    mode: Floats = np.zeros(prior.size)
    covariance: Floats = np.diag(prior.ravel())
    if event.any():
        exposure = Exposure.of(x, arm, age, event, period_size, n_arms)

        def objective(point: Floats) -> tuple[float, Floats, Floats]:
            value, score, information = log_likelihood(x, arm, exposure, codes @ point.reshape(prior.shape))
            return value, (codes.T @ score.reshape(n_arms, -1)).ravel(), _mix(codes.T, information)

        best = maximise(objective, mode if start is None else start, 1 / prior.ravel(), tolerance)
        mode, covariance = best.point, np.linalg.inv(best.information)
    mean = mode.copy()
    _select(
        mean, covariance, n_terms, interactions, prior.ravel(), np.zeros(prior.size), np.empty(prior.size)
    )
    contrasts = codes[1:] - codes[0]
    shape = (n_arms - 1, n_terms)
    return Belief(contrasts @ mean.reshape(prior.shape), _mix(contrasts, covariance).reshape(shape * 2)), mode


@summing_kernel
def _select(
    mean: Floats,
    covariance: Floats,
    n_terms: int,
    interactions: float,
    prior: Floats,
    present: Floats,
    column: Floats,
) -> None:
    """Narrow each interaction's normal prior in turn, until it gives the mean that the mixture would."""
    size, total = len(mean), 0.0
    n_interactions = (size // n_terms - 1) * (n_terms - 1)
    for _ in range(N_SWEEPS):
        for at in range(n_terms, size):
            if at % n_terms == 0:
                continue
            # What the data and the other priors say of this one.
            variance = 1 / max(1 / covariance[at, at] - 1 / prior[at], 1e-3)
            estimate = mean[at] * variance / covariance[at, at]
            kept = INTERACTION_VARIANCE / (INTERACTION_VARIANCE + variance)
            evidence = sqrt(1 - kept) * exp(min(kept * estimate**2 / variance / 2, 50.0))
            total -= present[at]
            odds = evidence * (interactions + total / 2) / (n_interactions - total / 2)
            present[at] = odds / (1 + odds)
            total += present[at]
            narrowed = max(variance * present[at] * kept / (1 - present[at] * kept), 1e-7)
            added, prior[at] = 1 / narrowed - 1 / prior[at], narrowed
            gain, pull = added / (1 + added * covariance[at, at]), mean[at]
            for row in range(size):
                column[row] = covariance[at, row]
            for row in range(size):
                factor, values = gain * column[row], covariance[row]
                mean[row] -= factor * pull
                for other in range(size):
                    values[other] -= factor * column[other]
