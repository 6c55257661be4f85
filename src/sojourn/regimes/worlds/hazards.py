"""Worlds written as a formula for the hazard, whose best regime is known exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.regimes.worlds.world import State, World


@dataclass
class HazardWorld(World):
    """A simulated trial with hazards that you specify. A stage ends in the event or in the next decision.

    Arms act only on the hazard of their own stage, so the best arm is the one with the lowest: see `best`.
    Covariates are standard normal at every stage.

    Parameters
    ----------
    log_hazards : callable
        Takes the stage (from 0), its covariates and the first stage's, as (n_patients, n_covariates).
        Returns a list with each arm's log hazard.
    n_stages, n_covariates : int
    shape : float, default 1
        The Weibull shape of the time to the event.
    frailty : float, default 0
        The standard deviation of an unrecorded term in the log hazard, which makes hazards not proportional.
    persistence : float, default 0.5
        The correlation of a covariate with itself one stage later.
    confounding : float, default 0
        How strongly the first covariate pushes usual practice toward the later arms.
    dropout : float, default 0.05
        The typical rate of censoring, which rises with the last covariate.
    """

    log_hazards: Callable[[int, Floats, Floats], list[Floats]]
    n_stages: int = 2
    n_covariates: int = 5
    shape: float = 1.0
    frailty: float = 0.0
    persistence: float = 0.5
    confounding: float = 0.0
    dropout: float = 0.05

    def __post_init__(self) -> None:
        anyone = np.zeros((1, self.n_covariates))
        self.n_arms = len(self.log_hazards(0, anyone, anyone))

    def enrol(self, n: int, rng: np.random.Generator) -> State:
        """Draw patients at their first decision."""
        covariates = rng.standard_normal((n, self.n_covariates))
        return {"covariates": covariates, "first": covariates, "elapsed": np.zeros(n)}

    def usual_odds(self, stage: int, state: State) -> Floats:
        """Return the log odds of each arm in usual practice."""
        return np.outer(self.confounding * state["covariates"][:, 0], np.linspace(0, 1, self.n_arms))

    def censoring_rate(self, state: State, arm: Ints) -> Floats:
        """Return each patient's rate of being lost during the stage."""
        return self.dropout * np.exp(state["covariates"][:, -1] / 2)

    def treat(
        self, stage: int, state: State, arm: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Bools, State]:
        """Return the stage's length, whether it ends in the event, and the state after it."""
        n = len(arm)
        log_hazard = self._all_arms(stage, state)[np.arange(n), arm] + self.frailty * rng.standard_normal(n)
        event = (rng.exponential(size=n) / np.exp(log_hazard)) ** (1 / self.shape)
        decision = rng.gamma(2, self.horizon / self.n_stages / 4, n) + (
            np.inf if stage == self.n_stages - 1 else 0
        )
        change = np.sqrt(1 - self.persistence**2) * rng.standard_normal((n, self.n_covariates))
        length = np.minimum(event, decision)
        after = {
            "covariates": self.persistence * state["covariates"] + change,
            "elapsed": state["elapsed"] + length,
        }
        return length, event <= decision, state | after

    def best(self, stage: int, state: State) -> Ints:
        """Give each patient the best arm; pass this method to `play` or `value`."""
        arm: Ints = self._all_arms(stage, state).argmin(axis=1)
        return arm

    def _all_arms(self, stage: int, state: State) -> Floats:
        return np.column_stack(self.log_hazards(stage, state["covariates"], state["first"]))
