import pytest

import sojourn as sj
from sojourn.cli import main

WORLD = sj.HazardWorld(lambda _, z, __: [-2 + z[:, 0] + sign * z[:, 1] for sign in (1, -1)])
READ = "--id id --stage stage --arm arm --time time --event event --covariates z1,z2"
LEARN = f"learn trial.csv {READ} --out regime.sojourn"
REPORT = "--report report.html --folds 2 --outcome-model cox"


def run(line):
    return main(line.split())


@pytest.fixture(autouse=True)
def learned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    WORLD.sample(500, 0).to_csv("trial.csv", index=False)
    assert run(f"{LEARN} --horizon 8 --model cox") == 0
    capsys.readouterr()


def test_explain_prints_the_drivers_and_saves_a_tree_that_recommends(capsys):
    assert run("explain regime.sojourn trial.csv --max-depth 1 --out tree.sojourn --evaluate") == 0
    printed = capsys.readouterr().out
    assert "Stage 1. The choice depends on z2. Predicting the outcome, but hardly the choice: z1." in printed
    assert str(sj.load("tree.sojourn")) in printed
    assert "On patients that neither was learned from" in printed
    assert run("recommend tree.sojourn trial.csv") == 0


def test_explain_gives_one_new_patients_margin_and_curves(tmp_path, capsys):
    (tmp_path / "new.csv").write_text("id,z1,z2\n007,0,2\n8,0,-2\n")
    assert run("explain regime.sojourn new.csv --patient 007 --plot curves.png") == 0
    assert "Patient 007 at stage 1: give arm 1, which by" in capsys.readouterr().out
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert run("explain regime.sojourn new.csv") == 1
    assert "give --patient" in capsys.readouterr().err


def test_explain_reads_the_wide_layout_as_the_regime_did(capsys):
    wide = WORLD.sample(500, 0).pivot(index="id", columns="stage")
    wide.set_axis([f"{name}_{stage}" for name, stage in wide], axis=1).to_csv("wide.csv")
    roles = "--arms arm_1,arm_2 --times time_1,time_2 --events event_1,event_2 --covariates z2_1;z2_2"
    assert run(f"learn wide.csv {roles} --horizon 8 --model cox --out wide.sojourn") == 0
    assert run("explain wide.sojourn wide.csv") == 0
    assert "Stage 2. The choice depends on z2_2." in capsys.readouterr().out


def test_learn_reports_on_a_method_that_has_no_criterion_of_its_own(tmp_path, capsys):
    assert run(f"{LEARN} --horizon 8 --method backward-aft {REPORT}") == 0
    (verdict,) = (line for line in capsys.readouterr().out.splitlines() if "giving everyone" in line)
    gain = verdict.split(" to 8 is ")[1].split()[0]
    assert f"<strong>{gain}</strong>" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{LEARN} --horizon 50 --model cox {REPORT}", "Nobody is followed"),
        (f"{LEARN} --method backward-aft {REPORT}", "--horizon"),
        (f"{LEARN} --horizon 8 --report regime.sojourn", "named twice"),
        (f"{LEARN} --horizon 8 --report trial.csv", "named twice"),
        (f"{LEARN} --horizon 8 --folds 3", "need --report"),
        ("explain regime.sojourn trial.csv --out regime.sojourn", "named twice"),
        ("explain regime.sojourn trial.csv --plot a.png", "needs --patient"),
        ("explain regime.sojourn trial.csv --patient 1 --evaluate", "concern the tree"),
    ],
)
def test_a_command_that_fails_changes_no_file(line, message, tmp_path, capsys):
    (tmp_path / "report.html").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(line) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_regime_that_cannot_be_saved_leaves_the_old_report(tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("old")
    monkeypatch.setattr("sojourn.storage.regime_file.MOST_MODEL_BYTES", 0)
    assert run(f"{LEARN} --horizon 8 --model cox {REPORT}") == 1
    assert (tmp_path / "report.html").read_text() == "old"


def test_the_flags_name_the_study_in_the_report(tmp_path, capsys):
    names = (
        "--title PILOT --endpoint relapse --time-unit weeks --labels z2=marker --subgroups z2=0 --versus 1"
    )
    assert run(f"{LEARN} --horizon 8 --model cox {REPORT} {names}") == 0
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h1>PILOT</h1>" in text and "free of relapse up to 8 weeks" in text
    assert "The choice depends on marker" in text and "<th><bdi>marker</bdi></th><th>Patients" in text
    assert "<bdi>arm 0</bdi> against <bdi>arm 1</bdi>" in text
    assert "<th>0</th><th>2</th><th>4</th>" in text
    assert "It opens: Choose the treatment patient by patient" in capsys.readouterr().out
