"""A ridge design in which each arm has its own intercept and slopes, held near those that all arms share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.regimes.stage.propensity import arm_contrasts

#: A design wider than this leaves out the interactions of arm and history.
MOST_TERMS = 300


@dataclass(frozen=True)
class ArmDesign:
    """Products of arm codes and standardised terms, each led by a constant.

    Attributes
    ----------
    x : ndarray of shape (n_entrants, 1 + n_terms)
    arm : ndarray of shape (n_entrants,)
    codes : ndarray of shape (n_arms, n_arms)
    ridge : ndarray of shape (n_arms, 1 + n_terms)
        For the product of each code and term; infinite where it is left out.
    """

    x: Floats
    arm: Ints
    codes: Floats
    ridge: Floats

    @classmethod
    def of(cls, features: Features, arm: Ints, n_arms: int, training: Bools, covariates: bool) -> Self:
        """Standardise on the training rows; without `covariates`, only the arm is used."""
        x = np.ones((len(features), 1))
        if covariates:
            x = np.column_stack([x, LinearTerms.fit(features[training])(features)])
        codes = np.column_stack([np.ones(n_arms), np.sqrt(n_arms) * arm_contrasts(n_arms).T])
        ridge = np.full((n_arms, x.shape[1]), x.shape[1] * 1.0)
        ridge[1:] *= n_arms if ridge.size <= MOST_TERMS else np.inf
        ridge[:, 0], ridge[0, 0] = 0.5, 1e-6
        return cls(x, arm, codes, ridge)

    @property
    def penalty(self) -> Floats:
        """The ridge of each column of `matrix`."""
        return self.ridge[np.isfinite(self.ridge)]

    def matrix(self, rows: Ints) -> Floats:
        """Return the design of these rows under the arms that they received."""
        code, term = np.nonzero(np.isfinite(self.ridge))
        return np.asarray(self.codes[self.arm[rows]][:, code] * self.x[rows][:, term])

    def predict(self, rows: Ints, coefficients: Floats) -> Floats:
        """Apply coefficients of shape (n_columns, n_targets), giving (n_arms, n_rows, n_targets)."""
        table = np.zeros((*self.ridge.shape, coefficients.shape[1]))
        table[np.isfinite(self.ridge)] = coefficients
        return np.asarray(self.x[rows] @ np.tensordot(self.codes, table, 1))


def ridge_regression(x: Floats, targets: Floats, penalty: Floats) -> Floats:
    """Return the coefficients for each column of `targets`."""
    return np.linalg.solve(x.T @ x + np.diag(penalty), x.T @ targets)
