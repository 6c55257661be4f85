"""The chance of each arm at a stage, given the history and the arms that were open."""

from dataclasses import replace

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


def fit_propensity(
    features: Features, stage: Stage, training: Bools | slice = slice(None), *, covariates: bool = True
) -> Floats:
    """Return every entrant's chance of each arm, of shape (n_entrants, n_arms); 0 where it is not open.

    A multinomial logistic model is fitted to those of the `training` rows who had a choice. Without
    `covariates` the chances depend only on which arms are open, as in a simply randomised trial.
    """
    rows = np.arange(len(stage))[training]
    rows = rows[stage.open_arms[rows].sum(axis=1) > 1]
    terms = LinearTerms.fit(features[rows if covariates else rows[:0]])
    x = replace(terms, intercept=True)(features)
    scores = x @ _fit_logistic(x[rows], stage.arm[rows], stage.open_arms[rows]) if len(rows) else np.zeros(1)
    return np.exp(log_softmax(scores.T, stage.open_arms.T)).T


def chance_received(
    features: Features, stage: Stage, training: Bools | slice = slice(None), *, covariates: bool = True
) -> tuple[Floats, Bools]:
    """Return the chance of the arm that each entrant received, and mark those that were raised to the floor.

    It is the known one if the data hold it, and otherwise fitted to the `training` rows.
    """
    if stage.propensity is not None:
        return stage.propensity, np.zeros(len(stage), bool)
    chance = fit_propensity(features, stage, training, covariates=covariates)[
        np.arange(len(stage)), stage.arm
    ]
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
