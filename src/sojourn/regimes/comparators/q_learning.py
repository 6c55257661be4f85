"""Q-learning: for uncensored rewards, and with Goldberg and Kosorok's weights for censored times."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from inspect import signature
from typing import Any, Literal, TypeAlias

import numpy as np

from sojourn.aliases import Better, Floats
from sojourn.data.features import Features
from sojourn.data.stages import Ending, Stage, StageSchema
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, some, warn
from sojourn.parallel import require_jobs, seed_sequence
from sojourn.regimes.choice import Choice, choose_best
from sojourn.regimes.comparators.least_squares import ArmRegression, ArmTerms
from sojourn.regimes.comparators.regressors import ArmRegressors, FittedRegressor, RegressionForest
from sojourn.regimes.comparators.settings import against_drift, require_weightable
from sojourn.regimes.recursion import backward, carried_back
from sojourn.regimes.regime import Regime
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind, with_arm
from sojourn.regimes.stage.risk_set import RiskSet, in_time, marginal_uncensored
from sojourn.survival.criteria import Criterion

#: "linear", "forest", a `RegressionForest` or a scikit-learn regressor.
Regressor: TypeAlias = Any
StageFit: TypeAlias = ArmRegression | ArmRegressors


class _QRecursion(Regime):
    """Regress what each entrant went on to gain, with the best later arms, on the history and the arm."""

    regressor: Regressor
    history: History
    random_state: int | None
    n_jobs: int | None
    pooled: bool

    @abstractmethod
    def _check(self, data: Trajectories) -> None:
        """Refuse data and settings that the method cannot use."""

    @abstractmethod
    def _outcomes(
        self, data: Trajectories, stage: Stage, features: Features, later: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return each entrant's outcome and weight, given the best values of those who moved on."""

    def _decide(self, means: Floats, entrants: Stage, better: Better) -> Choice:
        """Choose from the regression's means, and put the values on the scale that is shown."""
        return choose_best(entrants.start[:, None] + means, entrants.open_arms, better)

    def _learn(self, data: Trajectories) -> None:
        require_choice("history", self.history, ("full", "current"))
        require_jobs(self.n_jobs)
        if not (
            self.regressor in ("linear", "forest")
            or isinstance(self.regressor, RegressionForest)
            or (
                not isinstance(self.regressor, type)
                and hasattr(self.regressor, "get_params")
                and hasattr(self.regressor, "predict")
            )
        ):
            raise InputError(
                "regressor must be 'linear', 'forest', a RegressionForest or a scikit-learn regressor, "
                f"not {self.regressor!r}."
            )
        self._check(data)
        if data.adaptive:
            self._require_weights("an experiment's log")
        root = seed_sequence(self.random_state)
        seeds, self.seed_ = root.spawn(len(data.stages)), root.entropy

        def fit_stage(position: int, later: Floats | None) -> tuple[StageFit, Floats | None]:
            stage, features = data.stages[position], data.features(position, self.history)
            outcome, weights = self._outcomes(data, stage, features, later)
            weights = weights * against_drift(data, position)
            fit = self._regress(
                features, stage, data.schema.stages[position], outcome, weights, seeds[position]
            )
            if not position:
                return fit, None
            choice = self._decide(fit.predict(features, self.n_jobs), stage, data.better)
            best = choice.values[np.arange(len(stage)), choice.arm]
            # Where no open arm has a value, the time known to have been lived stands in.
            lived = self._decide(np.repeat(outcome[:, None], choice.values.shape[1], 1), stage, data.better)
            return fit, np.where(np.isnan(best), lived.values[np.arange(len(stage)), lived.arm], best)

        self.stages_ = backward(data, fit_stage)

    def _require_weights(self, reason: str) -> None:
        if hasattr(self.regressor, "fit") and "sample_weight" not in signature(self.regressor.fit).parameters:
            raise InputError(
                f"{type(self.regressor).__name__} takes no sample_weight, which {reason} needs. "
                "Use a regressor that does, or 'linear' or 'forest'."
            )

    def _regress(
        self,
        features: Features,
        stage: Stage,
        schema: StageSchema,
        outcome: Floats,
        weights: Floats,
        seed: np.random.SeedSequence,
    ) -> StageFit:
        if self.regressor == "linear":
            blip = np.empty(0, np.int64) if self.pooled else None
            terms = ArmTerms.choose(features, stage, schema, weights, blip=blip)
            return ArmRegression.fit(terms, features, stage.arm, outcome, weights)
        regressor = RegressionForest() if self.regressor == "forest" else self.regressor
        given = (stage.arm == np.arange(len(schema.arms))[:, None]) & (weights > 0)
        known = given.any(axis=1)
        if len(stage) and (unknown := [schema.arms[code] for code in np.flatnonzero(~known)]):
            warn(
                f"At stage {schema.label}, these arms get no value and are avoided, since no patient on them "
                f"has a complete outcome: {some(unknown)}."
            )
        groups = [weights > 0] * int(known.any()) if self.pooled else list(given[known])
        seen = with_arm(features, stage.arm, len(known)) if self.pooled else features
        fits = [
            regressor.grow(seen[rows], outcome[rows], weights[rows], child, self.n_jobs)
            if isinstance(regressor, RegressionForest)
            else FittedRegressor.fit(regressor, seen[rows], outcome[rows], weights[rows], child)
            for rows, child in zip(groups, seed.spawn(len(groups)), strict=True)
        ]
        return ArmRegressors(tuple(fits), known, bool(self.pooled))

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        means = self.stages_[stage].predict(data.features(stage, self.history), self.n_jobs)
        return self._decide(means, data.stages[stage], self.better_)


