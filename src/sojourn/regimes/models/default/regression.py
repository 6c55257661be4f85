"""Cox regression that chooses its own terms and how far to shrink them.

Rounds alternate between a ridge fit of the few candidates in use and new prior variances for all candidates.
One in use is judged on the curvature of the fit with its own prior taken out (expectation propagation); any
other on its score test, which costs one pass over the rows.
"""

from collections.abc import Callable, Iterable

import numpy as np

from sojourn.aliases import Floats
from sojourn.parallel import chunks
from sojourn.regimes.models.default.candidates import (
    LEVEL,
    PAIR,
    Candidates,
    Scopes,
    pair_effects,
    single_effects,
)
from sojourn.regimes.models.default.shapes import LogRisk
from sojourn.regimes.models.default.shrinkage import Shrinkage
from sojourn.regimes.models.default.stacking import Block, Stack
from sojourn.survival.curve_cox import CurveLikelihood
from sojourn.survival.newton import Objective, maximise

#: Rounds before and after pairs join the candidates.
ROUNDS = (3, 3)
#: The terms, by their promise, whose pairs are tried.
N_PAIRED = 10
#: A candidate is used if its prior variance times its precision is above this, up to so many coefficients.
LEAST_USE, MOST_COEFFICIENTS = 0.1, 200
#: The share of the old log variance that is kept, which stops rival candidates from taking turns.
DAMPING = 0.35
#: Terms are chosen on at most so many rows and values; the coefficients are then fitted to all rows.
MOST_ROWS, MOST_VALUES = 40_000, 6_000_000


def fit_log_risks(blocks: list[Block], seed: np.random.SeedSequence, smooth: bool = False) -> list[LogRisk]:
    """Fit each block's log risks, with a baseline hazard for each block.

    Parameters
    ----------
    blocks : list of Block
    seed : SeedSequence
        Draws the rows on which terms are chosen, if there are too many.
    smooth : bool
        Whether the outcomes are the later curves of rows that moved on. Those vary less than events, by a
        factor that is estimated, and their last feature, the stage's length, joins no pair.
    """
    n_columns = len({column for block in blocks for column in block.features.columns})
    share = min(MOST_ROWS, MOST_VALUES / max(n_columns, 1)) / sum(map(len, blocks))
    rng = np.random.default_rng(seed)
    drawn = blocks
    if share < 1:
        drawn = [
            block[np.sort(rng.permutation(len(block))[: max(int(share * len(block)), 200)])]
            for block in blocks
        ]
    search = _Search(Stack(drawn), smooth)
    search.run()
    product, pattern = np.nonzero(search.used)
    units = [
        search.stack.log_risk(
            index, search.candidates.factors[:, product], search.scopes.patterns[cells][:, pattern].T
        )
        for index, cells in enumerate(search.stack.cells)
    ]
    point = search.coefficients[search.used]
    if share < 1:
        point = _refit(blocks, units, point, search.dispersion / search.prior_variances())
    return [unit.scaled(point) for unit in units]


def _objective(parts: Callable[[], Iterable[tuple[Floats, CurveLikelihood]]]) -> Objective:
    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        each = [
            likelihood.derivatives(design, likelihood.expand(design @ point))
            for design, likelihood in parts()
        ]
        values, gradients, informations = zip(*each, strict=True)
        return sum(values), np.sum(gradients, axis=0), np.sum(informations, axis=0)

    return objective


