"""How many standard errors a difference needs: at any of a run of looks, and at the one final analysis."""

from functools import cache
from math import inf, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

from sojourn.bandits.arrays import lean_kernel
from sojourn.errors import require_between

#: The running boundary is lowest at about ten times this information on a log hazard ratio.
UNIT_INFORMATION = 4.0
#: The information in one event between equal arms, which stands in until there is any.
ONE_EVENT = 0.25
#: With a planned size, running looks are run at this share of alpha, and the final analysis at that. They
#: sum past 1 because the running boundary is cautious, and most runs that cross it would cross the final one.
RUNNING_SHARE, FINAL_SHARE = 0.4, 0.9
#: See `final_z`.
INFLATION = 0.27


def require_alpha(alpha: float) -> None:
    """Refuse an error rate for which there is no boundary."""
    require_between("alpha", alpha, 1e-12, 0.5)


class Boundary(NamedTuple):
    """The running boundary for a two-sided error `alpha`, or the final one `z` wherever that is lower."""

    alpha: float
    z: float = inf


@lean_kernel
def critical_z(boundary: Boundary, information: float) -> float:
    """Return the boundary at a log-rank variance. The running one is Robbins's normal mixture."""
    units = (information or ONE_EVENT) / UNIT_INFORMATION
    running = sqrt((1 + 1 / units) * (log(1 + units) - 2 * log(boundary.alpha)))
    return min(running, boundary.z)


@cache
def final_z(alpha: float, leeway: float) -> float:
    """Return the boundary of a final analysis with a two-sided error `alpha`.

    A policy that stops gathering evidence whenever z is high inflates the error of a boundary c. If it can
    vary the information from each person by a factor r, the worst that it can do is to multiply the error by
    about 1 + INFLATION · c² · ln r (`python -m benchmarks.goals.boundary`). `leeway` is ln r.
    """
    if leeway == inf:
        return inf
    z = 0.0
    for _ in range(30):
        z = -NormalDist().inv_cdf(alpha / 2 / (1 + INFLATION * z**2 * leeway))
    return z
