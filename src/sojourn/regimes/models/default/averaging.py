"""The hazard models' values, averaged with a Bayesian regression of the completed outcomes.

The hazard models pool their evidence over time and over stages. The regression assumes nothing of the
hazards, sees thresholds, adjusts for the propensity, and says how sure it is.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.regimes.models.completing import Completed
from sojourn.regimes.models.stage_model import StageProblem, row_chunks
from sojourn.regimes.models.values.chain import Sample, draw_posterior
from sojourn.regimes.models.values.posterior import ValuePosterior
from sojourn.survival.criteria import Criterion
from sojourn.survival.linear import ridge_regression
from sojourn.threads import share

#: The regression is fitted to at most this many rows.
MOST_ROWS = 30_000
#: More sweeps steady the regression's estimate, where that is most of the answer and the rows are not many.
SWEEPS_PER_DRAW, MANY_ROWS = 2, 5_000
#: Added to μ (1 − μ) in a weight, so that no nearly certain outcome counts for too much.
LEAST_SLOPE = 0.02
#: The hazard models' own variances are mixed with this much of their mean.
STEADYING = 0.1
#: The hazard models' share of the average before the data speak: for a stage alone, and for one whose
#: hazard models draw on other stages. Then its standard deviation.
SHARE_ALONE, SHARE_POOLED, SHARE_SPREAD = 0.1, 0.95, 0.12
#: Pooled hazard models' levels are moved only by what exceeds this many times the shift expected by chance.
BY_CHANCE = 4.0


class Averaged(NamedTuple):
    """Values of shape (n_rows, n_arms), and their errors as `StagePrediction` has them."""

    values: Floats
    errors: Floats | None = None


@dataclass(frozen=True)
class Averaging:
    """How the two are combined.

    Attributes
    ----------
    criterion : Criterion
    posterior : ValuePosterior
    hazard_share : float
    levels : ndarray of shape (n_arms,)
        Added to each arm's log odds, so that the mean gain is the doubly robust one.
    """

    criterion: Criterion
    posterior: ValuePosterior
    hazard_share: float
    levels: Floats

    @classmethod
    def fit(
        cls,
        problem: StageProblem,
        rows: Ints,
        completed: Completed,
        modifiers: Collection[int],
        pooled: bool,
        seed: np.random.SeedSequence,
    ) -> Self:
        """Fit to some rows of a stage, whose hazard models may be `pooled` with those of others."""
        entrants, arm, criterion = problem.risk_set[rows], problem.arm[rows], problem.criterion
        features, start, own = entrants.features, entrants.stage.start, (np.arange(len(rows)), arm)
        least, span = _range(criterion, start)
        by_hazards = (completed.values - least) / span
        # With the later stages' residuals, the limits hold the doubt in what those stages are worth too.
        outcome = by_hazards[own] + (completed.residual + completed.later) / span[:, 0]
        propensity = problem.propensity()[np.ix_(rows, problem.tried)]
        weights = _precision(by_hazards[own], completed.variance / span[:, 0] ** 2)
        surprise, sampling = (arm[:, None] == np.arange(problem.n_arms)) - propensity, entrants.sampling
        design_effect = sampling.design_effect(surprise, outcome, outcome - by_hazards[own])
        some = np.sort(np.random.default_rng(seed).permutation(len(rows))[:MOST_ROWS])
        sample = Sample(
            features[some],
            arm[some],
            outcome[some],
            weights[some],
            problem.n_arms,
            sampling.weights[some],
            design_effect,
        )
        posterior = draw_posterior(
            sample, modifiers, 1 if pooled or len(rows) > MANY_ROWS else SWEEPS_PER_DRAW, seed
        )

        parts = share(
            lambda run: _summary(posterior.draws(features[run], only_mean=not pooled), surprise[run]),
            row_chunks(len(rows), problem.n_arms),
        )
        mean, contrast_variance = (np.concatenate(each) for each in zip(*parts, strict=True))
        # Each is regressed on the arm less its propensity, so that what all arms share cannot confound it.
        slope = (mean * (1 - mean) * propensity).sum(axis=1)
        levels, apart = surprise * slope[:, None], (surprise * (by_hazards - mean)).sum(axis=1)
        residual, weights = outcome - mean[own], sampling.weighted(weights) / (slope + LEAST_SLOPE)
        # Weights are scaled so that 1 / Σ w x² is a slope's variance.
        weights /= design_effect * (weights * sampling.weights @ residual**2 / sampling.weights.sum() + 1e-12)
        # Pooled hazard models hardly follow a row's own luck, so the regression must not be credited for it.
        own_pull = pooled * np.minimum(weights * contrast_variance, 0.5) * residual
        hazard_share = _hazard_share(
            levels, apart + own_pull, residual + own_pull, weights, SHARE_POOLED if pooled else SHARE_ALONE
        )
        shift = _level_shift(levels, residual - hazard_share * apart, weights, BY_CHANCE * pooled)
        return cls(criterion, posterior, hazard_share, shift)

    def apply(self, values: Floats, features: Features, start: Floats, with_errors: bool = False) -> Averaged:
        """Average with the hazard models' values."""
        least, span = _range(self.criterion, start)
        draws = self.posterior.draws(features, only_mean=not with_errors).transpose(2, 0, 1)
        mean, errors = draws[:, :, 0], draws[:, :, 1:]
        apart = (values - least) / span - mean
        averaged = mean + self.hazard_share * apart
        averaged = np.clip(averaged + self.levels * averaged * (1 - averaged), 0, 1)
        if not with_errors:
            return Averaged(least + averaged * span)
        # By the regression's lights, a step away from its mean adds that step's square to the error.
        # Sums are in double precision, since numpy adds a lone patient's draws in another order.
        errors -= errors.mean(axis=2, keepdims=True, dtype=np.float64).astype(np.float32)
        errors *= (span / np.sqrt(errors.shape[2]))[:, :, None].astype(np.float32)
        between = self.hazard_share * apart * span
        return Averaged(least + averaged * span, np.dstack([errors, between.astype(np.float32)]))


