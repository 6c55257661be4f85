"""Regimes that the user states."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

TABLE = pd.DataFrame(
    [
        ("p1", 1, "male", 5, "A", 1.5, 0, "A|B|C"),
        ("p1", 2, "male", 7, "D", 1.0, 1, "D|E"),
        ("p2", 1, "female", 3, "B", 2.0, 0, "B|C"),
        ("p2", 2, "female", 1, "E", 1.0, 0, "D|E"),
        ("p3", 1, None, 4, "C", 1.0, 1, "A|C"),
    ],
    columns=["id", "stage", "sex", "marker", "arm", "time", "event", "open"],
)


@pytest.fixture(scope="module")
def data():
    roles = {role: role for role in ("id", "stage", "arm", "time", "event")}
    return sj.Trajectories.from_long(TABLE, covariates=["sex", "marker"], open_arms="open", **roles)


def test_a_rule_sees_the_history_in_the_users_names_and_labels(data):
    def rising(history):
        assert history.attrs["stage"] == 2
        assert history.loc["p2", ["sex", "arm at stage 1", "time elapsed"]].tolist() == ["female", "B", 2]
        return np.where(history["marker"] > history["marker at stage 1"], "E", "D")

    rule = sj.Rule([lambda history: np.where(history["sex"].isna(), "A", "B"), rising]).fit(data)
    assert rule.recommend(TABLE).arm.tolist() == ["E", "D", "A"]


def test_a_rule_that_sorts_its_rows_still_treats_the_right_patients(data):
    def by_rank(history):
        return pd.Series(["B", "C", "A"], history.sort_values("marker").index)

    assert sj.Rule([by_rank, "D"]).fit(data).choose(data, 0).arm.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("fallback", "arms"), [(None, ["A", "B", "A"]), (["E", "C"], ["A", "C", "A"])])
def test_an_arm_that_is_not_open_gives_way_to_the_fallback(data, fallback, arms):
    regime = sj.FixedRegime(["A", "D"], fallback).fit(data)
    assert regime.recommend(TABLE[TABLE.stage == 1]).arm.tolist() == arms


@pytest.mark.parametrize(
    ("regime", "message"),
    [
        (sj.FixedRegime(["A", "D", "D"]), "2 stage"),
        (sj.FixedRegime("A"), "arm A at stage 2"),
        (sj.FixedRegime(["A", "D"], "Z"), "fallback names Z"),
        (sj.Rule([lambda history: history["age"], "D"]), "'age'.*has the columns marker, sex"),
        (sj.Rule([lambda _: ["A", "B"], "D"]), "one for each of the 3 rows"),
        (sj.Rule([lambda _: ["A", None, "A"], "D"]), "no arm to patients p2"),
        (sj.Rule([lambda history: history["marker"] > 3, "D"]), "arm True at stage 1"),
    ],
)
def test_a_mistake_in_a_rule_is_named(data, regime, message):
    with pytest.raises(sj.InputError, match=message):
        regime.fit(data).choose(data, 0)


def test_a_rule_is_never_saved(data, tmp_path):
    with pytest.raises(sj.InputError, match="Python code"):
        sj.Rule([lambda _: "A", "D"]).fit(data).save(tmp_path / "rule.sojourn")
