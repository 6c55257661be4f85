"""What to do, and why, as one HTML page for a clinician. It needs no network and runs no script."""

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from sojourn.aliases import Label
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, SojournWarning
from sojourn.regimes.evaluation.result import LEARNED, OBSERVED, Evaluation
from sojourn.regimes.evaluation.verdict import p_in_words
from sojourn.regimes.explanation.explain import TREE, Explanation, explain
from sojourn.regimes.regime import Regime
from sojourn.regimes.rules import StatedRegime
from sojourn.regimes.stage.propensity import PropensityKind
from sojourn.reports.findings import choices, patients, who_gains, worth
from sojourn.reports.findings.conclusion import conclude, gain, ranked_plans
from sojourn.reports.findings.who_gains import Questions
from sojourn.reports.findings.wording import Names, Wording
from sojourn.reports.pages import templates
from sojourn.reports.regime_plots import EFFECTS
from sojourn.storage.atomic import replacing
from sojourn.survival.criteria import Criterion
from sojourn.tables.labels import arm_in_words

#: The curves can then be read at thirds, quarters, fifths or sixths of the horizon, whichever are round.
CURVE_STEPS = 60
#: The balance is shown for this many stages, and for the least balanced covariates of each.
_MOST_BALANCED_STAGES, _MOST_BALANCE_ROWS = 4, 12
#: How the notes begin whose matter stands beside the rows that they concern.
_NOTES_IN_TABLES = ("The data give no value", "The data cover these rows")


class Report(NamedTuple):
    """The page, its evaluation, and the sentence with which it opens."""

    page: bytes
    evaluation: Evaluation
    action: str


