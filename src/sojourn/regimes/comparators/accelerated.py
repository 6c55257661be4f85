"""Backward regressions of the log of the remaining time: Huang, Ning and Wahed's, and DWSurv."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Bools, Floats
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, require_count, some, warn
from sojourn.parallel import in_parallel, require_jobs, seed_sequence
from sojourn.regimes.choice import Choice, choose_best
from sojourn.regimes.comparators.least_squares import ArmRegression, ArmTerms, coefficient_table
from sojourn.regimes.comparators.settings import Named, against_drift, named_columns, require_two_arms
from sojourn.regimes.comparators.sign_rules import deciding
from sojourn.regimes.recursion import backward, carried_back, reporting_to
from sojourn.regimes.regime import Regime
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind, with_arm
from sojourn.regimes.stage.propensity import chance_received
from sojourn.regimes.stage.risk_set import RiskSet, in_time, marginal_uncensored
from sojourn.regimes.support import FEW, require_times
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.linear import LogisticLikelihood
from sojourn.survival.newton import maximise
from sojourn.survival.ties import reaches

#: A Kaplan-Meier curve that ends above this shows that follow-up misses the longest times.
MOST_UNSEEN = 0.1
#: From this on the coefficients are biased too, though less than cutting the times would make them.
NOTABLE_UNSEEN = 0.02
#: Times are then cut at the last at which the chance of being uncensored is this.
LEAST_UNCENSORED = 0.2
MOST_RESAMPLES = 100_000
#: Bounds a log time ratio, so that an outlying patient cannot overflow it.
MOST_BLIP = 100.0


class _Remaining(NamedTuple):
    """Each entrant's remaining time under the best arms, and its weight for censoring from this stage on."""

    time: Floats
    weight: Floats


