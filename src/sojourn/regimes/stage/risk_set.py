"""Who is at risk in a stage, from when to when, with what weight, and how the stage ends for them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.regimes.stage.censoring import CensoringKind, CensoringModel, fit_censoring
from sojourn.regimes.stage.late_entry import LateEntry
from sojourn.regimes.stage.sampling import Sampling
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import cell_of, is_instant, midpoints
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import jumps_passed, reaches

#: The least that a fitted probability may be in a weight. Known propensities are never floored.
FLOOR = 0.01


def in_time(stage: Stage, horizon: float) -> Bools:
    """Mark the entrants whose decision came before the horizon, while it could still matter."""
    return ~reaches(stage.start, horizon)


def late_entry_of(data: Trajectories) -> LateEntry | None:
    """Return the model of delayed entry, if there is any."""
    return LateEntry.fit(data, _sampled(data))


def sampling_of(data: Trajectories) -> Sampling:
    """Return each patient's weight, for sampling and for delayed entry, and cluster."""
    late_entry = late_entry_of(data)
    weights = _sampled(data) * (1 if late_entry is None else late_entry.weights)
    return Sampling(weights / weights.mean() if len(data) else weights, data.clusters)


def _sampled(data: Trajectories) -> Floats:
    return np.ones(len(data)) if data.weights is None or not len(data) else data.weights / data.weights.mean()


def as_counted(data: Trajectories, criterion: Criterion | None) -> Trajectories:
    """Turn competing events into the event where the criterion counts them so.

    Wherever `Ending.COMPETING` is left, it means that the event never comes.
    """
    if not data.schema.causes or criterion is None or criterion.counted(data.better) == "event":
        return data
    stages = [
        replace(stage, ending=np.where(stage.ending == Ending.COMPETING, Ending.EVENT, stage.ending))
        for stage in data.stages
    ]
    return replace(data, stages=tuple(stages))


@dataclass(frozen=True)
class RiskSet:
    """A stage's entrants, each at risk from its start until its end or the horizon, whichever comes first.

    Every method of learning or evaluating reads a stage through this. Reaching the horizon is not censoring.

    Attributes
    ----------
    stage : Stage
    features : Features
        What was known of each entrant at the decision.
    horizon : float
        On the study's clock; infinite where there is none, as for rewards.
    sampling : Sampling
        Each entrant's weight and cluster. By default they count alike and are independent. Delayed entry is
        part of the weight, so everybody is at risk from the start of the stage.
    """

    stage: Stage
    features: Features
    horizon: float
    sampling: Sampling = field(default=Sampling.simple(0))

    def __post_init__(self) -> None:
        if not len(self.sampling.weights):
            object.__setattr__(self, "sampling", Sampling.simple(len(self)))

    @classmethod
    def of(cls, data: Trajectories, position: int, horizon: float, history: History = "full") -> Self:
        """Describe a stage, counted from 0."""
        stage = data.stages[position]
        return cls(stage, data.features(position, history), horizon, sampling_of(data)[stage.patients])

    def __len__(self) -> int:
        return len(self.stage)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.stage[rows], self.features[rows], self.horizon, self.sampling[rows])

    def timely(self) -> Self:
        """Keep those who entered before the horizon."""
        return self if self.in_time.all() else self[self.in_time]

    @property
    def in_time(self) -> Bools:
        """Mark those who entered before the horizon."""
        return in_time(self.stage, self.horizon)

    @property
    def left(self) -> Floats:
        """The time from the start of the stage to the horizon."""
        return np.asarray(np.maximum(self.horizon - self.stage.start, 0))

    @property
    def length(self) -> Floats:
        """The time at risk."""
        return np.asarray(np.minimum(self.stage.length, self.left))

    @property
    def stop(self) -> Floats:
        """When the stage ended on the study's clock, even if that was past the horizon."""
        return self.stage.start + self.stage.length

    @property
    def event(self) -> Bools:
        """Mark those who had the event in this stage, by the horizon."""
        return np.asarray((self.stage.ending == Ending.EVENT) & reaches(self.horizon, self.stop))

    @property
    def competed(self) -> Bools:
        """Mark those for whom, by the horizon, a competing event ruled the event out. They lose no more."""
        return np.asarray((self.stage.ending == Ending.COMPETING) & reaches(self.horizon, self.stop))

    @property
    def moved(self) -> Bools:
        """Mark those who moved on by the horizon. An event as the next stage opens would still count."""
        return np.asarray((self.stage.ending == Ending.MOVED_ON) & reaches(self.horizon, self.stop))

    @property
    def moved_in_time(self) -> Bools:
        """Mark those who moved on before the horizon, so that their next decision can matter."""
        return self.moved & ~reaches(self.stop, self.horizon)

    @property
    def censored(self) -> Bools:
        """Mark those who were lost before the horizon."""
        return np.asarray((self.stage.ending == Ending.CENSORED) & ~reaches(self.stop, self.horizon))

    def event_steps(self, grid: Floats) -> OutcomeCurves:
        """Return the times to the event within the stage, which a move censors."""
        return OutcomeCurves.from_times(grid, self.length, self.event)

    def move_steps(self, grid: Floats) -> OutcomeCurves:
        """Return the times to moving on, which the event censors. At a tie the event comes first."""
        steps = OutcomeCurves.from_times(grid, self.length, self.moved_in_time)
        gone = (self.stage.ending == Ending.EVENT) & is_instant(grid)[steps.masses.cell]
        return replace(steps, masses=steps.masses._replace(exposure=steps.masses.exposure * ~gone))

    def last_cell(self, grid: Floats) -> Ints:
        """Return the last whole cell at risk: that of an ending, or else the one that closes nearest."""
        length = np.minimum(self.length, grid[-1])
        ended = self.event | self.moved | self.competed
        return np.where(ended, cell_of(grid, length), jumps_passed(midpoints(grid)[1:], length))

    def fit_censoring(self, kind: CensoringKind = "flexible") -> CensoringModel:
        """Model G, the chance of staying uncensored within the stage, on these entrants."""
        arm, n_arms = self.stage.arm, self.stage.open_arms.shape[1]
        return fit_censoring(self.features, arm, n_arms, self.length, self.censored, self.sampling, kind)

    def weight_at(self, censoring: CensoringModel, times: Floats) -> Floats:
        """Return 1 / G just before times in the stage, by which the uncensored stand in for the censored."""
        return 1 / np.maximum(censoring.survival(self.features, self.stage.arm, times), FLOOR)

    def weights(self, kind: CensoringKind) -> Floats:
        """Return 1 / G for those followed to the end of their time at risk, and 0 for the censored."""
        return ~self.censored * self.weight_at(self.fit_censoring(kind), self.length)


def marginal_uncensored(data: Trajectories, times: Floats, horizon: float) -> Floats:
    """Return G just before times on the study's clock, from one Kaplan-Meier curve of all follow-up."""
    total, event = data.last_seen()
    whole = replace(data.stages[0], length=total, ending=np.where(event, Ending.EVENT, Ending.CENSORED))
    curve = RiskSet(whole, Features(np.empty((len(data), 0)), ()), horizon).fit_censoring("kaplan-meier")
    return curve.survival(Features(np.empty((len(times), 0)), ()), np.zeros(len(times), np.int64), times)
