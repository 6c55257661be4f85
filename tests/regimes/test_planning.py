"""The SMART planner, held to closed forms, to simulated trials and to `evaluate`."""

from dataclasses import replace
from math import exp, inf, log

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri, stdtrit
from scipy.stats import chi2, ncx2

import sojourn as sj
from sojourn.cli import main
from sojourn.regimes.planning.precision import Precision

BOTH = sj.SmartDesign(
    response={"A": 0.6, "B": 0.3},
    assessed_at=3,
    first_median={"A": 20, "B": 9},
    responders={"A": {"maintain": 32, "observe": 14}, "B": {"maintain": 24, "observe": 18}},
    non_responders={"A": {"switch": 12, "add": 5}, "B": 7},
    better="longer",
    accrual=20,
    follow_up=12,
    dropout=0.02,
)
MEAN = sj.RestrictedMean(24)


def median_for(survival):
    """Return the median with which so many survive one unit of time."""
    return -log(2) / log(survival)


def binary(**changes):
    """Return a design without censoring, in which survival at 2 is 0.65 or 0.55 on A and 0.4 on B."""
    settings = {
        "response": {"A": 0.5, "B": 0.5},
        "responders": {"A": median_for(0.8), "B": median_for(0.4)},
        "non_responders": {"A": {"x": median_for(0.5), "y": median_for(0.3)}, "B": median_for(0.4)},
    }
    return sj.SmartDesign(**settings | changes, assessed_at=1, first_median=inf, better="longer")


def test_sizes_without_censoring_are_those_of_weighted_proportions():
    plan = sj.plan_smart(binary(), sj.SurvivalAt(2), pair=[("A", "x"), "B"], power=0.9)
    assert plan.values.tolist() == pytest.approx([0.65, 0.55, 0.4])
    # Responders, non-responders with a weight of 2, and the response itself.
    on_a = 0.5 * 0.8 * 0.2 + 0.5 * 2 * 0.5 * 0.5 + 0.25 * (0.8 - 0.5) ** 2
    for aim, variance, gain, following in ("pair", on_a, 0.25, 3 / 8), ("first arms", 0.6 * 0.4, 0.2, 1 / 2):
        n = plan.people[aim] - np.array([1, 0])
        needed = 2 * (variance + 0.4 * 0.6) * (stdtrit(n * following / 2, 0.975) + ndtri(0.9)) ** 2 / gain**2
        assert (n >= needed).tolist() == [False, True]


def test_regimes_with_one_first_arm_share_their_responders():
    plan = sj.plan_smart(binary(), sj.SurvivalAt(2), pair=["A then x", "A then y"], people=500)
    variance = 2 * (0.5 * 2 * (0.5 * 0.5 + 0.3 * 0.7) + 0.25 * 0.2**2) / 500
    z, limit = 0.1 / variance**0.5, stdtrit(500 * 3 / 8 / 2, 0.975)
    assert plan.summary["power"]["pair"] == pytest.approx(ndtr(z - limit) + ndtr(-z - limit), abs=1e-5)


def test_dropout_gives_greenwoods_variance():
    hazard, dropout = -log(0.4), 0.3
    variance = 0.4**2 * exp(dropout) * hazard / (hazard + dropout) * (exp(hazard + dropout) - 1)
    found = Precision(binary(dropout=dropout), sj.SurvivalAt(2), 100).of_regimes()
    assert found.covariance[2, 2] == pytest.approx(2 * variance / 100, rel=1e-4)


@pytest.mark.parametrize(("better", "best"), [("longer", 0), ("shorter", 1)])
def test_learning_between_two_regimes_needs_the_right_sign(better, best):
    medians = {"A": {"x": median_for(0.5), "y": median_for(0.3)}}
    design = replace(binary(response={"A": 0.5}, responders={"A": 9}, non_responders=medians), better=better)
    plan = sj.plan_smart(design, sj.SurvivalAt(2), power=0.95)
    assert plan.people["learning"] == pytest.approx(0.47 * ndtri(0.95) ** 2 / 0.1**2, rel=0.03)
    assert "first arms" not in plan.summary.index
    three = sj.plan_smart(replace(binary(), better=better), sj.SurvivalAt(2))
    assert three.tolerance == pytest.approx(0.2 * abs([0.65, 0.4][best] - 1.6 / 3))


