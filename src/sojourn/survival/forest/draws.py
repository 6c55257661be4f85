"""Random draws inside a tree, from one 64-bit state (SplitMix64), so that its seed alone decides it."""

import numpy as np

from sojourn.aliases import Ints
from sojourn.kernels import kernel


@kernel(allocates=False)
def uniform(state: Ints) -> float:
    """Return a draw from [0, 1)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) / 2.0**53


@kernel(allocates=False)
def draw_sample(order: Ints, replace: bool, state: Ints, counts: Ints, sample: Ints) -> None:
    """Fill `sample` with rows drawn from `order`, keeping that order; `counts` is scratch."""
    counts[:] = 0
    if replace:
        for _ in range(len(sample)):
            counts[int(uniform(state) * len(order))] += 1
    else:  # Floyd's algorithm
        for top in range(len(order) - len(sample), len(order)):
            pick = np.uint32(uniform(state) * (top + 1))
            counts[top] = counts[pick]
            counts[pick] = 1
    filled = 0
    for position in range(len(order)):
        if filled == len(sample):
            break
        sample[filled] = order[position]
        for repeat in range(1, counts[position]):
            sample[filled + repeat] = order[position]
        filled += counts[position]
