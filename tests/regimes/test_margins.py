"""How sure a recommendation is, and when it is withheld or comes with a caution."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sojourn as sj
from sojourn.survival.kaplan_meier import fit_kaplan_meier

MEAN = sj.RestrictedMean(5)


def trial(n, log_ratio, seed=0, chance=lambda table: 0.5, log_risk=lambda table: 0):
    """Return exponential times with covariates, and each patient's true gain from B."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(40, 80, n),
            "receptor": np.round(rng.lognormal(3, 1, n)) * (rng.random(n) > 0.2),
            "noise": rng.normal(size=n),
            "site": rng.choice(["north", "south", "east"], n),
        }
    )
    treated, zero = rng.random(n) < chance(table), np.zeros(n)
    rates = [0.25 * np.exp(zero + log_risk(table) + arm * log_ratio(table)) for arm in (0, 1)]
    life, lost = rng.exponential(1 / np.where(treated, rates[1], rates[0])), rng.exponential(15, n)
    means = [-np.expm1(-5 * rate) / rate for rate in rates]
    outcome = {"time": np.minimum(life, lost), "event": life <= lost, "gain": means[1] - means[0]}
    return table.assign(arm=np.where(treated, "B", "A"), **outcome)


def read(table, covariates=("age", "receptor", "noise", "site"), **more):
    return sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=list(covariates), **more
    )


def advise(table, **settings):
    advice = sj.RegimeLearner(MEAN, random_state=0, **settings).fit(read(table)).recommend(table)
    return advice.assign(gain=advice["value_B"] - advice["value_A"])


def kaplan_meier_gain(table):
    means = [
        fit_kaplan_meier(each["time"], each["event"]).restricted_mean(5) for _, each in table.groupby("arm")
    ]
    return means[1][0] - means[0][0], np.hypot(means[0][1], means[1][1])


@pytest.mark.parametrize("better", ["longer", "shorter"])
def test_without_covariates_the_margin_and_its_limits_are_kaplan_meiers(better):
    table = trial(600, lambda _: -0.6)
    gain, error = kaplan_meier_gain(table)
    advice = (
        sj.RegimeLearner(MEAN, random_state=0).fit(read(table, [], better=better)).recommend(table).iloc[0]
    )
    assert advice["arm"] == {"longer": "B", "shorter": "A"}[better]
    assert advice["margin"] == approx(gain, abs=0.1 * error)
    assert (advice["margin_upper"] - advice["margin_lower"]) / 2 == approx(1.96 * error, rel=0.06)
    assert advice["clear"]


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_mean_gain_is_not_shrunk(seed):
    table = trial(300, lambda _: -0.2, seed)
    gain, error = kaplan_meier_gain(table)
    assert advise(table)["gain"].mean() == approx(gain, abs=0.25 * error)


def test_confounding_by_thresholds_does_not_drag_the_mean_gain():
    def severe(table):
        return (table["age"] > 60) ^ (table["noise"].abs() > 0.7)

    table = trial(
        3000, lambda _: -0.3, chance=lambda t: 0.2 + 0.6 * severe(t), log_risk=lambda t: 1.2 * severe(t) - 0.6
    )
    assert kaplan_meier_gain(table)[0] < -0.2
    assert advise(table)["gain"].mean() == approx(table["gain"].mean(), abs=0.15)


@pytest.mark.parametrize("harmed", ["receptor == 0", "age > 64 and noise < 0.5"])
def test_a_spike_or_a_box_is_found_and_the_limits_hold(harmed):
    table = trial(2500, lambda t: np.where(t.eval(harmed), 0.5, -0.5))
    advice = advise(table)
    true_margin = table["gain"] * np.where(advice["arm"] == "B", 1, -1)
    assert (true_margin > 0).mean() > 0.97
    assert true_margin.between(advice["margin_lower"], advice["margin_upper"]).mean() > 0.9
    assert advice["clear"].mean() > 0.8


def test_a_rare_level_or_a_few_missing_values_promise_nothing():
    table = trial(300, lambda _: 0)
    table.loc[:7, ["site", "noise"]] = "rare", np.nan
    table.loc[:7, ["arm", "time", "event"]] = [["A", 0.05, True], ["B", 9, False]] * 4
    advice = advise(table)
    assert advice["margin"][:8].max() < 0.5
    assert not advice["clear"].any()


