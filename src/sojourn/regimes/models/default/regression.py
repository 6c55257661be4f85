"""Cox regression that chooses its own terms and how far to shrink them.

Rounds alternate between a ridge fit of the few candidates in use and new prior variances for all candidates.
One in use is judged on the curvature of the fit with its own prior taken out (expectation propagation); any
other on its score test, which costs one pass over the rows.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.parallel import chunks
from sojourn.regimes.models.default.basis import LogRisk
from sojourn.regimes.models.default.candidates import (
    LEVEL,
    PAIR,
    Candidates,
    Scopes,
    pair_effects,
    single_effects,
)
from sojourn.regimes.models.default.shrinkage import Shrinkage
from sojourn.regimes.models.default.stacking import Stack, StageRows
from sojourn.survival.curve_cox import CurveLikelihood, Expansion
from sojourn.survival.newton import Objective, maximise

#: Rounds before and after pairs join the candidates.
ROUNDS_WITHOUT_PAIRS, ROUNDS_WITH_PAIRS = 3, 3
#: Newton steps in a round. The first and the last get more: one starts far off, and the other is the answer.
FEW_STEPS, MANY_STEPS = 2, 6
#: The search starts from the arms' levels alone, with this prior variance.
FIRST_VARIANCE = 0.1
#: A candidate is used if its prior variance times its precision is above this, up to so many coefficients.
LEAST_USE, MOST_COEFFICIENTS = 0.1, 200
#: The share of the old log variance that is kept, which stops rival candidates from taking turns.
DAMPING = 0.35
#: The variance of curves as outcomes, against that of events, is held within these.
LEAST_DISPERSION, MOST_DISPERSION = 0.02, 1.5
#: The terms, by their promise, whose pairs are tried.
N_PAIRED = 10
#: Among terms of like promise, a stage's own come before those of earlier stages.
OWN_STAGE_BONUS = 0.05
#: A pair's prior odds are multiplied, for each of its terms, by PAIR_ODDS × (promise + LEAST_PROMISE): so by
#: 1 at a promise of 0.35, and never by 0, since two terms may matter only together.
PAIR_ODDS, LEAST_PROMISE = 2.0, 0.15
#: Terms are chosen on at most so many rows and values; the coefficients are then fitted to all rows.
MOST_ROWS, MOST_VALUES = 40_000, 6_000_000
#: However small a stage's share of those, it keeps this many rows.
LEAST_ROWS = 200


def fit_log_risks(
    blocks: list[StageRows], seed: np.random.SeedSequence, smooth: bool = False
) -> list[LogRisk]:
    """Fit each block's log risks, with a baseline hazard for each block.

    Parameters
    ----------
    blocks : list of StageRows
    seed : SeedSequence
        Draws the rows on which terms are chosen, if there are too many.
    smooth : bool
        Whether the outcomes are the later curves of rows that moved on. Those vary less than events, by a
        factor that is estimated, and their last feature, the stage's length, joins no pair.
    """
    n_columns = len({column for block in blocks for column in block.features.columns})
    share = min(MOST_ROWS, MOST_VALUES / max(n_columns, 1)) / sum(map(len, blocks))
    rng = np.random.default_rng(seed)
    sizes = [max(int(share * len(block)), LEAST_ROWS) for block in blocks]
    drawn = blocks
    if share < 1:
        drawn = [
            block[np.sort(rng.permutation(len(block))[:size])]
            for block, size in zip(blocks, sizes, strict=True)
        ]
    search = _Search(Stack(drawn), smooth)
    search.run()
    units = search.unit_log_risks()
    point = search.coefficients[search.used]
    if share < 1:
        point = _refit(blocks, units, point, search.dispersion / search.prior_variances())
    return [unit.scaled(point) for unit in units]


class _Stratum(NamedTuple):
    """Some rows of one stage: the places of the coefficients that act there, and their design."""

    acting: Ints
    design: Floats
    likelihood: CurveLikelihood

    def expand(self, point: Floats) -> Expansion:
        return self.likelihood.expand(self.design @ point[self.acting])


def _objective(strata: Callable[[], Iterable[_Stratum]]) -> Objective:
    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, information = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
        for stratum in strata():
            own = stratum.likelihood.derivatives(stratum.design, stratum.expand(point))
            value += own[0]
            gradient[stratum.acting] += own[1]
            information[np.ix_(stratum.acting, stratum.acting)] += own[2]
        return value, gradient, information

    return objective


def _refit(blocks: list[StageRows], units: list[LogRisk], point: Floats, ridge: Floats) -> Floats:
    """Take a Newton step on all rows, in strata that fit in memory. From so good a start, one is enough."""

    def strata() -> Iterable[_Stratum]:
        for block, unit in zip(blocks, units, strict=True):
            acting = np.flatnonzero(unit.coefficients.any(axis=1))
            own = LogRisk(unit.shapes, unit.factors[:, acting], unit.coefficients[acting])
            for rows in np.array_split(np.arange(len(block)), len(block) // MOST_ROWS + 1):
                part = block[rows]
                design = own.products(part.features) * own.coefficients.T[part.arm]
                yield _Stratum(acting, design, CurveLikelihood(part.outcomes))

    return maximise(_objective(strata), point, ridge, most_steps=1).point


class _Search:
    """The state of the rounds.

    Attributes
    ----------
    variance : ndarray of shape (n_effects, n_scopes)
        Each candidate's prior variance; 0 for one that is not in use.
    coefficients, used : ndarray of shape (n_products, n_patterns)
    events, expected : ndarray of shape (n_rows,)
        Each row's event mass, as observed and under the present fit.
    information, score_at_zero : ndarray
        Of the coefficients in use, by the quadratic that touches the likelihood at the present fit.
    dispersion : float
        The variance of the outcomes against that of events; it divides the log likelihood.
    n_effective : float
        The degrees of freedom that the fit has used.
    """

    def __init__(self, stack: Stack, smooth: bool) -> None:
        self.stack, self.smooth, self.scopes = stack, smooth, Scopes(stack)
        self.likelihoods = [CurveLikelihood(block.outcomes) for block in stack.blocks]
        self.events = np.concatenate([likelihood.events for likelihood in self.likelihoods])
        self.effects = single_effects(stack)
        self.candidates = Candidates(stack, self.scopes, self.effects)
        self.shrinkage = Shrinkage(self.candidates, np.ones(self.candidates.possible.shape))
        self.variance = FIRST_VARIANCE * (self.candidates.possible & (self.candidates.kind == LEVEL)[:, None])
        self.coefficients = np.zeros(self.candidates.owner.shape)
        self.dispersion, self.n_effective = 1.0, 0.0

    def run(self) -> None:
        """Fit, reweigh and fit again."""
        self._fit(FEW_STEPS)
        n_rounds = ROUNDS_WITHOUT_PAIRS + ROUNDS_WITH_PAIRS
        for index in range(n_rounds):
            if index == ROUNDS_WITHOUT_PAIRS:
                self._add_pairs()
            if self.smooth:
                self._estimate_dispersion()
            self._reweigh()
            self._fit(MANY_STEPS if index in (0, n_rounds - 1) else FEW_STEPS)

    def unit_log_risks(self) -> list[LogRisk]:
        """Return each stage's log risk with 1 for every coefficient in use."""
        product, pattern = np.nonzero(self.used)
        factors, patterns = self.candidates.factors[:, product], self.scopes.patterns[:, pattern]
        return [
            self.stack.log_risk(stage, factors, patterns[cells].T)
            for stage, cells in enumerate(self.stack.cells)
        ]

    def prior_variances(self) -> Floats:
        """Return the prior variance of each coefficient in use."""
        return np.asarray(
            self.variance.ravel()[self.candidates.owner[self.used]] * self.candidates.weight[self.used]
        )

    def _fit(self, most_steps: int) -> None:
        self.used = self.variance.ravel()[self.candidates.owner] > 0
        strata = [self._stratum(stage) for stage in range(len(self.likelihoods))]
        objective, ridge = _objective(lambda: strata), self.dispersion / self.prior_variances()
        point = maximise(objective, self.coefficients[self.used], ridge, 1e-4, most_steps).point
        self.coefficients[:] = 0
        self.coefficients[self.used] = point
        _, gradient, self.information = objective(point)
        self.score_at_zero = gradient + self.information @ point
        self.expected = np.concatenate([stratum.expand(point).expected for stratum in strata])

    def _stratum(self, stage: int) -> _Stratum:
        stack, (product, pattern) = self.stack, np.nonzero(self.used)
        by_arm = self.scopes.patterns[stack.cells[stage], pattern]
        acting = np.flatnonzero(by_arm.any(axis=0))
        products = self.candidates.products[product[acting], stack.rows[stage]]
        design = products.T * by_arm[:, acting][stack.blocks[stage].arm]
        return _Stratum(acting, design, self.likelihoods[stage])

    def _score_tests(self) -> tuple[Floats, Floats]:
        """Return each coefficient's score and information at the present fit, centred within cells."""
        by_cell = [self._score_tests_by_arm(stage) for stage in range(len(self.likelihoods))]
        score, information = (np.hstack(each) / self.dispersion for each in zip(*by_cell, strict=True))
        return score @ self.scopes.patterns, information @ self.scopes.patterns**2

    def _score_tests_by_arm(self, stage: int) -> tuple[Floats, Floats]:
        block, rows = self.stack.blocks[stage], self.stack.rows[stage]
        products, on_arm = self.candidates.products[:, rows], block.arm[:, None] == np.arange(len(block.arms))
        residual = on_arm * (self.events[rows] - self.expected[rows])[:, None].astype(np.float32)
        expected = on_arm * self.expected[rows, None].astype(np.float32)
        mass = expected.sum(axis=0) + 1e-9
        means = products @ expected / mass
        # U = Σ (x − x̄)(observed − expected), and I = Σ (x − x̄)² expected.
        score = products @ residual - means * residual.sum(axis=0)
        squares = np.vstack([np.square(products[some]) @ expected for some in chunks(len(products), 64)])
        return score, np.maximum(squares - means**2 * mass, 0)

    def _estimate_dispersion(self) -> None:
        """Compare the squared residuals with those of events, whose variance is their expectation."""
        squares = np.sum((self.events - self.expected) ** 2)
        as_events = max(self.expected.sum() - self.n_effective * self.dispersion, 0)
        # One event on each side steadies the ratio where there are few.
        self.dispersion = float(np.clip((squares + 1) / (as_events + 1), LEAST_DISPERSION, MOST_DISPERSION))

    def _reweigh(self) -> None:
        """Give every candidate a new prior variance."""
        score, information = self._score_tests()
        for _ in range(2):  # the second pass sees how the first moved each coefficient's rivals
            prior = self.prior_variances()
            covariance = np.linalg.inv(self.information / self.dispersion + np.diag(1 / prior))
            posterior_mean = covariance @ self.score_at_zero / self.dispersion
            posterior_variance = np.diag(covariance)
            # Taking a coefficient's own prior out of its posterior leaves what the data say of it.
            information[self.used] = np.maximum(1 / posterior_variance - 1 / prior, 0)
            score[self.used] = posterior_mean / posterior_variance
            self.n_effective = float(np.sum(1 - posterior_variance / prior))
            self.weighed = self.shrinkage.update(score, information)
            damped = self.variance**DAMPING * self.weighed.variance ** (1 - DAMPING)
            self.variance = np.where(self.variance > 0, damped, self.weighed.variance)
        self.variance *= self._worth_using()

    def _worth_using(self) -> Bools:
        """Mark the arms' levels, and as many as there is room for of those that the data move most."""
        is_level = self.candidates.kind[:, None] == LEVEL
        use = np.where(is_level, np.inf, self.variance * self.weighed.precision).ravel()
        most_useful_first = np.argsort(-use, kind="stable")
        n_coefficients = np.bincount(self.candidates.owner.ravel()) * np.isfinite(use)
        no_room = np.cumsum(n_coefficients[most_useful_first]) > MOST_COEFFICIENTS
        use[most_useful_first[no_room]] = 0
        return (use > LEAST_USE).reshape(self.variance.shape)

    def _promise(self, scopes: Bools) -> Floats:
        """Return each term's best chance of mattering in these scopes; the last entry stands for no term."""
        promise = np.zeros(len(self.stack.current) + 1)
        by_effect = self.weighed.matters[:, scopes].max(axis=1, initial=0)
        np.maximum.at(promise, self.candidates.terms[0], by_effect)
        return promise

    def _add_pairs(self) -> None:
        """Add pairs of the most promising terms, with better odds where both matter on their own."""
        stack, is_contrast = self.stack, self.scopes.is_contrast
        for_contrast = self._promise(is_contrast)
        # Prognostic terms are common, so being one counts for half.
        for_all_arms = np.maximum(self._promise(~is_contrast) / 2, for_contrast)
        merit = (for_all_arms + for_contrast)[:-1] + OWN_STAGE_BONUS * stack.current
        best_first = np.argsort(-merit, kind="stable")
        if self.smooth:
            length_column = len(stack.blocks[0].features.columns) - 1
            best_first = best_first[stack.place[best_first, 0] < length_column]
        self.candidates = Candidates(
            stack, self.scopes, self.effects + pair_effects(stack, best_first[:N_PAIRED])
        )

        promise = np.where(is_contrast, for_contrast[:, None], for_all_arms[:, None])
        one, other = PAIR_ODDS * (promise[self.candidates.terms] + LEAST_PROMISE)
        odds = np.where(self.candidates.kind[:, None] == PAIR, one * other, 1)
        learned = self.shrinkage.chances
        self.shrinkage = Shrinkage(self.candidates, odds)
        self.shrinkage.chances = learned
        self.variance = _lengthened(self.variance, len(odds))
        self.coefficients = _lengthened(self.coefficients, len(self.candidates.owner))
        self.used = _lengthened(self.used, len(self.candidates.owner))


def _lengthened(table: np.ndarray, n_rows: int) -> np.ndarray:
    return np.pad(table, ((0, n_rows - len(table)), (0, 0)))
