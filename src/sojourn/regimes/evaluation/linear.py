"""A ridge design in which each arm has its own intercept and slopes, held near those that all arms share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import ArmInteractions, LinearTerms
from sojourn.data.features import Features
from sojourn.survival.linear import contrasts

#: A design wider than this leaves out the interactions of arm and history.
MOST_TERMS = 300
#: Light enough to leave the arms' means nearly free, and to keep that of an arm without patients finite.
ARM_RIDGE, INTERCEPT_RIDGE = 0.5, 1e-6


@dataclass(frozen=True)
class ArmDesign:
    """Products of the arms' contrasts and standardised terms, each led by a constant.

    Attributes
    ----------
    x : ndarray of shape (n_entrants, 1 + n_terms)
    arm : ndarray of shape (n_entrants,)
    interactions : ArmInteractions
    penalty : ndarray of shape (n_columns,)
        The ridge of each column of `matrix`.
    """

    x: Floats
    arm: Ints
    interactions: ArmInteractions
    penalty: Floats

    @classmethod
    def of(cls, features: Features, arm: Ints, n_arms: int, training: Bools, covariates: bool) -> Self:
        """Standardise on the training rows; without `covariates`, only the arm is used."""
        x = np.ones((len(features), 1))
        if covariates:
            x = np.column_stack([x, LinearTerms.fit(features[training])(features)])
        patterns = np.column_stack([np.ones(n_arms), np.sqrt(n_arms) * contrasts(n_arms)])
        # The prior gives the shared slopes' sum a variance of 1, and the arms' departures less.
        ridge = np.full((n_arms, x.shape[1]), float(x.shape[1]))
        ridge[1:] *= n_arms if ridge.size <= MOST_TERMS else np.inf
        ridge[:, 0], ridge[0, 0] = ARM_RIDGE, INTERCEPT_RIDGE
        kept = np.isfinite(ridge)
        return cls(x, arm, ArmInteractions(patterns, kept), ridge[kept])

    def matrix(self, rows: Ints) -> Floats:
        """Return the design of these rows under the arms that they received."""
        return self.interactions(self.x[rows], self.arm[rows])

    def predict(self, rows: Ints, coefficients: Floats) -> Floats:
        """Apply coefficients of shape (n_columns, n_targets), giving (n_arms, n_rows, n_targets)."""
        return self.x[rows] @ self.interactions.by_arm(coefficients)
