import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sojourn.regimes.value.following import Fates, follow


def plainly(weights, cell, died, mover, after, mass, inflow):
    """One row's losses, a knot and a neighbour at a time."""
    n_knots = len(inflow)
    losses = np.zeros((after.shape[1] // n_knots, n_knots))
    for knot in range(n_knots):
        at_risk, gone = weights[cell >= knot].sum(), 0.0
        for member in np.flatnonzero((cell == knot) & (weights > 0)):
            part = mass * weights[member] / at_risk
            if died[member]:
                losses[:, knot:] += part
            if mover[member] >= 0:
                losses += part * after[mover[member]].reshape(losses.shape)
            gone += part * (died[member] or mover[member] >= 0)
        mass += inflow[knot] - gone
    return losses.ravel()


@pytest.mark.parametrize("n_plans, n_forests, moving", [(1, 1, 0.0), (1, 2, 0.5), (4, 2, 0.4), (7, 3, 1.0)])
def test_the_kernel_agrees_with_its_plain_twin(n_plans, n_forests, moving):
    random, n_rows, n_members, n_knots = np.random.default_rng(n_plans), 9, 40, 7
    cell, moved = random.integers(n_knots, size=n_members), random.random(n_members) < moving
    died = ~moved & (random.random(n_members) < 0.6)
    mover = np.where(moved, random.permutation(n_members), -1)
    after, inflow = random.random((n_members, n_plans * n_knots)), random.normal(size=(n_rows, n_knots))
    forests = []
    for _ in range(n_forests):  # a neighbour may be listed twice, and a row may have none
        pointers = np.append(0, random.integers(0, 30, n_rows).cumsum())
        listed = random.random(pointers[-1]), random.integers(n_members, size=pointers[-1]), pointers
        forests.append(sparse.csr_array(listed, shape=(n_rows, n_members)))
    received = np.arange(n_rows) % 2 == 0

    unit, flowed = follow(forests, Fates.of(cell, died, mover, after), received, inflow)

    for row, weights in enumerate(sum(forest.toarray() for forest in forests)):
        fates = weights, cell, died, mover, after
        assert_allclose(unit[row], plainly(*fates, 1.0, np.zeros(n_knots)), atol=1e-5)
        assert_allclose(flowed[row], plainly(*fates, 0.0, inflow[row]) * received[row], atol=1e-5)
