"""The curves of several groups, and the tables that are read from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sojourn.aliases import Floats, Label
from sojourn.errors import InputError, require_positive
from sojourn.survival.incidence import Incidence
from sojourn.survival.kaplan_meier import KaplanMeier, Scale
from sojourn.survival.ties import checked_numbers, reaches

#: What tables call the event that is studied, beside the competing causes.
EVENT = "event"


@dataclass(frozen=True)
class SurvivalCurves:
    """A Kaplan-Meier curve for each group, and the cumulative incidence of each cause.

    Attributes
    ----------
    curves : dict of KaplanMeier
        By the group's label, or "all". With competing events, it is the chance of being free of every event.
    incidences : dict of dict of Incidence
        By group, and then by cause: "event", and the label of each competing cause.
    sizes : dict
        The number of people in each group, or their weight.
    """

    curves: dict[Label, KaplanMeier]
    incidences: dict[Label, dict[Label, Incidence]] = field(repr=False)
    sizes: dict[Label, float] = field(repr=False)

    @property
    def causes(self) -> tuple[Label, ...]:
        """The labels of the competing causes."""
        return tuple(next(iter(self.incidences.values())))[1:]

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each group: `n`, the `events` and those of each competing cause, and the `median`."""
        rows = [
            (
                self.sizes[group],
                *(curve.rows.weights @ each.event for each in self.incidences[group].values()),
                curve.median,
            )
            for group, curve in self.curves.items()
        ]
        columns = ["n", "events", *(f"competing ({cause})" for cause in self.causes), "median"]
        return pd.DataFrame(rows, pd.Index(self.curves, name="group"), columns)

    def median(self, level: float = 0.95, scale: Scale = "log-log") -> pd.DataFrame:
        """Return each group's median time to any event: `estimate`, `lower` and `upper`, or NaN."""
        rows = [(curve.median, *curve.median_interval(level, scale)) for curve in self.curves.values()]
        return pd.DataFrame(rows, pd.Index(self.curves, name="group"), ["estimate", "lower", "upper"])

    def at(
        self, times: ArrayLike | None = None, level: float = 0.95, scale: Scale = "log-log"
    ) -> pd.DataFrame:
        """Return `at_risk`, `survival`, `se`, `lower`, `upper` and `cumulative_hazard` by group and time.

        By default the times are each group's event times. Past a group's last time the estimates are empty,
        unless its curve has reached 0. With competing events, a further column holds each cause's incidence.
        """
        frames = {}
        for group, curve in self.curves.items():
            at = _chosen_times(curve, times)
            columns = _estimates("survival", curve, at, level, scale)
            columns["cumulative_hazard"] = curve.cumulative_hazard(at)
            if self.causes:
                columns |= {
                    f"incidence ({cause})": each.at(at) for cause, each in self.incidences[group].items()
                }
            frames[group] = _where_known(curve, at, columns)
        return pd.concat(frames, names=["group", "time"])

    def incidence(
        self, times: ArrayLike | None = None, level: float = 0.95, scale: Scale = "log-log"
    ) -> pd.DataFrame:
        """Return `at_risk`, `incidence`, `se`, `lower` and `upper` by group, cause and time, as `at` does."""
        frames = {}
        for group, curve in self.curves.items():
            at = _chosen_times(curve, times)
            for cause, each in self.incidences[group].items():
                frames[group, cause] = _where_known(
                    curve, at, _estimates("incidence", each, at, level, scale)
                )
        return pd.concat(frames, names=["group", "cause", "time"])

    def restricted_mean(self, horizon: float, level: float = 0.95) -> pd.DataFrame:
        """Return each group's mean time free of every event to the `horizon`: `estimate`, `se` and limits."""
        self._require_followed(horizon)
        rows = [_with_limits(curve, *curve.restricted_mean(horizon), level) for curve in self.curves.values()]
        return pd.DataFrame(rows, pd.Index(self.curves, name="group")).assign(horizon=horizon)

    def time_lost(self, horizon: float, level: float = 0.95) -> pd.DataFrame:
        """Return the mean time before the `horizon` that is lost to each cause, as `restricted_mean` does."""
        self._require_followed(horizon)
        rows = {
            (group, cause): _with_limits(curve, *each.time_lost(horizon), level)
            for group, curve in self.curves.items()
            for cause, each in self.incidences[group].items()
        }
        index = pd.MultiIndex.from_tuples(list(rows), names=["group", "cause"])
        return pd.DataFrame(list(rows.values()), index).assign(horizon=horizon)

    def _require_followed(self, horizon: float) -> None:
        require_positive("horizon", horizon)
        for group, curve in self.curves.items():
            if not reaches(curve.times[-1], horizon) and curve.survival[-1] > 0:
                raise InputError(
                    f"Group {group} is followed only to {curve.times[-1]:g}, short of {horizon:g}. "
                    "Choose an earlier horizon."
                )


def _chosen_times(curve: KaplanMeier, times: ArrayLike | None) -> Floats:
    return curve.times[curve.events > 0] if times is None else checked_numbers("Times", times).reshape(-1)


def _estimates(
    name: str, curve: KaplanMeier | Incidence, at: Floats, level: float, scale: Scale
) -> dict[str, Floats]:
    lower, upper = curve.interval(at, level, scale)
    return {name: curve.at(at), "se": curve.standard_error(at), "lower": lower, "upper": upper}


def _where_known(curve: KaplanMeier, at: Floats, columns: Mapping[str, Floats]) -> pd.DataFrame:
    """Tabulate estimates, leaving them empty before anybody has entered and after everybody has left."""
    is_known = reaches(at, curve.rows.earliest) & (reaches(curve.times[-1], at) | (curve.survival[-1] == 0))
    estimates = {name: np.where(is_known, values, np.nan) for name, values in columns.items()}
    return pd.DataFrame({"at_risk": curve.at_risk_at(at), **estimates}, at)


def _with_limits(curve: KaplanMeier, mean: float, error: float, level: float) -> dict[str, float]:
    margin = curve.correction.multiplier(level) * error
    return {"estimate": mean, "se": error, "lower": mean - margin, "upper": mean + margin}
