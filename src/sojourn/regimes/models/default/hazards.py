"""The hazards of the two ways in which a stage ends: the event, and moving on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Ending, Stage
from sojourn.regimes.models.default.shapes import LogRisk
from sojourn.survival.curve_cox import baseline_hazard
from sojourn.survival.grid import is_instant
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import reaches

#: Periods of equal event mass in which the arms' baselines are compared.
N_PERIODS = 4


def ending_outcomes(stage: Stage, ending: Ending, grid: Floats) -> OutcomeCurves:
    """Return steps in which one ending is the event and all else is censoring."""
    finish, end = stage.start + stage.length, grid[-1]
    counts = reaches(end, finish) if ending == Ending.EVENT else ~reaches(finish, end)
    steps = OutcomeCurves.from_times(
        grid, np.minimum(stage.length, end - stage.start), (stage.ending == ending) & counts
    )
    # At a tie the event comes first, so its row is no longer there to move on.
    gone = (stage.ending == Ending.EVENT) & (ending != Ending.EVENT) & is_instant(grid)[steps.masses.cell]
    return replace(steps, masses=steps.masses._replace(exposure=steps.masses.exposure * ~gone))


@dataclass(frozen=True)
class Hazard:
    """Log risks, and each arm's cumulative baseline hazard, of shape (n_arms, n_knots)."""

    log_risk: LogRisk
    baselines: Floats

    @classmethod
    def fit(cls, log_risk: LogRisk, features: Features, arm: Ints, outcomes: OutcomeCurves) -> Self:
        """Estimate the baselines. An arm borrows other arms' rows as far as hazards look proportional."""
        own = log_risk(features)[np.arange(len(arm)), arm]
        given = arm == np.arange(log_risk.coefficients.shape[1])[:, None]
        at_risk, events = outcomes.grouped(N_PERIODS).dense()
        observed, expected = given @ events, given @ ((at_risk - events / 2) * np.exp(own)[:, None])
        expected *= observed.sum(axis=0) / (expected.sum(axis=0) + 1e-30)
        misfit, freedom = np.sum((observed - expected) ** 2 / (expected + 0.5)), observed[1:].size
        borrowed = np.clip(((freedom + 1e-9) / (misfit + 1e-9)) ** 3, 1e-6, 1)
        return cls(
            log_risk, np.array([baseline_hazard(outcomes, own, np.maximum(rows, borrowed)) for rows in given])
        )
