"""A regime's worth and reasons as one HTML page that needs no network and runs no script."""

import warnings
from collections import Counter
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from os import PathLike
from typing import Any

import pandas as pd

from sojourn.data.trajectories import Trajectories
from sojourn.errors import SojournWarning
from sojourn.regimes.evaluation.result import BEST_FIXED, LEARNED, OBSERVED, Evaluation, decimals
from sojourn.regimes.evaluation.verdict import NO_EVIDENCE
from sojourn.regimes.explanation.explain import TREE, Explanation, explain, given_up
from sojourn.regimes.explanation.importance import LITTLE
from sojourn.regimes.regime import Regime
from sojourn.reports import regime_plots as plots
from sojourn.reports.pages import picture, templates
from sojourn.reports.style import colour, shortened
from sojourn.storage.atomic import replacing
from sojourn.survival.criteria import Criterion
from sojourn.tables.labels import arm_in_words

_ROW_NAMES = {
    LEARNED: "Personalised regime",
    TREE: "Simplified rule",
    OBSERVED: "Treatment as recorded",
    BEST_FIXED: "Same for all, as chosen from the data",
}
_MOST_BARS = 8
_LONGEST_TICK = 20


def write_report(
    regime: Regime,
    data: Trajectories,
    path: str | PathLike[str],
    criterion: Criterion | None = None,
    *,
    max_depth: int = 3,
    **options: Any,
) -> Evaluation:
    """Evaluate and explain a regime, and write the findings as one offline HTML file for a clinician.

    The file holds counts, estimates, names and labels, and no patient's record. If anything fails, a file
    already at `path` stays as it was.

    Parameters
    ----------
    regime : Regime
        Fitted. For its value, it and its tree are learned anew outside each fold of the data.
    data : Trajectories
        Its training data.
    path : str or path
    criterion : RestrictedMean or SurvivalAt, optional
        By default the regime's. Rewards need none.
    max_depth : int, default 3
        Of the tree that imitates the regime.
    **options
        Those of `evaluate`, such as `random_state` and `n_jobs`.

    Returns
    -------
    Evaluation
        The one reported, with the rows `learned` and `tree`.
    """
    with replacing(path) as file:
        page, evaluation = report_page(regime, data, criterion, max_depth=max_depth, **options)
        file.write(page)
    return evaluation


def report_page(
    regime: Regime, data: Trajectories, criterion: Criterion | None, *, max_depth: int = 3, **options: Any
) -> tuple[bytes, Evaluation]:
    """Return the page that `write_report` writes, and its evaluation."""
    explanation = explain(regime, data, max_depth=max_depth)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SojournWarning)  # the page gives the advice
        evaluation = explanation.evaluate(data, criterion, **options)
    usual = Counter(evaluation.best_fixed).most_common(1)[0][0]
    rival = next((name for name, arms in evaluation.fixed.items() if arms == usual), BEST_FIXED)
    compared = [name for name in (LEARNED, OBSERVED, rival) if name not in evaluation.unsupported]
    n_rows = len(evaluation.estimates)
    pictures = {
        "values": picture(partial(plots.plot_values, _abridged(evaluation)), 1 + 0.3 * n_rows),
        "flow": picture(partial(plots.plot_flow, data), 0.8 + 0.32 * plots.flow_rows(data)),
        "overlap": picture(partial(plots.plot_overlap, evaluation), 3, key=True),
    }
    if evaluation.criterion is not None and compared:
        pictures["curves"] = picture(partial(plots.plot_curves, evaluation, regimes=compared), 3.3)
    counts = plots.ending_counts(data)
    page = templates().get_template("report.html")
    text = page.render(
        evaluation=evaluation,
        beats=not evaluation.verdict.startswith(NO_EVIDENCE),
        measure=_measure_in_words(evaluation),
        values=_value_rows(evaluation),
        causes={evaluation.describe(name): _value_rows(evaluation, name) for name in evaluation.incidences},
        curve_key=[(_row_name(evaluation, name), colour(index)) for index, name in enumerate(compared)],
        flow_key=[(name, shade) for column, name, shade in plots.ENDINGS if counts[column].any()],
        effect_key=[(name, shade) for _, name, shade in plots.EFFECTS],
        stages=[_stage(explanation, position) for position in range(len(data.stages))],
        given_up="" if {LEARNED, TREE} & set(evaluation.unsupported) else given_up(evaluation),
        explanation=explanation,
        data=data,
        counts=counts.to_dict("records"),
        followers=evaluation.overlap.stages.reset_index().to_dict("records"),
        known_propensities=all(stage.propensity is not None for stage in data.stages),
        n_folds=int(evaluation.folds.max()) + 1,
        regime=regime,
        method=type(regime).__name__,
        version=version("sojourn"),
        pictures=pictures,
        arm_in_words=arm_in_words,
    )
    return text.encode(), evaluation


