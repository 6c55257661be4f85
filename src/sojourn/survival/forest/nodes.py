"""The layout of a tree's nodes, and sending rows down them."""

import numpy as np

from sojourn.aliases import Ints
from sojourn.kernels import kernel

# The columns of a table of nodes. A numeric node sends codes above CUT right; a categorical node's CUT is its
# row of the subsets, a bit for each code that goes right. LEFT counts from the tree's root, is 0 in a leaf,
# and the right child follows the left. START and STOP bound the node's rows in the tree's sample.
FEATURE, CUT, MISSING_RIGHT, LEFT, START, STOP = range(6)
NODE_WIDTH = 6


@kernel(allocates=False)
def partition(node: Ints, codes: Ints, n_levels: Ints, subsets: Ints, rows: Ints, spare: Ints) -> int:
    """Move the rows that go left to the front, keeping the order on each side; return their number."""
    column = codes[node[FEATURE]]
    n_left = n_right = np.uint64(0)
    categorical = n_levels[node[FEATURE]] > 0
    subset = node[CUT] if categorical else 0
    # Subtracting 1 wraps the missing code, 0, round to the top.
    shift = np.uint16(node[MISSING_RIGHT])
    cut = np.uint16(node[CUT] - shift)
    for position in range(len(rows)):
        row = rows[position]
        code = column[row]
        if categorical:
            right = np.uint64((subsets[subset, code >> 3] >> (code & 7)) & 1)
        else:
            right = np.uint64(np.uint16(code - shift) > cut)
        # Writing to both sides avoids a branch that could not be predicted.
        rows[n_left] = row
        spare[n_right] = row
        n_left += np.uint64(1) - right
        n_right += right
    moved = rows[n_left:]
    for position in range(len(moved)):
        moved[position] = spare[position]
    return len(rows) - len(moved)


@kernel()
def find_leaves(nodes: Ints, roots: Ints, codes: Ints, n_levels: Ints, subsets: Ints, leaves: Ints) -> None:
    """Fill `leaves`, of shape (n_trees, n_rows), with the node in which each row ends."""
    n_rows = codes.shape[1]
    rows, spare = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    _descend(nodes, roots, codes, n_levels, subsets, leaves, rows, spare, np.empty((n_rows + 1, 3), np.int64))


@kernel(allocates=False)
def _descend(
    nodes: Ints,
    roots: Ints,
    codes: Ints,
    n_levels: Ints,
    subsets: Ints,
    leaves: Ints,
    rows: Ints,
    spare: Ints,
    pending: Ints,
) -> None:
    for tree in range(len(leaves)):
        for row in range(len(rows)):
            rows[row] = row
        index, start, stop, n_pending = np.int64(roots[tree]), 0, len(rows), 0
        while True:
            if nodes[index, LEFT]:
                middle = start + partition(nodes[index], codes, n_levels, subsets, rows[start:stop], spare)
                index = np.int64(roots[tree] + nodes[index, LEFT])
                if middle == start:
                    index += 1
                elif middle < stop:
                    pending[n_pending, 0], pending[n_pending, 1], pending[n_pending, 2] = (
                        index + 1,
                        middle,
                        stop,
                    )
                    n_pending, stop = n_pending + 1, middle
                continue
            for row in rows[start:stop]:
                leaves[tree, row] = index
            if not n_pending:
                break
            n_pending -= 1
            index, start, stop = pending[n_pending, 0], pending[n_pending, 1], pending[n_pending, 2]
