"""Giving one study's stages the codes of another's, so that a regime fitted there can be applied here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sojourn.aliases import Floats, Ints, Label
from sojourn.data.covariates import declared_missing
from sojourn.data.features import Covariate
from sojourn.data.stages import Stage, StageSchema
from sojourn.errors import InputError, some
from sojourn.tables.labels import codes_of, find_labels, match_labels


def recode_stage(stage: Stage, own: StageSchema, other: StageSchema) -> Stage:
    """Return a stage's rows with the other schema's arms and covariates."""
    where = f"at stage {other.label}"
    arm = _recode(stage.arm, own.arms, other.arms, f"The arms {where}")
    arm_here = np.array(match_labels(other.arms, own.arms))
    # An arm that nobody was given here is still open to those who had no restriction.
    open_arms = np.where(
        arm_here >= 0, stage.open_arms[:, arm_here], stage.open_arms.all(axis=1, keepdims=True)
    )
    positions = find_labels(
        [column.name for column in other.covariates], [column.name for column in own.covariates]
    )
    values = np.empty((len(stage), len(other.covariates)))
    for at, (column, position) in enumerate(zip(other.covariates, positions, strict=True)):
        if position < 0:
            raise InputError(f"The regime needs the covariate {column.name!r} {where}. Add it to covariates.")
        values[:, at] = _recode_covariate(stage.covariates[:, position], own.covariates[position], column)
    return replace(stage, covariates=values, arm=arm, open_arms=open_arms)


def _recode_covariate(values: Floats, own: Covariate, other: Covariate) -> Floats:
    if own.levels is None:
        values = np.where(declared_missing(values, other), np.nan, values)
    if own.levels == other.levels:
        return values
    missing = np.isnan(values)
    codes, levels = np.where(missing, 0, values), own.levels
    if levels is None:
        numbers, codes[~missing] = np.unique(values[~missing], return_inverse=True)
        levels = tuple(numbers.tolist())
    known = np.where(missing, -1, codes).astype(np.int64)
    if other.levels is not None:
        return np.where(missing, np.nan, _recode(known, levels, other.levels, f"The values of {own.name!r}"))
    try:
        return np.array([*(codes_of(levels) or levels), np.nan], float)[known]
    except ValueError:
        raise InputError(
            f"The regime takes {own.name!r} as a number, but here it holds {some(levels)}."
        ) from None


def _recode(codes: Ints, own: Sequence[Label], other: Sequence[Label], what: str) -> Ints:
    recoded: Ints = np.array([*match_labels(own, other), -1])[codes]
    if len(unseen := np.unique(codes[(recoded < 0) & (codes >= 0)])):
        raise InputError(
            f"{what} include {some(own[code] for code in unseen)}, which the regime has never seen. "
            f"It knows {some(other, 12)}: use these labels, or leave those patients out."
        )
    return recoded
