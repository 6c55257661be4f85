"""What the report concludes where the truth is known, and its tables of patients."""

import html
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.reports.findings.patients import balance, baseline
from sojourn.reports.findings.wording import Names

QUICK = {"outcome_model": "cox", "folds": 2}


def trial(log_hazards, n=900, **options):
    """One decision, with these log hazards by arm."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=n), "smoker": rng.integers(2, size=n), "event": 1})
    table["arm"] = rng.choice(list(log_hazards), n)
    table["time"] = rng.exponential(np.exp(-table["arm"].map(log_hazards)))
    return table, read(table, **options)


def read(table, covariates=("age", "smoker"), **options):
    return sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=covariates, **options
    )


def reported(data, tmp_path, min_gain=None, **options):
    regime = sj.RegimeLearner(sj.RestrictedMean(2), sj.CoxModel(), min_gain=min_gain).fit(data)
    result = sj.write_report(regime, data, tmp_path / "page.html", **QUICK, **options)
    text = html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))
    return re.search('id="action">(.*?)</p>', text)[1], text, result


@pytest.mark.parametrize(
    ("log_hazards", "better", "expected"),
    [
        ({"mRNA": -0.7, "old": 0}, "longer", "Give everyone mRNA."),
        ({"mRNA": -0.7, "old": 0}, "shorter", "Give everyone old."),
        ({"A": 0, "B": 0, "C": 0.8}, "longer", "Give (A or B|B or A), and not C."),
        ({"A": 0, "B": 0, "C": 0, "D": 0, "E": 1}, "longer", "Avoid E."),
        ({"A": 0, "B": 0}, "longer", "No treatment is shown to be better than another."),
    ],
)
def test_the_page_opens_with_the_treatment_to_give(log_hazards, better, expected, tmp_path):
    action, text, _ = reported(trial(log_hazards, better=better)[1], tmp_path)
    assert re.fullmatch(expected, action)
    assert re.search('id="gains".*?<strong>(.)', text, re.DOTALL)[1] == "+"  # the leader's gain, either way
    assert 'id="selected"' not in text


def test_a_least_gain_is_not_overruled(tmp_path):
    action, text, _ = reported(trial({"new": -0.5, "old": 0})[1], tmp_path, min_gain={"new": 1})
    assert action == "The choice turns on costs or harms that these comparisons leave out."
    assert "only this outcome mattered: give everyone new." in text
    assert "is not shown to do better" not in text


def test_the_dear_arm_is_the_one_that_is_ranked_and_rationed(tmp_path):
    _, text, _ = reported(trial({"new": -0.5, "old": 0})[1], tmp_path, min_gain={"old": 0.01})
    assert "from <bdi>old</bdi> against <bdi>new</bdi>" in text
    assert "may have <bdi>new</bdi>" not in text


def test_a_regime_is_refused_on_data_that_run_the_other_way(tmp_path):
    data = trial({"new": -0.5, "old": 0})[1]
    regime, turned = (
        sj.RegimeLearner(sj.RestrictedMean(3), sj.CoxModel()).fit(data),
        replace(data, better="shorter"),
    )
    for use in (sj.evaluate, sj.explain, partial(sj.write_report, path=tmp_path / "report.html")):
        with pytest.raises(sj.InputError, match="learned with longer better"):
            use(regime, turned)


def test_an_arm_that_is_closed_by_protocol_is_no_gap_in_the_data(tmp_path):
    table, _ = trial({"new": -0.8, "old": 0}, 1600)
    table = table.query("smoker == 1 or arm == 'old'")
    data = read(table.assign(open=table["smoker"].map({0: "old", 1: "new|old"})), open_arms="open")
    assert "in whom" not in reported(data, tmp_path)[1]


def test_following_the_support_is_no_discovery(tmp_path):
    table, _ = trial({"new": -0.8, "old": 0}, 1600)
    with pytest.warns(sj.SojournWarning, match="not recommended"):
        action, text, result = reported(
            read(table.query("smoker == 1 or arm == 'old'")), tmp_path, labels={"smoker": "Smokes \\1"}
        )
    assert action == "Give new, except where Smokes \\1 is no (0)."
    assert "no discovery about who gains" in text and "The choice depends on" not in text
    assert text.count("in whom Smokes \\1 is no (0) received new") == 2  # withheld, and the empty row
    assert "from <bdi>new</bdi> against <bdi>old</bdi>" in text and "may have <bdi>new</bdi>" in text
    budget = result.budget("new")
    assert list(sj.plot_budget(budget).lines[1].get_ydata()) == budget["gain"].tolist()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"labels": {"Age": "age"}}, "the covariates are"),
        ({"labels": {"age": "smoker"}}, "two covariates"),
        ({"labels": {"age": " "}}, "some text"),
        ({"labels": ["age"]}, "must be a dict"),
        ({"time_unit": 30}, "some text"),
        ({"budget": "D"}, "D"),
        ({"versus": "C"}, "C"),
        ({"subgroups": "height"}, "height"),
    ],
)
def test_names_that_cannot_be_used_are_refused(names, message, tmp_path):
    with pytest.raises(sj.InputError, match=message):
        reported(trial({"A": 0, "B": 0}, 200)[1], tmp_path, **names)
    assert list(tmp_path.iterdir()) == []


def test_the_baseline_table_is_that_solved_by_hand():
    table = pd.DataFrame({"arm": [0] * 5 + [1] * 6, "time": 1.0, "event": 1})
    table["age"] = [10, 20, 30, 40, 50, 1, 2, 3, 4, 5, None]
    table["site"] = ["lung"] * 9 + ["rare", "rarer"]
    table["smoker"] = [1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0]
    found = baseline(read(table, ["age", "site", "smoker"]), Names(labels={"age": "Age"}))
    assert found.groups == [("All", 11), ("Arm 0", 5), ("Arm 1", 6)]
    assert {name: cells[1:] for name, cells in found.rows} == {
        "Age": [("30", "20 to 40"), ("3", "2 to 4")],
        "Age: not recorded": [("0", "0%"), ("1", "17%")],
        "site: lung": [("5", "100%"), ("4", "67%")],
        "site: other categories": [("0", "0%"), ("2", "33%")],
        "smoker: yes (1)": [("1", "20%"), ("3", "50%")],
    }


def test_the_true_propensities_remove_an_imbalance_solved_by_hand():
    # Four smokers in five get B, and one other in five: shares of 0.8 and 0.2, each with variance 0.16.
    cells = [(1, "B", 0.8)] * 80 + [(1, "A", 0.2)] * 20 + [(0, "B", 0.2)] * 20 + [(0, "A", 0.8)] * 80
    table = pd.DataFrame(cells, columns=["smoker", "arm", "chance"]).assign(time=1.0, event=1)
    (known,) = balance(read(table, ["smoker"], propensity="chance"), 0, 2, "flexible", Names())
    assert (known.before, known.after) == pytest.approx((0.6 / 0.4, 0))
    (fitted,) = balance(read(table, ["smoker"]), 0, 2, "flexible", Names())
    assert fitted.after < 0.2 and fitted.is_beyond_chance


def test_margins_are_counted_as_recommend_gives_them_and_only_where_there_are_limits():
    table, data = trial({"A": 0, "B": -0.35}, 400)
    regime = sj.RegimeLearner(sj.RestrictedMean(2), random_state=0).fit(data)
    assert sj.explain(regime, data).stages["clear"].item() == regime.recommend(table)["clear"].mean()
    assert np.isnan(sj.explain(sj.FixedRegime("A").fit(data), data).stages["clear"].item())


def test_the_tree_imitates_each_folds_fit_without_repeating_it(monkeypatch):
    data = sj.HazardWorld(lambda _, z, __: [-2 + z[:, 1], -2 - z[:, 1]]).trajectories(300, 0)
    learner = sj.RegimeLearner(sj.RestrictedMean(8), sj.CoxModel())
    alone = sj.evaluate(sj.RegimeTree(learner), data, **QUICK)
    explanation, fits, fit = sj.explain(learner.fit(data), data), [], sj.RegimeLearner.fit
    monkeypatch.setattr(sj.RegimeLearner, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    together = explanation.evaluate(data, **QUICK)
    assert len(fits) == QUICK["folds"]
    assert all(map(np.array_equal, together.choices["tree"], alone.choices["learned"]))
