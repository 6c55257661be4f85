"""A benchmark says when its peer is absent, and goes on. A peer that fails is not absent."""

import shutil
import subprocess

import pytest

from benchmarks.common import run_peer_python, run_r, shared_file, unless_absent


def said(capsys, work, *arguments):
    with unless_absent("the peer"):
        work(*arguments)
    return capsys.readouterr().out


def test_an_absent_interpreter_or_file_is_named(capsys, monkeypatch):
    monkeypatch.setenv("RSCRIPT", "no-such-rscript")
    assert "Skipped the peer: the program no-such-rscript was not found" in said(capsys, run_r, "coxph.R")
    assert "needs ../shared/data/none.csv" in said(capsys, shared_file, "data", "none.csv")


@pytest.mark.parametrize(
    ("run", "program"),
    [(run_peer_python, "import nopeer"), (run_r, "library(nopeer)"), (run_r, "nopeer::fit()")],
)
def test_an_absent_package_is_named(run, program, capsys, monkeypatch, tmp_path):
    monkeypatch.delenv("RSCRIPT", raising=False)
    if run is run_r and not shutil.which("Rscript"):
        pytest.skip("needs R")
    (tmp_path / "peer").write_text(program)
    assert "lacks nopeer." in said(capsys, run, tmp_path / "peer")


def test_a_peer_that_fails_ends_the_benchmark(capsys, tmp_path):
    (tmp_path / "peer").write_text("1 / 0")
    with pytest.raises(subprocess.CalledProcessError):
        said(capsys, run_peer_python, tmp_path / "peer")
    assert "ZeroDivisionError" in capsys.readouterr().err