def test_a_stated_modifier_needs_less_evidence():
    slopes = np.zeros(2)
    for seed in range(4):
        table = trial(400, lambda t: 0.2 * t["noise"], seed)
        slopes += [
            np.polyfit(table["gain"], advise(table, modifiers=named)["gain"], 1)[0] / 4
            for named in (None, ["noise"])
        ]
    assert slopes[0] + 0.08 < slopes[1] < 1.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modifiers": ["weight"]}, "weight.*age"),
        ({"modifiers": "age", "model": sj.CoxModel()}, "default model"),
    ],
)
def test_modifiers_that_would_do_nothing_are_refused(settings, message):
    with pytest.raises(sj.InputError, match=message):
        advise(trial(100, lambda _: 0), **settings)


@pytest.mark.parametrize(
    "learner",
    [
        sj.RegimeLearner(MEAN, random_state=0),
        sj.RegimeLearner(MEAN, sj.CoxModel()),
        sj.CensoredQLearning(MEAN),
        sj.BackwardAFT(),
    ],
)
def test_an_arm_is_withheld_from_those_who_never_had_it_but_its_value_is_shown(learner, tmp_path):
    table = trial(800, lambda _: -1, chance=lambda t: 0.5 * (t["age"] <= 70))
    old = table["age"] > 70
    sentence = f"one of the {old.sum()} patients in whom age > 70 received B"
    with pytest.warns(sj.SojournWarning, match=f"At stage 1, n{sentence}, so it is not recommended to them"):
        learner.fit(read(table)).save(tmp_path / "regime")
    advice = sj.load(tmp_path / "regime").recommend(table)
    assert (advice["arm"][old] == "A").all()
    assert (advice["arm"][~old] == "B").mean() > 0.95
    assert (advice["value_B"] > advice["value_A"])[old].mean() > 0.9
    assert advice["caution"].tolist() == np.where(old, f"N{sentence}.", "").tolist()
    assert advice["margin"].isna().equals(old)
    assert not advice["clear"][old].any()
    patient = sj.explain_patient(learner, table[old].head(1))
    assert patient.verdict.endswith(
        f"give A. The regime has no supported value to compare for another arm. N{sentence}."
    )


def test_an_earlier_stage_does_not_count_on_an_arm_that_will_be_withheld():
    rng, n = np.random.default_rng(0), 2000
    first = pd.DataFrame(
        {"id": range(n), "stage": 1, "arm": np.resize(["A", "B"], n), "time": 0.1, "event": False}
    )
    # Rescue was given only after A, and is what makes A better.
    rescued = (first["arm"] == "A") & (rng.random(n) < 0.5)
    life = rng.exponential(np.select([rescued, first["arm"] == "B"], [6, 3], 1.5))
    second = first.assign(stage=2, arm=np.where(rescued, "rescue", "usual"), time=life, event=True)
    with pytest.warns(sj.SojournWarning, match="arm at stage 1 is B received rescue"):
        learner = sj.RegimeLearner(MEAN, random_state=0).fit(
            read(pd.concat([first, second]), [], id="id", stage="stage")
        )
    advice = learner.recommend(first.head(1)).iloc[0]
    assert advice["value_B"] == approx(0.1 + 3 * -np.expm1(-4.9 / 3), abs=0.15)
    # Nobody has the event in the first stage, so all the doubt comes from the second.
    assert 0.1 < advice["margin_upper"] - advice["margin"] < 0.4


def test_an_unfamiliar_patient_gets_a_caution_that_says_why():
    table = trial(300, lambda _: 0)
    table.loc[:1, "site"] = "west"
    learner = sj.RegimeLearner(MEAN, sj.CoxModel()).fit(read(table))
    new = table.iloc[5:10].reset_index(drop=True).astype({"age": float})
    new.loc[1, "age"], new.loc[2, "receptor"], new.loc[3, "site"], new.loc[4, "age"] = (
        20089,
        -3,
        "west",
        np.nan,
    )
    cautions = learner.recommend(new)["caution"].tolist()
    assert cautions[:2] == ["", "The value of age, 20089, is outside the range learned from (40 to 79)."]
    assert cautions[2].startswith("The value of receptor, -3, is outside the range learned from (0 to ")
    assert cautions[3:] == [
        f"Fewer than 5 of those learned from had {what}." for what in ("site west", "age missing")
    ]
    assert (learner.recommend(trial(1000, lambda _: 0, seed=1))["caution"] != "").mean() < 0.02


