"""What every policy is and does. A policy is a small frozen value that holds settings and no data."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields
from functools import partial
from importlib import import_module
from math import inf, log
from pkgutil import iter_modules
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits import policies
from sojourn.bandits.allocation import COMMIT, EQUAL, IN_PYTHON, Allocation, AllocationRule
from sojourn.bandits.arrays import Posterior
from sojourn.bandits.estimators.tracker import HAZARD_RATIOS, NOTHING, UNPLANNED_SIZE, Estimator
from sojourn.bandits.goals import Goal
from sojourn.bandits.live import BlindState, LiveState
from sojourn.bandits.resources import Resources
from sojourn.bandits.runs import CompiledRunner, Refit, Runner, run_live
from sojourn.errors import InputError, require_between, require_choice, require_count, require_positive
from sojourn.limits import MOST_ARMS

Floor: TypeAlias = float | Literal["auto"]

#: Settings that are checked alike in every policy that has them.
POSITIVE_SETTINGS = ("cutpoint", "precision", "urgency", "sharpness", "expected_interactions", "max_age")
LARGEST_COUNTS = {"periods": 100, "planned_size": 10**12}

_BY_NAME: dict[str, type["Policy"]] = {}


def policy_classes() -> Mapping[str, type["Policy"]]:
    """Return the policies by name: those of every file in this folder, and any defined elsewhere."""
    for module in iter_modules(policies.__path__, f"{policies.__name__}."):
        import_module(module.name)
    return _BY_NAME


def _policy_class(name: str) -> type["Policy"]:
    if name not in (known := sorted(policy_classes())):
        raise InputError(
            f"A policy's name must be one of {', '.join(known)}, not {name!r}. One of your own is known in "
            "Python once its module is imported."
        )
    return _BY_NAME[name]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A way to turn the outcomes so far into each arm's probability for the next person.

    A subclass has a `name`, settings as fields, an `estimator`, and either a compiled `rule` or `chances`.
    Settings named in `POSITIVE_SETTINGS` and `LARGEST_COUNTS` are checked for it.

    Parameters
    ----------
    floor : float or "auto", default 0
        The least probability of any open arm. "auto" is 0.1 divided by the number of open arms.
    control_share : float, optional
        A fixed probability for the first arm. The others compete for the rest.
    """

    name: ClassVar[str]
    #: Whether a person's probabilities depend on their covariates.
    uses_covariates: ClassVar[bool] = False
    #: The share of people that the automatic floor spreads evenly over the arms.
    auto_floor_total: ClassVar[float] = 0.1

    floor: Floor = 0.0
    control_share: float | None = None

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            if _BY_NAME.get(cls.name, cls).__module__ != cls.__module__:  # stored experiments go by the name
                raise InputError(f"There is a policy called {cls.name!r} already. Choose another name.")
            _BY_NAME[cls.name] = cls

    def __post_init__(self) -> None:
        if "name" not in vars(type(self)):
            raise InputError(f"{type(self).__name__} needs a name of its own, by which it is stored.")
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # JSON takes only Python's own numbers
                object.__setattr__(self, name, value.item())
        if self.floor != "auto":
            require_between("floor", self.floor, 0, 0.5)
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.name in POSITIVE_SETTINGS:
                require_positive(field.name, value)
            elif field.name in LARGEST_COUNTS:
                require_count(field.name, value, most=LARGEST_COUNTS[field.name])
        if type(self).chances is not Policy.chances and self.rule.kind != IN_PYTHON:
            raise InputError(f"The {self.name} policy inherits a rule, which ignores chances. Use CoxPolicy.")
        if self.control_share is not None:
            require_between("control_share", self.control_share, 0.001, 0.999)
            if self.rule.kind == COMMIT:
                raise InputError("Explore-then-commit cannot keep a control_share: use a floor instead.")

    @property
    def estimator(self) -> Estimator:
        """What is estimated."""
        return Estimator(NOTHING)

    @property
    def rule(self) -> AllocationRule:
        """How arms are drawn from the estimate."""
        return AllocationRule(IN_PYTHON)

    def chances(self, posterior: Posterior, allocation: Allocation) -> ArrayLike:
        """Return the chance of each of `allocation.rivals` before floors, if the rule is not compiled.

        It must depend on its arguments and the settings alone, so that a reopened experiment goes on alike.
        """
        raise NotImplementedError(f"The {self.name} policy needs a rule or chances.")

    @property
    def max_age(self) -> float | None:
        """The time after entry beyond which nothing counts, if there is one."""
        return None

    @property
    def own_goal(self) -> Goal | None:
        """The `goal` among its settings, if it has one."""
        return vars(self).get("goal")

    @property
    def own_size(self) -> int | None:
        """The `planned_size` among its settings, if it has one."""
        return vars(self).get("planned_size")

    def start(self, n_arms: int, better: Better, n_covariates: int = 0) -> LiveState:
        """Return the state of a live experiment that nobody has entered."""
        return BlindState(self.estimator, partial(self.allocation, better), self.chances, n_arms)

    def runner(self, n: int, n_arms: int, better: Better, refit: Refit) -> Runner:
        """Return what runs this policy on simulated cohorts of `n` people."""
        if self.rule.kind == IN_PYTHON:
            return lambda *drawn: run_live(self.start(n_arms, better), self.estimator.max_age, *drawn)
        allocation = self.allocation(better, np.ones(n_arms, bool), np.zeros(n_arms, np.int64))
        return CompiledRunner(self.estimator, allocation, n, refit)

    def allocation(self, better: Better, active: Bools, assigned: Ints) -> Allocation:
        """Set the rule to work on the arms that are open."""
        require_choice("better", better, ("longer", "shorter"))
        self.check(len(active))
        n_open = int(np.count_nonzero(active))
        control_share = float(self.control_share or 0) if active[0] and n_open > 1 else 0.0
        floor = self.floor_among(n_open, control_share)
        direction = 1.0 if better == "shorter" else -1.0
        return Allocation.start(self.rule, direction, floor, control_share, active, assigned)

    def floor_among(self, n_open: int, control_share: float) -> float:
        """Return the floor as a number."""
        if self.floor == "auto":
            return min(self.auto_floor_total, 1 - control_share) / n_open
        return float(self.floor)

    def leeway(self, n_arms: int) -> float:
        """Return the log of the factor by which the policy can vary what a person tells of two arms.

        That is most with a half on each, and least with one on the floor. See `boundaries.final_z`.
        """
        floor = self.floor_among(n_arms, self.control_share or 0.0)
        return -log(4 * floor * (1 - floor)) if floor else inf

    def comparable(self, arms: Ints, probabilities: Floats, uniforms: Floats) -> Bools:
        """Mark the people whose arm had nothing to do with who they are, given how each was drawn."""
        return np.ones(len(arms), bool)

    def check_covariates(self, n_arms: int, n_covariates: int) -> None:
        """Refuse a number of covariates that this policy cannot serve in a live experiment."""

    def check_closed_arms(self) -> None:
        """Refuse to close an arm to some people, if this policy cannot allow for that."""
        if self.rule.kind == COMMIT:
            raise InputError("Explore-then-commit needs both arms open to everybody. Use another policy.")

    def check_restrictions(self, resources: Resources, *, stratified: bool, clustered: bool) -> None:
        """Refuse strata, clusters, limits or costs that this policy cannot allow for."""
        given = {"clusters": clustered, "capacity": bool(resources.capacity), "costs": bool(resources.costs)}
        if self.uses_covariates and any(given.values()):
            raise InputError(
                "A personalised policy cannot allow for "
                f"{' or '.join(filter(given.get, given))}. Leave out the "
                "covariates, or only log them under another policy, such as default_policy()."
            )
        if self.rule.kind == COMMIT and (stratified or any(given.values())):
            raise InputError(
                "Explore-then-commit takes no strata, clusters, capacity or costs. Use another policy."
            )
        if resources.costs and self.own_goal is None and self.rule.kind != EQUAL:
            raise InputError(
                f"The {self.name} policy pursues no goal, so it cannot weigh costs. Use the "
                "default, or equal."
            )

    def check_planned_size(self, planned_size: int | None) -> None:
        """Refuse an experiment's planned size if this policy has another."""
        if planned_size is not None and vars(self).get("planned_size", planned_size) != planned_size:
            raise InputError("planned_size differs from the policy's own. Give it once.")

    def check(self, n_arms: int) -> None:
        """Refuse a number of arms that this policy cannot serve."""
        require_count("The number of arms", n_arms, 2, MOST_ARMS)
        if self.rule.kind == COMMIT and n_arms != 2:
            raise InputError(f"Explore-then-commit compares two arms, not {n_arms}: use Thompson sampling.")
        if self.floor == "auto":
            return
        control = self.floor if self.control_share is None else self.control_share
        if control < self.floor:
            raise InputError(f"control_share ({control:g}) is below the floor ({self.floor:g}); raise it.")
        if control + (n_arms - 1) * self.floor > 1 + 1e-12:
            shares = "floors" if self.control_share is None else "floors and the control_share"
            most = 1 / n_arms if self.control_share is None else (1 - control) / (n_arms - 1)
            raise InputError(
                f"With {n_arms} arms the {shares} sum past 1: lower floor from {self.floor:g} to {most:.3g} "
                "or less."
            )

    def to_dict(self) -> dict[str, Any]:
        """Return the policy's name and settings."""
        return {"name": self.name, **asdict(self)}

    def to_json(self) -> str:
        """Return the policy's name and settings as JSON."""
        return json.dumps(self.to_dict())

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Policy":
        """Rebuild a policy from its name and settings."""
        if not isinstance(stored, Mapping):
            raise InputError('A policy is a name with settings, such as {"name": "equal"}.')
        settings = dict(stored)
        settings |= {key: tuple(value) for key, value in stored.items() if isinstance(value, list)}
        kind = _policy_class(name := settings.pop("name", None))
        known = {field.name: field.default for field in fields(kind)}
        if unknown := [str(setting) for setting in settings if setting not in known]:
            raise InputError(f"The {name} policy has no {', '.join(unknown)}; it takes {', '.join(known)}.")
        if missing := [key for key, default in known.items() if default is MISSING and key not in settings]:
            raise InputError(f"The {name} policy needs {' and '.join(missing)}.")
        return kind(**settings)

    @staticmethod
    def from_name(name: str, **offered: Any) -> "Policy":
        """Build a policy from those of the offered settings that it has, and that are not None."""
        known = {field.name for field in fields(_policy_class(name))}
        settings = {key: value for key, value in offered.items() if key in known and value is not None}
        return Policy.from_dict({"name": name} | settings)

    @staticmethod
    def from_json(text: str) -> "Policy":
        """Rebuild a policy from what `to_json` returned."""
        try:
            return Policy.from_dict(json.loads(text))
        except json.JSONDecodeError as error:
            raise InputError(f"The policy is not valid JSON: {error}.") from None


@dataclass(frozen=True, kw_only=True)
class CoxPolicy(Policy):
    """A policy that uses every censored time, through a Cox model of the arms.

    Parameters
    ----------
    max_age : float, optional
        Ignore what happens later than this after entry. It helps where an effect fades or hazards cross.
    periods : int, default 1
        Compare people only within this many periods of entry, which guards against a drifting hazard. The
        periods divide the planned size (1,000 without one) evenly, and double whenever it is reached.
    """

    max_age: float | None = None
    periods: int = 1

    @property
    def estimator(self) -> Estimator:
        """The arms' log hazard ratios."""
        planned_size = self.own_size or UNPLANNED_SIZE
        return Estimator(HAZARD_RATIOS, self.periods, planned_size, float(self.max_age or inf))
