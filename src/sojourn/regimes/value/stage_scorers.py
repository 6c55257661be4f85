"""One stage's part of the doubly robust score, for times to an event and for uncensored rewards.

In terms of what is lost, with F the outcome model's loss and G the chance of staying uncensored, a stage
scores

    L_k = F(π's arm) + 1{A = π's arm} / p(A) · ((own loss + L_{k+1}) / G(X−) + ∫ F_u dM(u) / G(u) − F(A)),

where M is the martingale of censoring and F_u the loss of a patient who is still in the stage at u. A
competing event ends the stage as a move does, and nothing is lost after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.value.cox_outcomes import ArmDesign, CoxOutcomes, ending_log_risks
from sojourn.regimes.value.forest_outcomes import ArmNeighbours, ForestOutcomes
from sojourn.regimes.value.measures import Measures
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import StageWeights
from sojourn.survival.grid import midpoints
from sojourn.survival.linear import ridge_regression


class OutcomeModel(Protocol):
    """The chance of the event by each knot, for the entrants of a stage.

    It follows a mass of patients through the stage: in each cell some have the event, and some move on, to be
    lost later as the next stage's curves say. A unit mass that enters at time 0 gives the ordinary curve.
    Mass that enters at time u gives F_u, which protects the estimate against a wrong model of censoring.
    """

    def losses(self, rows: Ints, inflow: Floats, later: Floats, arms: Ints) -> Floats:
        """Follow mass through the stage.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            Entrants of the stage.
        inflow : ndarray of shape (n_rows, n_knots)
            Mass, of either sign, that enters just after each knot.
        later : ndarray of shape (n_plans, n_moved, n_knots)
            The next stage's survival curves of the training patients who moved on, under each plan.
        arms : ndarray of shape (n_arms,)
            Those wanted.

        Returns
        -------
        float32 array of shape (n_plans, n_arms + 1, n_rows, n_knots)
            The loss of a unit mass under each arm, then the loss of `inflow` under the arm received, if
            that is one of them.
        """


class StageScorer(Protocol):
    """An outcome model fitted to a stage's training rows."""

    def predict(self, rows: Ints, later: Floats, arms: Ints) -> Floats:
        """Return predictions of shape (n_plans, n_slots, n_rows, width), whose first slots are `arms`.

        `later`, of shape (n_plans, n_moved, width), holds the next stage's for the training rows that reach
        it.
        """

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """Turn one plan's predictions into each arm's expected loss and the stage's own completed loss."""


def _design(study: Study, position: int, training: Bools) -> ArmDesign:
    stage, features = study.data.stages[position], study.risk_sets[position].features
    return ArmDesign.of(features, stage.arm, stage.open_arms.shape[1], training, study.outcome_model != "arm")


