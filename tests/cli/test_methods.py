"""Reaching each method from the command line, and comparing them."""

from dataclasses import fields
from inspect import signature
from typing import get_args

import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from sojourn.cli.regimes.learner_options import ForestOptions, LearnerOptions
from sojourn.cli.regimes.method_options import METHODS, Method, MethodOptions
from sojourn.reports.regime_plots import plot_values
from tests.regimes.comparators.trials import clinic, read_clinic

ROLES = "--id id --stage stage --arm arm --covariates age,marker --open-arms open"
TIMES = f"{ROLES} --time time --event event"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clinic(200).to_csv("trial.csv", index=False)

    def run(line):
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run


def test_every_argument_of_every_method_has_a_flag():
    assert tuple(METHODS) == get_args(Method)
    flags = {
        field.name for group in (LearnerOptions, ForestOptions, MethodOptions) for field in fields(group)
    }
    for name in [*METHODS.values(), "RegressionForest"]:
        assert set(signature(getattr(sj, name)).parameters) <= flags | {"criterion", "random_state"}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (f"{ROLES} --reward time", sj.QLearning()),
        (
            f"{TIMES} --method censored-q-learning --horizon 3 --regressor forest --n-estimators 9 --pooled",
            sj.CensoredQLearning(sj.RestrictedMean(3), sj.RegressionForest(9), pooled=True),
        ),
        (
            f"{TIMES} --method backward-aft --blip marker;marker,age",
            sj.BackwardAFT([["marker"], ["marker", "age"]]),
        ),
        (f"{TIMES} --method dwsurv --censoring logistic --blip=", sj.DWSurv([], censoring="logistic")),
        (
            f"{TIMES} --method rule-search --survival-at 2 --no-smooth --n-generations 2",
            sj.SurvivalRuleSearch(sj.SurvivalAt(2), smooth=False, n_generations=2),
        ),
        (
            f"{TIMES} --method outcome-weighted --horizon 3 --kernel gaussian --penalty 0.1",
            sj.OutcomeWeightedLearning(sj.RestrictedMean(3), kernel="gaussian", penalty=0.1),
        ),
        (f"{TIMES} --method best-fixed --horizon 3", sj.BestFixedRegime(sj.RestrictedMean(3))),
    ],
)
def test_flags_reach_the_saved_method(run, flags, expected):
    status, text = run(f"learn trial.csv {flags} --out regime.sojourn")
    assert status == 0, text
    loaded = sj.load("regime.sojourn")
    assert type(loaded) is type(expected)
    assert loaded.get_params() | {"n_jobs": None} == expected.get_params() | {"n_jobs": None}
    assert run("recommend regime.sojourn trial.csv")[1].startswith("id,stage,arm,value_new,value_usual,tied")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--horizon 3 --blip age", "needs --method backward-aft or --method dwsurv"),
        ("--horizon 3 --n-estimators 5", "needs --model forest or --regressor forest"),
        ("--horizon 3 --method censored-q-learning --regressor forest --n-cuts 4", "needs --model forest."),
        ("--horizon 3 --method best-fixed --history current", "--history has no part in best-fixed"),
        ("--method dwsurv --model cox", "needs --method regime-learner"),
        ("--method dwsurv --horizon 3", "uses no criterion"),
        ("--method rule-search", "Say what to aim for"),
        ("--method q-learning", "Use CensoredQLearning"),
        ("--method backward-aft --censoring logistic", "censoring must be one of"),
    ],
)
def test_a_flag_that_would_be_ignored_or_is_lacking_is_an_error(run, flags, message):
    status, text = run(f"learn trial.csv {TIMES} {flags} --out regime.sojourn")
    assert status == 1 and message in text


@pytest.mark.parametrize(
    "flags", [f"{TIMES} --horizon 3 --method dwsurv --censoring logistic", f"{ROLES} --reward time --pooled"]
)
def test_evaluate_and_compare_give_a_method_the_same_value(run, flags):
    flags += " --seed 1 --folds 2 --outcome-model cox"
    assert run(f"evaluate trial.csv {flags} --out alone.csv")[0] == 0
    flags = flags.replace("--method", "--methods") + " --methods q-learning" * ("reward" in flags)
    assert run(f"compare trial.csv {flags} --out among.csv")[0] == 0
    assert pd.read_csv("alone.csv")["estimate"].equals(pd.read_csv("among.csv")["estimate"])


def test_compare_leaves_out_what_does_not_suit_unless_it_was_named(run, tmp_path):
    table = pd.read_csv("trial.csv").assign(open="")
    table.loc[::3, "arm"] = "third"
    table.to_csv("three.csv", index=False)
    line = f"compare three.csv {TIMES} --horizon 3 --folds 2 --outcome-model cox --model cox --seed 0"
    status, text = run(f"{line} --out values.csv --plot values.svg")
    assert status == 0 and "Left out dwsurv: DWSurv chooses between two arms" in text
    shown = pd.read_csv("values.csv")["regime"].unique()[:4]
    assert list(shown) == ["regime-learner", "censored-q-learning", "backward-aft", "observed"]
    assert "backward-aft" in (tmp_path / "values.svg").read_text()
    assert "\nbackward-aft: " in text and "giving everyone" in text
    for methods, message in [("regime-learner,dwsurv", "dwsurv: "), ("lasso", "one of"), ("dwsurv:x", ":x")]:
        status, text = run(f"{line} --methods {methods}")
        assert status == 1 and message in text


def test_the_plot_draws_each_value_or_difference_with_its_interval():
    learners = {"$5 or $6": sj.BackwardAFT()}
    result = sj.evaluate_together(
        learners, read_clinic(clinic(300)), sj.RestrictedMean(3), outcome_model="cox"
    )
    ax = plot_values(result)
    assert ax.get_yticklabels()[0].get_text() == r"\$5 or \$6"
    assert list(ax.lines[0].get_xdata()) == result.summary.iloc[0][["lower", "upper"]].tolist()
    gain = plot_values(result, minus="best fixed").lines[2].get_xdata()[0]
    assert gain == pytest.approx(result.contrasts.loc["best fixed", "estimate"])
