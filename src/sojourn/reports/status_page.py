"""The status of a live experiment as one HTML page that needs no network and runs no script."""

from collections.abc import Mapping
from functools import partial
from math import floor, isfinite, log10
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from sojourn.experiments.analysis.spelling import duration, moment_in_words, number
from sojourn.experiments.analysis.status import Status
from sojourn.experiments.analysis.verdict import DIFFERENCES, NET_DIFFERENCES, RATIOS, VALUES
from sojourn.reports.pages import picture, templates
from sojourn.reports.style import COLOURS, GREY, axes, colour, dashes, plain, shortened
from sojourn.survival.criteria import Criterion

_CURVE_POINTS = 400
_LONGEST_TICK = 18
_PALING = 0.45


class Form(NamedTuple):
    """What was typed in the page's form, and what is wrong with it, each by the field's name."""

    typed: Mapping[str, str]
    problems: Mapping[str, str]


class _Estimates(NamedTuple):
    """A column of the page's table: for each arm an estimate and its interval, as text."""

    heading: str
    cells: list[tuple[str, str]]


def status_page(status: Status, *, form: Form | bool = False) -> str:
    """Render a status as HTML.

    Parameters
    ----------
    status : Status
    form : Form or bool
        Add a form that asks the server for another moment or day, and links to the export and the API.
    """
    pictures, is_withheld = {}, bool(status.arms["events"].isna().all())
    if status.arms["assigned"].any():
        pictures["allocation"] = picture(partial(_draw_entrants, status), 3.2)
    if any(status.curves.values()):
        contrasts = _draw_hazard_ratios if status.value_in_words is None else _draw_differences
        pictures["curves"] = picture(partial(_draw_event_curves, status), 3.2)
        pictures["ratios"] = picture(partial(contrasts, status), 0.8 + 0.35 * len(status.arms))
    pages = templates()
    pages.filters |= {
        "number": number,
        "moment": moment_in_words,
        "duration": partial(duration, in_days=status.in_days),
        "count_of": lambda count: f"{count:,.0f}" if isfinite(count) else "–",
    }
    return pages.get_template("status.html").render(
        status=status,
        arms=status.arms.reset_index().to_dict("records"),
        totals=status.arms[["assigned", "dropouts", "late_reports"]].sum(),
        estimates=[] if is_withheld else [*_shares(status), *_goal_estimates(status)],
        contrast="Hazard ratio" if status.value_in_words is None else "Gain",
        pictures=pictures,
        colour=_arm_colour,
        form=Form({}, {}) if form is True else form,
    )


def _column(heading: str, rows: Any, pattern: str, *, against_first: bool = False) -> _Estimates:
    """Write rows of an estimate and its limits."""

    def spelt(value: float) -> str:
        return (pattern.format(value + 0.0) if isfinite(value) else number(value)).replace("-", "−")

    cells = [
        (spelt(estimate), f"{spelt(lower)} to {spelt(upper)}")
        if isfinite(estimate)
        else ("not known yet", "")
        for estimate, lower, upper in np.asarray(rows, float)
    ]
    return _Estimates(heading, [("reference", ""), *cells[1:]] if against_first else cells)


def _shares(status: Status) -> list[_Estimates]:
    if status.by is None:
        return []
    when, n_arms = f"{'day' if status.in_days else 'time'} {number(status.by)}", len(status.arms)
    causes = (status.incidence[start : start + n_arms] for start in range(0, len(status.incidence), n_arms))
    names = (
        ("Event" if (name := rows["competing"].iloc[0]) is None else f"Competing event ({name})", rows)
        for rows in causes
    )
    return [_column(f"{name} by {when}", rows[["share", "lower", "upper"]], "{:.1%}") for name, rows in names]


def _gains(status: Status, names: tuple[str, ...]) -> Any:
    """Return differences from the first arm, turned so that more is better. Shares are in points."""
    assert isinstance(status.goal, Criterion)
    rows = status.arms[list(names)].to_numpy(float) * (100 if status.goal.is_probability else 1)
    return rows if status.better == "longer" else -rows[:, [0, 2, 1]]


def _unit(status: Status) -> str:
    is_share = isinstance(status.goal, Criterion) and status.goal.is_probability
    return "points" if is_share else "days" if status.in_days else "time units"


