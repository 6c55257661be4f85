"""The status of a live experiment as one HTML page that needs no network and runs no script."""

from functools import partial
from math import floor, isinf, isnan, log10

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from sojourn.experiments.analysis.status import Status
from sojourn.experiments.analysis.verdict import DIFFERENCES, RATIOS
from sojourn.reports.pages import picture, templates
from sojourn.reports.style import GREY, axes, colour, dashes, plain, shortened
from sojourn.survival.criteria import Criterion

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
    pictures, valued = {}, status.value_in_words is not None
    if status.arms["assigned"].any():
        pictures = {
            "curves": picture(partial(_draw_event_curves, status), 3.2),
            "allocation": picture(partial(_draw_entrants, status), 3.2),
            "ratios": picture(
                partial(_draw_differences if valued else _draw_hazard_ratios, status),
                0.8 + 0.35 * len(status.arms),
            ),
        }
    pages = templates()
    value_format = contrast_format = "{:,.2f}"
    if isinstance(status.goal, Criterion):
        digits = 2 - min(2, floor(log10(status.goal.end)) - 1)
        value_format = "{:.1%}" if status.goal.is_probability else f"{{:,.{digits}f}}"
        contrast_format = value_format.replace(":", ":+")
    pages.filters["value"], pages.filters["contrast"] = (
        partial(_spelt, value_format),
        partial(_spelt, contrast_format),
    )
    pages.filters["count_of"] = partial(_spelt, "{:,.0f}")
    pages.filters["share"] = partial(_spelt, "{:.1%}")
    return pages.get_template("status.html").render(
        status=status,
        arms=status.arms.reset_index().to_dict("records"),
        contrast=DIFFERENCES if valued else RATIOS,
        pictures=pictures,
        colour=colour,
        form=form,
        problem=problem,
    )


def _spelt(pattern: str, value: float) -> str:
    return "–" if isnan(value) else "∞" if isinf(value) else pattern.format(value)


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


def _draw_differences(status: Status, ax: Axes) -> Axes:
    """Draw each arm's difference from the first in the goal, with its interval."""
    ax, rows = axes(ax), status.arms.iloc[1:]
    for row, (difference, lower, upper) in enumerate(rows[list(DIFFERENCES)].to_numpy(float)):
        ax.plot([lower, upper], [row, row], color=colour(row + 1), linewidth=2)
        ax.plot(difference, row, "o", color=colour(row + 1))
    ax.axvline(0, color=GREY, linewidth=0.8)
    side = "Below" if status.better == "shorter" else "Above"
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{side} 0 beats the first arm")
    ax.set_yticks(range(len(rows)), [plain(shortened(arm, _LONGEST_TICK)) for arm in rows.index])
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
