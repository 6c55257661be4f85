"""The chance G of staying uncensored within a stage, given the history and the arm."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import ArmInteractions, LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError, require_choice
from sojourn.regimes.stage.boosting import LEAST_GAIN, BoostedRatio, shows_pattern
from sojourn.regimes.stage.sampling import Sampling
from sojourn.survival.cox import CoxFit, fit_cox
from sojourn.survival.forest.predictors import CurveForest
from sojourn.survival.forest.trainer import ForestTrainer
from sojourn.survival.grid import interpolate, make_grid
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.linear import contrasts
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import TIME_TOLERANCE, distinct_times, read_steps

CensoringKind: TypeAlias = Literal["flexible", "cox", "kaplan-meier", "forest"]
CENSORING_KINDS = ("flexible", "cox", "kaplan-meier", "forest")
#: The share of a grid's span that takes a time back past the twin knot of a step.
BEFORE_STEP = 20 * TIME_TOLERANCE
#: Arms get coefficients of their own only if there are at most this many in all.
MOST_OWN_TERMS = 100


class CensoringModel(Protocol):
    """A falling function of the time since the stage began, for each patient."""

    def survival(self, features: Features, arm: Ints, times: Floats, left: bool = True) -> Floats:
        """Return G at times of shape (n_rows,), (n_rows, n_times) or (1, n_times); by default just before."""


@dataclass(frozen=True)
class ProportionalCensoring:
    """G(u | h, a) = exp(-risk(h, a) * hazard(u)). Without terms, everyone shares one curve.

    Attributes
    ----------
    jumps, hazard : ndarray of shape (n_jumps,)
        The times of censoring, and the cumulative hazard there at a risk of 1.
    n_arms : int
    terms : LinearTerms or None
    coefficients : ndarray of shape (n_terms,), (n_arms, n_terms) or None
    log_risk_range : tuple of float
        That of the training rows. An outlying new patient is held within it.
    trees : BoostedRatio or None
    trees_coefficient : float
        How much of their log ratio is added to the log risk.
    """

    jumps: Floats
    hazard: Floats
    n_arms: int = 0
    terms: LinearTerms | None = None
    coefficients: Floats | None = None
    log_risk_range: tuple[float, float] = (0.0, 0.0)
    trees: BoostedRatio | None = None
    trees_coefficient: float = 0.0

    @property
    def is_plain(self) -> bool:
        """Whether it has no trees, and the same coefficients on every arm."""
        return self.trees is None and (self.coefficients is None or self.coefficients.ndim == 1)

    def risk(self, features: Features, arm: Ints) -> Floats:
        """Return each row's relative hazard of censoring."""
        if self.terms is None or self.coefficients is None:
            return np.ones(len(features))
        known = with_arm(features, arm, self.n_arms)
        log_risk = _log_risk(self.terms(known), arm, self.coefficients)
        if self.trees is not None:
            log_risk += self.trees_coefficient * self.trees(known)
        return np.exp(np.clip(log_risk, *self.log_risk_range))

    def survival(self, features: Features, arm: Ints, times: Floats, left: bool = True) -> Floats:
        """Return G at times of shape (n_rows,), (n_rows, n_times) or (1, n_times); by default just before."""
        risk, hazard = self.risk(features, arm), read_steps(self.jumps, self.hazard, times, 0, left)
        return np.exp(-(risk if hazard.ndim == 1 else risk[:, None]) * hazard)


@dataclass(frozen=True)
class ForestCensoring:
    """A survival forest of the history and the arm, whose event is censoring."""

    forest: CurveForest
    n_arms: int

    def survival(self, features: Features, arm: Ints, times: Floats, left: bool = True) -> Floats:
        """Return G at times of shape (n_rows,), (n_rows, n_times) or (1, n_times); by default just before."""
        grid = self.forest.outcomes.grid
        at = (times[:, None] if times.ndim == 1 else times) - left * BEFORE_STEP * grid[-1]
        values = interpolate(grid, self.forest.curves(with_arm(features, arm, self.n_arms)), at)
        return np.maximum(values[:, 0] if times.ndim == 1 else values, 0.5 / len(self.forest.outcomes))


def with_arm(features: Features, arm: Ints, n_arms: int) -> Features:
    """Append the arm as a category."""
    return features.with_column(Covariate("arm", tuple(range(n_arms))), arm)


