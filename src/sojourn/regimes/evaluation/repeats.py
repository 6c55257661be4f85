"""Running a scheme over one or more divisions of the patients into folds, and pooling them."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from sojourn.aliases import Ints, Progress
from sojourn.errors import SojournWarning
from sojourn.parallel import in_parallel, one_blas_thread
from sojourn.regimes.evaluation.decisions.first_decision import Split
from sojourn.regimes.evaluation.decisions.gathering import split_of
from sojourn.regimes.evaluation.estimates import Estimate
from sojourn.regimes.evaluation.folds import Fold, Scheme
from sojourn.regimes.evaluation.plans import Preferences, require_received
from sojourn.regimes.value.fixed_regimes import Arms
from sojourn.regimes.value.weights import Plan


@dataclass(frozen=True)
class Repeats:
    """What the repeats found.

    Attributes
    ----------
    folds, fold_of, plans
        Of the first repeat: its folds, each patient's fold, and the held-out plans of what was learned.
    estimates : dict
        Pooled over the repeats.
    best_fixed : list
        From every fold of every repeat.
    splits : dict
        For each evaluated regime, one for each repeat.
    held_out_plans, fold_plans : dict
        For each learner, its held-out plan from every repeat, and its plan from every fold of every repeat.
    """

    folds: list[Fold]
    fold_of: Ints
    plans: dict[str, Plan]
    estimates: dict[str, Estimate]
    best_fixed: list[Arms]
    splits: dict[str, list[Split]]
    held_out_plans: dict[str, list[Plan]]
    fold_plans: dict[str, list[Plan]]


def run_repeats(
    scheme: Scheme,
    n_folds: int,
    n_repeats: int,
    root: np.random.SeedSequence,
    given: Mapping[str, Preferences],
    n_jobs: int | None,
    progress: Progress | None,
) -> Repeats:
    """Score every fold of every repeat. `given` holds the preferences of the regimes that are not learned."""
    estimates: dict[str, list[Estimate]] = defaultdict(list)
    splits: dict[str, list[Split]] = defaultdict(list)
    held_out_plans: dict[str, list[Plan]] = defaultdict(list)
    fold_plans: dict[str, list[Plan]] = defaultdict(list)
    best_fixed: list[Arms] = []
    for repeat in range(n_repeats):
        split_seed, *seeds = root.spawn(n_folds + 1)
        fold_of = scheme.assign_folds(n_folds, split_seed)
        tasks = [(fold_of == fold, seed) for fold, seed in enumerate(seeds)]
        report = None if progress is None else partial(_report, progress, repeat, n_repeats)
        # A learner's warnings would come once for each fold, with counts that are not the user's.
        with warnings.catch_warnings(action="ignore", category=SojournWarning):
            folds = in_parallel(scheme.run_fold, tasks, n_jobs, report)

        plans = {name: scheme.held_out_plan(folds, name) for name in folds[0].plans}
        for name in scheme.learners:
            require_received(scheme.study, plans[name])
            held_out_plans[name].append(plans[name])
            fold_plans[name] += [fold.plans[name] for fold in folds]
        with one_blas_thread:
            for name, estimate in scheme.estimates(folds, {**scheme.given, **plans}).items():
                estimates[name].append(estimate)
        for name in folds[0].arm_scores:
            splits[name].append(split_of(name, folds, fold_of, given.get(name)))
        best_fixed += [fold.best_fixed for fold in folds]
        if repeat == 0:
            first = folds, fold_of, plans
    pooled = {name: Estimate.of_repeats(each, n_folds) for name, each in estimates.items()}
    return Repeats(*first, pooled, best_fixed, dict(splits), dict(held_out_plans), dict(fold_plans))


def _report(progress: Progress, repeat: int, n_repeats: int, done: int, total: int) -> None:
    progress(repeat * total + done, n_repeats * total)
