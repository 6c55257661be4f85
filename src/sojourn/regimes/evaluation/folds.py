"""Learning and fitting without some patients and scoring those, as every scheme of evaluation does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.regimes.evaluation.estimates import Estimate
from sojourn.regimes.evaluation.overlap import HeldOutWeights
from sojourn.regimes.evaluation.plans import Preferences, plan_of
from sojourn.regimes.evaluation.result import BEST_FIXED, OBSERVED
from sojourn.regimes.explanation.tree import RegimeTree, imitate
from sojourn.regimes.regime import Regime
from sojourn.regimes.value.doubly_robust import Scorer, ScoreTerms, plan_losses
from sojourn.regimes.value.fixed_regimes import Arms, FixedRegimes
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan
from sojourn.survival.criteria import Criterion
from sojourn.threads import together

Estimator: TypeAlias = Literal["doubly-robust", "weighted"]


@dataclass(frozen=True)
class Fold:
    """What was learned outside a fold, and the scores inside it.

    Attributes
    ----------
    held_out : ndarray of shape (n_patients,)
    plans : dict
        The plans of the learners and of the best fixed regime, for all patients.
    best_fixed : tuple
    scores : dict
        By regime, of shape (n_held_out, n_columns); under the weighted estimator, only observed practice's.
    counts : ndarray of shape (n_held_out,)
        How much each of those scores counts.
    terms : list of ScoreTerms
        Those of observed practice, with which any other fold's plan can be scored roughly.
    weights : list of HeldOutWeights
    preferences : dict
        Each learner's, for all patients.
    arm_scores : dict
        By evaluated regime, of shape (n_held_out, n_first_arms, n_measures), if doubly robust.
    """

    held_out: Bools
    plans: dict[str, Plan]
    best_fixed: Arms
    scores: dict[str, Floats]
    counts: Floats
    terms: list[ScoreTerms]
    weights: list[HeldOutWeights]
    preferences: dict[str, Preferences]
    arm_scores: dict[str, Floats]


@dataclass(frozen=True)
class Scheme(ABC):
    """A way to divide a study's patients into those who teach and those who are scored, and to pool scores.

    Attributes
    ----------
    study : Study
    evaluated : tuple of str
        The names of the regimes that were asked about.
    learners : dict
        Those of them that are learned anew for each fold.
    given : dict
        The plans of the others, and of the fixed regimes.
    fixed : FixedRegimes
    estimator : {"doubly-robust", "weighted"}
    """

    study: Study
    evaluated: tuple[str, ...]
    learners: Mapping[str, Regime]
    given: Mapping[str, Plan]
    fixed: FixedRegimes
    estimator: Estimator

    @staticmethod
    def eligible(
        data: Trajectories, criterion: Criterion | None, estimator: Estimator, n_folds: int
    ) -> Trajectories:
        """Return the patients who can take part, in the order in which the scheme needs them."""
        return data

    @abstractmethod
    def assign_folds(self, n_folds: int, seed: np.random.SeedSequence) -> Ints:
        """Return the fold in which each patient is scored, or -1 for one who only teaches."""

    @abstractmethod
    def held_out_plan(self, folds: Sequence[Fold], name: str) -> Plan:
        """Return the arms that each patient gets from the regime that was learned without them."""

    @abstractmethod
    def estimates(self, folds: Sequence[Fold], plans: Mapping[str, Plan]) -> dict[str, Estimate]:
        """Pool the folds, for each plan and for observed practice."""

    def patient_weights(self, plans: Mapping[str, Plan]) -> Floats:
        """Return how much each patient's score counts."""
        return self.study.sampling.weights

    def notes(self, n_patients: int, fold_of: Ints) -> tuple[str, ...]:
        """Say who was scored, unless everybody was."""
        return ()

    def run_fold(self, task: tuple[Bools, np.random.SeedSequence]) -> Fold:
        """Relearn the learners and fit the models without the held-out patients, then score them."""
        (held_out, seed), study = task, self.study
        data, measures = study.data, study.measures
        learner_seed, model_seed = seed.spawn(2)
        training = data.take(~held_out) if self.learners else data

        def learn() -> dict[str, tuple[Plan, Preferences]]:
            fitted = _relearn_all(self.learners, training, learner_seed)
            return {name: plan_of(regime, data) for name, regime in fitted.items()}

        def fit_models() -> tuple[Scorer, Arms]:
            scorer = Scorer(study, ~held_out, model_seed)
            return scorer, self.fixed.best(scorer.balance(), study.sampling.weights * ~held_out)

        learned, (scorer, best) = together(learn, fit_models)
        plans = {name: plan for name, (plan, _) in learned.items()}
        preferences = {name: preferred for name, (_, preferred) in learned.items()}
        plans[BEST_FIXED] = study.own(self.fixed.plan(best))

        scored = {**plans, **self.given} if self.estimator == "doubly-robust" else {}
        # Those that were asked about come first, since each is also scored with every other first arm.
        names = sorted(scored, key=lambda name: name not in self.evaluated)
        n_open = 1 + sum(name in self.evaluated for name in names)
        observed, *found = scorer.terms(
            [study.observed, *map(scored.__getitem__, names)], held_out, measures, n_open
        )
        others = [found[names.index(name)] for name in scored]
        counts = self.patient_weights(scored)[held_out]
        # Curves are single precision already, and their scores are most of what is kept.
        precision: type[np.floating] = np.float64 if study.criterion is None else np.float32
        scores: dict[str, Floats] = {
            name: measures.values(plan_losses(terms, plan)).astype(precision)
            for (name, plan), terms in zip(
                {OBSERVED: None, **scored}.items(), (observed, *others), strict=True
            )
        }
        weights = [
            HeldOutWeights.of(study, k, fitted, ~scorer.training[k])
            for k, fitted in enumerate(scorer.weights)
        ]
        arm_scores = {
            name: _by_first_arm(study, terms, plan)
            for (name, plan), terms in zip(scored.items(), others, strict=True)
            if name in self.evaluated
        }
        return Fold(held_out, plans, best, scores, counts, observed, weights, preferences, arm_scores)


