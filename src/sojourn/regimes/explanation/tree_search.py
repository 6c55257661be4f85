"""Growing a shallow tree that gives up as little as it can of a regime's value at one stage.

Regret alone is a poor guide to the upper questions, which often gain nothing until the lower ones are asked.
So trees are grown on Gini impurity weighted by the margin, from a few first questions. Each question is then
chosen again for least regret given the branches below it, and those that earn little are pruned.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.data.questions import Binned, Question, SplitCost
from sojourn.regimes.explanation.histories import Histories
from sojourn.regimes.rules import open_arm

#: A question must win back this share of what one arm for everyone would give up.
PRICE_OF_A_QUESTION = 0.02
_LEAST_LEAF_SHARE = 0.01
_N_OTHER_STARTS, _N_REFINEMENTS = 3, 2


@dataclass(frozen=True)
class Leaf:
    """Arms in order of preference, down to the last that any patient here needed, and the patients' share."""

    arms: tuple[int, ...]
    others: tuple[int, ...]
    share: float


@dataclass(frozen=True)
class Fork:
    """A question and what follows each answer."""

    question: Question
    yes: "Fork | Leaf"
    no: "Fork | Leaf"


def reach(node: Fork | Leaf, features: Features, rows: Ints) -> Iterator[tuple[Leaf, Ints]]:
    """Yield each leaf with those of the rows that reach it."""
    if isinstance(node, Leaf):
        yield node, rows
    else:
        holds = node.question.holds(features, rows)
        yield from reach(node.yes, features, rows[holds])
        yield from reach(node.no, features, rows[~holds])


def decide(node: Fork | Leaf, features: Features, open_arms: Bools) -> Ints:
    """Give each row the first of its leaf's arms that is open."""
    arms = np.zeros(len(features), np.int64)
    for leaf, rows in reach(node, features, np.arange(len(features))):
        arms[rows] = open_arm(leaf.arms[0], open_arms[rows], leaf.arms + leaf.others)
    return arms


def grow(histories: Histories, columns: Sequence[int], max_depth: int) -> Fork | Leaf:
    """Return the tree, which asks only about the given columns; the most important come first."""
    if not len(histories):
        return Leaf(tuple(range(histories.open_arms.shape[1])), (), 0.0)
    grower, rows = _Grower(histories, columns), np.arange(len(histories))
    trees = [grower.grow(rows, max_depth)]
    # Where two columns matter only together, neither looks useful alone: try halving on each.
    for binned in grower.binned[: _N_OTHER_STARTS * (max_depth > 1)]:
        halving = binned.best(rows, np.ones((len(rows), 1)), lambda yes, no: np.abs(yes - no)[:, 0], 1)
        if halving:
            trees.append(grower.grow(rows, max_depth, halving[1]))
    # Starts often meet, and a tree often cannot be bettered.
    refine = cache(partial(grower.refine, rows=rows))
    for _ in range(_N_REFINEMENTS):
        trees = list(dict.fromkeys(map(refine, trees)))
    price = PRICE_OF_A_QUESTION * float(grower.regrets(grower.leaf(rows))[rows].sum())
    return min((grower.prune(tree, rows, price) for tree in trees), key=lambda pruned: pruned[0])[1]


class _Grower:
    def __init__(self, histories: Histories, columns: Sequence[int]) -> None:
        self.histories, self.features, self.open_arms = histories, histories.features, histories.open_arms
        self.binned = [Binned.of(self.features, column) for column in columns]
        self.least = max(int(_LEAST_LEAF_SHARE * len(histories)), 1)
        self.regret = histories.regret * self.open_arms
        margin = self.regret.sum(axis=1) / np.maximum(self.open_arms.sum(axis=1) - 1, 1)
        self.votes = margin[:, None] * (histories.choice.arm[:, None] == np.unique(histories.choice.arm))

    def regrets(self, node: Fork | Leaf) -> Floats:
        return self.histories.regret_of(decide(node, self.features, self.open_arms))

    def leaf(self, rows: Ints) -> Leaf:
        """Rank the arms by their duels, each among the patients to whom both are open."""
        is_open = self.open_arms[rows]
        duels = self.regret[rows].T @ is_open
        chosen = np.bincount(self.histories.choice.arm[rows], minlength=len(duels))
        order = np.lexsort([-chosen, (duels > duels.T).sum(axis=1), ~is_open.any(axis=0)]).tolist()
        n_needed = 1 + is_open[:, order].argmax(axis=1).max(initial=0)
        return Leaf(tuple(order[:n_needed]), tuple(order[n_needed:]), len(rows) / len(self.features))

    def best(self, rows: Ints, amounts: Floats, cost: SplitCost) -> Question | None:
        own = amounts[rows]
        found = filter(None, (binned.best(rows, own, cost, self.least) for binned in self.binned))
        return min(found, key=lambda each: each[0], default=(0, None))[1]

    def grow(self, rows: Ints, depth: int, question: Question | None = None) -> Fork | Leaf:
        if depth and question is None and np.count_nonzero(self.votes[rows].any(axis=0)) > 1:
            question = self.best(rows, self.votes, lambda yes, no: _impurity(yes) + _impurity(no))
        if question is None:
            return self.leaf(rows)
        holds = question.holds(self.features, rows)
        return Fork(question, self.grow(rows[holds], depth - 1), self.grow(rows[~holds], depth - 1))

    def refine(self, node: Fork | Leaf, rows: Ints) -> Fork | Leaf:
        if isinstance(node, Leaf):
            return self.leaf(rows)
        branches = node.yes, node.no
        regrets = np.column_stack([self.regrets(branch) for branch in branches])
        question = self.best(rows, regrets, lambda yes, no: (yes + no[:, ::-1]).min(axis=1)) or node.question
        holds = question.holds(self.features, rows)
        first = int((regrets[rows[holds]].sum(axis=0) + regrets[rows[~holds]].sum(axis=0)[::-1]).argmin())
        return Fork(
            question,
            self.refine(branches[first], rows[holds]),
            self.refine(branches[1 - first], rows[~holds]),
        )

    def prune(self, node: Fork | Leaf, rows: Ints, price: float) -> tuple[float, Fork | Leaf]:
        """Return the cheapest tree within a tree, after its regret plus the price of its questions."""
        leaf = self.leaf(rows)
        options: list[tuple[float, Fork | Leaf]] = [(float(self.regrets(leaf)[rows].sum()), leaf)]
        if isinstance(node, Fork):
            holds = node.question.holds(self.features, rows)
            yes, no = self.prune(node.yes, rows[holds], price), self.prune(node.no, rows[~holds], price)
            # Either branch may do for all these rows, which spares the question above it.
            options += [self.prune(kept, rows, price) for _, kept in (yes, no) if isinstance(kept, Fork)]
            options.append((yes[0] + no[0] + price, Fork(node.question, yes[1], no[1])))
        return min(options, key=lambda option: option[0])


def _impurity(votes: Floats) -> Floats:
    total = votes.sum(axis=1)
    impurity: Floats = total - (votes**2).sum(axis=1) / np.maximum(total, 1e-12 * total.max() + 1e-300)
    return impurity
