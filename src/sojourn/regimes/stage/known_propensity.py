"""Refusing a column of propensities that cannot be the chance of the arm received.

The usual slip is a propensity score: the chance of treatment, whichever arm the patient had.
"""

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.stages import Stage, StageSchema
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.regimes.stage.risk_set import sampling_of
from sojourn.regimes.stage.sampling import Sampling
from sojourn.tables.labels import arm_in_words

#: Right chances stray this many standard errors less than once in 10,000 studies.
MISFIT = 4.2
#: Another reading is offered only if it strays less than this.
FIT = 3.2


def refuse_wrong_propensities(data: Trajectories) -> None:
    """Refuse known propensities that the arms given plainly contradict."""
    if all(stage.propensity is None for stage in data.stages):
        return
    sampling = sampling_of(data)
    for stage, schema in zip(data.stages, data.schema.stages, strict=True):
        if stage.propensity is None:
            continue
        if fault := _one_arms_chance(stage, schema, sampling[stage.patients]) or _unequal_totals(
            stage, schema, sampling[stage.patients]
        ):
            raise InputError(
                f"propensity must hold the chance of the arm that each patient received, but at stage "
                f"{schema.label} {fault}. Or leave propensity out, and the chances will be fitted."
            )


def _one_arms_chance(stage: Stage, schema: StageSchema, sampling: Sampling) -> str | None:
    """Describe a choice between two arms that fits only if the column is always the same arm's chance."""
    given = np.asarray(stage.propensity)
    rows = (stage.open_arms.sum(axis=1) == 2) & (given < 1)
    first = stage.open_arms[rows].argmax(axis=1)
    is_first, given, sampling = stage.arm[rows] == first, given[rows], sampling[rows]
    if not rows.any() or _misfit(is_first, np.where(is_first, given, 1 - given), sampling) < MISFIT:
        return None
    of_first, of_second = _misfit(is_first, given, sampling), _misfit(is_first, 1 - given, sampling)
    if min(of_first, of_second) > FIT:
        return None
    meant = np.flatnonzero(stage.open_arms[rows][0])[int(of_second < of_first)]
    arm = arm_in_words(schema.arms[meant])
    return f"it looks like the chance of {arm} for everybody. Use 1 minus it for those who had the other arm"


def _misfit(happened: Bools, chance: Floats, sampling: Sampling) -> float:
    """Return how many standard errors the count, or its trend in the chances, is from what they imply."""
    residual = happened - chance
    return max(abs(sampling.z_score(residual * each)) for each in (1, chance - 0.5, chance - chance.mean()))


def _unequal_totals(stage: Stage, schema: StageSchema, sampling: Sampling) -> str | None:
    """Describe an arm whose patients, weighted, outnumber both those to whom it was open and the next arm.

    Each comparison alone could fail honestly: if an arm was dropped from the data, or closed to some unsaid.
    """
    weights, arms = 1 / np.asarray(stage.propensity), np.unique(stage.arm)
    totals = (
        np.bincount(stage.arm, sampling.weighted(weights))[arms] / (sampling.weights @ stage.open_arms)[arms]
    )
    if len(arms) < 2:
        return None
    most, least = arms[totals.argmax()], arms[totals.argmin()]
    own, other = (stage.arm == most) * weights, (stage.arm == least) * weights
    both_open = stage.open_arms[:, most] & stage.open_arms[:, least]
    excess = sampling.z_score(own - stage.open_arms[:, most]), sampling.z_score((own - other) * both_open)
    # The extremes of many arms stray further.
    if min(excess) < MISFIT + np.log(len(arms)) / 2:
        return None
    return (
        f"those who had {arm_in_words(schema.arms[most])}, weighted by its inverse, are {totals.max():.2g} "
        "times as many as those who could have. Check that it is not one arm's chance for everybody, and "
        "state open_arms if arms were closed to some"
    )