def _by_first_arm(study: Study, terms: Sequence[ScoreTerms], plan: Plan) -> Floats:
    """Score each first arm, where it is open, with the plan followed afterwards. Curves are left out."""
    named, measures = slice(len(study.named)), replace(study.measures, times=np.empty(0))
    terms = [
        replace(each, by_arm=each.by_arm[..., named], residual=each.residual[:, named]) for each in terms
    ]
    plans = [
        (np.where(is_open, arm, plan[0]), *plan[1:])
        for arm, is_open in enumerate(study.data.stages[0].open_arms.T)
    ]
    return np.stack([measures.values(plan_losses(terms, each)) for each in plans], axis=1)


def _relearn_all(
    learners: Mapping[str, Regime], training: Trajectories, seeds: np.random.SeedSequence
) -> dict[str, Regime]:
    """Fit each learner. A tree of a learner that is here too imitates that fit, and does not repeat it."""
    seed, fitted = int(seeds.generate_state(1)[0] >> 1), dict[str, Regime]()
    for name, learner in learners.items():
        sources = [fitted[each] for each in fitted if learners[each] is getattr(learner, "learner", None)]
        if sources and isinstance(learner, RegimeTree) and learner.random_state is None:
            stages = imitate(sources[0], training, learner.max_depth, seed)
            fitted[name] = RegimeTree.imitating(sources[0], stages, learner.max_depth, seed)
        else:
            fitted[name] = _relearn(learner, training, seed)
    return fitted


def _relearn(learner: Regime, training: Trajectories, seed: int) -> Regime:
    try:
        return learner.seeded_copy(seed).fit(training)
    except InputError as error:
        raise InputError(
            f"{type(learner).__name__} could not learn from one fold's training patients: {error}"
        ) from error


def pooled(folds: Sequence[Fold], parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join an array from each fold, with a row for each held-out patient, in the order of the patients."""
    order = np.argsort(np.concatenate([np.flatnonzero(fold.held_out) for fold in folds]))
    return np.concatenate(parts)[order]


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
