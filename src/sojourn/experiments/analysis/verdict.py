"""What a data cut shows about the experiment's goal, in numbers and in words, and what to do next."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.bandits.arrays import People
from sojourn.bandits.goals import HazardRatio, follow_up_of
from sojourn.bandits.verdicts.decisions import SIZE_TOLERANCE, AnalysisPlan, Gains
from sojourn.bandits.verdicts.differences import ESTIMATE, JOINT_LOWER, arm_values
from sojourn.bandits.verdicts.hazard_ratios import read_people
from sojourn.errors import some
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.survival.criteria import RestrictedMean
from sojourn.survival.ties import reaches

VALUES = ("value", "value_lower", "value_upper")
DIFFERENCES = ("difference", "difference_lower", "difference_upper")
RATIOS = ("hazard_ratio", "lower", "upper")


class Verdict(NamedTuple):
    """The arms' columns for the goal, the codes of the best arm and the leader, and two sentences."""

    columns: dict[str, Any]
    best: int | None
    leader: int | None
    final: bool
    text: str
    next_step: str


def verdict_on(cut: DataCut, level: float) -> Verdict:
    """Analyse a data cut by its goal. Without one, only say who leads."""
    if cut.settings.goal is None:
        return _without_goal(cut)
    plan = cut.settings.analysis_plan(len(cut.labels), 1 - level, cut.leeway_before_goal)
    last_moment = _final_moment(cut, plan)
    final = bool(len(cut.arm) and last_moment is not None and _is_complete(cut, last_moment))
    if not final and not plan.interim_looks:
        return _withheld(cut, plan, last_moment)
    people = _people(cut, min(cut.complete_to, inf if last_moment is None else last_moment))
    lowered = final and plan.is_on_plan(len(cut.arm))
    table = _compare(cut, plan, people, lowered)
    shown = _Shown.of(cut, plan, Gains.of(table, cut.settings.better))

    against_control = np.array([table[:, 0, ESTIMATE], table[:, 0, JOINT_LOWER], -table[0, :, JOINT_LOWER]])
    if isinstance(plan.goal, HazardRatio):
        columns = dict(zip(RATIOS, np.exp(-against_control[[0, 2, 1]]), strict=True))
    else:
        values, goal = np.zeros((len(cut.labels), 3)), (plan.goal.end, plan.goal.is_probability)
        arm_values(people, inf, goal, plan.boundary(lowered, len(cut.labels)), values)
        columns = dict(zip(VALUES + DIFFERENCES, [*values.T, *against_control + 0.0], strict=True))
    text = shown.in_words(final, level) + _off_plan(cut, plan, final)
    next_step = shown.next_step(final, last_moment)
    return Verdict(columns | {"decision": shown.decisions}, shown.best, shown.leader, final, text, next_step)


def _people(cut: DataCut, moment: float) -> People:
    kept = cut.comparable & (cut.entry <= moment)
    records = cut.arm[kept], cut.entry[kept], cut.end[kept], cut.event[kept]
    return read_people(*records, len(cut.labels), moment, None)


def _final_moment(cut: DataCut, plan: AnalysisPlan) -> float | None:
    """Return the moment up to which the final analysis counts outcomes, once enrolment is closed."""
    if cut.steering[-1].enrolment != "closed" or not len(cut.entry):
        return None
    return float(cut.entry[-1] + follow_up_of(plan.goal))


def _is_complete(cut: DataCut, last_moment: float) -> bool:
    goal = cut.settings.goal
    needed = last_moment - cut.entry if isinstance(goal, HazardRatio | None) else goal.end
    return bool(((cut.end <= cut.complete_to) | reaches(cut.complete_to - cut.entry, needed)).all())


def _compare(cut: DataCut, plan: AnalysisPlan, people: People, lowered: bool) -> Floats:
    table = plan.compare(people, inf, len(cut.labels), lowered)
    was_retired = np.zeros(len(cut.labels), bool)
    for change in cut.steering:
        was_retired[: len(change.active)] |= ~change.active
    if lowered and plan.interim_looks and was_retired.any():
        # Retiring an arm stops its comparisons at a time that their results may have chosen.
        stopped = was_retired[:, None] | was_retired
        table[stopped] = plan.compare(people, inf, len(cut.labels), False)[stopped]
    return table


