"""What an experiment asks: which arm has the best restricted mean, share by a date, or hazard."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any, TypeAlias

from sojourn.aliases import Better
from sojourn.errors import InputError, require_between, require_choice
from sojourn.survival.criteria import Count, Criterion, RestrictedMean, SurvivalAt

#: A goal as kernels know it.
MEAN, SHARE, HAZARD = range(3)


@dataclass(frozen=True)
class HazardRatio:
    """Compare arms by the hazard ratio, assuming proportional hazards. If they cross, it can mislead.

    Parameters
    ----------
    follow_up : float, optional
        The final analysis comes this long after the last entry. By default, once everybody has an outcome.
    count : {"any", "event"}, optional
        As for `RestrictedMean`. Under "event" the ratio is that of Fine and Gray's subdistribution hazards.
    """

    follow_up: float | None = None
    count: Count | None = field(default=None, kw_only=True)

    counted = Criterion.counted

    def __post_init__(self) -> None:
        require_choice("count", self.count, ("any", "event", None))
        if self.follow_up is not None:
            require_between("follow_up", self.follow_up, 0, 1e15)

    def __str__(self) -> str:
        return "hazard ratio"


Goal: TypeAlias = RestrictedMean | SurvivalAt | HazardRatio
_BY_NAME = {"restricted-mean": RestrictedMean, "survival-at": SurvivalAt, "hazard-ratio": HazardRatio}


def require_goal(goal: object) -> None:
    """Refuse anything but a goal."""
    if type(goal) not in _BY_NAME.values():
        raise InputError(
            f"goal must be RestrictedMean(horizon), SurvivalAt(time) or HazardRatio(), not {goal!r}."
        )
    if isinstance(goal, SurvivalAt) and goal.horizon is not None:
        raise InputError("An experiment has one goal: a share by a time or a restricted mean, not both.")


def measure_of(goal: Goal) -> int:
    """Return `MEAN`, `SHARE` or `HAZARD`."""
    return HAZARD if isinstance(goal, HazardRatio) else SHARE if goal.is_probability else MEAN


def counted(goal: Goal | None, better: Better) -> Count:
    """Return "any" if a competing event counts as the event, or "event" if the event then never comes."""
    return (goal or HazardRatio()).counted(better)  # type: ignore[misc]


def last_age(goal: Goal) -> float:
    """Return the time after entry beyond which nothing matters."""
    return inf if isinstance(goal, HazardRatio) else goal.end


def follow_up_of(goal: Goal) -> float:
    """Return the time from the last entry to the final analysis, which comes sooner if nobody is left."""
    if isinstance(goal, HazardRatio):
        return inf if goal.follow_up is None else float(goal.follow_up)
    return goal.end


def goal_to_dict(goal: Goal) -> dict[str, Any]:
    """Return a goal's name and settings."""
    name = next(name for name, kind in _BY_NAME.items() if type(goal) is kind)
    given = {key: value for key, value in asdict(goal).items() if value is not None}
    return {"name": name} | {key: value if key == "count" else float(value) for key, value in given.items()}


def goal_from_dict(stored: Mapping[str, Any]) -> Goal:
    """Rebuild a goal from its name and settings."""
    try:
        settings = dict(stored)
        goal: Goal = _BY_NAME[settings.pop("name")](**settings)
    except (KeyError, TypeError) as error:
        raise InputError(
            'A goal is written as {"name": "restricted-mean", "horizon": 90}, {"name": "survival-at", '
            f'"time": 90}} or {{"name": "hazard-ratio"}}, not {stored!r}.'
        ) from error
    require_goal(goal)
    return goal
