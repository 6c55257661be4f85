"""The methods of learning a regime as the command line names them, and the flags of the established ones."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, TypeAlias

from cyclopts import Parameter

from sojourn.cli.lists import items, rows

Method: TypeAlias = Literal[
    "regime-learner",
    "q-learning",
    "censored-q-learning",
    "backward-aft",
    "dwsurv",
    "rule-search",
    "outcome-weighted",
    "best-fixed",
]
METHODS = {
    "regime-learner": "RegimeLearner",
    "q-learning": "QLearning",
    "censored-q-learning": "CensoredQLearning",
    "backward-aft": "BackwardAFT",
    "dwsurv": "DWSurv",
    "rule-search": "SurvivalRuleSearch",
    "outcome-weighted": "OutcomeWeightedLearning",
    "best-fixed": "BestFixedRegime",
}
WITHOUT_CRITERION = ("q-learning", "backward-aft", "dwsurv")
_NAME_LISTS = ("blip", "treatment_free", "censoring_covariates", "propensity_covariates", "rule_covariates")


@Parameter(name="*", group="The established methods")
@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """Settings that only some methods take.

    Parameters
    ----------
    regressor
        q-learning, censored-q-learning: by default linear.
    blip
        backward-aft, dwsurv: the covariates that change an arm's effect, as a,b, or by stage as "a,b;c". By
        default the history; "" for none.
    treatment_free
        backward-aft, dwsurv: the covariates that predict the time.
    censoring_covariates
        backward-aft, dwsurv: the covariates of the model of censoring.
    n_resamples
        backward-aft, dwsurv: resamples for the standard errors, such as 200; by default they are sandwiches.
    propensity_covariates
        dwsurv: the covariates of the model of the arm.
    rule_covariates
        rule-search, outcome-weighted: what the rule may read; by default the history.
    smooth
        rule-search: search with a smoothed rule, as by default.
    augmented
        rule-search: add a Cox model, as by default for one stage.
    n_generations
        rule-search: generations of the search; by default 40.
    kernel
        outcome-weighted: by default linear.
    penalty
        outcome-weighted: by default chosen by cross-validation.
    outcome
        outcome-weighted: how censored outcomes are made good; by default doubly-robust for one stage.
    residualise
        outcome-weighted: first subtract a regression on the history, as by default.
    """

    regressor: Literal["linear", "forest"] | None = None
    blip: str | None = None
    treatment_free: str | None = None
    censoring_covariates: str | None = None
    n_resamples: int | None = None
    propensity_covariates: str | None = None
    weights: Annotated[str | None, Parameter(parse=False)] = None
    rule_covariates: str | None = None
    smooth: bool | None = None
    augmented: bool | None = None
    n_generations: int | None = None
    kernel: Literal["linear", "gaussian"] | None = None
    penalty: float | None = None
    outcome: Literal["doubly-robust", "weighted"] | None = None
    residualise: bool | None = None

    def settings(self) -> dict[str, Any]:
        """Return the flags that were given, as arguments of the methods."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in set(_NAME_LISTS) & set(given):
            lists = [items(row) for row in rows(given[name])]
            given[name] = lists if len(lists) > 1 else lists[0]
        return given
