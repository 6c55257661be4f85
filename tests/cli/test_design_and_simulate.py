from inspect import signature

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from sojourn.cli.bandits.scenario_options import ScenarioOptions
from sojourn.cli.table_options import TableOptions

PLAN = "--people 400 --days 200 --median 10 --hazard-ratio 1.8 --better shorter"
SCENARIO = {
    "n": 400,
    "horizon": 200,
    "median": 10,
    "log_hazard_ratios": [0, np.log(1.8)],
    "better": "shorter",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{arm},{time * pace},{1 + (time < 9)}"
        for arm, pace in (("old", 1), ("new", 2))
        for time in range(1, 11)
    ]
    (tmp_path / "trial.csv").write_text("\n".join(["group,months,status", *rows]))
    (tmp_path / "curves.csv").write_text(
        "arm,time,survival\na,0,100\na,2,60\na,8,30\nb,0,100\nb,4,90\nb,8,50"
    )
    (tmp_path / "risk.csv").write_text("arm,time,n_risk\na,0,50\na,5,25\nb,0,40\nb,5,30")


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main([*command.split(), "--replicates", "40"]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def test_design_answers_in_people_and_days(run, tmp_path):
    text = run(f"design {PLAN} --arms letter,kit --cutpoint 50 --rate-factor 4 --out plan.csv --plots plots")
    plan = sj.plan_power(sj.Scenario.weibull(**SCENARIO), replicates=40, random_state=0)
    assert f"about {plan.summary['regret'][0.05]:.0f} people get a worse arm" in text
    assert f"A floor of {plan.floor:g} buys 80% power" in text
    assert (
        f"{sj.Design(400, median=10, horizon=200, log_hazard_ratio=np.log(1.8)).survival().explore_until:.4g}"
        in text
    )
    assert text.splitlines()[3].split() == ["kit", "1.8", "5.556", "100.0%", "yes"]
    np.testing.assert_allclose(pd.read_csv("plan.csv")["power"], plan.summary["power"])
    assert len(list((tmp_path / "plots").glob("*.png"))) == 3


def test_design_calculates_nothing_for_a_scenario_outside_the_theory(run):
    text = run(
        "design --people 50 --days 9 --median 5 --hazard-ratio 1.1 --better longer --cure-fractions 0.5"
    )
    assert "No floor gives 80% power" in text
    assert "calculated" not in text


@pytest.mark.parametrize(
    ("flags", "scenario"),
    [
        (
            f"{PLAN} --shocks 90=2 --enrolment 1,3 --cure-fractions 0.2,0.1 --effect-until 30 --rounding 7",
            lambda: sj.Scenario.weibull(
                **SCENARIO,
                shocks={90: 2},
                enrolment=[1, 3],
                cure_fractions=[0.2, 0.1],
                effect_until=30,
                rounding=7,
            ),
        ),
        (
            "--n 400 --horizon 9 --breaks 1 --rates 1,0;2,0 --better longer",
            lambda: sj.Scenario.piecewise(
                400, horizon=9, breaks=[1], rates=[[1, 0], [2, 0]], better="longer"
            ),
        ),
        (
            "trial.csv --arm group --time months --event status --event-value 2 --better longer --people 400",
            lambda: sj.Scenario.from_data(
                "trial.csv", arm="group", time="months", event="status", event_value=2, better="longer", n=400
            ),
        ),
        (
            "--curves curves.csv --at-risk risk.csv --better longer --people 400",
            lambda: sj.Scenario.from_curves("curves.csv", "risk.csv", better="longer", n=400),
        ),
        (
            "--curves curves.csv --sizes a=50,b=40 --better longer --people 400",
            lambda: sj.Scenario.from_curves("curves.csv", sizes={"a": 50, "b": 40}, better="longer", n=400),
        ),
    ],
)
def test_simulate_gives_what_the_library_gives(run, flags, scenario):
    run(f"simulate {flags} --seed 3 --out summary.csv")
    truth = scenario()
    policies = {
        "ours": sj.default_policy(400),
        "cut": sj.DichotomisedThompson(truth.median_cutpoint, floor="auto"),
    }
    expected = sj.simulate(truth, policies, replicates=40, random_state=3).summary["regret"]
    found = pd.read_csv("summary.csv", index_col="policy")["regret"]
    assert found[["default", "dichotomised-thompson"]].tolist() == pytest.approx(expected.tolist())


def test_simulate_takes_targets_from_the_calculator_and_draws_on_request(run, tmp_path):
    text = run(
        f"simulate {PLAN} --policies survival-etc --planning-hazard-ratio 1.5 --plots a/b --cutpoints 5,20"
    )
    target = sj.Design(400, median=10, horizon=200, log_hazard_ratio=np.log(1.5)).survival().precision
    assert f"precision {target:.4f}"[:-2] in text
    drawn = {path.stem for path in (tmp_path / "a" / "b").iterdir()}
    assert drawn == {"regret", "regret_by_cutpoint", "allocation_survival-etc"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"simulate {PLAN} --cutpoint 200", "not before the end of enrolment"),
        (f"design {PLAN} --cutpoint 300", "not before the horizon"),
        (f"simulate {PLAN.replace('1.8', '1.2,1.4')} --floor 0.4", "sum past 1"),
        (f"design {PLAN.replace('1.8', '1')}", "smallest effect"),
        (f"design {PLAN.replace('1.8', '0,75')}", "--hazard-ratio must be"),
        (f"design {PLAN.replace('1.8', 'big')}", "takes numbers"),
        (f"design {PLAN} --power 80", "power must be"),
        (f"design {PLAN} --drift 1 --cutpoint 9", "no further conditions"),
        ("design --better longer --people 9", "Give --days, --median, --hazard-ratio"),
        ("simulate trial.csv --better longer --median 3", "--median does not apply"),
        (f"simulate {PLAN} --policies best", "--policies must be one of"),
        (f"simulate {PLAN} --policies equal --cutpoint 3", "has a --cutpoint"),
        (f"simulate {PLAN} --shocks 3", "takes pairs"),
        (f"simulate {PLAN} --plots plot.png", "takes a folder"),
        (f"simulate {PLAN} --policies survival-etc --effect-from 3", "--planning-hazard-ratio"),
        ("simulate --curves curves.csv --at-risk risk.csv --better longer --out risk.csv", "named twice"),
    ],
)
def test_impossible_settings_get_one_message(run, command, message):
    assert message in run(command, status=1)


