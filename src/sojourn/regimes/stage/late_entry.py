"""Delayed entry as weights: each patient stands in for like ones whose follow-up ended before they entered.

A patient whose follow-up ends at X is in the data only if entry E came before X, which has the chance H(X).
Read backwards in time, entry is an event with the risk set E ≤ e < X, and H is its survival curve. With the
weights 1 / H(X), everybody can be treated as at risk from time 0. H is a ridge Cox model of the first
covariates, with a baseline for each first arm.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.survival.newton import maximise
from sojourn.survival.ties import distinct_times

#: The least that H may be in a weight.
LEAST_CHANCE = 0.01
#: The data are refused if more than this share of patients could not have entered by the first events.
MOST_UNSEEN = 0.2
#: Those first events, as a share of all.
EARLY_EVENTS = 0.1
#: Keeps sums of relative risks precise.
MOST_LOG_RISK = 10.0


class _Spans(NamedTuple):
    """For each patient, a run of entry times: from the place `first` until just before `end`."""

    first: Ints
    end: Ints
    n_times: int

    def of_patients(self, values: Floats) -> Floats:
        """Return, for each time, the total of the patients whose run holds it."""
        patients, signs = np.tile(np.arange(len(values)), 2), np.repeat([1.0, -1.0], len(values))
        changes = scipy.sparse.csr_array(
            (signs, (np.append(self.first, self.end), patients)), shape=(self.n_times + 1, len(values))
        )
        return np.cumsum(changes @ values, axis=0)[:-1]

    def of_times(self, values: Floats) -> Floats:
        """Return, for each patient, the total of the times in the run."""
        so_far = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
        return np.asarray(so_far[self.end] - so_far[self.first])


@dataclass(frozen=True)
class LateEntry:
    """The model of entry, at given coefficients.

    Attributes
    ----------
    x : ndarray of shape (n_patients, n_terms)
    late : ndarray of shape (n_patients,)
        Marks those who entered after time 0.
    sampled : ndarray of shape (n_patients,)
        The sampling weights.
    at_risk, too_late : _Spans
        The entry times of a patient's arm from the patient's own until X, and from X on.
    risk : ndarray of shape (n_patients,)
    entering, total_risk : ndarray of shape (n_times,)
    mean_x : ndarray of shape (n_times, n_terms)
    """

    x: Floats
    late: Bools
    sampled: Floats
    at_risk: _Spans
    too_late: _Spans
    risk: Floats
    entering: Floats
    total_risk: Floats
    mean_x: Floats

    @classmethod
    def fit(cls, data: Trajectories, sampled: Floats) -> "LateEntry | None":
        """Fit the model; None if everybody is at risk from the start."""
        if data.at_risk_from is None or not (late := data.at_risk_from > 0).any():
            return None
        (last, event), arm = data.last_seen(), data.stages[0].arm
        early = np.quantile(last[event] if event.any() else last, EARLY_EVENTS, method="higher")
        times, position = distinct_times(np.concatenate([data.at_risk_from, last, np.full(len(arm), early)]))
        # Each arm has a stretch of places of its own.
        entry_key, *later_keys = position.reshape(3, -1) + arm * len(times)
        keys = np.unique(entry_key[late])
        first, end, at_early, arm_end = (
            np.searchsorted(keys, each) for each in (entry_key, *later_keys, (arm + 1) * len(times))
        )
        end = np.maximum(end, first + late)
        at_risk, too_late = _Spans(first, end, len(keys)), _Spans(end, arm_end, len(keys))
        x = LinearTerms.fit(data.features(0))(data.features(0))
        entering = np.bincount(first[late], sampled[late]).astype(np.float64)

        def at(coefficients: Floats) -> "LateEntry":
            risk = np.exp(np.clip(x @ coefficients, -MOST_LOG_RISK, MOST_LOG_RISK))
            total_risk = at_risk.of_patients(sampled * risk)
            mean_x = at_risk.of_patients(x * (sampled * risk)[:, None]) / total_risk[:, None]
            return cls(x, late, sampled, at_risk, too_late, risk, entering, total_risk, mean_x)

        model = at(
            maximise(lambda point: at(point)._likelihood(), np.zeros(x.shape[1]), x.shape[1], 1e-8).point
        )
        unseen = np.mean(model._chance(_Spans(at_early, arm_end, len(keys))) < LEAST_CHANCE)
        if unseen > MOST_UNSEEN:
            raise InputError(
                f"For {unseen:.0%} of the patients, nobody with like covariates and the same first arm was "
                f"yet at risk at time {early:g}, when others were having the event, so their early risk is "
                "unknown. If at_risk_from repeats a covariate, such as age, leave that covariate out. "
                "Otherwise start the clock later, when patients of every kind are under observation."
            )
        return model

    @property
    def weights(self) -> Floats:
        """1 / H(X) for each patient."""
        return 1 / np.maximum(self._chance(self.too_late), LEAST_CHANCE)

    def influence(self, errors: Floats) -> Floats:
        """Return what each patient adds to the error of a weighted mean, by way of the fitted weights.

        `errors`, of shape (n_patients, n_columns), holds each patient's weighted deviation from that mean.
        """
        # A weight's log is risk · Λ(X), where Λ adds up the steps from X on.
        stakes = errors * (self.risk * (self.weights < 1 / LEAST_CHANCE))[:, None]
        by_step = self.too_late.of_patients(stakes)
        by_hazard = by_step / (1 - self._shares)[:, None]
        of_baseline = self._against_martingale(by_hazard / self.total_risk[:, None])
        by_coefficient = (self.x.T * self.too_late.of_times(self._steps)) @ stakes
        by_coefficient -= (self.mean_x.T * self._steps) @ by_step
        residuals = self._against_martingale(np.ones((len(self.entering), 1)))
        scores = residuals * self.x - self._against_martingale(self.mean_x)
        information = self._likelihood()[2] + self.x.shape[1] * np.eye(self.x.shape[1])
        return np.asarray(of_baseline + scores @ np.linalg.solve(information, by_coefficient))

    @property
    def _shares(self) -> Floats:
        """The share who enter at each time. One more at risk keeps 1 / H finite, and nearly unbiased."""
        return self.entering / (self.at_risk.of_patients(self.sampled) + float(self.sampled.mean()))

    @property
    def _steps(self) -> Floats:
        """The steps of −log H at a risk of 1."""
        return np.asarray(-np.log1p(-self._shares) * self.at_risk.of_patients(self.sampled) / self.total_risk)

    def _chance(self, spans: _Spans) -> Floats:
        return np.asarray(np.exp(-self.risk * spans.of_times(self._steps)))

    def _against_martingale(self, values: Floats) -> Floats:
        """Integrate columns, of shape (n_times, n_columns), against each patient's martingale of entry."""
        hazard = self.entering / self.total_risk
        integrals = -self.risk[:, None] * self.at_risk.of_times(values * hazard[:, None])
        integrals[self.late] += values[self.at_risk.first[self.late]]
        return np.asarray(integrals * self.sampled[:, None])

    def _likelihood(self) -> tuple[float, Floats, Floats]:
        """Return Breslow's log partial likelihood, its gradient and the information."""
        observed = self.sampled * self.late
        expected = self.sampled * self.risk * self.at_risk.of_times(self.entering / self.total_risk)
        value = observed @ np.log(self.risk) - self.entering @ np.log(self.total_risk)
        information = (self.x.T * expected) @ self.x - (self.mean_x.T * self.entering) @ self.mean_x
        return float(value), (observed - expected) @ self.x, information
