"""How an experiment stands."""

from dataclasses import dataclass, field
from math import floor, isfinite, log10
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Floats, Label
from sojourn.bandits.goals import Goal, HazardRatio
from sojourn.bandits.verdicts.hazard_ratios import compare_arms
from sojourn.errors import require_between, require_positive
from sojourn.experiments.analysis import wording
from sojourn.experiments.analysis.data_cut import DataCut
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
from sojourn.survival.kaplan_meier import KaplanMeier, fit_kaplan_meier
from sojourn.survival.ties import reaches

_MOST_PERIODS = 30
_PEOPLE_IN_PERIOD = 20


@dataclass(frozen=True)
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
    verdict, next_step : str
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
    curves : dict
        Each arm's Kaplan-Meier curve; None if it has nobody.
    allocation : DataFrame
        The entrants of each arm (columns) in each period, indexed by its start and end.
    """

    arms: pd.DataFrame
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
    curves: dict[Label, KaplanMeier | None] = field(repr=False)
    allocation: pd.DataFrame = field(repr=False)
    goal: Goal | None
    leader: Label | None
    final: bool
    next_step: str

    @property
    def value_in_words(self) -> str | None:
        """What the column `value` holds, if there is one."""
        if isinstance(self.goal, HazardRatio | None):
            return None
        when = f"{'day' if self.in_days else 'time'} {self.goal.end:g}"
        return (
            f"share without the event at {when}" if self.goal.is_probability else f"restricted mean to {when}"
        )

    def __str__(self) -> str:
        lines = [f"Enrolment is {self.state}. A {self.better} time to the event is better."]
        if self.as_of is not None:
            complete = (
                "are awaited" if self.complete_to is None else f"count as complete to {self.complete_to}"
            )
            lines.append(f"As of {self.as_of}; outcomes {complete}.")
        shown, legend = (
            self.arms,
            f"The limits hold together at {100 * self.level:g}%.",
        )
        if self.value_in_words:
            shown = shown[["assigned", "events", "value", *DIFFERENCES, "decision", "retired"]]
            shown = shown.rename(columns=lambda name: name.removeprefix("difference_"))
            legend += f" The value is the {self.value_in_words}, and the difference is from the first arm."
        elif self.by is not None:
            legend += f" The share with the event is by {'day' if self.in_days else 'time'} {self.by:g}."
        table = shown.reset_index().to_string(index=False, float_format="{:.3g}".format, na_rep="")
        return "\n".join([*lines, "", table, "", legend, self.verdict, f"Next: {self.next_step}"])


class _Findings(NamedTuple):
    """The part of a status that depends on the goal. Arms are codes."""

    verdict: str
    next_step: str
    columns: dict[str, Any]
    leader: int | None = None
    best: int | None = None
    final: bool = False


def _findings(people: DataCut, level: float) -> _Findings:
    if people.settings.goal is None:
        leader = leader_without_goal(people)
        text = wording.without_goal(None if leader is None else people.labels[leader])
        return _Findings(text, wording.SET_A_GOAL, {}, leader)
    look = Look.at(people, level)
    verdict = None if look.is_withheld else Verdict.of(look)
    sentences = wording.in_words(look, verdict), wording.next_step(look, verdict)
    if verdict is None:
        return _Findings(*sentences, {**withheld_estimates(look), "decision": ""})
    columns = {**verdict.estimates, "decision": verdict.decisions}
    return _Findings(*sentences, columns, verdict.leader, verdict.best, look.final)


def status_of(people: DataCut, by: float | None, level: float) -> Status:
    """Analyse a data cut."""
    require_between("level", level, 0.5, 0.999999)
    if by is not None:
        require_positive("by", by)
    labels, clock, kept = people.labels, people.clock, people.comparable
    settings, goal, found = people.settings, people.settings.goal, _findings(people, level)
    verdict = found.verdict
    max_age = settings.policy.max_age if goal is None else None
    if max_age is not None:
        verdict += f" Hazard ratios hold up to {max_age:g} after entry."
    if not kept.all():
        tailored = people.settings.policy.uses_covariates
        how = "got theirs by the floor alone" if tailored else "could have had any of them"
        verdict += (
            f" The arms get different kinds of people, so they are compared on the "
            f"{kept.sum():,} who {how}. To use the rest, evaluate the trajectories."
        )
    if people.n_withdrawn:
        verdict += f" Assignments withdrawn as mistakes, and left out: {people.n_withdrawn:,}."

    time, counted = people.time, people.counted & kept
    members = [kept & (people.arm == arm) for arm in range(len(labels))]
    curves = [fit_kaplan_meier(time[rows], counted[rows]) if rows.any() else None for rows in members]
    if not (settings.interim_looks or found.final):
        curves = [None] * len(labels)
    by = (
        by
        or (None if isinstance(goal, HazardRatio | None) else goal.end)
        or max_age
        or _usual_time([time[rows] for rows in members])
    )
    arms = pd.DataFrame(
        {
            "assigned": np.bincount(people.arm, minlength=len(labels)),
            "events": np.bincount(people.arm[people.event], minlength=len(labels)),
            "events_counted": np.bincount(people.arm[counted], minlength=len(labels)),
            **_hazard_ratios(people, found, level, max_age),
            "share_with_event": [_share(curve, by) for curve in curves],
            "retired": ~people.steering[-1].active,
        }
        | found.columns,
        index=pd.Index(labels, dtype=object, name="arm"),
    )
    return Status(
        arms,
        verdict,
        None if found.best is None else labels[found.best],
        clock.show(people.as_of) if isfinite(people.as_of) else None,
        clock.show(people.complete_to) if isfinite(people.complete_to) else None,
        people.settings.better,
        people.steering[-1].enrolment,
        by,
        level,
        clock.is_calendar,
        people.in_the_past,
        dict(zip(labels, curves, strict=True)),
        _allocation(people),
        goal,
        None if found.leader is None else labels[found.leader],
        found.final,
        found.next_step,
    )


def _hazard_ratios(people: DataCut, found: _Findings, level: float, max_age: float | None) -> dict[str, Any]:
    """Return the columns of hazard ratios, which are computed only if the goal has not settled them."""
    if "hazard_ratio" in found.columns:
        return {name: found.columns[name] for name in RATIOS}
    kept = people.comparable
    comparison = compare_arms(
        people.arm[kept],
        people.entry[kept],
        people.end[kept],
        people.event[kept],
        n_arms=len(people.labels),
        better=people.settings.better,
        as_of=people.complete_to,
        alpha=1 - level,
        max_age=max_age,
    )
    return {name: getattr(comparison, name) for name in RATIOS}


def _usual_time(times: list[Floats]) -> float | None:
    """Return a round time that a fifth of each arm's followed people have reached."""
    reached = [float(np.quantile(time[time > 0], 0.8)) for time in times if time.any()]
    if not reached or min(reached) < 1e-12:
        return None
    unit = 10.0 ** floor(log10(min(reached)))
    return float(f"{floor(min(reached) / unit) * unit:.1g}")


def _share(curve: KaplanMeier | None, by: float | None) -> float:
    if curve is None or by is None or not (reaches(curve.times[-1], by) or curve.survival[-1] == 0):
        return np.nan
    return float(1 - curve.at([by])[0])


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
