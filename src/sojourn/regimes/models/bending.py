"""Moving a curve up or down in its log odds: to a given value, and to the edges of its band."""

import numpy as np
import scipy

from sojourn.aliases import Floats
from sojourn.regimes.models.stage_model import StagePrediction, StageProblem
from sojourn.survival.criteria import Criterion

N_BENDS = 3
#: Far from even odds a curve rests on the model's form. In simulations it errs by this share of its log odds.
DOUBT_IN_FORM = 0.15


def bend(
    criterion: Criterion, grid: Floats, curves: Floats, start: Floats, wanted: Floats, n_bends: int = N_BENDS
) -> Floats:
    """Bend curves of shape (n_rows, n_arms, n_knots) to these values, so that curves and values agree."""
    # S + b S (1 − S) is a survival curve for any b from −1 to 1, and its value is linear in b.
    values, room = criterion.of_arms(grid, curves, start), curves * (1 - curves)
    reach = criterion.of_arms(grid, curves + room, start) - values
    change = np.clip(np.divide(wanted - values, reach, out=np.zeros_like(reach), where=reach > 0), -1, 1)
    room *= change[:, :, None].astype(np.float32)
    bent = np.add(curves, room, out=room)
    row, arm = np.nonzero(np.abs(change) == 1)
    if len(row) and n_bends > 1:  # these fell short, and are bent again
        short = row[:, None], arm[:, None]
        bent[short] = bend(criterion, grid, bent[short], start[row], wanted[short], n_bends - 1)
    return bent


def shape_variance(problem: StageProblem) -> Floats:
    """Return Greenwood's variance of the log odds of each arm's curve, of shape (n_arms, n_knots)."""
    variances = []
    for arm in range(problem.n_arms):
        at_risk, events = problem.outcomes.totals(problem.arm == arm)
        # Half an event at the start keeps the variance finite before the first.
        events[0] += 0.5 * at_risk[0] / (at_risk[0] + 0.5)
        hazard = events / (at_risk + 1)
        of_log_survival = np.cumsum(hazard / (at_risk + 1) / (1 - hazard))
        variances.append(of_log_survival / (1 - np.cumprod(1 - hazard)) ** 2)
    return np.array(variances, np.float32)


def band(
    criterion: Criterion, grid: Floats, prediction: StagePrediction, start: Floats, width: float
) -> Floats:
    """Return the curves so many standard errors below and above, stacked; NaN if there are no errors.

    A patient's log odds at a time are in doubt by as much as would explain the doubt in their value, and
    further by the doubt in the shape of the arm's curve and in the model's form.
    """
    curves, errors, shape = prediction
    if errors is None or shape is None:
        return np.full((2, *curves.shape), np.nan, np.float32)
    reach = criterion.of_arms(grid, curves * (2 - curves), start) - criterion.of_arms(grid, curves, start)
    of_level = np.divide(np.sum(errors**2, axis=2), reach**2, out=np.zeros_like(reach), where=reach > 0)
    of_form = (DOUBT_IN_FORM * scipy.special.logit(curves.clip(1e-7, 1 - 1e-7))) ** 2
    margin = width * np.sqrt(of_level[:, :, None] + shape + of_form)
    lower, upper = (
        scipy.special.expit(scipy.special.logit(curves.clip(0, 1)) + side * margin) for side in (-1, 1)
    )
    # A survival curve falls, so a bound at one time also holds before or after it.
    return np.array(
        [np.maximum.accumulate(lower[..., ::-1], axis=2)[..., ::-1], np.minimum.accumulate(upper, axis=2)],
        np.float32,
    )
