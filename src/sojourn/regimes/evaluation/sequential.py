"""Evaluating on an experiment's log, in which each person's chances depended on earlier outcomes.

The entrants are cut into blocks in order of entry, and each is scored with what the blocks before it teach.
Given the past, a score's error then has a mean of 0, so the errors add up as a martingale's do. Only those
who entered early enough to be followed to the horizon take part: the close of the data censors none of them,
and dropout alone is left to model. A cluster enters, whole, with its first member.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.regimes.evaluation.estimates import Estimate
from sojourn.regimes.evaluation.folds import Estimator, Fold, Scheme, pooled
from sojourn.regimes.evaluation.result import BEST_FIXED
from sojourn.regimes.support import FEW
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan
from sojourn.survival.criteria import Criterion
from sojourn.survival.ties import reaches

#: A score's variance is judged from the entrants just before: this share of all, and at least this many.
WINDOW_SHARE, LEAST_WINDOW = 0.1, 200


@dataclass(frozen=True)
class Sequential(Scheme):
    """Each block of entrants is scored by what the blocks before it teach, with weights that steady it."""

    #: How many of the entrants just before show the variance of a score.
    window: int = LEAST_WINDOW

    @staticmethod
    def eligible(
        data: Trajectories, criterion: Criterion | None, estimator: Estimator, n_folds: int
    ) -> Trajectories:
        """Return, in order of entry, those whom the close of the data lets be followed to the horizon."""
        assert criterion is not None  # a log holds times
        if estimator == "weighted":
            raise InputError("On an experiment's log only the doubly robust estimator has valid intervals.")
        if data.at_risk_from is not None and data.at_risk_from.any():
            raise InputError(
                "In an experiment's log everybody is at risk from entry: leave out at_risk_from."
            )
        order, follow_up = np.argsort(np.asarray(data.entry), kind="stable"), np.asarray(data.follow_up)
        if data.clusters is not None:
            order = order[np.argsort(_first_of_cluster(data.take(order)), kind="stable")]
        followed = order[reaches(follow_up[order], criterion.end)]
        if len(followed) < (needed := 2 * FEW * (n_folds + 1)):
            raise InputError(
                f"Only {len(followed):,} people entered early enough to be followed to {criterion.end:g}, "
                f"and {n_folds} folds need {needed}. Wait, or choose an earlier time: half have been "
                f"followed for {np.median(follow_up):.3g}."
            )
        return data.take(followed)

    def assign_folds(self, n_folds: int, seed: np.random.SeedSequence) -> Ints:
        """Number equal runs of entrants, or of clusters, from -1."""
        unit = np.unique(_first_of_cluster(self.study.data), return_inverse=True)[1]
        if unit[-1] < n_folds:
            raise InputError(
                f"{unit[-1] + 1} clusters are too few for {n_folds} folds and a block that only teaches."
            )
        return np.asarray(unit * (n_folds + 1) // (unit[-1] + 1) - 1)

    def run_fold(self, task: tuple[Bools, np.random.SeedSequence]) -> Fold:
        """Score one block with nothing of the later blocks in sight."""
        block, seed = task
        so_far = slice(int(np.flatnonzero(block)[-1]) + 1)
        study = self.study.take(so_far)
        given = {name: study.own(plan) for name, plan in self.given.items()}
        window = max(LEAST_WINDOW, int(WINDOW_SHARE * len(block)))
        earlier = replace(self, study=study, given=given, window=window)
        return Scheme.run_fold(earlier, (block[so_far], seed))

    def patient_weights(self, plans: Mapping[str, Plan]) -> Floats:
        """See `stabilising_weights`."""
        study, compared = self.study, [plans[name] for name in (*self.evaluated, BEST_FIXED)]
        steadying = stabilising_weights(study, compared, self.window)[_first_of_cluster(study.data)]
        # The sampling weights as given, since a block knows their mean only so far.
        return steadying if study.data.weights is None else steadying * study.data.weights

    def held_out_plan(self, folds: Sequence[Fold], name: str) -> Plan:
        """Return each entrant's arm under the regime that scored them, or else under the first."""
        arms = folds[-1].plans[name][0].copy()
        for fold in reversed(folds[:-1]):
            arms[: len(fold.held_out)] = fold.plans[name][0]
        return (arms,)

    def estimates(self, folds: Sequence[Fold], plans: Mapping[str, Plan]) -> dict[str, Estimate]:
        """See `Scheme.estimates`."""
        counts = pooled(folds, [fold.counts for fold in folds])
        sampling = replace(self.study.sampling[-len(counts) :], weights=counts)
        ceilings = np.array([measure.ceiling for measure in self.study.named])
        return {
            name: Estimate.of(pooled(folds, [fold.scores[name] for fold in folds]), ceilings, sampling)
            for name in folds[0].scores
        }

    def notes(self, n_patients: int, fold_of: Ints) -> tuple[str, ...]:
        """Say who was scored."""
        n_teaching = np.count_nonzero(fold_of < 0)
        return (
            f"These data are an experiment's log, so {len(fold_of) - n_teaching:,} of {n_patients:,} people "
            f"were scored, each by what earlier entrants teach: the first {n_teaching:,} only teach, and "
            f"{n_patients - len(fold_of):,} entered too late to be followed to {self.study.horizon:g}.",
        )


def stabilising_weights(study: Study, plans: Sequence[Plan], window: int) -> Floats:
    """Return 1 over the spread that each entrant's score is expected to have, judged from those before.

    A score's variance is about proportional to the mean of 1 / p over people, for the plan's arm, and that is
    the mean of (follows / p)². A weight ignores the entrant's own covariates, or it would change the
    population; and all rows share it, or a drifting hazard would show up in their contrasts.
    """
    stage = study.data.stages[0]
    squares = np.mean([plan[0] == stage.arm for plan in plans], axis=0) / np.asarray(stage.propensity) ** 2
    sums, end = np.append(0.0, squares.cumsum()), np.arange(len(stage))
    start = np.maximum(end - window, 0)
    return np.asarray(np.maximum((sums[end] - sums[start]) / np.maximum(end - start, 1), 1) ** -0.5)


def _first_of_cluster(data: Trajectories) -> Ints:
    """Return the place of the first patient in each patient's cluster."""
    if data.clusters is None:
        return np.arange(len(data))
    _, first, cluster = np.unique(data.clusters, return_index=True, return_inverse=True)
    return first[cluster]