def _row_name(evaluation: Evaluation, name: str) -> str:
    return f"Everyone gets {evaluation.fixed[name]}" if name in evaluation.fixed else _ROW_NAMES[name]


def _abridged(evaluation: Evaluation) -> Evaluation:
    """Rename the rows for the plot of values, which has little room."""
    short = {LEARNED: "Personalised", TREE: "Simplified", OBSERVED: "As recorded", BEST_FIXED: "Same for all"}
    for name in evaluation.fixed:
        short[name] = shortened(f"All: {name.removeprefix('always ')}", _LONGEST_TICK)
        while Counter(short.values())[short[name]] > 1:
            short[name] += "\u200b"
    return replace(
        evaluation,
        estimates={short[name]: estimate for name, estimate in evaluation.estimates.items()},
        overlaps={short[name]: overlap for name, overlap in evaluation.overlaps.items()},
        evaluated={short[name]: varies for name, varies in evaluation.evaluated.items()},
    )


def _measure_in_words(evaluation: Evaluation) -> str:
    criterion = evaluation.criterion
    if criterion is None:
        direction = "more" if evaluation.better == "longer" else "less"
        return f"Regimes are compared by their mean total reward, and {direction} is better."
    direction = f"A {evaluation.better} time to the event is better"
    if criterion.is_probability:
        direction += f", and so is a {'higher' if evaluation.better == 'longer' else 'lower'} chance"
    words = f"Regimes are compared by {criterion.meaning}, in the data's unit. {direction}."
    if not evaluation.incidences:
        return words
    if criterion.counted(evaluation.better) == "any":
        return f"{words} A competing event counts as the event."
    return f"{words} A patient with a competing event counts as never having the event."


def _value_rows(evaluation: Evaluation, measure: str | None = None) -> list[dict[str, Any]]:
    summary, contrasts = evaluation.values(measure), evaluation.contrasts_of(measure=measure)
    digits = decimals(summary["se"].max(), exact=2)

    def cells(table: pd.DataFrame, name: str, sign: str) -> tuple[str, str] | None:
        if table.loc[name].isna().any():
            return None
        estimate, _, lower, upper = (f"{number:{sign}z,.{digits}f}" for number in table.loc[name])
        return estimate, f"{lower} to {upper}"

    rows = []
    for name in summary.index:
        gain = cells(contrasts, name, "+") if name != LEARNED else None
        same = name != LEARNED and not contrasts.loc[name].any(skipna=False)
        row = {
            "same": same,
            "name": _row_name(evaluation, name),
            "value": cells(summary, name, ""),
            "gain": gain,
        }
        rows.append(row | {"reason": evaluation.unsupported.get(name)})
    return rows


def _stage(explanation: Explanation, position: int) -> dict[str, Any]:
    label = explanation.stages.index[position]
    table = explanation.at(label)
    n_bars = min(len(table), _MOST_BARS) if (table["role"] != LITTLE).any() else 0
    plot = partial(plots.plot_importance, explanation, stage=label, most=_MOST_BARS)
    return {
        "label": label,
        "drivers": explanation.drivers_in_words(label),
        "lines": explanation.tree.lines(position),
        "agrees": explanation.stages["agrees"].iloc[position],
        "patients": explanation.stages["patients"].iloc[position],
        "picture": picture(plot, 0.8 + 0.3 * n_bars) if n_bars else None,
    }
