"""The table of recommendations for patients who await decisions, at whichever stage."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_count, some
from sojourn.parallel import chunks
from sojourn.regimes.choice import Choice
from sojourn.tables.labels import by_position

if TYPE_CHECKING:
    from sojourn.regimes.regime import Regime

ENDED = "The record already ends in an event, so this patient faces no decision."


def open_decisions(patients: Trajectories) -> Iterator[tuple[int, Ints, Trajectories]]:
    """Yield chunks of patients who wait at the same stage: that stage, their positions, and their paths."""
    for position, stage in enumerate(patients.stages):
        waiting = stage.patients[stage.ending == Ending.OPEN]
        for chunk in chunks(len(waiting)) if len(waiting) else ():
            rows = waiting[chunk]
            yield position, rows, patients if len(rows) == len(patients) else patients.take(rows)


def advise(regime: "Regime", patients: Trajectories, capacity: Mapping[Label, int] | None) -> pd.DataFrame:
    """Return the table of `Regime.recommend`."""
    limits = read_capacity(regime, capacity)
    advice = Advice(regime, patients)
    if limits:
        advice.move(regime, rationed(regime, advice.claims(limits), limits))
    return advice.to_frame()


def read_capacity(regime: "Regime", capacity: Mapping[Label, int] | None) -> dict[int, int]:
    """Return the limits by the arm's position among those of all stages."""
    arms = regime.schema_.every_arm()
    limits = by_position("capacity", capacity, arms, 100)
    for arm, limit in limits.items():
        require_count(f"The capacity of {arms[arm]!r}", limit, 0)
    return limits


class Claims(NamedTuple):
    """What rationing needs of each patient, as `rationing.within_capacity` describes it."""

    preferred: Ints
    merits: Floats
    allowed: Bools


def rationed(regime: "Regime", claims: Claims, limits: Mapping[int, int]) -> Ints:
    """Return each patient's arm once the limited ones go to those who gain most, or -1 if none is left."""
    from sojourn.regimes.rationing import within_capacity

    counts = np.bincount(claims.preferred, minlength=claims.merits.shape[1])
    if (counts[list(limits)] <= list(limits.values())).all():
        return claims.preferred
    if np.isnan(claims.merits).all():
        raise InputError(f"A {type(regime).__name__} gives no values, so it cannot tell who gains most.")
    return within_capacity(*claims, limits)


