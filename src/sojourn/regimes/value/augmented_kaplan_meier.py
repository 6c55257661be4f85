"""Jiang, Lu, Song and Davidian's augmented Kaplan-Meier curve of a one-stage rule.

With g the rule's chance of an arm, each patient and arm add q = g (1 − 1{received} / p) S(u) G(u−) to the
mass at risk and q dΛ(u) to the events, where S and Λ come from a Cox model. S depends on a patient only by
the log risk, so it is expanded in splines of that: the cost is rows plus times, not rows times times.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, make_interp_spline

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.stage.risk_set import RiskSet, marginal_uncensored
from sojourn.survival.cox import fit_cox
from sojourn.survival.ties import jumps_passed, reaches

N_KNOTS = 48
DEGREE = 3
#: Only enough to keep collinear or separating terms finite.
RIDGE = 1e-6
MOST_LOG_RISK = 8.0


@dataclass(frozen=True)
class AugmentedCurve:
    """All that does not depend on the rule.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The event times up to the horizon.
    arm, chance, passed, died : ndarray of shape (n_patients,)
        The arm received and its propensity, the number of `times` at risk, and whether the event came.
    spread : sparse array of shape (n_knots, 2 * n_patients)
        Each arm and patient's spline of the log risk, times 1 − 1{received} / p.
    masses : ndarray of shape (2, n_times, n_knots)
        Each spline's mass at risk and of events.
    """

    times: Floats
    arm: Ints
    chance: Floats
    passed: Ints
    died: Bools
    spread: "sparse.csr_array"
    masses: Floats

    @classmethod
    def of(cls, data: Trajectories, x: Floats, chance: Floats, horizon: float) -> Self:
        """Fit the Cox model to the terms `x`, led by the intercept, and their products with the arm."""
        stage = data.stages[0]
        event = stage.ending == Ending.EVENT
        terms = np.column_stack([x[:, 1:], x * stage.arm[:, None]])
        cox = fit_cox(terms, stage.length, event, ties="breslow", ridge=RIDGE)
        times, hazard = cox.baseline_hazard()
        times, hazard = times[reaches(horizon, times)], hazard[reaches(horizon, times)]
        main, blip = np.split(cox.coefficients, [x.shape[1] - 1])
        log_risk = x[:, 1:] @ main - cox.centre @ cox.coefficients + np.outer([0, 1], x @ blip)
        log_risk = np.clip(log_risk, -MOST_LOG_RISK, MOST_LOG_RISK).ravel()

        knots = np.linspace(log_risk.min() - 0.01, log_risk.max() + 0.01, N_KNOTS)
        at_risk = np.exp(-np.outer(np.exp(knots), hazard)) * marginal_uncensored(data, times, horizon)
        events = at_risk * np.outer(np.exp(knots), np.diff(hazard, prepend=0))
        spline = make_interp_spline(knots, np.stack([at_risk, events], axis=1), DEGREE)
        surplus = 1 - (stage.arm == np.arange(2)[:, None]) / chance
        spread = sparse.csr_array(BSpline.design_matrix(log_risk, spline.t, DEGREE).T * surplus.ravel())
        masses = np.ascontiguousarray(spline.c.transpose(1, 2, 0))
        died = RiskSet.of(data, 0, horizon).event
        return cls(times, stage.arm, chance, jumps_passed(times, stage.length), died, spread, masses)

    def survival(self, second: Floats) -> Floats:
        """Return the curve just after each of `times`, given each patient's chance of the second arm."""
        weight, n_slots = np.where(self.arm == 1, second, 1 - second) / self.chance, len(self.times) + 1
        at_risk, events = self.masses @ (self.spread @ np.concatenate([1 - second, second]))
        at_risk += np.cumsum(np.bincount(self.passed, weight, n_slots)[:0:-1])[::-1]
        events += np.bincount(self.passed, weight * self.died, n_slots)[1:]
        hazard = np.divide(events, at_risk, out=np.zeros(len(events)), where=at_risk > 0)
        # Most augmented steps are slightly negative; raising them to 0 would bias the curve down.
        return np.asarray(np.minimum(np.cumprod(1 - hazard.clip(-1, 1)), 1))
