"""How an experiment stands."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Bools, Ints, Label
from sojourn.bandits.goals import Goal, HazardRatio, last_age
from sojourn.errors import require_between, require_positive
from sojourn.experiments.analysis import description, estimates, wording
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.spelling import age_in_words, number
from sojourn.experiments.analysis.values import Staggering
from sojourn.experiments.analysis.verdict import (
    DIFFERENCES,
    RATIOS,
    Look,
    Verdict,
    leader_without_goal,
    withheld_estimates,
)
from sojourn.experiments.log.state import Enrolment
from sojourn.experiments.results import Moment
from sojourn.survival.kaplan_meier import KaplanMeier
from sojourn.survival.ties import reaches

_MOST_PERIODS = 30
_PEOPLE_IN_PERIOD = 20


@dataclass(frozen=True, repr=False)
class Status:
    """An experiment as of a moment.

    Attributes
    ----------
    arms : DataFrame
        Indexed by arm. `assigned` and `events` are totals; `events_counted` leaves out events after
        `complete_to`, as every estimate does. `hazard_ratio` is against the first arm, with the always-valid
        limits `lower` and `upper`. `share_with_event` is the Kaplan-Meier share by the time `by`, missing if
        nobody in the arm has been followed so long. `retired` marks arms that took nobody new. The estimates
        use only people to whom no arm was closed and, under a personalised policy, only those who got
        theirs by the floor. A restricted mean or a share adds each arm's `value` and its `difference` from
        the first arm's, each with `_lower` and `_upper` limits, and any goal adds a `decision`.
        The values describe the same periods of entry, even if arms were added or retired.
        `competing` and `dropouts` count the other endings. `reporting_delay` is how late the arm's reports
        come, and `late_reports` counts those that broke a stated lag or `complete_to`. Limits add `capacity`
        and the `room` left in this period, and costs add `cost` and `net_difference` with its limits.
    verdict, next_step, goal_in_words, lead : str
    cautions : list of str
    methods : str
        A paragraph to quote.
    planned_size : int or None
    pending_events : int
        The events that will count once outcomes are complete to their date.
    competing_counts : bool
        Whether there are competing events, and the estimates count them as the event.
    best : Label or None
        The arm shown by the goal to be better than every other open arm or, once only one is open, than
        those before.
    leader : Label or None
        The arm that is ahead over the ages seen so far, which may be by chance.
    goal : RestrictedMean, SurvivalAt, HazardRatio or None
    final : bool
        Whether this is the final analysis.
    as_of, complete_to : number, date, datetime or None
    better : {"longer", "shorter"}
    state : {"running", "paused", "closed"}
    by : float or None
    level : float
    in_days : bool
        Whether times are in days; otherwise they are in the unit of the experiment's numbers.
    in_the_past : bool
        Whether `as_of` lies before the present.
    allocation : DataFrame
        The entrants of each arm (columns) in each period, indexed by its start and end.
    """

    verdict: str
    best: Label | None
    as_of: Moment | None
    complete_to: Moment | None
    better: Better
    state: Enrolment
    by: float | None
    level: float
    in_days: bool
    in_the_past: bool
    allocation: pd.DataFrame
    goal: Goal | None
    leader: Label | None
    final: bool
    next_step: str
    goal_in_words: str
    lead: str
    cautions: list[str]
    methods: str
    planned_size: int | None
    pending_events: int
    competing_counts: bool
    _cut: DataCut = field(compare=False)
    #: The columns of `arms` but for hazard ratios and shares that only describe, which wait until asked for.
    _columns: dict[str, Any] = field(compare=False)

    @cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each arm."""
        ratios = {} if RATIOS[0] in self._columns else estimates.hazard_ratios(self._cut, self.level, None)
        shares = {"share_with_event": [estimates.share_by(curve, self.by) for curve in self.curves.values()]}
        first = dict.fromkeys(("assigned", "events", "events_counted", *RATIOS, *shares))
        return self._by_arm(first | self._columns | ratios | shares)

    @cached_property
    def curves(self) -> dict[Label, KaplanMeier | None]:
        """Each arm's Kaplan-Meier curve; None if it has nobody."""
        cut = self._cut
        if not (cut.settings.interim_looks or self.final):
            return dict.fromkeys(cut.labels)
        return dict(zip(cut.labels, estimates.arm_curves(cut), strict=True))

    def _by_arm(self, columns: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=pd.Index(self._cut.labels, dtype=object, name="arm"))

    @cached_property
    def incidence(self) -> pd.DataFrame:
        """Each `arm`'s `share` with each cause by the time `by`, with `lower` and `upper` limits.

        `competing` names the cause, and is None for the event itself. The shares are Aalen and Johansen's,
        weighted as the goal's values are.
        """
        return estimates.incidence(self._cut, self.by, self.level)

    @property
    def value_in_words(self) -> str | None:
        """What the column `value` holds, if there is one."""
        if isinstance(self.goal, HazardRatio | None):
            return None
        when = age_in_words(self.goal.end, self.in_days)
        event = "any event" if self.competing_counts else "the event"
        return (
            f"share without {event} at {when}" if self.goal.is_probability else f"restricted mean to {when}"
        )

    def __repr__(self) -> str:
        lines = [f"Enrolment is {self.state}. A {self.better} time to the event is better."]
        if self.as_of is not None:
            complete = (
                "are awaited" if self.complete_to is None else f"count as complete to {self.complete_to}"
            )
            lines.append(f"As of {self.as_of}; outcomes {complete}.")
        shown = self._by_arm(self._columns) if self.value_in_words else self.arms
        legend = f"The limits hold together at {100 * self.level:g}%."
        when = age_in_words(self.by or 0, self.in_days)
        if self.value_in_words:
            wanted = ["assigned", "events", "competing", "dropouts", "value", *DIFFERENCES, "net_difference"]
            shown = shown.filter([*wanted, "decision", "retired"])
            shown = shown.rename(columns=lambda name: name.removeprefix("difference_"))
            legend += f" The value is the {self.value_in_words}, and the difference is from the first arm."
        elif self.by is not None:
            legend += f" The share with the event is by {when}."
            if Staggering.of(self._cut).is_staggered:  # the plain shares would show the trend over time
                shown = shown.assign(share_with_event=self.incidence["share"].to_numpy()[: len(shown)])
        seldom = shown.filter(["competing", "dropouts", "reporting_delay", "late_reports", "retired"])
        shown = shown.drop(columns=seldom.columns[~seldom.any()])
        lines += ["", _as_text(shown.reset_index()), "", legend]
        if self._cut.causes and self.incidence["share"].notna().any():
            fate = "counts as the event" if self.competing_counts else "means that the event never comes"
            by_cause = self.incidence.fillna({"competing": "(the event)"}).rename(
                columns={"competing": "cause"}
            )
            lines += [
                f"A competing event {fate}. The share with each cause by {when}:",
                "",
                _as_text(by_cause),
                "",
            ]
        return "\n".join([*lines, *self.cautions, self.verdict, f"Next: {self.next_step}"])


