"""The estimated value of linear rules, which `SurvivalRuleSearch` maximises."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from sojourn.aliases import Floats
from sojourn.data.design import LinearTerms
from sojourn.data.trajectories import History, Trajectories
from sojourn.regimes.stage.censoring import CensoringKind
from sojourn.regimes.stage.propensity import chance_received
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.value.augmented_kaplan_meier import AugmentedCurve
from sojourn.regimes.value.weighted_kaplan_meier import WeightedKaplanMeier
from sojourn.survival.criteria import Criterion


class RuleValues:
    """A function from each stage's coefficients to the criterion, as a share of its greatest value."""

    def __init__(
        self,
        data: Trajectories,
        criterion: Criterion,
        terms: Sequence[LinearTerms],
        history: History,
        *,
        smooth: bool,
        augmented: bool,
        censoring: CensoringKind,
    ) -> None:
        self._stages, self._smooth, horizon = data.stages, smooth, criterion.end
        risk_sets = [RiskSet.of(data, position, horizon, history) for position in range(len(data.stages))]
        self._x = [own(each.features) for own, each in zip(terms, risk_sets, strict=True)]
        self._chances = [chance_received(each.features, each.stage)[0] for each in risk_sets]
        self._forced = [np.flatnonzero(stage.open_arms.sum(axis=1) == 1) for stage in data.stages]
        self._curve: AugmentedCurve | WeightedKaplanMeier
        if augmented:
            x = LinearTerms.identifiable(risk_sets[0].features)(risk_sets[0].features)
            self._curve = AugmentedCurve.of(data, x, self._chances[0], horizon)
        elif len(risk_sets) == 1 and censoring == "kaplan-meier":  # a weight that all share cancels
            self._curve = WeightedKaplanMeier.of(risk_sets, [None])
        else:
            self._curve = WeightedKaplanMeier.of(
                risk_sets, [each.fit_censoring(censoring) for each in risk_sets]
            )
        self._shares = criterion.step_weights(self._curve.times) / criterion.ceiling

    def __call__(self, rules: Sequence[Floats]) -> float:
        """Return the value of giving the second arm where a stage's terms times its coefficients exceed 0."""
        seconds = [self._second(position, rule) for position, rule in enumerate(rules)]
        if isinstance(self._curve, AugmentedCurve):
            survival = self._curve.survival(seconds[0])
        else:
            ratios = [
                np.where(stage.arm == 1, second, 1 - second) / chance
                for stage, second, chance in zip(self._stages, seconds, self._chances, strict=True)
            ]
            survival = self._curve.survival(ratios, self._curve.times)
        return float(self._shares[0] + self._shares[1:] @ survival)

    def _second(self, position: int, rule: Floats) -> Floats:
        """Return each entrant's chance of the second arm under the smoothed rule."""
        score, forced = self._x[position] @ rule, self._forced[position]
        n_rows, width = len(score), 0.0
        if self._smooth and n_rows > 1 and rule[1:].any():
            centred = score - score.sum() / n_rows
            width = (4 / n_rows) ** (1 / 3) * np.sqrt(centred @ centred / (n_rows - 1))
        second: Floats = ndtr(score / width) if width else 1.0 * (score > 0)
        second[forced] = self._stages[position].arm[forced]
        return second
