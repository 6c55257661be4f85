"""`sojourn learn`."""

from pathlib import Path

from sojourn.cli.outputs import check_outputs
from sojourn.cli.regimes.data_options import DataOptions, print_reading
from sojourn.cli.regimes.learner_options import CriterionOptions, LearnerOptions, share_weights
from sojourn.cli.regimes.method_options import WITHOUT_CRITERION
from sojourn.cli.regimes.report_options import ReportOptions
from sojourn.errors import InputError


def learn(
    file: Path,
    /,
    *,
    data: DataOptions,
    out: Path,
    goal: CriterionOptions = CriterionOptions(),
    learning: LearnerOptions = LearnerOptions(),
    reporting: ReportOptions = ReportOptions(),
) -> None:
    """Learn a treatment regime from recorded patients, and save it.

    Parameters
    ----------
    file
        A CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.
    out
        Where to save the regime.
    """
    from sojourn.cli.terminal import print_table, working

    data, learning = share_weights(data, learning, [learning.method])
    check_outputs(out, reporting.report, inputs=data.inputs(file))
    reporting.check()
    needless = data.reward is not None or learning.method in WITHOUT_CRITERION
    judged = reporting.report is not None and data.reward is None  # a report needs a criterion for any method
    if needless and not judged and goal != CriterionOptions():
        cause = "--reward" if data.reward is not None else learning.method
        raise InputError(f"{cause} uses no criterion; leave out --horizon and --survival-at.")
    criterion = None if needless else goal.criterion()
    measure = goal.criterion() if judged else None
    learner, patients = learning.learner(criterion), data.read(file)
    print_reading(patients)
    with working("Learning") as progress:
        learner.fit(patients, progress)
    reporting.save(learner, out, patients, measure, learning)
    if hasattr(learner, "coefficients") and learning.others.kernel != "gaussian":
        print_table(learner.coefficients().fillna({"against": ""}))
    if hasattr(learner, "arms_"):
        print(f"Best for everyone: {', then '.join(map(str, learner.arms_))}.")
    aim = "" if criterion is None else f" for the {criterion}"
    seed = f"; seed {learner.seed_}" if hasattr(learner, "seed_") else ""
    print(f"Saved to {out}: the regime{aim} ({patients.better} is better{seed}).")
