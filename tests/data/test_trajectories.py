from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn import InputError, SojournWarning, Trajectories
from sojourn.cli.regimes.data_options import DataOptions, print_reading
from sojourn.data.stages import Ending, Stage

CENSORED, EVENT, MOVED_ON, OPEN, COMPETING = Ending
LONG = pd.DataFrame(
    [
        ("b", 2, "rescue", 4.0, 1, 60, 0.3),
        ("a", 1, "drug", 2.0, 1, 50, 0.1),
        ("b", 1, "placebo", 1.0, 0, 60, 0.2),
        ("c", 1, "drug", 0.0, 0, 70, np.nan),
        ("c", 2, "drug", 5.0, 0, 70, 0.5),
        ("d", 1, "placebo", 3.0, 0, 80, 0.6),
    ],
    columns=["id", "stage", "arm", "time", "event", "age", "marker"],
)
WIDE = pd.DataFrame(
    {
        "x1": [1.0, 2, 3],
        "a1": [0, 1, 0],
        "t1": [1.0, 2, 3],
        "x2": [4.0, 5, 6],
        "a2": [1, 1, 1],
        "t2": [4.0, None, None],
        "died": [1, 1, 0],
    }
)


def long(table=LONG, **options):
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    return Trajectories.from_long(table, **{**roles, "covariates": ["marker", "age"], **options})


def wide(table=WIDE, **options):
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": "died", "covariates": [["x1"], ["x2"]]}
    return Trajectories.from_wide(table, **{**roles, **options})


def changed(row, table=LONG, **cells):
    table = table.astype(dict.fromkeys(cells, object))
    table.loc[row, list(cells)] = list(cells.values())
    return table


def awaiting(table, data):
    return Trajectories.awaiting_decision(table, data.schema, data.better)


def endings(data):
    return [stage.ending.tolist() for stage in data.stages]


def open_stages(data):
    return (np.bincount(np.concatenate([stage.patients for stage in data.stages]))).tolist()


def assert_same(one, other):
    assert one.ids.tolist() == other.ids.tolist()
    for ours, theirs in zip(one.stages, other.stages, strict=True):
        for field in fields(Stage):
            np.testing.assert_array_equal(getattr(ours, field.name), getattr(theirs, field.name))


def test_a_long_table_solved_by_hand():
    data = long()
    first, second = data.stages
    assert data.ids.tolist() == ["b", "a", "c", "d"]
    assert [stage.arms for stage in data.schema.stages] == [("drug", "placebo"), ("drug", "rescue")]
    assert (first.arm.tolist(), second.arm.tolist()) == ([1, 0, 0, 1], [1, 0])
    assert endings(data) == [[MOVED_ON, EVENT, MOVED_ON, CENSORED], [EVENT, CENSORED]]
    assert (second.patients.tolist(), second.start.tolist(), second.length.tolist()) == (
        [0, 2],
        [1, 0],
        [4, 5],
    )
    assert data.schema.stages[1].repeated == ("age",)
    np.testing.assert_array_equal(data.features(1).values, [[60, 0.3, 1, 0.2, 1], [70, 0.5, 0, np.nan, 0]])
    assert data.summary().to_numpy().tolist() == [
        [1, "drug", 2, 1, 1, 0],
        [1, "placebo", 2, 1, 0, 1],
        [2, "drug", 1, 0, 0, 1],
        [2, "rescue", 1, 0, 1, 0],
    ]
    assert repr(data) == "<Trajectories: 4 patients, 2 stages, 2 events, 2 censored; longer is better>"


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (changed(0, stage=1), {}, "repeats a patient at stage 1 in rows 1 .*, 3 "),
        (LONG.drop(index=2), {}, "at stage 2 who have no row for stage 1 in row 1"),
        (changed(2, event=1), {}, "later stage, in row 3"),
        (changed(1, event=None), {}, "how the last stage ended in row 2"),
        (changed(1, arm=None), {}, "no arm in row 2.*drop_unassigned"),
        (changed(1, id=None), {}, "no id in row 2"),
        (changed(1, time=None), {}, "'time' has no value in row 2"),
        (changed(1, time=-1), {}, "negative"),
        (changed(1, time=np.inf), {}, "infinite"),
        (changed(1, time=1e308), {}, "too large"),
        (LONG[:0], {}, "no rows"),
        (LONG, {"stage": None}, "name the stage column"),
        (LONG, {"id": None}, "name the id column"),
        (LONG, {"covariates": ["time"]}, "cannot be a covariate"),
        (LONG, {"covariates": [["age"]] * 3}, "3 lists, but there are 2 stages"),
        (LONG, {"categorical": ["arm"]}, "not a covariate"),
        (LONG, {"event": "time"}, "both time and event"),
        (LONG, {"event": None}, "the time and the event"),
        (LONG, {"better": "higher"}, "better must be"),
        (LONG.assign(p=0.0), {"propensity": "p"}, "impossible propensities"),
        (LONG.assign(may="drug|rescue"), {"open_arms": "may"}, "leaves out the arm that was given in rows 3"),
        (LONG.assign(may="drug|plcebo"), {"open_arms": "may"}, "arms that nobody was given"),
        (LONG.assign(close=4.5), {"follow_up": "close"}, "shorter than"),
    ],
)
def test_a_faulty_long_table_is_refused_by_its_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        long(table, **options)


