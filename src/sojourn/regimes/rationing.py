"""Giving scarce arms to those who gain most: the assignment with the greatest total within the capacities.

This is a transportation problem. At its optimum each scarce arm has a price, and every patient gets the arm
that is best net of its price. So rough prices settle most patients, a linear program settles those near a
tie, and its own prices then prove that the others were right.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

from sojourn.aliases import Bools, Floats, Ints

#: Rounds in which each price in turn is set so that its arm is just filled.
N_ROUNDS = 12
#: The patients nearest a tie who first go to the linear program. It takes four times as many if it must.
N_CONTESTED = 2_000
#: Of the range of the gains.
TOLERANCE = 1e-7


def within_capacity(preferred: Ints, merits: Floats, allowed: Bools, limits: Mapping[int, int]) -> Ints:
    """Return each patient's arm, or -1 for one who is allowed only limited arms and finds no room.

    Parameters
    ----------
    preferred : ndarray of shape (n_patients,)
        The arm that each would get without limits. It settles ties.
    merits, allowed : ndarray of shape (n_patients, n_arms)
        More merit is better, and NaN is the least.
    limits : mapping
        The most patients on some of the arms.
    """
    scarce, rows = np.array(list(limits)), np.arange(len(merits))
    known = allowed & ~np.isnan(merits)
    least = float(merits.min(where=known, initial=np.inf)) if known.any() else 0.0
    spread = float(merits.max(where=known, initial=least)) - least or 1.0
    merits = np.where(known, merits, np.where(allowed, least - spread, -np.inf))
    merits[rows, preferred] += TOLERANCE * spread * allowed[rows, preferred]
    plentiful = merits.copy()
    plentiful[:, scarce] = -np.inf
    otherwise = np.where(np.isinf(plentiful).all(axis=1), -1, plentiful.argmax(axis=1))
    # To leave somebody with no arm must cost more than any chain of moves that would make room.
    without = np.maximum(plentiful.max(axis=1), least - 2 * spread * (len(scarce) + 1))
    served = ration(merits[:, scarce] - without[:, None], np.array(list(limits.values())))
    return np.where(served < 0, otherwise, scarce[served])


def ration(gains: Floats, capacities: Ints) -> Ints:
    """Return each patient's scarce arm, or -1 for none. Of equal patients, the earlier is served first.

    Parameters
    ----------
    gains : ndarray of shape (n_patients, n_scarce_arms)
        Over the patient's best other arm; -inf for an arm that they may not get.
    capacities : ndarray of shape (n_scarce_arms,)
    """
    arm = np.full(len(gains), -1)
    wanting = np.flatnonzero((gains > 0).any(axis=1))
    if len(capacities) == 1:
        arm[wanting[np.argsort(-gains[wanting, 0], kind="stable")[: capacities[0]]]] = 0
    elif len(wanting):
        # Scaled to at most 1, a loss of 1 is as good as closed. The last column is to get none.
        scaled = np.where(gains[wanting] > 0, gains[wanting] / gains.max(), -1)
        chosen = _assign(np.column_stack([scaled, np.zeros(len(wanting))]), capacities)
        arm[wanting] = np.where(chosen < len(capacities), chosen, -1)
    return arm


def _assign(gains: Floats, capacities: Ints) -> Ints:
    prices, n_contested = _rough_prices(gains, capacities), N_CONTESTED
    while True:
        net = gains - prices
        arm, two_best = net.argmax(axis=1), np.partition(net, -2, axis=1)[:, -2:]
        lead = two_best[:, 1] - two_best[:, 0]
        contested = (
            lead <= np.partition(lead, min(n_contested, len(lead)) - 1)[min(n_contested, len(lead)) - 1]
        )
        left = capacities - np.bincount(arm[~contested], minlength=len(prices))[:-1]
        if (left >= 0).all():
            arm[contested], proof = _solve(gains[contested], left)
            net = gains - proof
            if contested.all() or (net[np.arange(len(arm)), arm] >= net.max(axis=1) - TOLERANCE).all():
                return np.asarray(arm)
        n_contested *= 4


def _rough_prices(gains: Floats, capacities: Ints) -> Floats:
    prices = np.zeros(gains.shape[1])
    by_arm = gains.T.copy()
    for _ in range(N_ROUNDS):
        for arm in np.flatnonzero(capacities < len(gains)):
            others = np.delete(by_arm - prices[:, None], arm, axis=0).max(axis=0)
            first_refused = len(gains) - 1 - capacities[arm]
            prices[arm] = max(np.partition(by_arm[arm] - others, first_refused)[first_refused], 0)
    return prices


def _solve(gains: Floats, capacities: Ints) -> tuple[Ints, Floats]:
    """Return the best arms and their prices, by a program over the kinds of patient."""
    n_arms = gains.shape[1]
    kind = pd.DataFrame(gains).groupby(list(range(n_arms)), sort=False).ngroup().to_numpy()
    _, first, counts = np.unique(kind, return_index=True, return_counts=True)
    best = linprog(  # type: ignore[call-overload]
        -gains[first].ravel(),
        A_ub=sparse.kron(np.ones((1, len(first))), sparse.eye_array(n_arms - 1, n_arms)),
        b_ub=capacities,
        A_eq=sparse.kron(sparse.eye_array(len(first)), np.ones((1, n_arms))),
        b_eq=counts,
        method="highs-ds",  # the simplex method ends on a vertex, where the counts are whole
    )
    arm = np.empty(len(gains), np.int64)
    arm[np.argsort(kind, kind="stable")] = np.tile(np.arange(n_arms), len(first)).repeat(
        best.x.round().astype(np.int64)
    )
    return arm, np.append(-best.ineqlin.marginals, 0)