def test_bands_hold_the_true_curves_and_are_empty_without_a_posterior():
    table, times = trial(1000, lambda _: -0.5, log_risk=lambda t: 0.5 * t["noise"]), [0, 1, 3, 5]
    new = table.head(100)
    learner = sj.RegimeLearner(MEAN, random_state=0).fit(read(table))
    bands = learner.predict_bands(new, times)
    np.testing.assert_array_equal(bands["survival"], learner.predict_curves(new, times).stack())
    rates = 0.25 * np.exp(0.5 * new["noise"].to_numpy()[:, None] + [0, -0.5])
    truth = pd.Series(np.exp(-rates[:, :, None] * times).ravel(), bands.index)
    assert truth.between(bands["lower"] - 1e-6, bands["upper"] + 1e-6).mean() > 0.93
    assert (bands["upper"] - bands["lower"]).xs(3, level="time").mean() < 0.25
    linear = sj.RegimeLearner(MEAN, sj.CoxModel()).fit(read(table))
    assert linear.predict_bands(new, times[1:])[["lower", "upper"]].isna().all(axis=None)
    assert linear.recommend(new)[["margin_lower", "margin_upper"]].isna().all(axis=None)


def test_an_arm_that_was_closed_to_such_patients_is_withheld_when_it_is_opened():
    table = trial(800, lambda _: -1, chance=lambda t: 0.5 * (t["age"] <= 70))
    table["open"] = np.where(table["age"] > 70, "A", "A|B")
    learner = sj.RegimeLearner(MEAN, sj.CoxModel()).fit(read(table, open_arms="open"))
    old = table[table["age"] > 70]
    assert (learner.recommend(old)["caution"] == "").all()
    advice = learner.recommend(old.assign(open=None))
    assert (advice["arm"] == "A").all()
    assert advice["caution"].str.contains("in whom age > 70 received B").all()


def test_a_choice_that_nobody_had_gets_a_caution():
    table = trial(400, lambda _: 0)
    table.loc[:199, "arm"] += "2"
    table["open"] = np.where(table.index < 200, "A2|B2", "A|B")
    learner = sj.RegimeLearner(MEAN, sj.CoxModel()).fit(read(table, open_arms="open"))
    cautions = learner.recommend(table.head(3).assign(open=["A|B", "A|B2", None]))["caution"]
    assert cautions.str.contains("had a choice between").tolist() == [False, True, True]


def test_a_small_group_that_never_had_an_arm_is_noticed():
    table = trial(800, lambda _: -1, chance=lambda t: 0.5 * (t.index >= 15)).assign(
        pregnant=lambda t: (t.index < 15) * 1
    )
    with pytest.warns(sj.SojournWarning, match=r"15 patients in whom pregnant is yes \(1\)"):
        sj.RegimeLearner(MEAN, sj.CoxModel()).fit(read(table, ["age", "noise", "pregnant"]))


def test_arms_on_which_nobody_survives_tie():
    table = trial(200, lambda _: 0).assign(event=True, time=lambda t: t["time"] / 100)
    assert sj.RegimeLearner(sj.SurvivalAt(5), random_state=0).fit(read(table)).recommend(table)["tied"].all()


@pytest.mark.parametrize("criterion", [sj.SurvivalAt(5), MEAN])
def test_a_small_arm_without_events_shows_no_gain(criterion):
    table = pd.DataFrame({"arm": ["A"] * 900 + ["B"] * 100, "time": [2.0] * 18 + [6.0] * 982})
    data = read(table.assign(event=table["time"] < 5), [])
    contrast = sj.evaluate(sj.FixedRegime("B"), data, criterion, outcome_model="cox").contrasts.loc[
        "always A"
    ]
    assert contrast["lower"] < 0 < contrast["estimate"]
    if criterion.is_probability:  # Newcombe's interval for 100/100 against 882/900
        assert contrast[["lower", "upper"]].tolist() == approx([-0.0177, 0.0314], abs=0.004)
