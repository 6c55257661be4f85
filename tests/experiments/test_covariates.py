import numpy as np
import pandas as pd
import pytest

from sojourn import Experiment, InputError
from tests.experiments.test_experiment import create


def logged(experiment):
    return experiment.export()["x"].astype(object).fillna("missing").tolist()


@pytest.mark.parametrize("route", ["singly", "list", "frame", "file", "files"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["unknown", "41", "67.5"], ["missing", 41, 67.5]),
        (["not recorded", "Unknown", "41"], ["missing", "missing", 41]),
        (["41", "unknown", "7"], [41, "missing", 7]),
        (["none", "light", "heavy"], ["none", "light", "heavy"]),
        (["North", "south", "north"], ["North", "south", "North"]),
        ([True, False, True], [1, 0, 1]),
        (["41", "4l", "7"], "refused"),
        (["4l", "41", "7"], "refused"),
    ],
)
def test_every_route_reads_the_same_values(route, values, expected, tmp_path):
    experiment, table = create(covariates=["x"]), pd.DataFrame({"id": range(3), "x": values})
    people = [{"id": place, "at": 0, "covariates": {"x": value}} for place, value in enumerate(values)]

    def send(rows):
        rows.to_csv(tmp_path / "people.csv", index=False)
        experiment.assign_batch(tmp_path / "people.csv", at=0)

    enter = {
        "singly": lambda: [experiment.assign(**person) for person in people],
        "list": lambda: experiment.assign_many(people),
        "frame": lambda: experiment.assign_batch(table, at=0),
        "file": lambda: send(table),
        "files": lambda: [send(table[:size]) for size in (1, 2, 3, 3)],
    }[route]
    if expected == "refused":
        with pytest.raises(InputError, match="4l"):
            enter()
    else:
        enter()
        assert logged(experiment) == expected


def chances_after(first_value, database=":memory:"):
    """The kit is the quicker for the old, and the letter for the young."""
    experiment, random = create(database, covariates=["x"]), np.random.default_rng(0)
    experiment.assign("first", at=0, covariates={"x": first_value})
    people = pd.DataFrame({"id": range(400), "x": random.uniform(20, 80, 400)})
    suited = (experiment.assign_batch(people, at=0)["arm"] == "kit") == (people["x"] > 50)
    experiment.record_batch(people[["id"]].assign(at=random.exponential(np.where(suited, 1, 4))))
    return [
        experiment.assign(f"aged {age}", 50, covariates={"x": age}).probabilities["kit"] for age in (25, 75)
    ]


def test_a_first_value_of_unknown_decides_as_a_missing_one_does(database):
    young, old = chances_after("unknown", database)
    assert [young, old] == chances_after(None)
    assert young < 0.1 and old > 0.9
    assert Experiment.open(database).verify() == 403


def test_a_kind_can_be_declared_later_and_earlier_values_follow(database):
    experiment = create(database, covariates=["x"])
    for person, stage in enumerate([1, 2.0, None]):
        experiment.assign(person, at=0, covariates={"x": stage})
    with pytest.raises(InputError, match="holds numbers"):
        experiment.assign(3, at=0, covariates={"x": "3a"})
    assert experiment.declare_covariate("x", categorical=True)
    assert not experiment.declare_covariate("x", categorical=True)
    experiment.assign(3, at=0, covariates={"x": "3a"})
    assert logged(Experiment.open(database)) == ["1", "2", "missing", "3a"]
    experiment.declare_covariate("x", categorical=False)
    assert logged(experiment) == [1, 2, "missing", "missing"]
    assert experiment.verify() == 4


def test_a_column_of_a_categorical_type_holds_categories():
    experiment = create(covariates=["x"])
    experiment.assign_batch(pd.DataFrame({"id": [0, 2], "x": pd.Categorical([7, "unknown"])}), at=0)
    experiment.assign(1, at=0, covariates={"x": 8})
    assert logged(experiment) == ["7", "unknown", "8"]


def test_numbers_that_outnumber_the_first_words_are_refused_until_the_kind_is_declared():
    experiment = create(covariates=["x"])
    people = pd.DataFrame({"id": range(5), "x": ["<18", ">90", 41, 52, 63]})
    experiment.assign_batch(people[:4], at=0)
    with pytest.raises(InputError, match=r"'<18'.*declare_covariate"):
        experiment.assign_batch(people, at=0)
    experiment.declare_covariate("x", categorical=False)
    experiment.assign_batch(people, at=0)
    assert logged(experiment) == ["missing", "missing", 41, 52, 63]
