"""`sojourn evaluate`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from sojourn.cli.lists import items
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.cli.regimes.data_options import DataOptions, print_reading
from sojourn.cli.regimes.decision_options import DecisionOptions
from sojourn.cli.regimes.learner_options import (
    CriterionOptions,
    LearnerOptions,
    LearningOptions,
    share_weights,
)
from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.regimes.evaluation.result import Evaluation


@Parameter(name="*", group="The evaluation")
@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """How a regime's value is estimated.

    Parameters
    ----------
    folds
        The regime and all models are fitted outside each fold and scored inside it.
    repeats
        Divide the patients into folds this many times and average, so that less depends on the seed.
    estimator
        Doubly robust, or the weighted Kaplan-Meier curve.
    outcome_model
        The doubly robust estimator's model of each stage: forests, Cox models, or the arm alone.
    propensity_model
        The model of how arms were given, where --propensity does not say. Flexible adds boosted trees to the
        logistic model where they predict better.
    level
        Of the intervals.
    most_fixed
        With more fixed regimes than this, only those that keep to one arm get a row.
    curve_steps
        The curves are estimated at the ends of this many equal steps.
    """

    folds: int = 5
    repeats: int = 1
    estimator: Literal["doubly-robust", "weighted"] = "doubly-robust"
    outcome_model: Literal["forest", "cox", "arm"] = "forest"
    propensity_model: Literal["flexible", "logistic", "constant"] = "flexible"
    level: float = 0.95
    most_fixed: int = 32
    curve_steps: int = 50

    def settings(self, learning: LearningOptions) -> dict[str, Any]:
        """Return the arguments of `evaluate`, with those that it shares with the learner."""
        return asdict(self) | {
            "censoring": learning.shared_censoring,
            "random_state": learning.seed,
            "n_jobs": learning.n_jobs,
        }


def evaluate(
    file: Path,
    /,
    *,
    data: DataOptions,
    goal: CriterionOptions = CriterionOptions(),
    regime: Path | None = None,
    refit: bool | None = None,
    fixed: str | None = None,
    fallback: str | None = None,
    out: Path | None = None,
    curves: Path | None = None,
    evaluation: EvaluationOptions = EvaluationOptions(),
    decisions: DecisionOptions = DecisionOptions(),
    learning: LearnerOptions = LearnerOptions(),
) -> None:
    """Estimate a regime's value, and whether it beats giving everyone the same treatment.

    Parameters
    ----------
    file
        A CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.
    regime
        A saved regime, to be scored as it stands on patients that it was not fitted to.
    refit
        Relearn the saved regime inside each fold instead, with the settings that it was saved with.
    fixed
        Evaluate these arms for everyone, one for all stages or one for each, as A,B. Where open arms differ,
        "A,M2|S2" gives whichever of M2 and S2 is open.
    fallback
        With --fixed: the arms to try in turn where that arm is not open.
    out
        Write each regime's value and contrast, on each measure, to this CSV file.
    curves
        Write each regime's survival curve and band to this CSV file.
    """
    import sojourn
    from sojourn.cli.terminal import working

    data, learning = share_weights(data, learning, [learning.method])
    inputs = (*data.inputs(file), regime) if regime else data.inputs(file)
    check_outputs(out, curves, decisions.scores, decisions.answers, inputs=inputs)
    decisions.check()
    shared = LearnerOptions(censoring=learning.censoring, seed=learning.seed, n_jobs=learning.n_jobs)
    if (regime is not None) + (fixed is not None) + (learning != shared) > 1:
        raise InputError(
            "Evaluate one thing: a saved --regime, --fixed arms, or the learner that the other flags "
            "describe."
        )
    if (refit is False and not regime) or (fallback and not fixed):
        raise InputError("--no-refit needs --regime, and --fallback needs --fixed.")
    criterion = goal.criterion() if goal != CriterionOptions() or not (regime or data.reward) else None
    learner: Any
    if regime is not None:
        learner = sojourn.load(regime)
    elif fixed is not None:
        learner = sojourn.FixedRegime(items(fixed), items(fallback) or None)
    else:
        learner = replace(learning, n_jobs=1).learner(criterion)  # the folds share the cores
    patients = data.read(file)
    print_reading(patients)
    with working("Evaluating") as progress:
        result = sojourn.evaluate(
            learner,
            patients,
            criterion,
            refit=bool(refit or not regime),
            progress=progress,
            **evaluation.settings(learning),
        )
    print_evaluation(result)
    if out:
        write_table(result.to_frame(), out)
    if curves:
        write_table(result.curves.reset_index(), curves)
    decisions.answer(result)


def print_causes(result: "Evaluation") -> None:
    """Print each cause's incidence and time lost, if events compete."""
    from sojourn.cli.terminal import print_table

    if len(causes := result.causes):
        print("\nBy cause:")
        print_table(causes.rename(result.describe, level="measure").reset_index())


def print_evaluation(result: "Evaluation") -> None:
    """Print the verdict, the values, the contrasts and the overlap. Advice arrives as a warning."""
    from sojourn.cli.terminal import print_table

    print(f"\n{result.verdict}")
    print(f"\n{result.describe().capitalize()} ({result.estimator}; seed {result.seed}):")
    print_table(result.summary.reset_index())
    print(f"\n{next(iter(result.evaluated))} minus:")
    print_table(result.contrasts.reset_index())
    print_causes(result)
    print("\nPatients who followed the regime:")
    print_table(result.overlap.stages.reset_index())
    for note in result.notes:
        print(note)
