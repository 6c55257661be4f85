"""A Cox likelihood in which each arm has its own coefficients, with ages gathered into bins.

The baseline hazard is constant within each bin of age and period of entry, and is profiled out. One pass over
the people then gives the score and the information, with no sorting.

With r = exp(x·β) a person's risk, u the share of a cell that they lived, d its events and S = Σ u·r, the log
likelihood is Σ_events x·β − Σ_cells d·ln S. With m = Σ u·r·x / S, the score is Σ_events x − Σ_cells d·m, and
the information is Σ_cells (d/S · Σ u·r·x·xᵀ − d·m·mᵀ).
"""

from math import exp, log
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import lean_kernel, summing_kernel

#: Each bin holds an equal share of the events.
N_BINS = 12
#: An event at the very start of a bin must still have been at risk in it, for this share.
LEAST_PART = 0.01


class Exposure(NamedTuple):
    """How far each person was followed.

    Attributes
    ----------
    cell : ndarray of shape (n_people,)
        The last bin reached, counted through the periods.
    part : ndarray of shape (n_people,)
        The share of that bin that was lived.
    events : ndarray of shape (n_periods * N_BINS,)
    observed : ndarray of shape (n_arms, n_terms)
        The terms, summed over the events.
    """

    cell: Ints
    part: Floats
    events: Floats
    observed: Floats

    @classmethod
    def of(cls, x: Floats, arm: Ints, age: Floats, event: Bools, period_size: float, n_arms: int) -> Self:
        """Bin people among whom there is an event. A negative age is somebody not yet followed."""
        ages = np.sort(age[event])
        edges = ages[(np.arange(1, N_BINS + 1) * len(ages) - 1) // N_BINS]
        n_cells = N_BINS * (int((len(x) - 1) / period_size) + 1)
        exposure = cls(
            np.empty(len(x), np.int64), np.empty(len(x)), np.zeros(n_cells), np.zeros((n_arms, x.shape[1]))
        )
        _place(x, arm, age, event, edges, period_size, exposure)
        return exposure


@lean_kernel
def _place(
    x: Floats, arm: Ints, age: Floats, event: Bools, edges: Floats, period_size: float, exposure: Exposure
) -> None:
    for person in range(len(x)):
        last = 0
        for edge in range(N_BINS - 1):
            last += age[person] > edges[edge]
        start = edges[last - 1] if last else 0.0
        part = 1.0 if age[person] >= edges[last] else (age[person] - start) / (edges[last] - start)
        cell = exposure.cell[person] = int(person / period_size) * N_BINS + last
        exposure.part[person] = max(part, LEAST_PART * event[person])
        if event[person]:
            exposure.events[cell] += 1
            for term in range(x.shape[1]):
                exposure.observed[arm[person], term] += x[person, term]


def log_likelihood(x: Floats, arm: Ints, exposure: Exposure, slopes: Floats) -> tuple[float, Floats, Floats]:
    """Return the value, score and information at `slopes`, of shape (n_arms, n_terms) and flattened."""
    n_cells, (n_arms, n_terms) = len(exposure.events), slopes.shape
    means, passed = np.zeros((2, n_cells, n_arms, n_terms))
    squares, score = np.zeros((n_arms, n_terms, n_arms, n_terms)), exposure.observed.copy()
    hazards = np.zeros((2, n_cells))
    value = _accumulate(x, arm, exposure, slopes, np.empty(len(x)), hazards, passed, means, score, squares)
    spread = means.reshape(n_cells, -1)
    return value, score.ravel(), squares.reshape(slopes.size, -1) - spread.T @ spread


@summing_kernel
def _accumulate(
    x: Floats,
    arm: Ints,
    exposure: Exposure,
    slopes: Floats,
    risk: Floats,
    hazards: Floats,
    passed: Floats,
    means: Floats,
    score: Floats,
    squares: Floats,
) -> float:
    """Return the value, finish `score`, and leave the information's first part in `squares`, √d·m in `means`.

    `passed` sums r·x over those who lived through the bin before; `hazards` holds d/S and its earlier sum.
    """
    cell, part, events = exposure.cell, exposure.part, exposure.events
    n_arms, n_terms = slopes.shape
    for person in range(len(x)):
        own, at, log_risk = arm[person], cell[person], 0.0
        for term in range(n_terms):
            log_risk += x[person, term] * slopes[own, term]
        whole = risk[person] = exp(log_risk)
        partial = whole * part[person]
        for term in range(n_terms):
            passed[at, own, term] += whole * x[person, term]
            means[at, own, term] += partial * x[person, term]
    value = 0.0
    for own in range(n_arms):
        for term in range(n_terms):
            value += score[own, term] * slopes[own, term]
    for at in range(len(events) - 1, -1, -1):  # a period's last bin has nobody beyond it
        total = 0.0
        for own in range(n_arms):
            for term in range(n_terms if (at + 1) % N_BINS else 0):
                means[at, own, term] += passed[at + 1, own, term]
                passed[at, own, term] += passed[at + 1, own, term]
            total += means[at, own, 0]  # the first term is 1, so this is S
        if events[at]:
            hazards[0, at] = events[at] / total
            value -= events[at] * log(total)
        scale = events[at] ** 0.5 / total if events[at] else 0.0
        for own in range(n_arms):
            for term in range(n_terms):
                score[own, term] -= hazards[0, at] * means[at, own, term]
                means[at, own, term] *= scale
    for at in range(len(events)):
        hazards[1, at] = hazards[1, at - 1] + hazards[0, at - 1] if at % N_BINS else 0.0
    for person in range(len(x)):
        own, at, row = arm[person], cell[person], x[person]
        expected = risk[person] * (hazards[1, at] + part[person] * hazards[0, at])
        for term in range(n_terms):
            weight, sums = expected * row[term], squares[own, term, own]
            for other in range(n_terms):
                sums[other] += weight * row[other]
    return value
