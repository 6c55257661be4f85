"""The hazards at which a mixed population has stated shares with the event."""

import numpy as np

from sojourn.aliases import Floats
from sojourn.bandits.scenarios.circumstances import Circumstances
from sojourn.bandits.scenarios.covariate_effects import CovariateEffects
from sojourn.errors import InputError

#: The covariates' effects are drawn for so many people, who are averaged in so many groups of like risk.
N_DRAWN, N_RISK_GROUPS = 100_000, 100
#: A competing event's hazard is summed over so many steps of age.
N_STEPS = 200
#: A cumulative hazard is sought with its logarithm between minus and plus this.
WIDEST_LOG_HAZARD = 100.0


def hazards_for_shares(
    shares: Floats, by: float, shape: float, circumstances: Circumstances, population: CovariateEffects | None
) -> Floats:
    """Return each arm's Weibull hazard summed to the age `by`, before people's own factors on it.

    The share is concave in the hazard, so people who differ have fewer events than their mean hazard gives.
    """
    from scipy.optimize import brentq  # slow to load

    factors, weights = circumstances.mixture
    effects = np.zeros((1, len(shares)))
    if population is not None:
        drawn = np.sort(population.draw(np.random.default_rng(0), N_DRAWN)[1], axis=0)
        effects = drawn.reshape(N_RISK_GROUPS, -1, len(shares)).mean(axis=1)
    ages = np.linspace(0, by, 1 + (N_STEPS if circumstances.competing_rate.any() else 1))
    middles = (ages[1:] + ages[:-1]) / 2

    def excess(log_hazard: float, arm: int) -> float:
        hazards = np.outer(np.exp(log_hazard + effects[:, arm]), (ages / by) ** shape)
        with_event = weights @ -np.expm1(-factors[:, None, None] * hazards).mean(axis=1)
        not_ruled_out = np.exp(-circumstances.competing_rate[arm] * middles)
        return float(np.diff(with_event) @ not_ruled_out - shares[arm])

    arms = range(len(shares))
    if any(excess(WIDEST_LOG_HAZARD, arm) < 0 for arm in arms):
        raise InputError("Competing events leave too few people for these shares. Lower competing_rate.")
    return np.exp([brentq(excess, -WIDEST_LOG_HAZARD, WIDEST_LOG_HAZARD, (arm,)) for arm in arms])
