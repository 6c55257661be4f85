"""One stage's part of the doubly robust score, for times to an event and for uncensored rewards.

In terms of what is lost, with F the outcome model's loss and G the chance of staying uncensored, a stage
scores

    L_k = F(π's arm) + 1{A = π's arm} / p(A) · ((own loss + L_{k+1}) / G(X−) + ∫ F_u dM(u) / G(u) − F(A)),

where M is the martingale of censoring and F_u the loss of a patient who is still in the stage at u.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.regimes.evaluation.cox_outcomes import CoxOutcomes, ending_log_risks
from sojourn.regimes.evaluation.endings import Endings, OutcomeModel
from sojourn.regimes.evaluation.forest_outcomes import ArmNeighbours, ForestOutcomes
from sojourn.regimes.evaluation.linear import ArmDesign
from sojourn.regimes.evaluation.study import Measures, Study
from sojourn.regimes.evaluation.weights import StageWeights, censoring_weights
from sojourn.regimes.stage.censoring import censored_before
from sojourn.survival.grid import midpoints
from sojourn.survival.linear import ridge_regression


class StageScorer(Protocol):
    """An outcome model fitted to a stage's training rows."""

    def predict(self, rows: Ints, later: Floats) -> Floats:
        """Return predictions of shape (n_plans, n_slots, n_rows, width), whose first slots are the arms.

        `later`, of shape (n_plans, n_moved, width), holds the next stage's for the training rows that reach
        it.
        """

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """Turn one plan's predictions into each arm's expected loss and the stage's own completed loss."""


@dataclass(frozen=True)
class _Entrants:
    """What both scorers start from."""

    study: Study
    position: int
    training: Bools

    def design(self) -> ArmDesign:
        stage, covariates = self.study.data.stages[self.position], self.study.outcome_model != "arm"
        features = self.study.features[self.position]
        return ArmDesign.of(features, stage.arm, stage.open_arms.shape[1], self.training, covariates)

    def neighbours(
        self, indices: Floats, targets: list[tuple[Floats, Bools]], seed: np.random.SeedSequence
    ) -> tuple[ArmNeighbours, ...]:
        features, received = self.study.features[self.position], self.study.data.stages[self.position].arm
        training = np.flatnonzero(self.training)
        return tuple(
            ArmNeighbours.grow(features, indices[arm], training, received == arm, targets, child)
            for arm, child in enumerate(seed.spawn(len(indices)))
        )


class TimeScorer:
    """Scores a stage that ends in the event, the next stage or censoring. It predicts survival curves."""

    def __init__(
        self,
        study: Study,
        position: int,
        training: Bools,
        weights: StageWeights,
        grid: Floats,
        seed: np.random.SeedSequence,
    ) -> None:
        self.stage = stage = study.data.stages[position]
        self.weights, self.endings = weights, Endings.of(stage, grid)
        endings, entrants, rows = self.endings, _Entrants(study, position, training), np.flatnonzero(training)
        self.moved_in_time = endings.moved[training & (stage.ending == Ending.MOVED_ON)]
        if study.outcome_model == "forest":
            left = np.maximum(study.horizon - stage.start, 0)
            life = np.maximum(study.follow_up[stage.patients] - stage.start, 0)
            targets = [(np.minimum(life, left), study.event[stage.patients] & (life <= left))]
            if endings.moved[rows].any():
                targets.append((endings.length, endings.died | endings.moved))
            found = entrants.neighbours(ending_log_risks(entrants.design(), endings, rows), targets, seed)
            self.model: OutcomeModel = ForestOutcomes(found, endings, stage.arm, rows[endings.moved[rows]])
        else:
            self.model = CoxOutcomes.fit(entrants.design(), endings, rows)
        # dM / G, gathered at the nearest knot: a censoring counts 1 / G, and time at risk the rise in 1 / G.
        risen = censoring_weights(
            weights.censoring, study.features[position], stage.arm, midpoints(grid)[None, 1:]
        )
        carry = weights.carry[:, None]
        self.inflow = -np.diff(np.minimum(risen, carry), prepend=1, append=carry)
        lost = np.flatnonzero(censored_before(stage, study.horizon))
        self.inflow[lost, endings.cell[lost]] += weights.carry[lost]

    def predict(self, rows: Ints, later: Floats) -> Floats:
        """See `StageScorer.predict`. The last slot is 1 minus the integral against the martingale."""
        losses = self.model.losses(rows, self.inflow[rows], later[:, self.moved_in_time])
        return np.subtract(1, losses, out=losses)

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """See `StageScorer.read`."""
        grid, start = self.endings.grid, self.stage.start[rows]
        lost = np.stack([measures.lost_by_curves(grid, curves, start) for curves in predicted])
        died = self.endings.died[rows]
        dead = rows[died]
        lost[-1, died] += (
            measures.lost_by_event(start[died] + self.stage.length[dead]) * self.weights.carry[dead, None]
        )
        return lost[:-1], lost[-1]


class RewardScorer:
    """Scores a stage that yields an uncensored reward. It predicts the sum of this reward and later ones."""

    def __init__(self, study: Study, position: int, training: Bools, seed: np.random.SeedSequence) -> None:
        stage, entrants = study.data.stages[position], _Entrants(study, position, training)
        self.reward, self.training = np.asarray(stage.reward), np.flatnonzero(training)
        self.movers = np.flatnonzero(training & (stage.ending == Ending.MOVED_ON))
        self.design = entrants.design()
        self.neighbours: tuple[ArmNeighbours, ...] = ()
        if study.outcome_model == "forest" and training.any():
            totals = np.zeros(len(study.data))
            for later in study.data.stages[position:]:
                totals[later.patients] += np.asarray(later.reward)
            # A survival forest splits ranks as well as it splits times.
            rank = np.unique(totals[stage.patients], return_inverse=True)[1] + 1.0
            indices = self._regress(np.arange(len(stage)), rank[:, None] / len(rank))
            self.neighbours = entrants.neighbours(indices, [(rank, np.ones(len(rank), bool))], seed)

    def predict(self, rows: Ints, later: Floats) -> Floats:
        """See `StageScorer.predict`."""
        totals = np.repeat(self.reward[:, None], len(later), axis=1)
        totals[self.movers] += later[:, :, 0].T
        if not self.neighbours:
            return self._regress(rows, totals).transpose(2, 0, 1)[..., None]
        # The forests only mend the linear model, which carries most of a reward's variation.
        fitted = self._regress(np.arange(len(totals)), totals)
        means = fitted[:, rows]
        for arm, found in enumerate(self.neighbours):
            residuals = totals[found.members] - fitted[self.design.arm[found.members], found.members]
            for chunk, weights in found.weights(rows):
                means[arm, chunk] += weights @ residuals / weights.sum(axis=1)[:, None]
        return means.transpose(2, 0, 1)[..., None]

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """See `StageScorer.read`."""
        return -predicted, -self.reward[rows, None]

    def _regress(self, rows: Ints, targets: Floats) -> Floats:
        x, taught = self.design.matrix(self.training), targets[self.training]
        mean = taught.sum(axis=0) / max(len(taught), 1)
        return np.asarray(
            mean + self.design.predict(rows, ridge_regression(x, taught - mean, self.design.penalty))
        )
