"""Gathering from the folds what the questions about the first decision need."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sojourn.aliases import Bools, Ints
from sojourn.regimes.evaluation.decisions.first_decision import FirstDecision, Split
from sojourn.regimes.evaluation.folds import Fold, Scheme, pooled
from sojourn.regimes.evaluation.plans import Preferences
from sojourn.regimes.regime import Regime
from sojourn.regimes.value.estimable import Estimable
from sojourn.regimes.value.weights import Plan


def split_of(name: str, folds: Sequence[Fold], fold_of: Ints, given: Preferences | None) -> Split:
    """Join the folds' scores by arm for one regime; `given` is what it prefers if it was not learned."""
    scores, is_scored = pooled(folds, [fold.arm_scores[name] for fold in folds]), fold_of >= 0
    if given is not None:
        return Split(scores, np.zeros(len(scores), np.int64), (given.take(is_scored),))
    if is_scored.all():
        return Split(scores, fold_of, tuple(fold.preferences[name] for fold in folds))
    held_out = zip(*(fold.preferences[name].take(fold.held_out) for fold in folds), strict=True)
    return Split(scores, fold_of[is_scored], (Preferences(*(pooled(folds, parts) for parts in held_out)),))


def first_decision(
    scheme: Scheme, regime: Regime, plan: Plan, splits: Sequence[Split], folds: Sequence[Fold]
) -> FirstDecision:
    """Describe the first decision of a regime, given its held-out plan and one repeat's folds."""
    study, counts = scheme.study, pooled(folds, [fold.counts for fold in folds])
    # Those who only teach come first.
    scored = slice(len(study.data) - len(counts), None)
    return FirstDecision(
        data=study.data.take(scored) if scored.start else study.data,
        sampling=replace(study.sampling[scored], weights=counts),
        scales=study.named,
        shown=_shown(scheme.fixed.estimable, plan)[scored],
        splits=tuple(splits),
        predicts_criterion=getattr(regime, "criterion", None) == study.criterion,
    )


def _shown(estimable: Estimable, plan: Plan) -> Bools:
    """Mark the first arms whose outcome the data can show for each patient, with the plan followed later."""
    open_arms = estimable.study.data.stages[0].open_arms
    shown, choosing = open_arms.copy(), open_arms.sum(axis=1) > 1
    for gap, covered in estimable.gaps[0]:
        shown[covered & (choosing | gap.unfollowed), gap.arm] = False
    # Where an arm is not shown another that is takes its place, so that only the one is on trial.
    otherwise = np.where(shown[np.arange(len(shown)), plan[0]], plan[0], shown.argmax(axis=1))
    for arm in range(shown.shape[1]):
        if estimable.obstacle((np.where(shown[:, arm], arm, otherwise), *plan[1:])):
            shown[:, arm] = False
    return shown
