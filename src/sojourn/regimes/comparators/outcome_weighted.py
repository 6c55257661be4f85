"""Outcome weighted learning: the best arm as a weighted classification."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from sojourn.aliases import Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, require_positive
from sojourn.parallel import in_parallel, require_jobs, seed_sequence
from sojourn.regimes.choice import Choice
from sojourn.regimes.comparators.settings import Named, named_columns, require_two_arms, require_weightable
from sojourn.regimes.comparators.sign_rules import choose_by_sign, deciding, only_side, rule_table
from sojourn.regimes.recursion import backward, carried_back
from sojourn.regimes.regime import Regime
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.propensity import chance_received
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.value.doubly_robust import completed_outcomes
from sojourn.survival.criteria import Criterion
from sojourn.survival.linear import ridge_regression
from sojourn.survival.newton import maximise

PENALTIES = (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4)
N_FOLDS = 5
#: Random frequencies, each with a sine and a cosine, that stand in for the Gaussian kernel.
N_FREQUENCIES = 64
#: The hinge's corner is rounded over each of these widths in turn, so that Newton's method applies.
WIDTHS = (0.5, 0.1, 0.02, 0.004)
#: Keeps the intercept finite where the loss is flat along it.
INTERCEPT_RIDGE = 1e-8


@dataclass(frozen=True)
class SignRule:
    """A score that is linear in the terms or, given frequencies, in waves of them."""

    terms: LinearTerms
    frequencies: Floats | None
    coefficients: Floats

    def score(self, features: Features) -> Floats:
        """Return a number that is above 0 where the second arm is preferred."""
        return _basis(self.terms(features), self.frequencies) @ self.coefficients


def _basis(x: Floats, frequencies: Floats | None) -> Floats:
    if frequencies is None:
        return x
    phases, height = x[:, 1:] @ frequencies, frequencies.shape[1] ** -0.5
    return np.column_stack([x[:, 0], height * np.cos(phases), height * np.sin(phases)])


@dataclass(eq=False, repr=False)
class OutcomeWeightedLearning(Regime):
    """Outcome weighted learning for censored times (Zhao and colleagues, 2012 and 2015), for two arms.

    A support vector machine classifies the arm received, weighting each patient by outcome over propensity.
    An earlier stage learns from those who went on to follow the later rules. Propensities must be right.
    It gives a rule only: `value_<arm>` is empty.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt
        `SurvivalAt` may not have a `horizon`.
    rule_covariates : list of str, or one such list for each stage, optional
        What the rule may read; by default the history, which the other models read in any case.
    history : {"full", "current"}, default "full"
    random_state : int, optional
    n_jobs : int, optional
        Threads for the choice of penalty. The result does not depend on it.
    kernel : {"linear", "gaussian"}, default "linear"
        The Gaussian kernel is exp(−mean squared difference of the standardised terms), by random waves.
    penalty : float, optional
        λ, for weights with a mean of 1. By default the best of 10⁻⁴ to 10 in five-fold cross-validation.
    outcome : {"doubly-robust", "weighted"}, optional
        How censored outcomes are made good: with a Cox model of the outcome too (for one stage only, where
        it is the default), or by inverse weights alone.
    residualise : bool, default True
        First subtract a regression of the outcome on the history. The best rule stays the same.
    censoring : {"cox", "kaplan-meier", "forest"}, default "cox"

    Attributes
    ----------
    seed_ : int
    """

    criterion: Criterion
    rule_covariates: Named = None
    history: History = "full"
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    kernel: Literal["linear", "gaussian"] = "linear"
    penalty: float | None = None
    outcome: Literal["doubly-robust", "weighted"] | None = None
    residualise: bool = True
    censoring: CensoringKind = "cox"

    def _learn(self, data: Trajectories) -> None:
        self._check(data)
        root, end = seed_sequence(self.random_state), self.criterion.end
        seeds, self.seed_ = root.spawn(len(data.stages)), root.entropy
        columns = named_columns("rule_covariates", self.rule_covariates, data, self.history)
        completed = len(data.stages) == 1 and self.outcome != "weighted"
        outcomes = (
            completed_outcomes(data, self.criterion, self.censoring)
            if completed
            else self.criterion.outcome(*data.last_seen())
        )

        def fit_stage(position: int, later: Floats | None) -> tuple[SignRule, Floats]:
            entrants = RiskSet.of(data, position, end, self.history)
            stage, features = entrants.stage, entrants.features
            chance, rows = chance_received(features, stage)[0], deciding(stage, end)
            weights = np.ones(len(stage)) if completed else entrants.weights(self.censoring)
            weights = weights * carried_back(stage, later, 1)
            outcome: Floats = outcomes[stage.patients] - self.criterion.secured(stage.start)
            if self.residualise:
                outcome = _residuals(features, outcome, rows * weights / chance)
            gains = (2 * stage.arm - 1) * (1 if data.better == "longer" else -1) * outcome * weights / chance
            terms = LinearTerms.identifiable(features[rows], columns[position])
            rule = self._classify(terms, features[rows], stage[rows], gains[rows], seeds[position])
            followed = choose_by_sign(rule.score(features), stage, end).arm == stage.arm
            return rule, np.where(entrants.in_time, weights * followed / chance, 1)

        self.rules_ = backward(data, fit_stage)

    def _check(self, data: Trajectories) -> None:
        require_choice("kernel", self.kernel, ("linear", "gaussian"))
        require_choice("outcome", self.outcome, ("doubly-robust", "weighted", None))
        require_choice("residualise", self.residualise, (True, False))
        require_choice("censoring", self.censoring, CENSORING_KINDS)
        require_jobs(self.n_jobs)
        if self.penalty is not None:
            require_positive("penalty", self.penalty)
        require_two_arms("OutcomeWeightedLearning", data, "RegimeLearner or CensoredQLearning")
        if self.outcome == "doubly-robust" and len(data.stages) > 1:
            raise InputError("The doubly robust outcome serves one stage only; use outcome='weighted'.")
        require_weightable("OutcomeWeightedLearning", data, self.criterion)

    def _classify(
        self,
        terms: LinearTerms,
        features: Features,
        stage: Stage,
        gains: Floats,
        seed: np.random.SeedSequence,
    ) -> SignRule:
        """Fit a rule to gains, whose sign says which arm a patient speaks for and whose size how strongly."""
        rng, frequencies, n_terms = np.random.default_rng(seed), None, len(terms.column)
        if self.kernel == "gaussian" and n_terms:
            frequencies = rng.normal(0, (2 / n_terms) ** 0.5, (n_terms, N_FREQUENCIES))
        x = _basis(terms(features), frequencies)
        if (side := only_side(stage, self.criterion.end)) is not None:
            return SignRule(terms, frequencies, side * np.eye(x.shape[1])[0])
        gains = gains / (np.abs(gains).mean() or 1)
        penalty = self.penalty or _best_penalty(x, gains, rng.permutation(len(x)) % N_FOLDS, self.n_jobs)
        return SignRule(terms, frequencies, fit_hinge(x, gains, penalty))

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        score = self.rules_[stage].score(data.features(stage, self.history))
        return choose_by_sign(score, data.stages[stage], self.criterion.end)

    def coefficients(self) -> pd.DataFrame:
        """Return each stage's linear rule, as `SurvivalRuleSearch.coefficients` does."""
        self.require_fitted()
        if any(rule.frequencies is not None for rule in self.rules_):
            raise InputError(
                "A rule with the Gaussian kernel has no coefficients to read; use kernel='linear'."
            )
        return rule_table([(rule.terms, rule.coefficients) for rule in self.rules_], self.schema_)


