"""Whether anybody gains more than anybody else, and what a scarce treatment is worth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sojourn.aliases import Label
from sojourn.errors import InputError
from sojourn.regimes.evaluation.decisions.first_decision import CONTROL_NAMES
from sojourn.regimes.evaluation.result import LEARNED
from sojourn.regimes.evaluation.verdict import p_in_words
from sojourn.regimes.learner import RegimeLearner
from sojourn.regimes.least_gains import least_gains_of
from sojourn.regimes.regime import Regime
from sojourn.reports.decision_plots import plot_budget, plot_ranking
from sojourn.reports.findings.wording import Figure, Scale, Wording
from sojourn.reports.findings.worth import LIMITS
from sojourn.reports.pages import picture
from sojourn.reports.style import plain, shortened
from sojourn.tables.labels import arm_in_words, find_label, folded

#: The budgets in the table. The picture has them all.
_BUDGETS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.75)
#: A budget binds if a larger one would treat at least this share more.
_LEAST_FURTHER = 0.01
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


def dearest_arm(regime: Regime) -> Label | None:
    """Return the first arm with the greatest `min_gain`, if any has one."""
    if not isinstance(regime, RegimeLearner):
        return None
    least_gains = least_gains_of(regime.min_gain, regime.schema_, regime.criterion)[0]
    return regime.schema_.stages[0].arms[least_gains.argmax()] if least_gains.any() else None


def who_gains(wording: Wording, versus: Label | None, dear: Label | None) -> WhoGains | str:
    """Return what the ranking shows, or why there is none."""
    try:
        ranking = wording.evaluation.ranking_of(versus=versus)
        # Name a dear arm first, or else the better one, as the opening does.
        is_backwards = ranking.average["estimate"] < 0 if dear is None else ranking.versus == dear
        if versus is None and ranking.n_compared == 1 and is_backwards:
            ranking = wording.evaluation.ranking_of(arm=ranking.versus, versus=ranking.arm)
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


def subgroup_tables(wording: Wording, questions: Questions, ranking: WhoGains | str) -> list[dict[str, Any]]:
    """Return the gains in named subgroups, a table for each arm and covariate."""
    if questions.subgroups is None:
        return []
    versus = questions.versus if isinstance(ranking, str) else ranking.versus
    table = wording.evaluation.subgroups(questions.subgroups, versus=versus)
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
    """For some budgets, the gain over the least."""

    arm: str
    lines: list[tuple[float, Figure | None]]
    picture: str | None


def scarce(
    wording: Wording, asked: Label | None, ranking: WhoGains | str, dear: Label | None
) -> Scarce | str | None:
    """Return what an arm is worth at every budget, or why that is not known; None if it does not apply."""
    arm = asked
    if arm is None:
        if isinstance(ranking, str) or len(wording.data.stages) > 1:
            return None
        arm = _likely_scarce(wording, ranking.versus) if dear is None else dear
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
    # A budget that is not used up gives the regime itself, whose gain the report has stated already.
    binds = budget["treated"] < budget["treated"].max() - _LEAST_FURTHER
    rows = budget[np.isin(shares.round(6), _BUDGETS) & binds][["gain", "gain_lower", "gain_upper"]]
    lines = [(share, scale.difference(*limits)) for share, *limits in rows.itertuples()]
    return Scarce(name, lines, picture(partial(_in_unit, partial(plot_budget, budget), scale), 2.8))


def _likely_scarce(wording: Wording, versus: Label) -> Label:
    """Return the arm that the regime gives most, other than a control, or without one than `versus`."""
    arms = wording.data.schema.stages[0].arms
    given = np.bincount(wording.evaluation.choices[LEARNED][0], minlength=len(arms))
    controls = [code for code, arm in enumerate(arms) if folded(str(arm)) in CONTROL_NAMES]
    given[controls or find_label(versus, arms)] = -1
    return arms[given.argmax()]


def _in_unit(plot: Callable[[Axes], Axes], scale: Scale, ax: Axes) -> Axes:
    """Give a plot's gains the unit of the tables."""
    plot(ax)
    if scale.unit:
        ax.set_ylabel(f"{ax.get_ylabel()}\n({plain(shortened(scale.unit, _LONGEST_UNIT))})")
    if scale.is_chance:
        ax.yaxis.set_major_formatter(lambda gain, _: f"{scale.factor * gain:g}")
    return ax
