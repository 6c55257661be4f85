"""Grown trees as flat arrays. A leaf holds row numbers, not a curve, which keeps a forest small."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import scipy

from sojourn.aliases import Ints
from sojourn.data.features import Features
from sojourn.kernels import kernel, kernel_array
from sojourn.parallel import in_parallel, n_workers
from sojourn.survival.forest.bins import Bins
from sojourn.survival.forest.growing import Growth, grow_batch, training_rows
from sojourn.survival.forest.neighbours import Neighbours, list_neighbours, neighbour_space
from sojourn.survival.forest.nodes import CUT, FEATURE, LEFT, NODE_WIDTH, START, STOP, find_leaves
from sojourn.survival.forest.targets import Target

Result = TypeVar("Result")

#: Rows times trees whose leaves are held at once.
LEAVES_PER_CHUNK = 750_000


@dataclass(frozen=True)
class Trees:
    """The structure of a forest.

    Attributes
    ----------
    bins : Bins
    nodes : int32 array of shape (n_nodes, NODE_WIDTH)
        All trees, one after another; `nodes.py` describes the columns.
    roots : ndarray of shape (n_trees,)
    samples : uint32 array of shape (n_trees, sample_size)
        Each tree's training rows, ordered so that every node's are together.
    subsets : uint8 array of shape (n_subsets, n_bytes)
    n_training : int
    """

    bins: Bins
    nodes: Ints
    roots: Ints
    samples: Ints
    subsets: Ints
    n_training: int

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and these arrays may come from a file.
        if not (
            self.nodes.shape[1:] == (NODE_WIDTH,)
            and self.samples.dtype == np.uint32
            and self.roots.shape == self.samples.shape[:1]
            and self.samples.max() < self.n_training
            and self.subsets.shape[1] > self.bins.n_levels.max(initial=0) // 8
            and self.bins.n_levels.min(initial=0) >= 0
            and self.roots[0] == 0
            and _are_sound(
                self.nodes, self.roots, self.bins.n_levels, self.samples.shape[1], len(self.subsets)
            )
        ):
            raise ValueError("the trees are inconsistent")

    @classmethod
    def grow(
        cls, features: Features, target: Target, growth: Growth, seeds: Ints, n_jobs: int | None
    ) -> Self:
        """Grow a tree from each seed, so that the number of workers cannot change the result."""
        bins = Bins.fit(features)
        training = training_rows(bins.codes(features.values), bins.edges, bins.n_levels, target)
        # Several batches for each worker, so that a slow one does not hold up the rest.
        workers = n_workers(n_jobs)
        shares = np.array_split(seeds, min(8 * workers, len(seeds)) if workers > 1 else 1)
        batches = in_parallel(lambda share: grow_batch(training, growth, share), shares, n_jobs)
        nodes = np.concatenate([batch.nodes for batch in batches])
        subsets = np.concatenate([batch.subsets for batch in batches])
        if len(subsets):  # each batch numbered its own from 0
            before = np.cumsum([0, *(len(batch.subsets) for batch in batches[:-1])])
            before = np.repeat(before, [len(batch.nodes) for batch in batches])
            nodes[:, CUT] += before * (nodes[:, LEFT] > 0) * (bins.n_levels[nodes[:, FEATURE]] > 0)
        sizes = np.concatenate([batch.sizes for batch in batches])
        samples = np.concatenate([batch.samples for batch in batches])
        return cls(bins, nodes, np.cumsum(sizes) - sizes, samples, subsets, len(features))

    def by_chunk(
        self, work: Callable[[Ints, Ints], Result], features: Features, own: Ints | None, n_jobs: int | None
    ) -> list[Result]:
        """Call `work(leaves, own)` on consecutive chunks of rows, with leaves of shape (n_trees, n_rows)."""
        places = np.full(len(features), -1) if own is None else kernel_array(own, np.int64)
        share = -(-len(features) // n_workers(n_jobs, local=True))
        size = max(min(LEAVES_PER_CHUNK // len(self.roots), share), 1)

        def route(first: int) -> Result:
            codes = self.bins.codes(features.values[first : first + size])
            leaves = np.empty((len(self.roots), codes.shape[1]), np.int32)
            find_leaves(self.nodes, self.roots, codes, self.bins.n_levels, self.subsets, leaves)
            return work(leaves, places[first : first + size])

        return in_parallel(route, range(0, max(len(features), 1), size), n_jobs, local=True)

    def without_rows(self) -> Self:
        """Forget which rows each tree drew, and the edges between their values at which no node cuts."""
        nodes, edges = self.nodes.copy(), np.full_like(self.bins.edges, np.inf)
        nodes[:, START], nodes[:, STOP] = 0, 1
        for column in np.flatnonzero(self.bins.n_levels == 0):
            cutting = (nodes[:, LEFT] > 0) & (nodes[:, FEATURE] == column) & (nodes[:, CUT] > 0)
            cuts, place = np.unique(nodes[cutting, CUT], return_inverse=True)
            edges[column, : len(cuts)] = self.bins.edges[column].take(cuts - 1, mode="clip")
            nodes[cutting, CUT] = place + 1
        bins, samples = replace(self.bins, edges=edges), np.zeros_like(self.samples[:, :1])
        return replace(self, bins=bins, nodes=nodes, samples=samples, n_training=1)

    def scratch(self) -> Neighbours:
        """Allocate room for one row's neighbours."""
        return neighbour_space(self.n_training, len(self.roots))

    def neighbour_weights(
        self, features: Features, own: Ints | None = None, n_jobs: int | None = None
    ) -> "scipy.sparse.csr_array":
        """Return each row's weights on the training rows, which sum to 1; an entry may come in parts.

        Parameters
        ----------
        features : Features
        own : ndarray of shape (n_rows,), optional
            Each row's place in the training data, or -1. A training row is predicted out of bag.
        n_jobs : int, optional
        """

        def weigh(leaves: Ints, own: Ints) -> "scipy.sparse.csr_array":
            sizes = (self.nodes[leaves, STOP] - self.nodes[leaves, START]).sum(axis=0)
            most = np.minimum(sizes, self.n_training).sum()
            listed = np.empty(most, np.float32), np.empty(most, np.int64), np.empty(len(own) + 1, np.int64)
            list_neighbours(self.nodes, self.samples.ravel(), leaves, own, self.scratch(), listed)
            return scipy.sparse.csr_array(listed, shape=(len(own), self.n_training))

        return scipy.sparse.vstack(self.by_chunk(weigh, features, own, n_jobs), format="csr")


@kernel(allocates=False)
def _are_sound(nodes: Ints, roots: Ints, n_levels: Ints, sample_size: int, n_subsets: int) -> bool:
    """Return whether every path ends in a leaf with rows, without leaving any array."""
    for tree in range(len(roots)):
        end = roots[tree + 1] if tree + 1 < len(roots) else len(nodes)
        if not roots[tree] < end <= len(nodes):
            return False
        for index, node in enumerate(nodes[roots[tree] : end]):
            if not 0 <= node[START] < node[STOP] <= sample_size:
                return False
            if node[LEFT] and not (
                index < node[LEFT] < end - roots[tree] - 1
                and 0 <= node[FEATURE] < len(n_levels)
                and (n_levels[node[FEATURE]] == 0 or 0 <= node[CUT] < n_subsets)
            ):
                return False
    return True
