"""Recommendations for a file do not depend on where it is cut, and patients who face no decision."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sojourn as sj
from sojourn.cli import main
from sojourn.tables import parts
from sojourn.tables.formats import opening

N = 150
ROLES = {name: name for name in ("id", "stage", "arm", "event")}


def trial(n, seed):
    """Return a row for each patient and stage, with all first stages before any second one."""
    random = np.random.default_rng(seed)
    moved = np.flatnonzero(random.random(n) < 0.6)
    table = pd.DataFrame({"id": [*range(n), *moved], "stage": [1] * n + [2] * len(moved)})
    table["x"], table["site"] = random.normal(size=len(table)).round(2), random.choice(["n", "s"], len(table))
    table["arm"] = random.choice(["A", "B", "C"], len(table))
    table["time"] = np.ceil(random.exponential(40 * np.exp(table["x"] * (table["arm"] == "B"))))
    table["event"] = (~table["id"].duplicated(keep="last")).astype(int)
    return table


def fit(table, model=None, **roles):
    data = sj.Trajectories.from_long(table, **ROLES | {"covariates": ["x", "site"]} | roles)
    return sj.RegimeLearner(sj.RestrictedMean(100), model, random_state=0).fit(data)


def dated(table):
    entered = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["id"] % 5, "D")
    stop = entered + pd.to_timedelta(table.groupby("id")["time"].cumsum(), "D")
    return table.assign(start=stop - pd.to_timedelta(table["time"], "D"), stop=stop).drop(columns="time")


@pytest.fixture(scope="module")
def regime():
    return fit(trial(600, 0), time="time")


@pytest.fixture
def chunked(monkeypatch, tmp_path):
    """Return what recommends for a table in chunks of about ten rows, and checks that against the whole."""
    monkeypatch.setattr(parts, "PART_ROWS", 10)
    monkeypatch.setattr(opening, "_PIECE_BYTES", 100)
    monkeypatch.chdir(tmp_path)

    def recommend(regime, table, sep=",", **options):
        if isinstance(table, pd.DataFrame):
            table.to_csv("new.csv", index=False, sep=sep)
            table = "new.csv"
        chunks = list(regime.recommend_in_chunks(table, **options))
        advice, whole = pd.concat(chunks), regime.recommend(table, **options)
        assert len(chunks) > 1
        assert_frame_equal(advice, whole, check_exact=True)
        assert sorted(chunks[0].attrs["notes"]) == sorted(whole.attrs["notes"])
        return advice

    return recommend


NEW = trial(N, 1)
# A file's first few hundred lines are read in one piece, so the tables that follow are longer.
MANY = trial(4 * N, 2)


@pytest.mark.parametrize("capacity", [None, {"B": 20}, {"B": 20, "A": 5}])
def test_a_patients_rows_may_lie_far_apart_and_in_any_order(regime, chunked, capacity):
    shuffled = MANY.sample(frac=1, random_state=0)
    advice = chunked(regime, shuffled, capacity=capacity)
    assert advice["id"].tolist() == shuffled["id"].unique().tolist()
    assert advice["stage"].tolist() == MANY.groupby("id")["stage"].max()[advice["id"]].tolist()
    assert not capacity or (advice["arm"] == "B").sum() == 20


def test_parquet(regime, chunked):
    NEW.astype({"site": "category", "arm": "string"}).to_parquet("new.parquet")
    assert len(chunked(regime, "new.parquet")) == N


def test_one_id_that_is_text_makes_all_text(regime, chunked):
    table = MANY[MANY["stage"] == 1].astype({"id": str})
    table.iloc[-1, 0] = "007"
    assert chunked(regime, table)["id"].tolist() == table["id"].tolist()


def test_patients_without_ids_are_numbered_through_the_rows_that_are_kept(regime, chunked):
    table = MANY[["x", "site"]].assign(keep=["no"] * 400 + ["yes"] * (len(MANY) - 400))
    assert chunked(regime, table, where={"keep": "yes"})["id"].tolist() == list(range(1, len(MANY) - 399))
    with pytest.raises(sj.InputError, match="asks for 'maybe'"):
        next(regime.recommend_in_chunks("new.csv", where={"keep": ["yes", "maybe"]}))


@pytest.mark.parametrize(("last", "first"), [("2.5", 1.25), ("2,5", 1250)])
def test_the_last_row_settles_the_decimal_mark_of_all(regime, chunked, last, first):
    table = pd.DataFrame({"id": range(900), "x": ["1.250"] * 899 + [last], "site": "n"})
    expected = regime.recommend(pd.DataFrame({"x": [first], "site": "n"}))
    assert (chunked(regime, table, sep=";")["value_B"][:-1] == expected["value_B"][0]).all()


def test_the_last_row_settles_the_order_of_day_and_month(chunked):
    regime = fit(dated(trial(600, 0)), start="start", stop="stop")
    table = MANY.assign(start="01/02/2024", stop=np.where(MANY["event"], None, "01/03/2024"))
    table.loc[table["stage"] == 2, "start"] = "01/03/2024"
    last = table["id"] == table["id"].iloc[-1]
    table.loc[last] = table[last].replace({"01/02/2024": "13/02/2024", "01/03/2024": "13/03/2024"})
    expected = regime.recommend(dated(MANY.assign(time=29)))
    assert_frame_equal(chunked(regime, table), expected, check_index_type=False)
    table.loc[0, "start"] = "01/13/2024"
    table.to_csv("new.csv", index=False)
    with pytest.raises(sj.InputError, match="not in the order of the others"):
        next(regime.recommend_in_chunks("new.csv"))


def test_measurements_find_their_patients(chunked):
    def visits(table):
        return table[["id", "x"]].assign(day=np.where(table["stage"] == 1, 0, 0.5))

    old = trial(600, 0)
    regime = fit(old.drop(columns="x"), time="time", measurements=visits(old), measured_at="day")
    visits(MANY)[50:].to_csv("labs.csv", index=False)
    for table in (MANY, NEW):
        chunked(regime, table.drop(columns="x"), measurements="labs.csv")
    visits(MANY).assign(id=-1 - MANY["id"]).to_csv("labs.csv", index=False)
    with pytest.raises(sj.InputError, match="No id of the measurements"):
        next(regime.recommend_in_chunks("new.csv", measurements="labs.csv"))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("0,1,0.5,n,A,1,0", "repeats a patient"),
        ("9999,1,high,n,,,", "not numbers"),
        ("9999,1", "fewer cells"),
    ],
)
def test_a_fault_in_the_last_row_leaves_no_output(regime, chunked, tmp_path, capfd, last, message):
    regime.save("regime.sojourn")
    command = ["recommend", "regime.sojourn", "new.csv"]
    expected = chunked(regime, MANY).to_csv(index=False)
    assert main([*command, "--out", "advice.csv"]) == 0
    assert capfd.readouterr().err.count("already end in an event") == 1
    (tmp_path / "new.csv").write_text(MANY.to_csv(index=False) + last)
    for words in (command, [*command, "--out", "advice.csv"]):
        assert main(words) == 1
        out, error = capfd.readouterr()
        assert not out
        assert message in error
    assert (tmp_path / "advice.csv").read_text() == expected


def test_somebody_who_died_before_the_decision_is_flagged_and_takes_no_scarce_arm(regime):
    table = pd.DataFrame({"x": [2, 1.5, 1], "site": "n", "stage": 1, "arm": None, "event": [1, 0, None]})
    advice = regime.recommend(table, capacity={"B": 1})
    assert ["faces no decision" in text for text in advice["caution"]] == [True, False, False]
    assert (advice["arm"] == "B").tolist() == [False, True, False]
    assert any("1 patients already end in an event" in note for note in advice.attrs["notes"])
    assert not regime.recommend(table.assign(arm="A"))["caution"].any()


def test_decisions_at_an_interval_and_the_wide_layout(chunked):
    table = trial(900, 3).query("stage == 1").assign(event=lambda rows: rows["id"] % 4 > 0)
    table["treated"] = (table["id"] % 25).where(table["id"] % 3 == 0)
    waiting = fit(table, stage=None, arm=None, time="time", treated_at="treated", every=10)
    assert chunked(waiting, table)["stage"].nunique() == 3
    wide = table.assign(arm2=table["site"], time2=table["time"].shift().where(table["id"] % 2 == 1))
    roles = {"arms": ["arm", "arm2"], "times": ["time", "time2"], "events": "event", "covariates": ["x"]}
    learner = sj.RegimeLearner(sj.RestrictedMean(100)).fit(sj.Trajectories.from_wide(wide, **roles))
    assert chunked(learner, wide)["stage"].nunique() == 2
