"""What was known at a decision: its own covariates, and the patient's path until then."""

from collections.abc import Sequence
from dataclasses import replace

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
    timed = now.reward is None
    if stage and timed:
        blocks.append(now.start)
        columns.append(Covariate("time elapsed"))
    for earlier in range(stage if full else 0):
        then = stages[earlier]
        *covariates, arm, length = schemas[earlier].in_history
        rows = slice(None) if len(then) == len(now) else then.patients.searchsorted(now.patients)
        values = then.covariates[rows]
        if repeated := set(schemas[earlier + 1].repeated):
            kept = [at for at, each in enumerate(schemas[earlier].covariates) if each.name not in repeated]
            values, covariates = values[:, kept], [covariates[at] for at in kept]
        blocks += values, then.arm[rows]
        columns += *covariates, arm
        if stage > 1 and timed and not regular:  # with one earlier stage, its length is the time elapsed
            blocks.append(then.length[rows])
            columns.append(length)
    return Features(np.ascontiguousarray(np.column_stack(blocks), np.float64), _named_apart(columns))


def _named_apart(columns: list[Covariate]) -> tuple[Covariate, ...]:
    """Add primes to a name that an earlier column has."""
    if len({column.name for column in columns}) < len(columns):
        taken = set()
        for at, column in enumerate(columns):
            while column.name in taken:
                column = columns[at] = replace(column, name=column.name + "'")
            taken.add(column.name)
    return tuple(columns)


def stage_of_columns(
    stages: Sequence[Stage], schemas: Sequence[StageSchema], stage: int, full: bool, regular: bool
) -> Ints:
    """Return the stage at which each column of `known_at` was recorded."""
    timed, earlier = stages[stage].reward is None, range(stage if full else 0)
    n_others = 1 + (stage > 1 and timed and not regular)
    widths = [len(schemas[each].covariates) - len(schemas[each + 1].repeated) + n_others for each in earlier]
    return np.repeat([stage, *earlier], [len(schemas[stage].covariates) + bool(stage and timed), *widths])
