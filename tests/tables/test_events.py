import numpy as np
import pandas as pd
import pyreadstat
import pytest

import sojourn as sj
from sojourn.cli import main

FLAGS = [0.0] * 7 + [1.0] * 3
TRIAL = pd.DataFrame({"months": np.arange(1.0, 11), "status": FLAGS})


def n_events(table, **roles):
    return sj.kaplan_meier(table, time="months", **roles).summary["events"].item()


def spss(tmp_path, **labels):
    pyreadstat.write_sav(TRIAL, tmp_path / "trial.sav", **{key: {"status": x} for key, x in labels.items()})
    return tmp_path / "trial.sav"


@pytest.mark.parametrize(
    "name",
    [
        *[
            "CNSR",
            "os_cnsr",
            "PFSCNSR",
            "cens",
            "CENSFL",
            "Patient alive at last contact",
            "Censor",
            "isCensored",
            "right censoring",
            "zensiert",
            "censuré",
        ],
        *["alive", "is_alive", "event_free", "no_event", "status (0=dead, 1=alive)", "died (no=1, yes=0)"],
    ],
)
def test_a_name_that_says_censoring_is_no_event_unless_the_user_says_so(name):
    table = TRIAL.rename(columns={"status": name})
    with pytest.raises(sj.InputError, match=r"censored instead.*event_value=1"):
        n_events(table, event=name)
    assert n_events(table, censored=name) == n_events(table, event=name, event_value=0) == 7
    assert n_events(table, event=name, event_value=1) == 3


@pytest.mark.parametrize(
    "name",
    [
        "status",
        "census",
        "licensed",
        "relapse_free_survival",
        "uncensored",
        "discharged_alive",
        "os (1=dead, 0=censored)",
    ],
)
def test_other_names_are_read_as_they_stand(name):
    assert n_events(TRIAL.rename(columns={"status": name}), event=name) == 3


@pytest.mark.parametrize(
    ("zero", "one"),
    [("Dead", "Alive"), ("Event", "Censored"), ("Yes", "No"), ("verstorben", "lebt"), ("Lost", "Working")],
)
def test_value_labels_must_bear_out_that_one_is_the_event(tmp_path, zero, one):
    file = spss(tmp_path, variable_value_labels={0: zero, 1: one})
    with pytest.raises(sj.InputError, match=f"labels 0 = '{zero}'"):
        n_events(file, event="status")
    assert n_events(file, event="status", event_value=zero) == n_events(file, censored="status") == 7
    assert n_events(file, event="status", event_value=1) == 3


@pytest.mark.parametrize(
    ("zero", "one"),
    [("Alive, no relapse", "Relapse or death"), ("Censored", "Responded"), ("Not pregnant", "Pregnant")],
)
def test_value_labels_that_do_are_followed_and_stop_a_flag_of_censoring(tmp_path, zero, one):
    file = spss(tmp_path, variable_value_labels={0: zero, 1: one})
    assert n_events(file, event="status") == 3
    with pytest.raises(sj.InputError, match="marks the event"):
        n_events(file, censored="status")


def test_a_variable_label_counts_too(tmp_path):
    for label in ("Censoring indicator", "Vital status: 1 = alive"):
        with pytest.raises(sj.InputError, match="may flag censoring"):
            n_events(spss(tmp_path, column_labels=label), event="status")
    assert n_events(spss(tmp_path, column_labels="Death (0 if censored)"), event="status") == 3


@pytest.mark.parametrize(
    ("codes", "roles", "message"),
    [
        ([0, -1], {}, "unknown meaning"),
        ([0, 2.5], {}, "unknown meaning"),
        ([0, 1], {"event": "months"}, "not both"),
        ([0, 1], {"event_value": 1}, "name the column in event"),
    ],
)
def test_a_flag_of_censoring_has_its_own_codes(codes, roles, message):
    with pytest.raises(sj.InputError, match=message):
        n_events(pd.DataFrame({"months": [1, 2], "c": codes}), censored="c", **roles)


def test_a_code_labelled_unknown_is_not_censored_unasked(tmp_path):
    file = spss(tmp_path, variable_value_labels={0: "Event", 1: "Unknown"})
    for roles in ({"censored": "status"}, {"event": "status", "event_value": 0}):
        with pytest.raises(sj.InputError, match="unknown meaning"):
            n_events(file, **roles)
    assert n_events(file, event="status", event_value=0, no_event_values="Unknown") == 7


