"""The analysis of an experiment with a goal: which boundary holds, and what the differences then decide."""

from dataclasses import dataclass
from itertools import combinations
from math import log
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sojourn.aliases import Better, Bools, Floats
from sojourn.bandits.arrays import People
from sojourn.bandits.goals import Goal, HazardRatio, require_goal
from sojourn.bandits.verdicts.boundaries import FINAL_SHARE, RUNNING_SHARE, Boundary, final_z, require_alpha
from sojourn.bandits.verdicts.differences import ESTIMATE, JOINT_LOWER, LEAD, LOWER, N_FIELDS, differences
from sojourn.bandits.verdicts.grouped import GroupedLook, Groups
from sojourn.bandits.verdicts.hazard_ratios import log_ratio_table
from sojourn.errors import InputError, require_positive

Decision: TypeAlias = Literal["", "better", "equivalent", "futile", "worse"]
#: Enrolment that closes within this share of the planned size was not timed by the results.
SIZE_TOLERANCE = 0.05


def require_goal_for(goal: Goal | None, margin: float | None, interim_looks: bool) -> None:
    """Refuse settings of the analysis that would have no effect."""
    if goal is None and (margin is not None or not interim_looks):
        raise InputError("margin and interim_looks need a goal.")


@dataclass(frozen=True)
class AnalysisPlan:
    """What is fixed before the data are seen.

    Attributes
    ----------
    goal : Goal
    planned_size : int or None
    leeway : float
        The policy's.
    alpha : float
    margin : float or None
        The least difference that matters, in the goal's unit.
    interim_looks : bool
        Whether results are shown before the final analysis.
    costs : ndarray of shape (n_arms,) or None
    """

    goal: Goal
    planned_size: int | None
    leeway: float
    alpha: float = 0.05
    margin: float | None = None
    interim_looks: bool = True
    costs: Floats | None = None

    def __post_init__(self) -> None:
        require_goal(self.goal)
        require_alpha(self.alpha)
        if self.margin is None:
            return
        require_positive("margin", self.margin)
        if isinstance(self.goal, HazardRatio):
            if self.margin <= 1:
                raise InputError(
                    f"The margin of a hazard ratio is a ratio above 1, such as 1.2, not {self.margin:g}."
                )
        elif self.margin >= self.goal.ceiling:
            raise InputError(
                f"The margin is in the goal's unit, so it must be below {self.goal.ceiling:g}."
                + " Write 5 points as 0.05." * self.goal.is_probability
            )

    def is_on_plan(self, n_people: int) -> bool:
        """Say whether enrolment that closed at this size cannot have been timed by the results."""
        if not self.interim_looks:
            return True
        return (
            self.planned_size is not None and abs(n_people / self.planned_size - 1) <= SIZE_TOLERANCE + 1e-9
        )

    def boundary(self, final: bool, n_comparisons: int = 1) -> Boundary:
        """Return the boundary of a running look, or of the final analysis of enrolment that went to plan."""
        alpha = self.alpha / n_comparisons
        if not self.interim_looks:
            return Boundary(alpha, final_z(alpha, self.leeway)) if final else Boundary(0.0)
        if self.planned_size is None:
            return Boundary(alpha)
        if final:
            return Boundary(RUNNING_SHARE * alpha, final_z(FINAL_SHARE * alpha, self.leeway))
        return Boundary(RUNNING_SHARE * alpha)

    def compare(
        self, people: People, now: float, n_arms: int, final: bool, groups: Groups | None = None
    ) -> Floats:
        """Return the table of `differences`, or for a hazard ratio that of minus its log."""
        alone, joint = self.boundary(final), self.boundary(final, n_arms - 1)
        if groups is not None:
            look = GroupedLook(people, groups, now, self.goal)
            return look.table(n_arms, combinations(range(n_arms), 2), alone, joint)
        if isinstance(self.goal, HazardRatio):
            return log_ratio_table(people, now, n_arms, alone, joint)
        table = np.zeros((n_arms, n_arms, N_FIELDS))
        differences(
            people, len(people.entry), now, (self.goal.end, self.goal.is_probability), alone, joint, table
        )
        return table

    @property
    def margin_of_table(self) -> float | None:
        """The margin on the scale of `compare`."""
        return log(self.margin) if self.margin and isinstance(self.goal, HazardRatio) else self.margin


class Gains(NamedTuple):
    """How much better the row's arm is than the column's, at one look or along leading axes at several."""

    estimate: Floats
    lead: Floats
    lower: Floats
    joint_lower: Floats

    @classmethod
    def of(cls, table: Floats, better: Better, costs: Floats | None = None) -> "Gains":
        """Turn a table of differences round if shorter times are better, and take off the arms' costs."""
        turned = table if better == "longer" else table.swapaxes(-2, -3)
        if costs is not None:
            turned = turned - np.subtract.outer(costs, costs)[..., None]
        return cls(*(turned[..., field] for field in (ESTIMATE, LEAD, LOWER, JOINT_LOWER)))

    def best(self, contenders: Bools) -> Bools:
        """Mark the contender that beats every other. All must hold at once, so none needs a joint limit."""
        wins = np.count_nonzero((self.lower > 0) & contenders, axis=-1)
        return np.asarray(contenders & (wins == max(1, contenders.sum() - 1)))

    def beaten(self, contenders: Bools) -> Bools:
        """Mark the contenders to which another is shown to be better."""
        return np.asarray(contenders & (self.joint_lower[contenders] > 0).any(axis=0))

    def all_within(self, margin: float, contenders: Bools) -> bool:
        """Say whether no two contenders differ by the margin."""
        return bool(contenders.sum() > 1 and (self.lower[np.ix_(contenders, contenders)] > -margin).all())

    def against_control(self, arm: int, margin: float | None) -> Decision:
        """Return what the joint limits show of an arm against the first."""
        least, most = self.joint_lower[arm, 0], -self.joint_lower[0, arm]
        if margin is not None and -margin < least and most < margin:
            return "equivalent"
        if least > 0:
            return "better"
        if most < 0:
            return "worse"
        return "futile" if margin is not None and most < margin else ""
