"""Reading `min_gain`: the least gain for which each arm is worth its cost or its harm."""

from collections.abc import Mapping

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.schema import Schema
from sojourn.errors import InputError, require_between
from sojourn.survival.criteria import Criterion
from sojourn.tables.labels import by_position, find_label

EXAMPLE = 30


def least_gains_of(min_gain: object, schema: Schema, criterion: Criterion) -> list[Floats]:
    """Return each stage's least gain for each arm. A single mapping holds wherever its arms are given."""
    stages = schema.stages
    if isinstance(min_gain, list | tuple):
        if len(min_gain) != len(stages):
            raise InputError(
                f"min_gain lists {len(min_gain)} entries, but the data have {len(stages)} stages."
            )
        by_stage = list(min_gain)
    elif isinstance(min_gain, Mapping):
        by_position("min_gain", min_gain, schema.every_arm(), EXAMPLE)
        by_stage = [
            {arm: gain for arm, gain in min_gain.items() if find_label(arm, stage.arms) >= 0}
            for stage in stages
        ]
    else:
        by_stage = [min_gain] * len(stages)
    unit = "a share, such as 0.02 for 2 points" if criterion.is_probability else "time"
    least_gains: list[Floats] = [np.zeros(len(stage.arms)) for stage in stages]
    for stage, given, gains in zip(stages, by_stage, least_gains, strict=True):
        for arm, gain in by_position("min_gain", given, stage.arms, EXAMPLE).items():
            require_between(
                f"The min_gain of {stage.arms[arm]!r}, in the criterion's unit ({unit}),",
                gain,
                0,
                criterion.ceiling,
            )
            gains[arm] = gain
    return least_gains
