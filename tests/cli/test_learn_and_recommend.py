import contextlib
import io
import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main

ROLES = "--id id --stage stage --arm arm --time time --event event --covariates z1,z2"
ACTG = "age,wtkg,karnof,cd40,cd80,preanti,strat,hemo,homo,drugs,oprior,z30,zprior,str2,race,gender,symptom"
TRIALS = {
    "calgb8923_long": (
        388,
        "--id id --stage stage --arm treatment --time duration --event outcome --event-value event "
        "--no-event-values censored,next_stage --covariates age,sex,race,wbc --horizon 48",
    ),
    "actg175": (
        2139,
        f"--id pidnum --arm arms --time days --event cens --event-value 1 --covariates {ACTG} --horizon 1000",
    ),
    "pbc": (
        312,
        "--id id --arm trt --time time --event status --event-value 2 --no-event-values 0,1 "
        "--drop-unassigned --covariates age,sex,stage,bili,chol,albumin,copper,platelet --horizon 3000",
    ),
    "smoking": (
        125,
        "--id id --arm grp --time ttr --event relapse --covariates age,gender,race --survival-at 90",
    ),
    "twostage_sim": (
        1000,
        "--id id --arms A1,A2 --times T1,T2 --events delta --covariates X11,X12;X21,X22 --horizon 1000",
    ),
}


def run(*parts):
    return main(
        [word for part in parts for word in (shlex.split(part) if isinstance(part, str) else [str(part)])]
    )


@pytest.fixture
def trial(tmp_path):
    sj.TumourWorld("small").sample(300, 0).to_csv(tmp_path / "trial.csv", index=False)
    return tmp_path / "trial.csv"


@pytest.mark.parametrize("name", TRIALS)
def test_real_trials_are_learned_and_every_patient_is_accounted_for(name, shared, tmp_path, capsys):
    (n_read, flags), file = TRIALS[name], shared / "data" / f"{name}.csv"
    assert run("learn", file, flags, "--out", tmp_path / "regime") == 0
    printed = capsys.readouterr().out
    assert f"Read {n_read:,} patients" in printed
    assert ("106" in printed) or name != "pbc"
    assert run("recommend", tmp_path / "regime", file) == 0
    advice = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert advice["id"].tolist() == pd.read_csv(file).iloc[:, 0].unique().tolist()
    assert advice["arm"].notna().all()


def test_two_seeds_agree_on_nine_in_ten_patients_of_a_real_trial(shared):
    file = shared / "data" / "actg175.csv"
    data = sj.Trajectories.from_long(
        file, arm="arms", time="days", event="cens", event_value=1, covariates=ACTG.split(",")
    )
    one, other = (sj.RegimeLearner(sj.RestrictedMean(1000), random_state=seed).fit(data) for seed in (1, 2))
    assert (one.recommend(file)["arm"] == other.recommend(file)["arm"]).mean() >= 0.9


def test_the_commands_give_the_librarys_answer(trial, tmp_path):
    forest = (
        "--model forest --n-estimators 9 --max-features 1 --max-samples 0.5 --time-grid 1,2,5 --bootstrap"
    )
    assert (
        run("learn", trial, ROLES, forest, "--horizon 10 --survival-at 5 --seed 3 --out", tmp_path / "r") == 0
    )
    assert run("recommend", tmp_path / "r", trial, "--out", tmp_path / "advice.csv") == 0
    model = sj.SurvivalForest(9, max_features=1, max_samples=0.5, time_grid=[1, 2, 5], bootstrap=True)
    learner = sj.RegimeLearner(sj.SurvivalAt(5, horizon=10), model, random_state=3)
    expected = learner.fit(sj.TumourWorld("small").trajectories(300, 0)).recommend(trial)
    written = pd.read_csv(tmp_path / "advice.csv", dtype={"caution": str}).fillna({"caution": ""})
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (ROLES, "--horizon"),
        (f"{ROLES},weight --horizon 10", "weight"),
        (f"{ROLES} --horizon -1", "horizon"),
        (f"{ROLES} --horizon 10 --n-estimators 5", "--model forest"),
    ],
)
def test_a_failed_command_gives_one_message_and_keeps_the_old_output(flags, cause, trial, tmp_path, capsys):
    (tmp_path / "regime").write_text("old")
    assert run("learn", trial, flags, "--out", tmp_path / "regime") == 1
    error = capsys.readouterr().err
    assert error.startswith("Error: ")
    assert cause in error
    assert (tmp_path / "regime").read_text() == "old"


def test_an_output_cannot_overwrite_an_input(trial, capsys):
    before = trial.read_bytes()
    assert run("learn", trial, ROLES, "--horizon 10 --out", trial) == 1
    assert "named twice" in capsys.readouterr().err
    assert trial.read_bytes() == before


def test_the_demo_learns_a_regime_that_beats_usual_care_and_overwrites_nothing(tmp_path, capsys):
    assert run("demo", tmp_path / "demo", "--n 300") == 0
    learned, usual = (
        float(word) for word in capsys.readouterr().out.splitlines()[-1].split() if word[1:2] == "."
    )
    assert learned > usual + 1
    assert len(pd.read_csv(tmp_path / "demo" / "recommendations.csv")) == 20
    assert run("demo", tmp_path / "demo") == 1


def test_help_loads_no_heavy_package():
    script = (
        "import sys; from sojourn.cli import main\n"
        "for command in ([], ['learn'], ['experiment']): main([*command, '--help'])\n"
        "heavy = {'numpy', 'pandas', 'numba', 'sklearn', 'sqlalchemy', 'matplotlib'}\n"
        "sys.exit(str(heavy & set(sys.modules) or 0))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.strip() == "0"
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_a_notice_of_compiling():
    script = (
        "import numba; from sojourn.cli.terminal import working; numba.njit(lambda: 0)()\n"
        "with working('Learning') as progress: progress(1, 2); numba.njit(lambda: 1)()"
    )
    screen, terminal = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    assert b"Compiling kernels" in shown
    assert b"50%" in shown


def test_weights_still_names_dwsurvs_balancing(trial, tmp_path):
    assert run("learn", trial, ROLES, "--method dwsurv --weights ipw --out", tmp_path / "r") == 0
    assert sj.load(tmp_path / "r").weights == "ipw"
