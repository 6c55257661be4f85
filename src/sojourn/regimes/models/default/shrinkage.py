"""How far to shrink each candidate, from its own evidence and that of others of its class.

A candidate's coefficients are normal with an unknown variance, which is 0 or one of a few sizes. The chances
of these are learned across a class, such as all the linear contrasts, so many small effects or a few large
ones both suit it. The posterior is then replaced by the one normal prior that shrinks as much.
"""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats
from sojourn.regimes.models.default.candidates import PAIR, Candidates

#: The variances that a candidate may have. The first stands for no effect.
VARIANCES = np.array([1e-6, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0])
#: A candidate matters if its variance is at least this: a log hazard ratio of about 0.1.
LEAST_THAT_MATTERS = 0.01
#: The prior odds of each size, given that an effect is there.
SIZES = np.array([1, 1.5, 2, 2, 1, 0.4, 0.1])
#: The prior chance that a level, line, curve or pair is there: on all arms alike, and as a contrast.
PRESENT = np.array([[0.9, 0.9], [0.6, 0.35], [0.15, 0.1], [0.05, 0.05]])
#: That chance is multiplied by these for one stage's departure from the others, and for an earlier covariate.
DEPARTURE, HISTORIC = 0.4, 0.3
#: The prior's weight, in candidates, against what a class's members show.
CONFIDENCE = 3.0
#: Steps of expectation-maximisation in each update. The chances carry over, so few are needed.
N_EM_STEPS = 3


class Weighed(NamedTuple):
    """By effect and scope: the prior variance, the data's precision, and the chance that it matters."""

    variance: Floats
    precision: Floats
    matters: Floats


class Shrinkage:
    """The prior of a set of candidates, as it is learned.

    Parameters
    ----------
    candidates : Candidates
    odds : ndarray of shape (n_effects, n_scopes)
        Multiplies each candidate's prior odds of being there.
    """

    def __init__(self, candidates: Candidates, odds: Floats) -> None:
        self._candidates, self._odds = candidates, (odds * candidates.odds).clip(1e-12).reshape(-1, 1)
        # A class is a value of each of four traits, which are the axes of `present`.
        present = np.einsum("kc,d,h->kcdh", PRESENT, [1, DEPARTURE], [1, HISTORIC])
        traits = (
            candidates.kind[:, None],
            candidates.scopes.is_contrast,
            candidates.departs,
            candidates.historic[:, None],
        )
        self._class = np.ravel_multi_index(np.broadcast_arrays(*traits), present.shape).ravel()
        self._start = np.column_stack([1 - present.ravel(), np.outer(present, SIZES / SIZES.sum())])
        self.chances = self._start
        # Pairs were chosen for looking promising, so they would mislead their class.
        teaches = (candidates.possible & (candidates.kind != PAIR)[:, None]).ravel()
        self._members = ((self._class == np.arange(present.size)[:, None]) & teaches).astype(np.float64)

    def update(self, score: Floats, information: Floats) -> Weighed:
        """Weigh each coefficient's score U and information I, taken at 0 and given the others."""
        candidates = self._candidates
        chosen = candidates.possible.ravel()[candidates.owner]
        score, information, weight = score[chosen], information[chosen], candidates.weight[chosen]

        # Under a prior variance v, a coefficient's log Bayes factor is (U² v / (1 + I v) − log(1 + I v)) / 2.
        variances = VARIANCES[:, None] * weight
        signal = information * variances
        log_factors = (score**2 * variances / (1 + signal) - np.log1p(signal)) / 2
        log_evidence = np.column_stack([candidates.total(each, chosen) for each in log_factors])
        posterior = self._learn_chances(log_evidence)

        precision = candidates.total(information * weight**2, chosen)
        precision /= candidates.total(weight, chosen) + 1e-300
        # A variance v keeps the share I v / (1 + I v) of an estimate. The one variance that keeps as much as
        # the posterior does on average is the mean of v, with weights posterior / (1 + I v).
        weights = posterior / (1 + precision[:, None] * VARIANCES)
        variance = weights @ VARIANCES / weights.sum(axis=1)
        matters = posterior[:, VARIANCES >= LEAST_THAT_MATTERS].sum(axis=1)
        possible = candidates.possible
        return Weighed(*(each.reshape(possible.shape) * possible for each in (variance, precision, matters)))

    def _learn_chances(self, log_evidence: Floats) -> Floats:
        """Update each class's chances of the variances, and return each candidate's posterior over them."""
        evidence = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
        evidence[:, 1:] *= self._odds
        for _ in range(N_EM_STEPS):
            posterior: Floats = evidence * self.chances[self._class]
            posterior /= posterior.sum(axis=1, keepdims=True)
            counts = self._members @ posterior + CONFIDENCE * self._start
            self.chances = counts / counts.sum(axis=1, keepdims=True)
        return posterior
