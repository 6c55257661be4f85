"""Three real studies with the defaults: the figures and plots of docs/tutorials/case-studies.md.

python -m benchmarks.case_studies [FOLDER FOR THE HTML REPORTS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

import sojourn as sj
from benchmarks.common import FIGURES, shared_file, unless_absent
from sojourn.regimes.explanation.explain import given_up
from sojourn.reports.style import save

BASELINE = "age wtkg karnof cd40 cd80 preanti strat hemo homo drugs oprior z30 str2 race gender symptom"
#: Each report's title, endpoint and unit of time.
NAMES = {
    "calgb8923": ("CALGB 8923", "death", "months"),
    "actg175": ("ACTG 175", "progression or death", "days"),
    "rotterdam": ("The Rotterdam breast cancer cohort", "recurrence", "days"),
}


def calgb8923():
    data = sj.Trajectories.from_long(
        shared_file("data", "calgb8923_long.csv"),
        id="id",
        stage="stage",
        arm="treatment",
        time="duration",
        event="outcome",
        event_value="event",
        no_event_values=["censored", "next_stage"],
        covariates=["age", "sex", "race", "wbc"],
        categorical=["race"],
    )
    return data, sj.RestrictedMean(48)


def actg175():
    data = sj.Trajectories.from_long(
        shared_file("data", "actg175.csv"),
        id="pidnum",
        arm="arms",
        time="days",
        event="cens",
        event_value=1,
        covariates=BASELINE.split(),
    )
    return data, sj.RestrictedMean(1000)


def rotterdam():
    data = sj.Trajectories.from_long(
        shared_file("data", "rotterdam.csv"),
        id="pid",
        arm="hormon",
        time="rtime",
        event="recur",
        competing_events="death",
        competing_times="dtime",
        covariates=["year", "age", "meno", "size", "grade", "nodes", "pgr", "er", "chemo"],
    )
    return data, sj.RestrictedMean(1826)


def study(trial, folder):
    data, criterion = trial()
    regime = sj.RegimeLearner(criterion, random_state=0).fit(data)
    title, endpoint, time_unit = NAMES[trial.__name__]
    path = folder / f"{trial.__name__}.html"
    result = sj.write_report(regime, data, path, title=title, endpoint=endpoint, time_unit=time_unit)
    explanation = sj.explain(regime, data)
    print(f"\n## {trial.__name__}\n{data}\n{result.verdict}")
    print(result.summary.join(result.contrasts.add_suffix("_gain")).round(2).to_string())
    print(result.overlap.stages.round(2).to_string(), *result.advice, explanation, given_up(result), sep="\n")
    print(result.causes.round(3).to_string(), *result.notes, sep="\n")
    if len(data.stages) == 1:
        advice = regime.recommend(shared_file("data", f"{trial.__name__}.csv"))
        print(advice.groupby(["caution", "arm", "clear"])["margin"].agg(["size", "mean"]).round().to_string())
    print(explanation.importance.groupby("stage").head(4).round(3).to_string())
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    sj.plot_values(result, left)
    sj.plot_importance(explanation, right, most=6)
    save(figure, FIGURES / f"case_{trial.__name__}.png")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for trial in (calgb8923, actg175, rotterdam):
            with unless_absent(trial.__name__):
                study(trial, Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
