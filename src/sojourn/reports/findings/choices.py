"""How the regime chooses at each stage: its rule, its drivers, its margins, and what it withholds."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from sojourn.aliases import Label
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.explanation.explain import Explanation
from sojourn.regimes.explanation.importance import CHOICE
from sojourn.regimes.regime import Regime
from sojourn.reports.findings.wording import Names, Wording, sentence_case
from sojourn.reports.pages import picture
from sojourn.reports.regime_plots import plot_importance
from sojourn.tables.labels import arm_in_words

_MOST_BARS = 8


@dataclass(frozen=True)
class StageChoices:
    """One stage. `agrees` and `clear` are shares of its `patients`."""

    label: Label
    lines: list[tuple[int, str]]
    drivers: str
    patients: int
    agrees: float
    clear: float | None
    picture: str | None


def stage_choices(wording: Wording, explanation: Explanation, is_proven: bool) -> list[StageChoices]:
    """Describe each stage. Drivers are drawn only if the regime is shown to be more than noise."""
    explanation, stages = _labelled(explanation, wording.data, wording.names), []
    for position, label in enumerate(explanation.stages.index):
        table, fit = explanation.at(label), explanation.stages.iloc[position]
        drawn = None
        if is_proven and (table["role"] == CHOICE).any():
            drawn = picture(partial(_plot, explanation, label), 0.8 + 0.3 * min(len(table), _MOST_BARS))
        stages.append(
            StageChoices(
                label=label,
                lines=explanation.tree.lines(position),
                drivers=explanation.drivers_in_words(label),
                patients=int(fit["patients"]),
                agrees=fit["agrees"],
                clear=None if pd.isna(fit["clear"]) else fit["clear"],
                picture=drawn,
            )
        )
    return stages


def _plot(explanation: Explanation, stage: Label, ax: Axes) -> Axes:
    return plot_importance(explanation, ax, stage=stage, most=_MOST_BARS)


def _labelled(explanation: Explanation, data: Trajectories, names: Names) -> Explanation:
    """Return the explanation with each column under its label."""
    tree = copy(explanation.tree)
    data = data.take(slice(0)).recoded(tree.schema_)
    tree.columns_ = tuple(names.columns(data, position) for position in range(len(tree.columns_)))
    called = {
        (stage, own.name): labelled.name
        for stage, *both in zip(
            explanation.stages.index, explanation.tree.columns_, tree.columns_, strict=True
        )
        for own, labelled in zip(*both, strict=True)
    }
    rows = [(stage, called[stage, name]) for stage, name in explanation.importance.index]
    index = pd.MultiIndex.from_tuples(rows, names=explanation.importance.index.names)
    return replace(explanation, tree=tree, importance=explanation.importance.set_axis(index))


def withheld(regime: Regime, data: Trajectories, names: Names) -> list[str]:
    """Name each subgroup for which the data say nothing of an arm."""
    nobody, sentences = data.take(slice(0)).recoded(regime.schema_), []
    for position, (coverage, stage) in enumerate(zip(regime.coverage_, regime.schema_.stages, strict=False)):
        columns = names.columns(nobody, position, coverage.history)
        where = f"at stage {stage.label}, " if len(regime.schema_.stages) > 1 else ""
        for gap in coverage.positivity.gaps:
            arm, whom = arm_in_words(stage.arms[gap.arm]), " to them" if gap.conditions else ""
            sequel = f", so the regime does not give {arm}{whom}" if regime.withholds_unsupported else ""
            if gap.n_patients and not gap.closed:
                sentences.append(sentence_case(f"{where}{gap.words(stage, columns)}{sequel}."))
    return sentences
