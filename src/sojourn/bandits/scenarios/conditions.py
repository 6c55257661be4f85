"""The conditions of a simulated experiment that do not depend on the arm: enrolment, drift and rounding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Floats
from sojourn.errors import InputError, require_between, require_choice, require_count, require_positive

MOST_PEOPLE = 100_000_000
MOST_LOG_HAZARD = 20.0


def finite_numbers(name: str, values: ArrayLike, least: float = 0.0, most: float = np.inf) -> Floats:
    """Return a setting as an array of finite numbers in a closed range, or refuse it."""
    try:
        array = np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        array = np.array([np.nan])
    if not np.all(np.isfinite(array) & (array >= least) & (array <= most)):
        bounds = f"of at least {least:g}" if most == np.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must hold finite numbers {bounds}, not {values!r}.")
    return array


class Law(Protocol):
    """A distribution of ages. The age at which the hazard has summed to an Exp(1) draw is a draw from it."""

    def cumulative_hazard(self, ages: Floats) -> Floats:
        """Return the hazard summed up to each age."""

    def age_at(self, hazards: Floats) -> Floats:
        """Return the age at which each cumulative hazard is reached, or infinity if it never is."""


@dataclass(frozen=True, eq=False)
class Conditions:
    """When people enter and how the calendar acts on their hazard. `Scenario` documents the fields."""

    n: int
    horizon: float = 1.0
    enrolment: Literal["even", "random"] | Sequence[float] = "even"
    batches: int | None = None
    drift: float = 0.0
    shocks: Mapping[float, float] | None = None
    rounding: float | None = None
    entry_times: Floats | None = None

    def __post_init__(self) -> None:
        require_count("n", self.n, 2, MOST_PEOPLE)
        require_positive("horizon", self.horizon)
        require_between("drift", self.drift, -MOST_LOG_HAZARD, MOST_LOG_HAZARD)
        if isinstance(self.enrolment, str):
            require_choice("enrolment", self.enrolment, ("even", "random"))
        elif not finite_numbers("enrolment", self.enrolment).any():
            raise InputError("enrolment needs a period with a rate above 0.")
        if self.entry_times is not None:
            if not (isinstance(self.enrolment, str) and self.enrolment == "even"):
                raise InputError("Give either recorded entry times or an enrolment, not both.")
            if not (self.entry_times.size and np.ptp(self.entry_times)):
                raise InputError("The entry times are all the same, so nobody could learn from anybody else.")
        if self.batches is not None:
            require_count("batches", self.batches)
        if self.rounding is not None:
            require_positive("rounding", self.rounding)
        if not isinstance(self.shocks, Mapping | None):
            raise InputError("shocks must map calendar times to hazard factors, as in {0.5: 2.0}.")
        for moment, factor in (self.shocks or {}).items():
            require_between("The time of a shock", moment, 0, self.horizon)
            require_positive("The factor of a shock", factor)

    def entry(self, rng: np.random.Generator) -> Floats:
        """Return the sorted entry times."""
        if isinstance(self.enrolment, str) and self.enrolment == "random":
            return self._on_calendar(np.sort(1 - rng.random(self.n)))
        return self._fixed_entry.copy()

    def event_ages(self, law: Law, hazards: Floats, entry: Floats) -> Floats:
        """Return the age at which each person has lived through their share of hazard."""
        if self.drift:
            hazards = hazards * np.exp(self.drift * (0.5 - entry / self.horizon))
        previous = 1.0
        for moment, factor in sorted((self.shocks or {}).items()):
            # What is left of a person's share at the shock is used up at the new pace.
            spent = np.where(entry < moment, law.cumulative_hazard(np.maximum(moment - entry, 0)), 0)
            spent = np.minimum(spent, hazards)
            hazards = spent + (hazards - spent) * (previous / factor)
            previous = factor
        ages = law.age_at(hazards)
        return ages if self.rounding is None else _round_up(ages / self.rounding) * self.rounding

    @cached_property
    def _fixed_entry(self) -> Floats:
        if self.entry_times is not None:
            recorded = np.sort(self.entry_times) - self.entry_times.min()
            picked = np.linspace(0, recorded.size - 1, self.n).round().astype(np.int64)
            if self.batches is None:  # one factor, so that whole weeks stay whole
                return np.asarray(recorded[picked] * (self.horizon / recorded[-1]))
            return self._on_calendar(recorded[picked] / recorded[-1])
        shares = np.arange(1, self.n + 1) / self.n
        if isinstance(self.enrolment, str):
            return self._on_calendar(shares)
        ends = np.append(0.0, np.cumsum(self.enrolment, dtype=np.float64))
        ends /= ends[-1]
        period = np.searchsorted(ends, shares) - 1
        within = (shares - ends[period]) / (ends[period + 1] - ends[period])
        return self._on_calendar((period + within) / (ends.size - 1))

    def _on_calendar(self, shares: Floats) -> Floats:
        if self.batches is None:
            return shares * self.horizon
        return _round_up(shares * self.batches) * self.horizon / self.batches


def _round_up(values: Floats) -> Floats:
    """Round up, but leave alone what is a whole number but for rounding error."""
    return np.asarray(np.ceil(values * (1 - 1e-12)))
