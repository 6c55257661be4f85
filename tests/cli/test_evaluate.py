"""`sojourn evaluate`."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from tests.regimes.test_evaluate import read, trial
from tests.regimes.test_evaluation_studies import relapse_or_death

ROLES = ["--arm", "arm", "--time", "time", "--event", "event", "--covariates", "x", "--outcome-model", "cox"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("training.csv", 0), ("fresh.csv", 1)):
        trial(800, seed, lambda x: 2 * x).to_csv(name, index=False)

    def run(flags):
        status = main(["evaluate", *flags.split(), *ROLES])
        return status, *capsys.readouterr()

    return run


def test_the_command_prints_the_verdict_and_writes_the_librarys_numbers(run):
    status, out, _ = run("training.csv --horizon 2 --model cox --seed 3 --out values.csv --curves curves.csv")
    learner = sj.RegimeLearner(sj.RestrictedMean(2), sj.CoxModel(), random_state=3)
    result = sj.evaluate(learner, read("training.csv"), outcome_model="cox", random_state=3)
    assert status == 0
    assert result.verdict in out
    values = pd.read_csv("values.csv").query("measure == 'restricted mean to 2'")
    np.testing.assert_allclose(values.estimate, [*result.summary.estimate, *result.contrasts.estimate])
    np.testing.assert_allclose(pd.read_csv("curves.csv").upper, result.curves.upper)


def test_a_saved_regime_is_scored_on_new_patients_and_relearned_only_if_asked(run):
    sj.RegimeLearner(sj.RestrictedMean(2), sj.CoxModel()).fit(read("training.csv")).save("regime.sojourn")
    assert "Personalising beats" in run("fresh.csv --regime regime.sojourn")[1]
    status, _, error = run("training.csv --regime regime.sojourn")
    assert status == 1
    assert "--refit" in error
    assert run("training.csv --regime regime.sojourn --refit")[0] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fixed new", "--horizon"),
        ("--fixed new --model cox --horizon 2", "Evaluate one thing"),
        ("--horizon 2 --no-refit", "needs --regime"),
        ("--horizon 2 --out training.csv", "named twice"),
        ("--horizon 900", "Nobody is followed"),
    ],
)
def test_a_mistake_gets_one_message(run, flags, message):
    status, _, error = run(f"training.csv {flags}")
    assert status == 1
    assert message in error


def test_competing_events_are_printed_by_cause(run):
    relapse_or_death(400).to_csv("causes.csv", index=False)
    status, out, _ = run(
        "causes.csv --event-value relapse --competing-values death --fixed new|old --horizon 2 --count event"
    )
    assert status == 0
    assert "By cause:" in out and "time lost to death by 2" in out and "(only the event counts)" in out


def test_the_questions_about_a_decision_give_the_librarys_answers(run):
    status, out, _ = run(
        "training.csv --horizon 2 --model cox --seed 3 --repeats 2 --ranking --target qini --groups 3 "
        "--gain-of new --subgroups x=0|0.5 --budget new --embedded --scores scores.csv --answers answers.csv"
    )
    learner = sj.RegimeLearner(sj.RestrictedMean(2), sj.CoxModel(), random_state=3)
    result = sj.evaluate(learner, read("training.csv"), outcome_model="cox", random_state=3, repeats=2)
    ranking = result.ranking_of(arm="new", target="qini", groups=3)
    assert status == 0
    assert ranking.verdict in out
    assert result.embedded.verdict in out
    answers = pd.read_csv("answers.csv", index_col="table")
    tables = {
        "groups": ranking.groups,
        "curve": ranking.curve,
        "subgroups": result.subgroups({"x": [0, 0.5]}, arm="new"),
        "budget": result.budget("new"),
        "embedded": result.embedded.table,
    }
    for name, table in tables.items():
        np.testing.assert_allclose(answers.upper[name], table.upper)
    np.testing.assert_allclose(pd.read_csv("scores.csv")[["score_new", "score_old"]], result.scores)


@pytest.mark.parametrize("flags", ["--groups 3", "--versus old", "--answers a.csv", "--subgroups x=high"])
def test_a_question_that_is_incomplete_is_refused_before_any_work(run, flags):
    status, out, error = run(f"training.csv --horizon 2 {flags}")
    assert (status, out) == (1, "")
    assert flags.split()[0] in error


def test_a_comparison_leaves_out_the_budget_of_a_method_without_values(run, capsys):
    flags = (
        "training.csv --horizon 2 --methods regime-learner:cox,outcome-weighted --budget new --answers a.csv"
    )
    assert main(["compare", *flags.split(), *ROLES]) == 0
    assert "No budget curve for outcome-weighted" in capsys.readouterr().err
    assert set(pd.read_csv("a.csv").of) == {"regime-learner:cox"}
