import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.errors import InputError, SojournWarning
from tests.regimes.comparators.trials import clinic, one_stage, read_clinic


def part(learner, stage, name="blip"):
    table = learner.coefficients()
    return table[(table["stage"] == stage) & (table["part"] == name)].set_index("term")


@pytest.mark.parametrize("name", ["one_stage", "two_stage", "three_stage"])
def test_the_published_form_gives_dtrregs_numbers(shared, name):
    golden = json.loads((shared / "golden" / "dwsurv" / f"{name}.json").read_text())
    by_stage = {role: [model[role] for model in golden["models"]] for role in golden["models"][0]}
    data = sj.Trajectories.from_wide(
        shared / "golden" / "dwsurv" / golden["data"],
        arms=by_stage["arm"],
        times=by_stage["time"],
        events=golden["event"],
        covariates=[["x1", "z1"], ["x2"], ["x3"]][: len(golden["models"])],
    )
    for run in golden["runs"]:
        learner = sj.DWSurv(
            by_stage["blip"],
            by_stage["treatment_free"],
            weights=run["weight"],
            censoring="logistic",
            censoring_covariates=by_stage["censoring"],
            propensity_covariates=None if run["weight"] == "none" else by_stage["propensity"],
        ).fit(data)
        for stage, expected in enumerate(run["stages"], 1):
            blip = part(learner, stage).loc[expected["blip_terms"]]
            assert blip["estimate"].tolist() == pytest.approx(expected["blip"], rel=1e-6)
            assert blip["se"].tolist() == pytest.approx(expected["blip_se"], rel=1e-6)
            free = part(learner, stage, "treatment-free").rename(lambda term: term.split()[0])
            estimates = free["estimate"][expected["treatment_free_terms"]].tolist()
            assert estimates == pytest.approx(expected["treatment_free"], rel=1e-6)


@pytest.mark.parametrize(
    "learner",
    [sj.BackwardAFT(), sj.BackwardAFT(censoring="marginal"), sj.DWSurv(), sj.DWSurv(censoring="logistic")],
)
def test_noise_free_blips_are_found_exactly_under_censoring(learner):
    rng, n = np.random.default_rng(0), 300
    (x1, x2), (a1, a2) = rng.uniform(-1, 1, (2, n)), rng.integers(2, size=(2, n))
    gain, lost = -0.2 + 0.8 * x2, rng.exponential(30, n)
    second = np.exp(0.2 * x2 + a2 * gain)
    first = np.exp(2 + 0.5 * x1 + a1 * (0.2 - 0.5 * x1)) - np.exp(0.2 * x2 + np.maximum(gain, 0))
    table = pd.DataFrame({"x1": x1, "a1": a1, "t1": np.minimum(first, lost), "event": first + second < lost})
    table = table.join(
        pd.DataFrame({"x2": x2, "a2": a2, "t2": np.minimum(second, lost - first)})[first < lost]
    )
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": "event"}
    learner.fit(sj.Trajectories.from_wide(table, **roles, covariates=[["x1"], ["x2"]]))
    assert part(learner, 1)["estimate"].tolist() == pytest.approx([0.2, -0.5])
    assert part(learner, 2)["estimate"].tolist() == pytest.approx([-0.2, 0.8, 0, 0, 0], abs=1e-9)
    advice = learner.recommend(table[["x1"]])
    assert advice["value_1"].to_numpy() == pytest.approx(np.exp(0.2 - 0.5 * x1))
    assert (advice["value_0"] == 1).all()


def log_normal_trial(n, seed=0, bend=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n)
    arm = 1 * (rng.random(n) < 1 / (1 + np.exp(-2 * bend * x)))
    time = np.exp(0.5 * x + bend * x**2 + arm * (0.3 - 0.6 * x) + 0.7 * rng.normal(size=n))
    lost = rng.exponential(4.5 * (1 + bend), n)
    return one_stage(np.minimum(time, lost), time < lost, arm, x=x)[1]


