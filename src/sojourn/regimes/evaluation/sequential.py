"""Evaluating on an experiment's log, in which each person's chances depended on earlier outcomes.

The entrants are cut into blocks in order of entry, and each is scored with what the blocks before it teach.
Given the past, a score's error then has a mean of 0, so the errors add up as a martingale's do. Only those
who entered early enough to be followed to the horizon take part: the close of the data censors none of them,
and dropout alone is left to model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.regimes.evaluation.cross_fitting import Fold, Tally, run_fold
from sojourn.regimes.evaluation.fixed import FixedRegimes
from sojourn.regimes.evaluation.overlap import HeldOutWeights
from sojourn.regimes.evaluation.result import BEST_FIXED, Estimate
from sojourn.regimes.evaluation.study import Plan, Study
from sojourn.regimes.regime import Regime
from sojourn.regimes.support import FEW
from sojourn.survival.ties import reaches

#: A score's variance is judged from the entrants just before: this share of all, and at least this many.
WINDOW_SHARE, LEAST_WINDOW = 0.1, 200


def followed_in_order(data: Trajectories, horizon: float, n_folds: int) -> Ints:
    """Return, in order of entry, the patients whom the close of the data lets be followed to the horizon."""
    order, follow_up = np.argsort(np.asarray(data.entry), kind="stable"), np.asarray(data.follow_up)
    followed = order[reaches(follow_up[order], horizon)]
    if len(followed) < (needed := 2 * FEW * (n_folds + 1)):
        raise InputError(
            f"Only {len(followed):,} people entered early enough to be followed to {horizon:g}, and "
            f"{n_folds} folds need {needed}. Wait, or choose an earlier time: half have been followed for "
            f"{np.median(follow_up):.3g}."
        )
    return followed


def blocks(n_patients: int, n_folds: int) -> Ints:
    """Number equal runs of entrants from -1. The first only teaches."""
    return np.arange(n_patients) * (n_folds + 1) // n_patients - 1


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


def run_block(
    study: Study,
    learners: Mapping[str, Regime],
    given: Mapping[str, Plan],
    fixed: FixedRegimes,
    evaluated: Sequence[str],
    task: tuple[Bools, np.random.SeedSequence],
) -> Fold:
    """Score one block as `run_fold` does, with nothing of the later blocks in sight."""
    block, seed = task
    so_far = slice(int(np.flatnonzero(block)[-1]) + 1)
    part, window = study.take(so_far), max(LEAST_WINDOW, int(WINDOW_SHARE * len(block)))
    given = {name: (plan[0][so_far],) for name, plan in given.items()}

    def weigh(plans: Mapping[str, Plan]) -> Floats:
        return stabilising_weights(part, [plans[name] for name in (*evaluated, BEST_FIXED)], window)

    fixed = replace(fixed, study=part)
    return run_fold(part, learners, given, fixed, "doubly-robust", (block[so_far], seed), weigh)


def block_plan(folds: Sequence[Fold], name: str) -> Plan:
    """Return each entrant's arm under the regime that scored them, or else under the first."""
    arms = folds[-1].plans[name][0].copy()
    for fold in reversed(folds[:-1]):
        arms[: len(fold.held_out)] = fold.plans[name][0]
    return (arms,)


def block_weights(folds: Sequence[Fold]) -> list[HeldOutWeights]:
    """Return the weights of all who were scored."""
    columns = zip(*(vars(fold.weights[0]).values() for fold in folds), strict=True)
    return [HeldOutWeights(*map(np.concatenate, columns))]


def stakes(folds: Sequence[Fold]) -> Floats:
    """Return how much each scored entrant counts, 1 on average."""
    weights = np.concatenate([fold.tallies[BEST_FIXED].weights for fold in folds])
    return np.asarray(weights / weights.mean())


def weighted_estimate(folds: Sequence[Fold], name: str) -> Estimate:
    """Pool the blocks into scores whose mean and spread are those of the weighted mean."""
    parts: list[Tally] = [fold.tallies[name] for fold in folds]
    scores, weights = (
        np.concatenate([getattr(part, field) for part in parts]) for field in ("scores", "weights")
    )
    total, cross, squares = (
        np.sum([getattr(part, field) for part in parts], axis=0)
        for field in ("curve_sum", "curve_cross", "curve_squares")
    )
    mean, curve = weights @ scores / weights.sum(), total / weights.sum()
    error = (
        np.sqrt(np.maximum(squares - 2 * curve * cross + curve**2 * (weights @ weights), 0)) / weights.sum()
    )
    scores = mean + (scores - mean) * (weights / weights.mean())[:, None]
    return Estimate(scores, np.zeros((len(scores), 1, scores.shape[1])), curve, error)


def note(n_patients: int, block: Ints, horizon: float) -> str:
    """Say who was scored."""
    return (
        f"These data are an experiment's log, so {np.count_nonzero(block >= 0):,} of {n_patients:,} people "
        f"were scored, each by what earlier entrants teach: the first {np.count_nonzero(block < 0):,} only "
        f"teach, and {n_patients - len(block):,} entered too late to be followed to {horizon:g}."
    )
