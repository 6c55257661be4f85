"""What has to be known about a patient to follow a tree, and where it comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import pandas as pd

from sojourn.data.features import Covariate
from sojourn.data.questions import Question
from sojourn.data.schema import Schema, at_stage
from sojourn.errors import InputError
from sojourn.regimes.explanation.tree import RegimeTree
from sojourn.regimes.explanation.tree_search import Fork, Leaf

Role: TypeAlias = Literal["covariate", "arm", "length", "elapsed"]

#: With decisions at a regular interval, the column that says which treatment a patient has started.
STARTED = "treatment started"


@dataclass(frozen=True)
class TreeInput:
    """One column of a stage's history.

    Attributes
    ----------
    name : str
        As the tree prints it.
    role : {"covariate", "arm", "length", "elapsed"}
    stage : int
        At which it was recorded, counted from 0.
    recorded : Covariate
        The column as that stage read it.
    questions : tuple of Question
        Those that the tree asks about it.
    """

    name: str
    role: Role
    stage: int
    recorded: Covariate
    questions: tuple[Question, ...]

    @property
    def is_yes_or_no(self) -> bool:
        """Whether it is a number that was only ever 0 or 1."""
        return any(question.is_yes_or_no for question in self.questions)


def forks(node: Fork | Leaf) -> Iterator[Fork]:
    """Yield a tree's forks, each before those below it."""
    if isinstance(node, Fork):
        yield node
        yield from forks(node.yes)
        yield from forks(node.no)


def require_tree(tree: object) -> None:
    """Refuse anything but a fitted tree."""
    if not isinstance(tree, RegimeTree):
        raise InputError(
            f"This takes a regime's tree, not a {type(tree).__name__}. Make one with "
            "explain(regime, data).tree, or with sojourn explain --out tree.sojourn."
        )
    tree.require_fitted()


def history_inputs(tree: RegimeTree, stage: int) -> list[TreeInput]:
    """Return every column of a stage's history, in the order in which its questions count them."""
    questions = [fork.question for fork in forks(tree.roots_[stage])]
    origins = zip(tree.columns_[stage], _origins(tree.schema_, stage), strict=True)
    return [
        TreeInput(column.name, *origin, tuple(each for each in questions if each.column == position))
        for position, (column, origin) in enumerate(origins)
    ]


def needed_inputs(tree: RegimeTree, stage: int) -> list[TreeInput]:
    """Return the columns that are asked about, and the stage's categories, whose new levels are refused."""
    return [
        each
        for each in history_inputs(tree, stage)
        if each.questions or (each.stage == stage and each.recorded.levels)
    ]


def _origins(schema: Schema, stage: int) -> Iterator[tuple[Role, int, Covariate]]:
    """Say where each column of `data.history.known_at` comes from."""
    is_timed = not any(schema.layout.reward)
    for covariate in schema.stages[stage].covariates:
        yield "covariate", stage, covariate
    if stage and is_timed:
        yield "elapsed", stage, Covariate("time elapsed")
    for earlier, then in enumerate(schema.stages[:stage]):
        for covariate in then.covariates:
            if covariate.name not in schema.stages[earlier + 1].repeated:
                yield "covariate", earlier, covariate
        yield "arm", earlier, Covariate("arm", then.arms)
        if stage > 1 and is_timed and schema.layout.every is None:
            yield "length", earlier, Covariate("length")


def meaning(needed: TreeInput, schema: Schema, label: str | None = None, time_unit: str | None = None) -> str:
    """Explain a column to somebody who has to fill it in."""
    then, name = schema.stages[needed.stage], label or needed.recorded.name
    unit = time_unit or "the study's unit of time"
    if needed.role == "arm":
        return f"The arm that the patient received at stage {then.label}"
    if needed.role == "length":
        return f"The time from the decision at stage {then.label} to the next decision, in {unit}"
    if needed.role == "elapsed" and schema.layout.every is not None:
        return f"The time of this decision since the first, which is {needed.stage * schema.layout.every:g}"
    if needed.role == "elapsed":
        return f"The time from the first decision to this one, in {unit}"
    if needed.recorded.name in then.repeated:
        return f"The value of {name}, which is the same as at stage {schema.stages[needed.stage - 1].label}"
    return f"The value of {name} as it was known at the decision of stage {then.label}"


def _values(needed: TreeInput) -> str:
    if needed.recorded.levels:
        return ", ".join(map(str, needed.recorded.levels))
    return "0 for no, 1 for yes" if needed.is_yes_or_no else "a number"


def tree_columns(tree: RegimeTree) -> pd.DataFrame:
    """List the columns that a tree's SQL expression reads at each stage.

    Parameters
    ----------
    tree : RegimeTree
        Fitted, such as ``explain(regime, data).tree``.

    Returns
    -------
    pandas.DataFrame
        A row per `stage` and `column`, with its `meaning`, its `values`, and whether it is `asked`. A column
        that is not asked about is only checked for a category that the training data did not have.
    """
    require_tree(tree)
    schema, rows = tree.schema_, []
    for position, stage in enumerate(schema.stages):
        arms = ", ".join(map(str, stage.arms))
        for each in needed_inputs(tree, position):
            rows.append((stage.label, each.name, meaning(each, schema), _values(each), bool(each.questions)))
        if (name := at_stage(schema.layout.open_arms, position)) is not None:
            rows.append((stage.label, name, "The open arms, with | between them; empty for all", arms, True))
        if schema.layout.every is not None:
            rows.append((stage.label, STARTED, "The treatment started so far; empty for none", arms, True))
    return pd.DataFrame(rows, columns=["stage", "column", "meaning", "values", "asked"])