@pytest.mark.parametrize(
    "labels", [(9, 10), ("Line 9", "line 10"), ("fourth", "fifth"), ("IV", "ix"), ("salvage", "maintenance")]
)
def test_stages_are_ordered_by_their_counts_or_sizes_and_not_by_the_alphabet(labels):
    data = long(LONG.assign(stage=[labels[stage - 1] for stage in LONG["stage"]]))
    assert tuple(stage.label for stage in data.schema.stages) == labels


def test_stages_whose_order_cannot_be_told_need_to_be_listed():
    both = LONG[LONG["id"].isin(["b", "c"])]
    named = both.assign(stage=both["stage"].map({1: "start", 2: "follow-on"}))
    with pytest.raises(InputError, match="stage_order"):
        long(named)
    assert_same(long(named, stage_order=["start", "follow-on"]), long(both))
    ordered = named.astype({"stage": pd.CategoricalDtype(["start", "follow-on"], ordered=True)})
    assert_same(long(ordered), long(both))


def test_a_covariate_always_empty_at_a_stage_is_left_out_of_it():
    data = long(changed([0, 4], age=None))
    assert [column.name for column in data.schema.stages[1].covariates] == ["marker"]
    assert "stage 2" in data.notes[0]


def test_a_category_seen_only_at_the_first_stage_is_known_at_the_second():
    data = long(categorical=["age"])
    assert data.schema.stages[1].covariates[0].levels == (50, 60, 70, 80)


def test_an_arm_called_na_is_an_arm_where_a_choice_needs_it(tmp_path):
    path = tmp_path / "trial.csv"
    path.write_text("arm,time,event\nNA,1,1\ninterferon,2,0\n")
    assert long(path, id=None, stage=None, covariates=[]).schema.stages[0].arms == ("interferon", "NA")


def test_dropping_the_unassigned_reports_them_and_censors_those_with_a_first_arm():
    with pytest.warns(SojournWarning, match=r"Censored 1 patients .*\(b\)"):
        data = long(changed([0, 1], arm=None), drop_unassigned=True)
    assert data.ids.tolist() == ["b", "c", "d"]
    assert endings(data) == [[CENSORED, MOVED_ON, CENSORED], [CENSORED]]
    assert "Dropped 1 of 4 patients" in repr(data)


def test_a_last_row_with_the_code_of_moving_on_is_censored_with_a_warning():
    table = LONG.assign(event=["died", "next", "next", "next", "lost", "lost"])
    with pytest.warns(SojournWarning, match="row 2"):
        data = long(table, event_value="died", no_event_values=["lost", "next"])
    assert data.stages[0].ending[1] == CENSORED


def test_optional_columns_follow_their_patients_through_take():
    table = LONG.assign(p=[0.1, 0.2, 0.3, 0.4, 0.5, 1], entered="1970-01-03", close=[9, 6, 9, 7, 7, 8])
    data = long(table, propensity="p", entry="entered", follow_up="close").take(np.array([2, 1, 2]))
    assert [stage.propensity.tolist() for stage in data.stages] == [[0.4, 0.2, 0.4], [0.5, 0.5]]
    assert (data.entry.tolist(), data.follow_up.tolist()) == ([2, 2, 2], [7, 6, 7])


