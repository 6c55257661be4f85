"""What each way of treating is worth: values, gains, each cause, and curves with their numbers at risk."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sojourn.aliases import Floats
from sojourn.regimes.evaluation.result import LEARNED, OBSERVED
from sojourn.reports.findings.conclusion import Conclusion, Gain, ranked_plans
from sojourn.reports.findings.wording import Figure, Wording, sentence_case
from sojourn.reports.pages import picture
from sojourn.reports.regime_plots import plot_curves
from sojourn.reports.style import colour, plain, shortened

LIMITS = ["estimate", "lower", "upper"]
_MOST_CURVES = 4
_LONGEST_UNIT = 20


class Line(NamedTuple):
    """A row of a table: a figure, or else the words that stand in its place."""

    name: str
    figure: Figure | None
    instead: str = ""
    #: The estimate and its limits, in percent of the way along the table's axis.
    marks: tuple[float, ...] = ()


def value_lines(wording: Wording, tables: list[pd.DataFrame]) -> list[list[Line]]:
    """Return the lines of some tables of values, whose intervals are drawn along one axis."""
    every = pd.concat(tables)
    least, span = every["lower"].min(), (every["upper"].max() - every["lower"].min()) or 1
    scale = wording.scale()

    def line(row: str, limits: Floats) -> Line:
        marks = tuple(np.round(100 * (limits - least) / span, 1))
        return Line(sentence_case(wording.row(row)), scale.value(*limits), _why_empty(wording, row), marks)

    return [list(map(line, table.index, table[LIMITS].to_numpy())) for table in tables]


def _why_empty(wording: Wording, row: str) -> str:
    reason = wording.evaluation.unsupported.get(row)
    return f"No value: {wording.names.in_sentence(reason)}." if reason else ""


def gain_lines(wording: Wording, gains: Iterable[Gain]) -> list[Line]:
    """Return a line for each gain."""
    scale = wording.scale()
    return [
        Line(
            f"{sentence_case(wording.row(each.row))}, against {_rival(wording, each)}",
            scale.difference(each.estimate, each.lower, each.upper) if each.lower < each.upper else None,
            "the same",
        )
        for each in gains
    ]


def _rival(wording: Wording, gain: Gain) -> str:
    return wording.plan(gain.over) if gain.row in wording.evaluation.fixed else wording.row(gain.over)


def cause_changes(wording: Wording, deciding: Gain) -> list[tuple[str, Figure | None]]:
    """Return how the deciding comparison changes each cause's incidence."""
    changes = []
    for measure in wording.evaluation.incidences:
        limits = wording.evaluation.contrasts_of(deciding.row, measure).loc[deciding.over][LIMITS]
        changes.append((wording.cause(measure), wording.scale(measure).difference(*limits)))
    return changes


def cause_lines(wording: Wording) -> list[tuple[str, list[Figure | None]]]:
    """Return each cause's incidence, for every row that has a value."""
    evaluation = wording.evaluation
    columns = [(wording.scale(each), evaluation.values(each)[LIMITS]) for each in evaluation.incidences]
    return [
        (sentence_case(wording.row(row)), [scale.value(*table.loc[row]) for scale, table in columns])
        for row in evaluation.estimates
        if columns and row not in evaluation.unsupported
    ]


@dataclass(frozen=True)
class Curves:
    """The picture, the times on its axis, and each curve's name, colour and followers at risk then."""

    picture: str
    times: list[str]
    rows: list[tuple[str, str, list[int]]]


def curves(wording: Wording, conclusion: Conclusion) -> Curves | None:
    """Draw the regimes that the conclusion compares."""
    evaluation = wording.evaluation
    plans = ranked_plans(evaluation)
    if conclusion.by_rule or len(plans) < 2:
        rows = [row for row in [LEARNED, *plans[:1], OBSERVED] if row not in evaluation.unsupported]
    else:
        rows = plans if len(plans) <= _MOST_CURVES else [*plans[: _MOST_CURVES - 1], plans[-1]]
    if evaluation.criterion is None or not rows:
        return None
    times = _round_times(evaluation.times)
    printed = [f"{time:,.0f}" if time >= 100 else f"{time:.3g}" for time in times]

    def plot(ax: Axes) -> Axes:
        plot_curves(evaluation, ax, regimes=rows)
        ax.set_xticks(times, printed)
        if unit := wording.names.time_unit:
            ax.set_xlabel(f"Time since entry ({plain(shortened(unit, _LONGEST_UNIT))})")
        return ax

    at_risk = [evaluation.overlaps[row].times["at_risk"].loc[times.tolist()].tolist() for row in rows]
    names = [sentence_case(wording.row(row)) for row in rows]
    return Curves(
        picture(plot, 3), printed, list(zip(names, map(colour, range(len(rows))), at_risk, strict=True))
    )


def _round_times(times: Floats) -> Floats:
    """Pick a few evenly spaced times of the curves, those with the fewest digits."""
    n_steps = len(times) - 1
    counts = [count for count in (5, 4, 6, 3) if n_steps % count == 0]
    count = min(counts, key=lambda count: len(f"{times[-1] / count:.6g}"), default=min(n_steps, 4))
    return times[np.linspace(0, n_steps, count + 1).round().astype(np.int64)]
