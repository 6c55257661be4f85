import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn.bandits.arrays import People, Posterior, RiskTable
from sojourn.bandits.estimators.partial_likelihood import fit_arms, fit_contrast, work_array
from sojourn.bandits.risk_sets.binned import EDGES, N_BINS, TICKS, BinnedSets, binned_rows, clear_binned
from sojourn.bandits.risk_sets.even_entry import EvenEntrySets, even_entry_rows
from sojourn.bandits.risk_sets.exact import ExactSets, exact_rows
from sojourn.survival.cox import fit_cox
from tests.bandits import slow_cox

cases = given(
    seed=st.integers(0, 10**6),
    n_arms=st.integers(2, 5),
    tied=st.booleans(),
    block=st.sampled_from([7, 50, 1000]),
    stride=st.sampled_from([1, 9, 119]),
)


def merged(people, now, n_arms, block=10**6):
    n = len(people.entry)
    rows = RiskTable.empty(n_arms, n)
    return rows, exact_rows(ExactSets.empty(n, n // block + 1), people, n, now, block, rows)


def binned(people, now, n_arms):
    table, rows = BinnedSets.empty(len(people.entry), 1, n_arms), RiskTable.empty(n_arms, N_BINS)
    clear_binned(table, 2.0, 10**6)
    for moment in np.linspace(0.1, now, 7):
        n_rows = binned_rows(table, people, int(people.entry.searchsorted(moment)), moment, rows, False)
    return rows, n_rows


def fitted(rows, n_rows, prior):
    n_arms = len(rows.at_risk)
    posterior = Posterior.empty(n_arms)
    fit_arms(rows, n_rows, prior, 1e-20, posterior, work_array(n_arms))
    return against_first(posterior.mean, posterior.covariance)


def against_first(mean, covariance):
    contrasts = np.eye(len(mean))[1:] - np.eye(len(mean))[0]
    return contrasts @ mean, contrasts @ covariance @ contrasts.T


def test_three_people_give_the_estimate_solved_by_hand():
    # The likelihood is 1/(r + 2) · r/(r + 1), which peaks at r = √2.
    people = People(
        np.zeros(3), np.array([0, 1, 0], np.int32), np.array([1.0, 2, np.inf]), np.array([True, True, False])
    )
    estimate, _ = fitted(*merged(people, 3.0, 2), prior=0.0)
    assert estimate == pytest.approx(np.log(2) / 2, abs=1e-12)


@cases
def test_merging_keeps_the_risk_sets_exact_as_time_passes(seed, n_arms, tied, block, stride):
    people = slow_cox.random_people(seed, n_arms=n_arms, tied=tied)
    table, rows = ExactSets.empty(120, 120 // block + 1), RiskTable.empty(n_arms, 120)
    for seen in range(0, 120, stride):
        now = people.entry[seen]
        n_rows = exact_rows(table, people, seen, now, block, rows)
        assert slow_cox.listed(rows, n_rows) == slow_cox.risk_sets(people, seen, now, block, n_arms)


@cases
def test_incrementing_keeps_the_risk_sets_exact_under_even_entry(seed, n_arms, tied, block, stride):
    people = slow_cox.random_people(seed, n_arms=n_arms, tied=tied, entry="even")
    table, rows = EvenEntrySets.empty(120), RiskTable.empty(n_arms, 120)
    for seen in range(0, 120, stride):
        n_rows = even_entry_rows(table, people, seen, 1 / 128, block, rows)
        assert slow_cox.listed(rows, n_rows) == slow_cox.risk_sets(people, seen, seen / 128, block, n_arms)


@pytest.mark.parametrize("n_arms", [2, 3, 5])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("block", [100, 1000])
def test_without_a_prior_the_fit_is_cox_regression_with_breslow_ties(n_arms, tied, block):
    people = slow_cox.random_people(n_arms, n=900, n_arms=n_arms, tied=tied)
    time, event, arm = slow_cox.observed(people, 900, 1.0)
    cox = fit_cox(np.eye(n_arms)[arm, 1:], time, event, strata=np.arange(900) // block, ties="breslow")
    estimate, covariance = fitted(*merged(people, 1.0, n_arms, block), prior=0.0)
    np.testing.assert_allclose(estimate, cox.coefficients, atol=1e-8, rtol=0)
    np.testing.assert_allclose(covariance, cox.covariance, atol=1e-8, rtol=0)


@given(seed=st.integers(0, 10**6), n=st.integers(1, 300), n_arms=st.integers(2, 4), barren=st.booleans())
def test_the_prior_keeps_the_fit_finite_even_if_an_arm_has_no_events(seed, n, n_arms, barren):
    people = slow_cox.random_people(seed, n=n, n_arms=n_arms)
    if barren:
        people.event[people.arm == 0], people.duration[people.arm == 0] = False, np.inf
    expected = against_first(*slow_cox.posterior(slow_cox.risk_sets(people, n, 1.0, n, n_arms), n_arms))
    for ours, theirs in zip(fitted(*merged(people, 1.0, n_arms), prior=2.0), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("offset", [-8, -0.4, -0.03, 0.001, 0.03, 3])
def test_any_start_reaches_the_mode_within_the_tolerance(offset):
    rows, n_rows = merged(slow_cox.random_people(1, n=500), 1.0, 2)
    mode, information, _ = fit_contrast(rows, n_rows, 0.0, 1.0, 1e-30)
    estimate, warm_information, _ = fit_contrast(rows, n_rows, mode + offset, 1.0, 1e-6)
    assert estimate == pytest.approx(mode, abs=1e-6)
    assert warm_information == pytest.approx(information, rel=1e-5)


def test_bins_hold_the_exposure_and_events_of_their_ages():
    people = slow_cox.random_people(2, n=400, n_arms=3)
    time, event, arm = slow_cox.observed(people, 400, 1.0)
    edges = EDGES / TICKS * 2
    exposure = np.eye(3)[arm].T @ np.clip(time[:, None] - edges[:-1], 0, np.diff(edges))
    events = np.array([np.histogram(time[event & (arm == code)], edges)[0] for code in range(3)])
    rows, n_rows = binned(people, 1.0, 3)
    np.testing.assert_array_equal(rows.events[:, :n_rows], events[:, events.any(axis=0)])
    np.testing.assert_allclose(
        rows.at_risk[:, :n_rows] / TICKS * 2, exposure[:, events.any(axis=0)], atol=1e-7
    )


def test_binning_moves_the_estimate_by_a_small_part_of_its_error():
    errors = []
    for seed in range(20):
        people = slow_cox.random_people(seed, n=5000)
        exact, variance = fitted(*merged(people, 1.0, 2), prior=2.0)
        errors.append((fitted(*binned(people, 1.0, 2), prior=2.0)[0] - exact) / np.sqrt(variance))
    assert np.sqrt(np.mean(np.square(errors))) < 0.06