def _rival_sets(cut: DataCut) -> list[Bools]:
    """Return the sets in which to seek a best arm: the open arms, or the last left and those retired last."""
    sets = [cut.steering[-1].active]
    if sets[0].sum() > 1:
        return sets
    for change in reversed(cut.steering):
        if change.active.sum() < sets[0].sum():
            break
        if change.active.sum() > sets[0].sum():
            sets.insert(0, change.active)
    earlier = [np.pad(active, (0, len(cut.labels) - len(active))) for active in sets[:-1]]
    return [np.ones(len(cut.labels), bool), *earlier]


def _leader(gains: Gains, contenders: Bools) -> int | None:
    """Return the contender whose worst comparison is the best, unless nothing tells them apart yet."""
    arms = np.flatnonzero(contenders)
    leads = gains.lead[np.ix_(arms, arms)]
    if not leads.any():
        return None
    worst = np.where(leads != 0, leads, np.inf).min(axis=1)
    return int(arms[np.where(np.isfinite(worst), worst, -np.inf).argmax()])


@dataclass(frozen=True)
class _Shown:
    """The decisions at one look."""

    cut: DataCut
    plan: AnalysisPlan
    gains: Gains
    contenders: Bools
    best: int | None
    leader: int | None
    equivalent: bool
    decisions: list[str]

    @classmethod
    def of(cls, cut: DataCut, plan: AnalysisPlan, gains: Gains) -> "_Shown":
        n_arms, margin, sets = len(cut.labels), plan.margin_of_table, _rival_sets(cut)
        beaten = gains.beaten(np.ones(n_arms, bool))
        contenders, best = sets[0], None
        for among in sets:
            # Unless those left out are shown to be worse, the rest were picked by their results.
            strict = gains if (among | beaten).all() else gains._replace(lower=gains.joint_lower)
            if (named := strict.best(among)).any():
                contenders, best = among, int(named.argmax())
                break
        words = ["", *(gains.against_control(arm, margin) for arm in range(1, n_arms))]
        decisions = [word or "inferior" * bool(lost) for word, lost in zip(words, beaten, strict=True)]
        if best is not None:
            decisions[best] = "best"
        equivalent = margin is not None and gains.all_within(margin, contenders)
        leader = _leader(gains, contenders) if best is None else best
        return cls(cut, plan, gains, contenders, best, leader, equivalent, decisions)

    def in_words(self, final: bool, level: float) -> str:
        labels, control = self.cut.labels, self.cut.labels[0]
        looks = "in the final analysis" if final else "allowing for repeated looks"
        if self.best is not None:
            among = (
                ""
                if self.contenders.all()
                else f" of {some(labels[arm] for arm in np.flatnonzero(self.contenders))}"
            )
            sentences = [
                f"{labels[self.best]} is best{among}: {self._gain(self.best)} "
                f"({100 * level:g}% confidence, {looks})."
            ]
        else:
            opening = "The final analysis names no winner" if final else "No verdict yet"
            sentences = [f"{opening}: no arm is shown to beat all the others on the {self.plan.goal}."]
            if self.leader is not None and not final:
                sentences.append(f"{labels[self.leader]} leads over the ages seen so far.")
        if self.equivalent:
            sentences.append(f"The arms are equivalent within the margin of {self.plan.margin:g}.")
        said = {
            "better": f"is better than {control}",
            "worse": f"is worse than {control}",
            "equivalent": f"is equivalent to {control} within the margin",
            "futile": f"does not beat {control} by the margin",
        }
        if len(labels) > 2 or len(sentences) == 1 or not self.equivalent:
            rest = [arm for arm in range(1, len(labels)) if len(labels) > 2 or self.best is None]
            sentences += [
                f"{labels[arm]} {said[self.decisions[arm]]}." for arm in rest if self.decisions[arm] in said
            ]
        return " ".join(sentences)

    def _gain(self, best: int) -> str:
        """Say by how much the best arm beats its closest rival."""
        rivals = np.flatnonzero(self.contenders & (np.arange(len(self.contenders)) != best))
        rival = rivals[self.gains.lower[best, rivals].argmin()]
        goal, longer = self.plan.goal, self.cut.settings.better == "longer"
        gain, least = self.gains.estimate[best, rival], self.gains.lower[best, rival]
        than = f"than that of {self.cut.labels[rival]}" + ", its closest rival" * (len(rivals) > 1)
        if isinstance(goal, HazardRatio):
            direction = "lower" if longer else "higher"
            return f"its hazard is {direction} {than}, by a factor of {np.exp(gain):.3g}"
        scale, unit = (100, " points") if goal.is_probability else (1, " days" * self.cut.clock.is_calendar)
        amount = f"{scale * gain:.3g}{unit}" if isfinite(gain) else f"at least {scale * least:.2g}{unit}"
        if goal.is_probability:
            fate = "without" if longer else "with"
            return f"its share {fate} the event by {goal.end:g} is {amount} higher {than}"
        return f"its {goal} is {amount} {self.cut.settings.better} {than}"

    def next_step(self, final: bool, last_moment: float | None) -> str:
        labels, is_open = self.cut.labels, last_moment is None
        if self.equivalent:
            return (
                "Close enrolment, and choose" * is_open
                + "Choose" * (not is_open)
                + " on other grounds, such as cost."
            )
        if self.best is not None:
            return (
                f"Adopt {labels[self.best]}." + " Close enrolment, unless you want narrower limits." * is_open
            )
        if final:
            return "There is no further analysis. Choose by the estimates, or plan a new experiment."
        active = self.cut.steering[-1].active
        lost = self.gains.beaten(active) | np.isin(self.decisions, ["futile", "equivalent"])
        # A control is kept for the comparisons with it.
        dropped = [labels[arm] for arm in np.flatnonzero(lost & active) if arm]
        if is_open and dropped and len(dropped) == active.sum() - 1 and active[0]:
            return f"Close enrolment and keep {labels[0]}: no other arm beats it by the margin."
        advice = f" You may drop {some(dropped)} with retire_arm." if is_open and dropped else ""
        return _carry_on(self.cut, self.plan, last_moment) + advice


