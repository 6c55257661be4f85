"""A policy is added in one new file of the policies' folder, with no edit elsewhere."""

import subprocess
import sys

import numpy as np
import pytest

import sojourn as sj
from sojourn.bandits import policies
from sojourn.bandits.policies import base
from sojourn.cli import main
from tests.bandits import slow_cox

NEW_FILE = """
from dataclasses import dataclass

import numpy as np

from sojourn.bandits.policies.base import CoxPolicy


@dataclass(frozen=True)
class ByRank(CoxPolicy):
    name = "by-rank"

    odds: float = 4.0

    def chances(self, posterior, allocation):
        merit = allocation.direction * posterior.mean[allocation.rivals]
        weights = self.odds ** (merit[:, None] > merit).sum(axis=1)
        return weights / weights.sum()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_BY_NAME", dict(base.policy_classes()))
    (tmp_path / "by_rank.py").write_text(NEW_FILE)
    monkeypatch.setattr(policies, "__path__", [*policies.__path__, str(tmp_path)])
    yield tmp_path
    del sys.modules[f"{policies.__name__}.by_rank"]


def by_rank(**settings):
    return sj.Policy.from_dict({"name": "by-rank", **settings})


@pytest.mark.parametrize(("better", "weights"), [("shorter", [1, 4, 16]), ("longer", [16, 4, 1])])
def test_it_gets_the_estimate_and_the_floors(better, weights):
    people, state = slow_cox.random_people(10, n=3000, n_arms=3), by_rank(floor=0.1).start(3, better)
    state.extend(people.arm, people.entry)
    state.record(np.arange(3000), people.entry + people.duration, people.event)
    assert slow_cox.peek(state, 1, 1) == pytest.approx(0.1 + 0.7 * np.array(weights) / 21)


def test_it_runs_in_simulate(capsys):
    scenario = sj.Scenario.weibull(400, median=0.001, log_hazard_ratios=[0, 3], better="shorter")
    compared = {"ranked": by_rank(), "level": by_rank(odds=1), "equal": sj.EqualAllocation()}
    result = sj.simulate(scenario, compared, replicates=10, random_state=0)
    assert result.summary.loc["ranked", "regret"] == pytest.approx(400 / 5, abs=8)
    assert result.summary.loc["level"].equals(result.summary.loc["equal"])
    flags = "--people 50 --days 9 --median 1 --hazard-ratio 2 --better longer --replicates 2"
    assert main(["simulate", *flags.split(), "--policies", "by-rank"]) == 0
    assert "by-rank: floor 0.05, periods 1, odds 4" in capsys.readouterr().out


def test_it_runs_live_and_reopens_in_another_process(folder):
    path, policy = folder / "trial.db", by_rank(odds=3.0)
    with sj.Experiment.create(
        path, arms=["a", "b"], better="shorter", policy=policy, random_state=0
    ) as trial:
        for day in range(30):
            if trial.assign(day, at=day).arm == "b":
                trial.record(day, at=day + 0.5)
    code = f"""
import sojourn as sj, sojourn.bandits.policies as policies
policies.__path__.append({str(folder)!r})
with sj.Experiment.open({str(path)!r}) as trial:
    print(trial.assign("last", at=30).probabilities)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == str({"a": 0.25, "b": 0.75})
    with sj.Experiment.open(path) as trial:
        assert trial.policy == policy
        trial.verify()


def test_chances_that_are_not_probabilities_are_refused(monkeypatch):
    monkeypatch.setattr(type(by_rank()), "chances", lambda *_: [0.5, np.nan])
    with pytest.raises(sj.InputError, match="summing to 1"):
        by_rank().start(2, "longer").assign(0.5, 0, 0)


def test_it_cannot_take_the_name_of_another():
    with pytest.raises(sj.InputError, match="already"):
        type("Impostor", (type(by_rank()),), {"name": "equal"})
