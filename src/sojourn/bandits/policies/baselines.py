"""Policies to compare with: those that dichotomise, ignore censoring or do not adapt."""

from dataclasses import dataclass

from sojourn.bandits.allocation import BETA_THOMPSON, COMMIT, EQUAL, THOMPSON, AllocationRule
from sojourn.bandits.estimators.tracker import MEAN_TIMES, SHARES, Estimator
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
    rule = AllocationRule(BETA_THOMPSON)

    cutpoint: float

    @property
    def estimator(self) -> Estimator:
        """Each arm's share with the event by the cutpoint."""
        return Estimator(SHARES, cutpoint=float(self.cutpoint))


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

    cutpoint: float
    precision: float

    @property
    def estimator(self) -> Estimator:
        """Each arm's share with the event by the cutpoint."""
        return Estimator(SHARES, cutpoint=float(self.cutpoint))

    @property
    def rule(self) -> AllocationRule:
        """An even split, and then the leader."""
        return AllocationRule(COMMIT, precision=float(self.precision))


@dataclass(frozen=True)
class NaiveThompson(Policy):
    """Thompson sampling on the mean of the event times seen so far: a warning, since it ignores censoring.

    Parameters
    ----------
    floor, control_share
        See `Policy`.
    """

    name = "naive"
    estimator = Estimator(MEAN_TIMES)
    rule = AllocationRule(THOMPSON)


@dataclass(frozen=True)
class EqualAllocation(Policy):
    """Give every open arm the same chance throughout.

    Parameters
    ----------
    control_share
        See `Policy`.
    """

    name = "equal"
    rule = AllocationRule(EQUAL)

    def leeway(self, n_arms: int) -> float:
        """Return 0, since nothing adapts."""
        return 0.0