def test_the_default_is_unbiased_where_the_published_form_shrinks_the_blip():
    data = log_normal_trial(150_000)
    assert part(sj.DWSurv().fit(data), 1)["estimate"].tolist() == pytest.approx([0.3, -0.6], abs=0.02)
    assert part(sj.DWSurv(censoring="logistic").fit(data), 1)["estimate"]["x"] > -0.56


def test_balancing_protects_against_a_wrong_treatment_free_part():
    data = log_normal_trial(30_000, bend=1.0)
    assert part(sj.DWSurv().fit(data), 1)["estimate"]["x"] == pytest.approx(-0.6, abs=0.06)
    assert abs(part(sj.BackwardAFT().fit(data), 1)["estimate"]["x"] + 0.6) > 0.3


def test_resampled_errors_are_near_the_sandwich_and_repeat_on_two_threads():
    data = log_normal_trial(500)
    sandwich = sj.BackwardAFT().fit(data).coefficients()
    one, two = (
        sj.BackwardAFT(n_resamples=100, random_state=0, n_jobs=n).fit(data).coefficients() for n in (1, 2)
    )
    assert one.equals(two) and one["estimate"].equals(sandwich["estimate"])
    assert one["se"].to_numpy() == pytest.approx(sandwich["se"].to_numpy(), rel=0.25)
    assert not one["se"].equals(sandwich["se"])


def test_three_arms_have_a_blip_each_against_the_first():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(50, 10, 90), np.arange(90) % 3
    data = one_stage(np.exp(arm * (1 - 0.02 * x)), np.ones(90), np.array(["a", "b", "c"])[arm], x=x)[1]
    blips = part(sj.BackwardAFT().fit(data), 1)
    assert blips["estimate"].tolist() == pytest.approx([1, -0.02, 2, -0.04])
    assert blips["arm"].tolist() == ["b", "b", "c", "c"] and (blips["against"] == "a").all()
    with pytest.raises(InputError, match=r"two arms.*BackwardAFT"):
        sj.DWSurv().fit(data)


def test_terms_carry_the_users_names_and_copies_have_no_row():
    data = read_clinic(clinic(600).iloc[2:])
    learner = sj.DWSurv(blip=["marker", "site", "age", "months", "weight", "arm"], n_resamples=20).fit(data)
    terms = part(learner, 2).index
    assert {"marker", "age", "weight is missing"} <= set(terms) and "months" not in terms
    assert terms.str.startswith("site = ").sum() == 2 and terms.str.startswith("arm at stage 1 = ").sum() == 1
    assert np.isfinite(learner.coefficients()["se"]).all()


def test_follow_up_that_misses_the_longest_times_earns_a_warning():
    time = np.arange(1.0, 41)
    with pytest.warns(SojournWarning, match="25% of patients outlast"):
        sj.BackwardAFT().fit(one_stage(np.minimum(time, 30), time <= 30, np.arange(40) % 2)[1])


def test_an_event_at_time_zero_is_refused_by_id():
    with pytest.raises(InputError, match=r"time 0: 2\. Use RegimeLearner"):
        sj.BackwardAFT().fit(one_stage([1, 0, 0, 2], [1, 1, 0, 1], [0, 1, 0, 1])[1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blip": ["height"]}, "blip names height, not known at any stage"),
        ({"blip": [["arm"], []]}, "not known at stage 1"),
        ({"blip": [["age"]] * 3}, "lists for 3 stages"),
        ({"blip": ["age", "site", "marker", "weight"]}, "Name fewer"),
        ({"weights": "equal"}, "weights must be"),
        ({"censoring": "marginal", "censoring_covariates": ["age"]}, "no part"),
        ({"weights": "none", "propensity_covariates": ["age"]}, "no part"),
        ({"n_resamples": 3}, "at least 20"),
    ],
)
def test_settings_that_cannot_serve_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        sj.DWSurv(**settings).fit(read_clinic(clinic(14)))