def write_report(
    regime: Regime,
    data: Trajectories,
    path: str | PathLike[str],
    criterion: Criterion | None = None,
    *,
    title: str | None = None,
    endpoint: str | None = None,
    time_unit: str | None = None,
    labels: Mapping[str, str] | None = None,
    subgroups: Any = None,
    versus: Label | None = None,
    budget: Label | None = None,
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
    title : str, optional
        The study's name.
    endpoint : str, optional
        What the event is, such as "relapse", leaving out competing causes; or what the reward is.
    time_unit : str, optional
        The study's, such as "months".
    labels : dict, optional
        What to call covariates, as ``{"wbc": "white cell count (10⁹/l)"}``.
    subgroups : str, list or dict, optional
        Also give the gains in these subgroups, as `Evaluation.subgroups` takes them.
    versus : label, optional
        The first arm against which those gains and the ranking are measured, as in `Evaluation.ranking_of`.
    budget : label, optional
        For one decision, the scarce arm whose gain is shown at every budget. By default it is the one with
        the greatest `min_gain`, or else the one that the regime gives most, other than a control or `versus`.
    max_depth : int, default 3
        Of the tree that imitates the regime.
    **options
        Those of `evaluate`, such as `random_state` and `n_jobs`.

    Returns
    -------
    Evaluation
        The one reported, with the rows `learned` and `tree`.
    """
    names, questions = Names(title, endpoint, time_unit, labels), Questions(subgroups, versus, budget)
    with replacing(path) as file:
        report = make_report(regime, data, criterion, names, questions, max_depth, options)
        file.write(report.page)
    return report.evaluation


def make_report(
    regime: Regime,
    data: Trajectories,
    criterion: Criterion | None,
    names: Names,
    questions: Questions,
    max_depth: int,
    options: Mapping[str, Any],
) -> Report:
    """Return what `write_report` writes."""
    explanation = explain(regime, data, max_depth=max_depth)
    names.check(data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SojournWarning)  # the page gives the advice
        evaluation = explanation.evaluate(data, criterion, **{"curve_steps": CURVE_STEPS, **options})
        wording, propensity_model = (
            Wording(names, data, evaluation),
            options.get("propensity_model", "flexible"),
        )
        return _report(regime, explanation, wording, questions, propensity_model)


def _report(
    regime: Regime,
    explanation: Explanation,
    wording: Wording,
    questions: Questions,
    propensity_model: PropensityKind,
) -> Report:
    names, data, evaluation = wording.names, wording.data, wording.evaluation
    conclusion = conclude(wording, explanation, bool(regime.restraints()))
    is_proven = conclusion.by_rule and not explanation.preferred_where_supported
    others = [TREE, OBSERVED] if LEARNED not in evaluation.unsupported else []
    other_gains = [gain(evaluation, LEARNED, row) for row in others if row not in evaluation.unsupported]

    dear = who_gains.dearest_arm(regime)
    ranking = who_gains.who_gains(wording, questions.versus, dear)
    horizon = evaluation.criterion.end if evaluation.criterion else np.inf
    balances = [
        (stage.label, patients.balance(data, position, horizon, propensity_model, names))
        for position, stage in enumerate(data.schema.stages[:_MOST_BALANCED_STAGES])
    ]
    imbalances = [each for _, found in balances for each in found]
    page = templates().get_template("report/page.html")
    text = page.render(
        names=names,
        wording=wording,
        scale=wording.scale(),
        data=data,
        evaluation=evaluation,
        explanation=explanation,
        regime=regime,
        conclusion=conclusion,
        is_proven=is_proven,
        gains=worth.gain_lines(wording, conclusion.gains),
        cause_changes=worth.cause_changes(wording, conclusion.gains[0]) if conclusion.gains else [],
        withheld=choices.withheld(regime, data, names),
        **_values(wording),
        other_gains=worth.gain_lines(wording, other_gains),
        causes=worth.cause_lines(wording),
        curves=worth.curves(wording, conclusion),
        ranking=ranking,
        subgroups=who_gains.subgroup_tables(wording, questions, ranking),
        scarce=who_gains.scarce(wording, questions.budget, ranking, dear),
        stages=choices.stage_choices(wording, explanation, is_proven),
        effect_key=[(name, shade) for _, name, shade in EFFECTS],
        counts=data.summary().to_numpy(object).tolist(),
        baseline=patients.baseline(data, names),
        balances=[(stage, found[:_MOST_BALANCE_ROWS], len(found)) for stage, found in balances if found],
        most_imbalance=patients.IMBALANCE,
        was_selected=any(each.is_beyond_chance for each in imbalances),
        followers=evaluation.overlap.stages.reset_index().to_dict("records"),
        has_options=not all(stage.open_arms.all() for stage in data.stages),
        is_stated=isinstance(regime, StatedRegime),
        known_propensities=all(stage.propensity is not None for stage in data.stages),
        n_folds=int(evaluation.folds.max()) + 1,
        method=type(regime).__name__,
        version=version("sojourn"),
        notes=[note for note in evaluation.notes if not note.startswith(_NOTES_IN_TABLES)],
        arm_in_words=arm_in_words,
    )
    return Report(text.encode(), evaluation, conclusion.action)


def _values(wording: Wording) -> dict[str, Any]:
    """Return the values of the fixed regimes, with any joint test of them, and of the other rows."""
    evaluation, summary = wording.evaluation, wording.evaluation.summary
    plans = summary.loc[
        ranked_plans(evaluation) + [row for row in evaluation.fixed if row in evaluation.unsupported]
    ]
    try:
        embedded = evaluation.embedded
    except InputError:
        plans_differ = None
    else:
        plans, plans_differ = embedded.table.reindex(plans.index), p_in_words(embedded.p_value)
    plan_lines, lines = worth.value_lines(wording, [plans, summary.drop(list(evaluation.fixed))])
    thin = [
        row
        for row, overlap in evaluation.overlaps.items()
        if overlap.advice and row not in evaluation.unsupported
    ]
    return {
        "plans": plan_lines,
        "plans_differ": plans_differ,
        "values": lines,
        "thin": list(map(wording.row, thin)),
    }
