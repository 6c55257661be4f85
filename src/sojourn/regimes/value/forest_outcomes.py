"""An outcome model that reads a stage from each patient's neighbours in forests, one set for each arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.kernels import kernel, kernel_array
from sojourn.parallel import chunks
from sojourn.regimes.stage.risk_set import RiskSet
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

    def weights(self, rows: Ints) -> Iterator[tuple[slice, "sparse.csr_array"]]:
        """Yield chunks of `rows` with their weights on `members`. A member is weighed out of bag."""
        place = np.full(len(self.features), -1)
        place[self.members] = np.arange(len(self.members))
        for part in chunks(len(rows), ROWS_PER_CHUNK) if len(rows) else ():
            chunk = rows[part]
            parts = [trees.neighbour_weights(self.features[chunk], place[chunk]) for trees in self.forests]
            if not parts:
                parts = [sparse.csr_array(np.ones((len(chunk), len(self.members)), np.float32))]
            weights = sum(parts[1:], parts[0])
            if (self.counts != 1).any():
                weights.data *= self.counts[weights.indices]
            yield part, weights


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
        cell, event = kernel_array(self.risk_set.last_cell(self.grid), np.int64), self.risk_set.event
        since = self.grid - self.risk_set.length[self.movers, None]
        after = kernel_array(
            np.hstack([1 - interpolate(self.grid, plan, since) for plan in later]), np.float32
        )
        mover = np.full(len(cell), -1)
        mover[self.movers] = np.arange(len(self.movers))
        losses = np.zeros((n_plans, len(arms) + 1, len(rows), n_knots), np.float32)
        for slot, arm in enumerate(arms):
            found = self.neighbours[arm]
            members = cell[found.members], event[found.members], mover[found.members]
            for chunk, weights in found.weights(rows):
                received = self.risk_set.stage.arm[rows[chunk]] == arm
                both = np.zeros((2, len(received), n_plans * n_knots), np.float32)
                listed = (
                    kernel_array(weights.indptr, np.int64),
                    kernel_array(weights.indices, np.int64),
                    kernel_array(weights.data, np.float32),
                )
                _follow(*listed, *members, after, received, kernel_array(inflow[chunk]), both)
                unit, flowed = both.reshape(2, len(received), n_plans, n_knots).transpose(0, 2, 1, 3)
                losses[:, slot, chunk] = unit
                losses[:, -1, chunk] += flowed
        return losses


@kernel(fastmath=True)
def _follow(
    pointers: Ints,
    columns: Ints,
    weights: Floats,
    cell: Ints,
    died: Bools,
    mover: Ints,
    after: Floats,
    received: Bools,
    inflow: Floats,
    losses: Floats,
) -> None:
    """Fill `losses[0]` for a unit mass and, where the arm was received, `losses[1]` for the inflow."""
    n_knots, width = inflow.shape[1], losses.shape[2]
    at_risk, dying, moving, share = np.empty(n_knots), np.empty(n_knots), np.empty(n_knots), np.empty(n_knots)
    for row in range(len(received)):
        for knot in range(n_knots):
            at_risk[knot] = dying[knot] = moving[knot] = 0.0
        for entry in range(pointers[row], pointers[row + 1]):
            member, weight = columns[entry], weights[entry]
            at_risk[cell[member]] += weight
            dying[cell[member]] += weight * died[member]
            moving[cell[member]] += weight * (mover[member] >= 0)
        for knot in range(n_knots - 2, -1, -1):
            at_risk[knot] += at_risk[knot + 1]
        for flows in range(1 + received[row]):
            total, mass, deaths = losses[flows, row], 1.0 - flows, 0.0
            for knot in range(n_knots):
                # The mass in the stage is shared among the neighbours who are still in it.
                share[knot] = mass / at_risk[knot] if at_risk[knot] > 0 else 0.0
                deaths += share[knot] * dying[knot]
                mass += flows * inflow[row, knot] - share[knot] * (dying[knot] + moving[knot])
                for place in range(knot, width, n_knots):
                    total[place] = deaths
            for entry in range(pointers[row], pointers[row + 1] if len(after) else 0):
                member = columns[entry]
                if mover[member] >= 0:
                    carried, curve = np.float32(share[cell[member]] * weights[entry]), after[mover[member]]
                    for place in range(width):
                        total[place] += carried * curve[place]
