"""A policy's settings as plain numbers, the form in which kernels take them."""

from typing import NamedTuple

from sojourn.bandits.estimators.arrays import lean_kernel

#: What a policy estimates.
NO_MODEL, COX, SHARES, MEAN_TIMES = range(4)
#: How it turns the estimate into probabilities.
EQUAL, THOMPSON, BALANCE, COMMIT = range(4)


class Rule(NamedTuple):
    """The fields are those of the policies, with 0 for an option that is not in use.

    Attributes
    ----------
    direction : float
        1 if sooner events are better, and -1 if later ones are.
    urgency : float
        How fast Thompson sampling narrows as the planned size nears.
    """

    model: int
    choice: int
    direction: float
    floor: float
    control_share: float
    periods: int = 1
    #: Without a plan, this only sets the first length of the entry periods.
    planned_size: int = 1000
    urgency: float = 0.0
    cutpoint: float = 0.0
    precision: float = 0.0


@lean_kernel
def current_size(planned_size: int, arrivals: int) -> int:
    """Return the planned size, doubled as often as the arrivals have reached it."""
    while planned_size <= arrivals:
        planned_size *= 2
    return planned_size
