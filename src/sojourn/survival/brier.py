"""How well predicted survival curves match censored outcomes."""

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.ties import reaches


def mean_brier_score(survival: Floats, times: Floats, time: Floats, event: Bools) -> float:
    """Return the squared error of curves, averaged over rows and `times`, under independent censoring.

    At each time, the rows with the event so far share the mass that Kaplan-Meier has lost, and the rows still
    followed share the rest. That equals weighting by the inverse chance of being uncensored.
    """
    curve = fit_kaplan_meier(time, event)
    jump = event * curve.at(time, left=True) / curve.at_risk_at(time)
    passed = reaches(times, time[:, None])
    followed = ~passed * curve.at(times) / np.maximum((~passed).sum(axis=0), 1)
    return float((passed * jump[:, None] * survival**2 + followed * (1 - survival) ** 2).sum(axis=0).mean())
