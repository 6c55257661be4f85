"""The recursion on the log of the remaining time that `BackwardAFT` and `DWSurv` share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_count, some, warn
from sojourn.parallel import in_parallel, require_jobs, seed_sequence
from sojourn.regimes.comparators.least_squares import ArmRegression, ArmTerms, coefficient_table
from sojourn.regimes.comparators.settings import Named, named_columns
from sojourn.regimes.recursion import backward, carried_back, reporting_to
from sojourn.regimes.regime import Choice, Regime, choose_best
from sojourn.regimes.stage.censoring import CENSORING_KINDS, with_arm
from sojourn.regimes.stage.risk_set import RiskSet, marginal_uncensored
from sojourn.regimes.support import require_times
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.linear import LogisticLikelihood
from sojourn.survival.newton import maximise

#: A Kaplan-Meier curve that ends above this shows that follow-up misses the longest times.
MOST_UNSEEN = 0.1
MOST_RESAMPLES = 100_000
#: Bounds a log time ratio, so that an outlying patient cannot overflow it.
MOST_BLIP = 100.0


class _Remaining(NamedTuple):
    """Each entrant's remaining time under the best arms, and its weight for censoring from this stage on."""

    time: Floats
    weight: Floats


class AcceleratedRecursion(Regime):
    """Regress the log remaining time, after stretching each later time by the loss from a worse arm."""

    blip: Named
    treatment_free: Named
    history: History
    random_state: int | None
    n_jobs: int | None
    censoring: str
    censoring_covariates: Named
    n_resamples: int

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
        if (unseen := fit_kaplan_meier(total, event).survival[-1]) > MOST_UNSEEN:
            warn(
                f"About {unseen:.0%} of patients outlast all follow-up. {method} has no horizon and learns "
                "only from those with the event, so it may be biased. Prefer RegimeLearner or "
                "CensoredQLearning."
            )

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
                data, stage, only_columns(features, lost_by[position]), later.weight if later else None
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
        return np.ones(len(features))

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


def only_columns(features: Features, columns: Ints | None) -> Features:
    """Keep the given columns, or all for None."""
    if columns is None:
        return features
    return Features(features.values[:, columns], tuple(features.columns[index] for index in columns))


def logistic_chance(features: Features, happened: Bools) -> Floats:
    """Return the chance of what happened to each row, from an unpenalised logistic regression."""
    if happened.all() or not happened.any():
        return np.ones(len(happened))
    x, outcome = LinearTerms.identifiable(features)(features), happened.astype(np.int64)
    likelihood = LogisticLikelihood(x, outcome, np.ones((len(x), 2), bool))
    point = maximise(likelihood, np.zeros(x.shape[1])).checked("a logistic model of the weights")
    return np.exp(likelihood.log_chances(point)[outcome, np.arange(len(x))])
