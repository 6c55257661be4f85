"""What an evaluation measures: the criterion and its companions, each cause's share, and a curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.trajectories import Trajectories
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import interpolate
from sojourn.survival.ties import reaches

THE_EVENT = "the event"
#: What a cause takes from the restricted mean and from survival, which lead every criterion's measures.
CAUSE_MEASURES = ("time lost to", "incidence of")


class Measure(NamedTuple):
    """A quantity that has a table of its own.

    Attributes
    ----------
    name : str
    words : str
        With its time, such as "restricted mean to 10".
    ceiling : float
        It lies between 0 and this. Rewards have no bounds, and an infinite ceiling.
    better : str
        The data's "longer" or "shorter"; for one cause's share, "lower" or "higher".
    cause : str or None
    """

    name: str
    words: str
    ceiling: float
    better: str
    cause: str | None = None

    @property
    def sign(self) -> int:
        """1 if more of it is a benefit, and -1 if less is."""
        return 1 if self.better in ("longer", "higher") else -1


def counted_causes(data: Trajectories, criterion: Criterion | None) -> tuple[bool, ...]:
    """Return whether each cause counts as the event: the event itself, and then those that compete."""
    competing_count = criterion is not None and criterion.counted(data.better) == "any"
    return (True, *[competing_count] * len(data.schema.causes))


def named_measures(data: Trajectories, criterion: Criterion | None) -> tuple[Measure, ...]:
    """Describe the leading columns of `Measures.values`."""
    if criterion is None:
        return (Measure("reward", "mean total reward", np.inf, data.better),)
    counted, criteria = counted_causes(data, criterion), criterion.measures
    scope = ""
    if data.schema.causes:
        scope = " (any cause counts)" if all(counted) else " (only the event counts)"
    measures = [Measure(name, f"{each}{scope}", each.ceiling, data.better) for name, each in criteria.items()]
    competing = [cause if isinstance(cause, str) else f"cause {cause}" for cause in data.schema.causes]
    for cause, counts in zip([THE_EVENT, *competing], counted, strict=True) if competing else ():
        better = "higher" if counts and data.better == "shorter" else "lower"
        for opening, each in zip(CAUSE_MEASURES, criteria.values(), strict=False):
            name = f"{opening} {cause}"
            measures.append(Measure(name, f"{name} by {each.end:g}", each.ceiling, better, cause))
    return tuple(measures)


@dataclass(frozen=True)
class Measures:
    """Columns of quantities to estimate: some criteria, then survival at some times.

    The estimators add up what is lost to the event, which is 0 until a stage begins, and subtract that from
    `ceiling`. Without a criterion there is one column, of rewards, whose loss is their negative. With
    competing events they do so for each cause, and the losses to those that count add up.

    Attributes
    ----------
    criteria : tuple of Criterion
    times : ndarray
    counted : tuple of bool
        As from `counted_causes`.
    by_cause : bool
        Whether each cause's own losses are kept too, in columns between the criteria and the times.
    """

    criteria: tuple[Criterion, ...]
    times: Floats
    counted: tuple[bool, ...] = (True,)
    by_cause: bool = False

    @property
    def ceiling(self) -> Floats:
        """The value of each criterion and time for a patient who never has the event."""
        return np.array([each.ceiling for each in self.criteria] + [1.0] * len(self.times) or [0.0])

    def lost_by_event(self, time: Floats) -> Floats:
        """Return the losses of patients whose event falls at these times on the study's clock."""
        survived = ~reaches(self.times, time[:, None])
        values: Floats = np.column_stack([*(each.worth(time) for each in self.criteria), survived])
        return self.ceiling - values

    def lost_by_curves(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Return the expected losses under survival curves that begin at `start` on the study's clock."""
        survival = interpolate(grid, curves, self.times - start[:, None] if start.any() else self.times[None])
        values = [each.of_curves(grid, curves, start) for each in self.criteria]
        return self.ceiling - np.column_stack([*values, survival])

    def joined(self, of_causes: Sequence[Floats]) -> Floats:
        """Join the losses to each cause, whose last axis holds the columns."""
        total = np.sum([each for each, counts in zip(of_causes, self.counted, strict=True) if counts], axis=0)
        own = [each[..., : len(CAUSE_MEASURES)] for each in of_causes if self.by_cause]
        n_criteria = len(self.criteria)
        return np.concatenate([total[..., :n_criteria], *own, total[..., n_criteria:]], axis=-1)

    def values(self, losses: Floats) -> Floats:
        """Turn joined losses, of shape (n_rows, n_columns), into what is reported."""
        first, n_own = len(self.criteria), losses.shape[1] - len(self.ceiling)
        values = np.insert(self.ceiling, first, np.zeros(n_own)) - losses
        values[:, first : first + n_own] *= -1
        return values
