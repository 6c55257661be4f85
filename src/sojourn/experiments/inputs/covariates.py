"""A person's covariates and open arms, from a call or from a table, as the JSON that the log stores."""

import json
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite

import numpy as np
import pandas as pd

from sojourn.data.covariates import learn_covariate
from sojourn.data.open_arms import read_open_arms
from sojourn.errors import InputError, some
from sojourn.experiments.inputs.names import require_storable
from sojourn.experiments.log.state import ExperimentState
from sojourn.tables import numerals
from sojourn.tables.columns import Column
from sojourn.tables.labels import find_label, label_key, several, spelling
from sojourn.tables.reader import Sheet

_encode = json.JSONEncoder(separators=(",", ":")).encode


def arm_code(state: ExperimentState, arm: object) -> int:
    """Return the code of an arm that the experiment has."""
    code = find_label(arm, state.arms)
    if code < 0:
        raise InputError(f"There is no arm {arm!r}. The arms are {some(state.arms, 12)}.")
    return code


def open_arms_of(state: ExperimentState, arms: object) -> str | None:
    """Code one person's open arms; None stands for all."""
    return None if arms is None else _offer(state, (arm_code(state, arm) for arm in several(arms)))


def open_arms_in(state: ExperimentState, column: Column) -> list[str | None]:
    """Code a column of open arms."""
    patterns, which = np.unique(read_open_arms(column, state.arms, ()), axis=0, return_inverse=True)
    offers = [_offer(state, np.flatnonzero(pattern).tolist()) for pattern in patterns]
    return [offers[each] for each in which.tolist()]


def _offer(state: ExperimentState, codes: Iterable[int]) -> str | None:
    distinct = sorted(set(codes))
    if len(distinct) == len(state.arms):
        return None
    state.settings.policy.check_closed_arms()
    return _encode(distinct)


def covariates_of(state: ExperimentState, values: object, numeric: list[bool | None]) -> str | None:
    """Code one person's covariates, of which those left out are missing, and note new kinds in `numeric`."""
    names = state.settings.covariates
    if values is None and not names:
        return None
    if not isinstance(values, Mapping):
        raise InputError(f"covariates must give a value, or None, by name. {_known(names)}")
    if unknown := [name for name in values if name not in names]:
        raise InputError(f"There is no covariate {some(map(repr, unknown))}. {_known(names)}")
    coded = [_value(name, values.get(name), known) for name, known in zip(names, numeric, strict=True)]
    for position, value in enumerate(coded):
        if value is not None:
            numeric[position] = isinstance(value, float)
    return _encode(coded) if names else None


def _known(names: Sequence[str]) -> str:
    return f"This experiment has {some(names, 12) or 'none'}."


def _value(name: str, value: object, numeric: bool | None) -> float | str | None:
    if isinstance(value, float) and numeric and isfinite(value):
        return float(value)
    if value is None or value is pd.NA or spelling(value).lower() in numerals.MISSING:
        return None
    key = label_key(value)
    if numeric is not False:
        if not numerals.is_number(key):
            if numeric and numerals.is_missing(key):
                return None
            if numeric or isinstance(value, float):
                raise InputError(f"The covariate {name!r} holds numbers, so it cannot be {value!r}.")
        elif "," not in key and isfinite(number := numerals.read_number(key, ".")):
            return float(number)
        else:
            raise InputError(f"The covariate {name!r} is {value!r}. Write a finite number, without a comma.")
    return _category(name, key)


def _category(name: str, value: object) -> str:
    text = " ".join(spelling(value).split())  # a spreadsheet's cell may hold several lines
    require_storable([text], f"A category of {name!r}")
    return text


def covariates_in(state: ExperimentState, sheet: Sheet) -> list[str] | None:
    """Code the covariates of a table, which has a column for each."""
    columns: list[list[float | str | None]] = []
    for name, numeric in zip(state.settings.covariates, state.numeric, strict=True):
        if numeric:
            levels, values = None, sheet[name].numbers()
        else:
            covariate, values = learn_covariate(name, sheet[name], categorical=numeric is False)
            levels = (
                None if covariate.levels is None else [_category(name, each) for each in covariate.levels]
            )
        columns.append([None if x != x else x if levels is None else levels[int(x)] for x in values.tolist()])
    return list(map(_encode, zip(*columns, strict=True))) if columns else None
