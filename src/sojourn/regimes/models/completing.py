"""Each entrant's outcome with censoring made good, given a model's curves.

The residual is −Σ (D − R h) W / G over cells: unforeseen events, times what a survivor of the cell still has
to gain, over the chance of being uncensored. Without censoring it is the outcome minus the model's value. Its
mean is the model's error if the model of censoring is right.
"""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.stages import Ending
from sojourn.regimes.models.fitted_stage import effective_weights
from sojourn.regimes.models.stage_model import StageProblem
from sojourn.regimes.stage.risk_set import FLOOR
from sojourn.survival.grid import midpoints

#: The chance of being uncensored is held above this, which trades a little bias for much variance.
LEAST_UNCENSORED = 0.2


class Completed(NamedTuple):
    """Some rows of a stage.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_arms)
        The model's.
    residual : ndarray of shape (n_rows,)
        The outcome less the value of the arm received, where a move counts as the next stage's best value.
    later : ndarray of shape (n_rows,)
        What the later stages' residuals add to that.
    variance : ndarray of shape (n_rows,)
        That of the completed outcome, by the model.
    """

    values: Floats
    residual: Floats
    later: Floats
    variance: Floats


def complete(problem: StageProblem, rows: Ints, curves: Floats) -> Completed:
    """Complete a run of rows, given their curves, of shape (n_rows, n_arms, n_knots)."""
    grid, features, stage = problem.outcomes.grid, problem.features[rows], problem.stage[rows]
    survival = curves[np.arange(len(rows)), problem.arm[rows]] + np.float32(1e-6)
    hazard = 1 - survival / np.column_stack([np.ones(len(rows), np.float32), survival[:, :-1]])
    gains = survival * problem.criterion.cell_weights(grid, stage.start)
    to_gain = np.cumsum(gains[:, ::-1], axis=1)[:, ::-1] / survival
    at_risk, events = problem.outcomes[rows].dense()
    weights = effective_weights(problem.risk_set)[rows]
    uncensored = problem.censoring().survival(features, stage.arm, midpoints(grid)[None])
    residual = ((at_risk * hazard - events) * to_gain / np.maximum(uncensored, LEAST_UNCENSORED)).sum(
        axis=1
    ) / weights
    # A cell adds S h W² / G to the variance. The true G counts here, since less of it leaves less known.
    variance = (survival * np.maximum(hazard, 0) * to_gain**2 / np.maximum(uncensored, FLOOR)).sum(axis=1)
    values = problem.criterion.of_arms(grid, curves, stage.start)
    return Completed(values, residual, _later(problem, rows), variance)


def _later(problem: StageProblem, rows: Ints) -> Floats:
    """Return the later stages' residuals, with which those who moved on stand in for the censored."""
    later, moved = np.zeros(len(rows)), problem.stage.ending == Ending.MOVED_ON
    if problem.later_residuals is not None:
        movers = rows[moved[rows]]
        entrants = problem.risk_set[movers]
        uncensored = problem.censoring().survival(entrants.features, entrants.stage.arm, entrants.length)
        residuals = problem.later_residuals[np.cumsum(moved)[movers] - 1]
        later[moved[rows]] = residuals / np.maximum(uncensored, LEAST_UNCENSORED)
    return later
