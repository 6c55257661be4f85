from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, softmax
from scipy.stats import multivariate_normal

import sojourn as sj
from sojourn.bandits.personalised import live, posterior
from sojourn.bandits.personalised.choice import Chooser, decide_for
from sojourn.bandits.personalised.likelihood import Exposure, log_likelihood
from sojourn.bandits.personalised.model import PersonalisedModel, bounded_design, choose_terms
from sojourn.bandits.personalised.posterior import Coefficients, fit_coefficients
from sojourn.bandits.personalised.runs import run_personalised
from sojourn.data.features import Covariate, Features
from sojourn.limits import MOST_COEFFICIENTS
from sojourn.survival.cox import fit_cox


def scenario(n=600, better="shorter", **settings):
    usual = {"log_hazard_ratios": [0, 0], "covariates": 3, "interactions": {"x1": [0, 0.9]}}
    return sj.Scenario.weibull(n, median=0.05, better=better, **usual | settings)


def sample(n, n_arms, interaction, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.standard_normal((n, 4))])
    arm = rng.integers(n_arms, size=n).astype(np.int32)
    time = (
        rng.exponential(size=n) / np.exp(0.5 * x[:, 4] + (arm == 1) * (0.2 + interaction * x[:, 1]))
    ) ** 0.7
    limit = rng.uniform(0, 3, n)
    return x, arm, np.minimum(time, limit), time <= limit


def test_the_score_and_information_are_the_likelihoods_derivatives():
    x, arm, age, event = sample(200, 3, 0.5)
    exposure = Exposure.of(x, arm, age.round(1), event, 70.0, 3)
    slopes = np.random.default_rng(1).normal(0, 0.2, (3, 5))
    _, score, information = log_likelihood(x, arm, exposure, slopes)
    for place, step in enumerate(1e-5 * np.eye(15).reshape(-1, 3, 5)):
        up, down = (log_likelihood(x, arm, exposure, slopes + sign * step) for sign in (1, -1))
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(score[place], abs=1e-5)
        assert (down[1] - up[1]) / 2e-5 == pytest.approx(information[place], abs=1e-5)


def enumerated_mean(cox, n_arms):
    """The exact posterior mean given Cox's normal likelihood, over every set of present interactions."""
    effects = np.array([[-0.5], [0.5]]) if n_arms == 2 else np.eye(n_arms)
    by_arm = np.column_stack([np.ones(n_arms), effects])
    to_cox = np.kron(np.vstack([by_arm[0], by_arm[1:] - by_arm[0]]), np.eye(5))[1:]
    size, log_weights, means = 4 * effects.shape[1], [], []
    for present in product([0, 1], repeat=size):
        variances = np.full((by_arm.shape[1], 5), 0.25)
        variances[1:, 0], variances[1:, 1:] = 1 if n_arms == 2 else 0.5, 0.1 * np.reshape(present, (-1, 4))
        prior = to_cox * variances.ravel() @ to_cox.T
        solved = np.linalg.solve(prior + cox.covariance, cox.coefficients)
        log_density = -(np.linalg.slogdet(prior + cox.covariance)[1] + cox.coefficients @ solved) / 2
        # With 1.5 interactions expected, the share that are present is Beta(3, size + 1).
        log_weights.append(log_density + betaln(3 + sum(present), 2 * size + 1 - sum(present)))
        means.append(prior @ solved)
    return (softmax(log_weights) @ means)[4:].reshape(-1, 5)


