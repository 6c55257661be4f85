"""What a data cut shows about the experiment's goal: the estimates, and the decisions that they allow."""

from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.bandits.arrays import People
from sojourn.bandits.goals import HazardRatio, follow_up_of
from sojourn.bandits.verdicts.decisions import AnalysisPlan, Gains
from sojourn.bandits.verdicts.differences import ESTIMATE, JOINT_LOWER, LEAD
from sojourn.bandits.verdicts.grouped import Groups
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.values import comparable_values
from sojourn.survival.criteria import RestrictedMean
from sojourn.survival.ties import reaches

VALUES = ("value", "value_lower", "value_upper")
DIFFERENCES = ("difference", "difference_lower", "difference_upper")
NET_DIFFERENCES = ("net_difference", "net_difference_lower", "net_difference_upper")
RATIOS = ("hazard_ratio", "lower", "upper")


@dataclass(frozen=True)
class Look:
    """When a data cut is analysed, and by what plan.

    Attributes
    ----------
    cut : DataCut
    plan : AnalysisPlan
    last_moment : float or None
        Once enrolment is closed, the moment up to which the final analysis counts outcomes.
    final : bool
    """

    cut: DataCut
    plan: AnalysisPlan
    last_moment: float | None
    final: bool

    @classmethod
    def at(cls, cut: DataCut, level: float) -> Self:
        """Place a data cut of an experiment that has a goal."""
        plan = cut.settings.analysis_plan(len(cut.labels), 1 - level, cut.leeway_before_goal)
        if cut.steering[-1].enrolment != "closed" or not len(cut.entry):
            return cls(cut, plan, None, False)
        last_moment = float(cut.entry[-1] + follow_up_of(plan.goal))
        needed = last_moment - cut.entry if isinstance(plan.goal, HazardRatio) else plan.goal.end
        complete = (cut.end <= cut.recorded_to) | reaches(cut.recorded_to - cut.entry, needed)
        return cls(cut, plan, last_moment, bool(complete.all()))

    @property
    def counts_to(self) -> float:
        """The moment up to which outcomes count."""
        return min(self.cut.complete_to, inf if self.last_moment is None else self.last_moment)

    @property
    def is_withheld(self) -> bool:
        """Whether nothing may be shown yet."""
        return not (self.final or self.plan.interim_looks)

    @property
    def has_final_boundary(self) -> bool:
        """Whether this is the final analysis of enrolment that went to plan."""
        return self.final and self.plan.is_on_plan(len(self.cut.arm))


@dataclass(frozen=True)
class Verdict:
    """What a look shows. Arms are codes.

    Attributes
    ----------
    estimates : dict
        The columns of the status that the goal adds or replaces.
    gains : Gains
    contenders : ndarray of shape (n_arms,)
        Marks the arms among which `best` is so, or was sought.
    best, leader : int or None
    equivalent : bool
        Whether all contenders lie within the margin.
    decisions : list of str
    """

    estimates: dict[str, Floats]
    gains: Gains
    contenders: Bools
    best: int | None
    leader: int | None
    equivalent: bool
    decisions: list[str]

    @classmethod
    def of(cls, look: Look) -> Self:
        """Compare the arms."""
        cut, margin, n_arms = look.cut, look.plan.margin_of_table, len(look.cut.labels)
        people, groups = cut.people(look.counts_to)
        table, values = cut.side_by_side(
            *(partial(part, look, people, groups) for part in (_compare, _values))
        )
        estimates, gains = (
            _estimates(look, table, values),
            Gains.of(table, cut.settings.better, look.plan.costs),
        )
        if cut.is_descriptive:
            return cls(estimates, gains, cut.steering[-1].active, None, None, False, [""] * n_arms)
        beaten = gains.beaten(np.ones(n_arms, bool))
        contenders, best = _seek_best(cut, gains, beaten)
        words = ["", *(gains.against_control(arm, margin) for arm in range(1, n_arms))]
        decisions = [word or "inferior" * bool(lost) for word, lost in zip(words, beaten, strict=True)]
        if best is not None:
            decisions[best] = "best"
        equivalent = margin is not None and gains.all_within(margin, contenders)
        leader = _leader(gains, contenders, table[..., LEAD] != 0) if best is None else best
        return cls(estimates, gains, contenders, best, leader, equivalent, decisions)


def withheld_estimates(look: Look) -> dict[str, float]:
    """Return the columns of the status that would give the results away, empty."""
    names: tuple[str, ...] = (
        RATIOS if isinstance(look.plan.goal, HazardRatio) else RATIOS + VALUES + DIFFERENCES
    )
    names += NET_DIFFERENCES * (look.plan.costs is not None)
    return dict.fromkeys(("events", "events_counted", "competing", *names), np.nan)