def fit_censoring(
    features: Features,
    arm: Ints,
    n_arms: int,
    length: Floats,
    censored: Bools,
    sampling: Sampling,
    kind: CensoringKind,
) -> CensoringModel:
    """Model censoring within one stage.

    "cox" is a ridge Cox model of the history and the arm, and "flexible" adds each arm's own coefficients
    and boosted trees where they predict better. "kaplan-meier" is one curve for everyone, and "forest" has a
    fixed seed. At a tie, events and changes of stage come first. G stays above 0, and is level after the
    last censoring.
    """
    require_choice("censoring", kind, CENSORING_KINDS)
    if not censored.any():
        return ProportionalCensoring(np.empty(0), np.empty(0))
    weights = sampling.weights
    if kind == "forest" and length.any():
        if np.ptp(weights) > 0:
            raise InputError('censoring="forest" takes no sampling weights or late entry; use "flexible".')
        return ForestCensoring(_grow_forest(with_arm(features, arm, n_arms), length, censored), n_arms)
    times, position = distinct_times(length)
    # Only the order matters, so ranks can put each censoring just after the other endings that it ties with.
    rank = 2.0 * position + censored
    jumps = times[np.unique(position[censored])]
    if kind == "kaplan-meier":
        curve = fit_kaplan_meier(rank, censored, weights, robust=False)
        events, at_risk = curve.events[curve.events > 0], curve.at_risk[curve.events > 0]
        # Were the last rows all censored, G would be 0 for a new patient who outlasts them: leave half a row.
        staying = np.maximum(at_risk - events, weights.min() / 2)
        return ProportionalCensoring(jumps, np.cumsum(np.log(at_risk / staying)))
    known = with_arm(features, arm, n_arms)
    terms = LinearTerms.fit(known)
    x = terms(known)
    # This ridge is a prior under which the log risk has a variance of about 1, however many terms there are.
    fit = fit_cox(x, rank, censored, weights=weights, ridge=max(x.shape[1], 1), tolerance=1e-6)
    coefficients = fit.coefficients
    if kind == "flexible" and n_arms > 1 and 0 < n_arms * x.shape[1] <= MOST_OWN_TERMS:
        fit, coefficients = _by_arm(fit, x, arm, n_arms, rank, censored, weights)
    log_risk = _log_risk(x, arm, coefficients)
    linear = ProportionalCensoring(jumps, _baseline(fit), n_arms, terms, coefficients, _span(log_risk))
    return _with_trees(linear, known, log_risk, rank, censored, sampling) if kind == "flexible" else linear


def _by_arm(
    shared: CoxFit, x: Floats, arm: Ints, n_arms: int, rank: Floats, censored: Bools, weights: Floats
) -> tuple[CoxFit, Floats]:
    """Let each arm depart from the shared coefficients, if that pays by Akaike's criterion."""
    patterns = np.column_stack([np.ones(n_arms), np.sqrt(n_arms) * contrasts(n_arms)])
    products = ArmInteractions(patterns, np.ones((n_arms, x.shape[1]), bool))
    fit = fit_cox(products(x, arm), rank, censored, weights=weights, ridge=x.shape[1], tolerance=1e-6)
    if fit.log_likelihood - shared.log_likelihood > (n_arms - 1) * x.shape[1]:
        return fit, products.by_arm(fit.coefficients)
    return shared, shared.coefficients


def _log_risk(x: Floats, arm: Ints, coefficients: Floats) -> Floats:
    return x @ coefficients if coefficients.ndim == 1 else np.einsum("ij,ij->i", x, coefficients[arm])


def _with_trees(
    linear: ProportionalCensoring,
    known: Features,
    log_risk: Floats,
    rank: Floats,
    censored: Bools,
    sampling: Sampling,
) -> ProportionalCensoring:
    """Blend the Cox model's log risk with a boosted one, by how well each predicts held-out censoring."""
    exposure = np.append(0, linear.hazard)[np.searchsorted(np.unique(rank[censored]), rank, side="right")]
    expected = exposure * np.exp(log_risk)
    if not shows_pattern(known, censored, expected, sampling):
        return linear
    trees, boosted = BoostedRatio.cross_fit(known, censored, expected, sampling)
    x = np.column_stack([log_risk, boosted])
    without, blend = (
        fit_cox(each, rank, censored, weights=sampling.weights, ridge=1.0, tolerance=1e-6)
        for each in (x[:, :1], x)
    )
    of_linear, of_trees = blend.coefficients
    if of_trees <= 0 or blend.log_likelihood - without.log_likelihood < LEAST_GAIN:
        return linear
    return replace(
        linear,
        hazard=_baseline(blend),
        coefficients=of_linear * linear.coefficients,
        log_risk_range=_span(x @ blend.coefficients),
        trees=trees,
        trees_coefficient=float(of_trees),
    )


def _baseline(fit: CoxFit) -> Floats:
    """Return the cumulative hazard at a log risk of 0."""
    return np.asarray(fit.baseline_hazard()[1] * np.exp(-fit.centre @ fit.coefficients))


def _span(log_risk: Floats) -> tuple[float, float]:
    return float(log_risk.min()), float(log_risk.max())


def _grow_forest(features: Features, length: Floats, censored: Bools) -> CurveForest:
    grid = make_grid(float(length.max()), 50, "quadratic", length[censored])
    outcomes = OutcomeCurves.from_times(
        grid, np.maximum(length - ~censored * BEFORE_STEP * grid[-1], 0), censored
    )
    # Weights are the inverse of these curves, so large leaves matter more than fine detail.
    trainer = ForestTrainer(
        100,
        min_samples_leaf=max(15, round(len(length) ** 0.5)),
        max_samples=0.5,
        min_events_leaf=3,
        random_split=0.05,
        stratified_split=0.25,
    )
    return trainer.survival_forest(features, outcomes, np.random.SeedSequence(0))
