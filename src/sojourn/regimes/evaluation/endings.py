"""How the training patients' stage ended, on a grid, and what an outcome model makes of that.

An outcome model follows a mass of patients through the stage. In each cell of the grid some have the event
and some move on, to be lost later as the next stage's curves say. A unit mass that enters at time 0 gives the
ordinary curve. Mass that enters at time u gives the curve of those still in the stage at u, which is what
protects the doubly robust estimate against a wrong model of censoring.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending, Stage
from sojourn.survival.grid import cell_of, midpoints
from sojourn.survival.ties import jumps_passed, reaches


class OutcomeModel(Protocol):
    """The chance of the event by each knot, for the entrants of a stage."""

    def losses(self, rows: Ints, inflow: Floats, later: Floats) -> Floats:
        """Follow mass through the stage.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            Entrants of the stage.
        inflow : ndarray of shape (n_rows, n_knots)
            Mass, of either sign, that enters just after each knot.
        later : ndarray of shape (n_plans, n_moved, n_knots)
            The next stage's survival curves of the training patients who moved on, under each plan.

        Returns
        -------
        float32 array of shape (n_plans, n_arms + 1, n_rows, n_knots)
            The loss of a unit mass under each arm, then the loss of `inflow` under the arm received.
        """


@dataclass(frozen=True)
class Endings:
    """Every entrant's stage, cut off at the horizon.

    Attributes
    ----------
    grid : ndarray of shape (n_knots,)
    length : ndarray of shape (n_entrants,)
    cell : ndarray of shape (n_entrants,)
        The last cell at risk: that of an ending, or the one that closes at the knot nearest to a censoring.
    died, moved : ndarray of shape (n_entrants,)
        Endings seen by the horizon.
    """

    grid: Floats
    length: Floats
    cell: Ints
    died: Bools
    moved: Bools

    @classmethod
    def of(cls, stage: Stage, grid: Floats) -> Self:
        """Place a stage on a grid that ends at the horizon."""
        seen = reaches(grid[-1], stage.start + stage.length)
        length = np.clip(grid[-1] - stage.start, 0, stage.length)
        died, moved = seen & (stage.ending == Ending.EVENT), seen & (stage.ending == Ending.MOVED_ON)
        cell = np.where(died | moved, cell_of(grid, length), jumps_passed(midpoints(grid)[1:], length))
        return cls(grid, length, cell, died, moved)
