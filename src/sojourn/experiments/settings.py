"""What is fixed when an experiment is created, or for its goal when that is set."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

from sojourn.aliases import Better, Label
from sojourn.bandits.goals import Goal, counted, goal_from_dict, goal_to_dict
from sojourn.bandits.policies.base import Policy
from sojourn.bandits.resources import Resources
from sojourn.bandits.verdicts.decisions import AnalysisPlan, require_goal_for
from sojourn.errors import InputError, require_between, require_choice, require_count, some
from sojourn.experiments.clock import KINDS, LARGEST
from sojourn.experiments.inputs.names import require_storable
from sojourn.survival.criteria import Count
from sojourn.tables.dates import Kind
from sojourn.tables.labels import as_label, find_label, folded, label_key


def arm_label(value: object) -> Label:
    """Return an arm's name as a plain value of the type in which it was given."""
    key = label_key(value)
    require_storable([key], "An arm's name")
    return key if isinstance(value, str) else as_label(value)


@dataclass(frozen=True)
class Settings:
    """The arguments of `Experiment.create`, checked."""

    arms: Sequence[Label]
    better: Better
    policy: Policy
    seed: int
    reporting_lag: float | None
    clock: Kind | None
    covariates: Sequence[str]
    categorical: Sequence[str]
    #: Saved regimes as text, by the code of the arm that each stands for.
    regimes: Mapping[str, str] = field(default_factory=dict, repr=False)
    planned_size: int | None = None
    goal: Goal | None = None
    margin: float | None = None
    interim_looks: bool = True
    strata: Sequence[str] = ()
    clustered_by: str | None = None
    capacity: Mapping[Label, int] | None = None
    capacity_period: float | None = None
    costs: Mapping[Label, float] | None = None

    def __post_init__(self) -> None:
        require_choice("better", self.better, ("longer", "shorter"))
        require_choice("clock", self.clock, (None, *KINDS))
        require_count("random_state", self.seed, 0)
        if self.reporting_lag is not None:
            require_between("reporting_lag", self.reporting_lag, 0, LARGEST)
        if not isinstance(self.policy, Policy):
            raise InputError(f"policy must be a policy, such as SurvivalThompson(), not {self.policy!r}.")
        self.require_room(len(self.arms))
        require_choice("interim_looks", self.interim_looks, (True, False))
        if self.planned_size is not None:
            require_count("planned_size", self.planned_size)
        if self.goal is not None:
            self.analysis_plan(len(self.arms))
        require_goal_for(self.goal, self.margin, self.interim_looks)
        for position, arm in enumerate(self.arms):
            if find_label(arm, self.arms[:position]) >= 0:
                raise InputError(f"The arm {arm!r} is named twice. Give each arm a name of its own.")
        require_storable(self.covariates, "A covariate's name")
        if len(set(map(folded, self.covariates))) < len(self.covariates):
            raise InputError("A covariate is named twice. Name each once.")
        if strays := [name for name in self.categorical if name not in self.covariates]:
            raise InputError(f"{some(strays)} is in categorical but not in covariates. Name it in both.")
        require_storable(self.grouping, "The name of a stratum or a cluster")
        if len(set(map(folded, self.grouping))) < len(self.grouping):
            raise InputError(
                "A name is given twice among strata and clustered_by. A cluster has one arm, "
                "so the arms cannot "
                "also be compared within it."
            )
        self.policy.check_restrictions(
            self.resources, stratified=bool(self.strata), clustered=self.clustered_by is not None
        )

    @cached_property
    def resources(self) -> Resources:
        """The arms' limits and costs."""
        return Resources.of(self.arms, self.goal, self.capacity, self.capacity_period, self.costs)

    @cached_property
    def grouping(self) -> tuple[str, ...]:
        """The names of the stratifying factors, and then that of the cluster."""
        return (*self.strata, *([] if self.clustered_by is None else [self.clustered_by]))

    @cached_property
    def is_restricted(self) -> bool:
        """Whether there are strata, clusters, limits or costs."""
        return bool(self.grouping or self.resources)

    @property
    def draws_restricted(self) -> bool:
        """Whether arms come from the `Randomiser`. A personalised policy's strata are only adjusted for."""
        return self.is_restricted and not self.policy.uses_covariates

    @property
    def count(self) -> Count:
        """Whether a competing event counts as the event ("any"), or rules it out ("event")."""
        return counted(self.goal, self.better)

    def require_room(self, n_arms: int) -> None:
        """Refuse a number of arms that the policy cannot serve with these covariates."""
        self.policy.check(n_arms)
        self.policy.check_covariates(n_arms, len(self.covariates))

    def analysis_plan(self, n_arms: int, alpha: float = 0.05, least_leeway: float = 0.0) -> AnalysisPlan:
        """Return how an experiment that has a goal is analysed."""
        assert self.goal is not None
        planned_size, leeway = self.planned_size or self.policy.own_size, self.policy.leeway(n_arms)
        costs = self.resources.cost_of_each(n_arms) if self.resources.costs else None
        return AnalysisPlan(
            self.goal, planned_size, max(leeway, least_leeway), alpha, self.margin, self.interim_looks, costs
        )

    def to_json(self) -> str:
        """Return the document that the database keeps."""
        document = {each.name: getattr(self, each.name) for each in fields(self)} | {
            "capacity": self.capacity and {label_key(arm): most for arm, most in self.capacity.items()},
            "costs": self.costs and {label_key(arm): cost for arm, cost in self.costs.items()},
            "policy": self.policy.to_dict(),
            "goal": self.goal and goal_to_dict(self.goal),
        }
        return json.dumps(document, default=lambda number: number.item())

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read the document that the database keeps."""
        document = json.loads(text)
        goal = goal_from_dict(document["goal"]) if document.get("goal") else None
        return cls(**document | {"policy": Policy.from_dict(document["policy"]), "goal": goal})
