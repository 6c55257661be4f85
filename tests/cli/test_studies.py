"""The flags for dates, visits and competing events, and the public studies that need them."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from sojourn.cli.regimes.data_options import DataOptions


@pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
def test_a_regime_is_learned_from_dates_and_visits_and_advises_on_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 200
    listed = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D")
    days, wait = rng.integers(5, 200, n), rng.integers(90, size=n)

    def after(offset):
        return listed + pd.to_timedelta(offset, "D")

    people = pd.DataFrame(
        {"id": range(n), "listed": listed, "seen": after(days), "died": rng.integers(2, size=n)}
    )
    people["treated"] = after(wait).where(wait < np.minimum(days, 60))
    labs = pd.concat(
        pd.DataFrame({"id": range(n), "visit": after(day), "bili": rng.random(n)}) for day in (0, 25)
    )
    for name, table in {"people": people, "labs": labs, "new": labs.merge(people)}.items():
        table.to_csv(f"{name}.csv", index=False, date_format="%d/%m/%Y")
    flags = (
        "--id id --start listed --stop seen --event died --treated-at treated --every 30 --covariates bili"
    )
    flags += " --measurements labs.csv --measured-at visit --horizon 100 --model cox --out regime.sojourn"
    assert main(["learn", "people.csv", *flags.split()]) == 0
    assert main(["recommend", "regime.sojourn", "new.csv", "--out", "advice.csv"]) == 0
    advice = pd.read_csv("advice.csv")
    assert advice["stage"].tolist() == np.where(days < 30, 1, 2).tolist()
    assert (advice["arm"][people.treated < people.seen] == "start").all()


def test_the_public_studies_are_each_read_in_one_call(shared):
    with pytest.warns(sj.SojournWarning, match="43 people"):
        roles = {"time": "rtime", "event": "recur", "competing_events": "death", "competing_times": "dtime"}
        rotterdam = DataOptions(arm="hormon", covariates="age,size", **roles).read(
            shared / "data/rotterdam.csv"
        )
    assert "1,518 events, 195 competing (death), 1,269 censored" in repr(rotterdam)

    roles = {"start": "accept.dt", "stop": "fu.date", "event": "fustat", "treated_at": "tx.date"}
    jasa = DataOptions(every=30, covariates="age", **roles).read(shared / "data/jasa.csv")
    table = pd.read_csv(shared / "data/jasa.csv")
    assert jasa.last_seen()[0].tolist() == table["futime"].tolist()
    second = jasa.stages[1]
    assert (second.open_arms.sum(axis=1) == 1).tolist() == (table["wait.time"][second.patients] < 30).tolist()

    roles = {"time": "futime", "event": "status", "event_value": "2", "competing_values": "1"}
    options = DataOptions(id="id", arm="trt", measured_at="day", every=730, covariates="chol", **roles)
    pbc = options.read(shared / "data/pbcseq.csv")
    visits = pd.read_csv(shared / "data/pbcseq.csv")
    for stage in pbc.stages:
        latest = visits[visits.day <= stage.start[0]].groupby("id")["chol"].last()
        np.testing.assert_array_equal(stage.covariates[:, 0], latest[pbc.ids[stage.patients]])
