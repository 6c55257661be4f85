"""The status of a live experiment as one HTML page that needs no network and runs no script."""

from functools import partial
from math import isinf, isnan

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from sojourn.experiments.analysis.status import Status
from sojourn.reports.pages import picture, templates
from sojourn.reports.style import GREY, axes, colour, dashes, plain, shortened

_CURVE_POINTS = 400
_LONGEST_TICK = 18


def status_page(status: Status, *, form: bool = False, problem: str | None = None) -> str:
    """Render a status as HTML.

    Parameters
    ----------
    status : Status
    form : bool
        Add a form that asks the server for another moment or day.
    problem : str, optional
        A message about the form's last values.
    """
    pictures = {}
    if status.arms["assigned"].any():
        pictures = {
            "curves": picture(partial(_draw_event_curves, status), 3.2),
            "allocation": picture(partial(_draw_entrants, status), 3.2),
            "ratios": picture(partial(_draw_hazard_ratios, status), 0.8 + 0.35 * len(status.arms)),
        }
    pages = templates()
    pages.filters["ratio"] = lambda value: "–" if isnan(value) else "∞" if isinf(value) else f"{value:,.2f}"
    pages.filters["share"] = lambda value: "–" if isnan(value) else f"{value:.1%}"
    return pages.get_template("status.html").render(
        status=status,
        arms=status.arms.reset_index().to_dict("records"),
        pictures=pictures,
        colour=colour,
        form=form,
        problem=problem,
    )


def _draw_event_curves(status: Status, ax: Axes) -> Axes:
    """Draw each arm's Kaplan-Meier share with the event, as far as the arm has been followed."""
    ax = axes(ax)
    for index, curve in enumerate(status.curves.values()):
        if curve is None:
            continue
        step = -(-len(curve.times) // _CURVE_POINTS)
        ages = np.concatenate([curve.times[::step], curve.times[-1:]])
        shares = 1 - curve.at(ages)
        ax.step([0, *ages], [0, *shares], where="post", c=colour(index), ls=dashes(index))
    if status.by is not None and ax.lines and status.by <= ax.get_xlim()[1]:
        ax.axvline(status.by, color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlabel="Days since entry" if status.in_days else "Time since entry", ylabel="Share with the event")
    ax.set_xlim(left=0)
    ax.set_ylim(0, min(max(ax.get_ylim()[1], 0.05), 1.01))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _draw_entrants(status: Status, ax: Axes) -> Axes:
    """Draw the share of entrants given each arm, period by period."""
    ax = axes(ax)
    counts = status.allocation
    periods = counts.index
    starts, ends = periods.get_level_values("start"), periods.get_level_values("end")
    shares = counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True)
    tops = shares.cumsum(axis=1)
    left, width = starts.to_numpy(), (ends - starts).to_numpy()
    for index, (share, top) in enumerate(zip(shares.T, tops.T, strict=True)):
        ax.bar(left, share, width, top - share, align="edge", color=colour(index))
    if status.in_days:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.set(xlabel="Entry", ylabel="Share of entrants", ylim=(0, 1))
    ax.margins(x=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _draw_hazard_ratios(status: Status, ax: Axes) -> Axes:
    """Draw each arm's hazard ratio against the first with its always-valid interval; arrows run off scale."""
    ax = axes(ax)
    rows = status.arms.iloc[1:]
    limits = rows[["hazard_ratio", "lower", "upper"]].to_numpy(float)
    bounded = np.abs(np.log2(limits[np.isfinite(limits) & (limits > 0)]))
    reach = int(np.clip(np.ceil(bounded.max(initial=0) * 1.05), 1, 6))
    least, most = 2.0**-reach, 2.0**reach
    for row, (ratio, lower, upper) in enumerate(limits):
        shown = np.clip([lower, upper], least, most)
        ax.plot(shown, [row, row], color=colour(row + 1), linewidth=2)
        ax.plot(ratio, row, "o", color=colour(row + 1))
        for end, marker, beyond in ((least, "<", lower < least), (most, ">", upper > most)):
            if beyond:
                ax.plot(end, row, marker, color=colour(row + 1), clip_on=False)
    ax.axvline(1, color=GREY, linewidth=0.8)
    side = "Above" if status.better == "shorter" else "Below"
    ax.set(
        xscale="log", xlim=(least, most), ylim=(len(rows) - 0.5, -0.5), xlabel=f"{side} 1 beats the first arm"
    )
    ax.set_xticks(2.0 ** np.linspace(-reach, reach, 5))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:.2g}"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_yticks(range(len(rows)), [plain(shortened(arm, _LONGEST_TICK)) for arm in rows.index])
    return ax
