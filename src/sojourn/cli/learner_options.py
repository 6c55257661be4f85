"""The flags that describe a criterion and a way of learning, shared by the commands that learn."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.regimes.criteria import Criterion
    from sojourn.regimes.learner import RegimeLearner


@Parameter(name="*", group="The criterion")
@dataclass(frozen=True, kw_only=True)
class CriterionOptions:
    """What the regime is meant to achieve.

    Parameters
    ----------
    horizon
        Judge arms by the restricted mean to this time since entry, in the unit of the data.
    survival_at
        Judge arms by the chance of no event by this time. With --horizon too, the mean breaks ties.
    """

    horizon: float | None = None
    survival_at: float | None = None

    def criterion(self) -> "Criterion":
        """Return the criterion that the flags describe."""
        from sojourn.regimes.criteria import RestrictedMean, SurvivalAt

        if self.survival_at is not None:
            return SurvivalAt(self.survival_at, self.horizon)
        if self.horizon is None:
            raise InputError("Say what to aim for: --horizon for a restricted mean, --survival-at, or both.")
        return RestrictedMean(self.horizon)


@Parameter(name="*", group="With --model forest")
@dataclass(frozen=True, kw_only=True)
class ForestOptions:
    """The settings of the paper's forest.

    Parameters
    ----------
    n_estimators
        Trees for each arm and stage; by default 300.
    min_samples_leaf
        The least rows in a leaf; by default it grows with the data.
    min_events_leaf
        The least event mass in a leaf; by default 1.
    min_child_share
        The least share of a node's rows that each child keeps.
    max_features
        Candidate covariates at a node, as a number or a share; by default the square root of their number.
    max_samples
        Rows drawn for each tree, as a number or a share; by default 0.632.
    bootstrap
        Draw rows with replacement.
    split_rule
        By default logrank.
    splitter
        The best cut (the default), a cut at a random row, or one uniform over the range.
    n_cuts
        The cuts open to a numeric candidate; by default 16.
    random_split
        The chance that a node takes a single candidate at random; by default 0.2.
    stratified_split
        The chance that a node prefers covariates seldom used on its path.
    n_times
        Cells of the time grid; by default 100.
    time_grid
        uniform (the default), quadratic, exponential, quantile, or the times, as 1,2,5.
    pooled
        One forest with the arm as a covariate, not one for each arm.
    """

    n_estimators: int | None = None
    min_samples_leaf: int | None = None
    min_events_leaf: float | None = None
    min_child_share: float | None = None
    max_features: float | None = None
    max_samples: float | None = None
    bootstrap: Annotated[bool | None, Parameter(negative=())] = None
    split_rule: Literal["logrank", "mean"] | None = None
    splitter: Literal["best", "random", "uniform"] | None = None
    n_cuts: int | None = None
    random_split: float | None = None
    stratified_split: float | None = None
    n_times: int | None = None
    time_grid: str | None = None
    pooled: Annotated[bool | None, Parameter(negative=())] = None

    def settings(self) -> dict[str, Any]:
        """Return the flags that were given, as arguments of `SurvivalForest`."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if given.get("max_features", 0) >= 1 and given["max_features"].is_integer():
            given["max_features"] = int(given["max_features"])
        if given.get("max_samples", 0) > 1 and given["max_samples"].is_integer():
            given["max_samples"] = int(given["max_samples"])
        if self.time_grid and not self.time_grid.isalpha():
            given["time_grid"] = self.time_grid.split(",")
        return given


@Parameter(name="*", group="The learner")
@dataclass(frozen=True, kw_only=True)
class LearnerOptions:
    """How the regime is learned.

    Parameters
    ----------
    model
        The stage model: our best, the paper's forest, or a Cox regression for each arm.
    history
        Whether a stage sees all that came before, or only its own covariates and the time elapsed.
    ties
        Which of several equally good arms is recommended.
    censoring
        The model of censoring within a stage.
    seed
        One seed gives one result. By default one is drawn and printed.
    n_jobs
        Threads; -1 for all cores. The result does not depend on it.
    """

    model: Literal["default", "forest", "cox"] = "default"
    history: Literal["full", "current"] = "full"
    ties: Literal["first", "last", "random"] = "first"
    censoring: Literal["cox", "kaplan-meier", "forest"] = "cox"
    seed: Annotated[int | None, Parameter(alias="--random-state")] = None
    n_jobs: int = -1
    forest: ForestOptions = ForestOptions()

    def learner(self, criterion: "Criterion") -> "RegimeLearner":
        """Return the learner that the flags describe."""
        from sojourn import CoxModel, RegimeLearner, SurvivalForest

        settings = self.forest.settings()
        if settings and self.model != "forest":
            raise InputError(f"--{next(iter(settings)).replace('_', '-')} needs --model forest.")
        model = {"default": None, "forest": SurvivalForest(**settings), "cox": CoxModel()}[self.model]
        return RegimeLearner(
            criterion, model, self.history, self.seed, self.n_jobs, ties=self.ties, censoring=self.censoring
        )