@pytest.mark.parametrize("n_arms", [2, 3])
@pytest.mark.parametrize("seed", [1, 4])
def test_interactions_shrink_as_under_the_exact_mixture_prior(n_arms, seed):
    # With two arms and seed 1 an absent interaction has z = -2.1 by chance, and rightly keeps a third of it.
    x, arm, age, event = sample(6000, n_arms, 0.5, seed)
    fit, _ = fit_coefficients(
        x, arm, age, event, n_arms=n_arms, period_size=2000.0, interactions=1.5, tolerance=1e-9
    )
    design = np.column_stack([x[:, 1:], *((arm == code)[:, None] * x for code in range(1, n_arms))])
    cox = fit_cox(design, age, event, strata=np.arange(6000) // 2000)
    exact = enumerated_mean(cox, n_arms)
    assert fit.mean[:, 2:] == pytest.approx(exact[:, 2:], abs=0.001)
    assert fit.mean[:, :2] == pytest.approx(exact[:, :2], abs=0.005)  # binned ages cost up to 1% of an effect
    sparse = fit_cox(np.column_stack([arm == 1, (arm == 1) * x[:, 1], x[:, 1:]]), age, event)
    assert fit.covariance[0, 1, 0, 1] ** 0.5 == pytest.approx(sparse.standard_errors[1], rel=0.15)


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(posterior, "maximise", partial(posterior.maximise, most_steps=1))
    with pytest.warns(sj.SojournWarning, match="personalised model did not converge"):
        fit_coefficients(*sample(200, 2, 0.5), n_arms=2, period_size=200.0, interactions=1.5, tolerance=1e-9)


def test_categories_and_gaps_reach_the_live_model_as_their_codes():
    rng, words = np.random.default_rng(0), {0.0: "north", 1.0: "south"}
    sites = np.append([0.0, 1.0], rng.choice([0.0, 1.0, np.nan], 298))
    world = scenario(300, covariates=1).draw(rng)
    cohort = replace(world, features=Features(sites[:, None], (Covariate("site", tuple(words.values())),)))
    policy, uniforms = sj.PersonalisedThompson(), rng.random(300)
    allocator = partial(policy.allocation, "longer")
    people, expected = run_personalised(policy.model, allocator, cohort, uniforms, 1e-9)
    state = policy.start(2, "longer", 1)
    for person, at in enumerate(cohort.entry):
        state.describe([[words.get(sites[person])]])
        assert state.assign(uniforms[person], at, at)[1][0] == pytest.approx(expected[person], abs=1e-4)
        state.record(person, at + people.duration[person], True)


def test_terms_are_the_linear_terms_held_within_reach_and_bounded_in_number():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.lognormal(9, 2, 400), rng.integers(90, size=(400, 6))]).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    features = Features(values, (Covariate("income"), *[Covariate("ward", tuple(range(90)))] * 6))
    terms = choose_terms(features, 3)
    x = bounded_design(terms, values)
    assert 4 * x.shape[1] == MOST_COEFFICIENTS
    assert terms.NUMBER in terms.level
    income = np.nan_to_num((values[:, 0] - terms.centre[1]) / terms.scale[1])
    assert income.max() > 4
    assert x[:, 2] == pytest.approx(income.clip(-4, 4))


@pytest.mark.parametrize("wild", [9999, 1e300])
def test_one_wild_value_does_not_flatten_a_covariate(wild):
    ages = np.append(np.tile([50.0, 70.0], 100), wild)[:, None]
    x = bounded_design(choose_terms(Features(ages, (Covariate("age"),)), 2), ages)
    assert x[-3:, 1] == pytest.approx([-1, 1, 4])


def test_probabilities_are_the_chances_of_being_best_above_the_floor():
    rng = np.random.default_rng(3)
    root = rng.normal(0, 0.1, (9, 9))
    by_arm = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(3)) @ (root + 0.3 * np.eye(9))
    coefficients, x = (
        Coefficients(rng.normal(0, 0.2, (2, 3)), (by_arm @ by_arm.T).reshape(2, 3, 2, 3)),
        np.array([1, 0.5, -1]),
    )
    allocation = sj.PersonalisedThompson().allocation("longer", np.ones(3, bool), np.zeros(3, int))
    chooser = Chooser.start(allocation, sharpness=1.0)
    decide_for(chooser, coefficients, x, 0)
    draws = multivariate_normal(
        coefficients.mean @ x, np.einsum("aibj,i,j", coefficients.covariance, x, x)
    ).rvs(400_000, 0)
    wins = np.bincount(np.column_stack([np.zeros(len(draws)), draws]).argmin(axis=1)) / len(draws)
    assert chooser.allocation.probabilities == pytest.approx(0.1 / 3 + 0.9 * wins, abs=0.004)


