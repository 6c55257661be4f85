"""What clusters and limits refuse before any arm is drawn."""

from sojourn.experiments.inputs.arrivals import Arrivals
from sojourn.experiments.log.memberships import Membership
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import WHO, ConflictError, RowError


def require_restrictions(state: ExperimentState, new: Arrivals) -> None:
    """Refuse newcomers who cannot have their cluster's arm, or for whom a settled arm has no room."""
    arms: list[int | None] = [None] * len(new.ids) if new.given_arm is None else new.given_arm.tolist()
    if state.settings.clustered_by is not None:
        arms = _arms_of_clusters(state, new, arms)
    entrants = list(map(Membership.entering, new.memberships, new.at.tolist()))
    if places := state.randomiser.overflow(entrants, arms):
        raise ConflictError.about(
            (new.ids[place] for place in places),
            f"The arm that {WHO} must have has reached its capacity in this period. Assign them in the next.",
        )


def _arms_of_clusters(state: ExperimentState, new: Arrivals, given: list[int | None]) -> list[int | None]:
    """Return the arm of each person whose cluster has one, or who was given one."""
    name = state.settings.clustered_by
    first: dict[str | None, tuple[int | None, str | None]] = {}
    arms, other_arm, other_offer, retired = [], [], [], []
    for person, (_, cluster), own, offer in zip(new.ids, new.memberships, given, new.open_arms, strict=True):
        if cluster not in first:
            row = state.memberships.founder_of(cluster or "")
            first[cluster] = (
                (own, offer) if row is None else (int(state.live.arms[row]), state.open_arms[row])
            )
        arm, shared_offer = first[cluster]
        arms.append(arm)
        other_arm += [person] * (own not in (None, arm))
        other_offer += [person] * (offer != shared_offer)
        retired += [person] * (arm in state.retired)
    if other_arm:
        raise ConflictError.about(
            other_arm, f"The {name} of {WHO} has another arm, which all its members share."
        )
    if other_offer:
        raise RowError.about(
            other_offer,
            f"The open arms of {WHO} differ from those of their {name}. Give all its members the same.",
        )
    if retired:
        raise ConflictError.about(
            retired,
            f"The {name} of {WHO} has an arm that is retired. Leave them out, or offer that arm again.",
        )
    return arms
