"""Plots of a regime: its value and curves, its patients, what drives it, its overlap, and one patient."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sojourn.aliases import Label
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_choice, require_count
from sojourn.regimes.evaluation.overlap import LEAST_EFFECTIVE_SIZE
from sojourn.regimes.evaluation.result import BEST_FIXED, OBSERVED, Evaluation
from sojourn.regimes.explanation.explain import Explanation
from sojourn.regimes.explanation.patient import PatientExplanation
from sojourn.reports.style import GREY, axes, colour, dashes, legend, plain, shortened
from sojourn.tables.labels import arm_in_words

#: Each ending's column in `ending_counts`, its name and its colour.
ENDINGS = (
    ("moved_on", "Moved on", colour(0)),
    ("events", "Event", colour(1)),
    ("competing", "Competing event", colour(3)),
    ("censored", "Censored", "#BBB"),
)
#: The measures of importance that are drawn, likewise.
EFFECTS = (("loss", "Effect on the choice", colour(0)), ("outlook", "Effect on the outlook", "#BBB"))
_LONGEST_TICK, _LONGEST_NAME = 24, 36
_MOST_FLOW_ROWS = 24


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
    table, label = evaluation.values(measure), evaluation.describe(measure)
    label, better = label[0].upper() + label[1:], table.attrs["better"]
    if minus is not None:
        table, label = -evaluation.contrasts_of(minus, measure), f"{label}, minus {minus}"
    own_figure, ax = ax is None, axes(ax)
    if own_figure:
        ax.figure.set_size_inches(6.4, 1.3 + 0.3 * len(table))  # type: ignore[union-attr]
    if minus is not None:
        ax.axvline(0, color=GREY, linewidth=0.8)
    for row, (name, value) in enumerate(table.iterrows()):
        shade = colour(0) if name in evaluation.evaluated else GREY
        ax.plot([value["lower"], value["upper"]], [row, row], color=shade, linewidth=1.6)
        ax.plot(value["estimate"], row, "o", color=shade)
        if np.isnan(value["estimate"]):
            ax.text(
                0.5, row, "no value", color=GREY, ha="center", va="center", transform=ax.get_yaxis_transform()
            )
    ax.set_yticks(range(len(table)), [plain(shortened(name, _LONGEST_NAME)) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    ax.set_xlabel(f"{plain(label)}\n{100 * evaluation.level:g}% intervals; {better} is better")
    return ax


def plot_curves(
    evaluation: Evaluation, ax: Axes | None = None, *, regimes: Sequence[str] | None = None
) -> Axes:
    """Draw regimes' survival curves with their pointwise bands.

    Parameters
    ----------
    evaluation : Evaluation
    ax : Axes, optional
    regimes : list of str, optional
        Rows of the summary; by default those evaluated, observed practice and the best fixed regime.

    Returns
    -------
    Axes
    """
    if evaluation.criterion is None:
        raise InputError("Rewards have no survival curves; draw their values with plot_values.")
    names = [*evaluation.evaluated, OBSERVED, BEST_FIXED] if regimes is None else list(np.atleast_1d(regimes))
    for name in names:
        require_choice("regimes", name, evaluation.estimates)
    ax, curves, lines = axes(ax), evaluation.curves, []
    for index, name in enumerate(names):
        curve = curves[curves.index.isin([name], "regime")]
        ax.fill_between(
            evaluation.times, curve["lower"], curve["upper"], color=colour(index), alpha=0.15, lw=0
        )
        lines += ax.plot(evaluation.times, curve["estimate"], color=colour(index), linestyle=dashes(index))
    _label_survival(ax, evaluation.times[-1], evaluation.better)
    legend(ax, lines, names)
    return ax


def plot_patient(patient: PatientExplanation, ax: Axes | None = None) -> Axes:
    """Draw one patient's curve under each open arm, with any band, if the regime is followed afterwards.

    Parameters
    ----------
    patient : PatientExplanation
        From `explain_patient`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if patient.curves is None:
        raise InputError("This regime has no curves to draw; only a RegimeLearner estimates them.")
    ax, lines = axes(ax), []
    for index, (_, curve) in enumerate(patient.curves.items()):
        lines += ax.plot(curve.index, curve, color=colour(index), linestyle=dashes(index))
        if patient.lower is not None and patient.upper is not None:
            edges = patient.lower.iloc[:, index], patient.upper.iloc[:, index]
            ax.fill_between(curve.index, *edges, color=colour(index), alpha=0.15, linewidth=0)
    _label_survival(ax, patient.curves.index[-1], patient.better)
    ax.set_title(f"Patient {_tick(patient.id)}, stage {_tick(patient.stage)}")
    names = [f"{arm} (recommended)" if arm == patient.arm else arm for arm in patient.curves]
    legend(ax, lines, names, "Arm")
    return ax


def ending_counts(data: Trajectories) -> pd.DataFrame:
    """Return `Trajectories.summary` with one more column, of the competing events of all causes."""
    counts = data.summary()
    return counts.assign(competing=counts["entered"] - counts[["moved_on", "events", "censored"]].sum(axis=1))


def flow_rows(data: Trajectories) -> int:
    """Return the number of bars that `plot_flow` draws."""
    n_arms = sum(len(stage.arms) for stage in data.schema.stages)
    return n_arms if n_arms <= _MOST_FLOW_ROWS else len(data.stages)


