"""Growing a batch of trees, with no allocation inside a tree."""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel
from sojourn.survival.forest.cuts import (
    CLEARLY,
    EVENT_MASK,
    EVENT_UNIT,
    ROW_SHIFT,
    CutSpace,
    Node,
    cut_category,
    cut_number,
    cut_space,
)
from sojourn.survival.forest.draws import draw_sample, uniform
from sojourn.survival.forest.nodes import (
    CUT,
    FEATURE,
    LEFT,
    MISSING_RIGHT,
    NODE_WIDTH,
    START,
    STOP,
    partition,
)
from sojourn.survival.forest.targets import GIVEN, ScoreSpace, Target, score_rows, score_space


class Growth(NamedTuple):
    """How trees grow; `SurvivalForest` describes each setting."""

    sample_size: int
    replace: bool
    least_rows: int
    least_events: float
    least_share: float
    n_candidates: int
    splitter: int
    n_cuts: int
    random_split: float
    stratified_split: float


class Training(NamedTuple):
    """The rows that all trees share. `order` puts steps before curves, which keeps branches predictable."""

    codes: Ints
    edges: Floats
    n_levels: Ints
    target: Target
    tallies: Ints
    order: Ints


class Batch(NamedTuple):
    """Trees grown by one task: see `Trees`. `used` counts the subsets."""

    nodes: Ints
    sizes: Ints
    samples: Ints
    subsets: Ints
    used: Ints


class _Space(NamedTuple):
    scoring: ScoreSpace
    cutting: CutSpace
    scores: Floats
    tallies: Ints
    spare: Ints
    counts: Ints
    columns: Ints
    uses: Ints
    parents: Ints
    pending: Ints
    subset: Ints


def training_rows(codes: Ints, edges: Floats, n_levels: Ints, target: Target) -> Training:
    """Gather what the trees read."""
    if target.rule == GIVEN:  # every row counts as one event
        events, is_curve = np.ones_like(target.given), np.zeros(len(target.given), bool)
    else:
        events, is_curve = target.masses.events, target.masses.curve >= 0
    tallies = (1 << ROW_SHIFT) + np.round(events * EVENT_UNIT).astype(np.int64)
    order = np.argsort(is_curve, kind="stable").astype(np.uint32)
    return Training(codes, edges, n_levels, target, tallies, order)


