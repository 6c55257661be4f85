"""An outcome model from Cox models of a stage's two endings and a linear model of what follows a move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import ArmInteractions, LinearTerms
from sojourn.data.features import Features
from sojourn.kernels import kernel, kernel_array
from sojourn.regimes.stage.composing import EVENT, MOVE, follow_stage, hazards_of_shares
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.survival.cox import fit_cox
from sojourn.survival.grid import is_instant, midpoints
from sojourn.survival.kaplan_meier import risk_table
from sojourn.survival.linear import contrasts, ridge_regression
from sojourn.survival.ties import TIME_TOLERANCE

#: A design wider than this leaves out the interactions of arm and history.
MOST_TERMS = 300
#: Light enough to leave the arms' means nearly free, and to keep that of an arm without patients finite.
ARM_RIDGE, INTERCEPT_RIDGE = 0.5, 1e-6


@dataclass(frozen=True)
class ArmDesign:
    """A ridge design in which each arm has its own intercept and slopes, held near those that all share.

    Attributes
    ----------
    x : ndarray of shape (n_entrants, 1 + n_terms)
    arm : ndarray of shape (n_entrants,)
    interactions : ArmInteractions
    penalty : ndarray of shape (n_columns,)
        The ridge of each column of `matrix`.
    """

    x: Floats
    arm: Ints
    interactions: ArmInteractions
    penalty: Floats

    @classmethod
    def of(cls, features: Features, arm: Ints, n_arms: int, training: Bools, covariates: bool) -> Self:
        """Standardise on the training rows; without `covariates`, only the arm is used."""
        x = np.ones((len(features), 1))
        if covariates:
            x = np.column_stack([x, LinearTerms.fit(features[training])(features)])
        patterns = np.column_stack([np.ones(n_arms), np.sqrt(n_arms) * contrasts(n_arms)])
        # The prior gives the shared slopes' sum a variance of 1, and the arms' departures less.
        ridge = np.full((n_arms, x.shape[1]), float(x.shape[1]))
        ridge[1:] *= n_arms if ridge.size <= MOST_TERMS else np.inf
        ridge[:, 0], ridge[0, 0] = ARM_RIDGE, INTERCEPT_RIDGE
        kept = np.isfinite(ridge)
        return cls(x, arm, ArmInteractions(patterns, kept), ridge[kept])

    def matrix(self, rows: Ints) -> Floats:
        """Return the design of these rows under the arms that they received."""
        return self.interactions(self.x[rows], self.arm[rows])

    def predict(self, rows: Ints, coefficients: Floats, arms: Ints | slice = slice(None)) -> Floats:
        """Apply coefficients of shape (n_columns, n_targets), giving (n_arms, n_rows, n_targets)."""
        return self.x[rows] @ self.interactions.by_arm(coefficients)[arms]


def ending_log_risks(design: ArmDesign, risk_set: RiskSet, training: Ints) -> Floats:
    """Return every entrant's log risks of the event and of moving on, of shape (n_arms, n_entrants, 2)."""
    x, length, weights = (
        design.matrix(training),
        risk_set.length[training],
        risk_set.sampling.weights[training],
    )
    coefficients = np.zeros((x.shape[1], 2))
    for cause, ended in enumerate([risk_set.event[training], risk_set.moved[training]]):
        if ended.any() and x.shape[1] > 1:
            fit = fit_cox(x[:, 1:], length, ended, weights=weights, ridge=design.penalty[1:], tolerance=1e-5)
            coefficients[1:, cause] = fit.coefficients
    log_risks = design.predict(np.arange(len(design.x)), coefficients)
    seen = log_risks[:, training].reshape(-1, 2).T.copy()
    return np.clip(log_risks, seen.min(axis=1, initial=0), seen.max(axis=1, initial=0))


