"""`sojourn explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sojourn.cli.outputs import check_outputs
from sojourn.cli.regimes.data_options import print_reading
from sojourn.cli.regimes.learner_options import CriterionOptions
from sojourn.cli.table_options import TableOptions
from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.regimes.explanation.explain import Explanation
    from sojourn.regimes.regime import Regime

Switch = Annotated[bool, Parameter(negative=())]
_MOST_ROWS = 15


def explain(
    regime: Path,
    file: Path,
    /,
    *,
    patient: str | None = None,
    measurements: Path | None = None,
    plot: Path | None = None,
    max_depth: int = 3,
    out: Path | None = None,
    evaluate: Switch = False,
    goal: CriterionOptions = CriterionOptions(),
    table: TableOptions = TableOptions(),
    drop_unassigned: Switch = False,
    seed: Annotated[int, Parameter(alias="--random-state")] = 0,
    n_jobs: int = -1,
) -> None:
    """Show what drives a regime's choices and a tree that imitates it, or its reasons for one patient.

    Parameters
    ----------
    regime
        A file that `sojourn learn` saved.
    file
        Recorded patients with the columns of the training data, such as the training file itself. With
        --patient, a file as for `sojourn recommend`.
    patient
        Explain the open decision of the patient with this id instead.
    measurements
        The patients' dated covariates, if the training data had such a file.
    plot
        With --patient: draw each arm's curve to this PNG, SVG or PDF file.
    max_depth
        The most questions that the tree asks of one patient at a stage, up to 4.
    out
        Save the tree here, as a regime of its own.
    evaluate
        Also cross-fit the value that the tree gives up, which learns the regime ten more times.
    drop_unassigned
        Leave out patients without an arm, and report their count.
    seed
        One seed gives one result.
    n_jobs
        With --evaluate: threads; -1 for all cores.
    """
    import sojourn
    from sojourn.cli.terminal import working
    from sojourn.regimes.explanation.explain import given_up

    check_outputs(out, plot, inputs=(regime, file, measurements or file))
    has_goal = goal != CriterionOptions()
    if (plot and patient is None) or (has_goal and not evaluate):
        raise InputError("--plot needs --patient, and --horizon and --survival-at need --evaluate.")
    if patient is not None and (out or evaluate):
        raise InputError("--out and --evaluate concern the tree: leave them out, or leave out --patient.")
    fitted, reading = sojourn.load(regime), table.table_arguments()
    reading["measurements"] = measurements
    if patient is not None:
        _explain_patient(fitted, file, patient, plot, reading)
        return
    try:
        patients = sojourn.Trajectories.from_schema(
            file, fitted.schema_, fitted.better_, drop_unassigned=drop_unassigned, **reading
        )
    except InputError as error:
        raise InputError(f"{error} (For a patient who awaits a decision, give --patient.)") from error
    print_reading(patients)
    with working("Explaining") as progress:
        explanation = sojourn.explain(fitted, patients, max_depth=max_depth, random_state=seed)
        cost = "These losses are by the regime's own values; --evaluate cross-fits what the tree gives up."
        if evaluate:
            criterion = goal.criterion() if has_goal else None
            result = explanation.evaluate(
                patients, criterion, random_state=seed, n_jobs=n_jobs, progress=progress
            )
            cost = f"{given_up(result)}\n{result.verdict}"
    _print_explanation(explanation)
    print(cost)
    if out:
        explanation.tree.save(out)
        print(f"Saved the tree to {out}.")


def _print_explanation(explanation: "Explanation") -> None:
    from sojourn.cli.terminal import print_table
    from sojourn.regimes.explanation.importance import LITTLE

    for stage in explanation.stages.index:
        print(f"\nStage {stage}. {explanation.drivers_in_words(stage)}")
        table = explanation.at(stage).reset_index()
        shown = table[(table["role"] != LITTLE) | (len(table) <= _MOST_ROWS)]
        if len(shown):
            print_table(shown.dropna(axis=1, how="all"))
    print("\nShuffling a covariate changes that share of the decisions, at that loss of value, and moves the")
    print(f"outlook under all arms by that much.\n\nA tree that imitates the regime:\n{explanation.tree}\n")
    print_table(explanation.stages.reset_index())
    for note in explanation.notes:
        print(note)


def _explain_patient(
    regime: "Regime", file: Path, patient: str, plot: Path | None, reading: dict[str, Any]
) -> None:
    import sojourn
    from sojourn.cli.terminal import print_table, working

    with working("Explaining"):
        reasons = sojourn.explain_patient(regime, file, patient, **reading)
    if plot:
        from sojourn.reports.style import save

        save(sojourn.plot_patient(reasons), plot)
    print(*reasons.notes, reasons.verdict, sep="\n")
    print_table(reasons.arms.reset_index())
    if reasons.curves is not None:
        print("\nChance of no event, by time since entry and arm:")
        print_table(reasons.curves.iloc[10::10].rename_axis(columns=None), index=True)
