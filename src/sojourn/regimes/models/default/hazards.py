"""Fitted hazards: of an ending within the stage, and of the event after a move."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.regimes.models.default.basis import LogRisk
from sojourn.regimes.models.default.regression import fit_log_risks
from sojourn.regimes.models.default.stacking import StageRows
from sojourn.survival.curve_cox import baseline_hazard
from sojourn.survival.grid import cell_of, interpolate, midpoints
from sojourn.survival.outcome_curves import OutcomeCurves

#: Periods of equal event mass in which the arms' baselines are compared.
N_PERIODS = 4
#: Each row's moves are summed within so many periods, which bounds the cost of a prediction.
N_MOVE_PERIODS = 8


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
        # Pearson's statistic for the arms sharing one baseline; the half steadies nearly empty periods.
        misfit = np.sum((observed - expected) ** 2 / (expected + 0.5))
        degrees_of_freedom = observed[1:].size
        # Other arms' rows count fully while the misfit is what chance gives, and fade quickly beyond.
        borrowed = np.clip(((degrees_of_freedom + 1e-9) / (misfit + 1e-9)) ** 3, 1e-6, 1)
        return cls(
            log_risk, np.array([baseline_hazard(outcomes, own, np.maximum(rows, borrowed)) for rows in given])
        )


@dataclass(frozen=True)
class AfterMove:
    """A proportional hazards model of the event after a move.

    Attributes
    ----------
    log_risk : LogRisk
        Reads the features and then the stage's length, which is given as missing: `hazards` holds its effect.
    centre : ndarray of shape (n_arms,)
        The log risk of a typical row.
    period : ndarray of shape (n_arms, n_knots)
        The period of a move in each cell.
    hazards : ndarray of shape (n_arms, N_MOVE_PERIODS, n_knots)
        The cumulative hazard of a typical row that moves in each period, from the start of the stage.
    """

    log_risk: LogRisk
    centre: Floats
    period: Ints
    hazards: Floats

    @classmethod
    def fit(cls, movers: StageRows, length: Floats, grid: Floats, seed: np.random.SeedSequence) -> Self:
        """Fit to the rows that moved on, whose outcomes are the next stage's curves."""
        features, when = _with_length(movers.features, length), midpoints(grid)
        (log_risk,) = fit_log_risks([replace(movers, features=features)], seed, smooth=True)
        baselines = Hazard.fit(log_risk, features, movers.arm, movers.outcomes).baselines
        centre = log_risk(_with_length(movers.features, np.nan)).mean(axis=0)
        nobody = Features(np.full((len(grid), len(movers.features.columns)), np.nan), movers.features.columns)
        by_length = log_risk(_with_length(nobody, when)) - log_risk(_with_length(nobody, np.nan))
        periods, hazards = [], []
        for arm, baseline in enumerate(baselines):
            # A little for every cell; irrational, so that whole counts stay off the periods' boundaries.
            moves = np.bincount(cell_of(grid, length[movers.arm == arm]), minlength=len(grid)) + 1e-3 * np.pi
            periods.append(((np.cumsum(moves) - moves) / moves.sum() * N_MOVE_PERIODS).astype(np.uint8))
            shares = (periods[-1] == np.arange(N_MOVE_PERIODS)[:, None]) * moves
            later = np.exp(-np.exp(centre[arm] + by_length[:, [arm]]) * baseline)
            survival = shares @ interpolate(movers.outcomes.grid, later, grid - when[:, None])
            hazards.append(-np.log((survival + 1e-30) / (shares.sum(axis=1, keepdims=True) + 1e-30)))
        return cls(log_risk, centre, np.array(periods), np.maximum(hazards, 0).astype(np.float32))

    def relative_log_risk(self, features: Features) -> Floats:
        """Return log risks of shape (n_rows, n_arms), against a typical row's."""
        return self.log_risk(_with_length(features, np.nan)) - self.centre


def _with_length(features: Features, length: Floats | float) -> Features:
    # No covariate has an empty name.
    return features.with_column(Covariate(""), np.broadcast_to(length, len(features)))
