"""One Gibbs sweep over the products of a normal linear model.

Each product sits in a slot, which may be empty. Given the other slots, a centred product x with a coefficient
of prior variance v has the score U = Σ w x r and the information I = Σ w x², and so the Bayes factor

    exp(U² v / (2 (1 + I v))) / √(1 + I v).

A slot draws one of its factors from all that there are by these, then its pattern and v, then its
coefficient.

The normal model only approximates the logistic one, and would make too much of a few events among patients
who seldom have any. So each draw is a proposal, which a Metropolis step accepts by the ratio of the two
likelihoods.
"""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel

MOST_FACTORS = 3
#: Uniform draws that a slot needs in one sweep.
N_CHOICES = 5
#: A product seldom reads one term twice.
SAME_TERM = 0.2
_SQUARES, _SCORE, _CROSS, _TOTAL = range(4)
_inner = kernel(allocates=False, fastmath=True)


#: log(1 + exp(−x)) at these steps from 0. Reading it off is many times quicker than working it out.
_PER_UNIT = 128
_SOFTPLUS = np.log1p(np.exp(-np.arange(16 * _PER_UNIT + 2) / _PER_UNIT))


class Rows(NamedTuple):
    """The data, with a row's numbers in single precision.

    Attributes
    ----------
    codes, tables
        As in `Factors`.
    arm, weights, residuals : ndarray of shape (n_rows,)
        Of the normal model.
    working, outcome, precision : ndarray of shape (n_rows,)
        The log odds η are `working` less the residual, and the logistic model's log likelihood is
        precision × (outcome × η − log(1 + exp η)).
    """

    codes: Ints
    tables: Floats
    arm: Ints
    weights: Floats
    residuals: Floats
    working: Floats
    outcome: Floats
    precision: Floats


class Prior(NamedTuple):
    """What is believed of each slot.

    Attributes
    ----------
    factors : ndarray of shape (n_terms, n_shapes)
    terms : ndarray of shape (n_slots, n_terms)
        Multiplies the chances of each term's factors.
    heredity : float
        A term's chance rises by this many times its own for each other factor that reads it.
    orders : ndarray of shape (n_slots, MOST_FACTORS + 1)
        The chance of each number of factors.
    patterns : ndarray of shape (n_kinds, n_arms)
    variances : ndarray of shape (n_kinds,)
        A kind is a pattern over the arms together with a variance.
    kinds : ndarray of shape (n_slots, n_kinds)
    taper : float
        Multiplies the variance for each factor after the first, since products reach further than factors.
    """

    factors: Floats
    terms: Floats
    heredity: float
    orders: Floats
    patterns: Floats
    variances: Floats
    kinds: Floats
    taper: float = 1.0


class Slots(NamedTuple):
    """The state of the chain.

    Attributes
    ----------
    factors : ndarray of shape (n_slots, MOST_FACTORS)
        Places in the flattened `Prior.factors`, followed by -1.
    kind, centre : ndarray of shape (n_slots,)
    coefficient : ndarray of shape (n_slots, 2)
        The mean that it was drawn about, and the draw.
    fits : float32 array of shape (n_slots, n_rows)
    """

    factors: Ints
    kind: Ints
    coefficient: Floats
    centre: Floats
    fits: Floats


class Work(NamedTuple):
    """Space for the sweep. The first four are single precision."""

    product: Floats
    old_fit: Floats
    histograms: Floats
    sums: Floats
    odds: Floats
    log_factors: Floats
    by_arm: Floats
    term_odds: Floats

    @classmethod
    def for_chain(cls, rows: Rows, prior: Prior) -> "Work":
        """Allocate it."""
        n_terms, n_bins, n_shapes = rows.tables.shape
        n_options = max(prior.factors.size + 1, len(prior.variances))
        shapes = len(rows.arm), len(rows.arm), (n_terms, n_bins, 4), (4, n_shapes)
        single = [np.empty(shape, np.float32) for shape in shapes]
        double = [np.empty(shape) for shape in (n_options, n_options, (2, prior.patterns.shape[1]), n_terms)]
        return cls(*single, *double)


@_inner
def sweep(
    rows: Rows, prior: Prior, slots: Slots, uniforms: Floats, normals: Floats, exact: bool, work: Work
) -> None:
    """Redraw every slot in turn, keeping the residuals level with them. Unless `exact`, all draws stand."""
    excess = _logistic_less_normal(rows)
    for slot in range(len(slots.kind)):
        factors, fit, coefficient = slots.factors[slot], slots.fits[slot], slots.coefficient[slot]
        old_factors = factors[0], factors[1], factors[2]
        old = slots.kind[slot], slots.centre[slot], coefficient[0], coefficient[1]
        for row in range(len(fit)):
            rows.residuals[row] += fit[row]
            work.old_fit[row], fit[row] = fit[row], 0
        _propose(rows, prior, slots, slot, uniforms[slot], normals[slot], work)
        if not exact or max(factors[0], old_factors[0]) < 0:
            continue
        proposed = _logistic_less_normal(rows)
        if np.log(uniforms[slot, -1]) < proposed - excess:
            excess = proposed
            continue
        factors[0], factors[1], factors[2] = old_factors
        slots.kind[slot], slots.centre[slot], coefficient[0], coefficient[1] = old
        for row in range(len(fit)):
            rows.residuals[row] += fit[row] - work.old_fit[row]
            fit[row] = work.old_fit[row]


