"""A damped Newton method for concave likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.design import require_few_terms
from sojourn.errors import warn

#: Returns the value at a point, the gradient, and the information (minus the Hessian).
Objective: TypeAlias = Callable[[Floats], tuple[float, Floats, Floats]]
MOST_HALVINGS = 30


@dataclass(frozen=True)
class Maximum:
    """Where a search ended.

    Attributes
    ----------
    point : ndarray of shape (n_parameters,)
    last_step : ndarray of shape (n_parameters,)
        The last full step proposed. It stays large along a direction whose maximum lies at infinity.
    information : ndarray of shape (n_parameters, n_parameters)
        With the ridge, just before that step.
    converged : bool
    """

    point: Floats
    last_step: Floats
    information: Floats
    converged: bool

    def checked(self, model: str) -> Floats:
        """Return the point, with a warning that names the model if the search fell short of the maximum."""
        if not self.converged:
            warn(f"The fit of {model} did not converge. Look for covariates with extreme or rare values.")
        return self.point


def maximise(
    objective: Objective,
    start: Floats,
    ridge: Floats | float = 0.0,
    tolerance: float = 1e-11,
    most_steps: int = 60,
) -> Maximum:
    """Maximise ``objective(point) - sum(ridge * point**2) / 2``, halving any step that does not gain.

    Parameters
    ----------
    objective : callable
        Returns the value, gradient and information at a point. A value that is not finite rejects the point.
    start : ndarray of shape (n_parameters,)
    ridge : float or ndarray of shape (n_parameters,)
    tolerance : float
        The search ends with a step that promises less than this share of the value. That step is still
        taken, so 1e-6 is ample for a model that only predicts.
    most_steps : int

    Returns
    -------
    Maximum
    """
    require_few_terms(len(start))
    curvature = np.diag(np.broadcast_to(ridge, start.shape))

    def penalised(point: Floats) -> tuple[float, Floats, Floats]:
        with np.errstate(all="ignore"):
            value, gradient, information = objective(point)
        pull = ridge * point
        return value - float(pull @ point) / 2, gradient - pull, information + curvature

    point: Floats = np.asarray(start, np.float64)
    step = point
    value, gradient, information = penalised(point)
    for _ in range(most_steps):
        step = _solve(information, gradient)
        if abs(gradient @ step) <= tolerance * (1 + abs(value)):
            return Maximum(point + step, step, information, True)
        for halvings in range(MOST_HALVINGS):
            candidate = point + step / 2**halvings
            trial = penalised(candidate)
            if value <= trial[0] < np.inf and np.isfinite(trial[2]).all():
                break
        else:
            break
        point, (value, gradient, information) = candidate, trial
    return Maximum(point, step, information, False)


def _solve(information: Floats, gradient: Floats) -> Floats:
    try:
        return np.linalg.solve(information, gradient)
    except np.linalg.LinAlgError:  # a flat direction, in which the shortest solution does not move
        return np.linalg.lstsq(information, gradient)[0]
