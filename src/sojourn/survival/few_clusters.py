"""The small-sample correction for a variance that is summed over few clusters.

The plain sum of squared cluster totals is too small, since each cluster has pulled the estimate towards
itself, and it is noisy. Both depend on the effective number of clusters, 1 / sum(share^2), where a cluster's
share is its part of the variance that the estimate would have if all rows were independent. For G equal
clusters and k parameters the result is the usual one: a factor of G / (G - k), and t on G - k degrees of
freedom.
"""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from sojourn.aliases import Floats, Ints
from sojourn.errors import InputError, require_between

#: From this effective number on, the correction would widen a 95% interval by about 4% or less.
MANY_CLUSTERS = 50


@dataclass(frozen=True)
class Correction:
    """How to widen a standard error. The default changes nothing.

    Attributes
    ----------
    factor : float
        Multiplies the standard error.
    degrees_of_freedom : float
        Of the t distribution that takes the place of the normal.
    """

    factor: float = 1.0
    degrees_of_freedom: float = inf

    @classmethod
    def of(cls, influence: Floats, clusters: Ints, n_parameters: int = 1) -> Self:
        """Find the correction for an estimate, always, however many clusters there are.

        `influence` is each row's on the estimate, or for a weighted mean its weight. `n_parameters` is 1 for
        a mean, and 2 for a difference between arms that whole clusters were given.
        """
        parts = np.bincount(clusters, influence**2)
        count = np.count_nonzero(parts)
        if count <= n_parameters:
            return cls(inf, 1.0)
        spare = float(parts.sum() ** 2 / (parts**2).sum()) - 1
        kept = (count - n_parameters) / (count - 1)
        # One cluster may hold nearly all of the variance. The t distribution with 1 degree is wide enough.
        return cls(sqrt((1 + 1 / max(spare, 1)) / kept), max(spare * kept, 1.0))

    @classmethod
    def if_few(cls, influence: Floats, clusters: Ints, n_parameters: int = 1) -> Self:
        """Do as `of`, but leave the limits of many clusters, or of lone rows, as they are."""
        if np.bincount(clusters).max() == 1:
            return cls()
        correction = cls.of(influence, clusters, n_parameters)
        return correction if correction.degrees_of_freedom + n_parameters < MANY_CLUSTERS else cls()

    def multiplier(self, level: float) -> float:
        """Return how many uncorrected standard errors a two-sided interval spans on each side."""
        require_between("level", level, 0, 1)
        if level in (0, 1):
            raise InputError(f"level must lie strictly between 0 and 1, such as 0.95, not {level!r}.")
        if self.degrees_of_freedom == inf:
            return float(scipy.special.ndtri(0.5 + level / 2))
        return self.factor * float(scipy.special.stdtrit(self.degrees_of_freedom, 0.5 + level / 2))

    def p_value(self, z: ArrayLike) -> Floats:
        """Return the two-sided p-value of an estimate divided by its uncorrected standard error."""
        below = -np.abs(z) / self.factor
        return np.asarray(
            2
            * (
                scipy.special.ndtr(below)
                if self.degrees_of_freedom == inf
                else scipy.special.stdtr(self.degrees_of_freedom, below)
            )
        )
