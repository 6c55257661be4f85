"""The inverse probabilities of treatment and of staying uncensored in one stage."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.regimes.evaluation.study import Study
from sojourn.regimes.stage.censoring import CensoringModel, fit_censoring
from sojourn.regimes.stage.propensity import fit_propensity

#: The least that a fitted probability may be. Known propensities are never floored.
FLOOR = 0.01


def censoring_weights(model: CensoringModel, features: Features, arm: Ints, times: Floats) -> Floats:
    """Return 1 / G just before the times, with G floored."""
    return 1 / np.maximum(model.survival(features, arm, times), FLOOR)


@dataclass(frozen=True)
class StageWeights:
    """Weights for every entrant of a stage, from models fitted to some of them.

    Attributes
    ----------
    propensity : ndarray of shape (n_entrants,)
        Of the arm received.
    length : ndarray of shape (n_entrants,)
        Time in the stage before the horizon.
    carry : ndarray of shape (n_entrants,)
        1 / G just before the end of that time.
    floored : ndarray of shape (n_entrants,)
        Whether either probability was raised to the floor.
    censoring : CensoringModel
    """

    propensity: Floats
    length: Floats
    carry: Floats
    floored: Bools
    censoring: CensoringModel

    @classmethod
    def fit(cls, study: Study, position: int, training: Bools) -> Self:
        """Fit both models to the entrants marked in `training`."""
        stage, features = study.data.stages[position], study.features[position]
        taught: Stage = stage[training]
        propensity, floored = stage.propensity, np.zeros(len(stage), bool)
        if propensity is None:
            model = fit_propensity(
                features[training], taught, covariates=study.propensity_model == "logistic"
            )
            # With many arms, even equal chances come near the floor.
            floor = min(FLOOR, 0.1 / stage.open_arms.shape[1])
            propensity = np.maximum(model.received(features, stage), floor)
            floored = propensity == floor
        censoring = fit_censoring(features[training], taught, study.horizon, study.censoring_model)
        length = np.clip(study.horizon - stage.start, 0, stage.length)
        carry = censoring_weights(censoring, features, stage.arm, length)
        return cls(propensity, length, carry, floored | (carry >= 1 / FLOOR), censoring)