def _carry_on(cut: DataCut, plan: AnalysisPlan, last_moment: float | None) -> str:
    """Say how to reach the final analysis."""
    n_people, planned, enrolment = len(cut.arm), plan.planned_size, cut.steering[-1].enrolment
    if last_moment == inf:
        return "Go on recording outcomes. The final analysis comes once everybody has one."
    if last_moment is not None:
        moment = cut.clock.show(last_moment if cut.clock.kind != "date" else float(np.ceil(last_moment)))
        return f"Record the outcomes up to {moment}, and give that as complete_to, for the final analysis."
    if enrolment == "closed":
        return "Nobody was enrolled, so start a new experiment."
    if planned is not None and n_people >= planned:
        return f"Close enrolment: {n_people:,} people have entered, of {planned:,} planned."
    progress = "" if planned is None else f": {n_people:,} of {planned:,} people have entered"
    return f"{'Resume enrolment' if enrolment == 'paused' else 'Go on enrolling'}{progress}."


def _off_plan(cut: DataCut, plan: AnalysisPlan, final: bool) -> str:
    notes = ""
    if final and not plan.is_on_plan(len(cut.arm)):
        cause = "No size was planned"
        if plan.planned_size is not None:
            cause = f"Enrolment closed over {SIZE_TOLERANCE:.0%} away from the planned {plan.planned_size:,}"
        notes += f" {cause}, so the limits are as wide as at any other look."
    if cut.goal_set_after:
        notes += f" The goal was set after {cut.goal_set_after:,} people had entered."
    return notes


def _withheld(cut: DataCut, plan: AnalysisPlan, last_moment: float | None) -> Verdict:
    names = RATIOS if isinstance(plan.goal, HazardRatio) else RATIOS + VALUES + DIFFERENCES
    columns = dict.fromkeys(names, np.nan) | {"decision": ""}
    text = f"The arms will be compared once, on the {plan.goal}, in the final analysis."
    return Verdict(columns, None, None, False, text, _carry_on(cut, plan, last_moment))


def _without_goal(cut: DataCut) -> Verdict:
    people, leader, text = (
        _people(cut, cut.complete_to),
        None,
        "No verdict yet, and none until there is a goal.",
    )
    if people.event.any() and (oldest := float(people.duration.max())) > 0:
        table = AnalysisPlan(RestrictedMean(oldest), None, inf).compare(people, inf, len(cut.labels), False)
        leader = _leader(Gains.of(table, cut.settings.better), _rival_sets(cut)[0])
    if leader is not None:
        text += (
            f" {cut.labels[leader]} leads over the ages seen so far, which may be chance and may not last."
        )
    next_step = "Say what matters with set_goal: a restricted mean, a share by a date, or the hazard ratio."
    return Verdict({}, None, leader, False, text, next_step)
