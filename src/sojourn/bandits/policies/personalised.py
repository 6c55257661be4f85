"""The policy that tailors the arm to each person's covariates."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits import rule
from sojourn.bandits.policies.base import CoxPolicy, Floor
from sojourn.bandits.policies.survival import DEFAULT_URGENCY, PLANNED_PERIODS
from sojourn.errors import InputError
from sojourn.limits import MOST_COEFFICIENTS

if TYPE_CHECKING:
    from sojourn.bandits.live import LiveState


@dataclass(frozen=True)
class PersonalisedThompson(CoxPolicy):
    """Give each person each arm with the posterior chance that it is the best for them.

    The Cox model holds the arms, the covariates and their interactions. An interaction is taken to be absent
    until the data show it, so the policy starts out much like the default without covariates.

    Parameters
    ----------
    planned_size : int, optional
        How many people are expected in all, which lets it explore less towards the end.
    urgency, sharpness : float
        The posterior's variance is divided by sharpness + urgency × (people on an average trailing arm) /
        (people still to come), or without a planned size by the sharpness alone.
    expected_interactions : float
        How many interactions are expected beforehand. The data soon revise it.
    floor : float or "auto", default "auto"
    periods : int, default 4
    control_share, max_age
        See `Policy` and `CoxPolicy`.
    """

    name = "personalised-thompson"
    uses_covariates = True
    _choice = rule.THOMPSON

    planned_size: int | None = None
    _: KW_ONLY
    floor: Floor = "auto"
    periods: int = PLANNED_PERIODS
    urgency: float = DEFAULT_URGENCY
    sharpness: float = 4.0
    expected_interactions: float = 1.5

    @property
    def size(self) -> int:
        """The number of people that the first periods of entry divide."""
        return self.planned_size or int(rule.Rule._field_defaults["planned_size"])

    def to_rule(self, active: Bools, better: Better) -> rule.Rule:
        """Return the settings that kernels take, given which arms are open."""
        settings = super().to_rule(active, better)
        return settings if self.planned_size else settings._replace(urgency=0.0)

    def start(self, n_arms: int, better: Better, n_covariates: int = 0) -> "LiveState":
        """Return the state of a live experiment that nobody has entered."""
        from sojourn.bandits.personalised.live import PersonalisedState

        return PersonalisedState(self, n_arms, better, n_covariates)

    def check_covariates(self, n_arms: int, n_covariates: int) -> None:
        """Refuse an experiment without covariates, or with more than the model holds."""
        if not n_covariates:
            raise InputError("A personalised policy needs covariates. Name them, or choose another policy.")
        if n_covariates > (most := MOST_COEFFICIENTS // (n_arms + 1) - 1):
            raise InputError(
                f"With {n_arms} arms a personalised policy takes at most {most} covariates. Use fewer, or "
                "only log them under another policy, such as default_policy()."
            )

    def comparable(self, arms: Ints, probabilities: Floats, uniforms: Floats) -> Bools:
        """Mark the people whose draw fell within their arm's floor.

        That part of the draw is as wide for every person and arm, so they form a plain randomised trial.
        """
        floor = self.to_rule(np.ones(probabilities.shape[1], bool), "longer").floor
        starts = probabilities.cumsum(axis=1) - probabilities
        return np.asarray(uniforms - starts[np.arange(len(arms)), arms] < floor)
