"""What a status describes besides the goal: curves, hazard ratios and the share with each cause."""

from math import floor, inf, log10
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Floats
from sojourn.bandits.goals import HazardRatio
from sojourn.bandits.scenarios.replay import without_the_event
from sojourn.bandits.verdicts.boundaries import Boundary
from sojourn.bandits.verdicts.grouped import GroupedLook
from sojourn.bandits.verdicts.hazard_ratios import ratios_to_first
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.values import comparable_values
from sojourn.experiments.analysis.verdict import RATIOS, Look, against_control
from sojourn.survival.criteria import SurvivalAt
from sojourn.survival.kaplan_meier import KaplanMeier, fit_kaplan_meier
from sojourn.survival.ties import reaches


def arm_curves(cut: DataCut) -> list[KaplanMeier | None]:
    """Return each arm's share without the event, as competing events are counted."""
    time, is_known = cut.time, cut.end <= cut.complete_to
    failed, ended = cut.failed & is_known, cut.happened & is_known
    curves: list[KaplanMeier | None] = []
    for arm in range(len(cut.labels)):
        rows = cut.comparable & (cut.arm == arm)
        curve = fit_kaplan_meier(time[rows], failed[rows]) if rows.any() else None
        if curve is not None and (failed != ended)[rows].any():
            curve = without_the_event(curve, fit_kaplan_meier(time[rows], ended[rows]))
        curves.append(curve)
    return curves


def share_by(curve: KaplanMeier | None, by: float | None) -> float:
    """Return a curve's share with the event by a time, if it reaches so far."""
    if curve is None or by is None or not (reaches(curve.times[-1], by) or curve.survival[-1] == 0):
        return np.nan
    return float(1 - curve.at([by])[0])


def usual_time(cut: DataCut) -> float | None:
    """Return a round time that a fifth of each arm's followed people have reached."""
    time = cut.time
    followed = (time[cut.comparable & (cut.arm == arm) & (time > 0)] for arm in range(len(cut.labels)))
    reached = [float(np.quantile(times, 0.8)) for times in followed if len(times)]
    if not reached or min(reached) < 1e-12:
        return None
    unit = 10.0 ** floor(log10(min(reached)))
    return float(f"{floor(min(reached) / unit) * unit:.1g}")


def hazard_ratios(cut: DataCut, level: float, max_age: float | None) -> dict[str, Any]:
    """Return each arm's hazard ratio to the first, with limits that hold at every look."""
    n_arms = len(cut.labels)
    people, groups = cut.people(cut.complete_to, max_age)
    if groups is None:
        return dict(zip(RATIOS, ratios_to_first(people, n_arms, 1 - level), strict=True))
    joint, pairs = Boundary((1 - level) / (n_arms - 1)), [(arm, 0) for arm in range(1, n_arms)]
    table = GroupedLook(people, groups, inf, HazardRatio()).table(n_arms, pairs, joint, joint)
    estimate, lower, upper = against_control(table)
    return dict(zip(RATIOS, np.exp([-estimate, -upper, -lower]), strict=True))


def incidence(cut: DataCut, by: float | None, level: float) -> pd.DataFrame:
    """Return each arm's share with each cause by a time. `Status.incidence` describes it."""
    n_arms, moment, boundary = len(cut.labels), cut.complete_to, Boundary((1 - level) / len(cut.labels))
    if cut.settings.goal is not None:
        look = Look.at(cut, level)
        moment, boundary = look.counts_to, look.plan.boundary(look.has_final_boundary, n_arms)
        by = None if look.is_withheld else by
    shares: list[Floats] = []
    for ended_so in (cut.event, *(cut.cause == code for code in range(len(cut.causes)))):
        if by is None:
            shares.append(np.full((n_arms, 3), np.nan))
            continue
        people, groups = cut.people(moment, failed=ended_so if cut.causes else None)
        without = comparable_values(cut, people, groups, SurvivalAt(by), boundary)
        shares.append(1 - without[:, [0, 2, 1]])
    rows = [(cause, arm) for cause in (None, *cut.causes) for arm in cut.labels]
    names = pd.DataFrame(rows, columns=["competing", "arm"], dtype=object)
    return names.assign(**dict(zip(("share", "lower", "upper"), np.concatenate(shares).T, strict=True)))
