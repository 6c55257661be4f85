"""The tree's SQL, run in real databases and held to the tree's own `recommend`."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import sqlalchemy as sa

import sojourn as sj
from sojourn.data.questions import MISSING, Question
from sojourn.regimes.explanation.tree_search import Fork, Leaf
from tests.experiments.conftest import postgres  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
ROLES = {"arm": "arm", "time": "time", "event": "event"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, types=None):
        frame.to_sql("patients", self.connection, index=False, if_exists="replace", dtype=types)

    def run(self, text):
        with closing(self.connection.connection.cursor()) as cursor:
            cursor.execute(text)
            return pd.DataFrame(
                cursor.fetchall(), columns=[each[0] for each in cursor.description], dtype=object
            )

    def expression(self, tree, frame, types=None, **options):
        self.load(frame.assign(place=range(len(frame))), types)
        arm = sj.tree_sql(tree, dialect=self.dialect, **options)
        return self.run(f"SELECT {arm} AS advice FROM patients ORDER BY place")["advice"].tolist()

    def query(self, tree, frame, id="id", **options):
        self.load(frame)
        found = self.run(sj.tree_sql(tree, dialect=self.dialect, table="patients", **options))
        return {tuple(row[:2]): row[2] for row in found[[id, "recommended_stage", "recommended_arm"]].values}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database(request):
    url = "sqlite://"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database().replace("://", "+psycopg://", 1)
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield Database(request.param, connection)
    engine.dispose()


def recommended(tree, *tables):
    advice = pd.concat([tree.recommend(table) for table in tables])
    return {(row.id, row.stage): row.arm for row in advice.itertuples()}


def one_by_one(tree, frame):
    """Return each row's arm, or None where `recommend` refuses it."""
    arms = []
    for row in range(len(frame)):
        try:
            arms.append(tree.recommend(frame.iloc[[row]])["arm"].item())
        except sj.InputError:
            arms.append(None)
    return arms


def planted(data, *roots):
    """Return a tree with these very roots, in which a question names its column."""
    tree = sj.RegimeTree(sj.FixedRegime([stage.arms[0] for stage in data.schema.stages])).fit(data)

    def build(node, names, n_arms):
        if isinstance(node, int):
            return Leaf((node,), tuple(arm for arm in reversed(range(n_arms)) if arm != node), 0.5)
        (name, *asked), yes, no = node
        return Fork(Question(names.index(name), *asked), build(yes, names, n_arms), build(no, names, n_arms))

    tree.roots_ = tuple(
        build(root, [column.name for column in columns], len(stage.arms))
        for root, columns, stage in zip(roots, tree.columns_, data.schema.stages, strict=True)
    )
    return tree


