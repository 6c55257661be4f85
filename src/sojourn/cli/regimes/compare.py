"""`sojourn compare`."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sojourn.cli.lists import items
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.cli.regimes.data_options import DataOptions, print_reading
from sojourn.cli.regimes.decision_options import DecisionOptions
from sojourn.cli.regimes.evaluate import EvaluationOptions, print_causes
from sojourn.cli.regimes.learner_options import CriterionOptions, LearningOptions, share_weights
from sojourn.errors import InputError, SojournWarning

if TYPE_CHECKING:
    from sojourn.data.trajectories import Trajectories
    from sojourn.regimes.evaluation.result import Evaluation
    from sojourn.regimes.regime import Regime

FOR_TIMES = "regime-learner,censored-q-learning,backward-aft,dwsurv,rule-search,outcome-weighted"
FOR_REWARDS = "q-learning:linear,q-learning:forest"


def compare(
    file: Path,
    /,
    *,
    data: DataOptions,
    goal: CriterionOptions = CriterionOptions(),
    methods: str | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    evaluation: EvaluationOptions = EvaluationOptions(),
    decisions: DecisionOptions = DecisionOptions(),
    learning: LearningOptions = LearningOptions(),
) -> None:
    """Estimate what several methods' regimes are worth, on the same folds.

    Parameters
    ----------
    file
        A CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.
    methods
        Some of regime-learner, q-learning, censored-q-learning, backward-aft, dwsurv, rule-search and
        outcome-weighted, as dwsurv,rule-search. A model or regressor may follow, as regime-learner:forest.
        By default all that suit the data. Each takes those of the other flags that it has a use for.
    out
        Write each method's value and contrasts, on each measure, to this CSV file.
    plot
        Draw the values with their intervals to this PNG, SVG or PDF file.
    """
    from sojourn.cli.terminal import working
    from sojourn.regimes.evaluation.procedure import evaluate_together
    from sojourn.reports import style
    from sojourn.reports.regime_plots import plot_values

    check_outputs(out, plot, decisions.scores, decisions.answers, inputs=data.inputs(file))
    decisions.check()
    if plot:
        style.require_picture_path(plot)
    criterion = None if data.reward and goal == CriterionOptions() else goal.criterion()
    names = items(methods or (FOR_REWARDS if data.reward else FOR_TIMES))
    data, learning = share_weights(data, learning, names)
    learners = replace(learning, n_jobs=1).learners(names, criterion)  # the folds share the cores
    patients = data.read(file)
    print_reading(patients)
    with working("Comparing") as progress:
        suited = _suited(learners, patients, named=bool(methods))
        result = evaluate_together(
            suited, patients, criterion, progress=progress, **evaluation.settings(learning)
        )
    _print_comparison(result)
    if out:
        write_table(result.to_frame(), out)
    if plot:
        style.save(plot_values(result), plot)
    decisions.answer(result)


def _suited(learners: dict[str, "Regime"], patients: "Trajectories", named: bool) -> dict[str, "Regime"]:
    """Fit each method once, to pass on its warnings, and leave out one that refuses unless it was named."""
    suited, refusals = {}, {}
    for name, learner in learners.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SojournWarning)
            try:
                suited[name] = learner.fit(patients)
            except InputError as error:
                if named:
                    raise InputError(f"{name}: {error}") from error
                refusals[name] = error
        for warning in caught:
            warnings.warn(f"{name}: {warning.message}", warning.category, stacklevel=1)
    if not suited:
        raise next(iter(refusals.values()))
    for name, refusal in refusals.items():
        print(f"Left out {name}: {refusal}", file=sys.stderr)
    return suited


def _print_comparison(result: "Evaluation") -> None:
    from sojourn.cli.terminal import print_table

    how = f"{result.better} is better; {result.estimator}; seed {result.seed}"
    print(f"\n{result.describe().capitalize()} ({how}):")
    print_table(result.summary.reset_index())
    print_causes(result)
    print(*result.notes, sep="\n")
    for name in result.evaluated:
        print(f"{name}: {result.verdict_on(name)}")
    if len(result.evaluated) > 1:
        print("\nEach interval holds for one method. The best of several estimates flatters its method.")