def test_rewards_take_the_place_of_times_in_both_layouts():
    data = long(LONG.assign(gain=-LONG["time"]), time=None, event=None, reward="gain")
    assert data.stages[1].reward.tolist() == [-4, -5]
    assert endings(data) == [[MOVED_ON, EVENT, MOVED_ON, EVENT], [EVENT, EVENT]]
    assert awaiting(LONG, data).features(1).columns == data.features(1).columns
    total = wide(changed(2, WIDE, a2=None), times=None, events=None, reward="t1")
    assert [stage.reward.tolist() for stage in total.stages] == [[0, 0, 3], [1, 2]]


@pytest.mark.parametrize("table", [WIDE, changed([1, 2], WIDE, a2=None, t2=0)])
def test_a_wide_stage_without_a_time_or_padded_with_zero_was_not_entered(table):
    assert endings(wide(table)) == [[MOVED_ON, EVENT, CENSORED], [EVENT]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (changed(0, WIDE, t1=None), {}, "'t2' is filled in although 't1'"),
        (changed(1, WIDE, t1=None), {}, "'t1' has no value in row 2"),
        (changed(0, WIDE, a2=None), {}, "'a2' has no arm in row 1"),
        (changed(0, WIDE, t2=None), {}, "Nobody entered"),
        (WIDE.assign(d1=0), {"events": ["d1", "died"]}, "without a time in 't2', in row 2"),
        (WIDE.assign(id=[1, 2, 1]), {"id": "id"}, "repeats a patient"),
        (WIDE, {"times": ["t1"]}, "one time column for each of the 2 stages"),
        (WIDE, {"times": ["t1", "t1"]}, "its own time column"),
    ],
)
def test_a_faulty_wide_table_is_refused_by_its_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        wide(table, **options)


def test_each_new_patients_last_row_is_the_open_decision():
    data = long()
    new = awaiting(LONG, data)
    assert endings(new) == [[MOVED_ON, OPEN, MOVED_ON, OPEN], [OPEN, OPEN]]
    np.testing.assert_array_equal(new.features(1).values, data.features(1).values)
    assert_same(awaiting(changed([0, 1, 4, 5], arm=None, time=None).drop(columns="event"), data), new)
    for position, patient in enumerate(new.ids):
        assert_same(awaiting(LONG[LONG["id"] == patient], data), new.take(np.array([position])))


def test_first_decisions_need_only_their_covariates():
    new = awaiting(LONG[["age", "marker"]], long())
    assert (new.ids.tolist(), open_stages(new)) == ([1, 2, 3, 4, 5, 6], [1] * 6)


def test_a_covariate_that_never_changed_need_not_be_typed_again():
    assert awaiting(changed(0, age=None), long()).stages[1].covariates[:, 0].tolist() == [60, 70]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (changed(2, arm="rescue"), r"row 3 \('rescue'\). Use one of: drug, placebo"),
        (changed(2, time=None), "'time' has no value in row 3"),
        (changed(2, event=1), "later stage"),
        (changed(0, stage=3), "Use one of: 1, 2"),
        (LONG[:1], "no row for stage 1"),
        (LONG.drop(columns="id"), "no column 'id'"),
        (LONG.drop(columns=["id", "stage"]), "names no stages"),
        (LONG.drop(columns="age"), "no column 'age'"),
    ],
)
def test_an_incomplete_history_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        awaiting(table, long())


@pytest.mark.parametrize("cell", ["placebo", "Placebo | rescue", "rescue,placebo", ["placebo"]])
def test_open_arms_are_honoured_and_then_required(cell):
    data = long(LONG.assign(may=None), open_arms="may")
    new = pd.DataFrame({"age": [1, 2], "marker": 0.5, "may": [cell, None]})
    expected = [[False, True], [True, True]]
    assert awaiting(new, data).stages[0].open_arms.tolist() == expected
    assert awaiting(new.rename(columns={"may": "open_arms"}), long()).stages[0].open_arms.tolist() == expected
    with pytest.raises(InputError, match="no column 'may'"):
        awaiting(new.drop(columns="may"), data)
    with pytest.raises(InputError, match="no arm of the stage open in row 1"):
        awaiting(new.assign(may=[[], ["drug"]]), data)