def _neighbours(
    entrants: RiskSet,
    training: Ints,
    indices: Floats,
    targets: list[tuple[Floats, Bools]],
    seed: np.random.SeedSequence,
) -> tuple[ArmNeighbours, ...]:
    return tuple(
        ArmNeighbours.grow(entrants, indices[arm], training, entrants.stage.arm == arm, targets, child)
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
        entrants, rows, design = (
            study.risk_sets[position],
            np.flatnonzero(training),
            _design(study, position, training),
        )
        self.entrants, self.grid, self.carry = entrants, grid, weights.carry
        stage = entrants.stage
        self.moved_by_horizon = entrants.moved[training & (stage.ending == Ending.MOVED_ON)]
        leaving = replace(
            entrants, stage=replace(stage, ending=np.where(entrants.competed, Ending.MOVED_ON, stage.ending))
        )
        moved = leaving.moved
        self.really_moved = entrants.moved[training & moved]
        if study.outcome_model == "forest":
            total, event = study.data.last_seen()
            life = np.maximum(total[stage.patients] - stage.start, 0)
            targets = [(np.minimum(life, entrants.left), event[stage.patients] & (life <= entrants.left))]
            if moved[rows].any():
                targets.append((entrants.length, entrants.event | moved))
            found = _neighbours(entrants, rows, ending_log_risks(design, leaving, rows), targets, seed)
            self.model: OutcomeModel = ForestOutcomes(found, leaving, grid, rows[moved[rows]])
        else:
            self.model = CoxOutcomes.fit(design, leaving, grid, rows)

        # dM / G, gathered at the nearest knot: a censoring counts 1 / G, and time at risk the rise in 1 / G.
        risen, carry = entrants.weight_at(weights.censoring, midpoints(grid)[None, 1:]), self.carry[:, None]
        self.inflow = -np.diff(np.minimum(risen, carry), prepend=1, append=carry)
        lost = np.flatnonzero(entrants.censored)
        self.inflow[lost, entrants.last_cell(grid)[lost]] += self.carry[lost]

    def predict(self, rows: Ints, later: Floats, arms: Ints) -> Floats:
        """See `StageScorer.predict`. The last slot is 1 minus the integral against the martingale."""
        after = np.ones((len(later), len(self.really_moved), len(self.grid)), np.float32)
        after[:, self.really_moved] = later[:, self.moved_by_horizon]
        losses = self.model.losses(rows, self.inflow[rows], after, arms)
        return np.subtract(1, losses, out=losses)

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """See `StageScorer.read`."""
        start, event = self.entrants.stage.start[rows], self.entrants.event[rows]
        lost = np.stack([measures.lost_by_curves(self.grid, curves, start) for curves in predicted])
        lost[-1, event] += (
            measures.lost_by_event(self.entrants.stop[rows[event]]) * self.carry[rows[event], None]
        )
        return lost[:-1], lost[-1]


@dataclass(frozen=True)
class CauseScorers:
    """Scores a stage with competing events, by a scorer for each cause. Their curves lie end to end."""

    scorers: Sequence[TimeScorer]

    def predict(self, rows: Ints, later: Floats, arms: Ints) -> Floats:
        """See `StageScorer.predict`."""
        return np.concatenate([each.predict(rows, own, arms) for each, own in self._split(later)], axis=-1)

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """See `StageScorer.read`."""
        losses = [each.read(rows, own, measures) for each, own in self._split(predicted)]
        by_arm, completed = zip(*losses, strict=True)
        return measures.joined(by_arm), measures.joined(completed)

    def _split(self, curves: Floats) -> list[tuple[TimeScorer, Floats]]:
        return list(zip(self.scorers, np.split(curves, len(self.scorers), axis=-1), strict=True))


class RewardScorer:
    """Scores a stage that yields an uncensored reward. It predicts the sum of this reward and later ones."""

    def __init__(self, study: Study, position: int, training: Bools, seed: np.random.SeedSequence) -> None:
        stage = study.data.stages[position]
        self.reward, self.training = np.asarray(stage.reward), np.flatnonzero(training)
        self.movers = np.flatnonzero(training & (stage.ending == Ending.MOVED_ON))
        self.design = _design(study, position, training)
        self.counts = study.risk_sets[position].sampling.weights[training]
        self.neighbours: tuple[ArmNeighbours, ...] = ()
        if study.outcome_model == "forest" and training.any():
            totals = np.zeros(len(study.data))
            for later in study.data.stages[position:]:
                totals[later.patients] += np.asarray(later.reward)
            # A survival forest splits ranks as well as it splits times.
            rank = np.unique(totals[stage.patients], return_inverse=True)[1] + 1.0
            indices = self._regress(np.arange(len(stage)), rank[:, None] / len(rank))
            targets = [(rank, np.ones(len(rank), bool))]
            self.neighbours = _neighbours(study.risk_sets[position], self.training, indices, targets, seed)

    def predict(self, rows: Ints, later: Floats, arms: Ints) -> Floats:
        """See `StageScorer.predict`."""
        totals = np.repeat(self.reward[:, None], len(later), axis=1)
        totals[self.movers] += later[:, :, 0].T
        if not self.neighbours:
            wanted: Floats = self._regress(rows, totals)[arms]
            return wanted.transpose(2, 0, 1)[..., None]
        # The forests only mend the linear model, which carries most of a reward's variation.
        fitted = self._regress(np.arange(len(totals)), totals)
        means: Floats = fitted[np.ix_(arms, rows)]
        for slot, found in enumerate(self.neighbours[arm] for arm in arms):
            residuals = totals[found.members] - fitted[self.design.arm[found.members], found.members]
            for chunk, (weights,) in found.weights(rows):  # one target, so one forest
                means[slot, chunk] += weights @ residuals / weights.sum(axis=1)[:, None]
        return means.transpose(2, 0, 1)[..., None]

    def read(self, rows: Ints, predicted: Floats, measures: Measures) -> tuple[Floats, Floats]:
        """See `StageScorer.read`."""
        return -predicted, -self.reward[rows, None]

    def _regress(self, rows: Ints, targets: Floats) -> Floats:
        x, taught = self.design.matrix(self.training), targets[self.training]
        mean = self.counts @ taught / max(self.counts.sum(), 1e-300)
        return np.asarray(
            mean
            + self.design.predict(rows, ridge_regression(x, taught - mean, self.design.penalty, self.counts))
        )
