"""An experiment in a manager's words: its goal, who leads, what to bear in mind, and its methods."""

from math import isfinite

import numpy as np

from sojourn.bandits.goals import HazardRatio
from sojourn.bandits.verdicts.confidence_sequence import BLOCK_SIZE
from sojourn.errors import some
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.spelling import amount, duration, number
from sojourn.experiments.analysis.values import Staggering
from sojourn.experiments.analysis.verdict import Look, Verdict, closest_rival
from sojourn.survival.criteria import Criterion

#: With fewer people than this to a stratum, many have nobody with whom to be compared.
FEW_IN_STRATUM = 5


def goal_in_words(cut: DataCut) -> str:
    """Say what makes an arm best, and in what unit."""
    settings, in_days = cut.settings, cut.clock.is_calendar
    goal, longer = settings.goal, settings.better == "longer"
    if goal is None:
        return f"None has been set, but a {settings.better} time to the event is better."
    if isinstance(goal, HazardRatio):
        text = f"The {'lowest' if longer else 'highest'} rate of the event, compared as a hazard ratio"
    elif goal.is_probability:
        within = duration(goal.end, in_days, 10)
        fate = (
            f"still without the event {within} after entry"
            if longer
            else f"with the event within {within} of entry"
        )
        text = f"The largest share of people {fate}, compared in percentage points"
    else:
        most = duration(goal.end, in_days, 10)
        text = (
            f"The {'longest' if longer else 'shortest'} average time to the event, counting at "
            f"most {most} from entry"
        )
    text += ", net of each arm's cost" * bool(settings.costs) + "."
    return text + " A competing event counts as the event." * bool(cut.causes and settings.count == "any")


def lead_in_words(look: Look, verdict: Verdict) -> str:
    """Say who leads, by how much and how surely."""
    if verdict.leader is None or verdict.contenders.sum() < 2:
        return "Nothing tells the arms apart yet."
    cut, goal, gains, leader = look.cut, look.plan.goal, verdict.gains, verdict.leader
    rival = closest_rival(verdict, leader)
    if verdict.best is None:  # the comparison that is most in doubt
        rival = min(set(np.flatnonzero(verdict.contenders).tolist()) - {leader}, key=gains.lower[leader].item)
    opening = f"{cut.labels[leader]} leads {cut.labels[rival]}"
    opening += ", its closest rival," * (int(verdict.contenders.sum()) > 2)
    gain, least, most = gains.estimate[leader, rival], gains.lower[leader, rival], -gains.lower[rival, leader]
    if not isfinite(gain):
        return f"{opening} so far, but too few have been followed for long enough to say by how much."
    if isinstance(goal, HazardRatio):
        size, limits = f"a factor of {number(np.exp(gain), 3)}", np.exp([least, most])
    else:
        size = amount(gain, goal, cut.clock.is_calendar) + " net of cost" * bool(cut.settings.costs)
        limits = np.array([least, most]) * (100 if goal.is_probability else 1)
    interval = (
        f"{number(100 * (1 - look.plan.alpha))}% interval {number(limits[0], 3)} to {number(limits[1], 3)}"
    )
    interval += ", for this pair alone" * (len(cut.labels) > 2)  # the table's hold for all arms together
    sureness = "That is more than chance explains." if verdict.best == leader else "That may still be chance."
    if gain <= 0:
        return (
            f"No arm is ahead of all the others: {cut.labels[leader]} is level with "
            f"{cut.labels[rival]} ({interval})."
        )
    return f"{opening} by {size} ({interval}). {sureness}"


def cautions(cut: DataCut) -> list[str]:
    """Say what holds the analysis back, or calls for a look at the data."""
    labels, in_days, notes = cut.labels, cut.clock.is_calendar, []
    for arm in np.flatnonzero(cut.reporting.holds_back):
        notes.append(
            f"Reports on {labels[arm]} come about {duration(cut.reporting.delay[arm], in_days)} "
            "late. All arms are "
            "compared only as far as every arm's reports have come."
        )
    if silent := [labels[arm] for arm in np.flatnonzero(cut.reporting.silent)]:
        notes.append(
            f"Reports on {some(silent)} may be late: others have many since their last, and "
            "these do not count "
            "yet. If none is missing, record how far outcomes are complete, with complete_to."
        )
    if stragglers := cut.reporting.stragglers:
        notes.append(
            f"The outcome of {some(map(repr, stragglers))} follows a silence in which many were due, and "
            "does not count yet. Correct a wrong date or, if no outcome is missing, give complete_to."
        )
    if n_broken := int(cut.reporting.n_broken.sum()):
        stated = "complete_to" if cut.settings.reporting_lag is None else "reporting lag or complete_to"
        notes.append(f"Late reports, which broke the stated {stated}: {n_broken:,}.")
    reference, linked, apart = Staggering.of(cut)
    if linked:
        notes.append(
            f"The arms were open at different times, so all values are for the periods of "
            f"{labels[reference]}. That of {some(labels[arm] for arm in linked)} comes from the difference "
            "while both were open."
        )
    if apart:
        notes.append(
            f"There is no comparable value for {some(labels[arm] for arm in apart)}, never open together "
            f"with {labels[reference]}."
        )
    n_strata = 0 if cut.stratum is None else cut.stratum.max(initial=0) + 1
    if len(cut.arm) >= BLOCK_SIZE and n_strata > len(cut.arm) / FEW_IN_STRATUM:
        notes.append(
            f"There are {n_strata:,} strata, so many people have nobody in theirs to be compared with."
        )
    return notes


