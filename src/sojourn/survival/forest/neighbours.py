"""From a row's leaves to its weights on the training rows, and from those to its curve."""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel
from sojourn.survival.forest.nodes import START, STOP
from sojourn.survival.outcomes import Masses, add_up, product_limit


class Neighbours(NamedTuple):
    """One row's neighbours and their weights, filled by `_gather`; `by_row` is all zero between calls."""

    rows: Ints
    weights: Floats
    by_row: Floats


def neighbour_space(n_training: int) -> Neighbours:
    """Allocate scratch arrays."""
    return Neighbours(
        np.empty(n_training + 1, np.uint32),
        np.empty(n_training, np.float32),
        np.zeros(n_training, np.float32),
    )


@kernel(allocates=False)
def _gather(nodes: Ints, samples: Ints, leaves: Ints, own: int, found: Neighbours) -> int:
    """Find the neighbours of the row with these leaves, with weights that sum to 1; return their number.

    Trees whose sample holds `own`, the row's place in the training data or −1, are left out, unless all do.
    """
    n_found, n_trees = np.uint64(0), 0
    for _ in range(2):
        for tree in range(len(leaves)):
            members = samples[tree, nodes[leaves[tree], START] : nodes[leaves[tree], STOP]]
            in_bag = False
            if own >= 0:
                for member in members:
                    in_bag |= member == own
            if in_bag:
                continue
            n_trees += 1
            weight = np.float32(1) / np.float32(len(members))
            for member in members:
                found.rows[n_found] = member
                n_found += np.uint64(found.by_row[member] == 0)
                found.by_row[member] += weight
        if n_trees:
            break
        own = -1
    share = np.float32(1 / n_trees)
    for position in range(n_found):
        found.weights[position] = found.by_row[found.rows[position]] * share
        found.by_row[found.rows[position]] = 0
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
