"""A regime's decisions at one stage, and choosing the best of some arms."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints

#: Values this close, relative to their size, are tied. Curves are single precision.
TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Choice:
    """A regime's decisions for the entrants of one stage.

    Attributes
    ----------
    arm : ndarray of shape (n_entrants,)
        The code of the chosen arm, which is always open to the patient.
    values : ndarray of shape (n_entrants, n_arms)
        NaN for an arm that is not open, or where the method gives no value.
    tied : ndarray of shape (n_entrants,)
        Whether the best arms cannot be told apart.
    margin_limits : ndarray of shape (n_entrants, 2) or None
        Of the chosen arm's gain over the `runner_up`, if the method has them.
    ruled_out : ndarray of shape (n_entrants, n_arms) or None
        The arms that do too badly on all causes.
    allowed : ndarray of shape (n_entrants, n_arms) or None
        The arms that the data support, if those are fewer than the open ones.
    least_gains : ndarray of shape (n_arms,) or None
        What each arm had to gain to be worth giving.
    """

    arm: Ints
    values: Floats
    tied: Bools
    margin_limits: Floats | None = None
    ruled_out: Bools | None = None
    allowed: Bools | None = None
    least_gains: Floats | None = None

    @classmethod
    def without_values(cls, arm: Ints, open_arms: Bools) -> Self:
        """Return the decisions of a method that gives a rule only."""
        return cls(arm, np.full(open_arms.shape, np.nan), np.zeros(len(arm), bool))

    def merits(self, better: Better) -> Floats:
        """Return the values net of the least gains, turned so that more is better; NaN if ruled out."""
        merits = self.values if better == "longer" else -self.values
        merits = merits if self.least_gains is None else merits - self.least_gains
        return merits if self.ruled_out is None else np.where(self.ruled_out, np.nan, merits)

    def runner_up(self, better: Better) -> tuple[Ints, Floats]:
        """Return the next best arm, and how far it is behind; NaN if no other has a value."""
        rows = np.arange(len(self.arm))
        behind = (self.values[rows, self.arm, None] - self.values) * (1 if better == "longer" else -1)
        behind[rows, self.arm] = np.nan
        if self.allowed is not None:
            behind[~self.allowed] = np.nan
        rival = np.where(np.isnan(behind), np.inf, behind).argmin(axis=1)
        margin = behind[rows, rival]
        is_restrained = self.least_gains is not None or (
            self.ruled_out is not None and self.ruled_out.any(axis=1)
        )
        return rival, np.where(self.tied & np.logical_not(is_restrained), 0 * margin, margin)


def best_arms(values: Floats, among: Bools, better: Better) -> Bools:
    """Mark, in each row, the arms among those allowed that tie for the best value."""
    gain = np.where(among, values if better == "longer" else -values, -np.inf)
    best = gain.max(axis=1, keepdims=True)
    leaders: Bools = among & (gain >= best - TIE_TOLERANCE * np.abs(best))
    return leaders


def known_or_open(known: Bools, open_arms: Bools) -> Bools:
    """Mark the arms to choose among: one without a value goes only to a patient who can have no other."""
    return np.where(known.any(axis=1, keepdims=True), known, open_arms)


def choose_best(values: Floats, open_arms: Bools, better: Better) -> Choice:
    """Choose the open arm with the best value, where NaN is no value; ties go to the first."""
    leaders = best_arms(
        np.nan_to_num(values), known_or_open(open_arms & ~np.isnan(values), open_arms), better
    )
    return Choice(leaders.argmax(axis=1), np.where(open_arms, values, np.nan), leaders.sum(axis=1) > 1)
