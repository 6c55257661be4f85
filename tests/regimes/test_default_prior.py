"""The default model's candidates, listed by hand, and its shrinkage, against numerical integration."""

import numpy as np
import pytest
from scipy.stats import norm

from sojourn.data.features import Covariate, Features
from sojourn.regimes.models.default import shrinkage
from sojourn.regimes.models.default.candidates import (
    CURVE,
    LEVEL,
    LINE,
    PAIR,
    Candidates,
    Scopes,
    pair_effects,
    single_effects,
)
from sojourn.regimes.models.default.stacking import Stack, StageRows
from sojourn.survival.outcome_curves import OutcomeCurves


def stage(names, arms=("a", "b"), n_current=None):
    """Sixty rows, in which only a covariate called age takes more than two values."""
    rng = np.random.default_rng(len(names))
    values = np.column_stack(
        [rng.random(60) if name == "age" else rng.integers(2, size=60) for name in names]
    )
    outcomes = OutcomeCurves.from_times(np.linspace(0, 1, 5), rng.random(60), np.ones(60, bool))
    features = Features(values * 1.0, tuple(map(Covariate, names)))
    return StageRows(features, n_current or len(names), np.arange(60) % len(arms), arms, outcomes)


def candidates_of(*stages, pairs=()):
    stack = Stack(list(stages))
    return Candidates(stack, Scopes(stack), single_effects(stack) + pair_effects(stack, np.array(pairs)))


def test_two_stages_have_the_candidates_that_one_would_list_by_hand():
    found = candidates_of(stage(["age"]), stage(["age", "old"], n_current=1), pairs=[0, 1])
    assert found.kind.tolist() == [LEVEL, LINE, CURVE, LINE, PAIR]
    assert found.scopes.covers.tolist() == [[1, 0], [0, 1], [1, 1]] * 2
    assert found.scopes.is_contrast.tolist() == [0, 0, 0, 1, 1, 1]
    only_second = [0, 1, 0, 0, 1, 0]
    assert found.possible.tolist() == [[0, 0, 0, 1, 1, 1], [1] * 6, [1] * 6, only_second, only_second]
    assert found.departs.tolist() == [[0, 0, 0, 1, 1, 0], *[[1, 1, 0, 1, 1, 0]] * 2, [0] * 6, [0] * 6]
    assert found.historic.tolist() == [0, 0, 0, 1, 1]


def test_contrasts_are_shared_only_between_stages_with_the_same_arms():
    scopes = candidates_of(stage(["age"]), stage(["age"], ("a", "b", "c"))).scopes
    assert scopes.covers[scopes.is_contrast].tolist() == [[1, 0], [0, 1]]
    contrasts = scopes.patterns[:, scopes.is_contrast[scopes.owner]]
    assert contrasts.sum(axis=0) == pytest.approx([0, 0, 0])
    assert (contrasts.T @ contrasts)[np.triu_indices(3, 1)] == pytest.approx([0, 0, 0])


def weigh(candidates, estimates, information):
    prior = shrinkage.Shrinkage(candidates, np.ones(candidates.possible.shape))
    information = np.full(candidates.owner.shape, information)
    return prior.update(np.reshape(estimates, (-1, 1)) * information, information)


@pytest.mark.parametrize("estimate", [0.02, 0.25, 0.4, 1.5])
def test_the_one_normal_prior_gives_the_posterior_mean_of_the_mixture(estimate):
    # A pair of two-valued covariates has one coefficient, and teaches its class nothing.
    candidates, error = candidates_of(stage(["x", "y"]), pairs=[0, 1]), 0.1
    weight, chance = candidates.weight[-1, 0], shrinkage.PRESENT[PAIR, 0]
    chances = np.append(1 - chance, chance * shrinkage.SIZES / shrinkage.SIZES.sum())
    effect = np.linspace(-4, 4, 80_001)
    density = chances @ norm.pdf(effect, 0, np.sqrt(weight * shrinkage.VARIANCES)[:, None])
    density *= norm.pdf(estimate, effect, error)
    variance = weight * weigh(candidates, [0, 0, 0, estimate], error**-2)[0][-1, 0]
    assert estimate * variance / (variance + error**2) == pytest.approx(
        effect @ density / density.sum(), rel=1e-6
    )


def test_a_doubtful_effect_is_believed_more_where_others_of_its_class_are_real():
    candidates = candidates_of(stage(list("abcdefghijkl")))
    among_real, among_absent = (
        weigh(candidates, [0, 0.15, *[others] * 11], 100.0)[2][1, 0] for others in (0.5, 0)
    )
    assert among_real > 0.8 > 0.4 > among_absent
