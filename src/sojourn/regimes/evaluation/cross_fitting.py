"""Learning and fitting outside each fold, scoring inside it, and counting the variance that learning adds.

Each fold's score depends on the other folds through its regime, so the folds' errors are correlated wherever
the regime is unstable. For a choice between two arms by the sign of a normal estimate, with nothing to gain,
that adds (Δ² / 2π) / n to the variance, where Δ is the difference that the choice makes to a patient's score.
Two of K fold regimes then disagree with chance arccos((K − 2) / (K − 1)) / π. So the added variance is the
mean, over patients, of the variance of the score across the K regimes, divided by that arccosine and by n.
Where one arm is really better, this errs on the safe side, and it vanishes as the fold regimes come to agree.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from sojourn.aliases import Ints
from sojourn.regimes.evaluation.folds import Fold, Scheme, Tally
from sojourn.regimes.evaluation.result import OBSERVED, Estimate
from sojourn.regimes.value.doubly_robust import plan_losses
from sojourn.regimes.value.study import Plan, Study
from sojourn.regimes.value.weighted_kaplan_meier import WeightedKaplanMeier


class CrossFitting(Scheme):
    """Each of several random folds is scored by what all the others teach. Patients must be independent."""

    def assign_folds(self, n_folds: int, seed: np.random.SeedSequence) -> Ints:
        """Deal the patients into folds at random, evenly within each first arm."""
        first_arm = self.study.data.stages[0].arm
        order = np.lexsort([np.random.default_rng(seed).permutation(len(first_arm)), first_arm])
        return np.argsort(order) % n_folds

    def held_out_plan(self, folds: Sequence[Fold], name: str) -> Plan:
        """See `Scheme.held_out_plan`."""
        plan = tuple(arms.copy() for arms in folds[0].plans[name])
        for fold in folds[1:]:
            for arms, own, terms in zip(plan, fold.plans[name], fold.terms, strict=True):
                arms[terms.rows] = own[terms.rows]
        return plan

    def estimates(self, folds: Sequence[Fold], plans: Mapping[str, Plan]) -> dict[str, Estimate]:
        """See `Scheme.estimates`."""
        if self.estimator == "weighted":
            tallies = _weighted_tallies(self.study, plans)
        else:
            tallies = {name: Tally.pooled(folds, name) for name in folds[0].tallies}
        return {name: _estimate(tally, folds, name) for name, tally in tallies.items()}


def _weighted_tallies(study: Study, plans: Mapping[str, Plan]) -> dict[str, Tally]:
    """Score plans by weighted Kaplan-Meier curves, whose weights are fitted to all patients."""
    stages, measures, tallies = study.data.stages, study.measures, {}
    weights = [
        study.fit_weights(position, np.ones(len(stage), bool)) for position, stage in enumerate(stages)
    ]
    curve = WeightedKaplanMeier.of(study.risk_sets, [fitted.censoring for fitted in weights])
    for name, plan in {**plans, OBSERVED: None}.items():
        ratios = [
            np.ones(len(stage))
            if plan is None
            else (plan[position] == stage.arm) / weights[position].propensity
            for position, stage in enumerate(stages)
        ]
        estimate, influence = curve.influence(ratios, measures.times, measures.criteria)
        tallies[name] = Tally.of(estimate + influence, len(study.measure_names))
    return tallies


def _estimate(tally: Tally, folds: Sequence[Fold], name: str) -> Estimate:
    """Finish a regime's estimate, adding the variance of learning if the folds chose it."""
    n_patients, n_named = tally.scores.shape
    curve = tally.curve_sum / n_patients
    variance = np.maximum(tally.curve_squares / n_patients - curve**2, 0)
    instability = np.zeros((n_patients, 1, n_named))
    if name in folds[0].plans:
        n_folds = len(folds)
        scale = ((n_folds - 1) * np.arccos((n_folds - 2) / (n_folds - 1))) ** -0.5
        instability = np.empty((n_patients, n_folds, n_named))
        for fold in folds:
            losses = np.stack([plan_losses(fold.terms, other.plans[name]) for other in folds], axis=1)
            spread = scale * (losses - losses.mean(axis=1, keepdims=True))
            instability[fold.held_out] = spread[:, :, :n_named]
            variance += np.einsum("ijk,ijk->k", spread, spread)[n_named:] / n_patients
    return Estimate(tally.scores, instability, curve, np.sqrt(variance / n_patients))
