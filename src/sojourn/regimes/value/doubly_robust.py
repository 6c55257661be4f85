"""Doubly robust scores of any number of plans, from models fitted once to one set of training patients."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.stage.censoring import CensoringKind
from sojourn.regimes.value.measures import Measures
from sojourn.regimes.value.stage_scorers import CauseScorers, RewardScorer, StageScorer, TimeScorer
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan, StageWeights, plan_ratios
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import make_grid

#: Cells of the outcome models' grid. Events and censorings keep their exact times in the score.
N_CELLS = 24
#: With more arms than this, a plan that gives few of them is predicted only under those.
FEW_ARMS = 5


class _Sequel(NamedTuple):
    """All that a stage's predictions depend on: the arms that a plan gives afterwards, and those wanted."""

    position: int
    afterwards: bytes
    arms: tuple[int, ...]


@dataclass(frozen=True)
class ScoreTerms:
    """The pieces of the score for some entrants of one stage.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
    by_arm : ndarray of shape (n_slots, n_rows, n_measures)
    slot : ndarray of shape (n_arms,)
        Each arm's place in `by_arm`: its own code, unless only a plan's few arms were predicted.
    residual : ndarray of shape (n_rows, n_measures)
    weights : StageWeights
        Of all the stage's entrants.
    """

    rows: Ints
    by_arm: Floats
    slot: Ints
    residual: Floats
    weights: StageWeights


def plan_losses(terms: Sequence[ScoreTerms], plan: Plan | None) -> Floats:
    """Return each patient's score of what is lost under a plan, or under observed practice for None."""
    ratios, losses = plan_ratios([stage.weights for stage in terms], plan), None
    for position, stage in reversed(list(enumerate(terms[: len(ratios)]))):
        surprise, moved = stage.residual.copy(), stage.weights.moved[stage.rows]
        if losses is not None:
            surprise[moved] += stage.weights.carry[stage.rows[moved], None] * losses
        surprise *= ratios[position][stage.rows, None]
        chosen = (stage.weights.arm if plan is None else plan[position])[stage.rows]
        losses = stage.by_arm[stage.slot[chosen], np.arange(len(chosen))] + surprise
    assert losses is not None  # there is always a first stage
    return losses


