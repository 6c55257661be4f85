"""Whether anybody gains more than anybody else, and what a scarce treatment is worth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sojourn.aliases import Label
from sojourn.errors import InputError
from sojourn.regimes.evaluation.result import LEARNED
from sojourn.regimes.evaluation.verdict import p_in_words
from sojourn.reports.decision_plots import plot_budget, plot_ranking
from sojourn.reports.findings.wording import Figure, Scale, Wording
from sojourn.reports.findings.worth import LIMITS
from sojourn.reports.pages import picture
from sojourn.reports.style import plain, shortened
from sojourn.tables.labels import arm_in_words, find_label

#: The budgets in the table. The picture has them all.
_BUDGETS = (0.1, 0.25, 0.5, 0.75)
_LONGEST_UNIT = 20


@dataclass(frozen=True)
class Questions:
    """The arguments of `write_report` that ask about gains. What was asked for is answered or refused."""

    subgroups: Any = None
    versus: Label | None = None
    budget: Label | None = None


@dataclass(frozen=True)
class WhoGains:
    """The test of the ranking, and by group the patients, the gain predicted and the gain observed."""

    arm: Label
    versus: Label
    n_patients: int
    is_shown: bool
    p_value: str
    groups: list[tuple[int, str, Figure | None]]
    picture: str | None


def who_gains(wording: Wording, versus: Label | None) -> WhoGains | str:
    """Return what the ranking shows, or why there is none."""
    try:
        ranking = wording.evaluation.ranking_of(versus=versus)
    except InputError as error:
        if versus is not None:
            raise
        return wording.names.in_sentence(str(error))
    scale, groups, drawn = wording.scale(), [], None
    if ranking.se > 0:
        drawn = picture(partial(_in_unit, partial(plot_ranking, ranking), scale), 2.8)
        for _, group in ranking.groups.iterrows():
            predicted = "" if np.isnan(group["predicted"]) else scale.number(group["predicted"], "+")
            groups.append((int(group["patients"]), predicted, scale.difference(*group[LIMITS])))
    is_shown = ranking.p_value < 1 - wording.evaluation.level
    p_value = p_in_words(ranking.p_value)
    return WhoGains(ranking.arm, ranking.versus, ranking.n_patients, is_shown, p_value, groups, drawn)


def subgroup_tables(wording: Wording, questions: Questions) -> list[dict[str, Any]]:
    """Return the gains in named subgroups, a table for each arm and covariate."""
    if questions.subgroups is None:
        return []
    table = wording.evaluation.subgroups(questions.subgroups, versus=questions.versus)
    scale, tables = wording.scale(), []
    # Everybody's gain is among the comparisons already.
    for (arm, rival, name), rows in table[table["by"] != ""].groupby(["arm", "versus", "by"], sort=False):
        lines = [
            (row["subgroup"], row["patients"], scale.difference(*row[LIMITS])) for _, row in rows.iterrows()
        ]
        p_value = rows["p_value"].iloc[0]
        tables.append(
            {
                "arm": arm,
                "versus": rival,
                "by": wording.names.label(str(name)),
                "lines": lines,
                "p_value": "" if np.isnan(p_value) else p_in_words(p_value),
            }
        )
    return tables


@dataclass(frozen=True)
class Scarce:
    """For some budgets, the share who get the arm and the gain over the least budget."""

    arm: str
    lines: list[tuple[float, float, Figure | None]]
    picture: str | None


def scarce(wording: Wording, asked: Label | None, ranking: WhoGains | str) -> Scarce | str | None:
    """Return what an arm is worth at every budget, or why that is not known; None if it does not apply."""
    arm = asked
    if arm is None:
        if isinstance(ranking, str) or len(wording.data.stages) > 1:
            return None
        arms = wording.data.schema.stages[0].arms
        given = np.bincount(wording.evaluation.choices[LEARNED][0], minlength=len(arms))
        given[find_label(ranking.versus, arms)] = -1
        arm = arms[given.argmax()]
    try:
        budget = wording.evaluation.budget(arm)
    except InputError as error:
        if asked is not None:
            raise
        return wording.names.in_sentence(str(error))
    name = arm_in_words(budget.attrs["arm"])
    if not (budget["gain_se"] > 0).any():
        return f"There is nothing to share out: the regime would give {name} to no more patients if it could."
    scale, shares = wording.scale(), budget.index.to_numpy(float)
    rows = budget[np.isin(shares.round(6), _BUDGETS)]
    # Once all who gain are treated, a larger budget changes nothing.
    rows = rows[rows["treated"].notna() & ~rows["treated"].round(3).duplicated()]
    lines = [
        (share, row["treated"], scale.difference(*row[["gain", "gain_lower", "gain_upper"]]))
        for share, (_, row) in zip(rows.index, rows.iterrows(), strict=True)
    ]
    return Scarce(name, lines, picture(partial(_in_unit, partial(plot_budget, budget), scale), 2.8))


def _in_unit(plot: Callable[[Axes], Axes], scale: Scale, ax: Axes) -> Axes:
    """Give a plot's gains the unit of the tables."""
    plot(ax)
    if scale.unit:
        ax.set_ylabel(f"{ax.get_ylabel()}\n({plain(shortened(scale.unit, _LONGEST_UNIT))})")
    if scale.is_chance:
        ax.yaxis.set_major_formatter(lambda gain, _: f"{scale.factor * gain:g}")
    return ax
