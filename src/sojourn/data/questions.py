"""Yes-or-no questions about one column, and the search for the best of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from math import ceil, log10
from typing import Literal, Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Covariate, Features

MISSING = -1
#: The values of a covariate that says no or yes.
NO_OR_YES = (0, 1)
_N_CUTS = 64
#: More categories than this in one question could not be read.
_MOST_LISTED = 12

#: The cost of each split, from its sums on the two sides, each of shape (n_splits, n_amounts).
SplitCost: TypeAlias = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Question:
    """A condition on one column. A missing value fails it, unless `codes` lists `MISSING`.

    Beside a cut, `codes` is `NO_OR_YES` if the column had no other values. That changes only the wording.
    """

    column: int
    kind: Literal["at most", "above", "among", "known"]
    cut: float = 0.0
    codes: tuple[int, ...] = ()

    @property
    def is_yes_or_no(self) -> bool:
        """Whether it cuts a column of zeros and ones."""
        return self.kind != "among" and self.codes == NO_OR_YES

    def holds(self, features: Features, rows: Ints) -> Bools:
        """Answer for some rows."""
        values = features.values[rows, self.column]
        if self.kind == "known":
            return np.asarray(~np.isnan(values))
        if self.kind == "among":
            is_number = features.columns[self.column].levels is None
            return np.isin(np.where(np.isnan(values), MISSING, 0 if is_number else values), self.codes)
        return np.asarray(values <= self.cut if self.kind == "at most" else values > self.cut)

    def words(self, covariate: Covariate) -> str:
        """Return the condition in the user's names and labels."""
        if self.kind == "known":
            return f"{covariate.name} is known"
        if self.is_yes_or_no:
            return f"{covariate.name} is {'no (0)' if self.kind == 'at most' else 'yes (1)'}"
        if self.kind != "among":
            return f"{covariate.name} {'<=' if self.kind == 'at most' else '>'} {in_digits(self.cut)}"
        labels = [str((covariate.levels or ())[code]) for code in self.codes if code != MISSING]
        return f"{covariate.name} is {' or '.join(labels + ['missing'] * (MISSING in self.codes))}"


@dataclass(frozen=True)
class Binned:
    """One column, ready to be searched.

    Attributes
    ----------
    column : int
    bins : ndarray of shape (n_rows,)
        0 if missing; otherwise one more than the category's code, or than the number of cuts below the value.
    cuts : ndarray or None
        Round numbers, so that a printed tree is the tree itself. None for categories.
    is_yes_or_no : bool
    """

    column: int
    bins: Ints
    cuts: Floats | None
    is_yes_or_no: bool

    @classmethod
    def of(cls, features: Features, column: int) -> Self:
        """Bin a column."""
        values, cuts = features.values[:, column], None
        missing = np.isnan(values)
        if features.columns[column].levels is None:
            seen = values[~missing] if not missing.all() else np.zeros(1)
            marks = np.unique(np.quantile(seen, np.linspace(0, 1, _N_CUTS + 1), method="nearest"))
            cuts = np.array([roundest(low, high) for low, high in pairwise(marks.tolist())])
        codes = values if cuts is None else np.searchsorted(cuts, values)
        return cls(column, np.where(missing, 0, codes + 1).astype(np.int64), cuts, says_yes_or_no(values))

    def best(self, rows: Ints, amounts: Floats, cost: SplitCost, least: int) -> tuple[float, Question] | None:
        """Return the cheapest question that leaves `least` rows on each side, and its cost."""
        n_bins = int(self.bins.max()) + 1 if self.cuts is None else len(self.cuts) + 2
        sums = np.column_stack([np.bincount(self.bins[rows], each, n_bins) for each in (None, *amounts.T)])
        runs = list(self._runs(sums.astype(np.float64, copy=False)))
        yes = np.concatenate([np.cumsum(sums[run], axis=0) for run in runs])
        no = sums.sum(axis=0) - yes
        allowed = np.flatnonzero(np.minimum(yes[:, 0], no[:, 0]) >= least)
        if not len(allowed):
            return None
        costs = cost(yes[allowed, 1:], no[allowed, 1:])
        # Of equal splits, ask about the smaller side: then unforeseen values go with the majority.
        cheapest = allowed[costs <= costs.min() + 1e-9 * np.abs(amounts).sum()]
        chosen = int(cheapest[yes[cheapest, 0].argmin()])
        for run in runs:
            if chosen < len(run):
                break
            chosen -= len(run)
        return float(costs.min()), self._question(run[: chosen + 1])

    def _runs(self, sums: Floats) -> Iterator[Ints]:
        """Yield orders of the bins, each of whose beginnings is a question."""
        if self.cuts is not None:
            rising = np.arange(1, len(sums))
            yield from (rising[:-1], rising[:0:-1], np.zeros(1, np.int64))
            return
        present = np.flatnonzero(sums[:, 0])
        amounts = sums[present, 1:]
        for leaning in (amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-300)).T:
            for sign in (1, -1):
                yield present[np.lexsort([-sums[present, 0], sign * leaning])][:_MOST_LISTED]

    def _question(self, bins: Ints) -> Question:
        if self.cuts is None or bins[0] == 0:
            return Question(self.column, "among", codes=tuple(sorted((bins - 1).tolist())))
        codes = NO_OR_YES if self.is_yes_or_no else ()
        if bins[0] == 1:
            return Question(self.column, "at most", float(self.cuts[bins[-1] - 1]), codes)
        return Question(self.column, "above", float(self.cuts[bins[-1] - 2]), codes)


def says_yes_or_no(values: Floats) -> bool:
    """Say whether every known value is 0 or 1."""
    return bool(np.isin(values[~np.isnan(values)], NO_OR_YES).all())


def in_digits(number: float) -> str:
    """Return the shortest decimal that reads back as this very number."""
    return repr(float(number)).removesuffix(".0")


def roundest(low: float, high: float) -> float:
    """Return a number with the fewest digits that is at least `low` and below `high`."""
    candidates = (
        round(mark, digits) + 0.0
        for digits in count(-ceil(log10(max(abs(low), abs(high)))))
        for mark in (low, (low + high) / 2)
    )
    return next(number for number in candidates if low <= number < high)
