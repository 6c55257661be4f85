"""The strata and clusters of simulated people, the events that compete with theirs, and late reports."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Floats, Ints
from sojourn.bandits.scenarios.conditions import MOST_LOG_HAZARD, finite_numbers
from sojourn.errors import InputError, require_between, require_count

#: The clusters' normal effects are averaged over so many of Gauss and Hermite's nodes.
N_NODES = 24


def per_arm(name: str, values: ArrayLike, n_arms: int, most: float = np.inf) -> Floats:
    """Return a setting that is one number, or one for each arm, as one for each arm."""
    array = finite_numbers(name, values, most=most)
    if array.shape not in {(1,), (n_arms,)}:
        raise InputError(f"{name} must be one number, or one for each of the {n_arms} arms, not {values!r}.")
    return np.broadcast_to(array, n_arms)


class Grouping(NamedTuple):
    """Simulated people's entries, strata and clusters, and the factor that those put on their hazard."""

    entry: Floats
    stratum: Ints | None
    cluster: Ints | None
    factor: Floats


@dataclass(frozen=True, eq=False)
class Circumstances:
    """`Scenario` documents the fields."""

    competing_rate: Floats
    reporting_delay: Floats
    strata: ArrayLike | None = None
    strata_drift: float = 0.0
    clusters: int | None = None
    cluster_size: float | None = None
    cluster_sd: float = 0.0

    def __post_init__(self) -> None:
        if self.strata is not None and (self._stratum_factors.ndim != 1 or len(self._stratum_factors) < 2):
            raise InputError("strata needs a log hazard ratio for each stratum, as in [0, 0.5, -0.5].")
        require_between("strata_drift", self.strata_drift, 0, 1)
        require_between("cluster_sd", self.cluster_sd, 0, 3)
        if self.clusters is not None:
            require_count("clusters", self.clusters, 2)
        if self.cluster_size is not None:
            require_between("cluster_size", self.cluster_size, 1, 1e6)
        if None not in (self.clusters, self.cluster_size):
            raise InputError(
                "Give clusters, which enrol throughout, or the cluster_size of those who enter together."
            )
        if (self.strata_drift and self.strata is None) or (self.cluster_sd and not self.is_clustered):
            raise InputError("strata_drift needs strata, and cluster_sd needs clusters or cluster_size.")

    def __bool__(self) -> bool:
        return self.is_grouped or bool(self.competing_rate.any() or self.reporting_delay.any())

    @property
    def is_clustered(self) -> bool:
        """Whether people share their arm with others."""
        return self.clusters is not None or self.cluster_size is not None

    @property
    def is_grouped(self) -> bool:
        """Whether there are strata or clusters."""
        return self.is_clustered or self.strata is not None

    @property
    def wait(self) -> float:
        """How long it takes until every arm's reports have come."""
        return float(self.reporting_delay.max())

    @property
    def mixture(self) -> tuple[Floats, Floats]:
        """Factors on the hazard that stand for the population, and the share of people with each."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(N_NODES if self.cluster_sd else 1)
        factors = np.outer(self._stratum_factors, self._cluster_factors(nodes))
        return factors.ravel(), np.tile(weights / weights.sum() / len(factors), len(factors))

    def draw(self, rng: np.random.Generator, entry: Floats) -> Grouping:
        """Put people in strata and clusters. A cluster lies within one stratum."""
        n = len(entry)
        unit, lateness = np.arange(n), np.linspace(0, 1, n)  # the units that are independent
        if self.clusters is not None:
            unit, lateness = rng.integers(self.clusters, size=n), np.linspace(0, 1, self.clusters)
        elif self.cluster_size is not None:
            sizes = 1 + rng.poisson(self.cluster_size - 1, n)
            unit = np.searchsorted(sizes.cumsum(), unit, side="right")
            entry, lateness = entry[unit.searchsorted(unit)], np.linspace(0, 1, unit[-1] + 1)
        factor, stratum = np.ones(n), None
        if self.strata is not None:
            # A share of the units take the stratum whose turn it is, and the others any.
            place = np.where(
                rng.random(len(lateness)) < self.strata_drift, lateness, rng.random(len(lateness))
            )
            n_strata = len(self._stratum_factors)
            stratum = np.minimum(place * n_strata, n_strata - 1).astype(np.int64)[unit]
            factor = self._stratum_factors[stratum]
        if not self.is_clustered:
            return Grouping(entry, stratum, None, factor)
        return Grouping(
            entry, stratum, unit, factor * self._cluster_factors(rng.normal(size=len(lateness)))[unit]
        )

    @property
    def _stratum_factors(self) -> Floats:
        effects = [0] if self.strata is None else self.strata
        factors = np.exp(finite_numbers("strata", effects, -MOST_LOG_HAZARD, MOST_LOG_HAZARD))
        return np.asarray(factors / factors.mean())

    def _cluster_factors(self, normals: Floats) -> Floats:
        return np.asarray(np.exp(self.cluster_sd * normals - self.cluster_sd**2 / 2))
