"""Policies to compare with: those that dichotomise, ignore censoring or do not adapt."""

from dataclasses import dataclass

from sojourn.bandits import rule
from sojourn.bandits.policies.base import Policy


@dataclass(frozen=True)
class DichotomisedThompson(Policy):
    """Thompson sampling on whether the event came by a cutpoint, with a uniform prior for each arm.

    Parameters
    ----------
    cutpoint : float
        Time since entry. People count only once they are this old, and not if they dropped out before it.
    floor, control_share
        See `Policy`.
    """

    name = "dichotomised-thompson"
    _model, _choice = rule.SHARES, rule.THOMPSON

    cutpoint: float


@dataclass(frozen=True)
class DichotomisedExploreThenCommit(Policy):
    """Explore-then-commit for two arms, on whether the event came by a cutpoint.

    Parameters
    ----------
    cutpoint : float
        Time since entry. People count only once they are this old, and not if they dropped out before it.
    precision : float
        The target, as one over the variance of the log hazard ratio that the two shares imply.
    floor
        See `Policy`.
    """

    name = "dichotomised-etc"
    _model, _choice = rule.SHARES, rule.COMMIT

    cutpoint: float
    precision: float


@dataclass(frozen=True)
class NaiveThompson(Policy):
    """Thompson sampling on the mean of the event times seen so far: a warning, since it ignores censoring.

    Parameters
    ----------
    floor, control_share
        See `Policy`.
    """

    name = "naive"
    _model, _choice = rule.MEAN_TIMES, rule.THOMPSON


@dataclass(frozen=True)
class EqualAllocation(Policy):
    """Give every open arm the same chance throughout.

    Parameters
    ----------
    control_share
        See `Policy`.
    """

    name = "equal"
    _model, _choice = rule.NO_MODEL, rule.EQUAL
