import subprocess
import sys

import numpy as np
import pytest

import sojourn as sj
from sojourn.bandits.live import MOST_EXACT
from sojourn.errors import InputError
from tests.bandits import slow_cox
from tests.bandits.slow_cox import peek

POLICIES = [
    sj.default_policy(3000),
    sj.SurvivalThompson(max_age=0.2),
    sj.BalanceRule(20_000),
    sj.DichotomisedThompson(0.1),
    sj.NaiveThompson(),
]
each_policy = pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.name)


def reopened(policy, state):
    fresh = policy.start(state.n_arms, "shorter")
    fresh.extend(state.arms, state.entries)
    ended = np.flatnonzero(np.isfinite(state.ends))
    fresh.record(ended, state.ends[ended], state.events[ended])
    return fresh


def started(policy, n, n_arms, origin=0.0):
    people = slow_cox.random_people(n, n=n, n_arms=n_arms)
    state = policy.start(n_arms, "shorter")
    # The arms are shuffled so that they are alike, and no probability is stuck at 0 or 1.
    state.extend(np.random.default_rng(0).permutation(people.arm), origin + people.entry)
    state.record(np.arange(n), origin + people.entry + people.duration, people.event)
    return state


@each_policy
@pytest.mark.parametrize(("n", "n_arms"), [(40, 2), (960, 3), (MOST_EXACT - 30, 2), (MOST_EXACT + 900, 3)])
def test_reopening_gives_the_same_bits_after_late_wrong_and_withdrawn_outcomes(policy, n, n_arms):
    rng, state, now = np.random.default_rng(1), started(policy, n, n_arms, origin=20_000.0), 20_001.0
    for _ in range(50):
        now += rng.choice([0, 0.001, 0.1])
        known = now - rng.choice([0, 0, 0, 0.01, 0.3])
        who = rng.integers(len(state), size=rng.integers(6))
        ends = state.entries[who] + rng.choice([0, 0.05, 0.3, 1, np.inf], len(who))
        state.record(who, ends, (rng.random(len(who)) < 0.7) & np.isfinite(ends))
        expected = peek(reopened(policy, state), now, known)
        assert expected.sum() == pytest.approx(1)
        np.testing.assert_array_equal(state.assign(rng.random(4), now, known)[1][0], expected)


@each_policy
@pytest.mark.parametrize("n", [200, MOST_EXACT - 100])
def test_a_batch_equals_its_people_one_at_a_time(policy, n):
    together, apart = started(policy, n, 3), started(policy, n, 3)
    uniforms, moments = np.random.default_rng(2).random(300), np.repeat([1, 1.01, 1.5], 100)
    arms, probabilities = together.assign(uniforms, moments, np.inf)
    singles = [apart.assign(draw, at, np.inf) for draw, at in zip(uniforms, moments, strict=True)]
    np.testing.assert_array_equal(arms, [arm[0] for arm, _ in singles])
    np.testing.assert_array_equal(probabilities, [row[0] for _, row in singles])


def test_endless_corrections_do_not_overflow_the_binned_table():
    policy = sj.SurvivalThompson()
    state = started(policy, MOST_EXACT + 100, 2)
    state.assign(0.5, 1, 1)
    state.record(np.zeros(50_000, int), np.linspace(1.1, 1.2, 50_000), True)
    np.testing.assert_array_equal(peek(state, 1.3, 1.3), peek(reopened(policy, state), 1.3, 1.3))


@each_policy
@pytest.mark.parametrize("n", [300, 3 * MOST_EXACT])
def test_nothing_after_the_complete_moment_is_used(policy, n):
    state = started(policy, n, 2)
    before = peek(state, 1, 0.6)
    state.record(np.flatnonzero(state.ends > 0.6), np.inf, False)
    np.testing.assert_array_equal(peek(reopened(policy, state), 1, 0.6), before)


@pytest.mark.parametrize("n", [300, 2 * MOST_EXACT])
@pytest.mark.parametrize("unit", [1e-3, 86_400e3])
def test_the_unit_of_time_does_not_matter(n, unit):
    state, scaled = started(sj.SurvivalThompson(), n, 2), sj.SurvivalThompson().start(2, "shorter")
    scaled.extend(state.arms, state.entries * unit)
    scaled.record(np.arange(n), state.ends * unit, state.events)
    tolerance = 1e-9 if n <= MOST_EXACT else 0.03
    assert peek(scaled, unit, unit) == pytest.approx(peek(state, 1, 1), abs=tolerance)


@pytest.mark.parametrize(
    "policy",
    [
        *POLICIES,
        sj.default_policy(70),
        sj.SurvivalExploreThenCommit(9),
        sj.DichotomisedExploreThenCommit(0.1, 5),
    ],
    ids=lambda policy: policy.name,
)
@pytest.mark.parametrize("entry", [{}, {"enrolment": "random"}, {"batches": 16, "rounding": 1 / 32}])
def test_a_live_run_assigns_the_same_arms_as_the_simulator(policy, entry):
    scenario = sj.Scenario.weibull(256, log_hazard_ratios=[0, 0.3], median=0.1, better="longer", **entry)
    rng = np.random.default_rng(3)
    cohort, uniforms = scenario.draw(rng), rng.random(256)
    simulated = policy.runner(256, 2, "longer", "exact")(cohort, uniforms)
    state, previous = policy.start(2, "longer"), None
    for person, at in enumerate(cohort.entry):
        (arm,), (previous,) = state.assign(uniforms[person], at, at, previous)
        state.record(person, at + cohort.times[person, arm], True)
    np.testing.assert_array_equal(state.arms, simulated.arm)


def test_a_retired_arm_gets_nobody_and_a_new_arm_is_explored():
    state = started(sj.default_policy(), 600, 3)
    state.set_active(1, False)
    new = state.add_arm()
    probabilities = peek(state, 1, 1)
    assert probabilities[1] == 0
    assert 0.3 < probabilities[new] < 0.6
    assert probabilities.sum() == pytest.approx(1)
    for arm in (0, 2):
        state.set_active(arm, False)
    assert peek(state, 1, 1) == pytest.approx([0, 0, 0, 1])
    with pytest.raises(InputError, match="last open arm"):
        state.set_active(new, False)


def test_closing_an_arm_under_explore_then_commit_is_final():
    state = started(sj.SurvivalExploreThenCommit(1000), 100, 2)
    state.set_active(0, False)
    assert peek(state, 1, 1).tolist() == [0, 1]
    with pytest.raises(InputError, match="for good"):
        state.set_active(0, True)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda state: state.extend(2, 1.0),
        lambda state: state.extend([0, 1], [2.0, 1.5]),
        lambda state: state.assign(0.5, 0.1, 0.1),
        lambda state: state.assign(0.5, np.nan, 1),
        lambda state: state.assign(0.5, 1, np.nan),
        lambda state: state.record(50, 2.0, True),
        lambda state: state.record([0, 49], [2.0, 0.0], True),
    ],
)
def test_a_refused_call_changes_nothing(mistake):
    state = started(sj.SurvivalThompson(), 50, 2)
    before = peek(state, 3, 3)
    with pytest.raises(InputError):
        mistake(state)
    assert len(state) == state.assigned.sum() == 50
    np.testing.assert_array_equal(peek(state, 3, 3), before)


def test_the_live_path_imports_no_heavy_package():
    code = "import sys, sojourn as sj; sj.default_policy(), sj.compare_arms; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "sklearn", "scipy.stats"} & set(loaded.split())