class Scorer:
    """The models of every stage, fitted to the patients marked in `training`.

    Plans that agree after a stage share its predictions, so the last stage is predicted only once.
    """

    def __init__(self, study: Study, training: Bools, seed: np.random.SeedSequence) -> None:
        self.study, stages = study, study.data.stages
        self.training = [training[stage.patients] for stage in stages]
        self.weights = [study.fit_weights(position, rows) for position, rows in enumerate(self.training)]
        parts = list(
            zip(range(len(stages)), self.training, self.weights, seed.spawn(len(stages)), strict=True)
        )
        self._predictions: dict[_Sequel, tuple[Ints, Floats]] = {}
        self._stages: list[StageScorer]
        if study.criterion is None:
            self._width = 1
            self._stages = [RewardScorer(study, position, rows, child) for position, rows, _, child in parts]
        else:
            ends = [
                stage.length[rows & (stage.ending != Ending.CENSORED)]
                for stage, rows in zip(stages, self.training, strict=True)
            ]
            grid = make_grid(study.horizon, N_CELLS, "quadratic", np.concatenate(ends))
            causes = study.by_cause()
            self._width, self._stages = len(grid) * len(causes), []
            for position, rows, weights, child in parts:
                scorers = [TimeScorer(each, position, rows, weights, grid, child) for each in causes]
                self._stages.append(CauseScorers(scorers) if len(scorers) > 1 else scorers[0])

    def balance(self) -> list[ScoreTerms]:
        """Balance the propensities on the outlook, and return everybody's terms of the criterion.

        Those are under the arms received later. They rank any number of plans, since refitting the outcome
        models for each would change little.
        """
        study = self.study
        (terms,) = self.terms([study.observed], np.ones(len(study.data), bool), study.aim)
        self.weights = [
            stage.weights.balanced(entrants, stage.by_arm[..., 0])
            for stage, entrants in zip(terms, study.risk_sets, strict=True)
        ]
        return [replace(stage, weights=each) for stage, each in zip(terms, self.weights, strict=True)]

    def terms(
        self, plans: Sequence[Plan], patients: Bools, measures: Measures, n_open: int | None = None
    ) -> list[list[ScoreTerms]]:
        """Return each plan's terms at each stage, for these patients.

        The terms of the first `n_open` plans, by default all, can also score the arms that those do not give.
        """
        n_open = len(plans) if n_open is None else n_open
        sequels = [self._sequels(plan, place < n_open) for place, plan in enumerate(plans)]
        self._predict(plans, sequels, patients)
        shared = {sequel: self._terms(sequel, patients, measures) for sequel in set().union(*sequels)}
        return [[shared[sequel] for sequel in plan] for plan in sequels]

    def _sequels(self, plan: Plan, is_open: bool) -> list[_Sequel]:
        sequels, afterwards = [], sha256()
        for position, given in reversed(list(enumerate(plan))):
            n_arms = self.study.data.stages[position].open_arms.shape[1]
            arms = np.flatnonzero(np.bincount(given, minlength=1))
            # After the last stage all plans agree, so one prediction of every arm serves them all.
            if (
                is_open
                or n_arms <= FEW_ARMS * max(len(arms), 1)
                or not len(arms)
                or position == len(plan) - 1
            ):
                arms = np.arange(n_arms)
            sequels.append(_Sequel(position, afterwards.digest(), tuple(arms.tolist())))
            afterwards.update(given.astype(np.uint8).tobytes())
        return sequels[::-1]

    def _predict(self, plans: Sequence[Plan], sequels: list[list[_Sequel]], patients: Bools) -> None:
        """Refit the outcome models to each new plan's later arms, and predict for these patients."""
        for position, stage in reversed(list(enumerate(self.study.data.stages))):
            rows = np.arange(len(stage)) if position else np.flatnonzero(patients)
            by_arms: dict[tuple[int, ...], dict[_Sequel, Floats]] = defaultdict(dict)
            for plan, own in zip(plans, sequels, strict=True):
                if (sequel := own[position]) not in self._predictions and sequel not in by_arms[sequel.arms]:
                    by_arms[sequel.arms][sequel] = self._followed(plan, own, position + 1)
            for arms, later in by_arms.items():
                if later:
                    predicted = self._stages[position].predict(
                        rows, np.stack([*later.values()]), np.array(arms)
                    )
                    self._predictions |= {
                        sequel: (rows, each) for sequel, each in zip(later, predicted, strict=True)
                    }

    def _followed(self, plan: Plan, sequels: list[_Sequel], position: int) -> Floats:
        if position == len(plan):
            return np.empty((0, self._width), np.float32)
        rows, sequel = np.flatnonzero(self.training[position]), sequels[position]
        return self._predictions[sequel][1][np.searchsorted(sequel.arms, plan[position][rows]), rows]

    def _terms(self, sequel: _Sequel, patients: Bools, measures: Measures) -> ScoreTerms:
        stage, weights = self.study.data.stages[sequel.position], self.weights[sequel.position]
        rows, (covered, predicted) = np.flatnonzero(patients[stage.patients]), self._predictions[sequel]
        by_arm, own = self._stages[sequel.position].read(
            rows, predicted[:, np.searchsorted(covered, rows)], measures
        )
        # Whoever received an arm that the plan never gives has no weight, so any slot will do.
        slot = np.searchsorted(sequel.arms, np.arange(stage.open_arms.shape[1])).clip(max=len(by_arm) - 1)
        return ScoreTerms(
            rows, by_arm, slot, own - by_arm[slot[stage.arm[rows]], np.arange(len(rows))], weights
        )


def observed_terms(study: Study) -> list[ScoreTerms]:
    """Return the terms of the criterion's score under the arms received, from models fitted to everybody."""
    return Scorer(study, np.ones(len(study.data), bool), np.random.SeedSequence(0)).balance()


def completed_outcomes(data: Trajectories, criterion: Criterion, censoring: CensoringKind = "cox") -> Floats:
    """Return each patient's outcome under the arms received, with censoring made good.

    Its mean given the history and the arm is the criterion's value if either the model of censoring or a Cox
    model of the outcome is right. Without censoring it is the outcome itself.
    """
    study = Study.of(data, criterion, "cox", censoring, "constant")
    return criterion.ceiling - plan_losses(observed_terms(study), None)[:, 0]