def _summary(draws: Floats, surprise: Floats) -> tuple[Floats, Floats]:
    """Return each row's estimates, and the variance of their contrast by its arm less its propensity."""
    contrasts = np.einsum("adr,ra->dr", draws[:, 1:], surprise.astype(np.float32))
    return draws[:, 0].T, contrasts.var(axis=0) if len(contrasts) else np.zeros(len(surprise))


def _precision(mean: Floats, variance: Floats) -> Floats:
    """Return μ (1 − μ) over the variance of each share, drawn towards that of all rows."""
    greatest = mean * (1 - mean) + 1e-9
    return np.asarray(
        (greatest + STEADYING * greatest.mean()) / (variance + STEADYING * variance.mean() + 1e-9)
    )


def _hazard_share(levels: Floats, apart: Floats, residual: Floats, weights: Floats, expected: float) -> float:
    """Return the slope of the regression's residuals on how far the hazard models' contrasts lie from it."""
    ridge = np.append(np.ones(levels.shape[1]), SHARE_SPREAD**-2)
    change = ridge_regression(np.column_stack([levels, apart]), residual - expected * apart, ridge, weights)
    return float(np.clip(expected + change[-1], 0, 1))


def _level_shift(levels: Floats, residual: Floats, weights: Floats, by_chance: float) -> Floats:
    """Return the change in each arm's log odds that leaves the residuals unrelated to the arm."""
    n_arms = levels.shape[1]
    shift = ridge_regression(levels, residual, np.ones(n_arms), weights)
    chi_square = weights @ (levels @ shift) ** 2
    return np.asarray(shift * max(1 - by_chance * (n_arms - 1) / (chi_square + 1e-12), 0))


def _range(criterion: Criterion, start: Floats) -> tuple[Floats, Floats]:
    """Return columns of the least value that each row can still have, and of how much more it can gain."""
    least = criterion.secured(start)[:, None]
    return least, np.maximum(criterion.ceiling - least, 1e-12 * criterion.ceiling)
