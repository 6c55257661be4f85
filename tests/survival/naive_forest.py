"""Slow, plain twins of the forest's kernels."""

from itertools import combinations

import numpy as np

from sojourn.survival.forest.nodes import CUT, FEATURE, LEFT, MISSING_RIGHT, START, STOP


def kaplan_meier(at_risk, events, weights):
    risk, mass = weights @ at_risk, weights @ events
    return np.cumprod([1 - d / r if r > 0 else 1 for r, d in zip(risk, mass, strict=True)])


def observed_minus_expected(at_risk, events, left):
    risk = at_risk.sum(axis=0)
    hazard = np.divide(events.sum(axis=0), risk, out=np.zeros(len(risk)), where=risk > 0)
    return events[left].sum() - at_risk[left].sum(axis=0) @ hazard


def log_rank_statistic(at_risk, events, left):
    risk, mass, own = at_risk.sum(axis=0), events.sum(axis=0), at_risk[left].sum(axis=0)
    variance = sum(
        d * (y / r) * (1 - y / r) * (r - d) / (r - 1)
        for r, d, y in zip(risk, mass, own, strict=True)
        if r > 1
    )
    return observed_minus_expected(at_risk, events, left) ** 2 / variance


def goes_right(trees, node, row):
    value = row[node[FEATURE]]
    if trees.bins.n_levels[node[FEATURE]]:
        code = 0 if np.isnan(value) else int(value) + 1
        return np.unpackbits(trees.subsets[node[CUT]], bitorder="little")[code]
    if np.isnan(value):
        return node[MISSING_RIGHT]
    return 1 + (trees.bins.edges[node[FEATURE]] < value).sum() > node[CUT]


def leaf_members(trees, tree, row):
    node = trees.nodes[trees.roots[tree]]
    while node[LEFT]:
        node = trees.nodes[trees.roots[tree] + node[LEFT] + int(goes_right(trees, node, row))]
    return trees.samples[tree, node[START] : node[STOP]]


def neighbour_weights(trees, row, own=-1):
    weights = np.zeros(trees.n_training)
    for tree in range(len(trees.roots)):
        if own not in trees.samples[tree].tolist():
            members = leaf_members(trees, tree, row)
            np.add.at(weights, members, 1 / len(members))
    return weights / weights.sum()


def every_split(values, categorical):
    """Yield each way to send rows left on one column."""
    missing = np.isnan(values)
    distinct = np.unique(values[~missing])
    if categorical:
        sides = [
            np.isin(values, kept) for k in range(len(distinct) + 1) for kept in combinations(distinct, k)
        ]
    else:
        sides = [values <= value for value in distinct]
    for side in sides:
        yield side
        yield side | missing


def best_gain(values, categorical, scores, least_rows):
    allowed = (
        left for left in every_split(values, categorical) if min(left.sum(), (~left).sum()) >= least_rows
    )
    return max(gain(scores, left) for left in allowed)


def gain(scores, left):
    return (scores[left] - scores.mean()).sum() ** 2 / (left.sum() * (~left).sum())
