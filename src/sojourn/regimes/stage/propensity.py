"""The chance of each arm at a stage, given the history and the arms that were open."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import scipy

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.regimes.stage.boosting import LEAST_GAIN, N_FOLDS, BoostedRatio, bounded_sample, shows_pattern
from sojourn.regimes.stage.boxes import find_boxes
from sojourn.regimes.stage.risk_set import FLOOR, RiskSet
from sojourn.regimes.stage.sampling import Sampling
from sojourn.survival.linear import log_softmax
from sojourn.survival.newton import maximise

PropensityKind: TypeAlias = Literal["flexible", "logistic", "constant"]
PROPENSITY_KINDS = ("flexible", "logistic", "constant")
#: Just enough to keep the odds of an arm that nobody received finite.
INTERCEPT_RIDGE = 0.01
#: More rows than this would add to a logistic model's cost, and hardly to its precision.
MOST_LOGISTIC_ROWS = 100_000


def held_out_propensity(entrants: RiskSet, kind: PropensityKind = "flexible") -> Floats:
    """Return every entrant's chance of each arm, of shape (n_entrants, n_arms); 0 where it is not open.

    No entrant's own arm, or its cluster's, enters the slopes and trees that give its chances. "constant"
    depends only on which arms are open, "logistic" is multinomial in the history, and "flexible" adds terms
    for the boxes of a protocol, whose few edges are found on all entrants, and boosted trees where they
    predict held-out entrants better. A known chance of the arm received is kept, and the other open arms
    share the rest.
    """
    stage = entrants.stage
    chances = stage.open_arms.astype(np.float64)
    choosing = np.flatnonzero(stage.open_arms.sum(axis=1) > 1)
    if not len(choosing):
        return chances
    features, sampling = entrants.features[choosing], entrants.sampling[choosing]
    model = _Logistic.of(features, stage[choosing], sampling)
    # With two arms, the chance of the one received settles the other's.
    settled = stage.propensity is not None and stage.open_arms.sum(axis=1).max() == 2
    constant = model.constant_chances()
    fitted = constant if kind == "constant" or settled else model.held_out_chances(constant)
    if kind == "flexible" and stage.propensity is None:
        fitted = _flexible(features, model, fitted)
    chances[choosing] = fitted
    if stage.propensity is not None:
        received = stage.arm[:, None] == np.arange(chances.shape[1])
        others = chances * ~received
        shares = others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300)
        chances = np.where(received, stage.propensity[:, None], shares * (1 - stage.propensity[:, None]))
    return chances


def fit_propensity(features: Features, stage: Stage, sampling: Sampling | None = None) -> Floats:
    """Return the chances of one multinomial logistic model, fitted to all entrants who had a choice."""
    chances = stage.open_arms.astype(np.float64)
    choosing = np.flatnonzero(stage.open_arms.sum(axis=1) > 1)
    if len(choosing):
        sampling = sampling or Sampling.simple(len(stage))
        model, everyone = _Logistic.of(features[choosing], stage[choosing], sampling[choosing]), slice(None)
        ridge = model.slope_ridge(model.constant_chances())
        chances[choosing] = model.chances(model.fit(np.arange(len(choosing)), ridge), everyone)
    return chances


def chance_received(features: Features, stage: Stage) -> tuple[Floats, Bools]:
    """Return the known chance of each entrant's arm, or else a logistic model's; see `of_arm_received`."""
    if stage.propensity is not None:
        return stage.propensity, np.zeros(len(stage), bool)
    return of_arm_received(fit_propensity(features, stage), stage)


def of_arm_received(chances: Floats, stage: Stage) -> tuple[Floats, Bools]:
    """Return the chance of the arm that each entrant received, and mark those raised to the floor."""
    if stage.propensity is not None:
        return stage.propensity, np.zeros(len(stage), bool)
    chance = chances[np.arange(len(stage)), stage.arm]
    return np.maximum(chance, propensity_floor(stage)), chance <= propensity_floor(stage)


def propensity_floor(stage: Stage) -> float:
    """Return the least that a fitted chance may be. With many arms, even equal chances come near FLOOR."""
    return min(FLOOR, 0.1 / int(stage.open_arms.shape[1]))


def poisson_fit(x: Floats, observed: Floats, expected: Floats, ridge: Floats | float) -> tuple[Floats, float]:
    """Fit observed = expected · exp(x β) by Poisson regression, and return β and its log likelihood."""

    def log_likelihood(point: Floats) -> tuple[float, Floats, Floats]:
        score = x @ point
        mean = expected * np.exp(score)
        return float(observed @ score - mean.sum()), (observed - mean) @ x, (x.T * mean) @ x

    point = maximise(log_likelihood, np.zeros(x.shape[1]), ridge, tolerance=1e-8).point
    return point, log_likelihood(point)[0]


@dataclass(frozen=True)
class _Logistic:
    """The multinomial logistic model of entrants who had a choice. Its cost is linear in the arms.

    Attributes
    ----------
    x : ndarray of shape (n_rows, 1 + n_terms)
    received, open_arms : ndarray of shape (n_rows, n_arms)
    sampling : Sampling
    """

    x: Floats
    received: Bools
    open_arms: Bools
    sampling: Sampling

    @classmethod
    def of(cls, features: Features, stage: Stage, sampling: Sampling) -> Self:
        x = replace(LinearTerms.fit(features), intercept=True)(features)
        return cls(x, stage.arm[:, None] == np.arange(stage.open_arms.shape[1]), stage.open_arms, sampling)

    def chances(self, coefficients: Floats, rows: Bools | slice) -> Floats:
        """Apply coefficients of shape (n_arms, n_leading_terms)."""
        scores = coefficients @ self.x[rows, : coefficients.shape[1]].T
        return np.exp(log_softmax(scores, self.open_arms[rows].T)).T

    def fit(self, rows: Ints, ridge: float) -> Floats:
        """Return the coefficients; only intercepts, if the ridge on the slopes is infinite."""
        rows, width = bounded_sample(rows, MOST_LOGISTIC_ROWS), 1 if ridge == np.inf else self.x.shape[1]
        x, weights = self.x[rows, :width], self.sampling.weights[rows]
        received, open_arms = self.received[rows].T.copy(), self.open_arms[rows].T.copy()
        penalty = np.append(INTERCEPT_RIDGE, np.full(width - 1, ridge))
        counts = received @ weights + 0.5
        # In units of about one standard error, the search needs few steps.
        unit = (counts[:, None] + penalty) ** -0.5

        def loss(point: Floats) -> tuple[float, Floats]:
            coefficients = point.reshape(unit.shape) * unit
            log_chances = log_softmax(coefficients @ x.T, open_arms)
            log_likelihood = np.where(received, log_chances, 0).sum(axis=0) @ weights
            gradient = ((received - np.exp(log_chances)) * weights) @ x - penalty * coefficients
            return np.sum(penalty * coefficients**2) / 2 - log_likelihood, -(gradient * unit).ravel()

        start = np.zeros(unit.shape)
        start[:, 0] = np.log(counts) - np.log(counts).mean()
        options = {"gtol": 1e-3, "ftol": 0.0}
        best = scipy.optimize.minimize(
            loss, (start / unit).ravel(), jac=True, method="L-BFGS-B", options=options
        )  # type: ignore[call-overload]
        return np.asarray(best.x.reshape(unit.shape) * unit)

    def constant_chances(self) -> Floats:
        """Return the chances that depend only on which arms are open."""
        return self.chances(self.fit(np.arange(len(self.x)), np.inf), slice(None))

    def held_out_chances(self, constant: Floats) -> Floats:
        """Return each row's chances from a fit to the other folds, unless the constant ones do better."""
        ridge = self.slope_ridge(constant)
        if ridge == np.inf or self.sampling.n_units < N_FOLDS:
            return constant
        fold_of = self.sampling.folds(N_FOLDS, self.received.argmax(axis=1), np.random.default_rng(0))
        chances = np.empty(constant.shape)
        for inside in fold_of == np.arange(N_FOLDS)[:, None]:
            chances[inside] = self.chances(self.fit(np.flatnonzero(~inside), ridge), inside)
        gains = np.log(np.maximum(chances[self.received] / constant[self.received], FLOOR))
        return chances if self.sampling.weights @ gains > 0 else constant

    def slope_ridge(self, constant: Floats) -> float:
        """Return a ridge that is light where the history drives the arm, and infinite where it seems not to.

        In a randomised trial, fitted slopes are only noise in the weights. If slopes have a variance v, the
        squared gradient at 0 has the mean noise + v trace(I²), where I is the information, and 1 / v is the
        ridge that suits them. Bias costs more than noise here, so a quarter of it is used. Weights and
        clusters raise the noise above trace(I), and the ridge with it.
        """
        x, weights = self.x[:, 1:], self.sampling.weights
        signal = noise = 0.0
        for residual in self.sampling.weighted(self.received - constant).T:
            gradients = self.sampling.by_unit(x * residual[:, None])
            signal += float(np.sum(gradients.sum(axis=0) ** 2))
            noise += float(np.sum(gradients**2))
        if signal <= noise:
            return np.inf
        # I is about the Kronecker product of these two.
        of_arms = (np.diag(weights @ constant) - (constant.T * weights) @ constant) / weights.sum()
        # Either product of a matrix with its transpose has the same trace and squares.
        scaled = x * np.sqrt(weights)[:, None]
        of_terms = scaled.T @ scaled if len(x) >= x.shape[1] else scaled @ scaled.T
        design_effect = noise / (np.trace(of_arms) * np.trace(of_terms))
        suited = np.sum(of_arms**2) * np.sum(of_terms**2) / (signal - noise)
        return float(design_effect * max(suited / 4, x.shape[1]))


