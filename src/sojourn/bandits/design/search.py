"""The one-dimensional search that the calculator uses throughout."""

from collections.abc import Callable
from math import exp, log

import numpy as np
from scipy.optimize import minimize_scalar


def least_on_log_scale(cost: Callable[[float], float], low: float, high: float, points: int = 120) -> float:
    """Return where `cost` is least. A grid comes first, because regret is flat far from its minimum."""
    grid = np.linspace(log(low), log(high), points)
    best = int(np.argmin([cost(exp(point)) for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
    found = minimize_scalar(
        lambda point: cost(exp(point)), bounds=bounds, method="bounded", options={"xatol": 1e-8}
    )
    return exp(found.x)
