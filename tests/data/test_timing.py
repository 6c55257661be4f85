"""Stages from starts and stops, dated measurements, and decisions at a regular interval."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sojourn as sj
from sojourn.data.stages import Ending

CENSORED, EVENT, MOVED_ON, OPEN, COMPETING = Ending
ROWS = pd.DataFrame(
    [
        ("a", 40, 100, "drug", 1, 61),
        ("b", 0, 20, "none", 1, 50),
        ("a", 0, 40, "none", 0, 61),
        ("c", 0, 60, "none", 0, 70),
        ("d", 0, 75, "drug", 0, 45),
        ("e", 0, 90, "none", 0, 52),
    ],
    columns=["id", "start", "stop", "arm", "event", "age"],
)
LABS = pd.DataFrame(
    [
        ("a", 41, 9.0),
        ("a", -3, 1.0),
        ("a", 30, 2.0),
        ("a", 40, None),
        ("b", 1, 7.0),
        ("c", 0, 3.0),
        ("z", 0, 8),
    ],
    columns=["id", "day", "bili"],
)
ENROLLED = {"a": "2024-01-13", "b": "2024-02-20", "c": "2023-12-31", "d": "2024-03-15", "e": "2024-03-16"}
ENROLLED |= {"z": "2024-01-01"}


def read(table=ROWS, **options):
    roles = {name: name for name in ("id", "arm", "start", "stop", "event")}
    return sj.Trajectories.from_long(table, **roles | {"covariates": ["age"]} | options)


def with_labs(table=ROWS, labs=LABS, **options):
    return read(table, **{"measurements": labs, "measured_at": "day", "covariates": ["bili"]} | options)


def dated(table, form="%Y-%m-%d"):
    origin = pd.to_datetime(table["id"].map(ENROLLED))
    days = table.columns.intersection(["start", "stop", "day"])
    return table.assign(
        **{name: (origin + pd.to_timedelta(table[name], "D")).dt.strftime(form) for name in days}
    )


def by_stage(data, field):
    return [getattr(stage, field).tolist() for stage in data.stages]


def arms(data):
    return [
        [own.arms[code] for code in stage.arm]
        for stage, own in zip(data.stages, data.schema.stages, strict=True)
    ]


def awaiting(table, data, **options):
    return sj.Trajectories.awaiting_decision(table, data.schema, "longer", **options)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (ROWS, {}),
        (ROWS, {"start": None}),
        (ROWS.assign(start=ROWS.start + 45_000, stop=ROWS.stop + 45_000), {}),
        (dated(ROWS), {}),
        (dated(ROWS, "%d/%m/%Y"), {}),
        (dated(ROWS, "%Y%m%d").astype({"start": int, "stop": int}), {}),
    ],
)
def test_starts_and_stops_give_the_lengths(table, options):
    data = read(table, **options)
    assert by_stage(data, "length") == [[40, 20, 60, 75, 90], [60]]
    assert by_stage(data, "ending") == [[MOVED_ON, EVENT, CENSORED, CENSORED, CENSORED], [EVENT]]
    assert awaiting(table, data).stages[1].start.tolist() == [40]


@pytest.mark.parametrize(
    ("start", "stop"), [(["s1", "s2"], ["e1", "e2"]), (["s1", "s2"], "end"), ("s1", ["e1", "e2"])]
)
def test_the_wide_layout_takes_starts_and_stops(start, stop):
    wide = pd.DataFrame({"s1": [10, 5], "e1": [14, 7], "s2": [14, None], "e2": [20, None], "end": [20, 7]})
    wide = wide.assign(a1=[0, 1], a2=[1, None], died=1)
    data = sj.Trajectories.from_wide(
        wide, arms=["a1", "a2"], start=start, stop=stop, events="died", covariates=[]
    )
    assert by_stage(data, "length") == [[4, 2], [6]]
    new = awaiting(wide.assign(e1=[14, None], e2=None, end=None, died=0), data)
    assert (by_stage(new, "ending"), by_stage(new, "start")) == ([[MOVED_ON, OPEN], [OPEN]], [[0, 0], [4]])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (ROWS.replace({"start": {40: 41}}), {}, "'start' leaves a gap .* row 1"),
        (ROWS.replace({"start": {40: 39}}), {}, "'start' overlaps .* row 1"),
        (ROWS.replace({"stop": {100: 30}}), {}, "'stop' is before the start"),
        (ROWS.replace({"stop": {100: None}}), {}, "'stop' has no value"),
        (dated(ROWS).assign(stop=ROWS.stop), {}, "'stop' holds numbers, but 'start' holds dates"),
        (dated(ROWS), {"start": None}, "on which date follow-up began"),
        (ROWS, {"time": "stop", "stop": None}, "not both"),
    ],
)
def test_broken_records_are_refused_by_name(table, options, message):
    with pytest.raises(sj.InputError, match=message):
        read(table, **options)


@pytest.mark.parametrize("schedule", [False, True])
def test_a_cumulative_time_is_not_taken_for_a_length(schedule):
    first, second = np.random.default_rng(0).exponential(size=(2, 200))
    moved = first > 0.5
    first = np.minimum(first, 0.5) if schedule else first
    wide = pd.DataFrame({"t1": first, "t2": np.where(moved, second, np.nan), "a1": 0, "a2": 0, "e": 1})
    roles = {"arms": ["a1", "a2"], "events": "e", "covariates": []}
    lengths = sj.Trajectories.from_wide(wide, times=["t1", "t2"], **roles).stages[1].length
    sj.Trajectories.from_wide(wide.assign(t2=wide.t2 + 50), times=["t1", "t2"], **roles)  # merely long
    summed = wide.assign(t2=wide.t1 + wide.t2)
    with pytest.raises(sj.InputError, match="look cumulative"):
        sj.Trajectories.from_wide(summed, times=["t1", "t2"], **roles)
    sj.Trajectories.from_wide(summed, times=["t1", "t2"], times_are_lengths=True, **roles)
    assert sj.Trajectories.from_wide(summed, stop=["t1", "t2"], **roles).stages[1].length == pytest.approx(
        lengths
    )


@pytest.mark.parametrize("form", [lambda table: table, dated])
def test_a_decision_sees_the_latest_value_by_then(form):
    data = with_labs(form(ROWS), form(LABS))
    for each in (data, awaiting(form(ROWS), data, measurements=form(LABS))):
        assert_array_equal(each.stages[0].covariates[:, 0], [1, np.nan, 3, np.nan, np.nan])
        assert each.stages[1].covariates.tolist() == [[2]]


def test_a_later_measurement_changes_nothing_at_all():
    later = pd.DataFrame({"id": ["a", "c"], "day": [40.5, 0.1], "bili": ["haemolysed", 5]})
    data, other = with_labs(), with_labs(labs=pd.concat([later, LABS]))
    assert data.schema == other.schema
    assert_array_equal(data.features(0).values, other.features(0).values)


def test_a_value_in_the_patients_table_stands_until_it_is_measured():
    assert with_labs(ROWS.assign(bili=0.5)).stages[0].covariates[:, 0].tolist() == [1, 0.5, 3, 0.5, 0.5]


@pytest.mark.parametrize("twice", [False, True])
def test_a_table_of_visits_may_repeat_the_outcome_on_each_row(twice):
    visits = LABS.merge(ROWS[1:])
    data = with_labs(visits, visits if twice else None)
    for each in (data, awaiting(visits, data)):
        assert_array_equal(each.stages[0].covariates[:, 0], [1, np.nan, 3])
    visits.loc[0, "event"] = 1
    with pytest.raises(sj.InputError, match="'event' changes between the visits"):
        with_labs(visits, visits if twice else None)


@pytest.mark.parametrize(
    ("labs", "message"),
    [
        (LABS.replace({"day": {30: -3}}), "second, different value"),
        (LABS.replace({"day": {30: None}}), "'day' has no value"),
        (dated(LABS), "'day' holds dates, but 'start' holds numbers"),
        (LABS.assign(id=1), "No id of the measurements"),
        (LABS.replace({"id": {"c": "C"}}), "case or leading zeros"),
        (LABS.drop(columns="bili"), "none of the covariates"),
    ],
)
def test_doubtful_measurements_are_refused(labs, message):
    with pytest.raises(sj.InputError, match=message):
        with_labs(labs=labs)


def test_a_start_belongs_to_the_decision_before_it_and_then_stands():
    data = with_labs(every=30)
    assert arms(data) == [["none", "none", "none", "drug", "none"], ["drug", "none", "drug", "none"]]
    assert by_stage(data, "length") == [[30, 20, 30, 30, 30], [70, 30, 45, 60]]
    assert data.stages[1].open_arms.sum(axis=1).tolist() == [2, 2, 1, 2]
    assert data.stages[1].covariates[:2, 0].tolist() == [2, 3]
    again = sj.Trajectories.from_schema(ROWS, data.schema, "longer", measurements=LABS)
    assert (again.schema.stages, arms(again)) == (data.schema.stages, arms(data))


def test_a_column_of_treatment_dates_says_the_same_as_rows():
    table = ROWS.drop(index=2).assign(start=0, began=[40, None, None, 0, None])
    data = read(table, every=30, treated_at="began")
    assert arms(data) == arms(read(every=30))
    assert awaiting(table, data).stages[1].open_arms.sum(axis=1).tolist() == [1, 2, 1, 2]
    assert arms(read(table, every=30, treated_at="began", arm=None))[1] == ["start", "wait", "start", "wait"]
    many = pd.concat([table.assign(donor=table.began, ever=table.began.notna())] * 10)
    with pytest.raises(sj.InputError, match="from 'donor', 'ever', so a decision would see the future"):
        read(many, id=None, every=30, treated_at="began", covariates=["donor", "ever"])
    with pytest.raises(sj.InputError, match="disagrees with the arm"):
        read(table.assign(began=[None, None, None, 0, None]), every=30, treated_at="began")


def test_a_treatment_that_stops_again_is_refused():
    more = pd.DataFrame([("d", 75, 80, "none", 0, 45)], columns=ROWS.columns)
    with pytest.raises(sj.InputError, match="started once"):
        read(pd.concat([ROWS, more]), every=30)


@pytest.mark.filterwarnings("ignore:At stage")
def test_a_new_patient_waits_at_the_latest_decision_with_the_arms_still_open(tmp_path):
    data = read(every=20)  # nobody starts at the second decision
    sj.BestFixedRegime(sj.RestrictedMean(50, count="any")).fit(data.take(np.tile(np.arange(5), 9))).save(
        tmp_path / "r"
    )
    regime = sj.load(tmp_path / "r")
    assert (regime.schema_, regime.criterion.count) == (data.schema, "any")
    new = pd.DataFrame({"id": [1, 2, 3, 4], "start": 0, "stop": [None, 25, 40, 45], "age": 50})
    waiting = awaiting(new.assign(arm=[None, "none", "none", "drug"]), data)
    assert by_stage(waiting, "ending") == [[OPEN, *[MOVED_ON] * 3], [OPEN, MOVED_ON, MOVED_ON], [OPEN, OPEN]]
    assert waiting.stages[1].open_arms[0].tolist() == [False, True]
    assert waiting.stages[2].open_arms.tolist() == [[True, True], [True, False]]
    assert regime.recommend(new[["id", "age"]])["stage"].tolist() == [1] * 4
    with pytest.raises(sj.InputError, match="no column 'arm'"):
        regime.recommend(new)


@pytest.mark.parametrize("deadly", [0, 0.2])
def test_starting_within_the_interval_carries_no_immortal_time(deadly):
    """The sick die and start sooner, and starting kills a share at once: the arms differ by just that."""
    rng, n = np.random.default_rng(0), 60_000
    sick = rng.integers(2, size=n)
    death, began = rng.exponential(1 / (0.3 + 0.5 * sick)), rng.weibull(0.7, n) / (0.3 + 1.2 * sick)
    is_treated = began < death
    death = np.where(is_treated & (rng.random(n) < deadly), began, death)
    table = pd.DataFrame({"sick": sick, "time": death, "e": 1, "began": np.where(is_treated, began, np.nan)})
    options = {"time": "time", "event": "e", "treated_at": "began", "every": 1, "decisions": 1}
    stage = sj.Trajectories.from_long(table, covariates=["sick"], **options).stages[0]
    for level in (0, 1):
        waits, starts = ((stage.length > 1)[(sick == level) & (stage.arm == arm)].mean() for arm in (0, 1))
        untreated = np.exp(-0.3 - 0.5 * level)
        assert (waits, starts) == pytest.approx((untreated, untreated * (1 - deadly)), abs=0.015)


def test_those_who_die_waiting_are_shared_among_several_treatments():
    rng, n = np.random.default_rng(1), 40_000
    death, began = rng.exponential(size=(2, n))
    drug, is_treated = np.where(rng.random(n) < 0.75, "A", "B"), began < death
    table = pd.DataFrame({"a1": "none", "a2": np.where(is_treated, drug, None), "e": 1})
    table = table.assign(t1=np.minimum(death, began), t2=np.where(is_treated, death - began, np.nan))
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": "e", "covariates": []}
    data = sj.Trajectories.from_wide(table, every=1, decisions=2, **roles)
    assert data.schema.stages[0].arms == ("none", "A", "B")
    for stage in data.stages:
        lasting = [(stage.length[stage.arm == arm] >= 1).mean() for arm in range(3)]
        assert lasting == pytest.approx([np.exp(-1)] * 3, abs=0.02)
    assert len(awaiting(table[:50], data)) == 50