def methods(cut: DataCut, level: float) -> str:
    """Return a paragraph that a report can quote."""
    return " ".join([*_allocation(cut), *_estimation(cut), *_inference(cut, level)])


def _allocation(cut: DataCut) -> list[str]:
    settings, labels, in_days = cut.settings, cut.labels, cut.clock.is_calendar
    who = f"{len(cut.arm):,} people"
    if cut.cluster is not None:
        who += (
            f" in {cut.cluster.max(initial=-1) + 1:,} clusters ({settings.clustered_by}), each of "
            "which shared one arm,"
        )
    n_given = np.count_nonzero(~cut.drawn)
    how = f"by response-adaptive randomisation (sojourn's {settings.policy.name} policy)"
    if settings.policy.name == "equal":
        how = "at random with fixed probabilities"
    if n_given == len(cut.arm) > 0:
        how = "outside sojourn"
    sentences = [f"{who} were assigned among {len(labels)} arms {how}."]
    if n_stated := np.count_nonzero(cut.by_chance & ~cut.drawn):
        sentences.append(f"Of these, {n_stated:,} are stated to have been randomised elsewhere.")
    if n_given > n_stated:
        sentences.append(
            f"No verdict rests on the {n_given - n_stated:,} who are not known to have been randomised."
        )
    if settings.strata and settings.draws_restricted and cut.drawn.any():
        sentences.append(
            f"A biased coin kept the arms in balance within strata of {' and '.join(settings.strata)}."
        )
    for arm, most in settings.resources.capacity.items():
        period = duration(settings.resources.period or 0, in_days, 10)
        sentences.append(
            f"At most {most:,} people got {labels[arm]} in each period of {period}, and it "
            "was compared among "
            "those for whom it had room."
        )
    return sentences


def _estimation(cut: DataCut) -> list[str]:
    settings, goal, in_days = cut.settings, cut.settings.goal, cut.clock.is_calendar
    within = "periods of entry" + " and strata" * bool(settings.strata)
    if isinstance(goal, Criterion):
        measure = "share with the event" if goal.is_probability else "restricted mean time to the event"
        curves = "Aalen-Johansen" if cut.causes and settings.count == "event" else "Kaplan-Meier"
        sentences = [
            f"Arms were compared by intention to treat on the {measure} up to "
            f"{duration(goal.end, in_days, 10)} "
            f"from entry, from {curves} curves weighted to balance {within}."
        ]
        costs = settings.resources.costs.items()
        if prices := [f"{amount(cost, goal, in_days)} for {cut.labels[arm]}" for arm, cost in costs]:
            sentences.append(f"Decisions were net of a cost of {' and '.join(prices)}.")
    else:
        sentences = [f"Arms were compared by intention to treat on Cox hazard ratios, allowing for {within}."]
    if cut.causes:
        fate = "counted as the event" if settings.count == "any" else "meant that the event never came"
        sentences.append(f"A competing event ({some(cut.causes, 12)}) {fate}.")
    sentences.append(
        "Dropouts were censored, and so was everybody beyond the time to which reports were complete."
    )
    return sentences


def _inference(cut: DataCut, level: float) -> list[str]:
    allowed = ["the number of arms"] * (len(cut.labels) > 2) + ["repeated looks"] * cut.settings.interim_looks
    allowed += ["adaptive allocation"] * (cut.settings.policy.name != "equal" and bool(cut.drawn.any()))
    allowed += ["clustering (a sandwich variance with a small-sample correction)"] * (cut.cluster is not None)
    listed = " and ".join(filter(None, [", ".join(allowed[:-1]), *allowed[-1:]]))
    return [f"Intervals are at {number(100 * level)}%" + f", and allow for {listed}" * bool(allowed) + "."]
