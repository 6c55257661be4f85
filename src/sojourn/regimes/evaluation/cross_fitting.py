"""Learning and fitting outside each fold, scoring inside it, and counting the variance that learning adds.

Each fold's score depends on the other folds through its regime, so the folds' errors are correlated wherever
the regime is unstable. For a choice between two arms by the sign of a normal estimate, with nothing to gain,
that adds (Δ² / 2π) / n to the variance, where Δ is the difference that the choice makes to a patient's score.
Two of K fold regimes then disagree with chance arccos((K − 2) / (K − 1)) / π. So the added variance is the
mean, over patients, of the variance of the score across the K regimes, divided by that arccosine and by n.
Where one arm is really better, this errs on the safe side, and it vanishes as the fold regimes come to agree.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.regimes.evaluation.estimates import Estimate, instability_scale
from sojourn.regimes.evaluation.folds import Fold, Scheme, pooled
from sojourn.regimes.evaluation.result import OBSERVED
from sojourn.regimes.stage.risk_set import late_entry_of
from sojourn.regimes.value.doubly_robust import plan_losses
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weighted_kaplan_meier import WeightedKaplanMeier
from sojourn.regimes.value.weights import Plan


class CrossFitting(Scheme):
    """Each of several random folds is scored by what all the others teach."""

    def assign_folds(self, n_folds: int, seed: np.random.SeedSequence) -> Ints:
        """Deal the patients, or whole clusters, into folds at random, evenly within each first arm."""
        return self.study.sampling.folds(n_folds, self.study.data.stages[0].arm, np.random.default_rng(seed))

    def held_out_plan(self, folds: Sequence[Fold], name: str) -> Plan:
        """See `Scheme.held_out_plan`."""
        plan = tuple(arms.copy() for arms in folds[0].plans[name])
        for fold in folds[1:]:
            for arms, own, terms in zip(plan, fold.plans[name], fold.terms, strict=True):
                arms[terms.rows] = own[terms.rows]
        return plan

    def estimates(self, folds: Sequence[Fold], plans: Mapping[str, Plan]) -> dict[str, Estimate]:
        """See `Scheme.estimates`."""
        study, late_entry = self.study, late_entry_of(self.study.data)
        ceilings = np.array([measure.ceiling for measure in study.named])
        scores = ((name, pooled(folds, [fold.scores[name] for fold in folds])) for name in folds[0].scores)
        return {
            name: Estimate.of(each, ceilings, study.sampling, late_entry, _instability(study, folds, name))
            for name, each in (_weighted_scores(study, plans) if self.estimator == "weighted" else scores)
        }


def _weighted_scores(study: Study, plans: Mapping[str, Plan]) -> Iterator[tuple[str, Floats]]:
    """Score plans by weighted Kaplan-Meier curves, whose weights are fitted to all patients."""
    stages, measures, counts = study.data.stages, study.measures, study.sampling.weights
    weights = [
        study.fit_weights(position, np.ones(len(stage), bool)) for position, stage in enumerate(stages)
    ]
    censoring = [fitted.censoring for fitted in weights]
    curves = [WeightedKaplanMeier.of(each.risk_sets, censoring) for each in study.by_cause()]
    for name, plan in {**plans, OBSERVED: None}.items():
        ratios: list[Floats] = [
            np.ones(len(fitted.arm)) if plan is None else (plan[position] == fitted.arm) / fitted.propensity
            for position, fitted in enumerate(weights)
        ]
        ratios[0] = ratios[0] * counts
        losses = []
        for curve in curves:
            estimate, influence = curve.influence(ratios, measures.times, measures.criteria)
            losses.append(measures.ceiling - estimate - influence / counts[:, None])
        yield name, measures.values(measures.joined(losses) if len(losses) > 1 else losses[0])


def _instability(study: Study, folds: Sequence[Fold], name: str) -> tuple[Floats, Floats] | None:
    """Return what learning adds to the variance, as `Estimate.of` takes it, if the folds chose the regime."""
    if name not in folds[0].plans:
        return None
    n_folds, n_named, units = len(folds), len(study.named), study.sampling.units
    scale = instability_scale(n_folds) / len(study.data)
    of_named = np.empty((units.max() + 1, n_folds, n_named))
    of_curve = np.empty((len(of_named), len(study.times)))
    for fold in folds:
        sampling, rows = study.sampling[fold.held_out], np.unique(units[fold.held_out])
        losses = [plan_losses(fold.terms, other.plans[name]) for other in folds]
        by_unit = np.stack([sampling.by_unit(sampling.weighted(each)) for each in losses], axis=1)
        spread = scale * (by_unit - by_unit.mean(axis=1, keepdims=True))
        of_named[rows] = spread[..., :n_named]
        of_curve[rows] = np.einsum("ijk,ijk->ik", spread, spread)[:, n_named:]
    return of_named, of_curve
