"""The flags that state an experiment's goal, shared by the commands that plan, simulate and run one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sojourn.cli.lists import by_arm
from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.bandits.goals import Goal


Count = Literal["any", "event"] | None


def goal_of(text: str, count: Count = None) -> "Goal":
    """Read a goal such as restricted-mean:90."""
    from sojourn.bandits.goals import HazardRatio
    from sojourn.survival.criteria import RestrictedMean, SurvivalAt

    kinds: dict[str, Any] = {
        "restricted-mean": RestrictedMean,
        "survival-at": SurvivalAt,
        "hazard-ratio": HazardRatio,
    }
    name, _, time = text.replace("=", ":").partition(":")
    try:
        kind, times = (
            kinds[name.strip().lower()],
            [float(time)] if time or "hazard" not in name.lower() else [],
        )
    except (KeyError, ValueError):
        raise InputError(
            f"A goal is written as restricted-mean:90, survival-at:90 or hazard-ratio, not {text!r}."
        ) from None
    goal: Goal = kind(*times, count=count)
    return goal


def optional_goal(text: str | None, count: Count) -> "Goal | None":
    """Read a goal if there is one."""
    if text is None and count is not None:
        raise InputError("--count is part of a goal. Give --goal too.")
    return None if text is None else goal_of(text, count)


@Parameter(name="*", group="The goal")
@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    """What makes an arm best, and how that is decided.

    Parameters
    ----------
    goal
        restricted-mean:90 for the mean time to the event within 90 of entry, survival-at:90 for the share
        without it by then, or hazard-ratio, which assumes proportional hazards (hazard-ratio:90 makes the
        final analysis 90 after the last entry).
    count
        Whether a competing event counts as the event (any), or means that it never comes (event). By default
        it is never a success.
    margin
        The least difference that matters, in the goal's unit, for decisions of equivalence and futility.
    interim_looks
        Whether results are shown before the final analysis.
    """

    goal: str | None = None
    count: Count = None
    margin: float | None = None
    interim_looks: Annotated[bool, Parameter(negative="--no-interim-looks")] = True

    def arguments(self) -> dict[str, Any]:
        """Return the flags as the library takes them."""
        goal = optional_goal(self.goal, self.count)
        return {"goal": goal, "margin": self.margin, "interim_looks": self.interim_looks}


@Parameter(name="*", group="Limits and costs")
@dataclass(frozen=True, kw_only=True)
class ResourceOptions:
    """How many people an arm can take, and what it costs.

    Parameters
    ----------
    capacity
        The most people on an arm in each period, as kit=40.
    capacity_period
        The length of those periods, such as 7, counted from the first assignment.
    costs
        An arm's cost in the goal's unit, as kit=0.02. The best arm is then the best net of cost.
    """

    capacity: str | None = None
    capacity_period: float | None = None
    costs: str | None = None

    def arguments(self) -> dict[str, Any]:
        """Return the flags as the library takes them."""
        return {
            "capacity": by_arm("capacity", self.capacity, int, "kit=40"),
            "capacity_period": self.capacity_period,
            "costs": by_arm("costs", self.costs, float, "kit=0.02"),
        }
