"""The mode and curvature of the Cox partial likelihood of the arms, under a normal prior.

With Y_aj at risk in arm a at row j, and p_aj = Y_aj·exp(θ_a) / Σ_b Y_bj·exp(θ_b), each event of the row adds
its arm's indicator less p_j to the score and diag(p_j) − p_j·p_jᵀ to the information (Breslow's ties).
"""

from math import exp

import numpy as np

from sojourn.aliases import Floats
from sojourn.bandits.arrays import (
    EVENTS,
    INFORMATION,
    Posterior,
    RiskTable,
    inner_kernel,
    lean_kernel,
    summing_kernel,
)

#: The prior precision of each arm's log hazard, which makes a log hazard ratio standard normal.
PRIOR_PRECISION = 2.0
MOST_STEPS = 100
#: Newton's step in a log hazard ratio is cut to this, and is refined by a series only below half of it.
LONGEST_STEP = 1.0
#: Rows taken at a time with three or more arms, so that their shares stay in the processor's cache.
CHUNK = 256
#: The rows of the work array. Each arm's shares follow them.
INVERSE_TOTAL, TIED, HAZARD, SCORE, STEP, FIRST_SHARE = range(6)


def work_array(n_arms: int) -> Floats:
    """Make room for `fit_arms`."""
    return np.zeros((FIRST_SHARE + n_arms, CHUNK))


@summing_kernel
def fit_contrast(
    rows: RiskTable, n_rows: int, start: float, prior_precision: float, tolerance: float
) -> tuple[float, float, float]:
    """Return the second arm's log hazard ratio to the first, the data's information on it, and the events.

    With d events in a row, p the second arm's share and v = p(1 − p), the information is I = Σ d·v, and its
    derivatives are I′ = Σ d·v·(1 − 2p) and I″ = Σ d·v·(1 − 6v). They leave an error of the order of the
    step's fourth power, so from a warm start one pass is usually enough.
    """
    first, second = rows.at_risk[0], rows.at_risk[1]
    first_events, second_events = rows.events[0], rows.events[1]
    estimate, information, events = start, 0.0, 0.0
    for _ in range(MOST_STEPS):
        ratio = exp(estimate)
        events = score = information = times_share = times_variance = 0.0
        for row in range(n_rows):
            weighted = second[row] * ratio
            share = weighted / (first[row] + weighted)
            tied = first_events[row] + second_events[row]
            variance = share - share * share
            row_information = tied * variance
            events += tied
            score += second_events[row] - tied * share
            information += row_information
            times_share += row_information * share
            times_variance += row_information * variance
        slope = information - 2 * times_share  # I′
        curvature = information - 6 * times_variance  # I″
        precision = information + prior_precision
        step = (score - prior_precision * estimate) / precision
        if abs(step) > LONGEST_STEP / 2:
            estimate += max(-LONGEST_STEP, min(LONGEST_STEP, step))
            continue
        # The score vanishes at δ where step = δ + a·δ² + b·δ³, so δ ≈ step − a·step² + (2a² − b)·step³.
        a, b = slope / (2 * precision), curvature / (6 * precision)
        step *= 1 - step * (a - step * (2 * a * a - b))
        estimate += step
        information += step * (slope + step * curvature / 2)
        if step**4 < tolerance:
            break
    return estimate, information, events


@lean_kernel
def fit_arms(
    rows: RiskTable, n_rows: int, prior_precision: float, tolerance: float, posterior: Posterior, work: Floats
) -> None:
    """Move the posterior to the mode, starting from its mean."""
    mean, covariance, n_arms = posterior.mean, posterior.covariance, len(posterior.mean)
    if n_arms == 2:
        contrast, information, events = fit_contrast(
            rows, n_rows, mean[1] - mean[0], prior_precision / 2, tolerance
        )
        mean[0], mean[1] = -contrast / 2, contrast / 2
        covariance[0, 0] = covariance[1, 1] = 1 / (2 * information + prior_precision)
        posterior.totals[EVENTS], posterior.totals[INFORMATION] = events, information
        return
    score, step = work[SCORE], work[STEP]
    for _ in range(MOST_STEPS):
        # `covariance` holds the precision until it is inverted.
        posterior.totals[EVENTS] = _derivatives(rows, n_rows, mean, covariance, work)
        for arm in range(n_arms):
            score[arm] -= prior_precision * mean[arm]
            covariance[arm, arm] += prior_precision
            for other in range(n_arms):
                # Only the prior speaks of the arms' common level. Without one, this pins it.
                covariance[arm, other] += prior_precision == 0
        _invert(covariance)
        highest = lowest = 0.0
        for arm in range(n_arms):
            step[arm] = 0.0
            for other in range(n_arms):
                step[arm] += covariance[arm, other] * score[other]
            highest, lowest = max(highest, step[arm]), min(lowest, step[arm])
        for arm in range(n_arms):
            mean[arm] += step[arm] / max(1.0, (highest - lowest) / LONGEST_STEP)
        if (highest - lowest) ** 2 < tolerance:
            break


@summing_kernel
def _derivatives(rows: RiskTable, n_rows: int, mean: Floats, information: Floats, work: Floats) -> float:
    """Fill the information and, in `work`, the score; return the number of events."""
    n_arms = len(mean)
    inverse_total, tied, score, hazard = work[INVERSE_TOTAL], work[TIED], work[SCORE], work[HAZARD]
    for arm in range(n_arms):
        score[arm], hazard[arm] = 0.0, exp(mean[arm])
        for other in range(n_arms):
            information[arm, other] = 0.0
    n_events = 0.0
    for first in range(0, n_rows, CHUNK):
        size = min(CHUNK, n_rows - first)
        for row in range(size):
            inverse_total[row] = tied[row] = 0.0
        for arm in range(n_arms):
            at_risk, events, weight = rows.at_risk[arm, first:], rows.events[arm, first:], hazard[arm]
            for row in range(size):
                inverse_total[row] += at_risk[row] * weight
                tied[row] += events[row]
        for row in range(size):
            inverse_total[row] = 1 / inverse_total[row]
            n_events += tied[row]
        for arm in range(n_arms):
            at_risk, events, weight = rows.at_risk[arm, first:], rows.events[arm, first:], hazard[arm]
            share, excess = work[FIRST_SHARE + arm], 0.0
            for row in range(size):
                share[row] = at_risk[row] * weight * inverse_total[row]
                excess += events[row] - tied[row] * share[row]
            score[arm] += excess
            for other in range(arm):  # the shares sum to 1, so p_a − p_a² is the sum of p_a·p_b over b ≠ a
                other_share, overlap = work[FIRST_SHARE + other], 0.0
                for row in range(size):
                    overlap += tied[row] * share[row] * other_share[row]
                information[arm, arm] += overlap
                information[other, other] += overlap
                information[arm, other] -= overlap
                information[other, arm] -= overlap
    return n_events


@inner_kernel
def _invert(matrix: Floats) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    size = len(matrix)
    for pivot in range(size):
        inverse = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for column in range(size):
            matrix[pivot, column] *= inverse
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
