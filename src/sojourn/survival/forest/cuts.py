"""Cutting a node on one covariate: group its rows, then scan running sums of their scores.

A cut's gain is the between-children sum of squares of the scores: the squared linear rank statistic over its
permutation variance, up to a factor that is the same for the whole node.
"""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel
from sojourn.survival.forest.draws import uniform

BEST, RANDOM_ROW, UNIFORM = range(3)

# A tally packs a number of rows above a fixed-point event mass, so that one addition counts both.
ROW_SHIFT = 36
EVENT_UNIT = 1024
EVENT_MASK = (1 << ROW_SHIFT) - 1
#: A later candidate must beat an earlier one by more than rounding.
CLEARLY = 1 + 1e-5


class Node(NamedTuple):
    """The node being split: its rows, their centred scores and tallies, and what each child must keep."""

    rows: Ints
    scores: Floats
    tallies: Ints
    tally: int
    variance: float
    least_rows: int
    least_events: int
    splitter: int


class CutSpace(NamedTuple):
    """Scratch arrays. Group 0 holds a number's missing values."""

    state: Ints
    codes: Ints
    sums: Floats
    tallies: Ints
    reach: Floats
    level_sums: Floats
    level_tallies: Ints
    levels: Ints


def cut_space(n_rows: int, n_codes: int) -> CutSpace:
    """Allocate scratch arrays for nodes of up to `n_rows` and columns of up to `n_codes` codes."""
    size = n_codes + 3
    return CutSpace(
        state=np.zeros(1, np.uint64),
        codes=np.empty(n_rows, np.uint16),
        sums=np.zeros(size),
        tallies=np.zeros(size, np.int64),
        reach=np.zeros(size),
        level_sums=np.zeros(size),
        level_tallies=np.zeros(size, np.int64),
        levels=np.zeros(size, np.int64),
    )


@kernel(allocates=False)
def _is_enough(node: Node, tally: int) -> bool:
    return (tally >> ROW_SHIFT) >= node.least_rows and (tally & EVENT_MASK) >= node.least_events


@kernel(allocates=False)
def _scan(
    node: Node, space: CutSpace, n_groups: int, extra_sum: float, extra_tally: int
) -> tuple[float, int]:
    """Return the gain and the last group on the left, which also takes the extra; or −1 if no cut is allowed.

    `space.sums` and `space.tallies` hold running totals over groups 1 to `n_groups`.
    """
    first, last = 1, n_groups
    while first <= last and not _is_enough(node, space.tallies[first] + extra_tally):
        first += 1
    while first <= last and not _is_enough(node, node.tally - space.tallies[last] - extra_tally):
        last -= 1
    if first > last:
        return -1.0, 0
    if node.splitter != BEST:
        low, high = space.reach[first], space.reach[min(last + 1, n_groups)]
        point = low + uniform(space.state) * (high - low)
        while first < last and space.reach[first + 1] <= point:
            first += 1
        last = first
    n_rows, best, chosen = len(node.rows), -1.0, first
    for group in range(first, last + 1):
        n_left = (space.tallies[group] + extra_tally) >> ROW_SHIFT
        gain = (space.sums[group] + extra_sum) ** 2 / (n_left * (n_rows - n_left))
        if gain > best * CLEARLY:
            best, chosen = gain, group
    # Empty groups leave a gap, and the cut belongs in its middle.
    gap_end = chosen
    while gap_end < last and space.tallies[gap_end + 1] == space.tallies[chosen]:
        gap_end += 1
    return best * n_rows, (chosen + gap_end) // 2


