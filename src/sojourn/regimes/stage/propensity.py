"""The chance of each arm at a stage, given the history and the arms that were open."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.survival.newton import maximise

#: Just enough to keep the odds of an arm that nobody received finite.
INTERCEPT_RIDGE = 0.01
HEAVY_RIDGE = 1e9


@dataclass(frozen=True)
class PropensityModel:
    """A multinomial logistic model over each patient's open arms.

    Attributes
    ----------
    terms : LinearTerms
    coefficients : ndarray of shape (1 + n_terms, n_arms)
        The first row holds the intercepts.
    """

    terms: LinearTerms
    coefficients: Floats

    def probabilities(self, features: Features, open_arms: Bools) -> Floats:
        """Return the chance of each arm, of shape (n_rows, n_arms); 0 where it is not open."""
        scores = self.coefficients[0] + self.terms(features) @ self.coefficients[1:]
        return np.exp(_log_softmax(scores.T, open_arms.T)).T

    def received(self, features: Features, stage: Stage) -> Floats:
        """Return the chance of the arm that each entrant received: the known one if the data hold it."""
        if stage.propensity is not None:
            return stage.propensity
        return self.probabilities(features, stage.open_arms)[np.arange(len(stage)), stage.arm]


def fit_propensity(features: Features, stage: Stage, *, covariates: bool = True) -> PropensityModel:
    """Model how arms were given at one stage.

    Known propensities that are one constant per arm are reproduced exactly. If they vary between patients,
    `received` returns them, and a fitted model supplies the chances of the arms not received.

    Parameters
    ----------
    features : Features
        The entrants' histories.
    stage : Stage
    covariates : bool
        If false, the chances depend only on which arms are open, as in a simply randomised trial.

    Returns
    -------
    PropensityModel
    """
    no_terms = LinearTerms.fit(Features(np.empty((0, 0)), ()))
    if (constants := _known_constants(stage)) is not None:
        return PropensityModel(no_terms, np.log(constants)[None])
    had_choice = stage.open_arms.sum(axis=1) > 1
    if not had_choice.any():
        return PropensityModel(no_terms, np.zeros((1, stage.open_arms.shape[1])))
    features = features[had_choice]
    terms = LinearTerms.fit(features) if covariates else no_terms
    x = np.column_stack([np.ones(len(features)), terms(features)])
    return PropensityModel(terms, _fit_logistic(x, stage.arm[had_choice], stage.open_arms[had_choice]))


def arm_contrasts(n_arms: int) -> Floats:
    """Return orthonormal contrasts (n_arms - 1, n_arms), under which a ridge treats all arms alike."""
    return np.linalg.eigh(np.eye(n_arms) - 1 / n_arms)[1][:, 1:].T


def _known_constants(stage: Stage) -> Floats | None:
    if stage.propensity is None or not stage.open_arms.all():
        return None
    constants = np.zeros(stage.open_arms.shape[1])
    constants[stage.arm] = stage.propensity
    complete = constants.all() and abs(constants.sum() - 1) < 1e-6
    return constants if complete and np.array_equal(constants[stage.arm], stage.propensity) else None


def _log_softmax(scores: Floats, is_open: Bools) -> Floats:
    """Normalise scores of shape (n_arms, n_rows), the layout in which sums over few arms are quick."""
    scores = np.ascontiguousarray(np.where(is_open, scores, -np.inf))
    scores -= scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))


def _fit_logistic(x: Floats, arm: Ints, open_arms: Bools) -> Floats:
    n_arms, n_terms = open_arms.shape[1], x.shape[1]
    contrasts = arm_contrasts(n_arms)
    rows, is_open, observed = np.arange(len(x)), open_arms.T.copy(), contrasts[:, arm] @ x

    def log_likelihood(point: Floats) -> tuple[float, Floats, Floats]:
        log_chances = _log_softmax(contrasts.T @ point.reshape(-1, n_terms) @ x.T, is_open)
        chances = np.exp(log_chances)
        means = contrasts @ chances
        information = np.empty((n_arms - 1, n_terms, n_arms - 1, n_terms))
        for one, other in combinations_with_replacement(range(n_arms - 1), 2):
            covariance = (contrasts[one] * contrasts[other]) @ chances - means[one] * means[other]
            information[one, :, other] = information[other, :, one] = (x.T * covariance) @ x
        gradient = (observed - means @ x).ravel()
        return float(log_chances[arm, rows].sum()), gradient, information.reshape(len(point), -1)

    start = np.zeros((n_arms - 1, n_terms))
    start[:, 0] = contrasts @ np.log(np.bincount(arm, minlength=n_arms) + 0.5)
    is_slope = np.tile(np.arange(n_terms) > 0, n_arms - 1)
    _, gradient, information = log_likelihood(start.ravel())
    ridge = _slope_ridge(gradient[is_slope], information[np.ix_(is_slope, is_slope)], n_terms - 1)
    best = maximise(log_likelihood, start.ravel(), np.where(is_slope, ridge, INTERCEPT_RIDGE), tolerance=1e-6)
    return best.point.reshape(-1, n_terms).T @ contrasts


def _slope_ridge(gradient: Floats, information: Floats, least: float) -> float:
    """Return a ridge that is light where the history drives the arm, and heavy where it seems not to.

    In a randomised trial, fitted slopes are only noise in the weights. If slopes have a variance v, the
    squared gradient at 0 has the mean trace(I) + v trace(I²), and 1 / v is the ridge that suits them. Bias
    costs more than noise here, so a quarter of it is used.
    """
    excess = gradient @ gradient - np.trace(information)
    return max(float(np.sum(information**2) / (4 * excess)), least) if excess > 0 else HEAVY_RIDGE
