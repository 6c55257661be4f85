"""What every simulated world does: run a trial, and play a regime on new patients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.errors import require_count
from sojourn.regimes.regime import Regime
from sojourn.survival.criteria import Criterion

#: Arrays with a row per patient: "covariates" are recorded, "elapsed" is the time so far, the rest is hidden.
State: TypeAlias = dict[str, Floats]
#: Gives an arm to each patient from the stage (counted from 0) and the whole state.
Oracle: TypeAlias = Callable[[int, State], Ints]


class World(ABC):
    """A simulated population in which longer is better. Arms are numbered from 0, and stages from 1.

    Attributes
    ----------
    n_stages, n_arms, n_covariates : int
    horizon : float
        The end of a trial's follow-up.
    """

    n_stages: int
    n_arms: int
    n_covariates: int
    horizon: float = 10.0

    @abstractmethod
    def enrol(self, n: int, rng: np.random.Generator) -> State:
        """Draw patients at their first decision."""

    @abstractmethod
    def treat(
        self, stage: int, state: State, arm: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Bools, State]:
        """Return the stage's length, whether it ends in the event, and the state after it.

        The draws must not depend on the arms, so that regimes meet the same luck.
        """

    @abstractmethod
    def usual_odds(self, stage: int, state: State) -> Floats:
        """Return the log odds of each arm in usual practice, of shape (n_patients, n_arms)."""

    @abstractmethod
    def censoring_rate(self, state: State, arm: Ints) -> Floats:
        """Return each patient's rate of being lost during the stage."""

    @property
    def covariates(self) -> list[str]:
        """The names of the covariates."""
        return [f"z{index + 1}" for index in range(self.n_covariates)]

    def sample(self, n: int, random_state: int | None = None) -> pd.DataFrame:
        """Simulate a censored trial under usual practice.

        Returns
        -------
        pandas.DataFrame
            In the long layout: `id`, `stage`, the covariates, `arm`, `time` and `event`.
        """
        return self._run(None, n, random_state, censored=True)

    def trajectories(self, n: int, random_state: int | None = None) -> Trajectories:
        """Return `sample` as `Trajectories`."""
        table = self.sample(n, random_state)
        return Trajectories.from_long(
            table, id="id", stage="stage", arm="arm", time="time", event="event", covariates=self.covariates
        )

    def play(self, regime: Regime | Oracle | None, n: int = 10_000, random_state: int | None = 0) -> Floats:
        """Return the uncensored time to the event of new patients, up to twice the horizon.

        Parameters
        ----------
        regime : Regime, callable or None
            A fitted regime, a function of the stage and the world's state, or None for usual practice.
        n : int
        random_state : int, optional
            One seed gives every regime the same patients with the same luck.
        """
        table = self._run(regime, n, random_state, censored=False)
        return np.minimum(np.bincount(table["id"] - 1, table["time"]), 2 * self.horizon)

    def value(
        self,
        regime: Regime | Oracle | None,
        criterion: Criterion,
        n: int = 10_000,
        random_state: int | None = 0,
    ) -> float:
        """Return the true value of a regime, up to simulation error; the arguments are those of `play`."""
        times = self.play(regime, n, random_state)
        return float(criterion.worth(times).mean())

    def _run(self, regime: Regime | Oracle | None, n: int, seed: int | None, censored: bool) -> pd.DataFrame:
        require_count("n", n)
        rng = np.random.default_rng(seed)
        state, present = self.enrol(n, rng), np.ones(n, bool)
        end = self.horizon if censored else 2 * self.horizon
        table = pd.DataFrame()
        # Patients who have left are simulated too, which keeps everyone's draws the same under any regime.
        for stage in range(self.n_stages):
            rows = pd.DataFrame(state["covariates"], columns=self.covariates)
            rows.insert(0, "stage", stage + 1)
            rows.insert(0, "id", np.arange(1, n + 1))
            odds = self.usual_odds(stage, state) + rng.gumbel(size=(n, self.n_arms))
            arm: Ints = odds.argmax(axis=1)
            if isinstance(regime, Regime):
                earlier = table[present[table["id"] - 1]] if stage else None
                advice = regime.recommend(pd.concat([earlier, rows[present]], ignore_index=True))
                arm[advice["id"].to_numpy(np.int64) - 1] = advice["arm"].to_numpy(np.int64)
            elif regime is not None:
                arm = regime(stage, state)
            lost = rng.exponential(size=n) / self.censoring_rate(state, arm)
            followed = np.minimum(lost if censored else np.inf, end - state["elapsed"])
            length, event, state = self.treat(stage, state, arm, rng)
            seen = length < followed
            rows = rows.assign(arm=arm, time=np.minimum(length, followed), event=(seen & event).astype(int))
            table = pd.concat([table, rows[present]], ignore_index=True)
            present = present & seen & ~event
            if not present.any():
                break
        return table.sort_values(["id", "stage"], ignore_index=True)
