"""How much each patient counts in the statistics of a ranking. Patients who are tied share their places.

With patients in falling order of priority, weights w and running totals W_j, the targeting curve at the j-th
is TOC_j = Σ_{i ≤ j} w_i Γ_i / W_j − mean Γ. The rank-weighted average effect of Yadlowsky and others
(JASA, 2025) is the weighted mean of α_j TOC_j, with α = 1 for AUTOC and α_j = W_j / W_n for Qini.
"""

from typing import Literal, TypeAlias

import numpy as np

from sojourn.aliases import Floats, Ints

Target: TypeAlias = Literal["autoc", "qini"]
#: Places that agree to this many decimals differ only by the rounding of their sums.
PLACE_DECIMALS = 10


def _ties(priorities: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the share of patients ahead of each, and the share who have the same priority."""
    tie = np.unique(-priorities, return_inverse=True)[1]
    shares = np.bincount(tie, weights) / weights.sum()
    return (shares.cumsum() - shares)[tie], shares[tie]


def percentiles(priorities: Floats, weights: Floats, blocks: Ints) -> Floats:
    """Return each patient's place within their block, from 0 for the last to 1 for the first."""
    places = np.empty(len(priorities))
    for block in np.unique(blocks):
        rows = blocks == block
        ahead, level = _ties(priorities[rows], weights[rows])
        places[rows] = 1 - ahead - level / 2
    return places.round(PLACE_DECIMALS)


def among_top(priorities: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return how much of each patient lies within each top share, of shape (n_patients, n_shares)."""
    ahead, level = _ties(priorities, weights)
    return np.asarray(np.clip((shares - ahead[:, None]) / level[:, None], 0, 1).round(PLACE_DECIMALS))


def rank_weights(priorities: Floats, weights: Floats, target: Target = "autoc") -> Floats:
    """Return the factors c for which the weighted mean of c Γ is the rank-weighted average effect."""
    order = np.argsort(-priorities, kind="stable")
    shares = weights[order] / weights.sum()
    so_far = shares.cumsum()
    emphasis = shares * (so_far if target == "qini" else 1)
    factors = np.cumsum((emphasis / so_far)[::-1])[::-1] - emphasis.sum()
    tie = np.unique(priorities, return_inverse=True)[1]
    if not tie.any():
        return np.zeros(len(tie))
    return np.asarray(np.bincount(tie[order], shares * factors) / np.bincount(tie[order], shares))[tie]
