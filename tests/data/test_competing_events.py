"""Reading competing events, weights, clusters and late entry."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.data.stages import Ending
from sojourn.regimes.unhandled import refuse_unhandled

CENSORED, EVENT, MOVED_ON, OPEN, COMPETING = Ending
LONG = pd.DataFrame(
    [
        ("a", 1, "A", 2.0, "none", 1.5, "north"),
        ("a", 2, "B", 1.0, "death", 1.5, "north"),
        ("b", 1, "B", 3.0, "relapse", 2.0, "south"),
        ("c", 1, "A", 1.0, "transplant", 1.0, "north"),
        ("d", 1, "B", 4.0, "none", 3.0, "west"),
        ("d", 2, "A", 2.0, "none", None, None),
    ],
    columns=["id", "stage", "arm", "time", "event", "w", "site"],
).assign(x=np.arange(6.0))
FLAGS = pd.DataFrame(
    [
        (5, 1, 9, 1),  # relapsed, and died later
        (6, 0, 6, 1),
        (7, 1, 7, 1),  # a tie goes to the event studied
        (4, 0, 8, 0),  # known to be free of both only until 4
        (None, 0, 3, 1),
        (2, 0, None, 0),
    ],
    columns=["rtime", "recur", "dtime", "death"],
).assign(arm=[0, 1] * 3, x=1.0)


def long(table=LONG, **options):
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    codes = {"event_value": "relapse", "competing_values": ["death", "transplant"]}
    return sj.Trajectories.from_long(table, covariates=["x"], **roles | codes | options)


def flagged(table=FLAGS, **options):
    roles = {"time": "rtime", "event": "recur", "competing_events": "death", "competing_times": "dtime"}
    return sj.Trajectories.from_long(table, arm="arm", covariates=["x"], **roles | options)


def test_each_cause_keeps_its_label_at_any_stage():
    data = long()
    assert data.schema.causes == ("death", "transplant")
    assert data.stages[0].ending.tolist() == [MOVED_ON, EVENT, COMPETING, MOVED_ON]
    assert [stage.cause.tolist() for stage in data.stages] == [[-1, -1, 1, -1], [0, -1]]
    assert data.summary()["competing (death)"].tolist() == [0, 0, 0, 1]
    assert "1 events, 1 competing (death), 1 competing (transplant), 1 censored" in repr(data)
    assert data.take(np.array([2, 0])).stages[0].cause.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"competing_values": None}, "in competing_values those of a competing event"),
        ({"competing_values": ["death", "relapse"]}, "another meaning"),
        ({"competing_values": ["dead", "transplant"]}, "unknown meaning"),
        ({"table": LONG.replace({"event": {"none": "death"}})}, "although the patient has a later stage"),
        ({"table": LONG[2:4].replace("transplant", "died"), "competing_values": None}, "unknown meaning"),
        ({"table": LONG[2:4], "competing_values": "transplanted"}, "unknown meaning"),
    ],
)
def test_a_competing_event_is_never_censored_by_a_slip(options, message):
    with pytest.raises(sj.InputError, match=message):
        long(**options)


def test_a_flag_of_censoring_may_hold_a_competing_code():
    table = FLAGS.assign(CNSR=[0, 1, 2, 3, 2, 0])
    data = sj.Trajectories.from_long(
        table, arm="arm", time="x", censored="CNSR", competing_values=2, covariates=[]
    )
    assert data.stages[0].ending.tolist() == [EVENT, CENSORED, COMPETING, CENSORED, COMPETING, EVENT]


@pytest.mark.parametrize("codes", [{0: 0, 1: 1}, {0: "free", 1: "relapsed"}, {0: 1, 1: 2}])
def test_the_first_of_the_flagged_events_counts(codes):
    data = flagged(FLAGS.assign(recur=FLAGS.recur.map(codes)), event_value=codes[1])
    assert data.schema.causes == ("death",)
    assert data.stages[0].ending.tolist() == [EVENT, COMPETING, EVENT, CENSORED, COMPETING, CENSORED]
    assert data.stages[0].length.tolist() == [5, 6, 7, 4, 3, 2]


def test_a_death_after_the_last_examination_is_kept():
    with pytest.warns(sj.SojournWarning, match=r"1 people had a competing event some time after.*row 4"):
        stage = flagged(FLAGS.assign(death=[1, 1, 1, 1, 1, 0])).stages[0]
    assert (stage.ending[3], stage.length[3]) == (COMPETING, 8)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (FLAGS.assign(death=1), {}, "marks an event without a time in row 6"),
        (FLAGS.assign(recur=1), {}, "'rtime' has no value in row 5"),
        (FLAGS.rename(columns={"death": "alive"}), {"competing_events": "alive"}, "not clear which code"),
        (FLAGS, {"event_value": 0}, "not clear which code"),
        (FLAGS, {"competing_events": None}, "flag once in competing_events"),
    ],
)
def test_doubtful_flags_are_refused(table, options, message):
    with pytest.raises(sj.InputError, match=message):
        flagged(table, **options)


def test_a_competing_time_counts_from_the_first_decision():
    wide = pd.DataFrame({"a1": [0, 1], "t1": [2, 3], "a2": [1, 0], "t2": [5, 4], "e": [0, 1], "died": [1, 0]})
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": "e", "covariates": []}
    roles |= {"competing_events": "died", "competing_times": "at"}
    second = sj.Trajectories.from_wide(wide.assign(at=[6, 9]), **roles).stages[1]
    assert (second.length.tolist(), second.ending.tolist()) == ([4, 4], [COMPETING, EVENT])
    with pytest.raises(sj.InputError, match="before the patient's last stage began"):
        sj.Trajectories.from_wide(wide.assign(at=[1, 9]), **roles)


def test_the_design_follows_its_patients():
    data = long(
        LONG.assign(since=[2.5, 2.5, 0, 0.5, 1, 1]), weights="w", clustered_by="site", at_risk_from="since"
    )
    some = data.take(np.array([3, 0, 2]))
    assert some.weights.tolist() == [3, 1.5, 1]
    assert some.clusters.tolist() == [2, 0, 0]
    assert long(LONG.replace("west", "NORTH"), clustered_by="site").clusters.tolist() == [0, 1, 0, 0]
    assert some.at_risk_from.tolist() == [1, 2.5, 0.5]


@pytest.mark.parametrize(
    ("values", "role", "message"),
    [
        ([1, 2, 1, 1, 1, 1], "weights", "differs from the patient's first row in row 2"),
        ([1, 1, 0, 1, 1, 1], "weights", "weights of 0 or less"),
        ([1] * 6, "clustered_by", "one cluster"),
        ([0, 0, 3.5, 0, 0, 0], "at_risk_from", "after the end of the patient's follow-up in row 3"),
        ([60] * 6, "entry", "at_risk_from"),
    ],
)
def test_an_impossible_design_is_refused(values, role, message):
    with pytest.raises(sj.InputError, match=message):
        long(LONG.assign(column=values), **{role: "column"})


def test_somebody_who_was_never_at_risk_is_left_out_aloud():
    with pytest.warns(sj.SojournWarning, match=r"never at risk.*\(b\)"):
        assert long(LONG.assign(since=[0, 0, 3, 0, 0, 0]), at_risk_from="since").ids.tolist() == [
            "a",
            "c",
            "d",
        ]


def test_a_method_refuses_what_it_does_not_handle():
    data = long(weights="w")
    with pytest.raises(sj.InputError, match="Mine does not handle sampling weights"):
        refuse_unhandled("Mine", data, handled=["competing events"])
    with pytest.raises(sj.InputError, match="competing events"):
        sj.BackwardAFT().fit(replace(data, weights=None))


def test_by_default_a_competing_event_is_never_a_success():
    assert [sj.RestrictedMean(5).counted(better) for better in ("longer", "shorter")] == ["any", "event"]
    composite = sj.SurvivalAt(2, 5, count="event")
    assert {each.counted("longer") for each in (composite.tie_break, *composite.measures.values())} == {
        "event"
    }
    with pytest.raises(sj.InputError, match="count must be"):
        sj.RestrictedMean(5, count="all")
