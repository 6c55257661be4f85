import shlex

import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from tests.experiments.test_personalised import create, run

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, fails=False):
        assert bool(main(shlex.split(line))) == fails
        return capsys.readouterr()

    return command


def test_the_exported_table_and_its_flags_give_the_librarys_evaluation(command):
    with run(create("e.db"), weeks=8) as experiment:
        data = experiment.trajectories(as_of=50)
    printed = command("experiment export e.db --trajectories --as-of 50 --out log.csv").err
    flags = printed.partition("Read it with: ")[2]
    expected = sj.evaluate(sj.BestFixedRegime(sj.RestrictedMean(14)), data, outcome_model="cox").summary
    command(
        f"evaluate log.csv {flags} --horizon 14 --method best-fixed --outcome-model cox --seed 0 --out v.csv"
    )
    values = pd.read_csv("v.csv").set_index("regime")["estimate"][: len(expected)]
    assert values["always kit"] == pytest.approx(expected.loc["always kit", "estimate"], rel=1e-6)
    undirected = flags.replace("--better shorter", "")
    assert "--better" in command(f"learn log.csv {undirected} --horizon 14 --out r.sojourn", fails=True).err


def test_covariates_bring_the_personalised_policy_to_simulate_and_create(command):
    pd.DataFrame({"age": [40, 60, 50], "site": ["north", "south", "north"]}).to_csv("people.csv", index=False)
    scenario = (
        "--people 300 --days 100 --median 5 --hazard-ratio 0.5 --better shorter --covariates people.csv"
    )
    effects = "--prognostic age=0.2,site=south=0.1 --interactions site=north=0,1.5"
    command(
        f"simulate {scenario} {effects} --policies personalised-thompson,default --replicates 4 --out s.csv"
    )
    regret = pd.read_csv("s.csv", index_col="policy")["regret"]
    assert regret["personalised-thompson"] < 0.8 * regret["default"]
    create = "experiment create e.db --arms a,b --better longer --covariates age"
    assert "tailored=regime.sojourn" in command(f"{create} --regimes b", fails=True).err
    assert "PersonalisedThompson" in command(create).out