class Advice:
    """A regime's decisions for some patients, with a column for every arm of any stage."""

    def __init__(self, regime: "Regime", patients: Trajectories) -> None:
        self.patients, self.arms, stages = patients, regime.schema_.every_arm(), regime.schema_.stages
        self.columns = [np.array([self.arms.index(arm) for arm in stage.arms]) for stage in stages]
        n_patients, shape = len(patients), (len(patients), len(self.arms))
        self.stage, self.arm, self.rival = np.zeros((3, n_patients), np.int64)
        self.values, self.merits = np.full((2, *shape), np.nan)
        (self.allowed, self.ruled_out), self.tied = np.zeros((2, *shape), bool), np.zeros(n_patients, bool)
        #: The margin, and its lower and upper limits.
        self.margins, self.cautions = np.full((n_patients, 3), np.nan), np.full(n_patients, "", object)
        self.by_cause: dict[str, Floats] = {}
        for position, rows, waiting in open_decisions(patients):
            self._add(regime, position, rows, waiting)
        if patients.ended is not None:
            self.cautions[patients.ended] = ENDED

    def _add(self, regime: "Regime", position: int, rows: Ints, waiting: Trajectories) -> None:
        """Decide for some patients who wait at one stage."""
        columns = self.columns[position]
        choice, cells = regime.decide(waiting, position), (rows[:, None], columns)
        self.stage[rows], self.arm[rows], self.tied[rows] = position, columns[choice.arm], choice.tied
        self.values[cells], self.merits[cells] = choice.values, choice.merits(regime.better_)
        self.allowed[cells] = waiting.stages[position].open_arms if choice.allowed is None else choice.allowed
        if choice.ruled_out is not None:
            self.ruled_out[cells] = choice.ruled_out
        rival, self.margins[rows, 0] = choice.runner_up(regime.better_)
        self.rival[rows] = columns[rival]
        if choice.margin_limits is not None:
            self.margins[rows, 1:] = choice.margin_limits
        for name, each in regime.by_cause(waiting, position).items():
            if name not in self.by_cause:
                self.by_cause[name] = np.full(self.values.shape, np.nan)
            self.by_cause[name][cells] = np.where(np.isnan(choice.values), np.nan, each)
        if regime.coverage_:
            self.cautions[rows] = regime.coverage_[position].cautions(waiting, position)

    def claims(self, limits: Mapping[int, int]) -> Claims:
        """Return the patients' claims to the limited arms. One who faces no decision has none."""
        allowed = self.allowed & ~self.ruled_out
        if self.patients.ended is not None:
            others = np.delete(allowed, list(limits), axis=1).any(axis=1)
            allowed[np.flatnonzero(self.patients.ended & others)[:, None], list(limits)] = False
        return Claims(self.arm.copy(), self.merits.copy(), allowed)

    def move(self, regime: "Regime", arm: Ints) -> None:
        """Give the patients the arms that rationing leaves them."""
        if (arm < 0).any():
            raise InputError(
                f"The capacity is too small: patients {some(self.patients.ids[arm < 0])} can get no other "
                "arm. Raise it, or leave them out."
            )
        if not len(changed := np.flatnonzero(arm != self.arm)):
            return
        moved = Choice(
            arm[changed], self.values[changed], np.zeros(len(changed), bool), allowed=self.allowed[changed]
        )
        rival, margin = moved.runner_up(self.patients.better)
        mirrored = (rival == self.arm[changed]) & (moved.arm == self.rival[changed])
        self.arm[changed], self.rival[changed], self.tied[changed] = moved.arm, rival, False
        self.margins[changed] = np.column_stack([margin, -self.margins[changed, :0:-1]])
        self._limit_again(regime, changed[~mirrored & ~np.isnan(self.margins[changed, 1])])

    def _limit_again(self, regime: "Regime", others: Ints) -> None:
        """Find the limits for patients whose two arms the regime has not yet compared."""
        for position, places, waiting in open_decisions(self.patients.take(others)):
            rows, columns = others[places], self.columns[position]
            pair = (columns == self.arm[rows, None]) | (columns == self.rival[rows, None])
            choice = regime.choose(with_open_arms(waiting, position, pair), position)
            limits = np.asarray(choice.margin_limits)
            agrees = columns[choice.arm] == self.arm[rows]
            self.margins[rows, 1:] = np.where(agrees[:, None], limits, -limits[:, ::-1])

    def to_frame(self) -> pd.DataFrame:
        """Return the table."""
        margin, lower, upper = self.margins.T

        def by_arm(name: str, table: Floats) -> dict[str, Floats]:
            return {f"{name}_{arm}": column for arm, column in zip(self.arms, table.T, strict=True)}

        columns = {
            "id": self.patients.ids,
            "stage": pd.Index([stage.label for stage in self.patients.schema.stages])[self.stage],
            "arm": pd.Index(self.arms)[self.arm],
            **by_arm("value", self.values),
            "tied": self.tied,
            "margin": margin,
            "margin_lower": lower,
            "margin_upper": upper,
            "clear": (lower > 0) | (upper < 0),
            "caution": self.cautions,
        }
        for name, table in self.by_cause.items():
            columns |= by_arm(name, table)
        frame = pd.DataFrame(columns)
        frame.attrs.update(better=self.patients.better, notes=self.patients.notes)
        return frame


def with_open_arms(data: Trajectories, position: int, open_arms: Bools) -> Trajectories:
    """Return the same patients with other arms open at a stage."""
    stages = list(data.stages)
    stages[position] = replace(stages[position], open_arms=open_arms)
    return replace(data, stages=tuple(stages))
