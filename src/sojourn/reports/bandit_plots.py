"""Plots of simulated experiments."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sojourn.bandits.results import Simulation
from sojourn.errors import require_choice
from sojourn.reports import style

_REGRET = "People given a worse arm"
_CALENDAR = "Time since enrolment began"


def plot_regret(simulation: Simulation, ax: Axes | None = None) -> Axes:
    """Plot each policy's mean regret over time, in a band of two standard errors.

    Parameters
    ----------
    simulation : Simulation
    ax : matplotlib Axes, optional
        Where to draw. It is returned.
    """
    ax = style.axes(ax)
    groups = list(simulation.regret_over_time.groupby("policy", sort=False))
    lines = [_band(ax, rows["time"], rows, index) for index, (_, rows) in enumerate(groups)]
    style.legend(ax, lines, [name for name, _ in groups])
    ax.set(xlabel=_CALENDAR, ylabel=_REGRET, title=f"Regret ({simulation.better} times are better)")
    ax.set(xlim=(0, None), ylim=(0, None))
    return ax


def plot_allocation(simulation: Simulation, policy: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the mean share of new arrivals that a policy gives to each arm.

    Parameters
    ----------
    simulation : Simulation
    policy : str, optional
        Its name. By default, the first.
    ax : matplotlib Axes, optional
        Where to draw. It is returned.
    """
    names = list(simulation.summary.index)
    policy = names[0] if policy is None else policy
    require_choice("policy", policy, names)
    ax = style.axes(ax)
    allocation = simulation.allocation_over_time
    lines = []
    for index, (_, rows) in enumerate(allocation[allocation["policy"] == policy].groupby("arm", sort=False)):
        shares = rows.groupby("time")["share"].mean()  # a batch of arrivals can span several points
        lines += ax.plot(shares.index, shares, color=style.colour(index), linestyle=style.dashes(index))
    style.legend(ax, lines, simulation.arms, title="Arm")
    title = f"Allocation by {style.plain(policy)} ({simulation.better} times are better)"
    ax.set(xlabel=_CALENDAR, ylabel="Share of new arrivals", title=title, xlim=(0, None), ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_regret_by_cutpoint(sweep: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the regret of dichotomising against the cutpoint, with the survival version as a level line.

    Parameters
    ----------
    sweep : pandas.DataFrame
        What `sweep_cutpoints` returns.
    ax : matplotlib Axes, optional
        Where to draw. It is returned.
    """
    ax = style.axes(ax)
    lines, labels = [], []
    for index, (method, rows) in enumerate(sweep.groupby("method", sort=False)):
        uncut = rows["cutpoint"].isna()
        lines.append(_band(ax, rows["cutpoint"][~uncut], rows[~uncut], index, marker="o"))
        lines.append(ax.axhline(rows["regret"][uncut].iloc[0], color=style.colour(index), linestyle="--"))
        labels += [f"{method}, dichotomised", f"{method}, survival"]
    style.legend(ax, lines, labels)
    ax.set(xlabel="Cutpoint (time since entry)", ylabel=_REGRET, xlim=(0, None))
    ax.set_ylim(0, (1 + len(lines) / 10) * ax.get_ylim()[1])  # room for the legend above the curves
    ax.set_title("Regret against the cutpoint")
    return ax


def _band(ax: Axes, x: "pd.Series[float]", rows: pd.DataFrame, index: int, marker: str = "") -> Artist:
    colour, mean, margin = style.colour(index), rows["regret"], 2 * rows["regret_se"]
    ax.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, mean, color=colour, linestyle=style.dashes(index), marker=marker, markersize=3)[0]
