from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sojourn import InputError, Scenario

ROWS = pd.DataFrame(
    {
        "arm": ["b"] * 5 + ["a"] * 4,
        "time": [0, 2, 2, 5, 5, 1, 3, 4, 6],
        "event": [1, 1, 0, 1, 0, 0, 1, 1, 1],
        "week": [3, 3, 4, 4, 4, 4, 7, 7, 13],
    }
)
CURVES = pd.DataFrame(
    {"arm": list("aaabbb"), "time": [0, 2, 8, 0, 4, 8], "survival": [1, 0.6, 0.3, 1, 0.9, 0.5]}
)


def outcomes(scenario, arm):
    cohort = scenario.draw(np.random.default_rng(0))
    times, dropout = cohort.times[:, arm], cohort.dropout[:, arm]
    seen = Counter(zip(np.minimum(times, dropout).tolist(), (times <= dropout).tolist(), strict=True))
    return {outcome: count / scenario.n for outcome, count in seen.items()}


@pytest.mark.parametrize("table", [ROWS, pl.DataFrame(ROWS.to_dict("list"))])
def test_every_row_of_an_arm_is_equally_likely(table):
    scenario = Scenario.from_data(table, n=50_000, better="longer")
    for position, arm in enumerate(scenario.arms):
        rows = ROWS[ROWS["arm"] == arm]
        expected = dict.fromkeys(zip(rows["time"], rows["event"] == 1, strict=True), 1 / len(rows))
        assert outcomes(scenario, position) == pytest.approx(expected, abs=0.01)


def test_without_censoring_outcomes_follow_the_curve_to_its_end():
    scenario = Scenario.from_data(ROWS, n=50_000, better="longer", keep_censoring=False)
    expected = {(0, True): 0.2, (2, True): 0.2, (5, True): 0.3, (5, False): 0.3}
    assert outcomes(scenario, 1) == pytest.approx(expected, abs=0.01)


def test_a_replay_takes_its_size_and_horizon_from_the_trial():
    scenario = Scenario.from_data(ROWS, better="longer")
    assert (scenario.n, scenario.horizon, scenario.arms) == (9, 6, ("a", "b"))
    assert scenario.log_hazard_ratios is None
    assert "a: 3 of 4; b: 3 of 5" in scenario.notes[-1]


@pytest.mark.parametrize(("better", "best"), [("longer", [False, True]), ("shorter", [True, False])])
def test_the_restricted_mean_ranks_the_chosen_arms(better, best):
    # Up to time 5 the means are 3.4 on b and 4 on a.
    assert Scenario.from_data(ROWS, arms=["b", "a"], better=better).best.tolist() == best


def test_longer_follow_up_does_not_make_an_arm_better():
    rows = pd.DataFrame({"arm": [0, 0, 1, 1], "time": [1, 50, 2, 3], "event": [1, 0, 1, 0]})
    assert Scenario.from_data(rows, better="longer").best.tolist() == [False, True]


def test_enrolment_follows_recorded_entry():
    rng = np.random.default_rng(0)
    assert_allclose(Scenario.from_data(ROWS, entry="week", better="longer").draw(rng).entry, ROWS["week"] - 3)
    dated = ROWS.assign(week=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * ROWS["week"], "D"))
    scenario = Scenario.from_data(dated, entry="week", n=5, better="longer")
    assert_allclose(scenario.draw(rng).entry, [0, 7, 7, 28, 70])
    assert "must be in days" in scenario.notes[0]


