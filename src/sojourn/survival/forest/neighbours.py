"""From a row's leaves to its weights on the training rows, and from those to its curve."""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel
from sojourn.survival.forest.nodes import START, STOP
from sojourn.survival.outcome_curves import Masses, add_up, product_limit


class Neighbours(NamedTuple):
    """One row's neighbours and their weights, and the bounds of its leaves in the flattened samples."""

    rows: Ints
    weights: Floats
    bounds: Ints


def neighbour_space(n_training: int, n_trees: int) -> Neighbours:
    """Allocate scratch arrays."""
    return Neighbours(
        np.empty(n_training, np.uint32), np.empty(n_training, np.float32), np.empty((n_trees, 2), np.uint64)
    )


@kernel(allocates=False)
def _gather(nodes: Ints, samples: Ints, leaves: Ints, own: int, found: Neighbours) -> int:
    """List the neighbours of the row with these leaves, with weights that sum to 1; return the list's length.

    Trees whose sample holds `own`, the row's place in the training data or −1, are left out, unless all do.
    A neighbour may be listed more than once.
    """
    rows, weights, bounds = found
    size, n_trees, n_members = len(samples) // len(leaves), 0, 0
    while not n_trees:
        for tree in range(len(leaves)):
            start, stop = nodes[leaves[tree], START], nodes[leaves[tree], STOP]
            out_of_bag = True
            for position in range(start, stop if own >= 0 else start):
                out_of_bag &= samples[tree * size + position] != own
            bounds[n_trees, 0] = tree * size + start
            bounds[n_trees, 1] = bounds[n_trees, 0] + np.uint64(stop - start)
            n_trees += out_of_bag
            n_members += out_of_bag * (stop - start)
        own = -1
    # Merging repeats costs a pass over all training rows, which pays only if there are many.
    merge, n_found = 2 * n_members > len(rows), np.uint64(0)
    if merge:
        weights[:] = 0
    for tree in range(n_trees):
        first, last = bounds[tree, 0], bounds[tree, 1]
        weight = np.float32(1) / np.float32(n_trees * np.int64(last - first))
        if merge:
            for place in range(first, last):
                weights[samples[place]] += weight
        else:
            for place in range(first, last):
                rows[n_found], weights[n_found] = samples[place], weight
                n_found += np.uint64(1)
    for row in range(len(rows) if merge else 0):
        weight = weights[row]
        rows[n_found], weights[n_found] = row, weight
        n_found += np.uint64(weight > 0)
    return int(np.int64(n_found))


@kernel(allocates=False)
def list_neighbours(
    nodes: Ints, samples: Ints, leaves: Ints, own: Ints, found: Neighbours, listed: tuple[Floats, Ints, Ints]
) -> None:
    """Fill `listed`, the weights, columns and row pointers of a compressed sparse matrix."""
    weights, columns, pointers = listed
    pointers[0] = 0
    for row in range(len(own)):
        n_found = _gather(nodes, samples, leaves[:, row], own[row], found)
        for position in range(n_found):
            weights[pointers[row] + position] = found.weights[position]
            columns[pointers[row] + position] = found.rows[position]
        pointers[row + 1] = pointers[row] + n_found


@kernel()
def neighbour_curves(
    nodes: Ints, samples: Ints, leaves: Ints, own: Ints, found: Neighbours, masses: Masses, curves: Floats
) -> None:
    """Fill each row of `curves` with the generalised Kaplan-Meier curve of that row's neighbours."""
    n_cells = curves.shape[1]
    at_risk, events, sums = np.empty(n_cells), np.empty(n_cells), np.empty(2 * n_cells, np.float32)
    for row in range(len(own)):
        n_found = _gather(nodes, samples, leaves[:, row], own[row], found)
        add_up(masses, found.rows[:n_found], found.weights, at_risk, events, sums)
        product_limit(at_risk, events, curves[row])