def _goal_estimates(status: Status) -> list[_Estimates]:
    goal, arms, unit = status.goal, status.arms, _unit(status)
    if not isinstance(goal, Criterion):
        return [_column("Hazard ratio to the first arm", arms[list(RATIOS)], "{:,.2f}", against_first=True)]
    decimals = 1 if goal.is_probability else max(0, 2 - floor(log10(goal.end)))
    columns = []
    if not goal.is_probability:
        heading = (
            f"Average {unit} to {'any' if status.competing_counts else 'the'} event, up to {number(goal.end)}"
        )
        columns.append(_column(heading, arms[list(VALUES)], f"{{:,.{decimals}f}}"))
    elif (
        status.better == "longer" or status.by != goal.end or status.competing_counts
    ):  # else it stands there already
        columns.append(_column((status.value_in_words or "").capitalize(), arms[list(VALUES)], "{:.1%}"))
    for heading, names in (
        (f"Gain over the first arm, in {unit}", DIFFERENCES),
        ("The same, net of cost", NET_DIFFERENCES),
    ):
        if names[0] in arms:
            columns.append(
                _column(heading, _gains(status, names), f"{{:+,.{decimals}f}}", against_first=True)
            )
    return columns


def _plain_tick(value: float, _: float) -> str:
    return number(round(value, 12), 6)


def _arm_colour(index: int) -> str:
    """Return an arm's colour, which grows paler each time that the palette runs out."""
    strength = _PALING ** (index // len(COLOURS))
    return to_hex(tuple(1 - strength * (1 - np.array(to_rgb(colour(index))))))


def _name_rows(status: Status, ax: Axes) -> None:
    """Label a row for each arm but the first. Its number keeps it distinct however its name is cut."""
    names = list(map(str, status.arms.index))
    if max(map(len, names)) > _LONGEST_TICK:  # leave out the words with which all begin and end
        start = commonprefix(names).rfind(" ") + 1  # noqa: RUF071
        n_last = commonprefix([name[::-1] for name in names]).rfind(" ") + 1  # noqa: RUF071
        names = [name[start : len(name) - n_last] or name for name in names]
    names = [plain(f"arm {place}: {shortened(name, _LONGEST_TICK)}") for place, name in enumerate(names, 1)]
    ax.set_yticks(range(len(names) - 1), names[1:])
    ax.set_ylim(len(names) - 1.5, -0.5)


def _draw_event_curves(status: Status, ax: Axes) -> Axes:
    """Draw each arm's Kaplan-Meier share with the event, as far as the arm has been followed."""
    ax = axes(ax)
    for index, curve in enumerate(status.curves.values()):
        if curve is None:
            continue
        step = -(-len(curve.times) // _CURVE_POINTS)
        ages = np.concatenate([curve.times[::step], curve.times[-1:]])
        shares = 1 - curve.at(ages)
        ax.step([0, *ages], [0, *shares], where="post", c=_arm_colour(index), ls=dashes(index))
    if status.by is not None and ax.lines and status.by <= ax.get_xlim()[1]:
        ax.axvline(status.by, color=GREY, linewidth=0.8, linestyle=":")
    ax.set(
        xlabel="Days since entry" if status.in_days else "Time since entry",
        ylabel=f"Share with {'any' if status.competing_counts else 'the'} event",
    )
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(_plain_tick)
    ax.set_ylim(0, min(max(ax.get_ylim()[1], 0.05), 1.01))
    ax.yaxis.set_major_formatter(lambda share, _: f"{number(100 * share, 3)}%")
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
        ax.bar(left, share, width, top - share, align="edge", color=_arm_colour(index))
    if status.in_days:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        ax.xaxis.set_major_formatter(_plain_tick)
    ax.set(xlabel="Entry", ylabel="Share of entrants", ylim=(0, 1))
    ax.margins(x=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _draw_differences(status: Status, ax: Axes) -> Axes:
    """Draw each arm's gain over the first in the goal, net of any cost, with its interval."""
    ax, is_net = axes(ax), NET_DIFFERENCES[0] in status.arms
    for row, (gain, lower, upper) in enumerate(
        _gains(status, NET_DIFFERENCES if is_net else DIFFERENCES)[1:]
    ):
        ax.plot([lower, upper], [row, row], color=_arm_colour(row + 1), linewidth=2)
        ax.plot(gain, row, "o", color=_arm_colour(row + 1))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel(f"Gain in {_unit(status)}{', net of cost' * is_net}")
    ax.xaxis.set_major_formatter(_plain_tick)
    _name_rows(status, ax)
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
        ax.plot(shown, [row, row], color=_arm_colour(row + 1), linewidth=2)
        ax.plot(ratio, row, "o", color=_arm_colour(row + 1))
        for end, marker, beyond in ((least, "<", lower < least), (most, ">", upper > most)):
            if beyond:
                ax.plot(end, row, marker, color=_arm_colour(row + 1), clip_on=False)
    ax.axvline(1, color=GREY, linewidth=0.8)
    side = "Above" if status.better == "shorter" else "Below"
    ax.set(xscale="log", xlim=(least, most), xlabel=f"{side} 1 beats the first arm")
    ax.set_xticks(2.0 ** np.linspace(-reach, reach, 5))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: number(ratio, 2)))
    ax.xaxis.set_minor_locator(NullLocator())
    _name_rows(status, ax)
    return ax
