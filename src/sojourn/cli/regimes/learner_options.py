"""The flags that describe a criterion and a way of learning, shared by the commands that learn."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from cyclopts import Parameter

from sojourn.cli.lists import by_arm, flag, items, numbers, rows
from sojourn.cli.regimes.data_options import DataOptions
from sojourn.cli.regimes.method_options import METHODS, WITHOUT_CRITERION, Method, MethodOptions
from sojourn.errors import InputError, require_choice

if TYPE_CHECKING:
    from sojourn.regimes.regime import Regime
    from sojourn.survival.criteria import Criterion

VARIANTS = {"model": ("default", "forest", "cox"), "regressor": ("linear", "forest")}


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
    count
        Whether a competing event counts as the event (any), or means that the event never comes (event). By
        default it is never a success.
    """

    horizon: float | None = None
    survival_at: float | None = None
    count: Literal["any", "event"] | None = None

    def criterion(self) -> "Criterion":
        """Return the criterion that the flags describe."""
        from sojourn.survival.criteria import RestrictedMean, SurvivalAt

        if self.survival_at is not None:
            return SurvivalAt(self.survival_at, self.horizon, count=self.count)
        if self.horizon is None:
            raise InputError("Say what to aim for: --horizon for a restricted mean, --survival-at, or both.")
        return RestrictedMean(self.horizon, count=self.count)


@Parameter(name="*", group="With --model forest or --regressor forest")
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
        The least event mass in a leaf; by default 2.
    min_child_share
        The least share of a node's rows that each child keeps.
    max_features
        Candidate covariates at a node, as a number or a share; by default the square root of their number.
    max_samples
        Rows drawn for each tree, as a number or a share; by default 0.9, less in large data.
    bootstrap
        Draw rows with replacement.
    split_rule
        By default logrank.
    splitter
        The best cut (the default), a cut at a random row, or one uniform over the range.
    n_cuts
        The cuts open to a numeric candidate; by default 2 to 32, growing with the data.
    random_split
        The chance that a node takes a single candidate at random; by default 0.05.
    stratified_split
        The chance that a node prefers covariates seldom used on its path; by default 0.25.
    n_times
        Cells of the time grid; by default 100.
    time_grid
        auto (the default), uniform, quadratic, exponential, quantile, or the times, as 1,2,5.
    pooled
        One forest, or for Q-learning one regression, with the arm as a covariate, not one for each arm.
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
            given["time_grid"] = numbers("time_grid", self.time_grid)
        return given


