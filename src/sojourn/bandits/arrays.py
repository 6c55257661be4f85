"""The arrays that the bandits' kernels share. Python allocates them; kernels only fill them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.kernels import kernel, kernel_array

if TYPE_CHECKING:  # it loads pandas, which a blind policy does not need
    from sojourn.data.features import Features
    from sojourn.survival.criteria import Count

#: Compiles a kernel that allocates nothing, and so needs no reference counts, which would cost more than the
#: arithmetic of an arrival.
lean_kernel = kernel(allocates=False, no_cfunc_wrapper=True)
#: The same for a private kernel, which compiles sooner because Python cannot call it.
inner_kernel = kernel(allocates=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
#: The same for sums, which vectorise only if their terms may be regrouped.
summing_kernel = kernel(allocates=False, no_cfunc_wrapper=True, fastmath={"reassoc", "contract", "nsz"})
#: An index cast to this skips the test for negative values, which matters in the innermost loops.
unsigned = np.uintp
#: For passing to kernels, where each literal number would compile a copy of its own.
ZERO: Any = np.int64(0)
ADD: Any = np.int64(1)
REMOVE: Any = np.int64(-1)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Simulated people, with what would happen to each on every arm."""

    entry: Floats  #: (n,) sorted calendar times
    times: Floats  #: (n, n_arms) age at the event on each arm, infinite if never
    dropout: Floats  #: (n, n_arms) age at loss to follow-up, infinite if never
    features: "Features | None" = None  #: the covariates, if the scenario has any
    best: Bools | None = None  #: (n, n_arms) each person's best arms, if they differ between people
    stratum: Ints | None = None  #: (n,) codes, if there are strata
    cluster: Ints | None = None  #: (n,) codes, if there are clusters
    competing: Floats | None = None  #: (n, n_arms) age at a competing event, if there are any

    @cached_property
    def outcomes(self) -> tuple[Floats, Bools]:
        """The age at which follow-up would end on each arm, and whether in the event."""
        seen = (self.times <= self.dropout) & np.isfinite(self.times)
        return kernel_array(np.minimum(self.times, self.dropout)), kernel_array(seen, bool)

    def counting(self, count: "Count") -> "Cohort":
        """Return the cohort as a policy sees it: a competing event is the event, or else that never comes."""
        if self.competing is None:
            return self
        if count == "any":
            return replace(self, times=np.minimum(self.times, self.competing), competing=None)
        comes_first = self.competing < np.minimum(self.times, self.dropout)
        times, dropout = (np.where(comes_first, inf, ages) for ages in (self.times, self.dropout))
        return replace(
            self, times=times, dropout=dropout, competing=np.where(comes_first, self.competing, inf)
        )

    def given(self, arms: Ints) -> "People":
        """Return what happens if each person gets the arm listed."""
        (durations, events), cells = self.outcomes, (np.arange(len(arms)), arms)
        return People(self.entry, arms, durations[cells], events[cells])


class People(NamedTuple):
    """Everyone's record, in order of entry.

    `duration` is the age at which follow-up ends, infinite if no end is known. It may lie in the future: a
    fit at some moment uses only what had happened by then.
    """

    entry: Floats
    arm: Ints
    duration: Floats
    event: Bools

    @classmethod
    def empty(cls, capacity: int) -> Self:
        """Make room for a number of people."""
        return cls(
            np.zeros(capacity), np.zeros(capacity, np.int32), np.zeros(capacity), np.zeros(capacity, bool)
        )


class RiskTable(NamedTuple):
    """All that a Cox model of the arms needs: a row for each age with an event, in each stratum.

    Both arrays have the shape (n_arms, capacity). Binned risk sets put exposure in `at_risk`.
    """

    at_risk: Floats
    events: Floats

    @classmethod
    def empty(cls, n_arms: int, capacity: int) -> Self:
        """Make room for a number of rows."""
        return cls(np.zeros((n_arms, capacity + 1)), np.zeros((n_arms, capacity + 1)))


class Posterior(NamedTuple):
    """What is known of the arms, on a scale that rises as events come sooner.

    Attributes
    ----------
    mean : ndarray of shape (n_arms,)
    covariance : ndarray of shape (n_arms, n_arms)
        With two arms, only the variances of differences between arms have a meaning.
    outcomes : ndarray of shape (n_arms, 2)
        For dichotomised policies, the people without and with an event by the cutpoint.
    totals : ndarray of shape (4,)
        At `EVENTS`, `INFORMATION` (the data's precision for the contrast of two arms), `ARRIVALS` and `UNIT`
        (for a restricted mean or a share, how much of it one unit of `mean` is).
    pair_people : ndarray of shape (n_arms, n_arms)
        For policies with a goal, the sum of n₁n₂ / (n₁ + n₂) over periods of entry.
    surplus : ndarray of shape (n_arms,)
        For them too, the sum over those people of what their outcomes show beyond `mean`.
    """

    mean: Floats
    covariance: Floats
    outcomes: Floats
    totals: Floats
    pair_people: Floats
    surplus: Floats

    @classmethod
    def empty(cls, n_arms: int) -> Self:
        """Make room for a number of arms."""
        return cls(
            np.zeros(n_arms),
            np.eye(n_arms),
            np.zeros((n_arms, 2)),
            np.zeros(4),
            np.zeros((n_arms, n_arms)),
            np.zeros(n_arms),
        )


EVENTS, INFORMATION, ARRIVALS, UNIT = range(4)


def censor_at(duration: Floats, event: Bools, max_age: float) -> tuple[Floats, Bools]:
    """End everyone's follow-up at an age."""
    if max_age == inf:
        return duration, event
    return np.minimum(duration, max_age), event & (duration <= max_age)


@lean_kernel
def current_size(planned_size: int, arrivals: int) -> int:
    """Return the planned size, doubled as often as the arrivals have reached it."""
    while planned_size <= arrivals:
        planned_size *= 2
    return planned_size
