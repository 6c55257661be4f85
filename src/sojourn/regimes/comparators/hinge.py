"""A weighted linear support vector machine, fitted in time linear in the rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sojourn.aliases import Floats
from sojourn.survival.newton import maximise

#: The hinge's corner is rounded over each of these widths in turn, so that Newton's method applies.
WIDTHS = (0.5, 0.1, 0.02, 0.004)
#: Keeps the intercept finite where the loss is flat along it.
INTERCEPT_RIDGE = 1e-8


def fit_hinge(
    x: Floats, gains: Floats, penalty: float, start: Floats | None = None, widths: Sequence[float] = WIDTHS
) -> Floats:
    """Minimise ``mean(|gain| * max(0, 1 - sign(gain) * x @ b)) + penalty * |b[1:]|²`` over b.

    The first column of `x` is the intercept. If all gains have one sign, the rule is that constant.
    """
    point: Floats = np.zeros(x.shape[1])
    if not gains.min(initial=0) < 0 < gains.max(initial=0):
        point[0] = np.sign(gains.sum())
        return point
    counted = gains != 0
    signed, weights = x[counted] * np.sign(gains[counted, None]), np.abs(gains[counted]) / len(gains)
    ridge = np.append(INTERCEPT_RIDGE, np.full(len(point) - 1, 2 * penalty))
    point = point if start is None else start
    for width in widths:
        best = maximise(partial(_rounded_hinge, signed, weights, width), point, ridge, tolerance=1e-6)
        point = best.point
    return best.checked("the support vector machine")


def _rounded_hinge(
    signed: Floats, weights: Floats, width: float, point: Floats
) -> tuple[float, Floats, Floats]:
    """Return minus the loss with max(0, u) as (u + √(u² + width²)) / 2, its gradient and its information."""
    short = 1 - signed @ point
    root = np.sqrt(short**2 + width**2)
    curvature = weights * width**2 / (2 * root * root * root)
    return (
        -float(weights @ (short + root)) / 2,
        (weights * (1 + short / root)) @ signed / 2,
        (signed.T * curvature) @ signed,
    )
