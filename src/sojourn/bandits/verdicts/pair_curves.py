"""Two arms' survival curves on a par, and score intervals for the goal.

People are compared within blocks of consecutive arrivals. Each is weighted by the other arm's share of the
pair's people in their block, so both arms' Kaplan-Meier curves describe the same mixture of periods, and a
drifting hazard cancels. These are known as overlap weights.
"""

from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import ZERO, inner_kernel
from sojourn.kernels import kernel
from sojourn.survival.ties import TIME_TOLERANCE

#: For the variance, ages are joined into cells of at most this share of the events and of the goal's time.
N_CELLS = 24
#: An arm's own shape of hazard is judged in so many spans, and then in each cell. So many events draw a span
#: to the pooled shape, and a cell to its span's.
N_SPANS, SPAN_PRIOR, CELL_PRIOR = 6, 3.0, 15.0
#: The search for a limit halves a range of log hazard ratios, from minus to plus this, so many times.
WIDEST_TILT, N_HALVINGS = 8.0, 12
#: The rows of `PairCurves.cells`. Those from `VARIANCE` on come in twos, one for each arm.
POOLED, WORTH, VARIANCE, OBSERVED, EXPECTED, STAYED, SHAPE, N_ROWS = 0, 1, 2, 4, 6, 8, 10, 12


class PairCurves(NamedTuple):
    """What two arms' curves say of a goal. Arrays of two hold a value for each arm.

    Attributes
    ----------
    ceiling : float
        The goal's value for somebody who never has the event.
    value, unseen : ndarray of shape (2,)
        The value if nobody has the event at ages not yet seen, and the most that those ages could take off.
    thinness : ndarray of shape (2,)
        The most that one more event would take off, beyond what it would were everybody followed up.
    followed : float
        How many in the smaller arm it is as if were followed throughout.
    lead : float
        The first arm's value less the second's, over the ages seen in both.
    information : float
        The log-rank variance.
    cells : ndarray of shape (N_ROWS, n_cells)
        For each cell of ages, the pooled chance of the event and the worth of one there. For each arm, the
        variance of that chance, the events observed and expected, the share that survived it, and its
        hazard's shape against the pooled.
    """

    ceiling: float
    value: Floats
    unseen: Floats
    thinness: Floats
    followed: float
    lead: float
    information: float
    cells: Floats


