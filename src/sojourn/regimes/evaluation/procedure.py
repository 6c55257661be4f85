"""`evaluate`: its checks, and the order in which it does its work."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Progress
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_choice, require_count, warn
from sojourn.limits import MOST_GRID_TIMES
from sojourn.parallel import on_threads, one_blas_thread, require_jobs, seed_sequence
from sojourn.regimes.evaluation.copies import refuse_copies
from sojourn.regimes.evaluation.cross_fitting import CrossFitting
from sojourn.regimes.evaluation.decisions.gathering import first_decision
from sojourn.regimes.evaluation.folds import Estimator, pooled
from sojourn.regimes.evaluation.plans import plan_as_it_stands
from sojourn.regimes.evaluation.repeats import run_repeats
from sojourn.regimes.evaluation.result import BEST_FIXED, LEARNED, OBSERVED, Evaluation
from sojourn.regimes.evaluation.rows import finish_rows, same_for_all
from sojourn.regimes.evaluation.sequential import Sequential
from sojourn.regimes.regime import Regime
from sojourn.regimes.rules import FixedRegime, Rule, StatedRegime
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.known_propensity import refuse_wrong_propensities
from sojourn.regimes.stage.propensity import PROPENSITY_KINDS, PropensityKind
from sojourn.regimes.stage.risk_set import as_counted
from sojourn.regimes.value.fixed_regimes import FixedRegimes
from sojourn.regimes.value.study import OutcomeKind, Study
from sojourn.survival.criteria import Criterion, require_criterion
from sojourn.survival.kaplan_meier import normal_quantile
from sojourn.survival.ties import reaches

MOST_FOLDS = 50
MOST_REPEATS = 100
MOST_FIXED = 1_000
#: The sentences of advice that a warning repeats.
MOST_WARNED = 4


def evaluate(
    learner: Regime | Callable[[pd.DataFrame], Any],
    data: Trajectories,
    criterion: Criterion | None = None,
    **options: Any,
) -> Evaluation:
    """Estimate a regime's value, and whether it beats giving everyone the same treatment.

    A learner is learned anew outside each fold, fitted or not, and scored inside it. The estimate assumes
    that the history holds everything that drove both the choice of arm and the outcome, and that censoring
    within a stage depends only on the history and the arm. Data that say they are `adaptive`, as an
    experiment's log does, are scored in order of entry: each block by what earlier entrants teach, among
    those who could be followed to the criterion's end.

    Parameters
    ----------
    learner : Regime or callable
        Any learner, a `FixedRegime`, a `Rule`, or a function as `Rule` takes it. Its row is called `learned`.
    data : Trajectories
    criterion : RestrictedMean or SurvivalAt, optional
        By default the learner's. Rewards need none.
    **options
        Those of `evaluate_together`, such as `refit`, `random_state` and `n_jobs`.

    Returns
    -------
    Evaluation
        See its `verdict`, `summary`, `contrasts`, `curves` and `advice`.
    """
    return evaluate_together({LEARNED: learner}, data, criterion, **options)


def evaluate_together(
    learners: Mapping[str, Regime | Callable[[pd.DataFrame], Any]],
    data: Trajectories,
    criterion: Criterion | None = None,
    *,
    refit: bool = True,
    folds: int = 5,
    repeats: int = 1,
    estimator: Estimator = "doubly-robust",
    outcome_model: OutcomeKind = "forest",
    censoring: CensoringKind = "flexible",
    propensity_model: PropensityKind = "flexible",
    level: float = 0.95,
    most_fixed: int = 32,
    curve_steps: int = 50,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Evaluate several regimes on the same folds and models, so that their differences are precise.

    Parameters
    ----------
    learners : dict
        Each regime, as `evaluate` takes it, by the name of its row.
    data : Trajectories
    criterion : RestrictedMean or SurvivalAt, optional
        By default the one that the learners share. Rewards need none.
    refit : bool, default True
        If false, fitted regimes are scored as they stand, which is refused on patients they were fitted to.
    folds : int, default 5
    repeats : int, default 1
        Divide the patients into folds this many times and average, so that less depends on the seed.
    estimator : {"doubly-robust", "weighted"}, default "doubly-robust"
        "weighted" is the weighted Kaplan-Meier curve, which needs both propensities and censoring to be
        right.
    outcome_model : {"forest", "cox", "arm"}, default "forest"
        The doubly robust estimator's model of each stage: forests, Cox models (quicker; least squares for
        rewards), or the arm alone. It is separate from whatever the learner fits.
    censoring : {"flexible", "cox", "kaplan-meier", "forest"}, default "flexible"
        "flexible" is the Cox model, with boosted trees added where they predict held-out patients better.
    propensity_model : {"flexible", "logistic", "constant"}, default "flexible"
        Used at stages whose propensities the data do not hold. "flexible" adds trees to the logistic model.
    level : float, default 0.95
    most_fixed : int, default 32
        With more fixed regimes than this, only those that keep to one arm get a row. The best fixed regime
        is still sought among all.
    curve_steps : int, default 50
        The curves are estimated at the ends of this many equal steps. It does not affect the tables.
    random_state : int or None, default 0
        Seeds the folds, the models, and any learner that has no seed of its own.
    n_jobs : int, optional
        Folds to work on at once; -1 for all cores. The result does not depend on it.
    progress : callable, optional
        Called with the number of folds done and their total.

    Returns
    -------
    Evaluation
    """
    if not isinstance(data, Trajectories):
        raise InputError("evaluate takes Trajectories: build them with Trajectories.from_long or from_wide.")
    require_count("folds", folds, 2, MOST_FOLDS)
    require_count("repeats", repeats, 1, MOST_REPEATS)
    if data.adaptive and repeats > 1:
        raise InputError("An experiment's log is scored in order of entry, so leave out repeats.")
    require_choice("refit", refit, (True, False))
    require_choice("estimator", estimator, ("doubly-robust", "weighted"))
    require_choice("outcome_model", outcome_model, ("forest", "cox", "arm"))
    require_choice("censoring", censoring, CENSORING_KINDS)
    require_choice("propensity_model", propensity_model, PROPENSITY_KINDS)
    require_count("most_fixed", most_fixed, 0, MOST_FIXED)
    require_count("curve_steps", curve_steps, 1, MOST_GRID_TIMES)
    require_jobs(n_jobs)
    normal_quantile(level)
    regimes = _as_regimes(learners)
    for regime in regimes.values():
        if not isinstance(regime, StatedRegime):
            regime.require_direction_of(data)
    criterion = _checked_criterion(criterion, regimes, data, estimator)
    outcome_model = outcome_model if estimator == "doubly-robust" else "arm"
    kind = Sequential if data.adaptive else CrossFitting
    eligible = kind.eligible(data, criterion, estimator, folds)
    _require_follow_up(eligible, criterion, folds)
    refuse_copies(eligible)
    refuse_wrong_propensities(eligible)
    with one_blas_thread, on_threads(n_jobs):
        study = Study.of(eligible, criterion, outcome_model, censoring, propensity_model, curve_steps)

    given, preferences = {}, {}
    for name, regime in regimes.items():
        if not refit or isinstance(regime, StatedRegime):
            given[name], preferences[name] = plan_as_it_stands(regime, study)
    relearned = {name: regime for name, regime in regimes.items() if name not in given}
    fixed, rows = FixedRegimes.of(study, most_fixed), {}
    for arms in fixed.listed:
        name = fixed.name(arms)
        while name in regimes or name in rows:
            name += "'"
        given[name], rows[name] = fixed.plan(arms), fixed.words(arms)

    # A fixed regime that the data cannot support is not even scored.
    scored = {
        name: plan for name, plan in given.items() if name in regimes or not fixed.estimable.obstacle(plan)
    }

    root = seed_sequence(random_state)
    scheme = kind(study, tuple(regimes), relearned, scored, fixed, estimator)
    runs = run_repeats(scheme, folds, repeats, root, preferences, n_jobs, progress)
    done, fold_of = runs.folds, runs.fold_of

    plans, is_scored = given | runs.plans, fold_of >= 0
    order = {name: plans.get(name) for name in (*regimes, OBSERVED, BEST_FIXED, *rows)}
    table = finish_rows(fixed.estimable, order, runs.estimates, done, is_scored)
    for name in regimes:
        if advice := table.overlaps[name].advice:
            more = " The result's advice says more." * (len(advice) > MOST_WARNED)
            warn(("" if name == LEARNED else f"{name}: ") + " ".join(advice[:MOST_WARNED]) + more)
    came_to = {
        name: same_for_all(fixed, runs.held_out_plans.get(name, [plans[name]]), runs.fold_plans.get(name, []))
        for name in regimes
    }
    counts = pooled(done, [fold.counts for fold in done])
    return Evaluation(
        criterion=criterion,
        better=data.better,
        estimator=estimator,
        level=level,
        seed=int(np.asarray(root.entropy)),
        evaluated={name: not isinstance(regime, FixedRegime) for name, regime in regimes.items()},
        fixed=rows,
        best_fixed=tuple(map(fixed.words, runs.best_fixed)),
        same_for_all={name: words for name, words in came_to.items() if words},
        same_where_supported={
            name: words
            for name in regimes
            for row, words in rows.items()
            if row in table.unsupported and fixed.estimable.follows_where_supported(plans[name], plans[row])
        },
        unsupported=table.unsupported,
        restraints={name: regime.restraints() for name, regime in regimes.items() if regime.restraints()},
        scales=study.named,
        times=study.times,
        estimates=table.estimates,
        folds=fold_of[is_scored],
        weights=counts / counts.mean(),
        choices={name: table.choices[name] for name in regimes},
        overlaps=table.overlaps,
        notes=(*scheme.notes(len(data), fold_of), *study.notes(), *fixed.notes(), *table.notes(regimes)),
        repeats=repeats,
        first_decisions={
            name: first_decision(scheme, regimes[name], plans[name], splits, done)
            for name, splits in runs.splits.items()
        },
    )


