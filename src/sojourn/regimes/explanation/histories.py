"""A bounded sample of one stage's decisions, to be put to a regime again with some columns shuffled."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.choice import Choice
from sojourn.regimes.comparators.accelerated import AcceleratedRecursion
from sojourn.regimes.learner import RegimeLearner
from sojourn.regimes.models.fitted_stage import ScreenedFit
from sojourn.regimes.regime import Regime
from sojourn.regimes.stage.risk_set import in_time, sampling_of

#: Patients are drawn up to the first number, and a few are repeated up to the second.
MOST_ROWS, REPEATED_ROWS = 2_000, 600
#: Wide data get fewer rows, down to the least.
MOST_CELLS, LEAST_ROWS = 1_000_000, 200
#: A stage's start, arm and length follow its covariates in a row of cells.
_N_OTHER_CELLS = 3


@dataclass(frozen=True)
class Histories:
    """Patients who face one decision, and what a regime makes of them.

    Attributes
    ----------
    regime : Regime
    patients : Trajectories
        All of them entered the stage. In small data each appears equally often, to steady the shuffles.
    stage : int
        Counted from 0.
    n_entrants : int
        The patients from whom they were drawn.
    """

    regime: Regime
    patients: Trajectories
    stage: int
    n_entrants: int

    @classmethod
    def draw(cls, regime: Regime, data: Trajectories, stage: int, rng: np.random.Generator) -> Self:
        """Draw entrants, leaving out those for whom the decision comes too late to matter."""
        entrants, criterion = data.stages[stage], getattr(regime, "criterion", None)
        pool = entrants.patients[in_time(entrants, criterion.end if criterion else np.inf)]
        width = sum(each.covariates.shape[1] + _N_OTHER_CELLS for each in data.stages[: stage + 1])
        size = int(np.clip(MOST_CELLS // width, LEAST_ROWS, MOST_ROWS))
        weights = sampling_of(data).weights[pool]
        if len(pool) and np.ptp(weights):
            drawn = rng.choice(pool, min(size, max(2 * len(pool), REPEATED_ROWS)), p=weights / weights.sum())
        elif len(pool) > size:
            drawn = rng.choice(pool, size, replace=False)
        else:
            drawn = np.tile(pool, max(min(size, REPEATED_ROWS) // max(len(pool), 1), 1))
        so_far = replace(data, stages=data.stages[: stage + 1])
        return cls(regime, replace(so_far.take(drawn), ids=np.arange(len(drawn))), stage, len(pool))

    def __len__(self) -> int:
        return len(self.patients)

    @cached_property
    def features(self) -> Features:
        """All that was known at the decision."""
        return self.patients.features(self.stage)

    @property
    def open_arms(self) -> Bools:
        """Of shape (n_rows, n_arms)."""
        return self.patients.stages[self.stage].open_arms

    @cached_property
    def choice(self) -> Choice:
        """The regime's decisions."""
        return self.regime.decide(self.patients, self.stage)

    @cached_property
    def has_values(self) -> bool:
        """Whether the regime says what its arms are worth."""
        return bool(np.isfinite(self.choice.values).any())

    @property
    def has_outlook(self) -> bool:
        """Whether those values are outcomes. A ratio to another arm says nothing of prognosis."""
        return self.has_values and not isinstance(self.regime, AcceleratedRecursion)

    @cached_property
    def regret(self) -> Floats:
        """What each arm gives up against the chosen one, by the regime's values; without any, 1."""
        values, rows = self.choice.merits(self.regime.better_), np.arange(len(self))
        gaps = np.abs(values - values[rows, self.choice.arm, None])
        # An arm without a value, such as one that nobody tried, counts as the worst seen.
        worst = np.max(gaps, where=np.isfinite(gaps), initial=0) or 1.0
        regret = np.where(np.isfinite(gaps), gaps, worst)
        regret[rows, self.choice.arm] = 0
        return regret

    def regret_of(self, arms: Ints) -> Floats:
        """Return what each row gives up by getting the given arm."""
        return self.regret[np.arange(len(self)), arms]

    def shuffled(self, columns: Ints, donors: Ints) -> Choice:
        """Decide again after each row has taken some columns of `features` from its donor."""
        cells, moved = self._cells.copy(), self._cell_of_column[columns]
        cells[:, moved] = cells[donors[:, None], moved]
        return self._without_limits.decide(self._with_cells(self.patients, cells), self.stage)

    @cached_property
    def _without_limits(self) -> Regime:
        regime = copy(self.regime)
        regime._only_scored = True
        return regime

    @property
    def columns_read(self) -> Ints:
        """The features that the regime may look at."""
        fit = self.regime.stages_[self.stage].fit if isinstance(self.regime, RegimeLearner) else None
        if isinstance(fit, ScreenedFit) and fit.reduction.summaries is None:
            return fit.reduction.columns
        return np.arange(len(self.features.columns))

    @cached_property
    def _cells(self) -> Floats:
        stages = self.patients.stages[: self.stage + 1]
        return np.column_stack([part for s in stages for part in (s.covariates, s.start, s.arm, s.length)])

    @cached_property
    def _cell_of_column(self) -> Ints:
        """Trace each feature to its cell, through a patient whose cells hold their own positions."""
        positions = np.arange(self._cells.shape[1], dtype=float)[None]
        tracer = self._with_cells(self.patients.take(slice(1)), positions)
        cells: Ints = tracer.features(self.stage).values[0].astype(np.int64)
        return cells

    def _with_cells(self, patients: Trajectories, cells: Floats) -> Trajectories:
        stages, first = list(patients.stages), 0
        for position, stage in enumerate(stages[: self.stage + 1]):
            last = first + stage.covariates.shape[1]
            start, arm, length = cells[:, last : last + _N_OTHER_CELLS].T.copy()
            covariates = cells[:, first:last].copy()
            stages[position] = replace(
                stage, covariates=covariates, start=start, arm=arm.astype(np.int64), length=length
            )
            first = last + _N_OTHER_CELLS
        return replace(patients, stages=tuple(stages))
