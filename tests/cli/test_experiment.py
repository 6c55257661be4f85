import os
import re
import signal
import subprocess
import sys
from io import StringIO
from pathlib import Path

import httpx
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        name, *rest = command.split()
        assert main(["experiment", name, "e.db", *rest]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    run("create --arms letter,kit --better shorter --planned-size 100 --covariates age --seed 0")
    Path("people.csv").write_text("Week 12;;\n\nPatient;Invited;Age\n001;18.03.2024;41,5\n=2+2;19.03.2024;\n")
    return run


def table(text):
    return pd.read_csv(StringIO(text), dtype={"id": str})


def test_a_programme_runs_from_spreadsheets(run):
    assert table(run("assign people.csv --id patient --at invited"))["id"].tolist() == ["001", "'=2+2"]
    single = table(run("assign --id p3 --at 01/04/2024 --date-order dmy --covariates age=60 --open-arms kit"))
    assert single[["arm", "at", "probability_kit"]].to_numpy().tolist() == [["kit", "2024-04-01", 1]]
    pd.DataFrame({"id": ["001"], "returned": [pd.Timestamp("2024-03-28")]}).to_excel("back.xlsx", index=False)
    assert "Events: 1." in run("record back.xlsx --at returned --complete-to 2024-04-10")
    assert "Dropouts: 1." in run("record --id p3 --at 2024-04-03 --event no")
    people = table(run("export"))
    assert people[["time", "event"]].to_numpy().tolist() == [[10, 1], [22, 0], [2, 0]]
    assert people["age"].tolist()[::2] == [41.5, 60]
    status = run("status --by 10 --report status.html")
    assert "complete to 2024-04-10" in status
    assert "No verdict yet" in Path("status.html").read_text(encoding="utf-8")
    assert "Replayed 3" in run("verify")


def test_steering_is_logged(run):
    run("assign --id p --at 1 --covariates age=")
    run("record --id p --at 2")
    for command in ("retract p", "pause", "resume", "add-arm call", "retire-arm kit", "close"):
        assert "Nothing changed" not in run(command)
    assert "Nothing changed" in run("close")
    details = table(run("export --log"))["detail"].dropna().tolist()
    assert details == ["number", "paused", "running", "call", "kit", "closed"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("create --arms a,b --better longer", "already"),
        ("assign", "--id"),
        ("assign absent.csv", "absent.csv"),
        ("assign --id p --covariates age", "age=41"),
        ("assign --id p --at 01/02/2024 --covariates age=1", "date_order"),
        ("assign people.csv --id patient --at invited --out people.csv", "lose"),
        ("assign people.csv --id patient --at invited --out absent/arms.csv", "folder"),
        ("record", "--id"),
        ("record --id p --at 3", "not been assigned"),
        ("export --out e.db", "overwrite a database"),
        ("status --report ./e.db", "overwrite a database"),
        ("serve --token short", "token"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(run, command, message):
    assert message in run(command, status=1)
    assert sj.Experiment.open("e.db").export_log().empty


def test_a_policy_can_be_named(run):
    flags = "--arms a,b --better longer --policy balance --planned-size 50"
    main(["experiment", "create", "named.db", *flags.split()])
    assert sj.Experiment.open("named.db").policy == sj.BalanceRule(planned_size=50)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_serve_binds_to_loopback_and_makes_a_token(run, monkeypatch):
    monkeypatch.delenv("SOJOURN_TOKEN", raising=False)
    command = [sys.executable, "-m", "sojourn", "experiment", "serve", "e.db", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", server.stderr.readline())[0]
            token = server.stderr.readline().split()[-1]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert client.get("/openapi.json").status_code == 401
                assert client.get("/openapi.json", auth=("", token)).status_code == 200
        finally:
            server.send_signal(signal.SIGTERM)
        assert "Traceback" not in server.stderr.read()
    assert not Path("e.db-wal").exists()


def test_mistakes_are_mended_on_the_record(run):
    for person, at, age in (("p", 1, "<18"), ("q", 2, ">90"), ("r", 300, 41), ("s", 400, 50)):
        run(f"assign --id {person} --at {at} --covariates age={age}")
    assert "withdraw" in run("assign --id t --at 5 --covariates age=60", status=1)
    assert "Withdrew r, s." in run("withdraw r s")
    run("assign --id r --at 3 --covariates age=41 --correction")
    assert "age holds numbers" in run("declare-covariate age")
    assert table(run("export"))["age"].fillna(-1).tolist() == [-1, -1, 41]


def test_a_file_is_read_with_its_encoding_its_rows_and_its_flag_of_censoring(run):
    Path("in.csv").write_text("id,at,age,site\nЖора,1,40,a\nЯна,1,50,a\nx,1,60,b\n", encoding="cp1251")
    assert table(run("assign in.csv --where site=a --encoding cp1251"))["id"].tolist() == ["Жора", "Яна"]
    rows = "id,at,CNSR,PARAMCD\nЖора,5,0,OS\nЯна,6,1,OS\nЖора,3,0,PFS\nЯна,4,0,PFS\n"
    Path("out.csv").write_text(rows, encoding="cp1251")
    assert "censored" in run("record out.csv --event CNSR --where PARAMCD=OS --encoding cp1251", status=1)
    run("record out.csv --censored CNSR --where PARAMCD=OS --encoding cp1251")
    assert table(run("export"))[["time", "event"]].to_numpy().tolist() == [[4, 1], [5, 0]]


def test_a_programmes_settings_and_weekly_files_are_flags(run):
    Path("e.db").unlink()
    start = "create --arms letter,kit --better shorter --goal survival-at:30 --planned-size 100"
    assert "has no --cutpoint" in run(f"{start} --cutpoint 3", status=1)
    assert "kit=40" in run(f"{start} --capacity kit=many --capacity-period 7", status=1)
    more = (
        "--strata site --clustered-by home --capacity kit=2 --capacity-period 7 --costs kit=0.02 --count any"
    )
    run(f"{start} {more} --floor 0.1 --control-share 0.4")
    goal = sj.SurvivalAt(30, count="any")
    assert sj.Experiment.open("e.db").policy == sj.default_policy(
        100, goal=goal, floor=0.1, control_share=0.4
    )
    Path("week.csv").write_text("id,at,site,home\na,0,n,1\nb,0,n,1\nc,0,s,2\nd,0,s,\n")
    assert table(run("assign week.csv --dry-run --rejects bad.csv"))["arm"].isna().all()
    assert len(table(run("assign week.csv --rejects bad.csv"))) == 3
    Path("back.csv").write_text("id,at,event\na,9,yes\na,5,yes\nb,6,died\nc,6,no\nd,6,yes\n")
    said = run("record back.csv --competing-values died --waiting-values no --earliest --rejects bad.csv")
    assert all(
        part in said for part in ("Events: 1.", "Competing events: 1.", "Dropouts: 0.", "Rejected: 1.")
    )
    assert table(run("export"))[["event", "site"]].to_numpy().tolist() == [[1, "n"], [2, "n"], [0, "s"]]
