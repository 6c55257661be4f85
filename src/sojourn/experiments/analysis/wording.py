"""A verdict in plain words, and what to do next."""

from math import ceil, inf, isfinite

import numpy as np

from sojourn.aliases import Label
from sojourn.bandits.goals import HazardRatio
from sojourn.bandits.verdicts.decisions import SIZE_TOLERANCE
from sojourn.errors import some
from sojourn.experiments.analysis.spelling import age_in_words, duration, goal_name, number
from sojourn.experiments.analysis.verdict import Look, Verdict, closest_rival
from sojourn.experiments.clock import Clock

SET_A_GOAL = "Say what matters with set_goal: a restricted mean, a share by a date, or the hazard ratio."
NOT_RANDOMISED = (
    "No verdict: these arms were chosen elsewhere, so their people may differ in other ways. "
    "The estimates only "
    "describe them, and their limits may be far too narrow."
)
SAY_IF_RANDOMISED = (
    "If these arms were drawn at random, send the table again with randomised. Otherwise, draw arms here."
)
_MINUTES_PER_DAY = 1440
_AGAINST_CONTROL = {
    "better": "{} is better than {}.",
    "worse": "{} is worse than {}.",
    "equivalent": "{} is equivalent to {} within the margin.",
    "futile": "{} does not beat {} by the margin.",
}


def without_goal(leader: Label | None) -> str:
    """Say that no winner can be named."""
    leads = "" if leader is None else f" {leader} leads so far, which may be chance and may not last."
    return f"No verdict yet, and none until there is a goal.{leads}"


def in_words(look: Look, verdict: Verdict | None) -> str:
    """Say what a look shows. There is no verdict while results are withheld."""
    labels, plan = look.cut.labels, look.plan
    if verdict is None:
        measure = goal_name(plan.goal, look.cut.clock.is_calendar)
        return f"The arms will be compared once, on the {measure}, in the final analysis."
    if look.cut.is_descriptive:
        return NOT_RANDOMISED
    sentences = (
        _on_no_winner(look, verdict) if verdict.best is None else _on_the_best(look, verdict, verdict.best)
    )
    if verdict.equivalent:
        sentences.append(
            f"The {'' if verdict.contenders.all() else 'open '}arms are equivalent within "
            f"{number(plan.margin or 0)}."
        )
    if len(labels) > 2 or not (verdict.equivalent or verdict.best is not None):
        decided = zip(labels, verdict.decisions, strict=True)
        sentences += [
            _AGAINST_CONTROL[word].format(arm, labels[0]) for arm, word in decided if word in _AGAINST_CONTROL
        ]
    if look.final and not look.has_final_boundary:
        cause = "No size was planned"
        if plan.planned_size is not None:
            cause = f"Enrolment closed over {SIZE_TOLERANCE:.0%} away from the planned {plan.planned_size:,}"
        sentences.append(f"{cause}, so the limits are as wide as at any other look.")
    if look.cut.goal_set_after:
        sentences.append(f"The goal was set after {look.cut.goal_set_after:,} people had entered.")
    return " ".join(sentences)


def _on_no_winner(look: Look, verdict: Verdict) -> list[str]:
    opening = "The final analysis names no winner" if look.final else "No verdict yet"
    measure = goal_name(look.plan.goal, look.cut.clock.is_calendar) + ", net of cost" * bool(
        look.cut.settings.costs
    )
    sentences = [f"{opening}: no arm is shown to beat all the others on the {measure}."]
    if verdict.leader is not None and not look.final:
        sentences.append(f"{look.cut.labels[verdict.leader]} leads so far.")
    return sentences


def _on_the_best(look: Look, verdict: Verdict, best: int) -> list[str]:
    labels, contenders = look.cut.labels, np.flatnonzero(verdict.contenders)
    among = "" if verdict.contenders.all() else f" of {some(labels[arm] for arm in contenders)}"
    looks = "in the final analysis" if look.final else "allowing for repeated looks"
    confidence = f"{100 * (1 - look.plan.alpha):g}% confidence, {looks}"
    sentences = [f"{labels[best]} is best{among}: {_gain(look, verdict, best)} ({confidence})."]
    if better := _retired_and_better(look, verdict, best):
        sentences.append(f"But it is shown to be worse than {some(better)}, now retired.")
    return sentences


def _retired_and_better(look: Look, verdict: Verdict, arm: int) -> list[Label]:
    return [look.cut.labels[other] for other in np.flatnonzero(verdict.gains.joint_lower[:, arm] > 0)]


