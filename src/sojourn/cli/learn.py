"""`sojourn learn`."""

from pathlib import Path

from sojourn.cli.data_options import DataOptions, print_reading
from sojourn.cli.learner_options import CriterionOptions, LearnerOptions
from sojourn.cli.outputs import check_outputs


def learn(
    file: Path,
    /,
    *,
    data: DataOptions,
    out: Path,
    goal: CriterionOptions = CriterionOptions(),
    learning: LearnerOptions = LearnerOptions(),
) -> None:
    """Learn a treatment regime from recorded patients, and save it.

    Parameters
    ----------
    file
        A CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.
    out
        Where to save the regime.
    """
    from sojourn.cli.terminal import working

    check_outputs(out, inputs=(file,))
    criterion = goal.criterion()
    learner, patients = learning.learner(criterion), data.read(file)
    print_reading(patients)
    with working("Learning") as progress:
        learner.fit(patients, progress)
    learner.save(out)
    print(
        f"Saved to {out}: the regime for the {criterion} ({patients.better} is better; seed {learner.seed_})."
    )