def test_each_stages_event_column_is_checked():
    table = pd.DataFrame({"a1": ["a", "b"], "t1": 1, "e1": 1, "a2": ["a", None], "t2": [2, None], "cnsr2": 0})
    with pytest.raises(sj.InputError, match="'cnsr2' is given as event"):
        sj.Trajectories.from_wide(
            table, arms=["a1", "a2"], times=["t1", "t2"], events=["e1", "cnsr2"], covariates=[]
        )


@pytest.fixture
def adtte(tmp_path):
    table = pd.DataFrame(
        {
            "USUBJID": [f"01-{i:03}" for i in range(40)] * 2,
            "PARAMCD": np.repeat(["OS", "PFS"], 40),
            "TRTP": ["Drug", "Placebo"] * 40,
            "AGE": np.arange(80.0) % 40 + 30,
            "AVAL": np.arange(1.0, 81),
            "CNSR": [0.0] * 30 + [1.0, 2.0] * 5 + [0.0] * 40,
        }
    )
    pyreadstat.write_xport(table, tmp_path / "adtte.xpt", file_format_version=5)
    return tmp_path / "adtte.xpt"


def test_an_adam_file_is_one_call_and_its_endpoints_are_never_pooled(adtte, capsys):
    roles = {"time": "AVAL", "censored": "CNSR"}
    assert sj.kaplan_meier(adtte, **roles, where={"PARAMCD": "OS"}).summary["events"].tolist() == [30]
    assert sj.kaplan_meier(adtte, **roles, group="PARAMCD").summary["events"].tolist() == [30, 40]
    with pytest.raises(sj.InputError, match=r"several endpoints.*where"):
        sj.logrank_test(adtte, **roles, group="TRTP")
    data = sj.Trajectories.from_long(
        adtte, **roles, id="USUBJID", arm="TRTP", covariates=["AGE"], where={"paramcd": "os"}
    )
    assert data.summary()[["events", "censored"]].sum().tolist() == [30, 10]
    flags = "--arm TRTP --time AVAL --censored CNSR --covariates AGE --where PARAMCD=OS --horizon 20"
    assert main(["learn", str(adtte), *flags.split(), "--out", str(adtte.with_name("r.sojourn"))]) == 0
    assert "Kept the 40 of 80 rows" in capsys.readouterr().out


def test_a_flag_that_is_set_or_empty_is_read_once_empty_is_named():
    table = TRIAL.assign(DTHFL=["Y"] * 3 + [None] * 6 + ["N"], arm=["a", "b"] * 5)
    with pytest.raises(sj.InputError, match=r"list \(blank\) in no_event_values"):
        n_events(table, event="DTHFL")
    roles = {"event": "DTHFL", "no_event_values": "(blank)"}
    assert n_events(table, **roles) == n_events(table[:9], **roles, event_value="Y") == 3
    data = sj.Trajectories.from_long(table, arm="arm", time="months", covariates=[], **roles)
    assert data.summary()["events"].sum() == 3
    with pytest.raises(sj.InputError, match="may flag censoring"):
        n_events(table.rename(columns={"DTHFL": "alive"}), event="alive", no_event_values="(blank)")


def test_codes_1_and_2_are_not_all_censored_unasked():
    table = TRIAL.assign(status=TRIAL.status + 1)
    with pytest.raises(sj.InputError, match="several codes and no 0"):
        n_events(table, censored="status")
    assert n_events(table, event="status", event_value=0, no_event_values=[1, 2]) == 0
    assert n_events(table[:7], censored="status") == 0


@pytest.mark.parametrize("other", ["transplant", "Relapsed", "disease progression"])
def test_a_lone_other_code_that_names_an_event_is_not_censored_unasked(other):
    with pytest.raises(sj.InputError, match="competing_values"):
        n_events(TRIAL.assign(status=["death", other] * 5), event="status", event_value="death")
    assert (
        n_events(TRIAL.assign(status=["death", f"no {other}"] * 5), event="status", event_value="death") == 5
    )
