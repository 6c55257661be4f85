"""One number for each row of a node, whose sum over a child measures how that child differs.

With R and D a row's masses at risk and of events in a cell, and h the node's hazard there, the score is
Σ w (D − R h). The log-rank rule has w = 1, so that a child's sum is its observed minus expected events. The
mean rule's w makes the score the row's influence on the node's restricted mean, with its sign turned.
"""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel
from sojourn.survival.outcome_curves import Masses, OutcomeCurves, add_up, product_limit

LOG_RANK, MEAN, GIVEN = range(3)
#: Cells of equal event mass on which splits are scored.
N_GROUPS = 16


class Target(NamedTuple):
    """What a tree tries to separate.

    Attributes
    ----------
    rule : int
        `LOG_RANK`, `MEAN`, or `GIVEN` for scores that are the same in every node.
    masses : Masses
        Empty for given scores.
    widths : ndarray of shape (n_cells,)
        The share of the horizon from each cell's events to the next cell's.
    given : float32 array of shape (n_rows,)
    """

    rule: int
    masses: Masses
    widths: Floats
    given: Floats


def survival_target(outcomes: OutcomeCurves, rule: int) -> Target:
    """Prepare outcomes for the log-rank or the mean rule."""
    grouped = outcomes.grouped(N_GROUPS)
    widths = np.diff(grouped.grid / outcomes.grid[-1], append=1.0)
    return Target(rule, grouped.masses, widths, np.empty(0, np.float32))


def regression_target(outcome: Floats) -> Target:
    """Prepare numbers, which are their own scores once standardised."""
    scores = (outcome - outcome.mean()) / (outcome.std() or 1)
    return Target(
        GIVEN, Masses.steps(np.empty(0), np.empty(0), np.empty(0), 0), np.empty(0), scores.astype(np.float32)
    )


class ScoreSpace(NamedTuple):
    """Scratch arrays for `score_rows`."""

    at_risk: Floats
    events: Floats
    passed: Floats
    survival: Floats
    factors: Floats
    ones: Floats


def score_space(target: Target, n_rows: int) -> ScoreSpace:
    """Allocate scratch arrays for nodes of up to `n_rows`."""
    n_cells = len(target.widths)
    return ScoreSpace(
        at_risk=np.empty(n_cells),
        events=np.empty(n_cells),
        passed=np.empty(n_cells, np.float32),
        survival=np.empty(n_cells, np.float32),
        factors=np.empty(2 * n_cells, np.float32),
        ones=np.ones(n_rows, np.float32),
    )


@kernel(allocates=False, fastmath=True)
def score_rows(target: Target, rows: Ints, space: ScoreSpace, scores: Floats) -> None:
    """Fill `scores`, by position in `rows`."""
    if target.rule == GIVEN:
        for position in range(len(rows)):
            scores[position] = target.given[rows[position]]
        return
    masses, at_risk, events, factors = target.masses, space.at_risk, space.events, space.factors
    n_cells = len(at_risk)
    add_up(masses, rows, space.ones, at_risk, events, factors)
    # `factors` multiplies a row of `masses.curves`: −w h for each cell, then w.
    weights = factors[n_cells:]
    weights[:] = 1
    if target.rule == MEAN:
        product_limit(at_risk, events, space.survival)
        area = 0.0
        for cell in range(n_cells - 1, -1, -1):
            area += space.survival[cell] * target.widths[cell]
            weights[cell] = area * len(rows) / max(at_risk[cell] - events[cell], 1e-3)
    passed = 0.0
    for cell in range(n_cells):
        factors[cell] = -weights[cell] * events[cell] / (at_risk[cell] + 1e-30)
        space.passed[cell] = passed
        passed += factors[cell]
    for position in range(len(rows)):
        row = rows[position]
        if masses.curve[row] < 0:
            last = masses.cell[row]
            own = factors[last] * masses.exposure[row] + weights[last] * masses.events[row]
            scores[position] = space.passed[last] + own
        else:
            curve, score = masses.curves[masses.curve[row]], np.float32(0)
            for index in range(len(factors)):
                score += factors[index] * curve[index]
            scores[position] = score