def _as_text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format=lambda value: number(value, 3), na_rep="")


class _Findings(NamedTuple):
    """The part of a status that depends on the goal. Arms are codes."""

    verdict: str
    next_step: str
    columns: dict[str, Any]
    leader: int | None = None
    best: int | None = None
    final: bool = False
    lead: str = ""


def _findings(people: DataCut, level: float) -> _Findings:
    if people.settings.goal is None:
        leader = leader_without_goal(people)
        text = wording.without_goal(None if leader is None else people.labels[leader])
        text += f" {wording.NOT_RANDOMISED}" * people.is_descriptive
        return _Findings(text, wording.SET_A_GOAL, {}, leader)
    look = Look.at(people, level)
    verdict = None if look.is_withheld else Verdict.of(look)
    sentences = wording.in_words(look, verdict), wording.next_step(look, verdict)
    if verdict is None:
        return _Findings(*sentences, {**withheld_estimates(look), "decision": ""})
    columns = {**verdict.estimates, "decision": verdict.decisions}
    lead = "" if people.is_descriptive else description.lead_in_words(look, verdict)
    return _Findings(*sentences, columns, verdict.leader, verdict.best, look.final, lead)


def _who_is_left_out(cut: DataCut) -> str:
    text, n_unrandomised = "", 0 if cut.is_descriptive else np.count_nonzero(~cut.by_chance)
    if n_unrandomised:
        text += (
            " Left out, since their arms were chosen elsewhere and not stated to be randomised: "
            f"{n_unrandomised:,}."
        )
    if np.count_nonzero(~cut.comparable) > n_unrandomised:
        tailored = cut.settings.policy.uses_covariates
        how = "got theirs by the floor alone" if tailored else "could have had any of them"
        text += (
            f" The arms get different kinds of people, so they are compared on the "
            f"{cut.comparable.sum():,} who {how}. To use the rest, evaluate the trajectories."
        )
    if cut.n_withdrawn:
        text += f" Assignments withdrawn as mistakes, and left out: {cut.n_withdrawn:,}."
    return text