def _flexible(features: Features, model: _Logistic, linear: Floats) -> Floats:
    """Give the logistic model a term for each box that it misses, and then trees for whatever is left."""
    if not (arms := _patterned_arms(features, model, linear)):
        return linear
    boxes = []
    for arm in arms:
        rows = model.open_arms[:, arm]
        found = find_boxes(
            model.x[rows, 1:], model.received[rows, arm], linear[rows, arm], model.sampling[rows]
        )
        boxes.append(np.zeros((len(rows), found.shape[1])))
        boxes[-1][rows] = (found - found.mean(axis=0)) / np.maximum(found.std(axis=0), 0.1)
    if (x := np.hstack([model.x, *boxes])).shape != model.x.shape:
        linear = replace(model, x=x).held_out_chances(model.constant_chances())
        arms = _patterned_arms(features, model, linear)
    given = np.flatnonzero(model.received.any(axis=0)).tolist()
    return _with_trees(features, model, linear, given if len(given) == 2 else arms) if arms else linear


def _patterned_arms(features: Features, model: _Logistic, fitted: Floats) -> list[int]:
    """Return the arms whose residuals show a pattern. Of two arms, one's mirror the other's."""
    arms, patterned = np.flatnonzero(model.received.any(axis=0)).tolist(), []
    arms = arms[1:] if len(arms) == 2 else arms
    for arm in arms:
        rows = model.open_arms[:, arm]
        received, expected = model.received[rows, arm], fitted[rows, arm]
        if shows_pattern(features[rows], received, expected, model.sampling[rows], len(arms)):
            patterned.append(arm)
    return patterned


