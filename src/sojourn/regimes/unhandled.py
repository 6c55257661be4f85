"""Refusing data with a feature that a method would otherwise ignore."""

from collections.abc import Collection

from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError


def refuse_unhandled(method: str, data: Trajectories, handled: Collection[str] = ()) -> None:
    """Refuse data with competing events, late entry, weights or clusters, unless named as handled."""
    present = {
        "competing events": bool(data.schema.causes),
        "late entry (at_risk_from)": data.at_risk_from is not None,
        "sampling weights (weights)": data.weights is not None,
        "clusters (clustered_by)": data.clusters is not None,
    }
    if lacking := [
        feature for feature, is_present in present.items() if is_present and feature not in handled
    ]:
        raise InputError(f"{method} does not handle {' or '.join(lacking)}, which these data have.")
