"""What a simulation found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Bools, Floats, Ints, Label
from sojourn.errors import require_choice


class Replicates(NamedTuple):
    """The raw results of some replicates.

    Attributes
    ----------
    regret : ndarray of shape (n_replicates, n_policies, n_points)
        People given a worse arm so far.
    best_wins : ndarray of shape (n_replicates, n_policies)
    findings : ndarray of shape (n_replicates, n_policies, 5)
        The fields of `Findings`.
    assigned : ndarray of shape (1, n_policies, n_points, n_arms)
        Summed over the replicates.
    time : ndarray of shape (n_replicates, n_points)
    """

    regret: Ints
    best_wins: Bools
    findings: Bools
    assigned: Ints
    time: Floats

    @classmethod
    def empty(cls, n_replicates: int, n_policies: int, n_points: int, n_arms: int) -> Self:
        """Make room for the results."""
        return cls(
            np.zeros((n_replicates, n_policies, n_points), np.int32),
            np.zeros((n_replicates, n_policies), bool),
            np.zeros((n_replicates, n_policies, 5), bool),
            np.zeros((1, n_policies, n_points, n_arms), np.int64),
            np.zeros((n_replicates, n_points)),
        )


@dataclass(frozen=True, repr=False)
class Simulation:
    """The operating characteristics of some policies, which were run on the same simulated people.

    Regret is the number of people given an arm worse than the best.

    Attributes
    ----------
    summary : pandas.DataFrame
        A row per policy. `regret` is the mean, with `regret_se`, and `regret_q90` and `regret_q99` are its
        upper quantiles. The rest are shares of the runs: in `best_arm_wins` a best arm got the most people,
        and in `mostly_worse` most people got a worse arm. With inference, `type_i_error` (if no arm is worse)
        counts a difference claimed at any look; `power` (otherwise) a look at which every worse arm was shown
        to be worse than a best one, with no wrong verdict before; `wrong_verdict` a first verdict for an arm
        that is not better than all the others; `coverage` (if the true differences are known) intervals that
        held them at every look; and `equivalent` (with a margin) all arms shown to lie within it.
    regrets : pandas.DataFrame
        A row per replicate and a column per policy.
    regret_over_time : pandas.DataFrame
        `policy`, `enrolled`, `time`, `regret` and `regret_se`.
    allocation_over_time : pandas.DataFrame
        `policy`, `enrolled`, `time`, `arm` and its `share` of the arrivals since the point before.
    arms : tuple
    better : {"longer", "shorter"}
    seed : int
        Passing it as `random_state` repeats the simulation.
    """

    summary: pd.DataFrame
    regrets: pd.DataFrame
    regret_over_time: pd.DataFrame
    allocation_over_time: pd.DataFrame
    arms: tuple[Label, ...]
    better: Better
    seed: int

    def __repr__(self) -> str:
        table = self.summary.dropna(axis=1, how="all").to_string(float_format="{:.4g}".format)
        return f"{self.replicates:,} simulated runs; {self.better} times are better\n{table}"

    @property
    def replicates(self) -> int:
        """The number of runs of each policy."""
        return len(self.regrets)

    def ratio(self, policy: str, baseline: str) -> tuple[float, float]:
        """Return one policy's mean regret over another's, and a standard error that uses their pairing."""
        for name in (policy, baseline):
            require_choice("The policy", name, list(self.regrets))
        ours, theirs = self.regrets[policy], self.regrets[baseline]
        if not theirs.any():
            return np.nan, np.nan
        ratio = float(ours.mean() / theirs.mean())
        return ratio, float((ours - ratio * theirs).std() / np.sqrt(len(ours)) / theirs.mean())


def regret_summary(runs: Replicates, names: Sequence[str], n: int) -> pd.DataFrame:
    """Return the columns of the summary that concern allocation."""
    regret = runs.regret[:, :, -1]
    columns = {
        "regret": regret.mean(axis=0),
        "regret_se": _standard_error(regret),
        "regret_q90": np.quantile(regret, 0.9, axis=0),
        "regret_q99": np.quantile(regret, 0.99, axis=0),
        "best_arm_wins": runs.best_wins.mean(axis=0),
        "mostly_worse": (regret > n / 2).mean(axis=0),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="policy"))


def over_time(
    runs: Replicates, names: Sequence[str], arms: Sequence[Label], enrolled: Ints
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return regret and allocation at each point of the enrolment."""
    points = pd.DataFrame({"enrolled": enrolled, "time": runs.time.mean(axis=0)})
    grid = pd.DataFrame({"policy": names}).merge(points, how="cross")
    regret = grid.assign(
        regret=runs.regret.mean(axis=0).ravel(), regret_se=_standard_error(runs.regret).ravel()
    )
    assigned = runs.assigned.sum(axis=0)
    shares = assigned / assigned.sum(axis=2, keepdims=True)
    return regret, grid.merge(pd.DataFrame({"arm": arms}), how="cross").assign(share=shares.ravel())


def _standard_error(values: Ints) -> Floats:
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return np.asarray(values.std(axis=0, ddof=1) / np.sqrt(len(values)))
