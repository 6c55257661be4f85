"""Linear fits: ridge regression, and multinomial logistic regression among each row's possible classes."""

from itertools import combinations_with_replacement

import numpy as np
import scipy

from sojourn.aliases import Bools, Floats, Ints


def contrasts(n_levels: int) -> Floats:
    """Return orthonormal columns that each sum to 0, of shape (n_levels, n_levels - 1).

    A ridge on their coefficients treats all levels alike.
    """
    return np.asarray(scipy.linalg.helmert(n_levels).T)


def ridge_regression(x: Floats, targets: Floats, ridge: Floats, weights: Floats | None = None) -> Floats:
    """Return (XᵀWX + diag(ridge))⁻¹ XᵀW y, for each column y of `targets`."""
    weighted = x.T if weights is None else x.T * weights
    return np.linalg.solve(weighted @ x + np.diag(ridge), weighted @ targets)


def log_softmax(scores: Floats, possible: Bools) -> Floats:
    """Normalise scores of shape (n_classes, n_rows), the layout in which sums over few classes are quick."""
    scores = np.ascontiguousarray(np.where(possible, scores, -np.inf))
    scores -= scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))


class LogisticLikelihood:
    """The multinomial log likelihood, with a coefficient for each contrast and term. It suits `maximise`.

    Parameters
    ----------
    x : ndarray of shape (n_rows, n_terms)
    outcome : ndarray of shape (n_rows,)
    possible : ndarray of shape (n_rows, n_classes)
    """

    def __init__(self, x: Floats, outcome: Ints, possible: Bools) -> None:
        self._x, self._outcome, self._possible = x, outcome, possible.T.copy()
        self._contrasts = contrasts(possible.shape[1]).T
        self._observed = self._contrasts[:, outcome] @ x

    def coefficients(self, point: Floats) -> Floats:
        """Return each class's coefficients, of shape (n_terms, n_classes)."""
        return point.reshape(-1, self._x.shape[1]).T @ self._contrasts

    def log_chances(self, point: Floats) -> Floats:
        """Return the log chance of each class, of shape (n_classes, n_rows)."""
        return log_softmax(self.coefficients(point).T @ self._x.T, self._possible)

    def __call__(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Return the value, the gradient and the information."""
        x, codes = self._x, self._contrasts
        log_chances = self.log_chances(point)
        chances = np.exp(log_chances)
        means = codes @ chances
        information = np.empty((len(codes), x.shape[1]) * 2)
        for one, other in combinations_with_replacement(range(len(codes)), 2):
            covariance = (codes[one] * codes[other]) @ chances - means[one] * means[other]
            information[one, :, other] = information[other, :, one] = (x.T * covariance) @ x
        value = float(log_chances[self._outcome, np.arange(len(x))].sum())
        return value, (self._observed - means @ x).ravel(), information.reshape(len(point), -1)
