from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

from sojourn.data.features import Covariate, Features
from sojourn.regimes.models.values import chain
from sojourn.regimes.models.values.factors import Factors
from sojourn.regimes.models.values.sweep import N_CHOICES, SAME_TERM, Prior, Rows, Slots, Work, sweep


def test_the_sweep_visits_each_product_as_often_as_its_exact_posterior_says():
    rng, n = np.random.default_rng(0), 30
    codes, tables = (
        rng.integers(3, size=(2, n)).astype(np.uint16),
        rng.normal(size=(2, 3, 2)).astype(np.float32),
    )
    arm, weights, outcome = rng.integers(2, size=n), rng.uniform(0.5, 2, n), rng.normal(size=n)
    prior = Prior(
        factors=np.array([[0.4, 0.1], [0.2, 0.3]]),
        terms=np.ones((1, 2)),
        heredity=0.0,
        orders=np.array([[0.1, 0.3, 0.4, 0.2]]),
        patterns=np.array([[1, 1], [0, 1]], np.float32),
        variances=np.array([0.1, 0.5]),
        kinds=np.array([[0.7, 0.3]]),
        taper=0.3,
    )
    exact = Counter({((), 0): 0.1 * multivariate_normal(cov=np.diag(1 / weights)).pdf(outcome)})
    for order, kind in product((1, 2, 3), (0, 1)):
        for factors in product(range(4), repeat=order):
            x = np.prod([tables[f // 2, codes[f // 2], f % 2] for f in factors], axis=0)
            x = (x - np.average(x, weights=weights)) * prior.patterns[kind, arm]
            covariance = np.diag(1 / weights) + prior.variances[kind] * 0.3 ** (order - 1) * np.outer(x, x)
            repeats = sum(one // 2 == other // 2 for i, one in enumerate(factors) for other in factors[:i])
            chance = prior.orders[0, order] * prior.kinds[0, kind] * prior.factors.take(factors).prod()
            exact[tuple(sorted(factors)), kind] += (
                chance * SAME_TERM**repeats * multivariate_normal(cov=covariance).pdf(outcome)
            )

    rows = Rows(codes, tables, arm, *np.array([weights, outcome, outcome, outcome, weights], np.float32))
    slots = Slots(
        np.full((1, 3), -1),
        np.zeros(1, np.int64),
        np.zeros((1, 2)),
        np.zeros(1),
        np.zeros((1, n), np.float32),
    )
    work, visits, n_sweeps = Work.for_chain(rows, prior), Counter(), 40_000
    for _ in range(n_sweeps):
        sweep(rows, prior, slots, rng.random((1, N_CHOICES)), rng.normal(size=1), False, work)
        factors = tuple(sorted(slots.factors[slots.factors >= 0].tolist()))
        visits[factors, int(slots.kind[0]) * bool(factors)] += 1
    assert max(abs(visits[key] / n_sweeps - mass / exact.total()) for key, mass in exact.items()) < 0.01
    np.testing.assert_allclose(rows.residuals + slots.fits[0], outcome, atol=1e-3)


def test_the_metropolis_step_gives_the_logistic_models_posterior():
    """Two events among ten patients who seldom have any, which the normal model overstates."""
    rng, n, usual = np.random.default_rng(0), 100, -3.5
    codes, arm, outcome = (
        (np.arange(n) < 10).astype(np.uint16)[None],
        np.zeros(n, np.int64),
        np.isin(np.arange(n), [0, 1, 50]),
    )
    tables, slope = np.array([[[0], [1]]], np.float32), expit(usual) * expit(-usual)
    working = usual + (outcome - expit(usual)) / slope
    one = np.ones((1, 1))
    prior = Prior(one, one, 0.0, np.array([[0.9, 0.1, 0, 0]]), one.astype(np.float32), np.array([4.0]), one)
    coefficients = np.linspace(-10, 10, 2001)
    log_odds = usual + np.outer(coefficients, codes[0] - 0.1)
    likelihood = np.exp((outcome * log_odds - np.log1p(np.exp(log_odds))).sum(axis=1))
    mass = 0.1 * likelihood / likelihood[1000] * multivariate_normal(cov=4).pdf(coefficients) * 0.01
    means = []
    for exact in (True, False):
        rows = Rows(
            codes,
            tables,
            arm,
            *np.array([np.full(n, slope), working - usual, working, outcome, np.ones(n)], np.float32),
        )
        slots = Slots(
            np.full((1, 3), -1), arm[:1].copy(), np.zeros((1, 2)), np.zeros(1), np.zeros((1, n), np.float32)
        )
        work, total = Work.for_chain(rows, prior), 0
        for _ in range(30_000):
            sweep(rows, prior, slots, rng.random((1, N_CHOICES)), rng.normal(size=1), exact, work)
            total += slots.coefficient[0, 1]
        means.append(total / 30_000)
    assert means[0] == pytest.approx(mass @ coefficients / (mass.sum() + 0.9), abs=0.1)
    assert means[1] > 2 * means[0]


def sample(n, n_columns, n_arms, seed=0):
    rng = np.random.default_rng(seed)
    x, arm = rng.normal(size=(n, n_columns)), rng.integers(n_arms, size=n)
    x[::9, 0] = np.nan
    chance = expit(x[:, 1] + 2 * (arm == 1) * (x[:, -1] > 0.5))
    features = Features(x, tuple(Covariate(f"x{j}") for j in range(n_columns)))
    return chain.Sample(features, arm, (rng.random(n) < chance) * 1.0, np.ones(n), n_arms, np.ones(n))


@pytest.mark.parametrize("n_arms", [1, 2, 4])
def test_the_kept_draws_are_the_chains_own_log_odds(n_arms):
    rows, rng = sample(300, 3, n_arms), np.random.default_rng(0)
    state, sweeps, log_odds = chain._Chain(rows, [2]), [], []
    state.expand(1)
    for _ in range(chain.N_DRAWS):
        sweeps.append(state.step(rng.normal(size=len(state.always)), rng))
        log_odds.append(state.offset + state.coefficients @ state.always + state.slots.fits.sum(axis=0))
    draws = state.posterior(sweeps).draws(rows.features)[rows.arm, 1:, np.arange(300)]
    np.testing.assert_allclose(draws.T, expit(log_odds), atol=1e-5)


def test_among_many_covariates_those_that_matter_and_those_named_are_kept():
    rows = sample(1500, 200, 2)
    factors = Factors.fit(rows.features, rows.outcome, rows.arm, favoured=[77])
    assert {1, 77, 199} <= set(factors.binning.terms.column)
    assert factors.prior.sum() == pytest.approx(24 / 200, rel=0.1)