@kernel()
def weighted_hazards(age: Floats, event: Bools, side: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the distinct ages, and at each the two arms' hazards and effective numbers at risk.

    People come oldest first, and `side` is 0 or 1. With weights w, the effective number is (Σ w)² / Σ w².
    """
    ages, hazard, effective = np.zeros(len(age)), np.zeros((2, len(age))), np.zeros((2, len(age)))
    at_risk, squares, row = np.zeros(2), np.zeros(2), len(age) - 1
    for person in range(len(age)):
        own, weight = side[person], weights[person]
        at_risk[own] += weight
        squares[own] += weight**2
        hazard[own, row] += weight * event[person]
        if person + 1 == len(age) or age[person + 1] < age[person] * (1 - TIME_TOLERANCE):
            ages[row] = age[person]
            for arm in range(2):
                if at_risk[arm] > 0:
                    hazard[arm, row] = min(hazard[arm, row] / at_risk[arm], 1.0)
                    effective[arm, row] = at_risk[arm] ** 2 / squares[arm]
            row -= 1
    return ages[row + 1 :], hazard[:, row + 1 :].copy(), effective[:, row + 1 :].copy()


@kernel()
def pair_curves(ages: Floats, hazard: Floats, at_risk: Floats, end: float, is_share: bool) -> PairCurves:
    """Put the results of `weighted_hazards`, for ages up to `end`, through a share or a restricted mean."""
    ceiling = 1.0 if is_share else end
    value, unseen, thinness, survival = np.full(2, ceiling), np.full(2, ceiling), np.zeros(2), np.ones(2)
    lead = information = 0.0
    for row in range(len(ages)):
        loss = ceiling if is_share else end - ages[row]  # to an event at this age
        for arm in range(2):
            if at_risk[arm, row] > 0:
                one_more = survival[arm] / at_risk[arm, row] - 1 / at_risk[arm, 0]
                thinness[arm] = max(thinness[arm], one_more * loss)
                value[arm] -= survival[arm] * hazard[arm, row] * loss
                survival[arm] *= 1 - hazard[arm, row]
                unseen[arm] = 0.0 if ages[row] >= end * (1 - TIME_TOLERANCE) else survival[arm] * loss
        if at_risk[0, row] > 0 and at_risk[1, row] > 0:
            pooled = _pooled(hazard, at_risk, row)
            information += pooled * (1 - pooled) / (1 / at_risk[0, row] + 1 / at_risk[1, row])
            lead = value[0] - value[1]
    cells = _cells(ages, hazard, at_risk, end, is_share)
    _set_shapes(cells)
    followed = inf if len(ages) else 0.0
    for arm in range(2 if len(ages) else 0):
        followed = min(followed, 1 / (1 / at_risk[arm, 0] + thinness[arm] / ceiling))
    return PairCurves(ceiling, value, unseen, thinness, followed, lead, information, cells)


@inner_kernel
def _pooled(hazard: Floats, at_risk: Floats, row: int) -> float:
    events = hazard[0, row] * at_risk[0, row] + hazard[1, row] * at_risk[1, row]
    return float(events / (at_risk[0, row] + at_risk[1, row])) if events > 0 else 0.0


@kernel()
def _cells(ages: Floats, hazard: Floats, at_risk: Floats, end: float, is_share: bool) -> Floats:
    left_at_end = 1.0
    for row in range(len(ages)):
        left_at_end *= 1 - _pooled(hazard, at_risk, row)
    cells = np.zeros((N_ROWS, 2 * N_CELLS + 2))
    cell, survival, survival_at_start, age_at_start = -1, 1.0, inf, -inf
    for row in range(len(ages)):
        pooled = _pooled(hazard, at_risk, row)
        if pooled == 0 or survival == 0:
            continue
        full = (
            survival_at_start - survival > (1 - left_at_end) / N_CELLS
            or ages[row] - age_at_start > end / N_CELLS
        )
        if full and cell + 1 < cells.shape[1]:
            cell, survival_at_start, age_at_start = cell + 1, survival, ages[row]
            cells[STAYED, cell] = cells[STAYED + 1, cell] = 1.0
        staying = 1 - cells[POOLED, cell]
        cells[POOLED, cell] += staying * pooled
        if not is_share:  # the mean age of the cell's events
            cells[WORTH, cell] += (ages[row] - cells[WORTH, cell]) * staying * pooled / cells[POOLED, cell]
        for arm in range(2):
            cells[VARIANCE + arm, cell] *= (1 - pooled) ** 2  # Greenwood's sum, as a recursion
            if at_risk[arm, row] > 0:
                cells[VARIANCE + arm, cell] += staying**2 * pooled * (1 - pooled) / at_risk[arm, row]
                cells[STAYED + arm, cell] *= 1 - hazard[arm, row]
                cells[OBSERVED + arm, cell] += at_risk[arm, row] * hazard[arm, row]
                cells[EXPECTED + arm, cell] += at_risk[arm, row] * pooled
        survival *= 1 - pooled
    return cells[:, : cell + 1].copy()


@kernel()
def _set_shapes(cells: Floats) -> None:
    """Set how each arm's hazard departs from a multiple of the pooled one; 0 where the arm is unseen."""
    n_cells = cells.shape[1]
    for arm in range(2):
        observed, expected = cells[OBSERVED + arm], cells[EXPECTED + arm]
        multiple = (observed.sum() + 0.5) / (expected.sum() + 0.5)
        for span in range(N_SPANS):
            first, last = span * n_cells // N_SPANS, (span + 1) * n_cells // N_SPANS
            seen, due = observed[first:last].sum(), multiple * expected[first:last].sum()
            shape = (seen + SPAN_PRIOR) / (due + SPAN_PRIOR)
            for cell in range(first, last):
                if expected[cell] > 0:
                    cells[SHAPE + arm, cell] = shape * _departure(cells, arm, cell, multiple * shape)
        mean_shape = 0.0
        for cell in range(n_cells):
            mean_shape += cells[SHAPE + arm, cell] * expected[cell]
        for cell in range(n_cells if mean_shape else 0):
            cells[SHAPE + arm, cell] *= expected.sum() / mean_shape


@inner_kernel
def _departure(cells: Floats, arm: int, cell: int, odds_ratio: float) -> float:
    """Return an arm's odds of the event in a cell, over those that an odds ratio to the pooled implies."""
    pooled, events, stayed = cells[POOLED, cell], cells[OBSERVED + arm, cell], cells[STAYED + arm, cell]
    entered = events / (1 - stayed) if stayed < 1 else cells[EXPECTED + arm, cell] / pooled
    due = entered * odds_ratio * pooled / (1 - pooled + odds_ratio * pooled)
    more_events = (events + CELL_PRIOR) / (due + CELL_PRIOR)
    return float(more_events * (entered - due + CELL_PRIOR) / (entered - events + CELL_PRIOR))


@inner_kernel
def _tilted(curves: PairCurves, arm: int, multiple: float) -> tuple[float, float]:
    """Return an arm's value and its estimate's variance, were its odds a multiple of its shape's.

    From the last cell back, with p its chance, v the variance of that, and M the mean worth of its survivors,
    M ← p·worth + (1 − p)·M, and the variance ← v·(M − worth)² + (1 − p)·q·variance. There q is the share
    that was seen to survive the cell, on which the later cells' numbers at risk rest.
    """
    cells, mean, variance = curves.cells, curves.ceiling, 0.0
    for cell in range(cells.shape[1] - 1, -1, -1):
        pooled, worth, odds_ratio = (
            cells[POOLED, cell],
            cells[WORTH, cell],
            multiple * cells[SHAPE + arm, cell],
        )
        if odds_ratio > 0:
            scale = 1 / (1 - pooled + odds_ratio * pooled)
            chance = odds_ratio * pooled * scale
            own_variance = cells[VARIANCE + arm, cell] * odds_ratio * scale**2  # in proportion to p(1 − p)
            variance = (
                own_variance * (mean - worth) ** 2 + (1 - chance) * cells[STAYED + arm, cell] * variance
            )
            mean += chance * (worth - mean)
    return mean, variance + curves.thinness[arm] ** 2


@kernel()
def limit(curves: PairCurves, z: float, second: float) -> float:
    """Return a limit of the first arm's value less `second` (1 or 0) times the other's; lower if z < 0.

    As in Wilson's interval, the standard error is that which the estimate would have if the limit were the
    truth. The hazards are moved apart in proportion until that is so. Ages not seen count at their worst.
    """
    least, most = -second * curves.ceiling, curves.ceiling
    if abs(z) == inf:
        return most if z > 0 else least
    estimate = curves.value[0] - second * curves.value[1]
    worst = second * curves.unseen[1] if z > 0 else -curves.unseen[0]
    if curves.information == 0:
        # Nobody has differed from anybody else, which rules out only more than Wilson's share of exceptions.
        exceptions = z * abs(z) / (curves.followed + z**2)
        return float(min(max(estimate + exceptions * curves.ceiling + worst, least), most))
    first_events, second_events = curves.cells[OBSERVED].sum(), curves.cells[OBSERVED + 1].sum()
    # Half an event for each lets an arm that has had none gain some.
    first_share = second * (first_events + 0.5) / (first_events + second_events + 1)
    low, high, error = -WIDEST_TILT, WIDEST_TILT, 0.0
    for _ in range(N_HALVINGS):
        ratio = exp((low + high) / 2)
        multiple = 1 - first_share + first_share / ratio  # the likeliest level for the difference so made
        value, variance = _tilted(curves, ZERO, multiple * ratio)
        other_value, other_variance = _tilted(curves, ZERO + 1, multiple)
        error = sqrt(variance + second * other_variance)
        if value - second * other_value > estimate + z * error:
            low = (low + high) / 2
        else:
            high = (low + high) / 2
    return float(min(max(estimate + z * error + worst, least), most))