@Parameter(name="*", group="The learner")
@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    """How regimes are learned.

    Parameters
    ----------
    model
        The stage model of regime-learner: our best (the default), the paper's forest, or Cox regressions.
    history
        Whether a stage sees all that came before (the default), or its own covariates and the time elapsed.
    ties
        Which of several equally good arms regime-learner recommends; by default the first.
    censoring
        The model of censoring: flexible, cox, kaplan-meier or forest within each stage, or for some methods
        marginal (one curve on the study's clock) or logistic (DWSurv as published). Each method has its
        default.
    modifiers
        Covariates that were believed beforehand to change the arms' effects, as er,age.
    min_gain
        The least gain for which an arm is worth giving, in the criterion's unit, as B=30,C=10. Separate
        stages by ; if they differ.
    all_cause_tolerance
        With --count event: choose only among arms within this share of the best on all causes, as 0.05.
    seed
        One seed gives one result. By default one is drawn and printed.
    n_jobs
        Threads; -1 for all cores. The result does not depend on it.
    """

    model: Literal["default", "forest", "cox"] | None = None
    history: Literal["full", "current"] | None = None
    ties: Literal["first", "last", "random"] | None = None
    censoring: Literal["flexible", "cox", "kaplan-meier", "forest", "marginal", "logistic"] | None = None
    modifiers: str | None = None
    min_gain: str | None = None
    all_cause_tolerance: float | None = None
    seed: Annotated[int | None, Parameter(alias="--random-state")] = None
    n_jobs: int = -1
    forest: ForestOptions = ForestOptions()
    others: MethodOptions = MethodOptions()  # noqa: RUF009 (it is frozen)

    @property
    def shared_censoring(self) -> str:
        """The model of censoring for an evaluation, which has only those within a stage."""
        return "flexible" if self.censoring in (None, "marginal", "logistic") else str(self.censoring)

    def learners(self, methods: Sequence[str], criterion: "Criterion | None") -> dict[str, "Regime"]:
        """Return each method with the flags that it takes; a flag that none takes is an error.

        A method may be followed by its model or regressor, as in censored-q-learning:forest.
        """
        flags = {
            name: getattr(self, name)
            for name in ("model", "history", "ties", "censoring", "all_cause_tolerance")
        }
        flags = {name: value for name, value in flags.items() if value is not None}
        flags |= {} if self.modifiers is None else {"modifiers": items(self.modifiers)}
        if self.min_gain is not None:
            by_stage = [by_arm("min_gain", text, float, "B=30") for text in rows(self.min_gain)]
            flags["min_gain"] = by_stage if len(by_stage) > 1 else by_stage[0]
        flags |= self.forest.settings() | self.others.settings()
        built = {method: self._build(method, flags, criterion) for method in methods}
        if ignored := [name for name in flags if not any(name in used for _, used in built.values())]:
            raise InputError(
                f"{flag(ignored[0])} has no part in {' or '.join(methods)} as set here; "
                f"it needs {_home_of(ignored[0])}."
            )
        return {method: learner for method, (learner, _) in built.items()}

    def _build(
        self, entry: str, flags: dict[str, Any], criterion: "Criterion | None"
    ) -> tuple["Regime", set[str]]:
        """Return a method's learner and the flags that went into it."""
        import sojourn

        method, _, variant = entry.partition(":")
        require_choice("A method", method, METHODS)
        accepted = _arguments(METHODS[method])
        settings = {name: value for name, value in flags.items() if name in accepted}
        used, part = set(settings), "model" if "model" in accepted else "regressor"
        if variant:
            if part not in accepted:
                raise InputError(f"{method} has no model or regressor to choose; leave out :{variant}.")
            require_choice(f"The {part} of {method}", variant, VARIANTS[part])
            settings[part] = variant
            used.discard(part)
        if settings.get(part) == "forest":
            forest = "SurvivalForest" if part == "model" else "RegressionForest"
            inner = {name: flags[name] for name in self.forest.settings() if name in _arguments(forest)}
            settings[part], used = getattr(sojourn, forest)(**inner), used | set(inner)
        elif part == "model":
            settings[part] = sojourn.CoxModel() if settings.get(part) == "cox" else None
        if criterion is None and method not in ("best-fixed", *WITHOUT_CRITERION):
            raise InputError(f"{method} needs times to an event, and --horizon or --survival-at.")
        common = {"criterion": criterion, "random_state": self.seed, "n_jobs": self.n_jobs}
        settings |= {name: value for name, value in common.items() if name in accepted}
        return getattr(sojourn, METHODS[method])(**settings), used


@Parameter(name="*", group="The learner")
@dataclass(frozen=True, kw_only=True)
class LearnerOptions(LearningOptions):
    """How one regime is learned.

    Parameters
    ----------
    method
        By default regime-learner, or for rewards q-learning.
    """

    method: Method | None = None

    def learner(self, criterion: "Criterion | None") -> "Regime":
        """Return the learner that the flags describe. Rewards have no criterion."""
        method = self.method or ("q-learning" if criterion is None else "regime-learner")
        return self.learners([method], criterion)[method]


Learning = TypeVar("Learning", bound=LearningOptions)


def share_weights(
    data: DataOptions, learning: Learning, methods: Sequence[str | None]
) -> tuple[DataOptions, Learning]:
    """Give --weights to DWSurv if it names one of its ways of balancing; two arguments have that name."""
    if "dwsurv" not in methods or data.weights not in ("overlap", "ipw", "none"):
        return data, learning
    return replace(data, weights=None), replace(
        learning, others=replace(learning.others, weights=data.weights)
    )


def _arguments(class_name: str) -> set[str]:
    import sojourn

    return set(signature(getattr(sojourn, class_name)).parameters)


def _home_of(setting: str) -> str:
    """Say what would give a flag an effect."""
    homes = [f"--method {method}" for method, name in METHODS.items() if setting in _arguments(name)]
    if setting in (field.name for field in fields(ForestOptions)):
        homes += ["--model forest", *["--regressor forest"] * (setting in _arguments("RegressionForest"))]
    return " or ".join(homes)
