"""The gain from a first arm within subgroups that the user names."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Label
from sojourn.data.questions import in_digits, says_yes_or_no
from sojourn.errors import InputError, some
from sojourn.regimes.evaluation.decisions.first_decision import FirstDecision
from sojourn.regimes.evaluation.decisions.joint import equality
from sojourn.regimes.evaluation.estimates import Estimate, Precision
from sojourn.regimes.rules import history_frame
from sojourn.tables.labels import find_label, natural_order, several

#: Cut points, a function of the history, or None for the column's own values.
Division: TypeAlias = Sequence[float] | float | Callable[[pd.DataFrame], Any] | None
Subgroups: TypeAlias = str | Sequence[str] | Mapping[str, Division]
#: A number with more distinct values than this is cut at its median.
MOST_VALUES = 5
MOST_SUBGROUPS = 50


def subgroup_gains(
    first: FirstDecision, by: Subgroups, arm: Label | None, versus: Label | None, column: int, level: float
) -> pd.DataFrame:
    """Return `Evaluation.subgroups`."""
    history = history_frame(first.data, 0)
    named = by if isinstance(by, Mapping) else dict.fromkeys(several(by))
    divisions = [("", {"everybody": np.ones(len(history), bool)})]
    divisions += [(name, _divide(first, history, name, how)) for name, how in named.items()]
    tables = []
    for pair in first.comparisons(arm, versus):
        for name, subgroups in divisions:
            table = _compare(first, subgroups, pair, column, level).reset_index()
            labels = {"arm": first.arms[pair[0]], "versus": first.arms[pair[1]], "by": name}
            tables.append(table.assign(**labels)[[*labels, *table.columns]])
    frame = pd.concat(tables, ignore_index=True)
    frame.attrs = {"measure": first.scales[column].words, "level": level}
    return frame


def _compare(
    first: FirstDecision, subgroups: Mapping[str, Bools], pair: tuple[int, int], column: int, level: float
) -> pd.DataFrame:
    """Estimate the gain in each of some subgroups that do not overlap, and test that it is the same."""
    members = np.column_stack(list(subgroups.values())) & first.comparable(pair)[:, None]
    index, scale = pd.Index(list(subgroups), name="subgroup"), first.scales[column]
    table = pd.DataFrame(np.nan, index, ["estimate", "se", "lower", "upper", "p_value"])
    table.insert(0, "patients", members.sum(axis=0))
    enough = np.array([first.can_compare(rows, pair) for rows in members.T])
    if not enough.any():
        return table
    members = members[:, enough]
    scores = (first.within(1.0 * members, first.gains(split, pair, column)) for split in first.splits)
    estimate = Estimate.of_repeats([first.mean_of(each) for each in scores])

    # Each subgroup's own mean costs it one of its units, rather than one of the study's.
    n_units, n_all = np.array([first.sampling[rows].n_units for rows in members.T]), first.sampling.n_units
    parts = estimate.error_parts() * np.sqrt(n_units / (n_units - 1) * (n_all - 1) / n_all)
    if np.isfinite(scale.ceiling):
        # However alike the outcomes so far, one more event in the smaller arm could move the gain this far.
        smaller = np.min([members[first.data.stages[0].arm == arm].sum(axis=0) for arm in pair], axis=0)
        lacking = np.maximum((scale.ceiling / smaller) ** 2 - np.sum(parts**2, axis=(0, 1)), 0)
        in_units = first.sampling.by_unit(1.0 * members) > 0
        floor = in_units * np.sqrt(lacking / n_units)
        parts = np.concatenate([parts, floor[:, None] * np.eye(len(lacking))[lacking > 0]], axis=1)
    errors, freedom = Precision.of_parts(parts)
    precision = Precision(errors, np.minimum(freedom, n_units - 1))
    limits = precision.table(estimate.values, index[enough], scale, level, signed=True)
    table.loc[enough, limits.columns] = limits.to_numpy()
    if enough.sum() > 1:
        table["p_value"] = equality(estimate.values, parts).p_value
    return table


def _divide(first: FirstDecision, history: pd.DataFrame, name: str, how: Division) -> dict[str, Bools]:
    """Mark the members of each subgroup, by its name. Those whose value is missing make one more."""
    if callable(how):
        values = _apply(how, history, name)
    elif (position := find_label(name, list(history.columns))) >= 0:
        values = history.iloc[:, position]
    else:
        raise InputError(
            f"A subgroup needs a covariate that is known at the first decision, and {name!r} is not among "
            f"them: {some(history.columns, 30) or 'there are none'}. Add it to covariates."
        )
    numeric = [each.name for each in first.data.features(0).columns if each.levels is None]
    if not callable(how) and values.name in numeric:
        subgroups = _of_numbers(values.to_numpy(np.float64), name, how)
    elif how is not None and not callable(how):
        raise InputError(f"{name!r} holds categories, so it cannot be cut at {how!r}. Name it alone.")
    else:
        codes, labels = pd.factorize(values, sort=True)
        if len(labels) > MOST_SUBGROUPS:
            raise InputError(f"{name!r} makes {len(labels):,} subgroups, and {MOST_SUBGROUPS} is the most.")
        order = list(range(len(labels)))
        if not isinstance(values.dtype, pd.CategoricalDtype) and all(isinstance(x, str) for x in labels):
            order.sort(key=lambda code: natural_order(labels[code]))
        subgroups = {str(labels[code]): codes == code for code in order}
    if (missing := values.isna().to_numpy()).any():
        subgroups["(missing)" if "missing" in subgroups else "missing"] = missing
    return subgroups


def _apply(rule: Callable[[pd.DataFrame], Any], history: pd.DataFrame, name: str) -> pd.Series:
    try:
        answer = rule(history.copy())
    except (KeyError, AttributeError) as error:
        raise InputError(
            f"The function for {name!r} failed with {error!r}. The history has the columns "
            f"{some(history.columns, 30)}."
        ) from error
    if np.shape(answer) != (len(history),):
        raise InputError(
            f"The function for {name!r} must return a label for each of the {len(history)} rows."
        )
    if isinstance(answer, pd.Series) and not answer.index.equals(pd.RangeIndex(len(history))):
        if not answer.index.isin(history.index).all():
            raise InputError(f"The function for {name!r} must return a series with the history's index.")
        answer = answer.reindex(history.index)  # it may have sorted its rows
    return pd.Series(answer)


def _of_numbers(values: Floats, name: str, how: object) -> dict[str, Bools]:
    distinct = np.unique(values[~np.isnan(values)])
    if how is None and says_yes_or_no(values):
        return {"no (0)": values == 0, "yes (1)": values == 1}
    if how is None and len(distinct) <= MOST_VALUES:
        return {in_digits(value): values == value for value in distinct}
    if how is None:
        how = min(np.nanquantile(values, 0.5, method="lower"), distinct[-2])
    cuts = several(how)
    if not 0 < len(cuts) < MOST_SUBGROUPS or not all(
        isinstance(x, Real) and np.isfinite(float(x)) for x in cuts
    ):
        raise InputError(
            f"Give {name!r} from 1 to {MOST_SUBGROUPS - 1} cut points, as [50, 65], not {how!r}."
        )
    subgroups = {}
    for low, high in pairwise([-np.inf, *sorted(set(map(float, cuts))), np.inf]):
        bounds = (("above", low), ("at most", high))
        words = " and ".join(f"{side} {in_digits(cut)}" for side, cut in bounds if np.isfinite(cut))
        subgroups[words] = (values > low) & (values <= high)
    return subgroups
