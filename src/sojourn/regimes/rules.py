"""Regimes that the user states and nothing learns: a written rule, or the same arms for everyone."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Ints, Label
from sojourn.data.stages import StageSchema
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some
from sojourn.regimes.choice import Choice
from sojourn.regimes.regime import Regime
from sojourn.regimes.unhandled import EVERYTHING
from sojourn.tables.labels import CodedLabel, codes_of, comparable, find_label, several

StageRule: TypeAlias = Callable[[pd.DataFrame], Any] | Label
#: A stage's arm for everybody, arms of which the first that is open is given, or the arm for each open set.
FixedArm: TypeAlias = Label | Sequence[Label] | Mapping[Any, Label]


def distinct_sets(open_arms: Bools) -> tuple[Bools, Ints]:
    """Return the distinct rows of a matrix of open arms, and each row's place among them."""
    packed = np.packbits(~open_arms, axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, first, set_of = np.unique(keys, return_index=True, return_inverse=True)
    return open_arms[first], set_of


def open_arm(wanted: Ints | int, open_arms: Bools, fallback: Sequence[int] = ()) -> Ints:
    """Give each row the arm wanted if it is open, or else the first open one of `fallback`, then of all."""
    order = np.array([*fallback, *range(open_arms.shape[1])])
    is_open = open_arms[np.arange(len(open_arms)), wanted]
    return np.where(is_open, wanted, order[open_arms[:, order].argmax(axis=1)])


def fixed_arm(entry: FixedArm, schema: StageSchema, open_arms: Bools, fallback: Sequence[int] = ()) -> Ints:
    """Give each row the arm that a fixed regime's entry for the stage picks from those open to it."""
    preferred = _arm_codes(list(entry.values()) if isinstance(entry, Mapping) else entry, schema)
    if not preferred:
        raise InputError(
            f"The regime gives no arm at stage {schema.label}. Choose among {some(schema.arms, 12)}."
        )
    arm = open_arm(preferred[0], open_arms, [*preferred, *fallback])
    for key, code in zip(entry, preferred, strict=True) if isinstance(entry, Mapping) else ():
        members = _arm_codes(key, schema)
        if code not in members:
            raise InputError(
                f"At stage {schema.label}, arm {schema.arms[code]} is not among the open arms {key!r}."
            )
        arm[(open_arms == np.isin(np.arange(len(schema.arms)), members)).all(axis=1)] = code
    return arm


class _LabelledSeries(pd.Series):
    """A column whose `isin` compares as == does. That of pandas hashes, and would miss a label's code."""

    def isin(self, values: Any) -> Any:
        wanted = list(values)
        return super().isin(
            [*wanted, *(x for x in self.unique() if isinstance(x, CodedLabel) and x in wanted)]
        )


class _LabelledFrame(pd.DataFrame):
    _constructor_sliced = _LabelledSeries


def history_frame(data: Trajectories, stage: int) -> pd.DataFrame:
    """Return what was known at a stage's decision, in the user's names and labels, indexed by id."""
    features, ids = data.features(stage), pd.Index(data.ids[data.stages[stage].patients], name="id")
    columns: dict[str, Any] = {}
    for column, values in zip(features.columns, features.values.T, strict=True):
        columns[column.name] = values
        if column.levels is not None:
            levels = [*comparable(column.levels), *[None] * int(np.isnan(values).any())]
            # As objects, since pandas would make plain text of value labels.
            labels = pd.Series(levels, dtype=object if codes_of(column.levels) else None)
            columns[column.name] = labels.iloc[np.nan_to_num(values, nan=-1).astype(np.int64)].set_axis(ids)
    frame = _LabelledFrame(columns, ids)
    frame.attrs["stage"] = data.schema.stages[stage].label
    return frame


class StatedRegime(Regime):
    """A regime that takes only names and labels from the data, and so may be evaluated on any patients."""

    fallback: Label | Sequence[Label] | None

    def _handled(self) -> tuple[str, ...]:
        return EVERYTHING

    def _cover(self, data: Trajectories) -> tuple[()]:
        return ()

    @abstractmethod
    def _rules(self) -> Sequence[Any]:
        """Return one rule for all stages, or one for each."""

    def _learn(self, data: Trajectories) -> None:
        n_rules, n_stages = len(self._rules()), len(data.stages)
        if n_rules not in (1, n_stages):
            raise InputError(
                f"The data have {n_stages} stage(s), so give one entry for each or one for all, not "
                f"{n_rules}."
            )
        arms = data.schema.every_arm()
        if unknown := [label for label in several(self.fallback) if find_label(label, arms) < 0]:
            raise InputError(f"fallback names {some(unknown)}, but the arms are {some(arms, 12)}.")
        for stage, schema in enumerate(data.schema.stages):
            if not callable(rule := self._rule_at(stage)):
                fixed_arm(rule, schema, data.stages[stage].open_arms[:0])

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        rule, schema, open_arms = (
            self._rule_at(stage),
            data.schema.stages[stage],
            data.stages[stage].open_arms,
        )
        fallback = [code for label in several(self.fallback) if (code := find_label(label, schema.arms)) >= 0]
        if callable(rule):
            arm = open_arm(_apply(rule, history_frame(data, stage), schema), open_arms, fallback)
        else:
            arm = fixed_arm(rule, schema, open_arms, fallback)
        return Choice.without_values(arm, open_arms)

    def _rule_at(self, stage: int) -> Any:
        rules = self._rules()
        return rules[stage % len(rules)]


class FixedRegime(StatedRegime):
    """Give everyone the same arm at each stage.

    Parameters
    ----------
    arms : label or list
        One arm for all stages, or one for each. Where open arms differ between patients, a stage may have a
        list, whose first open arm is given, as in ``["A", ["M2", "S2"]]`` or ``["A", "M2|S2"]``; or a dict
        with the arm for each set of open arms, as in ``{"A|B": "A", "A|B|C": "B"}``.
    fallback : label or list of labels, optional
        Arms to try in turn where that arm is not open. After them comes the first open arm in sorted order.
    """

    def __init__(
        self, arms: FixedArm | Sequence[FixedArm], fallback: Label | Sequence[Label] | None = None
    ) -> None:
        self.arms = arms
        self.fallback = fallback

    def _rules(self) -> Sequence[Any]:
        return [self.arms] if isinstance(self.arms, Mapping) else several(self.arms)


class Rule(StatedRegime):
    """A rule written as a function of each stage's history.

    Parameters
    ----------
    rules : callable, or a list with a callable or an arm for each stage
        A callable takes a frame with a row per entrant and returns an arm for each row, or one for all. The
        frame holds the stage's covariates and, after the first stage, `time elapsed`, `arm at stage 1`,
        earlier covariates that have since changed, as `marker at stage 1`, and so on. ``attrs["stage"]`` is
        the stage's label. Where the arms are 0 and 1, true and false stand for 1 and 0. A file's value
        label also answers to its code.
    fallback : label or list of labels, optional
        Arms to try in turn where the rule's arm is not open. After them comes the first open arm in sorted
        order.

    Notes
    -----
    An evaluation is honest only if the rule was written without looking at the outcomes that it is judged on.
    """

    def __init__(
        self, rules: StageRule | Sequence[StageRule], fallback: Label | Sequence[Label] | None = None
    ) -> None:
        self.rules = rules
        self.fallback = fallback

    def _rules(self) -> Sequence[Any]:
        return several(self.rules)

    def save(self, path: str | PathLike[str]) -> None:
        """Refuse, since a saved regime never holds code."""
        raise InputError(
            "A Rule is Python code, which a saved regime never holds. Keep it in your own script."
        )


def _arm_code(label: Any, schema: StageSchema) -> int:
    code = find_label(label, schema.arms)
    if code < 0:
        raise InputError(
            f"The regime gives arm {label} at stage {schema.label}, which nobody received there. "
            f"Choose among {some(schema.arms, 12)}."
        )
    return code


def _arm_codes(labels: Any, schema: StageSchema) -> list[int]:
    """Read an arm, or several: in a list, or as "A|B" in the way of the column of open arms."""
    if isinstance(labels, str) and find_label(labels, schema.arms) < 0:
        labels = [part.strip() for part in labels.split("|")]
    return [_arm_code(label, schema) for label in several(labels)]


def _apply(rule: Callable[[pd.DataFrame], Any], history: pd.DataFrame, schema: StageSchema) -> Ints:
    ids, names = history.index, list(history.columns)
    try:
        answer = rule(history)
    except (KeyError, AttributeError) as error:
        raise InputError(
            f"The rule failed at stage {schema.label} with {error!r}. The history there has the columns "
            f"{some(names, 30)}."
        ) from error
    if (
        isinstance(answer, pd.Series)
        and len(answer) == len(ids)
        and ids.is_unique
        and not answer.index.equals(pd.RangeIndex(len(ids)))
    ):
        answer = answer.reindex(ids)  # the rule may have sorted its rows
    labels = np.asarray(answer)
    if labels.shape not in ((), (len(ids),)):
        raise InputError(
            f"At stage {schema.label} the rule must return one arm, or one for each of the {len(ids)} rows, "
            f"not an array of shape {labels.shape}."
        )
    codes, distinct = pd.factorize(np.broadcast_to(labels, len(ids)))
    if (codes < 0).any():
        raise InputError(
            f"At stage {schema.label} the rule gives no arm to patients {some(ids[codes < 0])}; give each "
            "one."
        )
    return np.array([_arm_code(label, schema) for label in distinct], np.int64)[codes]
