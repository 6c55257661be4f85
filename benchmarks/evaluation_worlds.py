"""Small two-stage populations with exponential times, whose regimes' values are known."""

import numpy as np
from scipy.special import expit

from sojourn import Rule, Trajectories
from sojourn.data.features import Covariate
from sojourn.data.schema import Schema
from sojourn.data.stages import Ending, Stage, StageSchema

BEST_RULE = Rule([lambda history: history["x"] > 0, lambda history: history["z"] > 0])


def two_stages(first, second, names=("x", "z"), n_arms=2):
    """Join two stages of (covariate, arm, length, ending); the second is cut to its entrants."""
    moved, stages = first[3] == Ending.MOVED_ON, []
    for (covariate, arm, length, ending), start, rows in (
        (first, 0 * first[2], moved | True),
        (second, first[2], moved),
    ):
        is_open = np.ones((len(arm), n_arms), bool)
        stages.append(
            Stage(np.arange(len(arm)), covariate[:, None] * 1.0, arm * 1, start, length, ending, is_open)[
                rows
            ]
        )
    schema = Schema(
        tuple(StageSchema(k + 1, tuple(range(n_arms)), (Covariate(name),)) for k, name in enumerate(names))
    )
    return Trajectories(np.arange(len(moved)), tuple(stages), schema, "longer")


def race(rng, *rates):
    """Return the first of exponential times to censoring, the event and a move, and which it was."""
    times = np.array([rng.exponential(1 / rate) for rate in np.broadcast_arrays(*rates)])
    return times.min(axis=0), times.argmin(axis=0)


def confounded(n, seed, effect=1.0, arms=None, censoring=1.0):
    """Arms and censoring both depend on the history. With effect=0 no arm is better for anyone.

    `arms(x, z)` forces the arms; z is None at the first stage.
    """
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n)
    a1 = rng.random(n) < expit(1.2 * x) if arms is None else arms(x, None)
    lost = censoring * np.exp(-1.2 + 0.9 * x)
    first = race(rng, lost, np.exp(-1.2 + 0.9 * x - effect * 0.8 * a1 * x), np.exp(0.3 * x))
    z = rng.random(n) < expit(-0.5 + x + effect * 0.5 * a1)
    a2 = rng.random(n) < expit(-0.8 + 0.8 * x + 1.2 * z) if arms is None else arms(x, z)
    lost = censoring * np.exp(-1.5 + 0.5 * x + z)
    second = race(rng, lost, np.exp(-0.7 + 0.6 * x + 1.2 * z + effect * a2 * (0.6 - 1.4 * z)))
    return two_stages((x, a1, *first), (z, a2, *second))


def true_values(effect=1.0, arms=None, n=2_000_000):
    """Return the mean to 2 and the survival at 1.5 in `confounded`, from uncensored patients."""
    first, second = confounded(n, 10**6, effect, arms, censoring=1e-12).stages
    life = first.length.copy()
    life[second.patients] += second.length
    return np.array([np.minimum(life, 2).mean(), (life > 1.5).mean()])


def uneven_groups(n, seed):
    """One arm; the group that moves on sooner is censored sooner too. Survival at 1 is 0.5561."""
    rng = np.random.default_rng(seed)
    group, arm = rng.integers(2, size=n), np.zeros(n, int)
    first = race(rng, np.where(group, 1, 0.05), 0.1, np.where(group, 2, 0.4))
    second = rng.exponential(0.5, n), np.full(n, Ending.EVENT)
    return two_stages((group, arm, *first), (0 * group, arm, *second), ("group", "nothing"), n_arms=1)
