"""Rules that choose between two arms by the sign of a score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats
from sojourn.data.design import LinearTerms
from sojourn.data.schema import Schema
from sojourn.data.stages import Stage
from sojourn.regimes.choice import Choice, choose_best
from sojourn.regimes.stage.risk_set import in_time


def choose_by_sign(score: Floats, entrants: Stage, horizon: float) -> Choice:
    """Give the second of two arms where the score is above 0. Scores are no values, so none is shown."""
    score = np.where(in_time(entrants, horizon), score, 0)
    sides = np.column_stack([np.zeros(len(score)), score])[:, : entrants.open_arms.shape[1]]
    return replace(choose_best(sides, entrants.open_arms, "longer"), values=np.full(sides.shape, np.nan))


def deciding(stage: Stage, horizon: float = np.inf) -> Bools:
    """Mark the entrants who had a choice of arms while it could still matter."""
    return np.asarray((stage.open_arms.sum(axis=1) > 1) & in_time(stage, horizon))


def only_side(stage: Stage, horizon: float) -> float | None:
    """Return the constant score of a stage at which at most one of two arms was tried, or else None."""
    tried = np.unique(stage.arm[deciding(stage, horizon)])
    return None if len(tried) > 1 else float((2 * tried - 1).sum())


def rule_table(rules: Sequence[tuple[LinearTerms, Floats]], schema: Schema) -> pd.DataFrame:
    """Return each stage's linear rule, scaled to length 1: `arm` is given where the sum is above 0."""
    rows = []
    for (terms, coefficients), stage in zip(rules, schema.stages, strict=True):
        estimates = terms.to_units @ coefficients
        estimates /= np.linalg.norm(estimates) or 1
        rows += [
            (stage.label, stage.arms[-1], stage.arms[0], name, estimate)
            for name, estimate in zip(terms.names, estimates, strict=True)
            if len(stage.arms) > 1
        ]
    return pd.DataFrame(rows, columns=["stage", "arm", "against", "term", "estimate"])
