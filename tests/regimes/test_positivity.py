import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.regimes.stage.positivity import Positivity
from sojourn.regimes.stage.risk_set import RiskSet


def patients(n=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(40, 90, n),
            "marker": np.where(rng.random(n) < 0.15, np.nan, rng.normal(size=n)),
            "site": rng.choice(["north", "south", "east", "west"], n),
            "arm": rng.choice(["A", "B"], n),
            "life": rng.exponential(5, n),
            "lost": rng.exponential(20, n),
        }
    )


def read(table):
    table = table.assign(time=table[["life", "lost"]].min(axis=1), event=table["life"] <= table["lost"])
    return sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=["age", "marker", "site"]
    )


def gaps(table):
    data = read(table)
    entrants = RiskSet.of(data, 0, 5)
    found = Positivity.fit(entrants)
    words = [gap.words(data.schema.stages[0], entrants.features.columns) for gap in found.gaps]
    return words, found.supported(entrants.features)


@pytest.mark.parametrize("n", [12, 40, 200, 2000])
def test_a_randomised_trial_has_no_gap(n):
    assert (
        sum(bool(gaps(patients(n, seed).assign(arm=np.resize(["A", "B"], n)))[0]) for seed in range(25)) == 0
    )


@pytest.mark.parametrize(
    ("query", "subgroup"),
    [
        ("age > 79", "age > 79"),
        ("site == 'east'", "site is east"),
        ("marker != marker", "marker is missing"),
        ("age <= 64 and site == 'west'", "site is west and age <= 64"),
    ],
)
def test_a_subgroup_that_never_had_an_arm_is_named(query, subgroup):
    table = patients(3000)
    barred = table.eval(query)
    words, supported = gaps(table.assign(arm=table["arm"].mask(barred, "A")))
    assert words == [f"none of the {barred.sum()} patients in whom {subgroup} received B"]
    assert supported[:, 0].all()
    assert (supported[:, 1] == ~barred).all()


def test_an_arm_that_is_only_less_likely_is_supported():
    table = patients(3000)
    unlikely = (table["age"] > 70) & (table.index % 5 > 0)
    assert gaps(table.assign(arm=table["arm"].mask(unlikely, "A")))[0] == []


def test_the_tail_of_a_steady_decline_is_no_gap():
    found = 0
    for seed in range(20):
        table = patients(300, seed)
        chance = 1 / (1 + np.exp((table["age"] - 65) / 9))
        found += bool(
            gaps(table.assign(arm=np.where(np.random.default_rng([1, seed]).random(300) < chance, "B", "A")))[
                0
            ]
        )
    assert found <= 1


def test_an_arm_of_a_few_is_unsupported():
    table = patients()
    table.loc[:2, "arm"] = "C"
    assert gaps(table)[0] == ["only 3 of the 600 patients received C"]


@pytest.mark.parametrize(("follow_up", "lacking"), [(0.02, True), (2.5, True), (4.5, False)])
def test_an_arm_must_be_followed_about_as_long_as_the_others(follow_up, lacking):
    table = patients()
    on_b = table["arm"] == "B"
    table.loc[on_b & (table.index > 3), "lost"] = follow_up
    expected = [f"the {on_b.sum()} patients who received B were followed too briefly"]
    assert gaps(table)[0] == expected * lacking


def test_a_subgroup_that_was_not_followed_on_an_arm_is_named():
    table = patients(2000)
    lost = (table["arm"] == "B") & (table["site"] == "north")
    table.loc[lost, "lost"] = 0.01
    assert gaps(table)[0] == [
        f"the {lost.sum()} patients in whom site is north who received B were followed too briefly"
    ]


def test_short_follow_up_on_every_arm_is_no_gap():
    assert gaps(patients().assign(lost=2.0))[0] == []
    thinning = (patients(120, seed).assign(lost=lambda table: table["lost"] / 20) for seed in range(40))
    assert sum(bool(gaps(table)[0]) for table in thinning) == 0
