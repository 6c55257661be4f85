"""The non-linear regressions of Q-learning: our own forest, and the user's scikit-learn regressor."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.regimes.stage.censoring import with_arm
from sojourn.survival.forest.predictors import MeanForest
from sojourn.survival.forest.trainer import ForestTrainer


@dataclass(frozen=True)
class RegressionForest:
    """A random forest for Q-learning that, unlike scikit-learn's, can be saved as data.

    Splits count the rows alike; weights act on the means in the leaves.

    Parameters
    ----------
    n_estimators : int, default 300
    min_samples_leaf : int, default 5
    max_features : int, float, "sqrt" or None, default "sqrt"
        Candidate covariates at a node: a number, a share, the square root of their number, or all.
    """

    n_estimators: int = 300
    min_samples_leaf: int = 5
    max_features: int | float | Literal["sqrt"] | None = "sqrt"

    def grow(
        self,
        features: Features,
        outcome: Floats,
        weights: Floats,
        seed: np.random.SeedSequence,
        n_jobs: int | None,
    ) -> MeanForest:
        """Grow the trees, which keep only their leaves' means."""
        trainer = ForestTrainer(**asdict(self), max_samples=0.632, n_cuts=16, n_jobs=n_jobs)
        return trainer.regression_forest(features, outcome, weights, seed).without_rows()


@dataclass(frozen=True)
class FittedRegressor:
    """A scikit-learn regressor, which sees standardised numbers and indicators, and no missing value."""

    terms: LinearTerms
    regressor: Any

    @classmethod
    def fit(
        cls,
        regressor: Any,
        features: Features,
        outcome: Floats,
        weights: Floats,
        seed: np.random.SeedSequence,
    ) -> Self:
        """Fit a clone, seeding whichever of its parts has no seed."""
        from sklearn.base import clone

        fitted = cls(LinearTerms.fit(features), clone(regressor))
        unseeded = [
            name
            for name, value in regressor.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        fitted.regressor.set_params(**dict.fromkeys(unseeded, int(seed.generate_state(1)[0])))
        weighting = {} if (weights == 1).all() else {"sample_weight": weights}
        fitted.regressor.fit(fitted._inputs(features), outcome, **weighting)
        return fitted

    def predict(self, features: Features, n_jobs: int | None) -> Floats:
        """Return the regressor's predictions."""
        return np.ravel(self.regressor.predict(self._inputs(features))) if len(features) else np.empty(0)

    def _inputs(self, features: Features) -> Floats:
        # scikit-learn refuses a matrix without columns.
        return self.terms(features) if len(self.terms.column) else np.zeros((len(features), 1))


@dataclass(frozen=True)
class ArmRegressors:
    """A regression for each known arm, or a single one that takes the arm as its last covariate."""

    fits: tuple[MeanForest | FittedRegressor, ...]
    known: Bools
    pooled: bool

    def predict(self, features: Features, n_jobs: int | None = None) -> Floats:
        """Return the mean outcome under each arm, of shape (n_rows, n_arms); NaN for an unknown arm."""
        n_rows, n_arms = len(features), len(self.known)
        means = np.full((n_rows, n_arms), np.nan)
        for index, arm in enumerate(np.flatnonzero(self.known)):
            seen = with_arm(features, np.full(n_rows, arm), n_arms) if self.pooled else features
            means[:, arm] = self.fits[0 if self.pooled else index].predict(seen, n_jobs=n_jobs)
        return means
