"""Slow, plain versions of the estimators, written straight from their formulas."""

import numpy as np

from sojourn.data.stages import Ending


def weighted_survival(stages, ratios, uncensored, time, case_weights):
    """The weighted curve, for stages of positive length; `uncensored(k, row, u)` is G just before u."""
    spells, carried = [], dict(enumerate(case_weights))
    for k, stage in enumerate(stages):
        for row, patient in enumerate(stage.patients):
            weight = carried[patient] * ratios[k][row]
            spells.append(
                (k, row, stage.start[row], stage.start[row] + stage.length[row], stage.ending[row], weight)
            )
            carried[patient] = weight / uncensored(k, row, stage.length[row])
    survival = 1.0
    for u in sorted({end for *_, end, ending, _ in spells if ending == Ending.EVENT and end <= time}):
        at_risk = deaths = 0.0
        for k, row, start, end, ending, weight in spells:
            if start < u <= end:
                at_risk += weight / uncensored(k, row, u - start)
                deaths += weight / uncensored(k, row, u - start) * (end == u and ending == Ending.EVENT)
        survival *= 1 - deaths / at_risk if at_risk else 1
    return survival


def loss_from_each_knot(ends, loses):
    """The loss by each knot of a patient still in the stage before each cell, stepping back over the cells.

    `ends[cell]` is the chance of leaving in the cell, and `loses[cell]` the loss that this brings on average.
    """
    loss = np.zeros((len(ends) + 1, loses.shape[1]))
    for cell in reversed(range(len(ends))):
        loss[cell] = loses[cell] + (1 - ends[cell]) * loss[cell + 1]
    return loss
