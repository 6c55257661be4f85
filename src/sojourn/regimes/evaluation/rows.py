"""Checking every row of an evaluation's table: its overlap, and whether it may show a value at all."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.errors import some
from sojourn.regimes.evaluation.estimates import Estimate
from sojourn.regimes.evaluation.folds import Fold, held_out_weights
from sojourn.regimes.evaluation.overlap import Overlap, measure_overlap
from sojourn.regimes.evaluation.result import OBSERVED
from sojourn.regimes.value.estimable import Estimable
from sojourn.regimes.value.fixed_regimes import FixedRegimes
from sojourn.regimes.value.measures import THE_EVENT
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan


@dataclass(frozen=True)
class Rows:
    """By the name of each row, the attributes of `Evaluation` that have the same names."""

    estimates: dict[str, Estimate]
    choices: dict[str, Plan]
    overlaps: dict[str, Overlap]
    unsupported: dict[str, str]

    def notes(self, evaluated: Collection[str]) -> list[str]:
        """Say why rows are empty, and which of those that nobody asked about are thinly covered."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.unsupported.items():
            by_reason.setdefault(reason, []).append(f"'{name}'")
        notes = [
            f"The data give no value for {some(names, 8)}: {reason}." for reason, names in by_reason.items()
        ]
        others = [name for name in self.overlaps if name not in evaluated and name not in self.unsupported]
        if thin := [f"'{name}'" for name in others if self.overlaps[name].advice]:
            notes.append(f"The data cover these rows thinly, so their intervals are rough: {some(thin, 8)}.")
        return notes


def finish_rows(
    estimable: Estimable,
    plans: Mapping[str, Plan | None],
    estimates: Mapping[str, Estimate],
    folds: Sequence[Fold],
    is_scored: Bools,
) -> Rows:
    """Measure each plan's overlap, and empty the rows that the data cannot support."""
    study, weights, rows = estimable.study, held_out_weights(folds), Rows({}, {}, {}, {})
    scored = study if is_scored.all() else study.take(is_scored)
    for name, plan in plans.items():
        if reason := estimable.obstacle(plan):
            rows.unsupported[name] = reason
        rows.estimates[name] = estimates[OBSERVED].emptied() if reason else estimates[name]
        if plan is not None:
            stages = zip(plan, study.data.stages, strict=True)
            rows.choices[name] = tuple(arms[is_scored[stage.patients]] for arms, stage in stages)
        remaining = _remaining(study, estimates.get(name, estimates[OBSERVED]))
        gaps = [f"The data give no value for this regime: {reason}."] if reason else estimable.advice(plan)
        rows.overlaps[name] = measure_overlap(scored, rows.choices.get(name), weights, remaining, gaps)
    return rows


def _remaining(study: Study, estimate: Estimate) -> Floats:
    """Return about the share who have had no event of any cause, at each of the study's times."""
    if all(study.measures.counted):
        return estimate.curve
    competing = [
        each.name == f"incidence of {each.cause}" and each.cause != THE_EVENT for each in study.named
    ]
    return np.asarray(estimate.curve - estimate.values[competing].sum())


def same_for_all(fixed: FixedRegimes, held_out: Sequence[Plan], of_folds: Sequence[Plan]) -> tuple[str, ...]:
    """Return, in words, the fixed regimes that a regime came to: none if it tells patients apart."""
    found = [fixed.matching(plan) for plan in held_out]
    # In an experiment's log, a fold's plan covers only the entrants so far.
    if None in found and of_folds and not fixed.study.data.adaptive:
        found = [fixed.matching(plan) for plan in of_folds]
    words = Counter(fixed.words(arms) for arms in found if arms is not None)
    return () if None in found else tuple(each for each, _ in words.most_common())