def grow_batch(training: Training, growth: Growth, seeds: Ints) -> Batch:
    """Grow a tree from each seed."""
    size, (n_columns, n_rows) = growth.sample_size, training.codes.shape
    most_nodes = 2 * (size // growth.least_rows) + 1
    most_levels = int(training.n_levels.max(initial=0))
    subset_bytes = most_levels // 8 + 1
    space = _Space(
        scoring=score_space(training.target, size),
        cutting=cut_space(size, max(training.edges.shape[1], most_levels)),
        scores=np.empty(size, np.float32),
        tallies=np.empty(size, np.int64),
        spare=np.empty(size, np.uint32),
        counts=np.empty(n_rows, np.int32),
        columns=np.empty(n_columns, np.int64),
        uses=np.empty(n_columns, np.int64),
        parents=np.empty(most_nodes, np.int64),
        pending=np.empty(most_nodes, np.int64),
        subset=np.empty(subset_bytes, np.uint8),
    )
    batch = Batch(
        np.empty((len(seeds) * most_nodes, NODE_WIDTH), np.int32),
        np.empty(len(seeds), np.int64),
        np.empty((len(seeds), size), np.uint32),
        np.empty((len(seeds) * most_nodes // 2 if most_levels else 0, subset_bytes), np.uint8),
        np.zeros(1, np.int64),
    )
    _grow_trees(training, growth, seeds, space, batch)
    return batch._replace(nodes=batch.nodes[: batch.sizes.sum()], subsets=batch.subsets[: batch.used[0]])


@kernel(allocates=False)
def _grow_trees(training: Training, growth: Growth, seeds: Ints, space: _Space, batch: Batch) -> None:
    root = 0
    for tree in range(len(seeds)):
        nodes, sample = batch.nodes[root:], batch.samples[tree]
        space.cutting.state[0] = seeds[tree]
        for column in range(len(space.columns)):
            space.columns[column] = column
        draw_sample(training.order, growth.replace, space.cutting.state, space.counts, sample)
        nodes[0, START], nodes[0, STOP], space.pending[0] = 0, len(sample), 0
        n_nodes = n_pending = 1
        while n_pending:
            n_pending -= 1
            index = space.pending[n_pending]
            node = nodes[index]
            node[:START] = 0
            rows = sample[node[START] : node[STOP]]
            if len(rows) < 2 * growth.least_rows or not _split(
                training, growth, nodes, index, rows, space, batch
            ):
                continue
            n_left = partition(node, training.codes, training.n_levels, batch.subsets, rows, space.spare)
            node[LEFT] = n_nodes
            nodes[n_nodes, START], nodes[n_nodes, STOP] = node[START], node[START] + n_left
            nodes[n_nodes + 1, START], nodes[n_nodes + 1, STOP] = node[START] + n_left, node[STOP]
            for child in range(n_nodes, n_nodes + 2):
                space.parents[child], space.pending[n_pending] = index, child
                n_pending += 1
            n_nodes += 2
        batch.sizes[tree] = n_nodes
        root += n_nodes


@kernel(allocates=False, fastmath=True)
def _centre(scores: Floats) -> float:
    """Centre the scores and return their variance."""
    total = squares = 0.0
    for position in range(len(scores)):
        total += scores[position]
    mean = np.float32(total / len(scores))
    for position in range(len(scores)):
        scores[position] -= mean
        squares += scores[position] ** 2
    return squares / len(scores)


@kernel(allocates=False)
def _put_least_used_first(nodes: Ints, index: int, space: _Space) -> int:
    """Move the columns used least on the path to a node to the front, and return their number."""
    space.uses[:] = 0
    while index:
        index = space.parents[index]
        space.uses[nodes[index, FEATURE]] += 1
    least, n_least = len(nodes), 0
    for uses in space.uses:
        least = min(least, uses)
    for position, column in enumerate(space.columns):
        if space.uses[column] == least:
            space.columns[position], space.columns[n_least] = space.columns[n_least], column
            n_least += 1
    return n_least


@kernel(allocates=False)
def _split(
    training: Training, growth: Growth, nodes: Ints, index: int, rows: Ints, space: _Space, batch: Batch
) -> bool:
    """Write the node's best candidate cut into it; return whether there is one."""
    scores, tallies, columns, state = (
        space.scores[: len(rows)],
        space.tallies,
        space.columns,
        space.cutting.state,
    )
    tally, least_events = 0, int(growth.least_events * EVENT_UNIT)
    for position in range(len(rows)):
        tallies[position] = training.tallies[rows[position]]
        tally += tallies[position]
    if tally & EVENT_MASK < 2 * least_events:
        return False
    score_rows(training.target, rows, space.scoring, scores)
    variance = _centre(scores)
    if variance < 1e-10:
        return False
    least_rows = max(growth.least_rows, int(np.ceil(growth.least_share * len(rows))))
    summary = Node(rows, scores, tallies, tally, variance, least_rows, least_events, growth.splitter)
    wanted = 1 if uniform(state) < growth.random_split else growth.n_candidates
    n_preferred = (
        _put_least_used_first(nodes, index, space) if uniform(state) < growth.stratified_split else 0
    )
    best, node = -1.0, nodes[index]
    for drawn in range(len(columns)):
        pool = n_preferred if drawn < n_preferred else len(columns)
        pick = drawn + int(uniform(state) * (pool - drawn))
        column = columns[pick]
        columns[pick], columns[drawn] = columns[drawn], column
        codes = training.codes[column]
        if training.n_levels[column]:
            gain, cut, missing_right = (
                cut_category(summary, codes, space.cutting, space.subset),
                batch.used[0],
                False,
            )
        else:
            gain, cut, missing_right = cut_number(
                summary, codes, training.edges[column], growth.n_cuts, space.cutting
            )
        if gain < 0:  # a column that cannot be cut here is no candidate
            continue
        if gain > best * CLEARLY:
            best, node[FEATURE], node[CUT], node[MISSING_RIGHT] = gain, column, cut, missing_right
            if training.n_levels[column]:
                for byte in range(len(space.subset)):
                    batch.subsets[cut, byte] = space.subset[byte]
        wanted -= 1
        if not wanted:
            break
    if best >= 0 and training.n_levels[node[FEATURE]]:
        batch.used[0] += 1
    return best >= 0