def _refit(blocks: list[Block], units: list[LogRisk], point: Floats, ridge: Floats) -> Floats:
    """Take a Newton step on all rows, in strata that fit in memory. From so good a start, one is enough."""

    def parts() -> Iterable[tuple[Floats, CurveLikelihood]]:
        for block, unit in zip(blocks, units, strict=True):
            for rows in np.array_split(np.arange(len(block)), len(block) // MOST_ROWS + 1):
                part = block[rows]
                yield (
                    unit.products(part.features) * unit.coefficients.T[part.arm],
                    CurveLikelihood(part.outcomes),
                )

    return maximise(_objective(parts), point, ridge, most_steps=1).point


class _Search:
    """The state of the rounds. Tables of coefficients are products by patterns."""

    def __init__(self, stack: Stack, smooth: bool) -> None:
        self.stack, self.smooth, self.scopes = stack, smooth, Scopes(stack)
        self.likelihoods = [CurveLikelihood(block.outcomes) for block in stack.blocks]
        self.events = np.concatenate([likelihood.events for likelihood in self.likelihoods])
        self.in_cell = (stack.cell[:, None] == np.arange(stack.cells[-1].stop)).astype(np.float32)
        self.effects = single_effects(stack)
        self.candidates = Candidates(stack, self.scopes, self.effects)
        self.shrinkage = Shrinkage(self.candidates, np.ones(self.candidates.possible.shape))
        self.variance = 0.1 * (self.candidates.possible & (self.candidates.kind == LEVEL)[:, None])
        self.coefficients = np.zeros(self.candidates.owner.shape)
        self.dispersion, self.n_effective = 1.0, 0.0

    def run(self) -> None:
        """Fit, reweigh and fit again."""
        self._fit(2)
        for index in range(sum(ROUNDS)):
            if index == ROUNDS[0]:
                self._add_pairs()
            self._reweigh()
            self._fit(6 if index in (0, sum(ROUNDS) - 1) else 2)

    def prior_variances(self) -> Floats:
        """Return the prior variance of each coefficient in use."""
        return np.asarray(
            self.variance.ravel()[self.candidates.owner[self.used]] * self.candidates.weight[self.used]
        )

    def _fit(self, most_steps: int) -> None:
        self.used = self.variance.ravel()[self.candidates.owner] > 0
        product, pattern = np.nonzero(self.used)
        design = self.candidates.products[product].T * self.scopes.patterns[:, pattern][self.stack.cell]
        parts = [(design[rows], each) for rows, each in zip(self.stack.rows, self.likelihoods, strict=True)]
        objective, ridge = _objective(lambda: parts), self.dispersion / self.prior_variances()
        point = maximise(objective, self.coefficients[self.used], ridge, 1e-4, most_steps).point
        self.coefficients[:] = 0
        self.coefficients[self.used] = point
        _, gradient, self.information = objective(point)
        self.pull = gradient + self.information @ point
        self.expected = np.concatenate([each.expand(rows @ point).expected for rows, each in parts])

    def _score_tests(self) -> tuple[Floats, Floats]:
        """Return each coefficient's score and information at the present fit, centred within cells."""
        products, patterns = self.candidates.products, self.scopes.patterns
        residual, expected = (
            self.in_cell * each[:, None].astype(np.float32)
            for each in (self.events - self.expected, self.expected)
        )
        mass = expected.sum(axis=0) + 1e-9
        means = products @ expected / mass
        score = (products @ residual - means * residual.sum(axis=0)) @ patterns
        squares = np.vstack([np.square(products[some]) @ expected for some in chunks(len(products), 64)])
        information = np.maximum(squares - means**2 * mass, 0) @ patterns**2
        return score / self.dispersion, information / self.dispersion

    def _reweigh(self) -> None:
        if self.smooth:
            mass = max(self.expected.sum() - self.n_effective * self.dispersion, 0)
            self.dispersion = float(
                np.clip((np.sum((self.events - self.expected) ** 2) + 1) / (mass + 1), 0.02, 1.5)
            )
        score, information = self._score_tests()
        for _ in range(2):
            prior = self.prior_variances()
            covariance = np.linalg.inv(self.information / self.dispersion + np.diag(1 / prior))
            spread = np.diag(covariance)
            information[self.used] = np.maximum(1 / spread - 1 / prior, 0)
            score[self.used] = covariance @ self.pull / self.dispersion / spread
            self.n_effective = float(np.sum(1 - spread / prior))
            variance, precision, self.present = self.shrinkage.update(score, information)
            damped = self.variance**DAMPING * variance ** (1 - DAMPING)
            self.variance = np.where(self.variance > 0, damped, variance)
        use = np.where(self.candidates.kind[:, None] == LEVEL, np.inf, self.variance * precision).ravel()
        order = np.argsort(-use, kind="stable")
        size = np.bincount(self.candidates.owner.ravel())[order] * np.isfinite(use[order])
        use[order[np.cumsum(size) > MOST_COEFFICIENTS]] = 0
        self.variance *= (use > LEAST_USE).reshape(self.variance.shape)

    def _add_pairs(self) -> None:
        """Add pairs of the most promising terms, with better odds where both matter on their own."""
        stack, is_contrast = self.stack, self.scopes.is_contrast
        activity = np.zeros((2, len(stack.current) + 1))
        for row, scopes in zip(activity, (~is_contrast, is_contrast), strict=True):
            np.maximum.at(row, self.candidates.terms[0], self.present[:, scopes].max(axis=1, initial=0))
        activity[0] = np.maximum(activity[0] / 2, activity[1])
        order = np.argsort(-activity.sum(axis=0)[:-1] - 0.05 * stack.current, kind="stable")
        if self.smooth:
            order = order[stack.place[order, 0] < len(stack.blocks[0].features.columns) - 1]
        self.candidates = Candidates(stack, self.scopes, self.effects + pair_effects(stack, order[:N_PAIRED]))
        odds = 4 * (activity[:, self.candidates.terms] + 0.15).prod(axis=1)[is_contrast.astype(np.int64)].T
        learned = self.shrinkage.chances
        self.shrinkage = Shrinkage(self.candidates, np.where(self.candidates.kind[:, None] == PAIR, odds, 1))
        self.shrinkage.chances = learned
        self.variance = _lengthened(self.variance, len(odds))
        self.coefficients = _lengthened(self.coefficients, len(self.candidates.owner))
        self.used = _lengthened(self.used, len(self.candidates.owner))


def _lengthened(table: np.ndarray, n_rows: int) -> np.ndarray:
    return np.pad(table, ((0, n_rows - len(table)), (0, 0)))