@dataclass(eq=False, repr=False)
class QLearning(_QRecursion):
    """Q-learning for rewards, or for times to an event of which none is censored.

    From the last stage back, it regresses the stage's reward plus the best value of the next stage on the
    history, for each arm. It assumes no unmeasured confounding and that the regressions are right.
    `value_<arm>` is the expected sum of rewards from this stage on; for times, the expected time since entry.

    Parameters
    ----------
    regressor : "linear", "forest", RegressionForest or scikit-learn regressor, default "linear"
        A scikit-learn regressor is cloned for each stage and arm, and cannot be saved.
    history : {"full", "current"}, default "full"
    random_state : int, optional
    n_jobs : int, optional
        Threads for the forest. The result does not depend on it.
    pooled : bool, default False
        One regression with the arm as a covariate. A linear one then ranks the arms alike for everyone.

    Attributes
    ----------
    seed_ : int
    """

    regressor: Regressor = "linear"
    history: History = "full"
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    pooled: bool = False

    def _check(self, data: Trajectories) -> None:
        lost = np.concatenate([stage.patients[stage.ending == Ending.CENSORED] for stage in data.stages])
        if len(lost):
            raise InputError(
                f"QLearning needs complete outcomes, and {len(lost):,} patients are censored (ids "
                f"{some(data.ids[np.sort(lost)])}). Use CensoredQLearning or RegimeLearner."
            )

    def _outcomes(
        self, data: Trajectories, stage: Stage, features: Features, later: Floats | None
    ) -> tuple[Floats, Floats]:
        if stage.reward is not None:
            return stage.reward + carried_back(stage, later, 0), np.ones(len(stage))
        return carried_back(stage, later, stage.start + stage.length) - stage.start, np.ones(len(stage))


@dataclass(eq=False, repr=False)
class CensoredQLearning(_QRecursion):
    """Q-learning with inverse weights for censoring (Goldberg and Kosorok, 2012).

    Each regression uses the patients seen to the end of its stage or to the horizon. As published, it
    assumes that censoring is independent of everything else. `value_<arm>` is the criterion on the study's
    clock, held within its possible range; arms are ranked before that clipping.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt
        `SurvivalAt` may not have a `horizon`.
    regressor : "linear", "forest", RegressionForest or scikit-learn regressor, default "linear"
        A scikit-learn regressor must take `sample_weight`, and cannot be saved.
    history : {"full", "current"}, default "full"
    random_state : int, optional
    n_jobs : int, optional
        Threads for the forest. The result does not depend on it.
    censoring : {"marginal", "cox", "kaplan-meier", "forest"}, default "marginal"
        One Kaplan-Meier curve on the study's clock, or a model within each stage. "cox" lets censoring depend
        on the history and the arm.
    pooled : bool, default False
        One regression with the arm as a covariate. A linear one then ranks the arms alike for everyone.

    Attributes
    ----------
    seed_ : int
    """

    criterion: Criterion
    regressor: Regressor = "linear"
    history: History = "full"
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    censoring: Literal["marginal"] | CensoringKind = "marginal"
    pooled: bool = False

    def _check(self, data: Trajectories) -> None:
        require_choice("censoring", self.censoring, ("marginal", *CENSORING_KINDS))
        self._require_weights("censoring")
        require_weightable("CensoredQLearning", data, self.criterion)

    def _outcomes(
        self, data: Trajectories, stage: Stage, features: Features, later: Floats | None
    ) -> tuple[Floats, Floats]:
        entrants = RiskSet(stage, features, horizon := self.criterion.end)
        if self.censoring == "marginal":
            weights: Floats = ~entrants.censored / marginal_uncensored(
                data, np.minimum(entrants.stop, horizon), horizon
            )
        else:
            weights = entrants.weights(self.censoring)
        outcome = carried_back(
            stage, later, self.criterion.outcome(entrants.stop, stage.ending == Ending.EVENT)
        )
        return outcome - self.criterion.secured(stage.start), weights * entrants.in_time

    def _decide(self, means: Floats, entrants: Stage, better: Better) -> Choice:
        secured = self.criterion.secured(entrants.start)[:, None]
        to_come = np.where(in_time(entrants, self.criterion.end)[:, None], means, 0)
        choice = choose_best(secured + to_come, entrants.open_arms, better)
        return replace(choice, values=np.clip(choice.values, secured, self.criterion.ceiling))
