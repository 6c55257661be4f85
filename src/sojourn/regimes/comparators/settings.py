"""The established methods' settings: what they refuse, and the covariates that they name."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.schema import at_stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, some
from sojourn.regimes.support import check_support
from sojourn.survival.criteria import Criterion, require_criterion
from sojourn.survival.ties import reaches

#: Names of covariates for all stages, or a list of them for each stage; None stands for the whole history.
Named: TypeAlias = Sequence[str] | Sequence[Sequence[str]] | None


def require_two_arms(method: str, data: Trajectories, instead: str) -> None:
    """Refuse a stage with more than two arms."""
    for stage in data.schema.stages:
        if len(stage.arms) > 2:
            raise InputError(
                f"{method} chooses between two arms, and stage {stage.label} has {len(stage.arms)} "
                f"({some(stage.arms)}). Use {instead}."
            )


def require_weightable(method: str, data: Trajectories, criterion: Criterion) -> None:
    """Refuse a criterion that weighting cannot reach, since nobody could stand in for the censored."""
    require_criterion(criterion)
    if criterion.tie_break is not None:
        raise InputError(
            f"{method} cannot break ties by a second criterion. Give a time or a horizon alone, "
            "or use RegimeLearner."
        )
    check_support(data, criterion)
    total, event = data.last_seen()
    longest = float(total.max())
    if not reaches(longest, criterion.end) and not np.all(event[reaches(total, longest)]):
        raise InputError(
            f"Follow-up ends at {longest:g} with patients still free of the event, so {method} cannot weight "
            f"them to {criterion.end:g}. Choose an earlier time."
        )


def against_drift(data: Trajectories, position: int) -> Floats:
    """Return weights under which the arms of an experiment's log entered at like times; otherwise 1.

    A regression on the covariates alone would credit the arm that the policy came to favour with any change
    in the hazard over time.
    """
    stage = data.stages[position]
    return 1 / np.asarray(stage.propensity) if data.adaptive else np.ones(len(stage))


def named_columns(setting: str, named: Named, data: Trajectories, history: History) -> list[Ints | None]:
    """Return, for each stage, the positions among its features of the covariates that a setting names.

    A name stands for its latest value. A single list serves every stage as far as its covariates are known.
    """
    require_choice("history", history, ("full", "current"))
    n_stages = len(data.stages)
    if named is None:
        return [None] * n_stages
    shared = all(isinstance(name, str) for name in named)
    lists = [named] * n_stages if shared else named
    if len(lists) != n_stages:
        raise InputError(f"{setting} has lists for {len(lists)} stages, but the data have {n_stages}.")
    nobody = data.take(slice(0))
    known = [_positions(nobody, stage, history) for stage in range(n_stages)]
    columns: list[Ints | None] = []
    for given, positions, stage in zip(lists, known, data.schema.stages, strict=True):
        names = [given] if isinstance(given, str) else [str(name) for name in given]
        allowed = dict.fromkeys(name for each in (known if shared else [positions]) for name in each)
        if unknown := [name for name in names if name not in allowed]:
            where = "any stage" if shared else f"stage {stage.label}"
            raise InputError(
                f"{setting} names {some(unknown)}, not known at {where}. Choose among: {some(allowed, 20)}."
            )
        columns.append(np.array([positions[name] for name in names if name in positions], np.int64))
    return columns


def _positions(data: Trajectories, stage: int, history: History) -> dict[str, int]:
    """Map each name by which a stage's feature may be called to its position."""
    own = {column.name: index for index, column in enumerate(data.features(stage, history).columns)}
    aliases: dict[str, int] = {}
    layout = data.schema.layout
    for earlier, schema in enumerate(data.schema.stages[:stage]):
        derived = {column.name: f"{column.name} at stage {schema.label}" for column in schema.covariates}
        derived[str(at_stage(layout.arm, earlier))] = f"arm at stage {schema.label}"
        length = "time elapsed" if stage == 1 else f"length of stage {schema.label}"
        derived[str(at_stage(layout.time, earlier))] = length
        aliases |= {name: own[feature] for name, feature in derived.items() if feature in own}
    return aliases | own