@pytest.mark.parametrize("command", ["design", "simulate"])
def test_a_direction_is_required(command, capsys):
    with pytest.raises(SystemExit):
        main([command, *PLAN.split()[:-2]])
    assert "--better" in capsys.readouterr().err


def test_every_setting_of_a_scenario_has_a_flag():
    makers = sj.Scenario.weibull, sj.Scenario.piecewise, sj.Scenario.from_data, sj.Scenario.from_curves
    names = {name for maker in (*makers, sj.Scenario) for name in signature(maker).parameters}
    made_by_the_makers = {"laws", "compare_until", "censoring", "entry_times", "settings"}
    flags = signature(ScenarioOptions).parameters.keys() | signature(TableOptions).parameters.keys()
    assert names - flags == made_by_the_makers


@pytest.mark.parametrize("command", ["design", "simulate"])
def test_a_cdisc_file_gives_what_its_plain_twin_gives(run, command):
    plain = pd.read_csv("trial.csv")
    survival = plain.assign(PARAMCD="OS", CNSR=2 - plain["status"], site="Москва")
    pd.concat([survival, survival.assign(PARAMCD="PFS", months=1)]).to_csv("adtte.csv", encoding="cp1251")
    flags = "--arm group --time months --better longer"
    expected = run(f"{command} trial.csv {flags} --event status --event-value 2")
    flags += " --where PARAMCD=OS,site=Москва --encoding cp1251"
    assert run(f"{command} adtte.csv {flags} --censored CNSR").splitlines()[:4] == expected.splitlines()[:4]
    assert "censored" in run(f"{command} adtte.csv {flags} --event CNSR", status=1)


@pytest.mark.parametrize("command", ["design", "simulate"])
def test_the_output_cannot_overwrite_the_covariates(run, command):
    assert "named twice" in run(f"{command} {PLAN} --covariates trial.csv --out trial.csv", status=1)
