"""Doubly robust scores of any number of plans, from models fitted once to one set of training patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.stage.censoring import CensoringKind
from sojourn.regimes.value.stage_scorers import RewardScorer, StageScorer, TimeScorer
from sojourn.regimes.value.study import Measures, Plan, Study
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import make_grid

#: Cells of the outcome models' grid. Events and censorings keep their exact times in the score.
N_CELLS = 24
#: A stage, and the arms that a plan gives after it: all that the stage's predictions depend on.
Sequel: TypeAlias = tuple[int, bytes]


@dataclass(frozen=True)
class ScoreTerms:
    """The pieces of the score for some entrants of one stage.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
    by_arm : ndarray of shape (n_arms, n_rows, n_measures)
    residual : ndarray of shape (n_rows, n_measures)
    arm, propensity, moved : ndarray of shape (n_rows,)
    carry : ndarray of shape (n_moved, 1)
    """

    rows: Ints
    by_arm: Floats
    residual: Floats
    arm: Ints
    propensity: Floats
    moved: Bools
    carry: Floats


def plan_losses(terms: Sequence[ScoreTerms], plan: Plan | None) -> Floats:
    """Return each patient's score of what is lost under a plan, or under observed practice for None."""
    losses = np.empty((0, terms[0].residual.shape[1]))
    for position, stage in reversed(list(enumerate(terms))):
        surprise = stage.residual.copy()
        surprise[stage.moved] += stage.carry * losses
        chosen = stage.arm if plan is None else plan[position][stage.rows]
        if plan is not None:
            surprise *= ((chosen == stage.arm) / stage.propensity)[:, None]
        losses = stage.by_arm[chosen, np.arange(len(chosen))] + surprise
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
        self._predictions: dict[Sequel, tuple[Ints, Floats]] = {}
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
            self._width = len(grid)
            self._stages = [
                TimeScorer(study, position, rows, weights, grid, child)
                for position, rows, weights, child in parts
            ]

    def predict(self, plans: Sequence[Plan], patients: Bools) -> None:
        """Refit the outcome models to each new plan's later arms, and predict for these patients."""
        stages = self.study.data.stages
        for position in reversed(range(len(stages))):
            sequels = {_sequel(plan, position): plan for plan in plans}
            new = {sequel: plan for sequel, plan in sequels.items() if sequel not in self._predictions}
            if not new:
                continue
            rows = np.arange(len(stages[position])) if position else np.flatnonzero(patients)
            later = np.stack([self._followed(plan, position + 1) for plan in new.values()])
            for sequel, predicted in zip(new, self._stages[position].predict(rows, later), strict=True):
                self._predictions[sequel] = rows, predicted

    def terms(self, plans: Sequence[Plan], patients: Bools, measures: Measures) -> list[list[ScoreTerms]]:
        """Return each plan's terms at each stage, for these patients."""
        self.predict(plans, patients)
        sequels = [[_sequel(plan, position) for position in range(len(plan))] for plan in plans]
        shared = {sequel: self._terms(sequel, patients, measures) for sequel in set().union(*sequels)}
        return [[shared[sequel] for sequel in plan] for plan in sequels]

    def _followed(self, plan: Plan, position: int) -> Floats:
        if position == len(plan):
            return np.empty((0, self._width), np.float32)
        rows = np.flatnonzero(self.training[position])
        return self._predictions[_sequel(plan, position)][1][plan[position][rows], rows]

    def _terms(self, sequel: Sequel, patients: Bools, measures: Measures) -> ScoreTerms:
        stage, weights = self.study.data.stages[sequel[0]], self.weights[sequel[0]]
        rows, (covered, predicted) = np.flatnonzero(patients[stage.patients]), self._predictions[sequel]
        by_arm, own = self._stages[sequel[0]].read(
            rows, predicted[:, np.searchsorted(covered, rows)], measures
        )
        arm, moved = stage.arm[rows], stage.ending[rows] == Ending.MOVED_ON
        residual = own - by_arm[arm, np.arange(len(rows))]
        return ScoreTerms(
            rows, by_arm, residual, arm, weights.propensity[rows], moved, weights.carry[rows[moved], None]
        )


def _sequel(plan: Plan, position: int) -> Sequel:
    return position, b"".join(arms.astype(np.uint8).tobytes() for arms in plan[position + 1 :])


def observed_terms(study: Study) -> list[ScoreTerms]:
    """Return the terms of the criterion's score under the arms received, from models fitted to everybody."""
    everyone = np.ones(len(study.data), bool)
    return Scorer(study, everyone, np.random.SeedSequence(0)).terms([study.observed], everyone, study.aim)[0]


def completed_outcomes(data: Trajectories, criterion: Criterion, censoring: CensoringKind = "cox") -> Floats:
    """Return each patient's outcome under the arms received, with censoring made good.

    Its mean given the history and the arm is the criterion's value if either the model of censoring or a Cox
    model of the outcome is right. Without censoring it is the outcome itself.
    """
    study = Study.of(data, criterion, "cox", censoring, "constant")
    return criterion.ceiling - plan_losses(observed_terms(study), None)[:, 0]