def _gain(look: Look, verdict: Verdict, best: int) -> str:
    """Say by how much the best arm beats its closest rival."""
    cut, goal, gains = look.cut, look.plan.goal, verdict.gains
    rival = closest_rival(verdict, best)
    gain, longer = gains.estimate[best, rival], cut.settings.better == "longer"
    than = f"than that of {cut.labels[rival]}" + ", its closest rival" * (int(verdict.contenders.sum()) > 2)
    if isinstance(goal, HazardRatio):
        bounded = isfinite(gains.lower[rival, best])
        factor = (
            number(np.exp(gain), 3) if bounded else f"at least {number(np.exp(gains.lower[best, rival]), 2)}"
        )
        return f"its hazard is {'lower' if longer else 'higher'} {than}, by a factor of {factor}"
    scale, unit = (100, " points") if goal.is_probability else (1, " days" * cut.clock.is_calendar)
    amount = (
        number(scale * gain, 3)
        if isfinite(gain)
        else f"at least {number(scale * gains.lower[best, rival], 2)}"
    )
    net = "net of cost, " * bool(cut.settings.costs)
    if goal.is_probability:
        fate, when = "without" if longer else "with", age_in_words(goal.end, cut.clock.is_calendar)
        return f"{net}its share {fate} the event by {when} is {amount}{unit} higher {than}"
    return f"{net}its {goal_name(goal, cut.clock.is_calendar)} is {amount}{unit} {cut.settings.better} {than}"


def next_step(look: Look, verdict: Verdict | None) -> str:
    """Say what to do now."""
    if look.cut.is_descriptive:
        return SAY_IF_RANDOMISED
    if verdict is None:
        return _towards_the_final_analysis(look)
    cut, labels, is_open = look.cut, look.cut.labels, look.last_moment is None
    active = cut.steering[-1].active
    if cut.settings.policy.uses_covariates and (verdict.best is not None or verdict.equivalent):
        return (
            "That compares giving everybody one arm. Evaluate the trajectories before you give up tailoring."
        )
    if verdict.equivalent:
        return (
            f"{'Close enrolment, and choose' if is_open else 'Choose'} on other "
            f"grounds{', such as cost' * (not cut.settings.costs)}."
        )
    if verdict.best is not None:
        better = _retired_and_better(look, verdict, verdict.best)
        advice = f"Adopt {labels[verdict.best]}" + f", unless you can have {some(better)}" * bool(better)
        advice += ", as far as its capacity goes" * (verdict.best in cut.room)
        return f"{advice}." + " Close enrolment, unless you want narrower limits." * is_open
    lost = verdict.gains.beaten(active) | np.isin(verdict.decisions, ["futile", "equivalent", "worse"])
    if active[0] and lost[1:].all() and not lost[0]:
        return (
            f"{'Close enrolment and keep' if is_open else 'Keep'} {labels[0]}: no other arm is worth having."
        )
    if look.final:
        return "There is no further analysis. Choose by the estimates, or plan a new experiment."
    if is_open and active.sum() == 1:
        return "Only one arm is open, so nothing more can be compared. Add an arm, or close enrolment."
    dropped = [labels[arm] for arm in np.flatnonzero(lost & active) if arm and is_open]  # never the control
    return _towards_the_final_analysis(look) + f" You may drop {some(dropped)} with retire_arm." * bool(
        dropped
    )


def _towards_the_final_analysis(look: Look) -> str:
    cut, last_moment = look.cut, look.last_moment
    n_people, planned, enrolment = len(cut.arm), look.plan.planned_size, cut.steering[-1].enrolment
    if last_moment == inf:
        return "Go on recording outcomes. The final analysis comes once everybody has one."
    if last_moment is not None:
        moment = _to_be_typed(cut.clock, last_moment + cut.reporting.allowance)
        step = f"Record the outcomes up to {moment}, and give that as complete_to, for the final analysis."
        slowest = int(cut.reporting.delay.argmax())
        if (delay := cut.reporting.delay[slowest]) > cut.reporting.allowance:
            step += (
                f" First wait for the reports on {cut.labels[slowest]}, which take about "
                f"{duration(delay, cut.clock.is_calendar)} more."
            )
        return step
    if enrolment == "closed":
        return "Nobody was enrolled, so start a new experiment."
    if planned is not None and n_people >= planned:
        return f"Close enrolment: {n_people:,} people have entered, of {planned:,} planned."
    progress = "" if planned is None else f": {n_people:,} of {planned:,} people have entered"
    return f"{'Resume enrolment' if enrolment == 'paused' else 'Go on enrolling'}{progress}."


def _to_be_typed(clock: Clock, moment: float) -> str:
    """Write a moment so that it can be given as complete_to, rounded up to the day or the minute."""
    if not clock.is_calendar:
        return number(moment, 17)
    if clock.kind == "date":
        return str(clock.show(ceil(moment)))
    shown = clock.show(ceil(moment * _MINUTES_PER_DAY - 1e-6) / _MINUTES_PER_DAY)
    return f"{shown:%Y-%m-%d %H:%M}" + " UTC" * (clock.kind == "zoned")
