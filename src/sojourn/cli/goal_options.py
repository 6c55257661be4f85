"""The flags that state an experiment's goal, shared by the commands that plan, simulate and run one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.bandits.goals import Goal


def goal_of(text: str) -> "Goal":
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
    goal: Goal = kind(*times)
    return goal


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
    margin
        The least difference that matters, in the goal's unit, for decisions of equivalence and futility.
    interim_looks
        Whether results are shown before the final analysis.
    """

    goal: str | None = None
    margin: float | None = None
    interim_looks: Annotated[bool, Parameter(negative="--no-interim-looks")] = True

    def arguments(self) -> dict[str, Any]:
        """Return the flags as the library takes them."""
        return vars(self) | {"goal": None if self.goal is None else goal_of(self.goal)}