def _residuals(features: Features, outcome: Floats, weights: Floats) -> Floats:
    """Subtract a weighted regression, with a slight ridge so that few rows are not fitted exactly."""
    if not weights.any():
        return outcome
    x, weights = LinearTerms.identifiable(features)(features), weights / weights[weights > 0].mean()
    ridge = np.append(0.0, np.full(x.shape[1] - 1, x.shape[1]))
    return np.asarray(outcome - x @ ridge_regression(x, outcome, ridge, weights))


def _best_penalty(x: Floats, gains: Floats, folds: Ints, n_jobs: int | None) -> float:
    """Return the penalty whose rules gain most on held-out patients; the strongest wins a tie."""

    def held_out_gains(fold: int) -> list[float]:
        taught, point, totals = folds != fold, None, []
        training, tested = (x[taught], gains[taught]), (x[~taught], gains[~taught])
        for penalty in PENALTIES:
            point = fit_hinge(*training, penalty, point, WIDTHS[:2] if point is None else WIDTHS[1:2])
            totals.append(tested[1] @ (tested[0] @ point > 0))
        return totals

    return PENALTIES[int(np.sum(in_parallel(held_out_gains, range(N_FOLDS), n_jobs), axis=0).argmax())]


def fit_hinge(
    x: Floats, gains: Floats, penalty: float, start: Floats | None = None, widths: Sequence[float] = WIDTHS
) -> Floats:
    """Minimise ``mean(|gain| * max(0, 1 - sign(gain) * x @ b)) + penalty * |b[1:]|²`` over b.

    The first column of `x` is the intercept. If all gains have one sign, the rule is that constant.
    """
    point: Floats = np.zeros(x.shape[1])
    if not gains.min(initial=0) < 0 < gains.max(initial=0):
        point[0] = np.sign(gains.sum())
        return point
    counted = gains != 0
    signed, weights = x[counted] * np.sign(gains[counted, None]), np.abs(gains[counted]) / len(gains)
    ridge = np.append(INTERCEPT_RIDGE, np.full(len(point) - 1, 2 * penalty))
    point = point if start is None else start
    for width in widths:
        best = maximise(partial(_rounded_hinge, signed, weights, width), point, ridge, tolerance=1e-6)
        point = best.point
    return best.checked("the support vector machine")


def _rounded_hinge(
    signed: Floats, weights: Floats, width: float, point: Floats
) -> tuple[float, Floats, Floats]:
    """Return minus the loss with max(0, u) as (u + √(u² + width²)) / 2, its gradient and its information."""
    short = 1 - signed @ point
    root = np.sqrt(short**2 + width**2)
    curvature = weights * width**2 / (2 * root * root * root)
    return (
        -float(weights @ (short + root)) / 2,
        (weights * (1 + short / root)) @ signed / 2,
        (signed.T * curvature) @ signed,
    )