def status_of(people: DataCut, by: float | None, level: float) -> Status:
    """Analyse a data cut."""
    require_between("level", level, 0.5, 0.999999)
    if by is not None:
        require_positive("by", by)
    labels, clock, settings, goal = people.labels, people.clock, people.settings, people.settings.goal
    max_age = settings.policy.max_age if goal is None else None
    found, ratios = people.side_by_side(
        lambda: _findings(people, level),
        lambda: estimates.hazard_ratios(people, level, max_age) if goal is None else {},
    )
    verdict = found.verdict + (
        "" if max_age is None else f" Hazard ratios hold up to {number(max_age)} after entry."
    )
    by = (
        by
        or (None if isinstance(goal, HazardRatio | None) else goal.end)
        or max_age
        or estimates.usual_time(people)
    )

    def count(marked: Bools) -> Ints:
        return np.bincount(people.arm[marked], minlength=len(labels))

    columns: dict[str, Any] = {
        "assigned": np.bincount(people.arm, minlength=len(labels)),
        "events": count(people.event),
        "events_counted": count(people.counted & people.comparable),
        "retired": ~people.steering[-1].active,
        "competing": count(people.cause >= 0),
        "dropouts": count((people.end < inf) & ~people.happened),
        "reporting_delay": people.reporting.delay,
        "late_reports": people.reporting.n_broken,
    }
    if people.room:
        for name, by_arm in (("capacity", settings.resources.capacity), ("room", people.room)):
            columns[name] = [by_arm.get(arm, np.nan) for arm in range(len(labels))]
    return Status(
        verdict=verdict + _who_is_left_out(people),
        best=None if found.best is None else labels[found.best],
        as_of=clock.show(people.as_of) if isfinite(people.as_of) else None,
        complete_to=clock.show(people.complete_to) if isfinite(people.complete_to) else None,
        better=settings.better,
        state=people.steering[-1].enrolment,
        by=by,
        level=level,
        in_days=clock.is_calendar,
        in_the_past=people.in_the_past,
        allocation=_allocation(people),
        goal=goal,
        leader=None if found.leader is None else labels[found.leader],
        final=found.final,
        next_step=found.next_step,
        goal_in_words=description.goal_in_words(people),
        lead=found.lead,
        cautions=description.cautions(people),
        methods=description.methods(people, level),
        planned_size=settings.planned_size or settings.policy.own_size,
        pending_events=_n_pending(people, level, max_age),
        competing_counts=bool(people.causes) and settings.count == "any",
        _cut=people,
        _columns=columns | ratios | found.columns,
    )


def _n_pending(cut: DataCut, level: float, max_age: float | None) -> int:
    """Count the events that will count once outcomes are complete to their date."""
    goal, last_moment = cut.settings.goal, inf
    if goal is not None:
        look = Look.at(cut, level)
        max_age, last_moment = last_age(goal), inf if look.last_moment is None else look.last_moment
        if look.is_withheld:
            return 0
    waits = cut.comparable & cut.failed & (cut.end > cut.complete_to) & reaches(last_moment, cut.end)
    return int(np.count_nonzero(reaches(max_age or inf, (cut.end - cut.entry)[waits])))


def _allocation(people: DataCut) -> pd.DataFrame:
    entry, n_arms = people.entry, len(people.labels)
    starts = np.unique(entry[:: max(_PEOPLE_IN_PERIOD, -(-len(entry) // _MOST_PERIODS))])
    usual_width = np.median(np.diff(starts)) if len(starts) > 1 else 1
    ends = np.append(starts[1:], np.where(entry[-1:] > starts[-1:], entry[-1:], starts[-1:] + usual_width))
    cell = (starts.searchsorted(entry, side="right") - 1) * n_arms + people.arm
    counts = np.bincount(cell, minlength=len(starts) * n_arms).reshape(-1, n_arms)
    periods = pd.MultiIndex.from_arrays(
        list(map(people.clock.show_all, (starts, ends))), names=["start", "end"]
    )
    return pd.DataFrame(counts, periods, pd.Index(people.labels, dtype=object, name="arm"))
