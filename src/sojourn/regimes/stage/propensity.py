"""The chance of each arm at a stage, given the history and the arms that were open."""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.regimes.stage.risk_set import FLOOR
from sojourn.survival.linear import LogisticLikelihood, contrasts, log_softmax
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
        return np.exp(log_softmax(scores.T, open_arms.T)).T


def fit_propensity(features: Features, stage: Stage, *, covariates: bool = True) -> PropensityModel:
    """Model how arms were given at one stage.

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
    had_choice = stage.open_arms.sum(axis=1) > 1
    if not had_choice.any():
        return PropensityModel(no_terms, np.zeros((1, stage.open_arms.shape[1])))
    features = features[had_choice]
    terms = LinearTerms.fit(features) if covariates else no_terms
    x = replace(terms, intercept=True)(features)
    return PropensityModel(terms, _fit_logistic(x, stage.arm[had_choice], stage.open_arms[had_choice]))


def chance_received(
    features: Features, stage: Stage, training: Bools | slice = slice(None), *, covariates: bool = True
) -> tuple[Floats, Bools]:
    """Return the chance of the arm that each entrant received, and mark those that were raised to the floor.

    It is the known one if the data hold it, and otherwise fitted to the `training` rows.
    """
    if stage.propensity is not None:
        return stage.propensity, np.zeros(len(stage), bool)
    model = fit_propensity(features[training], stage[training], covariates=covariates)
    chance = model.probabilities(features, stage.open_arms)[np.arange(len(stage)), stage.arm]
    floor = min(FLOOR, 0.1 / stage.open_arms.shape[1])  # with many arms, even equal chances come near FLOOR
    return np.maximum(chance, floor), chance <= floor


def _fit_logistic(x: Floats, arm: Ints, open_arms: Bools) -> Floats:
    n_arms, n_terms = open_arms.shape[1], x.shape[1]
    log_likelihood = LogisticLikelihood(x, arm, open_arms)
    start = np.zeros((n_arms - 1, n_terms))
    start[:, 0] = np.log(np.bincount(arm, minlength=n_arms) + 0.5) @ contrasts(n_arms)
    is_slope = np.tile(np.arange(n_terms) > 0, n_arms - 1)
    _, gradient, information = log_likelihood(start.ravel())
    ridge = _slope_ridge(gradient[is_slope], information[np.ix_(is_slope, is_slope)], n_terms - 1)
    best = maximise(log_likelihood, start.ravel(), np.where(is_slope, ridge, INTERCEPT_RIDGE), tolerance=1e-6)
    return log_likelihood.coefficients(best.checked("the propensity model"))


def _slope_ridge(gradient: Floats, information: Floats, least: float) -> float:
    """Return a ridge that is light where the history drives the arm, and heavy where it seems not to.

    In a randomised trial, fitted slopes are only noise in the weights. If slopes have a variance v, the
    squared gradient at 0 has the mean trace(I) + v trace(I²), and 1 / v is the ridge that suits them. Bias
    costs more than noise here, so a quarter of it is used.
    """
    excess = gradient @ gradient - np.trace(information)
    return max(float(np.sum(information**2) / (4 * excess)), least) if excess > 0 else HEAVY_RIDGE
