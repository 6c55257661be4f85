"""Plots of who gains more, of the value at every budget, and of the embedded regimes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sojourn.errors import InputError
from sojourn.reports.style import GREY, axes, colour, legend, plain, shortened
from sojourn.tables.labels import arm_in_words

if TYPE_CHECKING:
    from sojourn.regimes.evaluation.decisions.embedded import JointComparison
    from sojourn.regimes.evaluation.decisions.ranking import Ranking

_LONGEST_ARM, _LONGEST_NAME = 24, 36


def plot_ranking(ranking: "Ranking", ax: Axes | None = None) -> Axes:
    """Draw how much more than the average patient those gain who were predicted to gain most.

    The curve stays near 0 if everybody gains alike. Its band is pointwise.

    Parameters
    ----------
    ranking : Ranking
        Such as ``evaluation.ranking``.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    _band(ax, ranking.curve)
    ax.set(xlabel="Patients, from those predicted to gain most", ylabel="Gain beyond the average")
    return ax


def plot_gain_groups(ranking: "Ranking", ax: Axes | None = None) -> Axes:
    """Draw the gain observed, with its interval, beside the gain predicted, in groups by the prediction.

    Parameters
    ----------
    ranking : Ranking
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, groups, marks = axes(ax), ranking.groups, {}
    places = np.arange(len(groups))
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(places, groups["lower"], groups["upper"], color=colour(0))
    (marks["Observed"],) = ax.plot(places, groups["estimate"], "o", color=colour(0))
    if groups["predicted"].notna().any():
        (marks["Predicted"],) = ax.plot(places + 0.12, groups["predicted"], "D", color=colour(1), ms=5)
    ax.set_xticks(places, [str(group) for group in groups.index])
    ax.set(xlabel="Group, from those predicted to gain most", ylabel="Gain", xlim=(-0.5, len(groups) - 0.5))
    legend(ax, marks.values(), marks)
    return ax


def plot_budget(budget: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw what a scarce arm gains for the average patient as more may have it, with a pointwise band.

    Parameters
    ----------
    budget : pandas.DataFrame
        From ``evaluation.budget()``.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(budget, pd.DataFrame) or "arm" not in budget.attrs:
        raise InputError("plot_budget takes the table that evaluation.budget() returns.")
    ax, arm = axes(ax), plain(shortened(arm_in_words(budget.attrs["arm"]), _LONGEST_ARM))
    ax.axhline(0, color=GREY, linewidth=0.8)
    _band(ax, budget[["gain", "gain_lower", "gain_upper"]].set_axis(["estimate", "lower", "upper"], axis=1))
    ax.set(xlabel=f"Patients who may have {arm}", ylabel="Mean gain over all patients")
    return ax


def plot_embedded(embedded: "JointComparison", ax: Axes | None = None) -> Axes:
    """Draw the value of each embedded regime, with intervals that hold for all at once.

    Parameters
    ----------
    embedded : JointComparison
        Such as ``evaluation.embedded``.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, table = axes(ax), embedded.table
    places = np.arange(len(table))
    ax.hlines(places, table["lower"], table["upper"], color=colour(0))
    ax.plot(table["estimate"], places, "o", color=colour(0))
    ax.set_yticks(places, [plain(shortened(name, _LONGEST_NAME)) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    ax.set_xlabel(f"{plain(table.attrs['measure'])}\n{100 * table.attrs['level']:g}% simultaneous intervals")
    return ax


def _band(ax: Axes, curve: pd.DataFrame) -> None:
    """Draw a curve over shares of the patients."""
    shares = curve.index.to_numpy(float)
    ax.fill_between(shares, curve["lower"], curve["upper"], color=colour(0), alpha=0.15, linewidth=0)
    ax.plot(shares, curve["estimate"], color=colour(0))
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
