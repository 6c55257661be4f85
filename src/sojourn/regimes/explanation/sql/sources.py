"""Where the SQL finds each column of a history: in a prepared row, or in a table laid out as the trial's."""

from collections.abc import Mapping, Sequence

from sojourn.data.features import Covariate
from sojourn.data.schema import Schema, at_stage
from sojourn.errors import InputError
from sojourn.regimes.explanation.sql.dialect import UNREADABLE, Dialect
from sojourn.regimes.explanation.tree_inputs import TreeInput


class PreparedRow:
    """A row that holds each column under the name by which the tree knows it, unless it is `renamed`."""

    def __init__(self, sql: Dialect, schema: Schema, stage: int, renamed: Mapping[str, str | None]) -> None:
        self.sql, self.schema, self.stage, self.renamed = sql, schema, stage, renamed

    def cell(self, name: str | None) -> str:
        """Return a column of the row that awaits the decision."""
        own = self.renamed.get(name or "", name)
        if not own:
            raise InputError(f"The tree needs {name!r}, so columns cannot leave it out.")
        return self.sql.name(own)

    def has(self, needed: TreeInput) -> bool:
        """Say whether a column that is only checked is there to be checked."""
        return needed.stage == self.stage and bool(self.renamed.get(needed.name, needed.name))

    def read(self, needed: TreeInput) -> str:
        """Return the value of a column of the history."""
        cell = self.cell(needed.name)
        return (
            self._read_time(cell)
            if needed.role in ("length", "elapsed")
            else self._read(cell, needed.recorded)
        )

    def _read(self, cell: str, covariate: Covariate) -> str:
        if covariate.levels is None:
            return self.sql.number(cell, covariate.missing_ranges)
        return self.sql.category(cell, covariate)

    def _read_time(self, cell: str) -> str:
        number = self.sql.number(cell)
        return f"CASE WHEN {number} >= 0 THEN {number} ELSE {UNREADABLE} END"


class TrialTable(PreparedRow):
    """A table in the layout of the training data, from which the history is derived."""

    def __init__(self, sql: Dialect, schema: Schema, stage: int, renamed: Mapping[str, str | None]) -> None:
        super().__init__(sql, schema, stage, renamed)
        layout = schema.layout
        is_linked = layout.wide or (layout.id is not None and layout.stage is not None)
        has_lengths = any(layout.time) or any(layout.reward)
        is_plain = len(schema.stages) == 1 or (is_linked and has_lengths)
        if layout.every is not None or layout.measured_at is not None or not is_plain:
            raise InputError(
                "The SQL cannot derive a history from measurements, every, or start and stop. Leave out "
                "table, and give each stage's expression the columns that tree_columns lists."
            )

    def cell(self, name: str | None, stage: int | None = None) -> str:
        """Return a column of a stage's row; by default, of the row that awaits the decision."""
        return f"{self._row(self.stage if stage is None else stage)}.{super().cell(name)}"

    def _row(self, stage: int) -> str:
        return "decision" if self.schema.layout.wide or stage == self.stage else f"stage_{stage + 1}"

    def has(self, needed: TreeInput) -> bool:
        """Say whether a column that is only checked is there to be checked."""
        return needed.role != "covariate" or bool(self.renamed.get(needed.recorded.name, True))

    def read(self, needed: TreeInput) -> str:
        """Return the value of a column of the history."""
        if needed.role == "arm":
            return self._arm(needed.stage)
        if needed.role == "length":
            return self._length(needed.stage)
        if needed.role == "elapsed":
            return " + ".join(self._length(earlier) for earlier in range(needed.stage))
        return self._covariate(needed.recorded, needed.stage)

    def _arm(self, stage: int) -> str:
        cell = self.cell(at_stage(self.schema.layout.arm, stage), stage)
        return self.sql.category(cell, Covariate("arm", self.schema.stages[stage].arms))

    def _length(self, stage: int) -> str:
        return self._read_time(self.cell(at_stage(self.schema.layout.time, stage), stage))

    def _covariate(self, covariate: Covariate, stage: int) -> str:
        stages = [stage]
        # What never changed in the training data need not be typed again.
        while not self.schema.layout.wide and covariate.name in self.schema.stages[stages[-1]].repeated:
            stages.append(stages[-1] - 1)
        values = [self._read(self.cell(covariate.name, each), covariate) for each in stages]
        return f"coalesce({', '.join(values)})" if len(values) > 1 else values[0]

    def clauses(self, table: Sequence[str]) -> list[str]:
        """Return the FROM, JOIN and WHERE clauses that find the rows of the stage, and their past."""
        layout, name = self.schema.layout, ".".join(map(self.sql.name, table))
        clauses = [f"FROM {name} AS decision"]
        if len(self.schema.stages) == 1:
            return clauses
        if layout.wide:
            return clauses + ([f"WHERE {self._arm(self.stage - 1)} IS NOT NULL"] if self.stage else [])
        for earlier in range(self.stage):
            same_patient = f"{self.cell(layout.id, earlier)} = {self.cell(layout.id)}"
            clauses.append(f"LEFT JOIN {name} AS {self._row(earlier)} ON {same_patient}")
            clauses.append(f"  AND {self._is_at(earlier)}")
        return [*clauses, f"WHERE {self._is_at(self.stage)}"]

    def _is_at(self, stage: int) -> str:
        labels = tuple(each.label for each in self.schema.stages)
        found = self.sql.category(self.cell(self.schema.layout.stage, stage), Covariate("stage", labels))
        return f"{found} = {self.sql.text(str(labels[stage]))}"
