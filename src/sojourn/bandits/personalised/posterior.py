"""The personalised model's posterior, in which an interaction is taken to be absent until the data show it.

A person's log hazard is the sum of prognostic terms, an effect of the arm, and interactions of the arm with
each term. Each interaction is 0, or else normal. The share that are not 0 is learned with them.
"""

from functools import cache
from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import summing_kernel
from sojourn.bandits.personalised.likelihood import Exposure, log_likelihood
from sojourn.survival.newton import maximise

#: Prior variances of an arm's effect, and of a prognostic slope and an interaction per standard deviation.
ARM_VARIANCE, PROGNOSTIC_VARIANCE, INTERACTION_VARIANCE = 0.5, 0.25, 0.1
N_SWEEPS = 3
#: Bounds that keep a sweep finite: on the data's precision, the log Bayes factor, and a narrowed variance.
LEAST_PRECISION, MOST_LOG_EVIDENCE, LEAST_VARIANCE = 1e-3, 50.0, 1e-7


class Coefficients(NamedTuple):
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


def fit_coefficients(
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
) -> tuple[Coefficients, Floats]:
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
        mode, covariance = best.checked("the personalised model"), np.linalg.inv(best.information)
    mean = mode.copy()
    _shrink(mean, covariance, n_terms, interactions, prior.ravel(), *np.zeros((2, prior.size)))
    contrasts = codes[1:] - codes[0]
    shape = (n_arms - 1, n_terms)
    return Coefficients(
        contrasts @ mean.reshape(prior.shape), _mix(contrasts, covariance).reshape(shape * 2)
    ), mode


@summing_kernel
def _shrink(
    mean: Floats,
    covariance: Floats,
    n_terms: int,
    interactions: float,
    prior: Floats,
    present: Floats,
    column: Floats,
) -> None:
    """Narrow each interaction's normal prior in turn, until it gives the mean that the mixture would.

    Without its own prior, an interaction has an estimate b of variance v. If present, with prior variance τ,
    its mean is k·b for k = τ/(τ + v), and the Bayes factor for its presence is √(1 − k)·exp(k·b²/2v).
    """
    size, n_present = len(mean), 0.0
    n_interactions = (size // n_terms - 1) * (n_terms - 1)
    for _ in range(N_SWEEPS):
        for at in range(n_terms, size):
            if at % n_terms == 0:  # an arm's own effect
                continue
            variance = 1 / max(1 / covariance[at, at] - 1 / prior[at], LEAST_PRECISION)
            estimate = mean[at] * variance / covariance[at, at]
            kept = INTERACTION_VARIANCE / (INTERACTION_VARIANCE + variance)
            evidence = sqrt(1 - kept) * exp(min(kept * estimate**2 / variance / 2, MOST_LOG_EVIDENCE))
            # The prior odds are revised by the others' chances of presence, which count for half.
            n_present -= present[at]
            odds = evidence * (interactions + n_present / 2) / (n_interactions - n_present / 2)
            present[at] = odds / (1 + odds)
            n_present += present[at]
            # A normal prior of this variance would give the mean present · k · b.
            narrowed = max(variance * present[at] * kept / (1 - present[at] * kept), LEAST_VARIANCE)
            added_precision, prior[at] = 1 / narrowed - 1 / prior[at], narrowed
            # Sherman and Morrison's update of the posterior for that precision.
            gain, pull = added_precision / (1 + added_precision * covariance[at, at]), mean[at]
            for row in range(size):
                column[row] = covariance[at, row]
            for row in range(size):
                factor, values = gain * column[row], covariance[row]
                mean[row] -= factor * pull
                for other in range(size):
                    values[other] -= factor * column[other]
