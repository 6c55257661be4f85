"""Everything that a log risk could contain.

An effect is a few products of shapes that enter or leave together: an arm's own level, a line, a curve or the
interplay of two covariates. A scope says where it acts: at one stage or at all, on all arms alike or as a
contrast between them. A candidate is an effect in a scope, with a coefficient for each product and each of
the scope's patterns over the arms.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.regimes.models.default.basis import N_SHAPES
from sojourn.regimes.models.default.stacking import Stack
from sojourn.survival.linear import contrasts

LEVEL, LINE, CURVE, PAIR = range(4)
#: Large trials resolve small differences between arms, so a level gets finer prior variances.
LEVEL_WEIGHT = 0.3
#: The cosines multiplied in a pair.
PAIR_ORDERS = ((1, 1), (1, 2), (2, 1), (2, 2), (1, 3), (3, 1))


class Effect(NamedTuple):
    """Its kind, its two terms (-1 for none), and each product's two rows of the basis and prior weight."""

    kind: int
    terms: tuple[int, int]
    products: list[tuple[int, int, float]]


def single_effects(stack: Stack) -> list[Effect]:
    """Return the arms' levels, and each term's line and curve. Wigglier cosines get less prior weight."""
    weights = 1 / np.maximum(np.arange(1, N_SHAPES), 2) ** 2
    effects = [Effect(LEVEL, (-1, -1), [(0, 0, LEVEL_WEIGHT)])]
    for term, can_curve in enumerate(stack.shapes.can_curve):
        effects.append(Effect(LINE, (term, -1), [(_row(term, 0), 0, 1.0)]))
        if can_curve:
            cosines = [
                (_row(term, order), 0, weight) for order, weight in enumerate(weights / weights.sum(), 1)
            ]
            effects.append(Effect(CURVE, (term, -1), cosines))
    return effects


def pair_effects(stack: Stack, terms: Ints) -> list[Effect]:
    """Return the interplay of every two of these terms."""
    weights = 1 / np.prod(PAIR_ORDERS, axis=1) ** 2
    can_curve, column = stack.shapes.can_curve, stack.shapes.terms.column
    return [
        Effect(
            PAIR,
            (one, other),
            [
                (_row(one, first), _row(other, second), weight)
                for (first, second), weight in zip(PAIR_ORDERS, weights / weights.sum(), strict=True)
                if (first == 1 or can_curve[one]) and (second == 1 or can_curve[other])
            ],
        )
        for one, other in combinations(terms.tolist(), 2)
        if column[one] != column[other]
    ]


def _row(term: int, shape: int) -> int:
    return 1 + term * N_SHAPES + shape


def arm_contrasts(n_arms: int) -> Floats:
    """Return orthogonal patterns of shape (n_arms, n_arms - 1) that sum to 0; for two arms, 1 and −1."""
    return np.asarray(contrasts(n_arms) * np.sqrt(n_arms / np.sqrt(max(n_arms - 1, 1))))


class Scopes:
    """Where effects can act. Contrasts are shared only between stages whose arms have the same labels.

    Attributes
    ----------
    covers : ndarray of shape (n_scopes, n_blocks)
    is_contrast : ndarray of shape (n_scopes,)
    patterns : ndarray of shape (n_cells, n_patterns)
    owner : ndarray of shape (n_patterns,)
        The scope of each pattern.
    """

    def __init__(self, stack: Stack) -> None:
        blocks = stack.blocks
        alone = [(index,) for index in range(len(blocks))]
        alike = [
            tuple(index for index, other in enumerate(blocks) if other.arms == block.arms) for block in blocks
        ]
        scopes = [(False, stages) for stages in dict.fromkeys([*alone, tuple(range(len(blocks)))])]
        scopes += [
            (True, stages) for stages in dict.fromkeys(alone + alike) if len(blocks[stages[0]].arms) > 1
        ]
        self.is_contrast: Bools = np.array([is_contrast for is_contrast, _ in scopes])
        self.covers: Bools = np.array([np.isin(np.arange(len(blocks)), stages) for _, stages in scopes])
        patterns = []
        for is_contrast, stages in scopes:
            pattern = arm_contrasts(len(blocks[stages[0]].arms)) if is_contrast else np.ones((1, 1))
            patterns.append(np.zeros((stack.cells[-1].stop, pattern.shape[1])))
            for stage in stages:
                patterns[-1][stack.cells[stage]] = pattern
        self.patterns = np.hstack(patterns)
        self.owner = np.repeat(np.arange(len(scopes)), [pattern.shape[1] for pattern in patterns])


class Candidates:
    """Effects by scopes. Coefficients form a table of products by patterns.

    Attributes
    ----------
    kind, terms : ndarrays of shape (n_effects,) and (2, n_effects)
    factors, products : ndarrays of shape (2, n_products) and (n_products, n_rows)
    weight, owner : ndarrays of shape (n_products, n_patterns)
        Each coefficient's share of its candidate's prior variance, and that candidate, counted row by row.
    possible : ndarray of shape (n_effects, n_scopes)
    departs : ndarray of shape (n_effects, n_scopes)
        Whether the candidate is one stage's departure from an effect that several could share.
    historic : ndarray of shape (n_effects,)
        Whether the effect reads an earlier stage.
    odds : ndarray of shape (n_effects, n_scopes)
        Multiplies the prior odds of being there, by what is known of the terms beforehand.
    """

    def __init__(self, stack: Stack, scopes: Scopes, effects: list[Effect]) -> None:
        self.scopes = scopes
        self.kind = np.array([effect.kind for effect in effects])
        self.terms = np.array([effect.terms for effect in effects]).T
        table = np.array(
            [(index, *product) for index, effect in enumerate(effects) for product in effect.products]
        ).T
        self.factors = table[1:3].astype(np.int64)
        self.products = stack.basis[self.factors[0]]
        for product, factor in zip(self.products, self.factors[1], strict=True):
            product *= stack.basis[factor]  # in place: this is a fit's largest array
        self.owner = table[0].astype(np.int64)[:, None] * len(scopes.covers) + scopes.owner
        self.weight = np.broadcast_to(table[3][:, None], self.owner.shape)
        # The appended row stands for term -1, which every stage has.
        present = np.vstack([stack.place >= 0, np.ones(len(stack.blocks), bool)])[self.terms].all(axis=0)
        shared = scopes.covers.sum(axis=1) > 1
        self.possible = present.astype(np.int64) @ scopes.covers.T > shared
        self.possible[self.kind == LEVEL] &= scopes.is_contrast
        self.odds = np.where(
            scopes.is_contrast, np.append(stack.contrast_odds, 1)[self.terms].prod(axis=0)[:, None], 1
        )
        self.possible &= self.odds > 0
        within = (scopes.covers @ scopes.covers.T) & (scopes.is_contrast[:, None] == scopes.is_contrast)
        self.departs = self.possible @ (within & shared[:, None] & ~shared)
        self.historic = ~np.append(stack.current, True)[self.terms].all(axis=0)

    def total(self, by_coefficient: Floats, chosen: Bools) -> Floats:
        """Sum values of the chosen coefficients within each candidate, flattened."""
        return np.asarray(np.bincount(self.owner[chosen], by_coefficient, self.possible.size), float)
