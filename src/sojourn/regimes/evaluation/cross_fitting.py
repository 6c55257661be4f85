"""Learning and fitting outside each fold, scoring inside it, and counting the variance that learning adds.

Each fold's score depends on the other folds through its regime, so the folds' errors are correlated wherever
the regime is unstable. For a choice between two arms by the sign of a normal estimate, with nothing to gain,
that adds (Δ² / 2π) / n to the variance, where Δ is the difference that the choice makes to a patient's score.
Two of K fold regimes then disagree with chance arccos((K − 2) / (K − 1)) / π. So the added variance is the
mean, over patients, of the variance of the score across the K regimes, divided by that arccosine and by n.
Where one arm is really better, this errs on the safe side, and it vanishes as the fold regimes come to agree.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Literal, TypeAlias

import numpy as np
from sklearn.base import clone

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.parallel import chunks
from sojourn.regimes.evaluation.doubly_robust import Scorer, Terms, plan_losses
from sojourn.regimes.evaluation.fixed import Arms, FixedRegimes
from sojourn.regimes.evaluation.overlap import HeldOutWeights
from sojourn.regimes.evaluation.result import BEST_FIXED, OBSERVED, Estimate
from sojourn.regimes.evaluation.study import Plan, Study
from sojourn.regimes.evaluation.weighted import WeightedKaplanMeier
from sojourn.regimes.evaluation.weights import StageWeights
from sojourn.regimes.regime import Regime
from sojourn.regimes.rules import StatedRegime

Estimator: TypeAlias = Literal["doubly-robust", "weighted"]


@dataclass(frozen=True)
class Tally:
    """Some patients' scores: whole for the named measures, and summed for the curve.

    With weights w and scores s, the sums are those of w s, w² s and w² s².
    """

    scores: Floats
    weights: Floats
    curve_sum: Floats
    curve_cross: Floats
    curve_squares: Floats

    @classmethod
    def of(cls, scores: Floats, n_named: int, weights: Floats | None = None) -> "Tally":
        """Reduce scores of shape (n_rows, n_measures)."""
        curve, weights = scores[:, n_named:], np.ones(len(scores)) if weights is None else weights
        squares = np.einsum("i,ij,ij->j", weights**2, curve, curve)
        return cls(scores[:, :n_named].copy(), weights, weights @ curve, weights**2 @ curve, squares)


@dataclass(frozen=True)
class Fold:
    """What was learned outside a fold, and the scores inside it.

    Attributes
    ----------
    held_out : ndarray of shape (n_patients,)
    plans : dict
        The plans of the learners and of the best fixed regime, for all patients.
    best_fixed : tuple of int
    tallies : dict
        By regime; empty for the weighted estimator.
    terms : list of Terms
        Those of observed practice, with which any other fold's plan can be scored roughly.
    weights : list of HeldOutWeights
    """

    held_out: Bools
    plans: dict[str, Plan]
    best_fixed: Arms
    tallies: dict[str, Tally]
    terms: list[Terms]
    weights: list[HeldOutWeights]


def assign_folds(data: Trajectories, n_folds: int, seed: np.random.SeedSequence) -> Ints:
    """Deal the patients into folds at random, evenly within each first arm."""
    order = np.lexsort([np.random.default_rng(seed).permutation(len(data)), data.stages[0].arm])
    return np.argsort(order) % n_folds


def plan_of(regime: Regime, data: Trajectories) -> Plan:
    """Return a fitted regime's arm for every entrant of every stage."""
    arms: list[list[Ints]] = [[np.empty(0, np.int64)] for _ in data.stages]
    # A written rule sees all patients at once, in case it compares them with each other.
    for patients in [slice(None)] if isinstance(regime, StatedRegime) else chunks(len(data)):
        chunk = data.take(patients)
        for position, stage in enumerate(chunk.stages):
            if len(stage):
                arms[position].append(regime.choose(chunk, position).arm)
    return tuple(map(np.concatenate, arms))