def plot_flow(data: Trajectories, ax: Axes | None = None) -> Axes:
    """Draw how many patients got each arm at each stage, and how the stage ended. Many arms are pooled.

    Parameters
    ----------
    data : Trajectories
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, counts = axes(ax), ending_counts(data)
    names = [
        f"Stage {stage}, {arm_in_words(arm)}"
        for stage, arm in zip(counts["stage"], counts["arm"], strict=True)
    ]
    if flow_rows(data) < len(counts):
        counts = counts.drop(columns="arm").groupby("stage", sort=False).sum().reset_index()
        names = [f"Stage {stage}" for stage in counts["stage"]]
    places = np.arange(len(counts)) + 0.5 * counts["stage"].factorize()[0]
    left, bars = np.zeros(len(counts)), {}
    for column, name, shade in ENDINGS:
        if counts[column].any():
            name = "Finished" if column == "events" and data.stages[0].reward is not None else name
            bars[name] = ax.barh(places, counts[column], 0.75, left, color=shade)
            left = left + counts[column].to_numpy()
    for place, total in zip(places, counts["entered"], strict=True):
        ax.annotate(f"{total:,}", (total, place), (3, 0), textcoords="offset points", va="center")
    _label_rows(ax, places.tolist(), names)
    ax.set(xlabel="Patients", xlim=(0, 1.22 * left.max()))
    legend(ax, [bar[0] for bar in bars.values()], bars)
    return ax


def plot_importance(
    explanation: Explanation, ax: Axes | None = None, *, stage: Label | None = None, most: int = 8
) -> Axes:
    """Draw each covariate's effect on the choice and on the outlook, both in the unit of the regime's values.

    On that one scale, a choice that hardly matters gets a short bar. For a method without values, the bar is
    the share of decisions changed.

    Parameters
    ----------
    explanation : Explanation
    ax : Axes, optional
    stage : label, optional
        By default the first.
    most : int, default 8
        The covariates to draw: those with the largest effect of either kind, relative to the others.

    Returns
    -------
    Axes
    """
    require_count("most", most)
    ax, table = axes(ax), explanation.at(stage)
    has_values = table["loss"].notna().any()
    table = table.assign(loss=table["loss"].fillna(table["changed"]))[[column for column, *_ in EFFECTS]]
    table = table.fillna(0)
    table = table[(table / table.sum()).max(axis=1).fillna(0).rank(method="first", ascending=False) <= most]
    places, bars = np.arange(len(table)), {}
    for offset, (column, name, shade) in zip((-0.19, 0.19), EFFECTS, strict=True):
        if table[column].any():
            bars[name] = ax.barh(places + offset, table[column], 0.38, color=shade)[0]
    _label_rows(ax, places.tolist(), table.index.tolist())
    if has_values:
        ax.set(xlabel="Mean change in value when shuffled", xlim=(0, None))
    else:
        ax.set(xlabel="Decisions changed when shuffled", xlim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    if bars:
        legend(ax, bars.values(), bars)
    return ax


def plot_overlap(evaluation: Evaluation, ax: Axes | None = None, *, regime: str | None = None) -> Axes:
    """Draw how many patients stand behind a regime's estimate: over time, or for rewards by stage.

    Parameters
    ----------
    evaluation : Evaluation
    ax : Axes, optional
    regime : str, optional
        A row of the summary; by default the first.

    Returns
    -------
    Axes
    """
    if regime is not None:
        require_choice("regime", regime, evaluation.overlaps)
    ax, overlap = axes(ax), evaluation.overlap if regime is None else evaluation.overlaps[regime]
    if evaluation.criterion is None:
        table, places, count = overlap.stages, np.arange(len(overlap.stages)), ("followed", "Followers")
        ax.set_xticks(places, [_tick(stage) for stage in table.index])
        ax.set_xlabel("Stage")
    else:
        table, places, count = overlap.times, overlap.times.index.to_numpy(), ("at_risk", "Followers at risk")
        ax.set(xlabel="Time since entry", xlim=(0, places[-1]))
    lines, marker = {}, "o" if evaluation.criterion is None else ""
    for index, (column, name) in enumerate([count, ("effective_size", "Effective size")]):
        (lines[name],) = ax.plot(places, table[column], color=colour(index), marker=marker)
    lines[f"Effective size needed, {LEAST_EFFECTIVE_SIZE}"] = ax.axhline(
        LEAST_EFFECTIVE_SIZE, color=GREY, ls=":"
    )
    ax.set(ylabel="Patients", ylim=(0, None))
    legend(ax, lines.values(), lines)
    return ax


def _label_survival(ax: Axes, end: float, better: str) -> None:
    direction = "higher" if better == "longer" else "lower"
    ax.set(xlabel="Time since entry", ylabel=f"Event-free ({direction} is better)")
    ax.set(xlim=(0, end), ylim=(0, 1.01))
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _label_rows(ax: Axes, places: Sequence[float], names: list[str]) -> None:
    ax.set_yticks(places, [_tick(name) for name in names])
    ax.set_ylim(max(places, default=0) + 0.6, -0.6)
    ax.grid(axis="y", visible=False)


def _tick(label: object) -> str:
    return plain(shortened(label, _LONGEST_TICK))
