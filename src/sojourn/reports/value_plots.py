"""Plots of what regimes are worth."""

from matplotlib.axes import Axes

from sojourn.regimes.evaluation.result import Evaluation
from sojourn.reports.style import GREY, axes, colour, plain, shortened

_LONGEST_NAME = 36


def plot_values(
    evaluation: Evaluation, ax: Axes | None = None, *, measure: str | None = None, minus: str | None = None
) -> Axes:
    """Draw each regime's value with its interval: those evaluated in colour, the others in grey.

    Parameters
    ----------
    evaluation : Evaluation
    ax : Axes, optional
    measure : str, optional
        One of `evaluation.measures`; by default the criterion's.
    minus : str, optional
        Draw differences from this row, such as "observed". Their intervals, unlike the overlap of two
        values' intervals, tell whether regimes differ.

    Returns
    -------
    Axes
    """
    table, label = evaluation.values(measure), evaluation.describe(measure).capitalize()
    if minus is not None:
        table, label = -evaluation.contrasts_of(minus, measure), f"{label}, minus {plain(minus)}"
    own_figure, ax = ax is None, axes(ax)
    if own_figure:
        ax.figure.set_size_inches(6.4, 1.3 + 0.3 * len(table))  # type: ignore[union-attr]
    if minus is not None:
        ax.axvline(0, color=GREY, linewidth=0.8)
    for row, (name, value) in enumerate(table.iterrows()):
        shade = colour(0) if name in evaluation.evaluated else GREY
        ax.plot([value["lower"], value["upper"]], [row, row], color=shade, linewidth=1.6)
        ax.plot(value["estimate"], row, "o", color=shade)
    ax.set_yticks(range(len(table)), [plain(shortened(name, _LONGEST_NAME)) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    ax.set_xlabel(f"{label}\n{100 * evaluation.level:g}% intervals; {evaluation.better} is better")
    return ax