def against_control(table: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each arm's difference from the first in a table, and its joint limits."""
    return table[:, 0, ESTIMATE], table[:, 0, JOINT_LOWER], 0.0 - table[0, :, JOINT_LOWER]


def closest_rival(verdict: Verdict, arm: int) -> int:
    """Return the other contender over which an arm has the least lead."""
    rivals = [int(other) for other in np.flatnonzero(verdict.contenders) if other != arm]
    return min(rivals, key=lambda other: verdict.gains.lead[arm, other])


def leader_without_goal(cut: DataCut) -> int | None:
    """Return the arm with the best restricted mean over the ages seen."""
    people, groups = cut.people(cut.complete_to)
    if cut.is_descriptive or not (people.event.any() and people.duration.any()):
        return None
    plan = AnalysisPlan(RestrictedMean(float(people.duration.max())), None, inf)
    gains = Gains.of(plan.compare(people, inf, len(cut.labels), False, groups), cut.settings.better)
    return _leader(gains, _rival_sets(cut)[0], gains.lead != 0)


def _compare(look: Look, people: People, groups: Groups | None) -> Floats:
    n_arms = len(look.cut.labels)
    table = look.plan.compare(people, inf, n_arms, look.has_final_boundary, groups)
    was_retired = np.zeros(n_arms, bool)
    for change in look.cut.steering:
        was_retired[: len(change.active)] |= ~change.active
    if look.has_final_boundary and look.plan.interim_looks and was_retired.any():
        # Retiring an arm stops its comparisons at a time that their results may have chosen.
        stopped = was_retired[:, None] | was_retired
        table[stopped] = look.plan.compare(people, inf, n_arms, False, groups)[stopped]
    return table


def _values(look: Look, people: People, groups: Groups | None) -> Floats | None:
    """Return each arm's value and limits, unless the goal is a hazard ratio."""
    goal, n_arms = look.plan.goal, len(look.cut.labels)
    if isinstance(goal, HazardRatio):
        return None
    boundary = look.plan.boundary(look.has_final_boundary, n_arms)
    return comparable_values(look.cut, people, groups, goal, boundary)


def _estimates(look: Look, table: Floats, values: Floats | None) -> dict[str, Floats]:
    estimate, lower, upper = against_control(table)
    if values is None:
        return dict(zip(RATIOS, np.exp([-estimate, -upper, -lower]), strict=True))
    columns = dict(zip(VALUES + DIFFERENCES, [*values.T, estimate, lower, upper], strict=True))
    if (costs := look.plan.costs) is None:
        return columns
    handicap = (costs - costs[0]) * (-1 if look.cut.settings.better == "longer" else 1)
    net = (each + handicap for each in (estimate, lower, upper))
    return columns | {"cost": costs} | dict(zip(NET_DIFFERENCES, net, strict=True))


def _seek_best(cut: DataCut, gains: Gains, beaten: Bools) -> tuple[Bools, int | None]:
    sets, untried = _rival_sets(cut), _untried(cut)
    for among in sets:
        # Unless those left out are shown to be worse, the rest were picked by their results.
        strict = gains if (among | beaten | untried).all() else gains._replace(lower=gains.joint_lower)
        if (named := strict.best(among)).any():
            return among, int(named.argmax())
    return sets[0], None


def _untried(cut: DataCut) -> Bools:
    return np.asarray(np.bincount(cut.arm, minlength=len(cut.labels)) == 0)


def _rival_sets(cut: DataCut) -> list[Bools]:
    """Return the sets in which to seek a best arm: the open arms, or the last left and those retired last."""
    sets = [cut.steering[-1].active]
    if cut.steering[-1].enrolment == "closed" and (tried := sets[0] & ~_untried(cut)).any():
        sets = [tried]
    if sets[0].sum() > 1:
        return sets
    for change in reversed(cut.steering):
        if change.active.sum() < sets[0].sum():
            break
        if change.active.sum() > sets[0].sum():
            sets.insert(0, change.active)
    earlier = [np.pad(active, (0, len(cut.labels) - len(active))) for active in sets[:-1]]
    return [np.ones(len(cut.labels), bool), *earlier]


def _leader(gains: Gains, contenders: Bools, told_apart: Bools) -> int | None:
    """Return the contender whose worst comparison is the best, unless nothing tells them apart yet."""
    arms = np.flatnonzero(contenders)
    leads, told_apart = gains.lead[np.ix_(arms, arms)], told_apart[np.ix_(arms, arms)]
    if not told_apart.any():
        return None
    worst = np.where(told_apart, leads, np.inf).min(axis=1)
    return int(arms[np.where(np.isfinite(worst), worst, -np.inf).argmax()])
