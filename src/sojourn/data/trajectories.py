"""Patients' paths through one or more treatment decisions."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Better, Bools, Floats, Ints, Table
from sojourn.data.features import Covariate, Features
from sojourn.data.stages import Stage, StageSchema

History: TypeAlias = Literal["full", "current"]


@dataclass(frozen=True)
class Schema:
    """All that is needed to read new patients as the training data were read. It holds no patient's data."""

    stages: tuple[StageSchema, ...]


@dataclass(frozen=True)
class Trajectories:
    """Patients' paths through one or more treatment decisions.

    Attributes
    ----------
    ids : ndarray of shape (n_patients,)
        In order of first appearance.
    stages : tuple of Stage
        One for each stage of the schema, even if nobody entered it.
    schema : Schema
    better : {"longer", "shorter"}
    """

    ids: NDArray[Any]
    stages: tuple[Stage, ...]
    schema: Schema
    better: Better

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def awaiting_decision(cls, table: Table, schema: Schema, better: Better) -> "Trajectories":
        """Read new patients in the training layout; each one's last stage is an open decision."""
        raise NotImplementedError

    def recoded(self, schema: Schema) -> "Trajectories":
        """Return these patients with the codes of another study's schema, as a regime fitted there needs."""
        raise NotImplementedError

    def take(self, patients: Ints | Bools | slice) -> "Trajectories":
        """Return the patients at the given positions, in that order; a position may repeat."""
        chosen = np.arange(len(self))[patients]
        stages = []
        for stage in self.stages:
            row_of = np.full(len(self), -1)
            row_of[stage.patients] = np.arange(len(stage))
            entered = np.flatnonzero(row_of[chosen] >= 0)
            stages.append(replace(stage[row_of[chosen[entered]]], patients=entered))
        return replace(self, ids=self.ids[chosen], stages=tuple(stages))

    def features(self, stage: int, history: History = "full") -> Features:
        """Return what was known at a stage's decision, with a row for each entrant.

        Parameters
        ----------
        stage : int
            Position of the stage, from 0.
        history : {"full", "current"}
            "current" gives the stage's own covariates and the time elapsed. "full" adds all earlier
            covariates, arms and stage lengths.
        """
        now = self.stages[stage]
        columns = list(self.schema.stages[stage].covariates)
        blocks: list[Floats | Ints] = [now.covariates]

        def add(name: str, values: Floats | Ints, levels: tuple[Any, ...] | None = None) -> None:
            while any(column.name == name for column in columns):
                name += "'"
            columns.append(Covariate(name, levels))
            blocks.append(values)

        timed = now.reward is None
        if stage and timed:
            add("time elapsed", now.start)
        for earlier in range(stage if history == "full" else 0):
            then, schema = self.stages[earlier], self.schema.stages[earlier]
            rows = np.searchsorted(then.patients, now.patients)
            for covariate, values in zip(schema.covariates, then.covariates.T, strict=True):
                if covariate.name not in self.schema.stages[earlier + 1].repeated:
                    add(f"{covariate.name} at stage {schema.label}", values[rows], covariate.levels)
            add(f"arm at stage {schema.label}", then.arm[rows], schema.arms)
            if stage > 1 and timed:  # with one earlier stage, its length is the time elapsed
                add(f"length of stage {schema.label}", then.length[rows])
        return Features(np.column_stack(blocks).astype(np.float64, copy=False), tuple(columns))