@dataclass(eq=False, repr=False)
class AcceleratedRecursion(Regime):
    """Regress the log remaining time, after stretching each later time by the loss from a worse arm."""

    blip: Named = None
    treatment_free: Named = None
    history: History = "full"
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    censoring: Literal["marginal", "logistic"] | CensoringKind = "cox"
    censoring_covariates: Named = None
    n_resamples: int = 0

    def _learn(self, data: Trajectories) -> None:
        require_jobs(self.n_jobs)
        require_count("n_resamples", self.n_resamples, 0, MOST_RESAMPLES)
        if 0 < self.n_resamples < 20:
            raise InputError(
                "n_resamples must be 0, for the sandwich estimate, or at least 20; 200 is usual."
            )
        if self.censoring_covariates is not None and self.censoring in ("marginal", "kaplan-meier"):
            raise InputError(f"censoring_covariates have no part in censoring={self.censoring!r}; use 'cox'.")
        self._check_follow_up(data)
        data = self._within_follow_up(data)
        root = seed_sequence(self.random_state)
        fits, self.seed_ = self._recurse(data), root.entropy
        self.stages_ = self._resampled(data, fits, root) if self.n_resamples else fits

    def _check_follow_up(self, data: Trajectories) -> None:
        method = type(self).__name__
        require_times(data)
        total, event = data.last_seen()
        if not event.any():
            raise InputError("No patient has the event, so the data cannot teach a regime; check its codes.")
        for stage, schema in zip(data.stages, data.schema.stages, strict=True):
            instant = stage.patients[event[stage.patients] & (total[stage.patients] <= stage.start)]
            if len(instant):
                raise InputError(
                    f"{method} takes the log of time, and at stage {schema.label} these ids have the "
                    f"event at time 0: {some(data.ids[instant])}. Use RegimeLearner or CensoredQLearning."
                )

    def _within_follow_up(self, data: Trajectories) -> Trajectories:
        """Cut the times where follow-up cannot cover them, or those who do best would not count at all."""
        total, event = data.last_seen()
        unseen, n_outlasting = fit_kaplan_meier(total, event).survival[-1], np.sum(total > total[event].max())
        if unseen <= MOST_UNSEEN and (unseen <= NOTABLE_UNSEEN or n_outlasting < FEW):
            return data
        opening = f"About {unseen:.0%} of patients outlast all follow-up"
        if unseen <= MOST_UNSEEN or self.censoring == "logistic":
            warn(f"{opening}. Only those with the event count, which pulls the time ratios towards 1.")
            return data
        end = total[marginal_uncensored(data, total, np.inf) >= LEAST_UNCENSORED].max()
        warn(
            f"{opening}, so {type(self).__name__} cuts times at {end:g}, and its time ratios are those "
            "of the cut times, which a linear model fits less well. RegimeLearner and CensoredQLearning "
            "let you choose the horizon."
        )
        return ended_at(data, end)

    def _recurse(self, data: Trajectories, terms: Sequence[ArmTerms] = ()) -> tuple[ArmRegression, ...]:
        """Fit every stage, choosing its terms unless they are given."""
        main, blip, lost_by = (
            named_columns(name, getattr(self, name), data, self.history)
            for name in ("treatment_free", "blip", "censoring_covariates")
        )

        def fit_stage(position: int, later: _Remaining | None) -> tuple[ArmRegression, _Remaining]:
            stage, features = data.stages[position], data.features(position, self.history)
            time = stage.length + carried_back(stage, later.time if later else None, 0)
            seen = self._seen(
                data, stage, features.select(lost_by[position]), later.weight if later else None
            )
            weights = seen * self._balance(data, position, features)
            schema = data.schema.stages[position]
            chosen = (
                terms[position]
                if terms
                else ArmTerms.choose(features, stage, schema, weights, main[position], blip[position])
            )
            fit = ArmRegression.fit(
                chosen, features, stage.arm, np.log(np.where(weights > 0, time, 1)), weights
            )
            choice, rows = _decide(fit, features, stage, data.better), np.arange(len(stage))
            stretch = choice.values[rows, choice.arm] / choice.values[rows, stage.arm]
            return fit, _Remaining(time * np.nan_to_num(stretch, nan=1), seen)

        return backward(data, fit_stage)

    def _seen(self, data: Trajectories, stage: Stage, features: Features, later: Floats | None) -> Floats:
        """Return the inverse chance of being followed to the event, or 0 for an entrant who was not."""
        if self.censoring in CENSORING_KINDS:
            within = RiskSet(stage, features, np.inf).weights(self.censoring)  # type: ignore[arg-type]
            return within * carried_back(stage, later, 1)
        total, event = data.last_seen()
        total, event = total[stage.patients], event[stage.patients]
        if self.censoring == "marginal":
            return np.asarray(event / marginal_uncensored(data, total, np.inf))
        if self.censoring_covariates is None:
            features = with_arm(features, stage.arm, stage.open_arms.shape[1])
        return np.asarray(event / logistic_chance(features, event))

    def _balance(self, data: Trajectories, position: int, features: Features) -> Floats:
        """Return weights that make the arms alike in their histories."""
        return against_drift(data, position)

    def _resampled(
        self, data: Trajectories, fits: tuple[ArmRegression, ...], seed: np.random.SeedSequence
    ) -> tuple[ArmRegression, ...]:
        """Replace each covariance by that over refits, weights and all, to resampled patients."""

        def refit(child: np.random.SeedSequence) -> list[Floats]:
            drawn = data.take(np.random.default_rng(child).integers(len(data), size=len(data)))
            with reporting_to(None):
                return [fit.coefficients for fit in self._recurse(drawn, [fit.terms for fit in fits])]

        draws = zip(*in_parallel(refit, seed.spawn(self.n_resamples), self.n_jobs), strict=True)
        # A draw that lacks a rare level has no coefficient for it; pandas leaves out such pairs.
        return tuple(
            replace(fit, covariance=pd.DataFrame(np.array(each)).cov().to_numpy())
            for fit, each in zip(fits, draws, strict=True)
        )

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        return _decide(
            self.stages_[stage], data.features(stage, self.history), data.stages[stage], self.better_
        )

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Return the coefficients of the log remaining time, in the covariates' own units.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            A row per term: `stage`, `part` ("blip" or "treatment-free"), `arm`, the reference arm that a blip
            is `against`, `term`, `estimate`, `se`, `lower` and `upper`. A term that is constant, or a
            combination of earlier ones, has no row.
        """
        self.require_fitted()
        table = coefficient_table(self.stages_, self.schema_, level)
        table.attrs.update(better=self.better_, errors="bootstrap" if self.n_resamples else "sandwich")
        return table


def _decide(fit: ArmRegression, features: Features, entrants: Stage, better: Better) -> Choice:
    return choose_best(
        np.exp(np.clip(fit.blips(features), -MOST_BLIP, MOST_BLIP)), entrants.open_arms, better
    )


def ended_at(data: Trajectories, end: float) -> Trajectories:
    """Give everybody who is followed to a time the event then, and drop the decisions that come later."""
    stages = []
    for whole in data.stages:
        stage = whole[in_time(whole, end)]
        is_cut = reaches(stage.start + stage.length, end)
        length, ending = (
            np.where(is_cut, end - stage.start, stage.length),
            np.where(is_cut, Ending.EVENT, stage.ending),
        )
        stages.append(replace(stage, length=length, ending=ending))
    return replace(data, stages=tuple(stages))


def logistic_chance(features: Features, happened: Bools) -> Floats:
    """Return the chance of what happened to each row, from an unpenalised logistic regression."""
    if happened.all() or not happened.any():
        return np.ones(len(happened))
    x, outcome = LinearTerms.identifiable(features)(features), happened.astype(np.int64)
    likelihood = LogisticLikelihood(x, outcome, np.ones((len(x), 2), bool))
    point = maximise(likelihood, np.zeros(x.shape[1])).checked("a logistic model of the weights")
    return np.exp(likelihood.log_chances(point)[outcome, np.arange(len(x))])


class BackwardAFT(AcceleratedRecursion):
    """Backward accelerated failure time regression (Huang, Ning and Wahed, 2014), for any arms and stages.

    The log of the remaining time, under the best later arms, is linear in the history plus a linear blip for
    each arm. The whole regression must be right, and if follow-up cannot cover the longest times they are
    cut. `value_<arm>` is **not a time** but a time ratio: the factor by which the arm multiplies the
    remaining time, against the reference arm. That is the first arm, unless too few patients had it.

    Parameters
    ----------
    blip, treatment_free : list of str, or one such list for each stage, optional
        The covariates that change an arm's effect, and those that predict the time. By default the history.
    history : {"full", "current"}, default "full"
    random_state : int, optional
    n_jobs : int, optional
        This and `random_state` are used only by the bootstrap of `n_resamples`.
    censoring : {"cox", "kaplan-meier", "forest", "marginal"}, default "cox"
        A model within each stage, or one Kaplan-Meier curve on the study's clock.
    censoring_covariates : list of str, or one such list for each stage, optional
    n_resamples : int, default 0
        Resamples of patients for the standard errors; 200 is usual. With 0 they are sandwich estimates, which
        take the weights and the later stages as known.
    """

    def _learn(self, data: Trajectories) -> None:
        require_choice("censoring", self.censoring, (*CENSORING_KINDS, "marginal"))
        super()._learn(data)


@dataclass(eq=False, repr=False)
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

    _: KW_ONLY
    weights: Literal["overlap", "ipw", "none"] = "overlap"
    propensity_covariates: Named = None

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
        features = features.select(columns[position])
        if self.censoring == "logistic" and stage.propensity is None:
            chance: Floats = np.ones(len(stage))
            chance[had_choice] = logistic_chance(features[had_choice], stage.arm[had_choice] == 1)
        else:
            chance = chance_received(features, stage)[0]
        return np.asarray(had_choice * (1 - chance if self.weights == "overlap" else 1 / chance))