@pytest.mark.parametrize("options", [{}, {"control_share": 0.3, "max_age": 0.1, "planned_size": 300}])
def test_a_live_state_decides_as_a_simulation_does(options, monkeypatch):
    monkeypatch.setattr(live, "TOLERANCE", 1e-13)  # their searches start from different points
    policy, rng = sj.PersonalisedThompson(**options), np.random.default_rng(0)
    world = scenario(400, log_hazard_ratios=[0, 0, 0.2], interactions={"x1": [0, 0.9, 0]}, dropout_rate=2)
    cohort, uniforms = world.draw(rng), rng.random(400)
    people, expected = run_personalised(
        policy.model, partial(policy.allocation, "shorter"), cohort, uniforms, 1e-13
    )
    state = policy.start(3, "shorter", 3)
    for person, at in enumerate(cohort.entry):
        state.describe([cohort.features.values[person].tolist()])
        _, chances = state.assign(uniforms[person], at, at)
        assert chances[0] == pytest.approx(expected[person], abs=1e-5)
        state.record(person, at + people.duration[person], people.event[person])
    assert expected.sum(axis=1) == pytest.approx(1)
    assert expected.min() >= 0.1 / 3 - 1e-12
    assert expected.max() > 0.6


def test_late_outcomes_and_corrections_cannot_force_fits(monkeypatch):
    state, rng, fits = sj.PersonalisedThompson().start(2, "shorter", 1), np.random.default_rng(0), []
    state.describe(rng.standard_normal((5000, 1)).tolist())
    state.assign(rng.random(5000), np.arange(5000.0), -np.inf)
    state.record(np.arange(4000), np.arange(4000) + 9.0, True)
    fit = PersonalisedModel.fit
    monkeypatch.setattr(PersonalisedModel, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    for late in range(300):
        state.record(late, late + 3.0, True)
        state.describe([[0.5]])
        state.assign(0.5, 5000.0 + late, 5000.0 + late)
    assert 2 <= len(fits) <= 4


@pytest.mark.parametrize("better", ["longer", "shorter"])
def test_personalising_cuts_the_regret_where_people_differ(better):
    policies = {"ours": sj.PersonalisedThompson(600), "blind": sj.default_policy(600)}
    result = sj.simulate(scenario(better=better), policies, replicates=8, random_state=0)
    assert result.summary.loc["blind", "regret"] == pytest.approx(300, rel=0.1)
    assert result.ratio("ours", "blind")[0] < 0.5
    assert "power" not in result.summary


def test_a_scenario_resamples_a_table_and_applies_effects_by_name():
    table = pd.DataFrame({"AGE": [40, 60, None, 40, 60], "Site": ["n", "s", "n", "s", None]})
    effects = {"prognostic": {"age": np.log(2)}, "interactions": {"site=n": [0, 1]}}
    world = scenario(40_000, log_hazard_ratios=[0, -0.5], covariates=table, **effects)
    cohort = world.draw(np.random.default_rng(0))
    age, site = cohort.features.values.T
    assert np.array_equal(cohort.best[:, 1], site == 0)
    assert np.median(cohort.times[age == 60, 0]) == pytest.approx(0.025, rel=0.05)
    assert np.median(cohort.times[np.isnan(age), 1]) == pytest.approx(0.05 / np.exp(0.5), rel=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": None}, "need covariates"),
        ({"interactions": {"x9": [0, 1]}}, "x1, x2, x3"),
        ({"interactions": {"x1": [1]}}, "each of the 2 arms"),
        ({"prognostic": [0.5]}, "by the name"),
        ({"log_hazard_ratios": [0, 1], "effect_from": 0.1}, "proportional"),
    ],
)
def test_unusable_covariates_are_refused(settings, message):
    with pytest.raises(sj.InputError, match=message):
        scenario(**settings)


def test_the_policy_is_a_json_value_that_needs_covariates():
    for policy in (sj.PersonalisedThompson(), sj.PersonalisedThompson(50, sharpness=3, floor=0.02)):
        assert sj.Policy.from_json(policy.to_json()) == policy
    with pytest.raises(sj.InputError, match="needs a scenario with covariates"):
        sj.simulate(scenario(covariates=None, interactions=None), policy)
    with pytest.raises(sj.InputError, match="planned_size"):
        sj.HorizonThompson(None)


def test_a_personalised_policy_ignores_what_happens_after_the_goals_time():
    # The second arm is better up to the goal's time, and much worse afterwards.
    rates = [[4, 20], [8, 2]]
    scenario = sj.Scenario.piecewise(2000, breaks=[0.1], rates=rates, better="shorter", covariates=1)
    policy, goal = sj.PersonalisedThompson(2000), sj.SurvivalAt(0.1)
    assert sj.simulate(scenario, policy, goal=goal, replicates=5, random_state=0).regrets.mean().item() < 500