def test_a_wide_decision_follows_the_last_stage_completed():
    data = wide()
    assert open_stages(awaiting(WIDE, data)) == [2, 1, 2]
    assert open_stages(awaiting(WIDE[["x1"]], data)) == [1, 1, 1]
    assert open_stages(awaiting(changed(1, WIDE[["x1", "a1", "t1", "x2"]], t1=None), data)) == [2, 1, 2]


def test_events_that_only_say_not_censored_do_not_end_a_new_patients_path():
    table = WIDE.assign(d1=[1, 1, 0], d2=[0, None, None])
    data = wide(table, events=["d1", "d2"])
    assert endings(data) == [[MOVED_ON, EVENT, CENSORED], [CENSORED]]
    assert open_stages(awaiting(table[["x1", "a1", "t1", "d1", "x2"]], data)) == [2, 2, 2]


def test_an_absent_column_is_not_mistaken_for_one_in_another_case():
    table = WIDE.rename(columns={"x1": "T1"})
    assert open_stages(awaiting(table[["T1"]], wide(table, covariates=[["T1"], ["x2"]]))) == [1, 1, 1]


def test_recoding_gives_a_subset_the_codes_of_the_whole():
    whole = long(categorical=["age"])
    for options in ({"categorical": ["age"]}, {}):
        part = long(LONG[LONG["id"].isin(["b", "d"])], **options).recoded(whole.schema)
        assert_same(part, whole.take(np.array([0, 3])))
    with pytest.raises(InputError, match="include drug, which the regime has never seen"):
        whole.recoded(long(LONG[LONG["id"] == "b"]).schema)
    with pytest.raises(InputError, match="needs the covariate 'marker'"):
        long(covariates=["age"]).recoded(whole.schema)


STEP = st.tuples(st.sampled_from("ABC"), st.integers(0, 9), st.integers(-3, 3))
PATHS = st.lists(st.tuples(st.lists(STEP, min_size=1, max_size=4), st.booleans()), min_size=1, max_size=6)


@given(PATHS, st.randoms(use_true_random=False))
def test_both_layouts_in_any_order_give_back_the_paths(paths, random):
    rows = [
        (patient, stage, *step, died and stage == len(steps))
        for patient, (steps, died) in enumerate(paths)
        for stage, step in enumerate(steps, 1)
    ]
    random.shuffle(rows)
    table = pd.DataFrame(rows, columns=["id", "stage", "arm", "time", "x", "event"])
    data = long(table, covariates=["x"])
    data = data.take(np.argsort(data.ids))
    for at, (stage, schema) in enumerate(zip(data.stages, data.schema.stages, strict=True)):
        read = zip(stage.arm, stage.length, stage.covariates[:, 0], stage.start, stage.ending, strict=True)
        assert [(schema.arms[arm], *rest) for arm, *rest in read] == [
            (*steps[at], sum(step[1] for step in steps[:at]), MOVED_ON if steps[at + 1 :] else int(died))
            for steps, died in paths
            if len(steps) > at
        ]
    spread = table.pivot(index="id", columns="stage")
    spread.columns = [f"{name}{stage}" for name, stage in spread.columns]
    numbers = range(1, len(data.stages) + 1)
    roles = {f"{role}s": [f"{role}{stage}" for stage in numbers] for role in ("arm", "time", "event")}
    assert_same(wide(spread, id="id", covariates=[[f"x{stage}"] for stage in numbers], **roles), data)


def test_flags_describe_either_layout(tmp_path, capsys):
    path = tmp_path / "trial.csv"
    LONG.to_csv(path, index=False)
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    assert_same(DataOptions(covariates="age, marker", **roles).read(path), long())
    with pytest.raises(InputError, match="one layout"):
        DataOptions(covariates="age", times="time", **roles).read(path)
    WIDE.to_csv(path, index=False)
    data = DataOptions(covariates="x1;x2", arms="a1,a2", times="t1,t2", events="died").read(path)
    assert_same(data, wide())
    print_reading(data)
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("Read 3 patients", "moved on", "not entered by 2 patients"))