@_inner
def _logistic_less_normal(rows: Rows) -> float:
    """Return the difference of the two models' log likelihoods, up to a constant."""
    total = 0.0
    for row in range(len(rows.arm)):
        residual = np.float64(rows.residuals[row])
        log_odds = rows.working[row] - residual
        place = min(abs(log_odds) * _PER_UNIT, len(_SOFTPLUS) - 2)
        below = np.uint32(place)
        softplus = (
            max(log_odds, 0) + _SOFTPLUS[below] + (place - below) * (_SOFTPLUS[below + 1] - _SOFTPLUS[below])
        )
        total += (
            rows.precision[row] * (rows.outcome[row] * log_odds - softplus)
            + rows.weights[row] * residual**2 / 2
        )
    return total


@_inner
def _propose(
    rows: Rows, prior: Prior, slots: Slots, slot: int, luck: Floats, normal: float, work: Work
) -> None:
    """Redraw, by the normal model, a slot whose fit has been put back into the residuals."""
    factors = slots.factors[slot]
    order = 0
    for factor in factors:
        order += factor >= 0
    if order == 0:
        slots.kind[slot] = _draw(prior.kinds[slot], luck[0])
    # Free one place, which may be an empty one, and move it to the end.
    place = int(luck[1] * min(order + 1, MOST_FACTORS))
    if place < order:
        order -= 1
        factors[place], factors[order] = factors[order], -1
    work.product[:] = 1
    for factor in factors[:order]:
        _multiply(work.product, rows, factor)
    _weigh_terms(prior, slots, slot, work.term_odds)
    factors[order] = _draw_factor(rows, prior, slots.kind[slot], prior.orders[slot], order, luck[2], work)
    if factors[order] >= 0:
        _multiply(work.product, rows, factors[order])
    slots.coefficient[slot, 0] = slots.coefficient[slot, 1] = 0
    if factors[0] >= 0:
        _draw_coefficient(rows, prior, slots, slot, luck[3], normal, work)


@_inner
def _multiply(product: Floats, rows: Rows, factor: int) -> None:
    term, shape = divmod(factor, rows.tables.shape[2])
    table, codes = rows.tables[term], rows.codes[term]
    for row in range(len(product)):
        product[row] *= table[codes[row], shape]


