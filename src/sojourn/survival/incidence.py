"""The Aalen-Johansen estimate of the chance of having had an event, where other events can come first.

With S the curve of being free of every event, Y the weight at risk, and d_k and d the weight of the events of
this cause and of all causes, F(t) = sum over u <= t of S(u-) * d_k(u) / Y(u).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats
from sojourn.errors import require_positive
from sojourn.survival.kaplan_meier import KaplanMeier, Scale, limits_of
from sojourn.survival.ties import read_steps


@dataclass(frozen=True)
class Incidence:
    """The cumulative incidence of one cause. Its errors are those of the infinitesimal jackknife.

    Attributes
    ----------
    free : KaplanMeier
        The curve for the first event of any cause.
    event : ndarray of shape (n_rows,)
        Marks those of its rows that end in this cause.
    """

    free: KaplanMeier
    event: Bools

    @cached_property
    def _hazard(self) -> Floats:
        return self.free.rows.exits(self.event) / self.free.at_risk

    @cached_property
    def _free_before(self) -> Floats:
        return np.append(1, self.free.survival[:-1])

    @cached_property
    def steps(self) -> Floats:
        """The rise of the curve at each of `free.times`."""
        return self._free_before * self._hazard

    def at(self, times: ArrayLike) -> Floats:
        """Return the chance of having had this event by each time."""
        return read_steps(self.free.times, np.minimum(np.cumsum(self.steps), 1), times, 0)

    def standard_error(self, times: ArrayLike) -> Floats:
        """Return the standard error of the curve at each time."""
        return read_steps(self.free.times, self._errors, times, 0)

    def interval(
        self, times: ArrayLike, level: float = 0.95, scale: Scale = "log-log"
    ) -> tuple[Floats, Floats]:
        """Return pointwise lower and upper limits, symmetric on the given scale."""
        margin = self.free.correction.multiplier(level) * self.standard_error(times)
        return limits_of(self.at(times), margin, scale)

    def time_lost(self, horizon: float) -> tuple[float, float]:
        """Return the area under the curve up to the horizon, and its standard error."""
        require_positive("horizon", horizon)
        remaining = np.maximum(horizon - self.free.times, 0)
        lost_until = np.cumsum(self.steps * remaining)
        jumps, expected = self._influence(remaining, lost_until[-1] - lost_until)
        variance = self.free.rows.covariance(jumps[:, None], expected[:, None])[0, 0]
        return float(lost_until[-1]), float(np.sqrt(variance))

    @cached_property
    def _errors(self) -> Floats:
        # What is still to come after u is F(t) - F(u), which splits into a part in u and one in t.
        incidence, ones = np.cumsum(self.steps), np.ones(len(self.steps))
        parts = self._influence(ones, -incidence), self._influence(0 * ones, ones)
        jumps, expected = (np.column_stack(each) for each in zip(*parts, strict=True))
        variance = self.free.rows.variance_over_time(jumps, expected, np.column_stack([ones, incidence]))
        return np.where(incidence > 0, np.sqrt(variance), 0)

    def _influence(self, worth: Floats, to_come: Floats) -> tuple[Floats, Floats]:
        """Return the jumps and expected values for the residuals of a weighted sum of the curve's steps.

        An event of this cause at u adds worth(u) * S(u-) / Y(u), and one of any cause takes away a survivor's
        share of all that is still to come: to_come(u) / (Y(u) - d(u)).
        """
        added = worth * self._free_before / self.free.at_risk
        taken_jumps, taken_expected = self.free.influence(to_come)
        return added[self.free.rows.last] * self.event - taken_jumps, added * self._hazard - taken_expected
