"""What was known at a decision: its own covariates, and the patient's path until then."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.data.stages import Stage, StageSchema


def known_at(
    stages: Sequence[Stage], schemas: Sequence[StageSchema], stage: int, full: bool, regular: bool
) -> Features:
    """Return a stage's features. Where decisions are `regular`, earlier lengths tell nothing."""
    now = stages[stage]
    columns = list(schemas[stage].covariates)
    blocks: list[Floats | Ints] = [now.covariates]
    taken = {column.name for column in columns}

    def add(values: Floats | Ints, *named: tuple[str, tuple[Any, ...] | None]) -> None:
        blocks.append(values)
        for name, levels in named:
            while name in taken:
                name += "'"
            taken.add(name)
            columns.append(Covariate(name, levels))

    timed = now.reward is None
    if stage and timed:
        add(now.start, ("time elapsed", None))
    for earlier in range(stage if full else 0):
        then, schema = stages[earlier], schemas[earlier]
        rows = np.searchsorted(then.patients, now.patients)
        repeated = set(schemas[earlier + 1].repeated)
        kept = {at: each for at, each in enumerate(schema.covariates) if each.name not in repeated}
        named = [(f"{each.name} at stage {schema.label}", each.levels) for each in kept.values()]
        add(then.covariates[rows].take(np.fromiter(kept, np.int64), axis=1), *named)
        add(then.arm[rows], (f"arm at stage {schema.label}", schema.arms))
        if stage > 1 and timed and not regular:  # with one earlier stage, its length is the time elapsed
            add(then.length[rows], (f"length of stage {schema.label}", None))
    return Features(np.column_stack(blocks).astype(np.float64, copy=False), tuple(columns))


def stage_of_columns(
    stages: Sequence[Stage], schemas: Sequence[StageSchema], stage: int, full: bool, regular: bool
) -> Ints:
    """Return the stage at which each column of `known_at` was recorded."""
    timed, earlier = stages[stage].reward is None, range(stage if full else 0)
    n_others = 1 + (stage > 1 and timed and not regular)
    widths = [len(schemas[each].covariates) - len(schemas[each + 1].repeated) + n_others for each in earlier]
    return np.repeat([stage, *earlier], [len(schemas[stage].covariates) + bool(stage and timed), *widths])