@_inner
def _weigh_terms(prior: Prior, slots: Slots, slot: int, odds: Floats) -> None:
    """Fill `odds` with what multiplies each term's chance, given the factors that are in use."""
    n_terms, n_shapes = prior.factors.shape
    odds[:], n_used = 1.0, 0
    for factors in slots.factors:
        for factor in factors:
            if factor >= 0:
                odds[factor // n_shapes] += prior.heredity
                n_used += 1
    for term in range(n_terms):
        odds[term] *= prior.terms[slot, term] / (1 + n_used * prior.heredity / n_terms)
    for factor in slots.factors[slot]:
        if factor >= 0:
            odds[factor // n_shapes] *= SAME_TERM


@_inner
def _draw_factor(
    rows: Rows, prior: Prior, kind: int, orders: Floats, order: int, luck: float, work: Work
) -> int:
    """Draw one more factor for the product of `order` others, or -1 for none."""
    pattern, n_shapes = prior.patterns[kind], prior.factors.shape[1]
    variance = prior.variances[kind] * prior.taper**order
    levels = _fill_histograms(rows, pattern, work)
    # Each prior chance is multiplied by that of freeing this very place in the state that it leads to.
    with_one_more = orders[order + 1] * (order + 1) / min(order + 2, MOST_FACTORS)
    none = prior.factors.size
    work.odds[none], work.log_factors[none] = orders[order] / (order + 1), 0.0
    for term in range(len(prior.factors)):
        _sum_shapes(rows.tables[term], work.histograms[term], work.sums)
        for shape in range(n_shapes):
            option = term * n_shapes + shape
            work.odds[option] = with_one_more * work.term_odds[term] * prior.factors[term, shape]
            score, information = _centred(work.sums[:, shape], levels)
            _weigh(work, option, score, information, variance)
    if order:
        # Alone, the other factors have the sums of any term's bins.
        for part in range(4):
            work.sums[part, 0] = work.histograms[0, :, part].sum()
        score, information = _centred(work.sums[:, 0], levels)
        _weigh(work, none, score, information, variance / prior.taper)
    chosen = _draw_by_evidence(work, none + 1, luck)
    return -1 if chosen == none else chosen


@_inner
def _fill_histograms(rows: Rows, pattern: Floats, work: Work) -> tuple[float, float, float]:
    """Sum w p² x², w p x r, w p² x and w x in each bin, where p is the pattern and x the product so far.

    Return the last three sums for a constant, over all rows.
    """
    histograms, weight, level_score, level_information = work.histograms, 0.0, 0.0, 0.0
    histograms[:] = 0
    for row in range(len(rows.arm)):
        own, product, row_weight = pattern[rows.arm[row]], work.product[row], rows.weights[row]
        score, information = row_weight * own * rows.residuals[row], row_weight * own * own
        weight += row_weight
        level_score += score
        level_information += information
        if product == 0:
            continue
        # Terms are the inner loop, since one term's neighbouring rows often wait on the same bin.
        for term in range(len(histograms)):
            code = rows.codes[term, row]
            histograms[term, code, _SQUARES] += information * product * product
            histograms[term, code, _SCORE] += score * product
            histograms[term, code, _CROSS] += information * product
            histograms[term, code, _TOTAL] += row_weight * product
    return weight, level_score, level_information


@_inner
def _sum_shapes(table: Floats, histograms: Floats, sums: Floats) -> None:
    """Fill `sums` with what those sums become once the product is multiplied by each of a term's shapes."""
    sums[:] = 0
    for code in range(len(table)):
        squares, score, cross, total = histograms[code]
        if total == 0 and squares == 0:
            continue
        for shape in range(table.shape[1]):
            value = table[code, shape]
            sums[_SQUARES, shape] += squares * value * value
            sums[_SCORE, shape] += score * value
            sums[_CROSS, shape] += cross * value
            sums[_TOTAL, shape] += total * value


@kernel(allocates=False, fastmath=True, inline="always")
def _centred(sums: Floats, levels: tuple[float, float, float]) -> tuple[float, float]:
    """Return U and I of a product less its mean, from its sums and those of a constant."""
    weight, level_score, level_information = levels
    centre = sums[_TOTAL] / weight
    information = sums[_SQUARES] - 2 * centre * sums[_CROSS] + centre**2 * level_information
    return sums[_SCORE] - centre * level_score, max(information, 0.0)


@kernel(allocates=False, fastmath=True, inline="always")
def _weigh(work: Work, option: int, score: float, information: float, variance: float) -> None:
    """Apply an option's Bayes factor, keeping its exponent apart, where it cannot overflow."""
    left = 1 / (1 + information * variance)
    work.odds[option] *= np.sqrt(left)
    work.log_factors[option] = score**2 * variance * left / 2


@_inner
def _draw_by_evidence(work: Work, n_options: int, luck: float) -> int:
    odds, largest = work.odds[:n_options], 0.0
    for option in range(n_options):
        largest = max(largest, work.log_factors[option] * (odds[option] > 0))
    for option in range(n_options):
        if odds[option] > 0:
            odds[option] *= np.exp(work.log_factors[option] - largest)
    return _draw(odds, luck)


@_inner
def _draw(odds: Floats, luck: float) -> int:
    left, last = luck * odds.sum(), 0
    for option in range(len(odds)):
        if odds[option] > 0:
            left, last = left - odds[option], option
            if left < 0:
                break
    return last


@_inner
def _draw_coefficient(
    rows: Rows, prior: Prior, slots: Slots, slot: int, luck: float, normal: float, work: Work
) -> None:
    """Draw the kind and the coefficient of `work.product`, and take its fit out of the residuals."""
    product, weights, by_arm = work.product, rows.weights, work.by_arm
    total = 0.0
    for row in range(len(product)):
        total += weights[row] * product[row]
    centre = total / weights.sum()
    by_arm[:] = 0
    taper = 1.0
    for factor in slots.factors[slot, 1:]:
        taper *= prior.taper if factor >= 0 else 1.0
    for row in range(len(product)):
        product[row] -= centre
        by_arm[0, rows.arm[row]] += weights[row] * product[row] * rows.residuals[row]
        by_arm[1, rows.arm[row]] += weights[row] * product[row] ** 2
    for kind in range(len(prior.variances)):
        work.odds[kind] = prior.kinds[slot, kind]
        score, information = _of_pattern(prior.patterns[kind], by_arm)
        _weigh(work, kind, score, information, taper * prior.variances[kind])
    kind = _draw_by_evidence(work, len(prior.variances), luck)
    score, information = _of_pattern(prior.patterns[kind], by_arm)
    variance = 1 / (1 / (taper * prior.variances[kind]) + information)
    coefficient = variance * score + np.sqrt(variance) * normal
    slots.kind[slot], slots.centre[slot] = kind, centre
    slots.coefficient[slot, 0], slots.coefficient[slot, 1] = variance * score, coefficient
    for row in range(len(product)):
        slots.fits[slot, row] = coefficient * prior.patterns[kind, rows.arm[row]] * product[row]
        rows.residuals[row] -= slots.fits[slot, row]


@_inner
def _of_pattern(pattern: Floats, by_arm: Floats) -> tuple[float, float]:
    score = information = 0.0
    for arm in range(len(pattern)):
        score += pattern[arm] * by_arm[0, arm]
        information += pattern[arm] ** 2 * by_arm[1, arm]
    return score, information
