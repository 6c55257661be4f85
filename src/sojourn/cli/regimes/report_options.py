"""What `sojourn learn --report` adds."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from sojourn.cli.lists import pairs
from sojourn.cli.regimes.decision_options import subgroups_of
from sojourn.cli.regimes.evaluate import EvaluationOptions
from sojourn.cli.regimes.learner_options import LearnerOptions
from sojourn.errors import InputError
from sojourn.storage.atomic import replacing

if TYPE_CHECKING:
    from sojourn.data.trajectories import Trajectories
    from sojourn.regimes.regime import Regime
    from sojourn.survival.criteria import Criterion


@dataclass(frozen=True, kw_only=True)
class _ReportEvaluationOptions(EvaluationOptions):
    curve_steps: int = 60  # as in write_report


@Parameter(name="*", group="The report")
@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """Whether to report on the regime, and how.

    Parameters
    ----------
    report
        Also evaluate and explain the regime, and write the findings to this HTML file.
    title
        The study's name.
    endpoint
        What the event is, such as relapse, leaving out competing causes; or what the reward is.
    time_unit
        The study's, such as months.
    labels
        What to call covariates, as "wbc=white cell count,age=age in years".
    subgroups
        Also give the gains in subgroups, as "sex,age=50|65".
    versus
        The first arm against which those gains and the ranking are measured.
    budget
        The scarce arm whose gain is shown at every budget; by default the one that the regime gives most,
        other than a control or that of --versus.
    max_depth
        The most questions that the report's tree asks of one patient at a stage.
    """

    report: Path | None = None
    title: str | None = None
    endpoint: str | None = None
    time_unit: str | None = None
    labels: str | None = None
    subgroups: str | None = None
    versus: str | None = None
    budget: str | None = None
    max_depth: int = 3
    evaluation: _ReportEvaluationOptions = _ReportEvaluationOptions()

    def check(self) -> None:
        """Refuse settings that would have no effect."""
        if self.report is None and self != ReportOptions():
            raise InputError("The flags of the report and of its evaluation need --report.")

    def save(
        self,
        regime: "Regime",
        out: Path,
        patients: "Trajectories",
        criterion: "Criterion | None",
        learning: LearnerOptions,
    ) -> None:
        """Save the regime and any report. If either cannot be made, both files stay as they were."""
        if self.report is None:
            regime.save(out)
            return
        from sojourn.cli.terminal import working
        from sojourn.reports.findings.who_gains import Questions
        from sojourn.reports.findings.wording import Names
        from sojourn.reports.regime_report import make_report

        # The regime's seed, which is printed, repeats the report too.
        seed = {"random_state": getattr(regime, "seed_", learning.seed or 0)}
        settings = self.evaluation.settings(learning) | seed
        labels = pairs("labels", self.labels, "wbc=white cell count")
        names = Names(self.title, self.endpoint, self.time_unit, labels)
        subgroups = None if self.subgroups is None else subgroups_of(self.subgroups)
        questions = Questions(subgroups, self.versus, self.budget)
        with replacing(self.report) as file, working("Evaluating") as progress:
            settings["progress"] = progress
            page, result, action = make_report(
                regime, patients, criterion, names, questions, self.max_depth, settings
            )
            file.write(page)
            file.flush()
            regime.save(out)
        closing = f"Wrote the report to {self.report}. It opens: {action}"
        print(result.verdict, *result.advice, closing, sep="\n")
