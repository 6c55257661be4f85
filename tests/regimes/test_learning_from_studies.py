"""The learner under competing events, weights, late entry and clusters."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sojourn as sj
from sojourn.cli import main

MODELS = pytest.mark.parametrize(
    "model", [None, sj.CoxModel(), sj.SurvivalForest(60, 100)], ids=["default", "cox", "forest"]
)
NEW = pd.DataFrame({"id": [1], "stage": [1], "x": [0.0]})
#: The hazards of relapse and of death. The drug halves the first and multiplies the second.
RATES = {"drug": (0.1, 0.2), "usual": (0.2, 0.03)}


def incidence(arm, cause, time=4):
    return RATES[arm][cause] / sum(RATES[arm]) * -np.expm1(-time * sum(RATES[arm]))


def patients(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"id": range(n), "stage": 1, "x": rng.normal(size=n), "arm": np.resize(list(RATES), n)}
    ), rng


def relapses(n=4000, stages=1):
    """With two stages, nothing changes at the second but the arm, which is drawn anew."""
    table, rng = patients(n)
    parts = []
    for stage in range(1, stages + 1):
        rates = np.array([(0.15, *RATES[arm], 1 if stage < stages else 1e-9) for arm in table["arm"]])
        times = rng.exponential(1 / rates)
        status = np.array(["lost", "relapse", "death", "lost"])[times.argmin(axis=1)]
        parts.append(table.assign(stage=stage, time=times.min(axis=1), status=status))
        table = table[times.argmin(axis=1) == 3].assign(arm=lambda rest: rng.choice(list(RATES), len(rest)))
    return pd.concat(parts)


def read(table, **more):
    roles = {"id": "id", "stage": "stage", "arm": "arm", "time": "time", "covariates": ["x"]}
    if "status" in table:
        roles |= {"event": "status", "event_value": "relapse", "competing_values": "death"}
    return sj.Trajectories.from_long(table, **{"event": "event"} | roles | more)


def advise(criterion, data, model, **settings):
    """Return the usual arm and the mean of each number, for patients who differ only in noise."""
    learner = sj.RegimeLearner(criterion, model, random_state=0, **settings).fit(data)
    advice = learner.recommend(patients(200)[0])
    return pd.Series({**advice.mean(numeric_only=True), "arm": advice["arm"].mode()[0]})


@MODELS
@pytest.mark.parametrize(
    ("better", "count", "arm"),
    [("longer", None, "usual"), ("longer", "event", "drug"), ("shorter", None, "usual")],
)
def test_every_cause_is_shown_and_a_competing_event_is_no_success_by_default(model, better, count, arm):
    advice = advise(sj.SurvivalAt(4, count=count), read(relapses(), better=better), model)
    assert advice["arm"] == arm
    for each in RATES:
        shown = advice[[f"incidence_event_{each}", f"incidence_death_{each}"]]
        assert shown.tolist() == approx([incidence(each, 0), incidence(each, 1)], abs=0.04)
        counted = shown.sum() if (better, count) == ("longer", None) else shown.iloc[0]
        assert advice[f"value_{each}"] == approx(1 - counted, abs=1e-5)


@MODELS
@pytest.mark.parametrize(("count", "later"), [("any", "usual"), ("event", "drug")])
def test_each_cause_follows_the_regimes_later_arms(model, count, later):
    advice = advise(sj.SurvivalAt(4, count=count), read(relapses(6000, stages=2)), model)
    assert advice["arm"] == later
    for cause, name in enumerate(["event", "death"]):
        assert advice[f"incidence_{name}_{later}"] == approx(incidence(later, cause), abs=0.045)


@pytest.mark.parametrize(("tolerance", "arm"), [(0.05, "usual"), (0.4, "drug")])
def test_one_cause_is_judged_only_among_arms_near_the_best_on_all(tolerance, arm, tmp_path):
    relapses(3000, stages=2).to_csv(tmp_path / "trial.csv", index=False)
    roles = "--id id --stage stage --arm arm --time time --covariates x --event status --event-value relapse"
    roles += " --competing-values death"
    aim = f"--survival-at 4 --count event --all-cause-tolerance {tolerance} --model cox"
    assert not main(
        ["learn", str(tmp_path / "trial.csv"), *f"{roles} {aim} --out".split(), str(tmp_path / "r")]
    )
    regime = sj.load(tmp_path / "r")
    advice = regime.recommend(
        pd.DataFrame({"id": 1, "stage": [1, 2], "x": 0, "arm": "usual", "time": 0.1})
    ).iloc[0]
    assert advice["arm"] == arm
    assert advice["value_drug"] > advice["value_usual"]
    assert (advice["margin"] < 0) == (arm == "usual")
    assert ("all_cause_tolerance rules out drug" in sj.explain_patient(regime, NEW).verdict) == (
        arm == "usual"
    )
    for each in RATES:
        assert advice[f"all_causes_{each}"] == approx(np.exp(-3.9 * sum(RATES[each])), abs=0.06)
    assert {"incidence_event", "incidence_death", "all_causes"} < set(sj.explain_patient(regime, NEW).arms)


@pytest.mark.parametrize("options", [{}, {"better": "shorter"}])
def test_a_tolerance_that_would_mean_nothing_is_refused(options):
    with pytest.raises(sj.InputError, match="all_cause_tolerance needs"):
        advise(sj.SurvivalAt(4), read(relapses(100), **options), None, all_cause_tolerance=0.1)


def lives(n, rates, seed=0):
    table, rng = patients(n, seed)
    life, lost = rng.exponential(1 / np.where(table["arm"] == "drug", *rates)), rng.exponential(15, n)
    return table.assign(time=np.minimum(life, lost), event=life < lost), rng


@MODELS
def test_weights_undo_a_sample_that_favours_one_arms_events(model):
    table, rng = lives(12_000, (0.15, 0.25))
    chance = np.where(table["event"] & (table["time"] < 2) & (table["arm"] == "drug"), 1, 0.25)
    sample = table.assign(weight=1 / chance)[rng.random(len(table)) < chance]
    assert advise(sj.SurvivalAt(3), read(sample), model)["arm"] == "usual"
    advice = advise(sj.SurvivalAt(3), read(sample, weights="weight"), model)
    assert advice[["value_drug", "value_usual"]].tolist() == approx(np.exp([-0.45, -0.75]), abs=0.04)


@MODELS
def test_late_entry_on_one_arm_does_not_make_it_immortal(model):
    table, rng = lives(6000, (0.3, 0.24))
    table["entry"] = (table["arm"] == "drug") * rng.uniform(-1, 3, len(table)).clip(0)
    seen = table[table["entry"] < table["time"]]
    assert advise(sj.SurvivalAt(3), read(seen), model)["arm"] == "drug"
    advice = advise(sj.SurvivalAt(3), read(seen, at_risk_from="entry"), model)
    assert advice[["value_drug", "value_usual"]].tolist() == approx(np.exp([-0.9, -0.72]), abs=0.05)


def test_randomised_centres_that_differ_make_no_margin_clear():
    clear = np.zeros(2)  # in runs of 20
    for seed in range(20):
        table, rng = patients(800, seed)
        table["centre"] = table["id"] % 20
        table = table.assign(
            time=rng.exponential(4 * np.exp(rng.normal(0, 1, 20))[table["centre"]]), event=True
        )
        clear += [
            advise(sj.RestrictedMean(5), read(table, covariates=[], **more), None)["clear"]
            for more in ({}, {"clustered_by": "centre"})
        ]
    assert clear[0] >= 6
    assert clear[1] <= 2


def test_a_comparator_refuses_by_name_what_its_published_form_lacks():
    with pytest.raises(sj.InputError, match="DWSurv does not handle competing events"):
        sj.DWSurv().fit(read(relapses(100)))


def test_the_verdict_says_that_a_restrained_regime_gives_up_value_on_purpose():
    learner = sj.RegimeLearner(sj.SurvivalAt(4, count="event"), sj.CoxModel(), all_cause_tolerance=0.05)
    verdict = sj.evaluate(learner, read(relapses(1000)), outcome_model="cox").verdict
    assert "on purpose, to keep to its all_cause_tolerance" in verdict
    assert "looks worse" not in verdict


def test_a_site_that_drew_one_arm_is_no_subgroup_that_lacks_the_other():
    table, rng = lives(1000, (0.1, 0.25))
    table = table.assign(site=table["id"] % 20, x=rng.normal(size=20)[table["id"] % 20])
    data = read(table, clustered_by="site")
    advice = sj.RegimeLearner(sj.RestrictedMean(5), random_state=0).fit(data).recommend(table)
    assert (advice["arm"] == "drug").all()
    assert (advice["caution"] == "").all()
    assert not sj.evaluate(
        sj.FixedRegime("drug"), data, sj.RestrictedMean(5), outcome_model="cox"
    ).unsupported


def test_a_third_bare_code_is_not_censored_unasked():
    table = relapses(60).replace({"status": {"relapse": 1, "death": 2, "lost": 3}})
    with pytest.raises(sj.InputError, match="no_event_values"):
        read(table, event_value=1, competing_values=2)
