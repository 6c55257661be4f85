"""Survival and cumulative incidence curves, with the numbers at risk."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sojourn.aliases import Floats, Label
from sojourn.errors import InputError, require_choice, require_positive
from sojourn.reports import style
from sojourn.survival.curves import SurvivalCurves
from sojourn.survival.incidence import Incidence
from sojourn.survival.kaplan_meier import KaplanMeier
from sojourn.survival.ties import checked_numbers

#: In points: the height of a row of numbers at risk, and the distance from the axis to their heading.
ROW_HEIGHT, HEADING_DROP = 13, 44
LONGEST_LABEL = 24
#: More groups than this cannot be told apart, and their numbers at risk leave no room for the curves.
MOST_GROUPS = 16
_CAUSE_DASHES = ("-", "--", ":", "-.")


def plot_survival(
    curves: SurvivalCurves,
    kind: Literal["survival", "incidence"] | None = None,
    *,
    horizon: float | None = None,
    times: Sequence[float] | None = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw the curves of `kaplan_meier`, with pointwise limits and the numbers at risk below the axis.

    Parameters
    ----------
    curves : SurvivalCurves
    kind : {"survival", "incidence"}, optional
        By default the incidence of each cause if there are competing events, and otherwise survival.
    horizon : float, optional
        The last time to show.
    times : list of float, optional
        Where to put the ticks and the numbers at risk.
    level : float or None
        Of the limits; None for none.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(curves, SurvivalCurves):
        raise InputError("plot_survival draws the result of kaplan_meier.")
    if len(curves.curves) > MOST_GROUPS:
        raise InputError(f"{len(curves.curves)} groups are too many to draw; the limit is {MOST_GROUPS}.")
    require_choice("kind", kind, ("survival", "incidence", None))
    kind = kind or ("incidence" if curves.causes else "survival")
    begin = min(curve.rows.earliest for curve in curves.curves.values())
    end = max(curve.times[-1] for curve in curves.curves.values()) if horizon is None else horizon
    require_positive("horizon", end)
    if end <= begin:
        raise InputError(f"Nobody is at risk until {begin:g}. Choose a later horizon.")
    if ax is None:
        height = 4.2 + len(curves.curves) * ROW_HEIGHT / 72
        ax = Figure(figsize=(6.8, height), layout="constrained").add_subplot()
    style.axes(ax)

    handles, labels = [], []
    for index, (group, curve) in enumerate(curves.curves.items()):
        last = min(end, curve.times[-1])
        at = np.concatenate(
            [[curve.rows.earliest], curve.times[(curve.events > 0) & (curve.times < last)], [last]]
        )
        drawn: Mapping[Label, KaplanMeier | Incidence] = (
            {"": curve} if kind == "survival" else curves.incidences[group]
        )
        for position, (cause, each) in enumerate(drawn.items()):
            dashes = (
                style.dashes(index) if kind == "survival" else _CAUSE_DASHES[position % len(_CAUSE_DASHES)]
            )
            colour = style.colour(index)
            handles += ax.step(at, each.at(at), where="post", color=colour, linestyle=dashes)
            if level is not None:
                ax.fill_between(
                    at, *each.interval(at, level), step="post", color=colour, alpha=0.15, linewidth=0
                )
            parts = [group] * (len(curves.curves) > 1) + [cause] * (len(drawn) > 1)
            labels.append(": ".join(style.shortened(part, LONGEST_LABEL) for part in parts))
    if len(handles) > 1:
        style.legend(ax, handles, labels)
    free = "Free of every event" if curves.causes else "Survival"
    ax.set(xlabel="Time", ylabel=free if kind == "survival" else "Cumulative incidence")
    ax.set_ylim(0, 1.02 if kind == "survival" else None)
    ticks = (
        np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(begin, end)) if times is None else times
    )
    ticks = checked_numbers("Times", ticks).reshape(-1)
    ticks = ticks[(begin <= ticks) & (ticks <= end)]
    ax.set_xticks(ticks)
    ax.set_xlim(begin, end)
    _write_numbers_at_risk(
        ax, ticks, {group: curve.at_risk_at(ticks) for group, curve in curves.curves.items()}
    )
    return ax


def _write_numbers_at_risk(ax: Axes, ticks: Floats, counts: dict[Label, Floats]) -> None:
    def write(text: str, x: float, system: str, shift: float, row: int, **looks: object) -> None:
        offset = (shift, -HEADING_DROP - row * ROW_HEIGHT)
        place = {
            "xycoords": (system, "axes fraction"),
            "textcoords": "offset points",
            "annotation_clip": False,
        }
        ax.annotate(text, (x, 0), offset, fontsize=9, **place, **looks)  # type: ignore[arg-type]

    # Half of the widest number stands to the left of the axis, at about 3 points for each of its characters.
    left = -8 - 3 * max(len(f"{count:,.0f}") for count in np.concatenate([[0], *counts.values()]))
    write("At risk", 0, "axes fraction", left, 0, ha="right", weight="bold")
    for index, (group, row) in enumerate(counts.items()):
        colour = style.colour(index)
        name = style.plain(style.shortened(group, LONGEST_LABEL))
        write(name, 0, "axes fraction", left, index + 1, ha="right", color=colour)
        for tick, count in zip(ticks, row, strict=True):
            write(f"{count:,.0f}", tick, "data", 0, index + 1, ha="center", color=colour)