def _with_trees(features: Features, model: _Logistic, linear: Floats, arms: list[int]) -> Floats:
    """Blend these arms' held-out logistic chances with boosted ones, by how well each predicts the arm."""
    blended, gain, constant = linear.copy(), 0.0, model.constant_chances()
    for arm in arms:
        rows = np.flatnonzero(model.open_arms[:, arm])
        received, sampling = model.received[rows, arm], model.sampling[rows]
        if sampling.n_units < N_FOLDS:
            continue
        # The trees start from equal chances: from a straight line, many would be spent on undoing it.
        boosted = BoostedRatio.cross_fit(features[rows], received, constant[rows, arm], sampling)[1]
        log_linear = np.log(np.maximum(linear[rows, arm] / constant[rows, arm], 1e-12))
        x = np.column_stack([np.ones(len(rows)), log_linear, boosted])
        observed, expected = sampling.weighted(received * 1.0), sampling.weighted(linear[rows, arm])
        blend, with_trees = poisson_fit(x, observed, expected, 1.0)
        if blend[-1] > 0:
            blended[rows, arm] *= np.exp(x @ blend)
            gain += with_trees - poisson_fit(x[:, :-1], observed, expected, 1.0)[1]
    return blended / blended.sum(axis=1, keepdims=True) if gain > LEAST_GAIN else linear
