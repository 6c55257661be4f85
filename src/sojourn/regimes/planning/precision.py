"""The true values in a planned SMART, and the large-sample covariance of their estimates.

The doubly robust estimate's error is a sum of uncorrelated surprises: whether the event comes in each moment
of the first stage, whether the patient responds, and whether it comes in each moment of the second stage.
Each is seen only in those who are on the regime's arms and uncensored, so its variance is divided by the
chance of that. Two regimes are correlated through the surprises that they share.
"""

from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Floats, Label
from sojourn.regimes.planning.design import Sequel, SmartDesign
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import midpoints

#: A stage is cut into so many cells, whose events fall at their middle. Values are then right to 4 digits.
N_CELLS = 500
_TINY = 1e-300
#: `evaluate` takes Student's limits, whose degrees of freedom fall as the weights grow uneven. In simulated
#: trials this share of a regime's followers who can be followed to the end gave limits as wide as its own.
FREEDOM_PER_FOLLOWER = 0.5


@dataclass(frozen=True)
class Estimates:
    """True values, and the covariance of their estimates in a trial of a given size."""

    values: Floats
    covariance: Floats


@dataclass(frozen=True)
class Precision:
    """What a trial of `n` patients will tell about a criterion."""

    design: SmartDesign
    criterion: Criterion
    n: int

    @property
    def _first_knots(self) -> Floats:
        return np.linspace(0, self.design.assessed_at, N_CELLS + 1)

    @property
    def _second_knots(self) -> Floats:
        return np.linspace(self.design.assessed_at, self.criterion.judged_at, N_CELLS + 1)

    def _first_survival(self, arm: Label) -> Floats:
        return self.design.survival(self.design.first_medians[arm], self._first_knots)

    def _second_survival(self, sequel: Sequel) -> Floats:
        return self.design.survival(sequel.median, self._second_knots - self.design.assessed_at)

    def _stretch(self, knots: Floats, survival: Floats, afterwards: Floats) -> Estimates:
        """Return what one patient is worth, and tells, who is at risk from the first knot to the last.

        Survivors are worth `afterwards`, which has an entry for each regime. With hazard h, survival S,
        chance G of being uncensored, an event's worth w and a survivor's mean worth m, each cell adds
        S h (1 - h) (m - w)² / G to the variance.
        """
        middles = midpoints(knots)[1:]
        events, worth = -np.diff(survival), self.criterion.worth(middles)
        # What the events from each knot on, and the survivors, add to the value.
        to_come = np.append(np.cumsum((events * worth)[::-1])[::-1], 0) + survival[-1] * afterwards[:, None]
        stake = to_come[:, 1:] / np.maximum(survival[1:], _TINY) - worth
        surviving = survival[1:] / np.maximum(survival[:-1], _TINY)
        weight = events * surviving / self.design.uncensored(self.n, middles)
        return Estimates(to_come[:, 0], (stake * weight) @ stake.T)

    def of_regimes(self) -> Estimates:
        """Return the embedded regimes', estimated from both stages."""
        design, regimes = self.design, self.design.embedded
        values, covariance = np.zeros(len(regimes)), np.zeros((len(regimes), len(regimes)))
        for arm in design.first_arms:
            own = [position for position, each in enumerate(regimes) if each.first == arm]
            survival, assessed = self._first_survival(arm), self._at_assessment(arm)
            early = self._stretch(self._first_knots, survival, assessed.values)
            values[own] = early.values
            covariance[np.ix_(own, own)] = early.covariance + survival[-1] * assessed.covariance
        return Estimates(values, covariance * len(design.first_arms) / self.n)

    def _at_assessment(self, arm: Label) -> Estimates:
        """Return what one patient who reaches the assessment is worth, and tells, under an arm's regimes."""
        regimes = [each for each in self.design.embedded if each.first == arm]
        worth, covariance = {}, np.zeros((len(regimes), len(regimes)))
        for sequel in (each for each in self.design.sequels if each.first == arm):
            later = self._stretch(self._second_knots, self._second_survival(sequel), self._ceiling)
            follows = np.array([sequel in each.sequels for each in regimes])
            covariance += np.outer(follows, follows) * later.covariance * sequel.share * len(sequel.options)
            worth[sequel] = float(later.values[0])
        rate = regimes[0].responders.share
        without = np.array([worth[each.non_responders] for each in regimes])
        gain = np.array([worth[each.responders] for each in regimes]) - without
        seen = self.design.uncensored(self.n, self._second_knots[:1])
        covariance += np.outer(gain, gain) * rate * (1 - rate) / seen
        return Estimates(without + rate * gain, covariance)

    @property
    def _ceiling(self) -> Floats:
        return np.array([self.criterion.ceiling])

    def _whole_curve(self, arm: Label) -> tuple[Floats, Floats]:
        """Return the knots and the survival of all who start on an arm, whatever they are given next."""
        early = self._first_survival(arm)
        sequels = [each for each in self.design.sequels if each.first == arm]
        later = np.sum([each.chance * self._second_survival(each) for each in sequels], axis=0)
        return np.append(self._first_knots, self._second_knots[1:]), np.append(early, early[-1] * later[1:])

    def of_first_arms(self) -> Estimates:
        """Return the first arms', estimated as in a trial of one stage."""
        arms = [self._stretch(*self._whole_curve(arm), self._ceiling) for arm in self.design.first_arms]
        variances = np.array([each.covariance[0, 0] for each in arms]) * len(arms) / self.n
        return Estimates(np.concatenate([each.values for each in arms]), np.diag(variances))

    def freedom(self, share: float) -> float:
        """Return the degrees of freedom of an interval, if this share of a first arm follow each regime."""
        followers = self.n / len(self.design.first_arms) * share
        followed = followers * float(self.design.uncensored(self.n, np.array(self.criterion.judged_at)))
        return max(FREEDOM_PER_FOLLOWER * followed, 1.0)

    def events(self) -> float:
        """Return the expected number of events seen within the criterion's time."""
        curves = map(self._whole_curve, self.design.first_arms)
        seen = [
            -np.diff(curve) @ self.design.uncensored(self.n, midpoints(knots)[1:]) for knots, curve in curves
        ]
        return self.n * float(np.mean(seen))

    def entrants(self, sequel: Sequel) -> float:
        """Return the expected number who go on in this way."""
        assessed = self._first_survival(sequel.first) * self.design.uncensored(self.n, self._first_knots)
        return self.n / len(self.design.first_arms) * float(assessed[-1]) * sequel.chance
