"""The survival forest as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import exceptions
from sklearn.base import BaseEstimator

from sojourn.aliases import Bools, Floats
from sojourn.data.features import Features
from sojourn.errors import InputError, require_positive
from sojourn.parallel import require_jobs, seed_sequence
from sojourn.survival.forest.inputs import read_outcome, read_rows
from sojourn.survival.forest.trainer import ForestTrainer
from sojourn.survival.grid import Spacing, integrate, interpolate, make_grid, midpoints
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import TIME_TOLERANCE, reaches


class NotFittedError(InputError, exceptions.NotFittedError):
    """A forest asked to predict before `fit`."""


@dataclass(eq=False, repr=False)
class SurvivalForest(BaseEstimator):
    """The generalised random survival forest of Cho, Holloway, Couper and Kosorok.

    It estimates a survival curve for each row, assuming that censoring is independent of the event given the
    covariates. A curve is the Kaplan-Meier curve of the training rows, weighted by how often they share the
    row's leaf. Categories split on subsets of levels, and missing values are routed inside the trees.

    Parameters
    ----------
    n_estimators : int, default 300
    min_samples_leaf : int, optional
        The least rows in a leaf. By default 0.6 n^0.4 for n rows, and at least 5.
    max_features : int, float, "sqrt" or None, default "sqrt"
        Candidate covariates at a node: a number, a share, the square root of their number, or all.
    max_samples : int, float or "auto", default "auto"
        Rows drawn for each tree: a number or a share. "auto" is 0.9 up to 1,000 rows and falls from there,
        to 0.43 at 20,000, which keeps a large forest's trees apart.
    n_times : int, default 100
        Cells of the time grid. Times that many events share get a step of their own besides.
    random_state : int, optional
    n_jobs : int, optional
        Threads; -1 for all cores. The result does not depend on it.
    bootstrap : bool, default False
        Draw rows with replacement.
    min_events_leaf : float, default 2
        The least event mass in a leaf.
    min_child_share : float, default 0
        The least share of a node's rows that each child keeps, up to 0.5.
    split_rule : {"logrank", "mean"}, default "logrank"
        Separate the children's hazards, or their restricted means.
    splitter : {"best", "random", "uniform"}, default "best"
        A candidate's best cut, a cut at a random row, or one uniform over its range in the node.
    n_cuts : int, optional
        The cuts open to a numeric candidate, spread over its quantiles in the node with a random offset.
        By default from 2 to 32, growing with the rows: few cuts smooth a small forest. From 512 up, every
        cut between its bins is open.
    random_split : float, default 0.05
        The chance that a node takes a single candidate at random, which the proof of consistency needs
        above 0. The paper used 0.2.
    stratified_split : float, default 0.25
        The chance that a node draws its candidates first from those used least on the path to it.
    time_grid : {"auto", "uniform", "quadratic", "exponential", "quantile"} or array-like, default "auto"
        "auto" is uniform, with further knots in the cells where events crowd.
    horizon : float, optional
        The end of the grid; by default the longest time. In a regime the criterion sets it.
    pooled : bool, default False
        In a regime: one forest with the arm as a covariate, not one for each arm.

    Attributes
    ----------
    times_ : ndarray of shape (n_knots,)
        The grid.
    seed_ : int
        The seed used, which repeats the fit as `random_state`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if the forest was fitted to a frame.
    """

    n_estimators: int = 300
    min_samples_leaf: int | None = None
    max_features: int | float | Literal["sqrt"] | None = "sqrt"
    max_samples: int | float | Literal["auto"] = "auto"
    n_times: int = 100
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    bootstrap: bool = False
    min_events_leaf: float = 2
    min_child_share: float = 0
    split_rule: Literal["logrank", "mean"] = "logrank"
    splitter: Literal["best", "random", "uniform"] = "best"
    n_cuts: int | None = None
    random_split: float = 0.05
    stratified_split: float = 0.25
    time_grid: Spacing | ArrayLike = "auto"
    horizon: float | None = None
    pooled: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like or frame of shape (n_rows, n_columns)
            In a frame, text and categorical columns are categories, and columns are matched by name.
        y : structured array or frame
            scikit-survival's array of (event, time), or a frame with the columns `time` and `event`. A
            plain array is read, with a warning, as times without censoring.

        Returns
        -------
        self
        """
        require_jobs(self.n_jobs)
        features, named = read_rows(X)
        time, event = read_outcome(y, len(features))
        horizon = float(time.max() or 1) if self.horizon is None else self.horizon
        require_positive("horizon", horizon)
        seed = seed_sequence(self.random_state)
        grid = make_grid(horizon, self.n_times, self.time_grid, time[event])
        outcomes = OutcomeCurves.from_times(grid, time, event)
        self.forest_ = self.trainer(self.n_jobs).survival_forest(features, outcomes, seed)
        # Only now, so that a fit that is refused leaves the earlier one whole.
        self.times_, self.seed_ = grid, seed.entropy
        self.columns_, self.n_features_in_ = features.columns, len(features.columns)
        self.names_ = tuple(map(str, X.columns)) if named else None
        return self

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the training frame's columns, in its order."""
        if self.names_ is None:
            raise AttributeError("The forest was fitted to an array, whose columns have no names.")
        return np.array(self.names_, object)

    def predict_survival_function(self, X: Any, times: ArrayLike | None = None) -> Floats:
        """Return each row's chance of being free of the event at each time.

        Parameters
        ----------
        X : array-like or frame of shape (n_rows, n_columns)
        times : array-like of shape (n_times,), optional
            By default `times_`. Past the longest training time, curves stay flat.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
        """
        features = self._read(X)
        at = self.times_ if times is None else np.asarray(times, float).reshape(-1)
        last = np.inf if self.horizon is None else self.horizon * (1 + TIME_TOLERANCE)
        if not ((at >= 0) & (at <= last)).all():
            raise InputError(f"times must lie between 0 and the horizon ({last:g}).")
        return self.forest_.summarise(
            lambda curves: interpolate(self.times_, curves, at[None]), features, self.n_jobs
        )

    def predict(self, X: Any) -> Floats:
        """Return a risk score: the mean time lost to the event before the horizon. Higher is earlier."""
        features, end = self._read(X), self.times_[-1:]
        return self.forest_.summarise(
            lambda curves: end - integrate(self.times_, curves, end.repeat(len(curves))),
            features,
            self.n_jobs,
        )

    def score(self, X: Any, y: Any) -> float:
        """Return minus the Brier score, averaged to the horizon and weighted for censoring."""
        self._read(X)
        times = midpoints(np.linspace(0, self.times_[-1], 51))[1:]
        survival = self.predict_survival_function(X, times)
        return -mean_brier_score(survival, times, *read_outcome(y, len(survival)))

    def trainer(self, n_jobs: int | None) -> ForestTrainer:
        """Return the trainer that grows trees with these settings."""
        settings = {field.name: getattr(self, field.name) for field in fields(ForestTrainer)}
        return replace(ForestTrainer(**settings), n_jobs=n_jobs)

    def _read(self, X: Any) -> Features:
        if not hasattr(self, "forest_"):
            raise NotFittedError("This SurvivalForest has learned nothing yet: call fit first.")
        return read_rows(X, self.columns_, self.names_ is not None)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags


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
