"""What a treatment is meant to achieve, on the clock of the whole study.

A criterion is the mean of W(T), where T is the time of the event and W, its worth, rises from 0 and is level
after the criterion's end. For a survival curve S that mean is ∫ S dW, from which all the rest follows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from sojourn.aliases import Better, Bools, Floats
from sojourn.errors import InputError, require_choice, require_positive
from sojourn.survival.grid import integrate, interpolate, midpoints
from sojourn.survival.ties import reaches

#: A worth is checked at this many times, and jumps if one step between them holds this share of the whole.
N_CHECKED, LARGEST_STEP = 10_001, 0.01

Count: TypeAlias = Literal["any", "event"]


class Criterion(ABC):
    """A summary of survival by which arms are compared. A new one gives `measure`, `end` and `worth`."""

    #: What tables call it, whatever its settings.
    measure: ClassVar[str]
    is_probability: ClassVar[bool] = False
    #: What the user said of competing events. `counted` gives what holds.
    count: Count | None = None

    def __init_subclass__(cls) -> None:
        # Those two have shortcuts that hold for their own worth alone.
        if "worth" in vars(cls) and super(cls, cls).worth is not Criterion.worth:  # type: ignore[misc]
            raise InputError(f"{cls.__name__} has a worth of its own, so make it a subclass of Criterion.")

    @property
    @abstractmethod
    def end(self) -> float:
        """The last time that matters."""

    @abstractmethod
    def worth(self, time: Floats) -> Floats:
        """Return the outcome of somebody whose event falls at each time."""

    def __str__(self) -> str:
        return f"{self.measure} to {self.end:g}"

    def counted(self, better: Better) -> Count:
        """Return "any" if a competing event counts as the event, or "event" if the event then never comes."""
        return self.count or ("any" if better == "longer" else "event")

    @property
    def meaning(self) -> str:
        """What it measures, for a reader of a report."""
        return f"the {self}"

    @property
    def judged_at(self) -> float:
        """The time by which the outcome is settled: `end`, unless `tie_break` looks further."""
        return self.end

    @property
    def tie_break(self) -> "Criterion | None":
        """What decides between arms that tie."""
        return None

    @property
    def ceiling(self) -> float:
        """The outcome of somebody who never has the event."""
        return float(self.worth(np.array(np.inf)))

    @property
    def measures(self) -> "dict[str, Criterion]":
        """What an evaluation reports by name: the two usual measures, and this one if it is neither."""
        usual: list[Criterion] = [
            RestrictedMean(self.end, count=self.count),
            SurvivalAt(self.judged_at, count=self.count),
        ]
        reported = {each.measure: each for each in usual}
        reported.setdefault(self.measure, self)
        return reported

    def secured(self, start: Floats) -> Floats:
        """Return what people who are free of the event at `start` have already gained."""
        return np.where(reaches(start, self.judged_at), self.ceiling, self.worth(start))

    def outcome(self, time: Floats, event: Bools) -> Floats:
        """Return the outcome of people who were followed to the event, or at least to `judged_at`."""
        return np.where(event, self.worth(time), self.secured(time))

    def of_curves(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Return the value of survival curves, of shape (n_rows, n_knots), that begin at `start`."""
        worth = self.worth(start[:, None] + grid)
        mean_survival = (curves[:, :-1] + curves[:, 1:]) / 2
        return np.asarray(worth[:, 0] + (mean_survival * np.diff(worth)).sum(axis=1))

    def of_arms(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Return each arm's value from curves of shape (n_rows, n_arms, n_knots); too late, all arms tie."""
        values = self.of_curves(grid, curves.reshape(-1, len(grid)), start.repeat(curves.shape[1]))
        return np.where(
            reaches(start, self.judged_at)[:, None], self.ceiling, values.reshape(curves.shape[:2])
        )

    def step_weights(self, jumps: Floats) -> Floats:
        """Return what each level of a step curve counts for: the first, of 1, and that after each jump."""
        return np.diff(self.worth(jumps), prepend=0, append=self.ceiling)

    def cell_weights(self, grid: Floats, start: Floats) -> Floats:
        """Return what each row gains by surviving each cell, whose events fall at its middle."""
        return np.diff(self.worth(start[:, None] + np.append(midpoints(grid), np.inf)))


@dataclass(frozen=True)
class RestrictedMean(Criterion):
    """The restricted mean survival time: the mean time to the event, counting none past the horizon.

    Parameters
    ----------
    horizon : float
        Time since study entry, in the unit of the data.
    count : {"any", "event"}, optional
        Whether a competing event counts as the event ("any"), or means that the event never comes ("event").
        By default it is never a success: "any" where longer is better, and "event" where shorter is.
    """

    measure = "restricted mean"

    horizon: float
    count: Count | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_choice("count", self.count, ("any", "event", None))
        require_positive("horizon", self.horizon)

    @property
    def end(self) -> float:
        """The horizon."""
        return float(self.horizon)

    @property
    def meaning(self) -> str:
        """What it measures, for a reader of a report."""
        average = "the average time free of the event from entry"
        return f"the restricted mean: {average} up to a horizon of {self.end:g}"

    def worth(self, time: Floats) -> Floats:
        """Return the time, cut at the horizon."""
        return np.minimum(time, self.end)

    def of_curves(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Return the time already lived plus the area under each curve, to the horizon."""
        return self.worth(start) + integrate(grid, curves, self.end - start)

    def cell_weights(self, grid: Floats, start: Floats) -> Floats:
        """Return the time to the next cell's middle, for the cells whose own is before the horizon."""
        middles = midpoints(grid)
        return np.diff(middles, append=grid[-1]) * reaches(self.end, start[:, None] + middles)


@dataclass(frozen=True)
class SurvivalAt(Criterion):
    """The chance of being free of the event at a given time.

    Parameters
    ----------
    time : float
        Time since study entry, in the unit of the data.
    horizon : float, optional
        If given, ties are broken by the restricted mean to this horizon (the composite criterion).
    count : {"any", "event"}, optional
        Whether a competing event counts as the event ("any"), or means that the event never comes ("event").
        By default it is never a success: "any" where longer is better, and "event" where shorter is.
    """

    measure = "survival"
    is_probability = True

    time: float
    horizon: float | None = None
    count: Count | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_choice("count", self.count, ("any", "event", None))
        require_positive("time", self.time)
        if self.horizon is not None:
            require_positive("horizon", self.horizon)
            if self.horizon < self.time:
                raise InputError(
                    f"The horizon ({self.horizon:g}) is before the time ({self.time:g}); raise it."
                )

    def __str__(self) -> str:
        return f"survival at {self.time:g}" + (f", then {self.tie_break}" if self.tie_break else "")

    @property
    def end(self) -> float:
        """The horizon if there is one, or else the time."""
        return float(self.horizon or self.time)

    @property
    def meaning(self) -> str:
        """What it measures, for a reader of a report."""
        return f"the chance of being free of the event at time {self.time:g} since entry"

    @property
    def judged_at(self) -> float:
        """The time."""
        return float(self.time)

    @property
    def tie_break(self) -> RestrictedMean | None:
        """The restricted mean to the horizon, if there is one."""
        return None if self.horizon is None else RestrictedMean(self.horizon, count=self.count)

    def worth(self, time: Floats) -> Floats:
        """Return 1 for an event after the time, and 0 for one by then."""
        return 1.0 - reaches(self.time, time)

    def outcome(self, time: Floats, event: Bools) -> Floats:
        """Return 1 unless the event was seen by the time."""
        return np.where(event, self.worth(time), 1.0)

    def of_curves(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Read each curve at the time."""
        return interpolate(grid, curves, self.time - start[:, None])[:, 0]


def require_criterion(criterion: object) -> None:
    """Refuse anything but a criterion."""
    if not isinstance(criterion, Criterion):
        raise InputError(f"criterion must be RestrictedMean(horizon) or SurvivalAt(time), not {criterion!r}.")
    if isinstance(criterion, RestrictedMean | SurvivalAt):
        return
    name, end = type(criterion).__name__, criterion.end
    if criterion.measure in (RestrictedMean.measure, SurvivalAt.measure):
        raise InputError(f"The measure {criterion.measure!r} is taken. Give {name} another.")
    just_after = end * (1 + 1 / N_CHECKED)
    worth = criterion.worth(np.append(np.linspace(0, end, N_CHECKED), [just_after, 2 * end, np.inf]))
    if not (worth[0] == 0 and (np.diff(worth) >= 0).all() and 0 < worth[-3] == worth[-1] < np.inf):
        raise InputError(f"The worth of {name} must rise from 0 at time 0, and be level after {end:g}.")
    if np.diff(worth).max() > LARGEST_STEP * worth[-1] and type(criterion).of_curves is Criterion.of_curves:
        raise InputError(f"The worth of {name} jumps, so it needs an of_curves, as SurvivalAt has.")
