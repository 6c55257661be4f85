"""Inverse probability weights: normalised within each arm, balanced on the outlook, and capped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.regimes.stage.censoring import CensoringModel
from sojourn.regimes.stage.propensity import poisson_fit, propensity_floor
from sojourn.regimes.stage.risk_set import FLOOR, RiskSet

#: The arm that a regime gives to every entrant of each stage.
Plan: TypeAlias = tuple[Ints, ...]
#: 1 / G is capped at the root of the number of entrants, but never below this.
LEAST_CAP = 10.0
#: A prior under which the outlook moves the log odds of an arm by about 0.3 for each standard deviation.
BALANCE_RIDGE = 10.0


@dataclass(frozen=True)
class StageWeights:
    """The inverse probability weights of every entrant of a stage.

    Attributes
    ----------
    arm, moved : ndarray of shape (n_entrants,)
    counts : ndarray of shape (n_entrants,)
        The sampling weights of those who entered before the horizon, and 0 for the rest.
    propensity : ndarray of shape (n_entrants,)
        Of the arm received.
    carry : ndarray of shape (n_entrants,)
        1 / G just before the end of the time at risk, capped.
    floored : ndarray of shape (n_entrants,)
        Whether either probability was below the floor.
    censoring : CensoringModel
    """

    arm: Ints
    moved: Bools
    counts: Floats
    propensity: Floats
    carry: Floats
    floored: Bools
    censoring: CensoringModel

    @classmethod
    def of(cls, entrants: RiskSet, propensity: Floats, floored: Bools, censoring: CensoringModel) -> Self:
        """Weigh the entrants, given the chance of the arm received and whether it was floored."""
        stage, carry = entrants.stage, entrants.weight_at(censoring, entrants.length)
        return cls(
            arm=stage.arm,
            moved=stage.ending == Ending.MOVED_ON,
            counts=entrants.sampling.weights * entrants.in_time,
            propensity=propensity,
            carry=np.minimum(carry, max(np.sqrt(len(stage)), LEAST_CAP)),
            floored=floored | (carry >= 1 / FLOOR),
            censoring=censoring,
        )

    def balanced(self, entrants: RiskSet, outlook: Floats) -> Self:
        """Tilt fitted propensities until each arm, weighted, has the size and outlook of all eligible.

        The bias of a doubly robust estimate is the product of its two models' errors, and this takes from the
        propensities the part of their error that goes with the outcome. `outlook`, of shape
        (n_arms, n_entrants), is the outcome model's prediction.
        """
        stage, propensity = entrants.stage, self.propensity.copy()
        choosing = (stage.open_arms.sum(axis=1) > 1) & entrants.in_time
        if stage.propensity is not None or not choosing.any():
            return self
        mean_outlook = np.average(outlook, axis=0, weights=stage.open_arms.T)
        ridge = BALANCE_RIDGE * len(entrants) / entrants.sampling.n_units
        for arm in np.unique(stage.arm[choosing]):
            rows = np.flatnonzero(choosing & stage.open_arms[:, arm])
            received, counts = stage.arm[rows] == arm, self.counts[rows]
            scores = np.column_stack([outlook[arm, rows], mean_outlook[rows]])
            # Predictions are single precision, and a smaller spread than this is rounding.
            spread = np.maximum(scores.std(axis=0), 1e-3 * np.abs(scores).max() + 1e-300)
            x = np.column_stack([np.ones(len(rows)), (scores - scores.mean(axis=0)) / spread])
            # Those who received the arm stand in, by their odds against it, for those who did not.
            odds = received * (1 / self.propensity[rows] - 1)
            tilt = poisson_fit(x, counts * ~received, counts * odds, np.array([1.0, ridge, ridge]))[0]
            propensity[rows[received]] = 1 / (1 + odds[received] * np.exp(x[received] @ tilt))
        return replace(self, propensity=np.maximum(propensity, propensity_floor(stage)))


def plan_ratios(weights: Sequence[StageWeights], plan: Plan | None) -> list[Floats]:
    """Return the factor by which each stage multiplies its entrants' weights; None is observed practice.

    It is 1 / propensity for those who follow the plan and 0 for the rest, but for a cap that fades as a study
    grows. If m of n patients have not left the plan, the product of a patient's weights is at most n / √m,
    which is √m times the usual weight. The list ends at a stage that leaves nobody following.
    """
    n_patients = n_following = len(weights[0].arm)
    carried: Floats = np.ones(n_patients)
    ratios = []
    for position, stage in enumerate(weights):
        weight = carried
        if plan is not None:
            weight = carried * (plan[position] == stage.arm) / stage.propensity
        n_following -= int(np.count_nonzero((carried * stage.counts > 0) & (weight == 0)))
        weight = np.minimum(weight, n_patients / np.sqrt(max(n_following, 1)))
        ratios.append(np.divide(weight, carried, out=np.zeros(len(weight)), where=carried > 0))
        carried = (weight * stage.carry)[stage.moved]
        if not weight.any():
            break
    return ratios