def small_trial(arms=("A", "B", "C"), **covariates):
    n = 60
    columns = {name: np.resize(np.array(values, object), n).tolist() for name, values in covariates.items()}
    return pd.DataFrame(
        {"arm": np.repeat(arms, n // len(arms)), "time": np.arange(n) + 1, "event": 1} | columns
    )


def one_stage(root, arms=("A", "B", "C"), categorical=(), **covariates):
    table = small_trial(arms, **covariates)
    data = sj.Trajectories.from_long(table, **ROLES, covariates=list(covariates), categorical=categorical)
    return planted(data, root)


REAL = {
    "actg175": (
        {"id": "pidnum", "arm": "arms", "time": "days", "event": "cens", "event_value": 1},
        ["age", "wtkg", "karnof", "cd40", "cd80", "strat", "hemo", "homo", "race", "gender", "symptom"],
        ["strat"],
        1000,
    ),
    "calgb8923_long": (
        {"id": "id", "stage": "stage", "arm": "treatment", "time": "duration", "event": "outcome"}
        | {"event_value": "event", "no_event_values": ["censored", "next_stage"]},
        ["age", "sex", "race", "wbc"],
        ["race"],
        48,
    ),
    "pbc": (
        {"id": "id", "arm": "trt", "time": "time", "event": "status", "event_value": 2}
        | {"no_event_values": [0, 1], "drop_unassigned": True},
        ["age", "sex", "ascites", "edema", "bili", "chol", "albumin", "copper", "trig", "platelet"],
        ["edema"],
        3000,
    ),
}


@pytest.mark.parametrize("trial", REAL)
def test_every_row_of_a_real_trial_gets_the_trees_arm(database, shared, trial):
    roles, covariates, categorical, horizon = REAL[trial]
    table = pd.read_csv(shared / "data" / f"{trial}.csv")
    data = sj.Trajectories.from_long(table, **roles, covariates=covariates, categorical=categorical)
    # Q-learning is not shrunk towards one arm, so its trees ask many questions.
    tree = sj.RegimeTree(sj.CensoredQLearning(sj.RestrictedMean(horizon)), 4, random_state=0).fit(data)
    assert all(isinstance(root, Fork) for root in tree.roots_)
    emptied = table.copy()
    emptied[covariates] = table[covariates].mask(
        np.random.default_rng(0).random(table[covariates].shape) < 0.2
    )
    for patients in (table, emptied):
        first = patients[patients["stage"] == 1] if "stage" in roles else patients
        expected = recommended(tree, first, patients)
        assert len(expected) == len(table)
        assert database.query(tree, patients, roles["id"]) == expected
        assert database.expression(tree, first, stage=1) == tree.recommend(first)["arm"].tolist()


@pytest.mark.parametrize("kind", [sa.Double, sa.REAL, sa.Numeric(8, 3), sa.Text])
def test_a_value_on_the_cut_falls_on_the_same_side_in_any_type(database, kind):
    tree = one_stage((("x", "at most", 0.1), 0, (("x", "above", 9.5), 1, 2)), x=[0.0, 1.5, 20.0])
    values = [0.1, 0.101, 9.5, 10.0, -3.0, None]
    patients = pd.DataFrame({"x": [value and str(value) for value in values] if kind is sa.Text else values})
    assert database.expression(tree, patients, {"x": kind}) == list("ACCBAC")


def test_a_cut_keeps_all_its_digits(database):
    cut = 0.1 + 0.2
    tree = one_stage((("x", "at most", cut), 0, 1), x=[0.0, 1.5])
    assert database.expression(tree, pd.DataFrame({"x": [0.3, cut, np.nextafter(cut, 1)]})) == list("AAB")
    assert "0.30000000000000004" in str(tree)


def test_text_among_numbers_is_missing_or_gets_no_arm(database):
    tree = one_stage((("x", "above", 0.5), 0, (("x", "among", 0, (MISSING,)), 1, 2)), x=[0.0, 1.5])
    patients = pd.DataFrame(
        {"x": ["", "NA", "NaN", ".", " 7 ", "1e-3", "true", "False", "<5", "7 mg", "inf"]}
    )
    assert database.expression(tree, patients) == one_by_one(tree, patients) == [*"BBBBACAC", *[None] * 3]
    assert database.expression(tree, pd.DataFrame({"x": [True, False]})) == ["A", "C"]


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (["liver", "lung"], ["liver", " Lung ", "", None, "brain", "liver lung"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa", "aA"]),
        (["NA", "EU"], ["NA", "EU", None, "US"]),
        ([1, 2, 10], [1.0, 2.0, 10.0, None, 100.0, 1.5]),
        ([1, 2, 10], ["1", "2.00", "10", "01", "true"]),
        ([0.5, 1.0, 2.25], ["0.50", "1", "2.25", "5"]),
        (["001", "002"], ["001", "002", "1"]),
        ([False, True], [True, False]),
        ([False, True], [0, 1, 2]),
    ],
)
def test_categories_are_known_as_recommend_knows_them(database, levels, cells):
    root = (("x", "among", 0, (0,)), 0, (("x", "among", 0, (MISSING, 1)), 1, 2))
    tree, patients = one_stage(root, categorical=["x"], x=levels), pd.DataFrame({"x": cells})
    expected = one_by_one(tree, patients)
    assert {"A", "B"} <= set(expected)
    assert database.expression(tree, patients) == expected


def test_an_unseen_level_gets_no_arm_even_where_the_tree_does_not_ask(database):
    tree = one_stage((("x", "above", 0.5), 0, 1), x=[0.0, 1.5], site=["liver", "lung"])
    patients = pd.DataFrame({"x": [1, 1], "site": ["lung", "brain"]})
    assert database.expression(tree, patients) == ["A", None]
    assert database.expression(tree, patients[["x"]], columns={"site": None}) == ["A", "A"]


def test_an_absent_column_is_an_error_and_not_text():
    tree = one_stage((("x", "above", 0.5), 0, 1), x=[0.0, 1.5])
    with (
        closing(sqlite3.connect(":memory:")) as connection,
        pytest.raises(sqlite3.Error, match="no such column"),
    ):
        connection.execute(f"SELECT {sj.tree_sql(tree, dialect='sqlite')} FROM (SELECT 1 AS y)")


def test_value_labels_answer_to_their_codes_after_saving(database, tmp_path):
    table = small_trial((1, 2, 3), site=[1, 2, 9], age=[30, 41, 55, 62, 999])
    labels = {"arm": {1: "A", 2: "B", 3: "C"}, "site": {1: "liver", 2: "lung"}}
    pyreadstat.write_sav(
        table, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"age": [999], "site": [9]}
    )
    data = sj.Trajectories.from_long(tmp_path / "t.sav", **ROLES, covariates=["site", "age"])
    planted(data, (("site", "among", 0, (1,)), 0, (("age", "above", 50), 1, 2))).save(tmp_path / "tree")
    tree = sj.load(tmp_path / "tree")
    patients = pd.DataFrame({"site": ["2", "lung", "1", "liver", "9", "3"], "age": [1, 1, 60, 999, 60, 60]})
    assert database.expression(tree, patients) == one_by_one(tree, patients) == [*"AABCB", None]


def test_users_text_stays_text(database):
    name, level, arms = (
        'it\'s "a" `b`; -- \\',
        "x'); DROP TABLE patients; --\n50% \\ :é",
        ("o'ne\\", "t%(w)s"),
    )
    tree = one_stage(((name, "among", 0, (1,)), 0, 1), arms, **{name: ["a", level]})
    assert database.expression(tree, pd.DataFrame({name: [level, "a"]})) == list(arms)


@pytest.mark.parametrize(
    ("arms", "cells"),
    [
        (("A", "AB", "C"), ["A|C", "C|AB", "ab; c", "AB,A", "C C", "", None, "NA", "A|D", "|", "B"]),
        (("low dose", "high dose", "none"), ["none", "none | low dose", "high dose, none", "low", None]),
        ((0, 1, 10), ["0|1", "10|1", "1.0", "0,1", "2", None]),
        ((0, 1, 10), [0.0, 1.0, 10.0, None]),
        (tuple(range(20)), ["0|19", "7|12|7", "20", "1|1x"]),
        ((False, True), ["True", "false|true", "0", None]),
        ((0.1, 2.5), ["0.1", "2.5|0.1", None]),
    ],
)
def test_only_an_open_arm_is_given(database, arms, cells):
    tree = one_stage((("x", "above", 0.5), 0, 1), arms, x=[0.0, 1.5])
    patients = pd.DataFrame({"open_arms": cells * 2, "x": np.repeat([0, 1], len(cells))})
    assert database.expression(tree, patients, open_arms="open_arms") == one_by_one(tree, patients)


def test_a_list_of_whole_numbered_arms_is_no_decimal(database):
    tree = one_stage((("x", "above", 0.5), 0, 1), (0, 1), x=[0.0, 1.5])
    patients = pd.DataFrame({"open": ["1,0", "0,1"], "x": 1})
    assert database.expression(tree, patients, open_arms="open") == [0, 0]


def three_stages():
    rng, n = np.random.default_rng(0), 80
    table = pd.DataFrame({"id": np.repeat(range(n), 3), "stage": [1, 2, 3] * n, "event": [0, 0, 1] * n})
    table["arm"], table["time"] = rng.choice(["A", "B", "C"], 3 * n), rng.integers(1, 4, 3 * n) / 10
    table["open"] = table["arm"] + rng.choice(["|A", "|B|C", "|A|B|C"], 3 * n)
    return table.assign(marker=rng.normal(size=3 * n), sex=np.repeat(rng.choice(["f", "m"], n), 3))


def later_roots(marker):
    earlier_arm = (("arm at stage 1", "among", 0, (0,)), 0, (("sex", "among", 0, (1,)), 1, 2))
    lengths = (("length of stage 2", "at most", 0.1), 1, ((marker, "above", 0), 2, 0))
    return 1, (("time elapsed", "above", 0.2), 2, earlier_arm), (("time elapsed", "at most", 0.3), 0, lengths)


def test_a_query_derives_the_history_from_a_long_table(database):
    table = three_stages()
    data = sj.Trajectories.from_long(
        table, id="id", stage="stage", **ROLES, open_arms="open", covariates=["marker", "sex"]
    )
    tree = planted(data, *later_roots("marker at stage 1"))
    table["sex"] = table["sex"].where(table["stage"] == 1)
    expected = recommended(tree, *(table[table["stage"] <= last] for last in (1, 2, 3)))
    assert database.query(tree, table.rename(columns={"time": "t"}), columns={"time": "t"}) == expected
    table.loc[0, "arm"], table.loc[3, "time"], table.loc[6, "time"] = "D", np.nan, -1
    found = database.query(tree, table.drop(index=9), stage=3)
    assert [id for (id, _), arm in sorted(found.items()) if arm is None] == [0, 1, 2, 3]


def test_a_query_derives_the_history_from_a_wide_table(database):
    wide = three_stages().pivot(index=["id", "sex"], columns="stage")
    wide = wide.set_axis([f"{name}{stage}" for name, stage in wide.columns], axis=1).reset_index()
    arms, times = ["arm1", "arm2", "arm3"], ["time1", "time2", "time3"]
    covariates = [["sex", f"marker{stage}"] for stage in (1, 2, 3)]
    data = sj.Trajectories.from_wide(
        wide, id="id", arms=arms, times=times, events="event3", covariates=covariates
    )
    tree = planted(data, *later_roots("marker1 at stage 1"))
    waiting = [wide.drop(columns=[*arms[stage:], *times[stage:], "event3"]) for stage in range(3)]
    assert database.query(tree, wide) == recommended(tree, *waiting)


def test_the_deepest_tree_at_many_stages_fits_the_parser(database):
    rng, n, n_stages = np.random.default_rng(0), 20, 10
    table = pd.DataFrame({"id": np.repeat(range(n), n_stages), "stage": [*range(1, n_stages + 1)] * n})
    table = table.assign(arm=rng.integers(2, size=len(table)), time=rng.random(len(table)), event=0, open="")
    table = table.assign(site=table["id"] % 3, event=(table["stage"] == n_stages) * 1)
    data = sj.Trajectories.from_long(
        table, id="id", stage="stage", **ROLES, open_arms="open", covariates=["site"], categorical=["site"]
    )
    root = (("site", "among", 0, (1,)), 0, 1)
    for cut in (4, 5, 6):
        root = (("time elapsed", "above", cut), cut % 2, root)
    tree = planted(data, *[0] * (n_stages - 1), root)
    assert recommended(tree, table).items() <= database.query(tree, table).items()


def test_an_expression_reads_a_prepared_history(database):
    data = sj.Trajectories.from_long(
        three_stages(), id="id", stage="stage", **ROLES, covariates=["marker", "sex"]
    )
    tree = planted(data, *later_roots("marker at stage 1"))
    listed = sj.tree_columns(tree).query("stage == 2")["column"].tolist()
    assert listed == ["sex", "time elapsed", "arm at stage 1"]
    rows = [("f", 0.3, "A"), ("f", 0.2, "A"), ("m", 0.1, "B"), ("m", None, "B"), ("m", 0.1, None)]
    patients = pd.DataFrame(rows, columns=["sex", "months", "arm at stage 1"])
    found = database.expression(tree, patients, stage=2, columns={"time elapsed": "months"})
    assert found == [*"CAB", None, None]


def test_a_patient_who_has_started_keeps_the_treatment(database):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"time": 9.0, "event": 1, "x": rng.normal(size=90), "at": [0.5, 1.5, np.nan] * 30})
    data = sj.Trajectories.from_long(
        table, time="time", event="event", covariates=["x"], treated_at="at", every=1, decisions=2
    )
    wait = data.schema.stages[1].arms.index("wait")
    tree = planted(data, 0, (("x", "above", 0), wait, 1 - wait))
    patients = pd.DataFrame({"x": [1, -1, 1], "time": 1.0, "at": [np.nan, np.nan, 0.5]})
    prepared = patients.assign(**{"treatment started": [None, "wait", "start"]})
    assert (
        database.expression(tree, prepared, stage=2)
        == one_by_one(tree, patients)
        == ["wait", "start", "start"]
    )
    with pytest.raises(sj.InputError, match="cannot derive"):
        sj.tree_sql(tree, table="patients")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": 2}, "no stage 2"),
        ({"dialect": "oracle"}, "dialect must be"),
        ({"columns": {"y": "x"}}, "columns names 'y'"),
        ({"columns": {"x": None}}, "needs 'x'"),
        ({"columns": {"z": "X"}, "dialect": "sqlite"}, "cannot tell 'X' from 'x'"),
        ({"columns": {"x": "n" * 63 + "1", "z": "n" * 63 + "2"}}, "cannot tell"),
    ],
)
def test_what_cannot_be_written_is_refused(options, message):
    tree = one_stage((("x", "above", 0.5), 0, 1), x=[0.0, 1.5], z=[1, 2])
    with pytest.raises(sj.InputError, match=message):
        sj.tree_sql(tree, **options)