def test_the_joint_test_counts_only_the_free_differences():
    alike = {"A": {"x": 9, "y": 9}, "B": {"x": 9, "y": 9}}
    design = replace(BOTH, first_median=9, responders=alike, non_responders=alike)
    assert sj.plan_smart(design, MEAN, people=500).summary["power"]["all regimes"] == pytest.approx(0.05)
    plan = sj.plan_smart(design, MEAN)
    assert plan.people == {}
    assert "the difference is nil" in str(plan)
    # Of the 7 differences among 8 regimes, one on each first arm follows from the others.
    design = replace(design, first_median={"A": 9, "B": 6})
    planned = Precision(design, MEAN, 500).of_regimes()
    gaps = planned.values[1:] - planned.values[0]
    contrasts = np.column_stack([-np.ones(7), np.eye(7)])
    shift = gaps @ np.linalg.pinv(contrasts @ planned.covariance @ contrasts.T, rtol=1e-9) @ gaps
    found = sj.plan_smart(design, MEAN, people=500).summary["power"]["all regimes"]
    assert found == pytest.approx(ncx2.sf(chi2.isf(0.05, 5), 5, shift))


def test_evaluate_finds_the_planned_values_and_errors_in_a_simulated_trial():
    n = 12_000
    design = replace(BOTH, accrual=n / 30, shape=1.4)
    planned, names = Precision(design, MEAN, n).of_regimes(), list(design.regimes)
    result = sj.evaluate_together(design.regimes, design.trajectories(n, 1), MEAN, outcome_model="cox")
    errors = np.sqrt(np.diag(planned.covariance))
    assert np.abs((result.summary["estimate"][names] - planned.values) / errors).max() < 3
    assert result.summary["se"][names].tolist() == pytest.approx(errors, rel=0.05)
    contrasts = np.sqrt(errors[0] ** 2 + errors[1:] ** 2 - 2 * planned.covariance[0, 1:])
    assert result.contrasts_of(names[0])["se"][names[1:]].tolist() == pytest.approx(contrasts, rel=0.05)


def test_the_expected_events_are_seen():
    n = 50_000
    design = replace(BOTH, accrual=n / 30)
    first = design.sample(n, 0).query("stage == 1 and total_time <= 24")
    assert sj.plan_smart(design, MEAN, people=n).summary["events"].iloc[0] == pytest.approx(
        first["final_event"].sum(), rel=0.015
    )


def test_a_trial_lasts_until_some_can_reach_the_horizon():
    strong = replace(BOTH, first_median={"A": 200, "B": 1}, follow_up=0)
    plan = sj.plan_smart(strong, MEAN)
    assert plan.summary["duration"].min() > 24
    assert "not by the power" in str(plan)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"response": {"A": 60, "B": 30}}, {}, "response to A must be"),
        ({"responders": {"A": 3}}, {}, "entry for each first arm"),
        ({"responders": {"A": 3, "B": {"x": -1}}}, {}, "Each median"),
        ({"responders": {"A": 3, "B": {"x": 1, "X": 2}}}, {}, "is repeated"),
        ({"assessed_at": 24}, {}, "no second arm can"),
        ({"accrual": None}, {}, "Lengthen follow_up"),
        ({"dropout": 10}, {}, "dropout is a rate"),
        ({}, {"pair": [("A", "maintain"), ("B", "observe")]}, "does not embed"),
        ({}, {"pair": ["B then observe", ("B", "observe")]}, "two different"),
        ({}, {"power": 0.9, "people": 300}, "not both"),
    ],
)
def test_what_cannot_be_planned_is_refused(changes, options, message):
    with pytest.raises(sj.InputError, match=message):
        sj.plan_smart(replace(BOTH, **changes), MEAN, **options)


def test_the_command_plans_and_simulates_as_the_library_does(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    line = (
        "plan-smart --response A=0.6,B=0.3 --assessed-at 3 --first-median B=9,A=20 --better longer "
        "--responders maintain=32,observe=14;maintain=24,observe=18 --non-responders switch=12,add=5;7 "
        "--accrual 20 --follow-up 12 --dropout 0.02 --horizon 24 --pair A,maintain,add;B,observe"
    )
    assert main(line.split()) == 0
    plan = sj.plan_smart(BOTH, MEAN, pair=["A then maintain or add", "B then observe"])
    assert capsys.readouterr().out == f"{plan}\n"
    assert main(f"{line} --people 400 --sample trial.csv --seed 1".split()) == 0
    pd.testing.assert_frame_equal(pd.read_csv("trial.csv"), BOTH.sample(400, 1), check_dtype=False)
    assert main(line.replace(";7", "").split()) == 1
    assert "a part for each of the 2 first arms" in capsys.readouterr().err
