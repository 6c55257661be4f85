import dataclasses
from math import log, sqrt

import numpy as np
import pytest
from scipy import special, stats

import sojourn as sj
from sojourn.bandits.allocation import pick
from sojourn.bandits.thompson import beta_below
from sojourn.errors import InputError
from tests.bandits import slow_cox
from tests.bandits.slow_cox import peek

EVERY_POLICY = [
    sj.SurvivalThompson(floor=0.05, max_age=0.5),
    sj.HorizonThompson(np.int64(300), control_share=0.3, periods=4),
    sj.BalanceRule(300),
    sj.SurvivalExploreThenCommit(np.float64(12.5)),
    sj.DichotomisedThompson(0.1),
    sj.DichotomisedExploreThenCommit(0.1, 8),
    sj.NaiveThompson(),
    sj.EqualAllocation(),
    sj.default_policy(),
    sj.default_policy(1000),
]


def loaded(policy, people, n_arms, better="shorter"):
    state = policy.start(n_arms, better)
    state.extend(people.arm, people.entry)
    state.record(np.arange(len(state)), people.entry + people.duration, people.event)
    return state


def slow_posterior(people, n_arms, block=10**6):
    return slow_cox.posterior(slow_cox.risk_sets(people, len(people.arm), 1.0, block, n_arms), n_arms)


def z_of_second(people, block=10**6):
    mean, covariance = slow_posterior(people, 2, block)
    return (mean[1] - mean[0]) / sqrt(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1])


@pytest.mark.parametrize("policy", EVERY_POLICY, ids=lambda policy: policy.name)
def test_a_policy_is_a_frozen_value_that_survives_json(policy):
    assert {sj.Policy.from_json(policy.to_json())} == {policy}
    with pytest.raises(dataclasses.FrozenInstanceError):
        policy.floor = 0.2


@pytest.mark.parametrize("policy", EVERY_POLICY, ids=lambda policy: policy.name)
def test_with_nothing_known_the_competing_arms_are_equally_likely(policy):
    first = policy.control_share or 0.5
    assert peek(policy.start(2, "longer"), 0, -np.inf) == pytest.approx([first, 1 - first])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sj.SurvivalThompson(floor=-0.1), "floor"),
        (lambda: sj.SurvivalThompson(floor="some"), "floor"),
        (lambda: sj.SurvivalThompson(floor=0.4).check(3), "sum past 1"),
        (lambda: sj.SurvivalThompson(floor=0.2, control_share=0.7).check(3), "sum past 1"),
        (lambda: sj.SurvivalThompson(floor=0.2, control_share=0.1).check(3), "below the floor"),
        (lambda: sj.SurvivalThompson(max_age=0), "max_age"),
        (lambda: sj.SurvivalThompson(periods=0), "periods"),
        (lambda: sj.HorizonThompson(10.5), "planned_size"),
        (lambda: sj.DichotomisedThompson(float("nan")), "cutpoint"),
        (lambda: sj.SurvivalExploreThenCommit(5).check(3), "two arms"),
        (lambda: sj.SurvivalExploreThenCommit(5, control_share=0.5), "control_share"),
        (lambda: sj.EqualAllocation().start(2, None), "better"),
        (lambda: sj.EqualAllocation().start(1, "longer"), "arms"),
        (lambda: sj.Policy.from_json("{"), "not valid JSON"),
        (lambda: sj.Policy.from_json("[]"), "name with settings"),
        (lambda: sj.Policy.from_dict({"name": "greedy"}), "survival-thompson"),
        (lambda: sj.Policy.from_dict({"name": "balance"}), "needs planned_size"),
        (lambda: sj.Policy.from_dict({"name": "equal", "cutpoint": 3}), "has no cutpoint"),
    ],
)
def test_impossible_settings_are_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(("better", "sign"), [("shorter", 1), ("longer", -1)])
def test_survival_thompson_gives_the_posterior_chance_of_being_best(better, sign):
    people = slow_cox.random_people(3)
    second = peek(loaded(sj.SurvivalThompson(), people, 2, better), 1, 1)[1]
    assert second == pytest.approx(special.ndtr(sign * z_of_second(people)), abs=1e-7)


def test_periods_compare_people_only_with_those_who_entered_with_them():
    people = slow_cox.random_people(3)
    second = peek(loaded(sj.SurvivalThompson(periods=25), people, 2), 1, 1)[1]
    assert second == pytest.approx(special.ndtr(z_of_second(people, block=40)), abs=1e-7)


def test_max_age_censors_everyone_at_that_age():
    people = slow_cox.random_people(4)
    cut = people._replace(
        duration=people.duration.clip(max=0.2), event=people.event & (people.duration <= 0.2)
    )
    state = sj.SurvivalThompson(max_age=0.2).start(2, "shorter")
    state.extend(people.arm, people.entry)
    ended = np.flatnonzero(np.isfinite(people.duration))
    state.record(ended, (people.entry + people.duration)[ended], people.event[ended])
    assert peek(state, 1, 1)[1] == pytest.approx(special.ndtr(z_of_second(cut)), abs=1e-7)


@pytest.mark.parametrize(("planned", "to_come"), [(1000, 880), (120, 120), (50, 80)])
def test_horizon_thompson_narrows_by_the_people_to_come_and_doubles_an_overrun_plan(planned, to_come):
    people = slow_cox.random_people(5)
    z = z_of_second(people)
    narrowing = sqrt(1 + 50 * np.sum(people.arm == (z < 0)) / to_come)
    trailing = peek(loaded(sj.HorizonThompson(planned), people, 2), 1, 1).min()
    assert z / -special.ndtri(trailing) == pytest.approx(np.sign(z) / narrowing, abs=1 / 256)


