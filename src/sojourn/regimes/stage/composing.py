"""Composing a stage's curve from its two hazards: of the event, and of moving on.

Each hazard alone would end the stage by a knot with the chance 1 − exp(−cumulative hazard), independently of
the other. Of those who would do both in one cell, half move first; at an instant, the event comes first.
"""

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.kernels import kernel

EVENT, MOVE = 0, 1
_FASTMATH = {"contract", "nnan", "nsz"}
_vectorised = kernel(allocates=False, fastmath=_FASTMATH)
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)


@_vectorised
def _chance(hazard: np.float32) -> np.float32:
    """Return 1 − exp(−hazard) by a series and six doublings, which unlike the library's vectorise."""
    x = min(hazard, np.float32(20)) * np.float32(1 / 64)
    chance = x * (_ONE - x * (np.float32(1 / 2) - x * (np.float32(1 / 6) - x * np.float32(1 / 24))))
    for _ in range(6):
        chance *= _TWO - chance
    return chance


@kernel(allocates=False, fastmath=_FASTMATH, inline="always")
def follow_stage(
    risks: Floats, hazards: Floats, instant: Bools, mass: np.float32, inflow: Floats, flows: Floats
) -> None:
    """Follow a mass of patients through the stage. All arrays are single precision.

    Parameters
    ----------
    risks : ndarray of shape (2,)
        Their relative risks of each ending.
    hazards : ndarray of shape (2, n_knots)
        Of each ending at a risk of 1, accumulated since mass last entered.
    instant : ndarray of shape (n_knots,)
    mass : float
        Enters at time 0.
    inflow : ndarray of shape (n_knots,) or (0,)
        Enters just after every knot, unless it is empty.
    flows : ndarray of shape (2, n_knots)
        Is filled with the mass that has the event in each cell, and the mass that moves.
    """
    for ending in range(2):
        for knot in range(len(instant)):
            flows[ending, knot] = _chance(risks[ending] * hazards[ending, knot])
    event_before = move_before = _ZERO
    for knot in range(len(instant)):
        event_by_now, move_by_now = flows[EVENT, knot], flows[MOVE, knot]
        event, move = event_by_now - event_before, move_by_now - move_before
        moves_first = _ZERO if instant[knot] else event * move / _TWO
        flows[EVENT, knot] = mass * (event * (_ONE - move_before) - moves_first)
        flows[MOVE, knot] = mass * (move * (_ONE - event_by_now) + moves_first)
        if len(inflow):
            mass = mass * (_ONE - event_by_now) * (_ONE - move_by_now) + inflow[knot]
        else:
            event_before, move_before = event_by_now, move_by_now


def hazards_of_shares(shares: Floats, instant: Bools) -> Floats:
    """Return each cell's hazards under which `follow_stage` gives these shares, (2, n_knots), each ending."""
    staying = np.maximum(1 - shares.sum(axis=0), 1e-12)
    # With p and q each ending's chance alone, (1 − p)(1 − q) stays, and p − q is the shares' difference.
    difference = shares[EVENT] - shares[MOVE]
    not_p = (np.sqrt(difference**2 + 4 * staying) - difference) / 2
    not_p = np.where(instant, staying + shares[MOVE], not_p)
    return np.asarray(np.maximum(-np.log([not_p, staying / not_p]), 0))


@_vectorised
def compose(
    risks: Floats, hazards: Floats, after: Floats, period: Ints, instant: Bools, work: Floats, curves: Floats
) -> None:
    """Fill `curves`, of shape (n_rows, n_arms, n_knots), where hazards after a move are proportional too.

    Parameters
    ----------
    risks : ndarray of shape (n_rows, n_arms, 3)
        Of the event, of moving on, and of the event after a move.
    hazards : ndarray of shape (n_arms, 2, n_knots)
        Cumulative, at a risk of 1.
    after : ndarray of shape (n_arms, n_periods, n_knots)
        The cumulative hazard of the event after a move in each period, at a risk of 1.
    period : ndarray of shape (n_arms, n_knots)
        The period of each cell.
    instant : ndarray of shape (n_knots,)
    work : ndarray of shape (3, n_knots + n_periods)
    """
    n_rows, n_arms, n_knots = curves.shape
    flows, no_inflow, moves = work[:2], work[2, :0], work[2, : after.shape[1]]
    for row in range(n_rows):
        for arm in range(n_arms):
            follow_stage(risks[row, arm], hazards[arm], instant, _ONE, no_inflow, flows)
            curve, survival = curves[row, arm], _ONE
            moves[:] = 0
            for knot in range(n_knots):
                survival -= flows[EVENT, knot]
                curve[knot] = survival
                moves[period[arm, knot]] += flows[MOVE, knot]
            for index in range(len(moves)):
                moved, risk, hazard = moves[index], risks[row, arm, 2], after[arm, index]
                for knot in range(n_knots):
                    curve[knot] = max(curve[knot] - moved * _chance(risk * hazard[knot]), _ZERO)
