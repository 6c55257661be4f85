"""From a method's scores to decisions, and the chance of the arms that were given."""

from dataclasses import replace

import numpy as np

from sojourn.aliases import Better, Bools, Floats
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.regimes.evaluation.weights import FLOOR
from sojourn.regimes.regime import Choice, choose_best
from sojourn.regimes.stage.propensity import fit_propensity
from sojourn.survival.ties import reaches


def choose_known(values: Floats, open_arms: Bools, better: Better) -> Choice:
    """Choose the best open arm. One without a value is given only to a patient who can have no other."""
    known = open_arms & ~np.isnan(values)
    among = np.where(known.any(axis=1, keepdims=True), known, open_arms)
    return replace(
        choose_best(np.nan_to_num(values), among, better), values=np.where(open_arms, values, np.nan)
    )


def choose_by_sign(score: Floats, entrants: Stage, horizon: float) -> Choice:
    """Give the second of two arms where the score is above 0. Scores are no values, so none is shown."""
    score = np.where(reaches(entrants.start, horizon), 0, score)
    sides = np.column_stack([np.zeros(len(score)), score])[:, : entrants.open_arms.shape[1]]
    return replace(choose_best(sides, entrants.open_arms, "longer"), values=np.full(sides.shape, np.nan))


def deciding(stage: Stage, horizon: float = np.inf) -> Bools:
    """Mark the entrants who had a choice of arms while it could still matter."""
    return np.asarray((stage.open_arms.sum(axis=1) > 1) & ~reaches(stage.start, horizon))


def only_side(stage: Stage, horizon: float) -> float | None:
    """Return the constant score of a stage at which at most one of two arms was tried, or else None."""
    tried = np.unique(stage.arm[deciding(stage, horizon)])
    return None if len(tried) > 1 else float((2 * tried - 1).sum())


def chance_received(features: Features, stage: Stage) -> Floats:
    """Return the chance of each entrant's arm: as known, or else fitted and kept off 0."""
    if stage.propensity is not None:
        return stage.propensity
    return np.maximum(fit_propensity(features, stage).received(features, stage), FLOOR)
