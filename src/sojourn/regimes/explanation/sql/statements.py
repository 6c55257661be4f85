"""A tree as a SQL expression, or as a whole query.

An inner SELECT reads each cell once, and the CASE above it is the tree. The lines are kept in a list until
the end, since indenting the joined text would change a label that spans lines.
"""

from collections.abc import Iterable, Mapping, Sequence

from sojourn.aliases import Label
from sojourn.data.features import Covariate
from sojourn.data.questions import MISSING, Question, in_digits
from sojourn.data.schema import at_stage
from sojourn.errors import InputError, some
from sojourn.regimes.explanation.sql.dialect import UNREADABLE, ArmList, Dialect, DialectName
from sojourn.regimes.explanation.sql.sources import PreparedRow, TrialTable
from sojourn.regimes.explanation.tree import RegimeTree
from sojourn.regimes.explanation.tree_inputs import STARTED, TreeInput, history_inputs, require_tree
from sojourn.regimes.explanation.tree_search import Fork, Leaf
from sojourn.tables.labels import find_label, several


def tree_sql(
    tree: RegimeTree,
    stage: Label | None = None,
    *,
    dialect: DialectName = "postgresql",
    table: str | Sequence[str] | None = None,
    columns: Mapping[str, str | None] | None = None,
    open_arms: str | None = None,
) -> str:
    """Write a tree as SQL that gives the arm which it recommends, or NULL for a row that cannot be read.

    Parameters
    ----------
    tree : RegimeTree
        Fitted, such as ``explain(regime, data).tree``.
    stage : label, optional
        The decision. An expression needs it if there are several; a query covers them all by default.
    dialect : {"postgresql", "sqlite"}, default "postgresql"
    table : str or (schema, name), optional
        A table in the layout of the training data. The result is then a query that derives the history
        itself, and adds `recommended_stage` and `recommended_arm` to the table's columns. Without it the
        result is an expression, for a row with the columns that `tree_columns` lists.
    columns : dict, optional
        The database's name for a column, as ``{"time elapsed": "months"}``. None says that a column which
        the tree does not ask about is absent.
    open_arms : str, optional
        The column that lists each patient's open arms. By default that of the training data, if any.

    Returns
    -------
    str
    """
    require_tree(tree)
    sql, schema, renamed = Dialect(dialect), tree.schema_, dict(columns or {})
    labels = [each.label for each in schema.stages]
    stages = range(len(labels)) if stage is None else [find_label(stage, labels)]
    if -1 in stages:
        raise InputError(f"The tree has no stage {stage!r}. Choose among {some(labels, 12)}.")
    _check_names(tree, sql, renamed, as_recorded=table is not None)
    if table is None:
        if len(stages) > 1:
            raise InputError(
                f"An expression serves one decision: give stage, one of {some(labels, 12)}. "
                "Or name a table, for a query that covers them all."
            )
        row = PreparedRow(sql, schema, stages[0], renamed)
        return "\n".join(_Expression(tree, row, open_arms, schema.stages[stages[0]].arms).lines())
    if not 1 <= len(several(table)) <= 2:
        raise InputError(f"table is a name, or a schema and a name, not {table!r}.")
    every_arm = [arm for each in schema.stages for arm in each.arms]
    selects = []
    for position in stages:
        source = TrialTable(sql, schema, position, renamed)
        lines = [
            f"SELECT decision.*, {sql.result(labels[position], labels)} AS recommended_stage,",
            *_indented(_Expression(tree, source, open_arms, every_arm).lines()),
            "  AS recommended_arm",
            *source.clauses([str(part) for part in several(table)]),
        ]
        selects.append("\n".join(lines))
    return "\nUNION ALL\n".join(selects)


def _check_names(
    tree: RegimeTree, sql: Dialect, renamed: Mapping[str, str | None], as_recorded: bool
) -> None:
    """Refuse a name that the tree does not know, and two columns that the database would take for one."""
    schema = tree.schema_
    if as_recorded:
        covariates = [each.name for stage in schema.stages for each in stage.covariates]
        names = [*covariates, *(name for _, name in schema.layout.roles())]
    else:
        names = [each.name for columns in tree.columns_ for each in columns]
        names += [*filter(None, schema.layout.open_arms), *[STARTED] * (schema.layout.every is not None)]
    names = list(dict.fromkeys(names))
    if unknown := [repr(name) for name in renamed if name not in names]:
        raise InputError(f"columns names {some(unknown)}, but the tree knows {some(names, 30)}.")
    seen: dict[bytes, str] = {}
    for own in filter(None, (renamed.get(name, name) for name in names)):
        if (twin := seen.setdefault(sql.identity(own), own)) != own:
            raise InputError(f"The database cannot tell {own!r} from {twin!r}. Rename one in columns.")


