"""The one trainer of forests. A kind of forest picks a target to split on and a predictor."""

from dataclasses import KW_ONLY, dataclass
from math import ceil, sqrt
from typing import Any, Literal

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.features import Features
from sojourn.errors import require_between, require_choice, require_count, require_positive
from sojourn.limits import MOST_TREES
from sojourn.survival.forest.cuts import BEST, RANDOM_ROW, UNIFORM
from sojourn.survival.forest.growing import Growth
from sojourn.survival.forest.predictors import CurveForest, MeanForest
from sojourn.survival.forest.targets import LOG_RANK, MEAN, Target, regression_target, survival_target
from sojourn.survival.forest.trees import Trees
from sojourn.survival.outcome_curves import OutcomeCurves

SPLIT_RULES = {"logrank": LOG_RANK, "mean": MEAN}
SPLITTERS = {"best": BEST, "random": RANDOM_ROW, "uniform": UNIFORM}


@dataclass(frozen=True)
class ForestTrainer:
    """How trees are grown. `SurvivalForest` describes each setting."""

    n_estimators: int
    _: KW_ONLY
    min_samples_leaf: int | None
    max_samples: int | float | Literal["auto"]
    max_features: int | float | Literal["sqrt"] | None = "sqrt"
    bootstrap: bool = False
    min_events_leaf: float = 2
    min_child_share: float = 0
    split_rule: Literal["logrank", "mean"] = "logrank"
    splitter: Literal["best", "random", "uniform"] = "best"
    n_cuts: int | None = None
    random_split: float = 0
    stratified_split: float = 0
    n_jobs: int | None = None

    def survival_forest(
        self, features: Features, outcomes: OutcomeCurves, seed: np.random.SeedSequence
    ) -> CurveForest:
        """Grow a forest that predicts survival curves."""
        require_choice("split_rule", self.split_rule, SPLIT_RULES)
        target = survival_target(outcomes, SPLIT_RULES[self.split_rule])
        return CurveForest(self._trees(features, target, seed), outcomes)

    def regression_forest(
        self, features: Features, outcome: Floats, weights: Floats, seed: np.random.SeedSequence
    ) -> MeanForest:
        """Grow a forest that predicts means. Splits count the rows alike; weights act on the means."""
        return MeanForest.of(self._trees(features, regression_target(outcome), seed), outcome, weights)

    def _trees(self, features: Features, target: Target, seed: np.random.SeedSequence) -> Trees:
        require_count("n_estimators", self.n_estimators, 1, MOST_TREES)
        seeds = seed.generate_state(self.n_estimators, np.uint64)
        return Trees.grow(features, target, self._growth(*features.values.shape), seeds, self.n_jobs)

    def _growth(self, n_rows: int, n_columns: int) -> Growth:
        least_rows = (
            max(5, round(0.6 * n_rows**0.4)) if self.min_samples_leaf is None else self.min_samples_leaf
        )
        require_count("min_samples_leaf", least_rows)
        n_cuts = min(max(n_rows // 500, 2), 32) if self.n_cuts is None else self.n_cuts
        require_count("n_cuts", n_cuts)
        require_choice("splitter", self.splitter, SPLITTERS)
        require_between("min_events_leaf", self.min_events_leaf, 0, 1e6)
        require_between("min_child_share", self.min_child_share, 0, 0.5)
        require_between("random_split", self.random_split, 0, 1)
        require_between("stratified_split", self.stratified_split, 0, 1)
        candidates = ceil(sqrt(n_columns)) or 1 if self.max_features == "sqrt" else self.max_features
        drawn = 0.9 * min(1000 / n_rows, 1) ** 0.25 if self.max_samples == "auto" else self.max_samples
        return Growth(
            sample_size=_part("max_samples", drawn, n_rows),
            replace=bool(self.bootstrap),
            least_rows=int(least_rows),
            least_events=float(self.min_events_leaf),
            least_share=float(self.min_child_share),
            n_candidates=_part("max_features", candidates, n_columns),
            splitter=SPLITTERS[self.splitter],
            n_cuts=int(n_cuts),
            random_split=float(self.random_split),
            stratified_split=float(self.stratified_split),
        )


def _part(name: str, setting: Any, whole: int) -> int:
    """Read a setting that is a count, a share, or None for all."""
    if setting is None:
        return whole
    if isinstance(setting, float):
        require_positive(name, setting)
        require_between(name, setting, 0, 1)
        return ceil(setting * whole)
    require_count(name, setting)
    return min(int(setting), whole)
