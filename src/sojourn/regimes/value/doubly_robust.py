"""Doubly robust scores of any number of plans, from models fitted once to one set of training patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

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
    weights : StageWeights
        Of all the stage's entrants.
    """

    rows: Ints
    by_arm: Floats
    residual: Floats
    weights: StageWeights


def plan_losses(terms: Sequence[ScoreTerms], plan: Plan | None) -> Floats:
    """Return each patient's score of what is lost under a plan, or under observed practice for None."""
    losses = np.empty((0, terms[0].residual.shape[1]))
    ratios = plan_ratios([stage.weights for stage in terms], plan)
    for position, stage in reversed(list(enumerate(terms))):
        surprise, moved = stage.residual.copy(), stage.weights.moved[stage.rows]
        surprise[moved] += stage.weights.carry[stage.rows[moved], None] * losses
        surprise *= ratios[position][stage.rows, None]
        chosen = (stage.weights.arm if plan is None else plan[position])[stage.rows]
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
        return ScoreTerms(rows, by_arm, own - by_arm[stage.arm[rows], np.arange(len(rows))], weights)


def _sequel(plan: Plan, position: int) -> Sequel:
    return position, b"".join(arms.astype(np.uint8).tobytes() for arms in plan[position + 1 :])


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
