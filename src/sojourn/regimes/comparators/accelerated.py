"""Backward regressions of the log of the remaining time: Huang, Ning and Wahed's, and DWSurv."""

from typing import Literal

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.features import Features
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice
from sojourn.regimes.comparators.aft_recursion import AcceleratedRecursion, logistic_chance, only_columns
from sojourn.regimes.comparators.settings import Named, named_columns, require_two_arms
from sojourn.regimes.comparators.sign_rules import deciding
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.propensity import chance_received


class BackwardAFT(AcceleratedRecursion):
    """Backward accelerated failure time regression (Huang, Ning and Wahed, 2014), for any arms and stages.

    The log of the remaining time, under the best later arms, is linear in the history plus a linear blip for
    each arm. The whole regression must be right, and follow-up must be able to cover the longest times.
    `value_<arm>` is **not a time** but a time ratio: the factor by which the arm multiplies the remaining
    time, against the reference arm. That is the first arm, unless too few patients had it.

    Parameters
    ----------
    blip, treatment_free : list of str, or one such list for each stage, optional
        The covariates that change an arm's effect, and those that predict the time. By default the history.
    history : {"full", "current"}, default "full"
    random_state : int, optional
    n_jobs : int, optional
        Both serve resampling only.
    censoring : {"cox", "kaplan-meier", "forest", "marginal"}, default "cox"
        A model within each stage, or one Kaplan-Meier curve on the study's clock.
    censoring_covariates : list of str, or one such list for each stage, optional
    n_resamples : int, default 0
        Resamples of patients for the standard errors; 200 is usual. With 0 they are sandwich estimates, which
        take the weights and the later stages as known.
    """

    def __init__(
        self,
        blip: Named = None,
        treatment_free: Named = None,
        history: History = "full",
        random_state: int | None = None,
        n_jobs: int | None = None,
        *,
        censoring: Literal["marginal"] | CensoringKind = "cox",
        censoring_covariates: Named = None,
        n_resamples: int = 0,
    ) -> None:
        self.blip = blip
        self.treatment_free = treatment_free
        self.history = history
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.censoring = censoring
        self.censoring_covariates = censoring_covariates
        self.n_resamples = n_resamples

    def _learn(self, data: Trajectories) -> None:
        require_choice("censoring", self.censoring, (*CENSORING_KINDS, "marginal"))
        super()._learn(data)


class DWSurv(AcceleratedRecursion):
    """Dynamic weighted survival modelling (Simoneau and colleagues, 2020), for two arms at each stage.

    `BackwardAFT` with weights that balance the arms: the blip must be right, and either the treatment-free
    part or the models of the weights. `value_<arm>` is **not a time** but a time ratio, as there. Arguments
    not described here are those of `BackwardAFT`.

    Parameters
    ----------
    weights : {"overlap", "ipw", "none"}, default "overlap"
        The chance of the other arm, the inverse chance of the arm received, or 1.
    censoring : {"cox", "kaplan-meier", "forest", "marginal", "logistic"}, default "cox"
        "logistic" is the published form: unpenalised logistic models of the arm and of ever being censored.
        It ignores that long times are censored more often, which shrinks the blip.
    propensity_covariates : list of str, or one such list for each stage, optional
        Known propensities in the data replace this model.
    """

    def __init__(
        self,
        blip: Named = None,
        treatment_free: Named = None,
        history: History = "full",
        random_state: int | None = None,
        n_jobs: int | None = None,
        *,
        weights: Literal["overlap", "ipw", "none"] = "overlap",
        censoring: Literal["marginal", "logistic"] | CensoringKind = "cox",
        censoring_covariates: Named = None,
        propensity_covariates: Named = None,
        n_resamples: int = 0,
    ) -> None:
        self.blip = blip
        self.treatment_free = treatment_free
        self.history = history
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.weights = weights
        self.censoring = censoring
        self.censoring_covariates = censoring_covariates
        self.propensity_covariates = propensity_covariates
        self.n_resamples = n_resamples

    def _learn(self, data: Trajectories) -> None:
        require_choice("weights", self.weights, ("overlap", "ipw", "none"))
        require_choice("censoring", self.censoring, (*CENSORING_KINDS, "marginal", "logistic"))
        if self.propensity_covariates is not None and self.weights == "none":
            raise InputError("propensity_covariates have no part in weights='none'; leave one of them out.")
        require_two_arms("DWSurv", data, "BackwardAFT or RegimeLearner")
        super()._learn(data)

    def _balance(self, data: Trajectories, position: int, features: Features) -> Floats:
        stage = data.stages[position]
        had_choice = deciding(stage)
        if self.weights == "none" or not had_choice.any():
            return np.ones(len(stage))
        columns = named_columns("propensity_covariates", self.propensity_covariates, data, self.history)
        features = only_columns(features, columns[position])
        if self.censoring == "logistic" and stage.propensity is None:
            chance: Floats = np.ones(len(stage))
            chance[had_choice] = logistic_chance(features[had_choice], stage.arm[had_choice] == 1)
        else:
            chance = chance_received(features, stage)[0]
        return np.asarray(had_choice * (1 - chance if self.weights == "overlap" else 1 / chance))