def test_rows_without_an_arm_are_left_out_only_on_request():
    rows = ROWS.assign(arm=[None, *ROWS["arm"][1:]])
    with pytest.raises(InputError, match="drop_unassigned"):
        Scenario.from_data(rows, better="longer")
    assert Scenario.from_data(rows, better="longer", drop_unassigned=True).notes[0].startswith("Left out 1 ")


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (ROWS, {"better": None}, "better must be"),
        (ROWS, {"arms": ["a", "c"]}, "has no arm 'c'"),
        (ROWS, {"arms": ["a", "a"]}, "different labels"),
        (ROWS, {"entry": "week", "enrolment": "random"}, "not both"),
        (ROWS.assign(week=1), {"entry": "week"}, "all the same"),
        (ROWS.assign(arm="a"), {}, "2 to 100 arms"),
        (pd.concat([ROWS] * 4 + [ROWS[:1].assign(arm="bb")]), {}, "very few rows in row 37"),
        (ROWS.assign(event=0), {}, "no events"),
        (ROWS.assign(event=ROWS["event"] + 1), {}, "event_value"),
        (ROWS.assign(time=-ROWS["time"]), {}, "negative"),
    ],
)
def test_a_trial_that_cannot_be_replayed_is_refused(table, settings, message):
    with pytest.raises(InputError, match=message):
        Scenario.from_data(table, **{"better": "longer"} | settings)


def test_curves_alone_are_replayed_as_traced():
    scenario = Scenario.from_curves(CURVES, n=300, better="longer")
    assert_allclose(scenario.survival([1, 2, 4, 8]), [[1, 1], [0.6, 1], [0.6, 0.9], [0.3, 0.5]], atol=1e-4)
    assert (scenario.n, scenario.best.tolist(), scenario.notes) == (300, [False, True], ())
    assert Scenario.from_curves(CURVES, sizes={"a": 20, "b": 30}, better="longer").n == 50
    with pytest.raises(InputError, match="at_risk, sizes or n"):
        Scenario.from_curves(CURVES, better="longer")


def adtte():
    survival = ROWS.assign(PARAMCD="OS", CNSR=2 * (1 - ROWS["event"]))
    return pd.concat([survival.assign(PARAMCD="PFS", time=1), survival]).drop(columns="event")


def test_one_endpoint_of_a_cdisc_file_is_replayed_by_its_censoring_flag(tmp_path):
    adtte().replace({"arm": {"a": "арм", "b": "бета"}}).to_csv(tmp_path / "adtte.csv", encoding="cp1251")
    reading = {"censored": "CNSR", "where": {"PARAMCD": "OS"}, "encoding": "cp1251"}
    scenario = Scenario.from_data(tmp_path / "adtte.csv", better="longer", **reading)
    assert scenario.arms == ("арм", "бета")
    assert_allclose(scenario.survival([2, 4]), [[1, 0.6], [1 / 3, 0.6]])


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"censored": "CNSR"}, "where"),
        ({"event": "CNSR", "where": {"PARAMCD": "OS"}}, "name it in censored"),
        ({"event": "CNSR", "censored": "CNSR"}, "not both"),
    ],
)
def test_stacked_endpoints_and_events_read_backwards_are_refused(reading, message):
    with pytest.raises(InputError, match=message):
        Scenario.from_data(adtte().replace({"CNSR": {2: 1}}), better="longer", **reading)


def test_where_and_encoding_reach_both_tables_of_a_figure(tmp_path):
    at_risk = pd.DataFrame({"arm": list("aabb"), "time": [0, 5] * 2, "n_risk": [50, 25, 40, 30]})
    for name, table in {"curves": CURVES, "at_risk": at_risk}.items():
        stacked = pd.concat([table.assign(исход="ОВ"), table.assign(исход="ВБП", time=table["time"] / 2)])
        stacked.to_csv(tmp_path / f"{name}.csv", index=False, encoding="cp1251")
    files, reading = (tmp_path / "curves.csv", tmp_path / "at_risk.csv"), {"where": {"исход": "ОВ"}}
    scenario = Scenario.from_curves(*files, encoding="cp1251", better="longer", **reading)
    assert scenario.n == 90
    assert_allclose(scenario.survival([3, 5]), [[0.6, 1], [0.6, 0.9]], atol=0.02)


def test_where_picks_the_rows_of_covariates_and_is_never_ignored():
    assumed = {"median": 1, "log_hazard_ratios": [0, 1], "better": "longer", "where": {"week": 7}}
    cohort = Scenario.weibull(99, covariates=ROWS[["time", "week"]], **assumed).draw(np.random.default_rng(0))
    assert set(cohort.features.values[:, 0]) == {3, 4}
    with pytest.raises(InputError, match="reads none"):
        Scenario.weibull(99, **assumed)