def run_fold(
    study: Study,
    learners: Mapping[str, Regime],
    given: Mapping[str, Plan],
    fixed: FixedRegimes,
    estimator: Estimator,
    task: tuple[Bools, np.random.SeedSequence],
    weigh: Callable[[Mapping[str, Plan]], Floats] | None = None,
) -> Fold:
    """Relearn the learners and fit the models without the held-out patients, then score those patients.

    `weigh` gives every patient a weight, once the plans are known.
    """
    (held_out, seed), data, measures = task, study.data, study.measures
    learner_seed, model_seed = seed.spawn(2)
    training = data.take(~held_out) if learners else data
    plans = {
        name: plan_of(_relearn(learner, training, learner_seed), data) for name, learner in learners.items()
    }

    scorer = Scorer(study, ~held_out, model_seed)
    scorer.predict([study.observed], np.ones(len(data), bool))
    # One set of models ranks all fixed regimes, however many: refitting for each would change little.
    (taught,) = scorer.terms([study.observed], ~held_out, study.aim)
    sign = -1 if data.better == "longer" else 1
    best = fixed.best(lambda plan: sign * float(plan_losses(taught, plan).mean()))
    plans[BEST_FIXED] = fixed.plan(best)

    scored = {**plans, **given} if estimator == "doubly-robust" else {}
    observed, *others = scorer.terms([study.observed, *scored.values()], held_out, measures)
    tallies, n_named = {}, len(study.measure_names)
    stakes = weigh(scored)[held_out] if weigh else None
    if scored:
        tallies[OBSERVED] = Tally.of(measures.ceiling - plan_losses(observed, None), n_named, stakes)
    for (name, plan), terms in zip(scored.items(), others, strict=True):
        tallies[name] = Tally.of(measures.ceiling - plan_losses(terms, plan), n_named, stakes)
    weights = [
        HeldOutWeights.of(study, k, fitted, ~scorer.training[k]) for k, fitted in enumerate(scorer.weights)
    ]
    return Fold(held_out, plans, best, tallies, observed, weights)


def _relearn(learner: Regime, training: Trajectories, seed: np.random.SeedSequence) -> Regime:
    fresh: Regime = clone(learner)
    if fresh.get_params(deep=False).get("random_state", 0) is None:
        fresh.set_params(random_state=int(seed.generate_state(1)[0] >> 1))
    try:
        return fresh.fit(training)
    except InputError as error:
        raise InputError(
            f"{type(learner).__name__} could not learn from one fold's training patients: {error}"
        ) from error


def held_out_plan(folds: Sequence[Fold], name: str) -> Plan:
    """Return the arms that each patient gets from the regime learned without them."""
    plan = tuple(arms.copy() for arms in folds[0].plans[name])
    for fold in folds[1:]:
        for arms, own, terms in zip(plan, fold.plans[name], fold.terms, strict=True):
            arms[terms.rows] = own[terms.rows]
    return plan


def held_out_weights(folds: Sequence[Fold]) -> list[HeldOutWeights]:
    """Return each stage's weights for all its entrants, each from the models fitted without them."""
    stages = []
    for position in range(len(folds[0].terms)):
        order = np.argsort(np.concatenate([fold.terms[position].rows for fold in folds]))
        columns = (
            [getattr(fold.weights[position], field.name) for fold in folds]
            for field in fields(HeldOutWeights)
        )
        stages.append(HeldOutWeights(*(np.concatenate(column)[order] for column in columns)))
    return stages


def doubly_robust_tallies(folds: Sequence[Fold]) -> dict[str, Tally]:
    """Pool the folds' scores."""
    order, pooled = np.argsort(np.concatenate([np.flatnonzero(fold.held_out) for fold in folds])), {}
    for name in folds[0].tallies:
        parts = [fold.tallies[name] for fold in folds]
        pooled[name] = Tally(
            np.concatenate([part.scores for part in parts])[order],
            np.concatenate([part.weights for part in parts])[order],
            np.sum([part.curve_sum for part in parts], axis=0),
            np.sum([part.curve_cross for part in parts], axis=0),
            np.sum([part.curve_squares for part in parts], axis=0),
        )
    return pooled


def weighted_tallies(study: Study, plans: Mapping[str, Plan]) -> dict[str, Tally]:
    """Score plans by weighted Kaplan-Meier curves, whose weights are fitted to all patients."""
    stages, measures, tallies = study.data.stages, study.measures, {}
    weights = [
        StageWeights.fit(study, position, np.ones(len(stage), bool)) for position, stage in enumerate(stages)
    ]
    censoring = [
        (fitted.censoring, features) for fitted, features in zip(weights, study.features, strict=True)
    ]
    curve = WeightedKaplanMeier.of(stages, censoring, study.horizon)
    for name, plan in {**plans, OBSERVED: None}.items():
        ratios = [
            np.ones(len(stage))
            if plan is None
            else (plan[position] == stage.arm) / weights[position].propensity
            for position, stage in enumerate(stages)
        ]
        estimate, influence = curve.influence(ratios, measures.times, measures.horizon)
        tallies[name] = Tally.of(estimate + influence, len(study.measure_names))
    return tallies


def estimate_from(tally: Tally, folds: Sequence[Fold], name: str) -> Estimate:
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
