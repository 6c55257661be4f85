"""A linear stage model: a ridge Cox regression for each arm."""

from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.errors import require_positive
from sojourn.regimes.models.stage_model import HeldOut, StageProblem
from sojourn.survival.curve_cox import MOST_LOG_RISK, CurveLikelihood, baseline_hazard, proportional_curves
from sojourn.survival.grid import make_grid
from sojourn.survival.newton import maximise


@dataclass(frozen=True)
class ArmCoxFits:
    """Coefficients of shape (n_terms, n_arms), and cumulative baseline hazards of shape (n_arms, n_knots)."""

    terms: LinearTerms
    coefficients: Floats
    hazards: Floats

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return curves of shape (n_rows, n_arms, n_knots)."""
        log_risks = np.clip(self.terms(features) @ self.coefficients, -MOST_LOG_RISK, MOST_LOG_RISK)
        return proportional_curves(self.hazards, log_risks)


@dataclass(frozen=True)
class CoxModel:
    """A stage model with proportional hazards that are linear in the covariates, within each arm.

    Parameters
    ----------
    ridge : float, default 4
        The prior precision of each standardised coefficient.
    n_times : int, default 100
        Cells of the time grid.
    """

    ridge: float = 4.0
    n_times: int = 100

    def __post_init__(self) -> None:
        require_positive("ridge", self.ridge)

    def grid(self, horizon: float, event_times: Floats) -> Floats:
        """Return the knots on which the stage's curves live."""
        return make_grid(horizon, self.n_times, "auto", event_times)

    def fit_stage(
        self, problem: StageProblem, seed: np.random.SeedSequence, n_jobs: int | None = None
    ) -> tuple[ArmCoxFits, HeldOut]:
        """Fit each arm. One row moves so small a model little, so training rows are predicted as they are."""
        terms = LinearTerms.fit(problem.features)
        coefficients, hazards = [], []
        for arm in range(problem.n_arms):
            rows = problem.arm == arm
            design, outcomes = terms(problem.features[rows]), problem.outcomes[rows]
            coefficients.append(self._coefficients(design, CurveLikelihood(outcomes)))
            hazards.append(
                baseline_hazard(outcomes, np.clip(design @ coefficients[-1], -MOST_LOG_RISK, MOST_LOG_RISK))
            )
        fit = ArmCoxFits(terms, np.column_stack(coefficients), np.array(hazards))
        return fit, lambda rows: fit.curves(problem.features[rows], problem.stage.start[rows])

    def _coefficients(self, design: Floats, likelihood: CurveLikelihood) -> Floats:
        def objective(point: Floats) -> tuple[float, Floats, Floats]:
            return likelihood.derivatives(design, likelihood.expand(design @ point))

        return maximise(objective, np.zeros(design.shape[1]), self.ridge, tolerance=1e-6).checked(
            "an arm's Cox model"
        )
