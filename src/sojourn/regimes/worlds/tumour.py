"""The tumour model of Cho, Holloway, Couper and Kosorok (Biometrika, 2023)."""

from typing import Literal

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import require_choice
from sojourn.kernels import kernel
from sojourn.regimes.worlds.world import State, World

TICK = 0.01
LEAST_WELLNESS = 0.1

# For each arm, the covariates' effects on the log hazard of death and (in fifths) on that of censoring.
EFFECTS = {
    "base": ([[1, 1, 1, 1, 1], [2, 2, 1, -1, -1]], [[1, 1, 1, 1, 1], [1, 1, 1, -1, -1]]),
    "small": ([[1, 1], [2, 0]], [[1, 1], [1, -1]]),
    "large": (
        [[1, 1, 1, 1, 1, 1, 1, 1, 0, 0], [2, 2, 2, 2, -1, -1, -1, -1, -2, -2]],
        [[1, 1, 1, 1, 1, 1, 1, 0, 0, 0], [1, 1, 1, 1, -1, -1, -1, 0, 0, 0]],
    ),
}


class TumourWorld(World):
    """A simulated trial of three rounds of chemotherapy, each mild (arm 0) or aggressive (arm 1).

    Aggressive treatment shrinks the tumour more and costs more wellness. The next round begins when the
    tumour has grown back, and the hazard of death rises with its size and falls with wellness.

    Parameters
    ----------
    setting : {"base", "censored", "small", "large"}, default "base"
        Five covariates; the same with heavier censoring; two covariates; ten covariates.
    randomised : bool, default False
        Whether arms are given by a fair coin, not by the covariates and the time elapsed.
    """

    n_stages, n_arms = 3, 2

    def __init__(
        self, setting: Literal["base", "censored", "small", "large"] = "base", randomised: bool = False
    ) -> None:
        require_choice("setting", setting, ("base", "censored", "small", "large"))
        self.setting, self.randomised = setting, randomised
        self._on_death, self._on_censoring = np.array(
            EFFECTS["base" if setting == "censored" else setting], float
        )
        self.n_covariates = self._on_death.shape[1]

    def enrol(self, n: int, rng: np.random.Generator) -> State:
        """Draw patients at their first decision."""
        size, wellness = rng.uniform(0.5, 1, (2, n))
        return {
            "covariates": self._correlated(n, rng),
            "elapsed": np.zeros(n),
            "size": size,
            "wellness": wellness,
        }

    def usual_odds(self, stage: int, state: State) -> Floats:
        """Return the log odds of each arm in usual practice."""
        aggressive = np.log1p(state["elapsed"]) - state["covariates"].sum(axis=1) / 2
        return np.outer(aggressive, [0, 0 if self.randomised else 1])

    def censoring_rate(self, state: State, arm: Ints) -> Floats:
        """Return each patient's rate of being lost during the stage."""
        by_covariates = (state["covariates"] * self._on_censoring[arm]).sum(axis=1) / 5
        by_time = (1 + arm) / 10 * np.log1p(state["elapsed"])
        rate: Floats = np.exp((-2 if self.setting == "censored" else -3) + by_time + by_covariates)
        return rate

    def treat(
        self, stage: int, state: State, arm: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Bools, State]:
        """Return the stage's length, whether it ends in death, and the state after it."""
        n, covariates = len(arm), state["covariates"]
        size = state["size"] / state["wellness"] / (4 + 6 * arm)
        wellness = state["wellness"] - (1 + arm) / 4
        ageing = -1 - (1 if self.setting in ("small", "large") else 2) * arm
        risk = np.exp((covariates * self._on_death[arm]).sum(axis=1) + ageing * np.log1p(state["elapsed"]))
        regrown = np.inf if stage == self.n_stages - 1 else 1.0
        length, died = np.empty(n), np.empty(n, bool)
        _live(size, wellness, risk, rng.exponential(size=n), regrown, 2 * self.horizon, length, died)
        covariates = (covariates + self._correlated(n, rng)) / 2
        covariates[:, :2] = 0.2 * covariates[:, :2] + 0.8 * np.column_stack([size, wellness])
        after: State = {
            "covariates": covariates,
            "elapsed": state["elapsed"] + length,
            "size": size,
            "wellness": wellness,
        }
        return length, died, after

    def _correlated(self, n: int, rng: np.random.Generator) -> Floats:
        """Draw standard normal covariates with a correlation of 0.2."""
        own, shared = rng.standard_normal((n, self.n_covariates)), rng.standard_normal((n, 1))
        return np.asarray(0.8**0.5 * own + 0.2**0.5 * shared)


@kernel(allocates=False)
def _live(
    size: Floats,
    wellness: Floats,
    risk: Floats,
    luck: Floats,
    regrown: float,
    end: float,
    length: Floats,
    died: Bools,
) -> None:
    """Step each patient to death or regrowth, leaving the size and wellness at that time in place."""
    recovery = np.exp(-TICK / 2)
    for patient in range(len(size)):
        growth, deficit, hazard, ticks, over = 2 * TICK * size[patient], 1 - wellness[patient], 0.0, 0, False
        while not over:
            frail = 1 - deficit <= LEAST_WELLNESS
            hazard += (risk[patient] * size[patient] / max(1 - deficit, LEAST_WELLNESS) + frail) * TICK / 5
            ticks += 1
            died[patient] = hazard >= luck[patient]
            over = died[patient] or size[patient] >= regrown or ticks * TICK > end
            size[patient] += growth
            deficit *= recovery
        length[patient], wellness[patient] = ticks * TICK, max(1 - deficit, LEAST_WELLNESS)