@kernel(allocates=False)
def cut_number(
    node: Node, column: Ints, edges: Floats, n_cuts: int, space: CutSpace
) -> tuple[float, int, bool]:
    """Return the gain (−1 without a cut), the last code that goes left, and whether missing goes right."""
    codes, sums, tallies = space.codes[: len(node.rows)], space.sums, space.tallies
    for position in range(len(codes)):
        codes[position] = column[node.rows[position]]
    below, high = np.uint16(0xFFFF), np.uint16(0)
    for position in range(len(codes)):
        below, high = min(below, np.uint16(codes[position] - 1)), max(high, codes[position])
    if not high:
        return -1.0, 0, False
    # Groups of equally many codes, in 16-bit fixed point, shifted at random so that trees try other cuts.
    low, top = int(np.int64(below)) + 1, int(np.int64(high))
    n_codes = top - low + 1
    scale, offset = 1 << 16, (1 << 16) - (low << 16)
    if n_codes > n_cuts + 1:
        scale = (n_cuts << 16) // n_codes
        offset = (1 << 16) - low * scale + int(uniform(space.state) * (1 << 16))
    n_groups = (top * scale + offset) >> 16
    sums[: n_groups + 1] = 0
    tallies[: n_groups + 1] = 0
    for position in range(len(codes)):
        code = np.int64(codes[position])
        group = np.uint32(((code * scale + offset) >> 16) * (code != 0))
        sums[group] += node.scores[position]
        tallies[group] += node.tallies[position]
    for index in range(2, n_groups + 1):
        sums[index] += sums[index - 1]
        tallies[index] += tallies[index - 1]
    if node.splitter != BEST:
        for index in range(1, n_groups + 1):
            cut = min((((index + 1) << 16) - offset - 1) // scale, top - 1)
            space.reach[index] = (
                edges[max(cut, 1) - 1] if node.splitter == UNIFORM else tallies[index] >> ROW_SHIFT
            )
    gain, last = _scan(node, space, n_groups, 0.0, 0)
    missing_right = True
    if tallies[0]:
        other_gain, other_last = _scan(node, space, n_groups, sums[0], tallies[0])
        if other_gain > gain * CLEARLY and other_gain >= 0:
            gain, last, missing_right = other_gain, other_last, False
    else:  # none is missing here: a new row without the value follows the majority
        missing_right = 2 * (tallies[last] >> ROW_SHIFT) < len(codes)
    return gain, (((last + 1) << 16) - offset - 1) // scale, missing_right


@kernel(allocates=False)
def cut_category(node: Node, column: Ints, space: CutSpace, subset: Ints) -> float:
    """Return the gain (−1 if there is no cut), and mark the codes that go right in `subset`.

    Missing is one more level. Ordered by mean score, the best subset is a run of levels from one end.
    """
    levels, keys, n_present = space.levels, space.reach, 0
    for position in range(len(node.rows)):
        code = column[node.rows[position]]
        levels[n_present] = code
        n_present += space.level_tallies[code] == 0
        space.level_sums[code] += node.scores[position]
        space.level_tallies[code] += node.tallies[position]
    for index in range(n_present):
        mean = space.level_sums[levels[index]] / (space.level_tallies[levels[index]] >> ROW_SHIFT)
        keys[index] = mean if node.splitter == BEST else uniform(space.state)
    _sort_by(keys[:n_present], levels)
    space.sums[0], space.tallies[0] = 0.0, 0
    for index in range(n_present):
        space.sums[index + 1] = space.sums[index] + space.level_sums[levels[index]]
        space.tallies[index + 1] = space.tallies[index] + space.level_tallies[levels[index]]
        space.level_sums[levels[index]], space.level_tallies[levels[index]] = 0.0, 0
        space.reach[index + 1] = index
    gain, last = _scan(node, space, n_present, 0.0, 0)
    if gain < 0:
        return gain
    # Levels that the node has not seen follow the majority.
    majority_right = 2 * (space.tallies[last] >> ROW_SHIFT) < len(node.rows)
    subset[:] = 0xFF if majority_right else 0
    for level in levels[:last] if majority_right else levels[last:n_present]:
        subset[level >> 3] ^= 1 << (level & 7)
    if node.splitter == BEST:
        # Ordering by the outcome wins about 2/π of the variance per level from noise alone.
        gain = max(gain - 2 / np.pi * node.variance * (n_present - 2), 0.0)
    return gain


@kernel(allocates=False)
def _sort_by(keys: Floats, items: Ints) -> None:
    """Shell-sort both arrays by `keys`, in place."""
    gap = len(keys)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for index in range(gap, len(keys)):
            key, item, hole = keys[index], items[index], index
            while hole >= gap and keys[hole - gap] > key:
                keys[hole], items[hole] = keys[hole - gap], items[hole - gap]
                hole -= gap
            keys[hole], items[hole] = key, item
