"""Finding the criteria of a protocol, such as "over 65 with a creatinine above 2", from who was treated.

Boosted trees reach such a box only as a sum of many rough steps. What they miss of it is just what a forest
of the outcome misses too, and the two errors then multiply into a bias. One term for the box has neither.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.regimes.stage.boosting import bin_edges, binned, bounded_sample
from sojourn.regimes.stage.sampling import Sampling
from sojourn.survival.linear import ridge_regression

N_BINS = 256
MOST_CONDITIONS, MOST_BOXES = 3, 8
#: A cut must gain more chi-square than the best of many cuts does by chance: this, plus 2 log(n_terms).
PRICE_OF_CUT = 9.0


class Condition(NamedTuple):
    """A term's bins from `first` until just before `end`, or all its other bins."""

    term: int
    first: int
    end: int
    within: bool


Box: TypeAlias = tuple[Condition, ...]


def find_boxes(x: Floats, observed: Bools, expected: Floats, sampling: Sampling) -> Bools:
    """Mark, in a column for each box, the rows inside boxes where observed counts depart from the expected.

    Boxes are added by least squares while they pay for their cuts, and each is then moved to suit the others.
    """
    codes, rows = binned(x, bin_edges(x, N_BINS)), bounded_sample(np.arange(len(x)))
    search = _Search(codes[rows], observed[rows], expected[rows], sampling[rows])
    boxes: list[Box] = []
    while len(boxes) < MOST_BOXES:
        residual = search.residuals(boxes)[0]
        merit, box = max(search.improved((), sign * residual) for sign in (1, -1))
        if merit <= 0:
            break
        boxes.append(box)
        for place in range(len(boxes)):
            residual, heights = search.residuals(boxes)
            own = heights[place] * _inside(search.codes, boxes[place])
            boxes[place] = search.improved(boxes[place], np.sign(heights[place]) * (residual + own))[1]
    return np.array([_inside(codes, box) for box in boxes if box], bool).reshape(-1, len(x)).T


def _inside(codes: Ints, box: Box) -> Bools:
    inside = np.ones(len(codes), bool)
    for term, first, end, within in box:
        inside &= ((first <= codes[:, term]) & (codes[:, term] < end)) == within
    return inside


def _n_cuts(box: Box) -> int:
    return sum((condition.first > 0) + (condition.end < N_BINS) for condition in box)


class _Search:
    def __init__(self, codes: Ints, observed: Bools, expected: Floats, sampling: Sampling) -> None:
        self.codes, self.observed, self.expected = codes, observed, expected
        self.weights = sampling.weights / sampling.weights.sum()
        # Rows of one cluster are, at worst, copies of each other.
        variance = np.sum(sampling.by_unit(self.weights) ** 2) * (self.weights @ (observed - expected) ** 2)
        self.price = float(variance * (PRICE_OF_CUT + 2 * np.log(codes.shape[1])))

    def residuals(self, boxes: list[Box]) -> tuple[Floats, Floats]:
        """Regress the counts on the boxes and those expected; return the residuals and each box's height."""
        x = np.column_stack(
            [*(_inside(self.codes, box) for box in boxes), self.expected, np.ones(len(self.codes))]
        )
        coefficients = ridge_regression(x, self.observed * 1.0, np.full(x.shape[1], 1e-9), self.weights)
        return self.observed - x @ coefficients, coefficients[: len(boxes)]

    def improved(self, box: Box, target: Floats) -> tuple[float, Box]:
        """Move, drop or add one condition at a time, towards a box in which the target is high.

        The merit returned with the box is the squares that it explains, less the price of its cuts.
        """
        target = self.weights * (target - self.weights @ target)
        best = (-np.inf, box)
        while True:
            box = best[1]
            bases = [box[:place] + box[place + 1 :] for place in range(len(box))]
            found = max(self._narrowed(base, target) for base in bases + [box] * (len(box) < MOST_CONDITIONS))
            if found[0] <= best[0] + 1e-6 * self.price:
                return best
            best = found

    def _narrowed(self, box: Box, target: Floats) -> tuple[float, Box]:
        """Return the better of a box and that box with its best further condition."""
        rows, terms = _inside(self.codes, box), np.arange(self.codes.shape[1])
        places = (self.codes[rows] + 1 + (N_BINS + 1) * terms).ravel()
        by_bin = [
            np.bincount(places, values[rows].repeat(len(terms)), len(terms) * (N_BINS + 1))
            for values in (target, self.weights)
        ]
        # The target and the weight below each edge, of shape (2, n_terms, n_edges).
        below = np.reshape(by_bin, (2, len(terms), -1)).cumsum(axis=2)
        edges = np.arange(N_BINS + 1)
        is_cut = (edges % N_BINS > 0) * 1.0
        # For every term at once, one edge is held and the other put where it does best, by turns.
        held = moved = np.zeros(len(terms), np.int64)
        for _ in range(3):
            held = moved
            between = (below - below[:, terms, held, None]) * np.sign(edges - held[:, None])
            merit = np.stack([_explained(*(below[..., -1:] - between)), _explained(*between)], axis=1)
            merit -= self.price * (is_cut + is_cut[held, None, None])
            within, moved = np.divmod(merit.reshape(len(terms), -1).argmax(axis=1), len(edges))
        term = int(merit.max(axis=(1, 2)).argmax())
        first, end = sorted([int(held[term]), int(moved[term])])
        # With its edges together, a condition leaves the box as it is.
        narrowed = (
            (*box, Condition(term, first, end, bool(within[term]))) if 0 < end - first < N_BINS else box
        )
        return float(merit.max()) - self.price * _n_cuts(box), narrowed


def _explained(total: Floats, share: Floats) -> Floats:
    """Return the squares that a box explains, from its total of a centred target and its share of rows."""
    return np.asarray(np.maximum(total, 0) ** 2 / np.maximum(share * (1 - share), 1e-9))
