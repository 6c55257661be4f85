"""An outcome model that reads a stage from each patient's neighbours in forests, one set for each arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.parallel import chunks
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.value.following import Fates, follow
from sojourn.survival.forest.trainer import ForestTrainer
from sojourn.survival.forest.trees import Trees
from sojourn.survival.grid import interpolate, make_grid
from sojourn.survival.outcome_curves import OutcomeCurves

N_TREES = 60
LEAST_LEAF = 10
#: Larger leaves need fewer trees for the same precision; this bounds the neighbours of a row.
LEAST_TREES, MOST_NEIGHBOURS = 12, 720
ROWS_PER_CHUNK = 1_000
MOST_ALIKE = 20
MOST_UNSORTED = 1_000


@dataclass(frozen=True)
class ArmNeighbours:
    """Finds, for any entrant, similar training patients who received one arm.

    Attributes
    ----------
    features : Features
        Of every entrant, with the indices of a linear model, along which trees alone would be coarse.
    members : ndarray
        The training rows on the arm, or all of them if there are none.
    forests : tuple of Trees
        Empty if there is nothing to split on; a sample of the members are then everyone's neighbours.
    counts : ndarray
        The members' sampling weights.
    """

    features: Features
    members: Ints
    forests: tuple[Trees, ...]
    counts: Floats

    @classmethod
    def grow(
        cls,
        entrants: RiskSet,
        indices: Floats,
        training: Ints,
        on_arm: Bools,
        targets: Sequence[tuple[Floats, Bools]],
        seed: np.random.SeedSequence,
    ) -> Self:
        """Share the trees between targets, each a time and an event for every entrant."""
        features = entrants.features
        for index in indices.T[indices.any(axis=0)]:
            # Rounded, so that the unit of time cannot move a cut.
            features = features.with_column(Covariate("index"), index.round(6))
        members = training[on_arm[training]] if on_arm[training].any() else training
        leaf = max(LEAST_LEAF, round(1.5 * len(members) ** (1 / 3)))
        rng = np.random.default_rng(seed)
        if len(np.unique(indices[members, 0])) * MOST_ALIKE < len(members):
            # Patients who are all alike would share vast leaves, at a cost that grows with their square.
            features = features.with_column(Covariate("lot"), rng.random(len(features)))
        trainer = ForestTrainer(
            int(np.clip(MOST_NEIGHBOURS // leaf, LEAST_TREES, N_TREES)) // len(targets),
            min_samples_leaf=leaf,
            max_features=0.5,
            max_samples=0.5,
            n_cuts=12,
            random_split=0.2,
        )
        forests = []
        for (time, event), child in zip(targets, seed.spawn(len(targets)), strict=True):
            time, event = time[members], event[members]
            if len(members) >= 4 * leaf and features.columns and event.any() and time.any():
                outcomes = OutcomeCurves.from_times(
                    make_grid(float(time.max()), 32, "quantile", time[event]), time, event
                )
                forests.append(trainer.survival_forest(features[members], outcomes, child).trees)
        members = members if forests else rng.permutation(members)[:MOST_UNSORTED]
        return cls(features, members, tuple(forests), entrants.sampling.weights[members].astype(np.float32))

    def weights(self, rows: Ints) -> Iterator[tuple[slice, list["sparse.csr_array"]]]:
        """Yield chunks of `rows` with each forest's weights on `members`. A member is weighed out of bag."""
        place = np.full(len(self.features), -1)
        place[self.members] = np.arange(len(self.members))
        for part in chunks(len(rows), ROWS_PER_CHUNK) if len(rows) else ():
            chunk = rows[part]
            parts = [trees.neighbour_weights(self.features[chunk], place[chunk]) for trees in self.forests]
            if not parts:
                parts = [sparse.csr_array(np.ones((len(chunk), len(self.members)), np.float32))]
            for weights in parts if (self.counts != 1).any() else ():
                weights.data *= self.counts[weights.indices]
            yield part, parts


@dataclass(frozen=True)
class ForestOutcomes:
    """See `OutcomeModel`. It assumes no form for the hazards, or for how later stages depend on this one."""

    neighbours: tuple[ArmNeighbours, ...]
    risk_set: RiskSet
    grid: Floats
    movers: Ints

    def losses(self, rows: Ints, inflow: Floats, later: Floats, arms: Ints) -> Floats:
        """See `OutcomeModel.losses`."""
        n_plans, _, n_knots = later.shape
        since = self.grid - self.risk_set.length[self.movers, None]
        after = np.hstack([1 - interpolate(self.grid, plan, since) for plan in later])
        mover = np.full(len(self.risk_set), -1)
        mover[self.movers] = np.arange(len(self.movers))
        cell, event = self.risk_set.last_cell(self.grid), self.risk_set.event
        losses = np.zeros((n_plans, len(arms) + 1, len(rows), n_knots), np.float32)
        for slot, arm in enumerate(arms):
            members = self.neighbours[arm].members
            fates = Fates.of(cell[members], event[members], mover[members], after)
            for chunk, weights in self.neighbours[arm].weights(rows):
                received = self.risk_set.stage.arm[rows[chunk]] == arm
                both = follow(weights, fates, received, inflow[chunk])
                unit, flowed = both.reshape(2, len(received), n_plans, n_knots).transpose(0, 2, 1, 3)
                losses[:, slot, chunk] = unit
                losses[:, -1, chunk] += flowed
        return losses
