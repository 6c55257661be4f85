"""A stage model, added in one file as docs/architecture.md says: each arm's Kaplan-Meier curve."""

from dataclasses import dataclass

import numpy as np

from sojourn.storage.regime_format.tags import register
from sojourn.survival.grid import make_grid


@dataclass(frozen=True)
class ArmCurves:
    survival: np.ndarray

    def curves(self, features, start, n_jobs=None):
        return np.tile(self.survival, (len(features), 1, 1))


@dataclass(frozen=True)
class ArmAverages:
    def grid(self, horizon, event_times):
        return make_grid(horizon, 100, "auto", event_times)

    def fit_stage(self, problem, seed, n_jobs=None):
        arms = range(problem.n_arms)
        fit = ArmCurves(np.array([problem.outcomes[problem.arm == arm].kaplan_meier() for arm in arms]))
        return fit, lambda rows: fit.curves(problem.features[rows], problem.stage.start[rows])


register("arm-curves", ArmCurves)
register("arm-averages", ArmAverages)
