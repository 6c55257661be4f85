"""The policy that tailors the arm to each person's covariates."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.allocation import THOMPSON, AllocationRule
from sojourn.bandits.live import LiveState
from sojourn.bandits.personalised.live import PersonalisedState
from sojourn.bandits.personalised.model import PersonalisedModel
from sojourn.bandits.personalised.runs import run_personalised
from sojourn.bandits.policies.base import CoxPolicy, Floor
from sojourn.bandits.policies.survival import DEFAULT_URGENCY, PLANNED_PERIODS
from sojourn.bandits.runs import LAZY_TOLERANCE, Refit, Runner
from sojourn.errors import InputError
from sojourn.limits import MOST_COEFFICIENTS


@dataclass(frozen=True)
class PersonalisedThompson(CoxPolicy):
    """Contextual Thompson sampling: give each arm with the posterior chance that it is this person's best.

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

    planned_size: int | None = None
    _: KW_ONLY
    floor: Floor = "auto"
    periods: int = PLANNED_PERIODS
    urgency: float = DEFAULT_URGENCY
    sharpness: float = 4.0
    expected_interactions: float = 1.5

    @property
    def rule(self) -> AllocationRule:
        """Thompson sampling, which narrows if there is a plan."""
        urgency = float(self.urgency) if self.planned_size else 0.0
        return AllocationRule(THOMPSON, self.estimator.planned_size, urgency)

    @property
    def model(self) -> PersonalisedModel:
        """The Cox model with interactions."""
        return PersonalisedModel(self.estimator, float(self.expected_interactions), float(self.sharpness))

    def start(self, n_arms: int, better: Better, n_covariates: int = 0) -> LiveState:
        """Return the state of a live experiment that nobody has entered."""
        return PersonalisedState(self.model, partial(self.allocation, better), n_arms, n_covariates)

    def runner(self, n: int, n_arms: int, better: Better, refit: Refit) -> Runner:
        """Return what runs this policy on simulated cohorts, refitting as a live experiment does."""
        allocator = partial(self.allocation, better)
        return lambda cohort, draws: run_personalised(self.model, allocator, cohort, draws, LAZY_TOLERANCE)[0]

    def check_covariates(self, n_arms: int, n_covariates: int) -> None:
        """Refuse an experiment without covariates, or with more than the model holds."""
        if not n_covariates:
            raise InputError("A personalised policy needs covariates. Name them, or choose another policy.")
        if n_covariates > (most := MOST_COEFFICIENTS // (n_arms + 1) - 1):
            raise InputError(
                f"With {n_arms} arms a personalised policy takes at most {most} covariates. Use fewer, or "
                "only log them under another policy, such as default_policy()."
            )

    def leeway(self, n_arms: int) -> float:
        """Return 0, since arms are compared only among those who got theirs by the floor."""
        return 0.0

    def comparable(self, arms: Ints, probabilities: Floats, uniforms: Floats) -> Bools:
        """Mark the people whose draw fell within their arm's floor.

        That part of the draw is as wide for every person and arm, so they form a plain randomised trial.
        """
        floor = self.floor_among(probabilities.shape[1], self.control_share or 0.0)
        starts = probabilities.cumsum(axis=1) - probabilities
        return np.asarray(uniforms - starts[np.arange(len(arms)), arms] < floor)