@dataclass(frozen=True)
class CoxOutcomes:
    """See `OutcomeModel`. With one arm and no covariates, its curves are Kaplan-Meier's.

    Attributes
    ----------
    design : ArmDesign
    grid : ndarray of shape (n_knots,)
    movers, move_times, move_weights : ndarray of shape (n_moved,)
        The training rows that moved on, when, and their sampling weights.
    risks : ndarray of shape (n_arms, n_entrants, 2)
    hazards : ndarray of shape (2, n_knots)
        Of each ending in each cell, at a risk of 1.
    """

    design: ArmDesign
    grid: Floats
    movers: Ints
    move_times: Floats
    move_weights: Floats
    risks: Floats
    hazards: Floats

    @classmethod
    def fit(cls, design: ArmDesign, risk_set: RiskSet, grid: Floats, training: Ints) -> Self:
        """Fit to the given rows of the stage."""
        risks = np.exp(ending_log_risks(design, risk_set, training))
        own, cell = risks[design.arm[training], training], risk_set.last_cell(grid)[training]
        ended = risk_set.event[training], risk_set.moved[training]
        weights = risk_set.sampling.weights
        counts = np.array([np.bincount(cell, rows * weights[training], len(grid)) for rows in ended])
        at_risk, *total_risks = (
            risk_table(cell, each * weights[training], False, len(grid))[0]
            for each in (np.ones(len(cell)), *own.T)
        )
        # As in Breslow's estimate, the hazard of those at risk is divided by their mean relative risk.
        hazards = hazards_of_shares(counts / np.maximum(at_risk, 1e-300), is_instant(grid))
        hazards *= at_risk / np.maximum(total_risks, 1e-300)
        movers = training[ended[MOVE]]
        return cls(design, grid, movers, risk_set.length[movers], weights[movers], risks, hazards)

    def losses(self, rows: Ints, inflow: Floats, later: Floats, arms: Ints) -> Floats:
        """See `OutcomeModel.losses`."""
        grid, (n_plans, _, n_knots), n_arms = self.grid, later.shape, len(arms)
        instant = is_instant(grid)
        when = np.where(instant, grid, midpoints(grid))
        after: Floats = np.zeros((n_arms, len(rows), 0))
        slopes: Floats = np.zeros((n_knots, n_plans * n_knots))
        if len(self.movers):
            centre, spread = self.move_times.mean(), max(self.move_times.std(), 1e-3 * grid[-1])
            x = np.column_stack([self.design.matrix(self.movers), (self.move_times - centre) / spread])
            targets = 1 - later.transpose(1, 0, 2).reshape(len(x), -1)
            coefficients = ridge_regression(x, targets, np.append(self.design.penalty, 1), self.move_weights)
            after = self.design.predict(rows, coefficients[:-1], arms)
            slopes = np.outer((when - centre) / spread, coefficients[-1])
        lag = np.interp(grid - when[:, None] + TIME_TOLERANCE * grid[-1], grid, np.arange(n_knots))
        lag = lag.clip(0, n_knots - 1 - 1e-9)
        losses = np.empty((n_plans, n_arms + 1, len(rows), n_knots), np.float32)
        risks, hazards, inflow = (
            kernel_array(each, np.float32) for each in (self.risks[np.ix_(arms, rows)], self.hazards, inflow)
        )
        received = kernel_array(np.searchsorted(arms, self.design.arm[rows]).clip(max=n_arms - 1), np.int64)
        _add_losses(risks, hazards, instant, received, inflow, kernel_array(after), slopes, lag, losses)
        return losses


@kernel(fastmath=True)
def _add_losses(
    risks: Floats,
    hazards: Floats,
    instant: Bools,
    received: Ints,
    inflow: Floats,
    after: Floats,
    slopes: Floats,
    lag: Floats,
    losses: Floats,
) -> None:
    """Fill `losses`. A move in cell c loses, by knot k, `after + slopes[c]` read at the place `lag[c, k]`."""
    n_plans, n_slots, n_rows, n_knots = losses.shape
    flows, no_inflow, total = (
        np.empty((2, n_knots), np.float32),
        np.zeros(n_knots, np.float32),
        np.empty(n_knots),
    )
    for slot in range(n_slots):
        for row in range(n_rows):
            if slot < n_slots - 1:
                arm, mass, entering = slot, np.float32(1), no_inflow
            else:
                arm, mass, entering = received[row], np.float32(0), inflow[row]
            follow_stage(risks[arm, row], hazards, instant, mass, entering, flows)
            moving = flows[MOVE]
            for knot in range(1, n_knots):
                flows[EVENT, knot] += flows[EVENT, knot - 1]
            for plan in range(n_plans):
                for knot in range(n_knots):
                    total[knot] = flows[EVENT, knot]
                for cell in range(n_knots if after.shape[2] else 0):
                    if moving[cell] == 0:
                        continue
                    for knot in range(cell, n_knots):
                        below = np.uint32(lag[cell, knot])
                        place = np.uint32(plan * n_knots + below)
                        low = after[arm, row, place] + slopes[cell, place]
                        high = after[arm, row, place + np.uint32(1)] + slopes[cell, place + np.uint32(1)]
                        total[knot] += moving[cell] * (low + (high - low) * (lag[cell, knot] - below))
                for knot in range(n_knots):
                    losses[plan, slot, row, knot] = total[knot]
