"""How far to shrink each candidate, from its own evidence and that of others of its class.

A candidate's coefficients are normal with an unknown variance, which is 0 or one of a few sizes. The chances
of these are learned across a class, such as all the linear contrasts, so many small effects or a few large
ones both suit it. The posterior is then replaced by the one normal prior that shrinks as much.
"""

import numpy as np

from sojourn.aliases import Floats
from sojourn.regimes.models.default.candidates import PAIR, Candidates

VARIANCES = np.array([1e-6, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0])
#: The prior odds of each size, given that an effect is there.
SIZES = np.array([1, 1.5, 2, 2, 1, 0.4, 0.1])
#: The prior chance that a level, line, curve or pair is there: on all arms alike, and as a contrast.
PRESENT = np.array([[0.9, 0.9], [0.6, 0.35], [0.15, 0.1], [0.05, 0.05]])
#: That chance is multiplied by these for one stage's departure from the others, and for an earlier covariate.
DEPARTURE, HISTORIC = 0.4, 0.3
#: The prior's weight, in candidates, against what a class's members show.
CONFIDENCE = 3.0


class Shrinkage:
    """The prior of a set of candidates, as it is learned.

    Parameters
    ----------
    candidates : Candidates
    odds : ndarray of shape (n_effects, n_scopes)
        Multiplies each candidate's prior odds of being there.
    """

    def __init__(self, candidates: Candidates, odds: Floats) -> None:
        self._candidates, self._odds = candidates, odds.reshape(-1, 1)
        present = np.multiply.outer(np.multiply.outer(PRESENT, [1, DEPARTURE]), [1, HISTORIC])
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

    def update(self, score: Floats, information: Floats) -> tuple[Floats, Floats, Floats]:
        """Weigh the evidence on each coefficient, taken at 0 and given the others.

        Returns
        -------
        variance, precision, present : ndarrays of shape (n_effects, n_scopes)
            Each candidate's prior variance, the precision of its data, and the chance that it matters.
        """
        candidates = self._candidates
        chosen = candidates.possible.ravel()[candidates.owner]
        score, information, weight = score[chosen], information[chosen], candidates.weight[chosen]
        variances = VARIANCES[:, None] * weight
        gains = (score**2 * variances / (1 + information * variances) - np.log1p(information * variances)) / 2
        log_evidence = np.column_stack([candidates.total(gain, chosen) for gain in gains])
        evidence = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
        evidence[:, 1:] *= self._odds
        for _ in range(3):
            posterior = evidence * self.chances[self._class]
            posterior /= posterior.sum(axis=1, keepdims=True)
            counts = self._members @ posterior + CONFIDENCE * self._start
            self.chances = counts / counts.sum(axis=1, keepdims=True)
        precision = candidates.total(information * weight**2, chosen) / (
            candidates.total(weight, chosen) + 1e-300
        )
        left = posterior / (1 + precision[:, None] * VARIANCES)
        variance, precision, present = (
            each.reshape(candidates.possible.shape) * candidates.possible
            for each in (left @ VARIANCES / left.sum(axis=1), precision, posterior[:, 2:].sum(axis=1))
        )
        return variance, precision, present