def _as_regimes(learners: Mapping[str, Any]) -> dict[str, Regime]:
    if (
        not isinstance(learners, Mapping)
        or not learners
        or not all(isinstance(name, str) for name in learners)
    ):
        raise InputError('Give the regimes by name, as {"forest": RegimeLearner(...), "mine": Rule(...)}.')
    if taken := {OBSERVED, BEST_FIXED} & set(learners):
        raise InputError(f"{taken.pop()!r} is the name of a row that every evaluation has; choose another.")
    for learner in learners.values():
        if isinstance(learner, type) or not (isinstance(learner, Regime) or callable(learner)):
            raise InputError(
                f"Cannot evaluate {learner!r}: give a learner such as RegimeLearner(criterion), a Rule or a "
                "FixedRegime."
            )
    return {
        name: learner if isinstance(learner, Regime) else Rule(learner) for name, learner in learners.items()
    }


def _checked_criterion(
    criterion: Criterion | None, regimes: Mapping[str, Regime], data: Trajectories, estimator: Estimator
) -> Criterion | None:
    if data.stages[0].reward is not None:
        if criterion is not None or estimator == "weighted":
            raise InputError(
                "These data hold rewards, not times to an event: leave out the criterion and the estimator."
            )
        return None
    if criterion is None:
        own = [its for regime in regimes.values() if (its := getattr(regime, "criterion", None)) is not None]
        if not own or any(each != own[0] for each in own):
            raise InputError(
                "Say what to measure: give a criterion, RestrictedMean(horizon) or SurvivalAt(time)."
            )
        criterion = own[0]
    require_criterion(criterion)
    return criterion


def _require_follow_up(data: Trajectories, criterion: Criterion | None, folds: int) -> None:
    if len(data) < 2 * folds:
        raise InputError(
            f"{len(data)} patients are too few for {folds} folds, each of which needs at least 2."
        )
    if data.clusters is not None and (n_clusters := len(np.unique(data.clusters))) < folds:
        raise InputError(
            f"{n_clusters} clusters are too few for {folds} folds, since a cluster stays in one fold. Lower "
            "folds; or, if arms were given patient by patient, name the cluster as a covariate instead."
        )
    if criterion is None:
        return
    follow_up, event = as_counted(data, criterion).last_seen()
    longest, horizon = float(follow_up.max()), criterion.end
    if not reaches(longest, horizon):
        raise InputError(
            f"Nobody is followed to {horizon:g}: the longest follow-up is {longest:g}. Choose an "
            f"earlier time; nine patients in ten have left by {np.quantile(follow_up, 0.9):.3g}."
        )
    if not (event & reaches(horizon, follow_up)).any():
        raise InputError(
            f"No event falls by {horizon:g}, so no regime can differ from another. Choose a later time."
        )