class _Expression:
    """One stage's tree. Its arms get a type that suits all of `result_arms`."""

    def __init__(
        self, tree: RegimeTree, source: PreparedRow, open_arms: str | None, result_arms: Sequence[Label]
    ) -> None:
        self.sql, self.source, self.result_arms = source.sql, source, result_arms
        self.root, self.stage = tree.roots_[source.stage], tree.schema_.stages[source.stage]
        #: The items of the inner SELECT, the conditions for giving no arm, and those for each arm to be open.
        self.readings: dict[bytes, str] = {}
        self.refusals: list[str] = []
        self.openings: list[list[str]] = [[] for _ in self.stage.arms]
        self.history = history_inputs(tree, source.stage)
        self.values = {
            position: self._read_input(each)
            for position, each in enumerate(self.history)
            if each.questions or (self._is_checked(each) and source.has(each))
        }
        if name := open_arms or at_stage(tree.schema_.layout.open_arms, source.stage):
            self._read_open_arms(name)
        if tree.schema_.layout.every is not None:
            self._read_treatment_started()

    def _is_checked(self, needed: TreeInput) -> bool:
        is_derived = isinstance(self.source, TrialTable)
        return bool(needed.recorded.levels) or (is_derived and needed.role == "elapsed")

    def _read(self, name: str, value: str) -> str:
        """Add an item to the inner SELECT, and return what the tree calls it."""
        while self.sql.identity(name) in self.readings:
            name = f"_{name}"
        self.readings[self.sql.identity(name)] = f"{value} AS {self.sql.name(name)}"
        return f"patient.{self.sql.name(name)}"

    def _read_input(self, needed: TreeInput) -> str:
        value, levels = self._read(needed.name, self.source.read(needed)), needed.recorded.levels
        if needed.role == "arm":
            self.refusals.append(f"{value} IS NULL")
        self.refusals.append(
            f"abs({value}) >= {UNREADABLE}" if levels is None else f"{value} NOT IN {self.sql.among(levels)}"
        )
        return value

    def _every_arm(self) -> list[Label]:
        """Return the stage's arms, and then those that only other stages have."""
        arms = list(self.stage.arms)
        for stage in self.source.schema.stages:
            arms += [arm for arm in stage.arms if find_label(arm, arms) < 0]
        return arms

    def _read_open_arms(self, name: str) -> None:
        arm_list = ArmList(self.sql, self._every_arm())
        listed = self._read(name, arm_list.read(self.source.cell(name)))
        self.refusals.append(arm_list.is_unreadable(listed))
        for arm, conditions in enumerate(self.openings):
            conditions.append(arm_list.is_open(listed, arm))

    def _read_treatment_started(self) -> None:
        """Keep a patient who has started on their own arm, and offer the others what was started here."""
        cell, waiting_arm = self.source.cell(STARTED), self.source.schema.layout.waiting_arm
        value = self.sql.category(cell, Covariate(STARTED, tuple(self._every_arm())))
        if waiting_arm is not None:
            value = f"nullif({value}, {self.sql.text(str(waiting_arm))})"
        started = self._read(STARTED, value)
        for arm, conditions in enumerate(self.openings):
            is_own = f"{started} = {self.sql.text(str(self.stage.arms[arm]))}"
            conditions.append(is_own if arm in self.stage.closed_arms else f"({started} IS NULL OR {is_own})")

    def lines(self) -> list[str]:
        """Return the expression."""
        decision = self._node(self.root)
        if not self.readings:
            return decision
        refusals = [f"WHEN {condition} THEN NULL" for condition in self.refusals]
        if refusals:
            decision = ["CASE", *_indented([*refusals, "ELSE", *_indented(decision)]), "END"]
        *others, last = self.readings.values()
        readings = [*(f"{each}," for each in others), last]
        return ["(SELECT", *_indented(decision), "FROM (SELECT", *_indented(readings), ") AS patient)"]

    def _node(self, node: Fork | Leaf) -> list[str]:
        if isinstance(node, Leaf):
            return self._leaf(node)
        yes, no = _indented(self._node(node.yes)), _indented(self._node(node.no))
        return [f"CASE WHEN {self._condition(node.question)} THEN", *yes, "ELSE", *no, "END"]

    def _leaf(self, leaf: Leaf) -> list[str]:
        results = [self.sql.result(arm, self.result_arms) for arm in self.stage.arms]
        if not any(self.openings):
            return [results[leaf.arms[0]]]
        ranked = leaf.arms + leaf.others
        offers = [f"WHEN {' AND '.join(self.openings[arm])} THEN {results[arm]}" for arm in ranked]
        return ["CASE", *_indented(offers), "END"]

    def _condition(self, question: Question) -> str:
        """Return a question. A comparison with NULL is not true, so a missing value fails it here too."""
        value, levels = self.values[question.column], self.history[question.column].recorded.levels
        if question.kind == "known":
            return f"{value} IS NOT NULL"
        if question.kind != "among":
            return f"{value} {'<=' if question.kind == 'at most' else '>'} {in_digits(question.cut)}"
        listed = [(levels or ())[code] for code in question.codes if code != MISSING]
        conditions = [f"{value} IN {self.sql.among(listed)}"] if listed else []
        return " OR ".join(conditions + [f"{value} IS NULL"] * (MISSING in question.codes))


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
