"""Kernels of the always-valid comparison of two arms.

With ℓ the log partial likelihood within blocks of entry, and β̃ and Ĩ its mode and precision under a standard
normal prior, the evidence against a log hazard ratio β is ln E(β) = ℓ(β̃) − β̃²/2 − (ln Ĩ)/2 − ℓ(β).
"""

from math import exp, inf, log

from sojourn.aliases import Bools, Floats
from sojourn.bandits.arrays import RiskTable, lean_kernel
from sojourn.bandits.estimators.partial_likelihood import fit_contrast

#: People are compared only within blocks of this many consecutive arrivals.
BLOCK_SIZE = 100
#: A limit beyond this log hazard ratio is reported as unbounded.
FARTHEST = 30.0


@lean_kernel
def pair_rows(rows: RiskTable, n_rows: int, arm: int, other: int, pair: RiskTable) -> int:
    """Write a row for each event that compares two arms, and return their number.

    Tied events leave the risk set gradually (Efron), since Breslow's ties would shrink the estimate.
    """
    n_pair = 0
    for row in range(n_rows):
        first, second = rows.at_risk[arm, row], rows.at_risk[other, row]
        tied = rows.events[arm, row] + rows.events[other, row]
        if first > 0 and second > 0 and tied > 0:
            first_share, second_share = rows.events[arm, row] / tied, rows.events[other, row] / tied
            for gone in range(int(tied)):
                pair.at_risk[0, n_pair] = first - gone * first_share
                pair.at_risk[1, n_pair] = second - gone * second_share
                pair.events[0, n_pair], pair.events[1, n_pair] = first_share, second_share
                n_pair += 1
    return n_pair


@lean_kernel
def log_likelihood(pair: RiskTable, n_rows: int, log_ratio: float) -> float:
    """Return ℓ, up to a constant. Risk sets are multiplied up, so that few logarithms are needed."""
    ratio, product, total = exp(log_ratio), 1.0, 0.0
    for row in range(n_rows):
        total += log_ratio * pair.events[1, row]
        product *= pair.at_risk[0, row] + ratio * pair.at_risk[1, row]
        if not 1e-200 < product < 1e200:
            total -= log(product)
            product = 1.0
    return total - log(product)


@lean_kernel
def mixture(pair: RiskTable, n_rows: int, start: float) -> tuple[float, float]:
    """Return β̃ and the log of the likelihood averaged over the prior, in Laplace's approximation."""
    estimate, information, _ = fit_contrast(pair, n_rows, start, 1.0, 1e-8)
    return estimate, log_likelihood(pair, n_rows, estimate) - (estimate**2 + log(1 + information)) / 2


@lean_kernel
def limit(pair: RiskTable, n_rows: int, estimate: float, lowest: float, side: float) -> float:
    """Return where ℓ falls to `lowest` on one side of the estimate, by bisection."""
    inside, outside = estimate, side * FARTHEST
    if log_likelihood(pair, n_rows, outside) > lowest:
        return side * inf
    while abs(outside - inside) > 1e-9:
        middle = (inside + outside) / 2
        if log_likelihood(pair, n_rows, middle) > lowest:
            inside = middle
        else:
            outside = middle
    return outside


@lean_kernel
def compare_pairs(
    rows: RiskTable,
    n_rows: int,
    threshold: float,
    truth: Floats,
    pair: RiskTable,
    estimates: Floats,
    sooner: Bools,
) -> bool:
    """Compare every two arms, and tell whether the intervals against the first arm all hold `truth`.

    `estimates[a, b]`, for a < b, is b's log hazard ratio to a, and is also where its fit starts.
    `sooner[a, b]` says that a's events are shown to come sooner than b's. `truth` may be empty.
    """
    covered = True
    for arm in range(len(sooner)):
        for other in range(arm + 1, len(sooner)):
            n_pair = pair_rows(rows, n_rows, arm, other, pair)
            estimate, average = mixture(pair, n_pair, estimates[arm, other])
            differ = average - log_likelihood(pair, n_pair, 0.0) >= threshold
            estimates[arm, other] = estimate
            sooner[other, arm], sooner[arm, other] = differ and estimate > 0, differ and estimate < 0
            if arm == 0 and len(truth):
                covered &= average - log_likelihood(pair, n_pair, truth[other] - truth[0]) < threshold
    return covered
