"""A rule tree as a page to print: numbered questions, each of which says where every answer leads."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike

from sojourn.data.questions import MISSING, Question, in_digits
from sojourn.errors import InputError, some
from sojourn.regimes.explanation.tree import RegimeTree
from sojourn.regimes.explanation.tree_inputs import (
    TreeInput,
    forks,
    history_inputs,
    meaning,
    needed_inputs,
    require_tree,
)
from sojourn.regimes.explanation.tree_search import Fork, Leaf
from sojourn.reports.pages import templates
from sojourn.storage.atomic import replacing
from sojourn.tables.labels import arm_in_words


@dataclass(frozen=True)
class Next:
    """Where an answer leads: to the question with this number, or to arms in order of preference."""

    question: int | None = None
    arms: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """A question, which reads "Is `subject` `relation` one of `values`?", and where its answers lead."""

    subject: str
    relation: str
    values: tuple[str, ...]
    yes: Next
    no: Next
    #: None for what is never missing, such as an earlier arm.
    unrecorded: Next | None


def write_tree_page(
    tree: RegimeTree,
    path: str | PathLike[str],
    *,
    title: str = "Treatment rule",
    labels: Mapping[str, str] | None = None,
    time_unit: str | None = None,
) -> None:
    """Write a tree as one HTML page that prints on A4, needs no network and runs no script.

    Parameters
    ----------
    tree : RegimeTree
        Fitted, such as ``explain(regime, data).tree``.
    path : str or path
    title : str, default "Treatment rule"
    labels : dict, optional
        What to call covariates, as ``{"wbc": "white cell count (10⁹/l)"}``.
    time_unit : str, optional
        The study's, such as "months".
    """
    require_tree(tree)
    schema, labels = tree.schema_, dict(labels or {})
    covariates = dict.fromkeys(each.name for stage in schema.stages for each in stage.covariates)
    if unknown := [repr(name) for name in labels if name not in covariates]:
        raise InputError(f"labels names {some(unknown)}, but the covariates are {some(covariates, 30)}.")
    stages = [_StagePage(tree, position, labels, time_unit) for position in range(len(schema.stages))]
    template = templates().get_template("tree.html")
    page = template.render(title=title, stages=stages, tree=tree, time_unit=time_unit)
    with replacing(path) as file:
        file.write(page.encode())


class _StagePage:
    def __init__(
        self, tree: RegimeTree, position: int, labels: dict[str, str], time_unit: str | None
    ) -> None:
        self.schema, self.position, self.labels, self.time_unit = tree.schema_, position, labels, time_unit
        self.stage, root = tree.schema_.stages[position], tree.roots_[position]
        self.forks, history = list(forks(root)), history_inputs(tree, position)
        self.start = self._next(root)
        self.is_unfounded = isinstance(root, Leaf) and not root.share
        self.steps = [self._step(fork, history[fork.question.column]) for fork in self.forks]
        self.inputs = [
            (self._subject(each), meaning(each, self.schema, self._label(each), time_unit), each)
            for each in needed_inputs(tree, position)
        ]

    def _label(self, needed: TreeInput) -> str | None:
        return self.labels.get(needed.recorded.name) if needed.role == "covariate" else None

    def _subject(self, needed: TreeInput) -> str:
        if needed.role != "covariate":
            is_time = needed.role != "arm" and self.time_unit
            return f"{needed.name} ({self.time_unit})" if is_time else needed.name
        if (label := self._label(needed)) is None:
            return needed.name
        then = self.schema.stages[needed.stage]
        return label if needed.stage == self.position else f"{label} at stage {then.label}"

    def _next(self, node: Fork | Leaf) -> Next:
        if isinstance(node, Fork):
            return Next(question=1 + [id(fork) for fork in self.forks].index(id(node)))
        offered = [arm for arm in node.arms + node.others if arm not in self.stage.closed_arms]
        return Next(arms=tuple(arm_in_words(self.stage.arms[arm]) for arm in offered))

    def _step(self, fork: Fork, asked: TreeInput) -> Step:
        question, yes, no = fork.question, self._next(fork.yes), self._next(fork.no)
        unrecorded = yes if question.kind == "among" and MISSING in question.codes else no
        # Ask these the positive way round, so that nobody has to answer yes to a no.
        if (question.is_yes_or_no and question.kind == "at most") or question.codes == (MISSING,):
            yes, no = no, yes
        relation, values = _relation(question, asked)
        may_lack = asked.role == "covariate"
        return Step(self._subject(asked), relation, values, yes, no, unrecorded if may_lack else None)


def _relation(question: Question, asked: TreeInput) -> tuple[str, tuple[str, ...]]:
    if question.kind == "known" or question.codes == (MISSING,):
        return "recorded", ()
    if question.is_yes_or_no:
        return "", ("yes (1)",)
    if question.kind != "among":
        return question.kind, (in_digits(question.cut),)
    return "", tuple(str((asked.recorded.levels or ())[code]) for code in question.codes if code != MISSING)