def test_real_trials_account_for_every_patient(shared):
    calgb = long(
        shared / "data/calgb8923_long.csv",
        arm="treatment",
        time="duration",
        event="outcome",
        event_value="event",
        no_event_values=["censored", "next_stage"],
        covariates=["age", "sex", "wbc"],
    )
    assert ([len(stage) for stage in calgb.stages], calgb.summary()["events"].sum()) == ([388, 169], 329)
    codes = {"event": "status", "event_value": 2, "no_event_values": [0, 1]}
    pbc = long(
        shared / "data/pbc.csv", stage=None, arm="trt", covariates=["stage"], drop_unassigned=True, **codes
    )
    assert (len(pbc), pbc.schema.stages[0].arms) == (312, (1, 2))
    two = wide(shared / "data/twostage_sim.csv", events="delta", covariates=[["X11"], ["X21"]])
    assert ([len(stage) for stage in two.stages], two.summary()["events"].sum()) == ([1000, 809], 702)


def test_a_covariate_that_no_new_patient_has_is_noted():
    table = pd.DataFrame({"arm": [0, 1], "time": [1, 2], "event": [1, 0], "age": [50, 60], "bmi": [20, 30]})
    data = Trajectories.from_long(table, arm="arm", time="time", event="event", covariates=["age", "bmi"])
    new = pd.DataFrame({"age": [55, None], "bmi": [None, None]})
    notes = Trajectories.awaiting_decision(new, data.schema, "longer").notes
    assert notes == ("At stage 1 no patient has a value of 'bmi'; read as missing.",)


def test_a_log_is_adaptive_only_if_it_says_so():
    table = pd.DataFrame(
        {"arm": list("aabb"), "time": 1, "event": 1, "p": [0.5, 0.7, 0.5, 0.3], "at": range(4)}
    )
    roles = {
        "arm": "arm",
        "time": "time",
        "event": "event",
        "covariates": [],
        "propensity": "p",
        "entry": "at",
    }
    table["close"] = 9

    def is_adaptive(table, **options):
        return Trajectories.from_long(table, **roles, **options).adaptive

    assert is_adaptive(table.assign(adaptive=True), follow_up="close")
    assert is_adaptive(table, follow_up="close", adaptive=True)
    assert not is_adaptive(table, follow_up="close", adaptive=False)
    assert not is_adaptive(table.assign(p=0.5), follow_up="close")
    for options in ({"follow_up": "close"}, {"adaptive": True}):
        with pytest.raises(InputError, match="adaptive"):
            is_adaptive(table, **options)


def test_a_wide_covariate_that_only_later_stages_have_cannot_be_read_at_the_first():
    moved = np.arange(80) % 2 == 0
    table = pd.DataFrame({"a1": np.resize(list("aab"), 80), "t1": np.arange(80.0) + 1, "died": 1})
    table = table.assign(
        a2="c", t2=np.where(moved, 1, np.nan), response=np.where(moved, table["t1"] % 3, np.nan)
    )
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": "died"}
    with pytest.raises(ValueError, match="'response' is filled in only for patients who entered stage 2"):
        Trajectories.from_wide(table, covariates=["response"], **roles)
    assert len(Trajectories.from_wide(table, covariates=[[], ["response"]], **roles)) == 80
    table.loc[5:, "response"] = np.nan  # so few values could lie there by chance
    assert len(Trajectories.from_wide(table, covariates=["response"], **roles)) == 80


def test_taking_a_few_of_many_patients_keeps_their_own_stages():
    table = pd.DataFrame({"id": [*range(100), 7, 50], "stage": [1] * 100 + [2, 2], "x": range(102)})
    table = table.assign(arm="a", time=1, event=0)
    data = Trajectories.from_long(table, covariates=["x"], **{name: name for name in table.columns.drop("x")})
    second = data.take(np.array([99, 50, 3, 7])).stages[1]
    assert (second.patients.tolist(), second.covariates.ravel().tolist()) == ([1, 3], [101, 100])
