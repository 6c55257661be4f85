"""Refusing data with a feature that a method would otherwise ignore."""

from collections.abc import Collection

from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError

COMPETING, LATE_ENTRY = "competing events", "late entry (at_risk_from)"
WEIGHTS, CLUSTERS = "sampling weights (weights)", "clusters (clustered_by)"
EVERYTHING = (COMPETING, LATE_ENTRY, WEIGHTS, CLUSTERS)


def refuse_unhandled(method: str, data: Trajectories, handled: Collection[str] = ()) -> None:
    """Refuse data with competing events, late entry, weights or clusters, unless named as handled."""
    given = data.schema.causes or None, data.at_risk_from, data.weights, data.clusters
    present = [feature for feature, each in zip(EVERYTHING, given, strict=True) if each is not None]
    if lacking := [feature for feature in present if feature not in handled]:
        raise InputError(f"{method} does not handle {' or '.join(lacking)}, which these data have.")