@pytest.mark.parametrize("n_arms", [3, 4, 5, 30])
@pytest.mark.parametrize(
    "policy",
    [sj.default_policy(100), sj.BalanceRule(100), sj.DichotomisedThompson(1), sj.NaiveThompson()],
    ids=lambda policy: policy.name,
)
def test_many_arms_start_level(policy, n_arms):
    assert peek(policy.start(n_arms, "shorter"), 0, 0) == pytest.approx(1 / n_arms, abs=1e-12)


@pytest.mark.parametrize("n", [4, 30, 500])
@pytest.mark.parametrize("n_arms", [3, 5, 8])
@pytest.mark.parametrize("lopsided", [False, True])
def test_quadrature_agrees_with_draws_from_the_posterior(n, n_arms, lopsided):
    rng = np.random.default_rng(n_arms)
    people = slow_cox.random_people(6, n=n)
    shares = 0.3 ** np.arange(n_arms) if lopsided else np.ones(n_arms)
    people.arm[:] = rng.choice(n_arms, n, p=shares / shares.sum())
    draws = rng.multivariate_normal(*slow_posterior(people, n_arms), size=400_000)
    expected = np.bincount(draws.argmax(axis=1), minlength=n_arms) / len(draws)
    assert peek(loaded(sj.SurvivalThompson(), people, n_arms), 1, 1) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("shapes", [(1, 1), (1, 900), (40, 3), (11, 5000), (16, 16), (16, 5000), (700, 300)])
def test_the_beta_distribution_function_is_accurate(shapes):
    levels = np.linspace(0.001, 0.999, 25)
    found = [beta_below(odds, *map(float, shapes)) for odds in special.logit(stats.beta.ppf(levels, *shapes))]
    assert found == pytest.approx(levels, abs=5e-4)


@pytest.mark.parametrize(
    ("n", "n_arms", "better"), [(8, 2, "shorter"), (300, 2, "longer"), (90, 4, "shorter")]
)
def test_dichotomised_thompson_counts_only_those_who_reached_the_cutpoint(n, n_arms, better):
    people = slow_cox.random_people(7, n=n, n_arms=n_arms)
    matured, early = people.entry <= 0.7, people.duration <= 0.3
    yes, no = (np.bincount(people.arm[matured & x], minlength=n_arms) for x in (early & people.event, ~early))
    draws = np.random.default_rng(0).beta(yes + 1, no + 1, (400_000, n_arms))
    winners = draws.argmax(axis=1) if better == "shorter" else draws.argmin(axis=1)
    found = peek(loaded(sj.DichotomisedThompson(0.3), people, n_arms, better), 1, 1)
    assert found == pytest.approx(np.bincount(winners) / len(draws), abs=0.006)


def test_the_naive_policy_is_a_t_statistic_on_observed_event_times():
    people = slow_cox.random_people(8)
    time, event, arm = slow_cox.observed(people, 120, 1.0)
    z = stats.ttest_ind(time[event & (arm == 0)], time[event & (arm == 1)]).statistic
    assert peek(loaded(sj.NaiveThompson(), people, 2), 1, 1)[1] == pytest.approx(special.ndtr(z))


def test_the_balance_rule_gives_the_trailing_arm_exactly_when_it_is_inside_the_boundary():
    outcomes = set()
    for seed in range(40):
        people = slow_cox.random_people(seed)
        people.arm[::2] = 1
        z, counts = z_of_second(people), np.bincount(people.arm)
        events, share = slow_cox.observed(people, 120, 1.0)[1].sum(), (counts[0] + 1) / 122
        boundary = sqrt(1.7 * sqrt((events + 1) / 121 * log(900 / 121)) * -log(4 * share * (1 - share)))
        outcomes.add(first := z < boundary)
        assert peek(loaded(sj.BalanceRule(900), people, 2), 1, 1).tolist() == [first, not first]
    assert outcomes == {True, False}


def test_explore_then_commit_waits_for_its_precision_and_then_never_changes():
    people = slow_cox.random_people(11, n=400)
    _, covariance = slow_posterior(people, 2)
    precision = 1 / (covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]) - 1
    waiting, ready = (loaded(sj.SurvivalExploreThenCommit(precision + x), people, 2) for x in (0.01, -0.01))
    assert z_of_second(people) > 0
    assert peek(waiting, 1, 1).tolist() == [0.5, 0.5]
    assert peek(ready, 1, 1, previous=[0.5, 0.5]).tolist() == [0, 1]
    assert peek(ready, 1, 1, previous=[1, 0]).tolist() == [1, 0]


def test_floors_and_a_control_share_bound_a_clear_leader():
    people = slow_cox.random_people(10, n=3000, n_arms=3)
    for policy, expected in [
        (sj.SurvivalThompson(floor=0.1), [0.1, 0.1, 0.8]),
        (sj.default_policy(5000), [1 / 30, 1 / 30, 28 / 30]),
        (sj.SurvivalThompson(floor=0.1, control_share=0.4), [0.4, 0.1, 0.5]),
        (sj.EqualAllocation(control_share=0.5), [0.5, 0.25, 0.25]),
    ]:
        assert peek(loaded(policy, people, 3), 1, 1) == pytest.approx(expected, abs=1e-4)


def test_an_arm_with_no_probability_is_never_picked():
    probabilities = np.array([0, 0.3, 0, 0.7 - 1e-15, 0])
    assert [pick(probabilities, draw) for draw in (0.0, 0.29, 0.3, 1 - 2**-53)] == [1, 1, 3, 3]
