"""Allocation policies: small frozen values that hold settings and no data."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, MISSING, asdict, dataclass, fields
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from sojourn.aliases import Better, Bools
from sojourn.bandits import rule
from sojourn.errors import InputError, require_between, require_choice, require_count, require_positive
from sojourn.limits import MOST_ARMS

Floor: TypeAlias = float | Literal["auto"]

#: The share of people that the automatic floor spreads evenly over the arms.
AUTO_FLOOR_TOTAL = 0.1
#: The default's settings, chosen on quasi-random scenarios outside the benchmark suite. Without a plan the
#: periods keep doubling, so between a half and all of them are in use.
PLANNED_PERIODS, UNPLANNED_PERIODS, DEFAULT_URGENCY = 4, 8, 40.0
MOST_PERIODS = 100
MOST_PLANNED = 10**12


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A way to turn the outcomes so far into each arm's probability for the next person.

    Parameters
    ----------
    floor : float or "auto", default 0
        The least probability of any open arm. "auto" is 0.1 divided by the number of open arms.
    control_share : float, optional
        A fixed probability for the first arm. The others compete for the rest.
    """

    name: ClassVar[str]
    _model: ClassVar[int]
    _choice: ClassVar[int]

    floor: Floor = 0.0
    control_share: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # JSON takes only Python's own numbers
                object.__setattr__(self, name, value.item())
        if self.floor != "auto":
            require_between("floor", self.floor, 0, 0.5)
        if self.control_share is not None:
            require_between("control_share", self.control_share, 0.001, 0.999)
            if self._choice == rule.COMMIT:
                raise InputError("Explore-then-commit cannot keep a control_share: use a floor instead.")
        optional = {field.name for field in fields(self) if field.default is None}
        for name, value in vars(self).items():
            if value is None and name in optional:
                continue
            if name in ("cutpoint", "precision", "urgency", "sharpness", "expected_interactions", "max_age"):
                require_positive(name, value)
            elif name in ("planned_size", "periods"):
                require_count(name, value, most=MOST_PERIODS if name == "periods" else MOST_PLANNED)

    def check(self, n_arms: int) -> None:
        """Refuse a number of arms that this policy cannot serve."""
        require_count("The number of arms", n_arms, 2, MOST_ARMS)
        if self._choice == rule.COMMIT and n_arms != 2:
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

    def to_rule(self, active: Bools, better: Better) -> rule.Rule:
        """Return the settings that kernels take, given which arms are open."""
        require_choice("better", better, ("longer", "shorter"))
        self.check(len(active))
        n_open = int(np.count_nonzero(active))
        control_share = float(self.control_share or 0) if active[0] and n_open > 1 else 0.0
        floor = self.floor
        if floor == "auto":
            floor = min(AUTO_FLOOR_TOTAL, 1 - control_share) / n_open
        options: dict[str, Any] = {
            name: type(default)(getattr(self, name, None) or default)
            for name, default in rule.Rule._field_defaults.items()
        }
        direction = 1.0 if better == "shorter" else -1.0
        return rule.Rule(self._model, self._choice, direction, float(floor), control_share, **options)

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
        require_choice("A policy's name", name := settings.pop("name", None), POLICIES)
        known = {field.name: field.default for field in fields(POLICIES[name])}
        if unknown := [str(setting) for setting in settings if setting not in known]:
            raise InputError(f"The {name} policy has no {', '.join(unknown)}; it takes {', '.join(known)}.")
        if missing := [key for key, default in known.items() if default is MISSING and key not in settings]:
            raise InputError(f"The {name} policy needs {' and '.join(missing)}.")
        return POLICIES[name](**settings)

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

    _model = rule.COX

    max_age: float | None = None
    periods: int = 1


@dataclass(frozen=True)
class SurvivalThompson(CoxPolicy):
    """Give each arm with the posterior chance that it is the best.

    Parameters
    ----------
    floor, control_share, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "survival-thompson"
    _choice = rule.THOMPSON


@dataclass(frozen=True)
class HorizonThompson(CoxPolicy):
    """Survival Thompson sampling that explores less as fewer people remain to benefit.

    Parameters
    ----------
    planned_size : int
        How many people are expected in all. It doubles whenever it is reached.
    urgency : float, default 50
        The posterior's variance is divided by 1 + urgency × (people on an average trailing arm) / (people
        still to come).
    floor, control_share, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "horizon-thompson"
    _choice = rule.THOMPSON

    planned_size: int
    urgency: float = 50.0


@dataclass(frozen=True)
class PersonalisedThompson(CoxPolicy):
    """Give each person each arm with the posterior chance that it is the best for them.

    The Cox model holds the arms, the covariates and their interactions. An interaction is taken to be absent
    until the data show it, so the policy starts out much like the default without covariates.

    Parameters
    ----------
    planned_size : int, optional
        How many people are expected in all, which lets it explore less towards the end.
    urgency, sharpness : float
        The posterior's variance is divided by sharpness + urgency × (people on an average trailing arm) /
        (people still to come), or without a planned size by the sharpness alone.
    expected_interactions : float
        How many interactions are expected beforehand. The data soon revise it.
    floor : float or "auto", default "auto"
    periods : int, default 4
    control_share, max_age
        See `Policy` and `CoxPolicy`.
    """

    name = "personalised-thompson"
    _choice = rule.THOMPSON

    planned_size: int | None = None
    _: KW_ONLY
    floor: Floor = "auto"
    periods: int = PLANNED_PERIODS
    urgency: float = DEFAULT_URGENCY
    sharpness: float = 4.0
    expected_interactions: float = 1.5

    @property
    def size(self) -> int:
        """The number of people that the first periods of entry divide."""
        return self.planned_size or int(rule.Rule._field_defaults["planned_size"])

    def to_rule(self, active: Bools, better: Better) -> rule.Rule:
        """Return the settings that kernels take, given which arms are open."""
        settings = super().to_rule(active, better)
        return settings if self.planned_size else settings._replace(urgency=0.0)


@dataclass(frozen=True)
class BalanceRule(CoxPolicy):
    """Give the leading arm, unless another has had too few people for how little it trails.

    Without a floor the next assignment is predictable, so do not use it where that could sway who enrols.

    Parameters
    ----------
    planned_size : int
        How many people are expected in all. It doubles whenever it is reached.
    floor, control_share, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "balance"
    _choice = rule.BALANCE

    planned_size: int


@dataclass(frozen=True)
class SurvivalExploreThenCommit(CoxPolicy):
    """Split two arms evenly until the log hazard ratio is precise enough, then give the leader for good.

    Parameters
    ----------
    precision : float
        The target, as one over the estimate's variance. `Design` finds it from a planning effect.
    floor, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "survival-etc"
    _choice = rule.COMMIT

    precision: float


@dataclass(frozen=True)
class DichotomisedThompson(Policy):
    """Thompson sampling on whether the event came by a cutpoint, with a uniform prior for each arm.

    Parameters
    ----------
    cutpoint : float
        Time since entry. People count only once they are this old, and not if they dropped out before it.
    floor, control_share
        See `Policy`.
    """

    name = "dichotomised-thompson"
    _model, _choice = rule.SHARES, rule.THOMPSON

    cutpoint: float


@dataclass(frozen=True)
class DichotomisedExploreThenCommit(Policy):
    """Explore-then-commit for two arms, on whether the event came by a cutpoint.

    Parameters
    ----------
    cutpoint : float
        Time since entry. People count only once they are this old, and not if they dropped out before it.
    precision : float
        The target, as one over the variance of the log hazard ratio that the two shares imply.
    floor
        See `Policy`.
    """

    name = "dichotomised-etc"
    _model, _choice = rule.SHARES, rule.COMMIT

    cutpoint: float
    precision: float


@dataclass(frozen=True)
class NaiveThompson(Policy):
    """Thompson sampling on the mean of the event times seen so far: a warning, since it ignores censoring.

    Parameters
    ----------
    floor, control_share
        See `Policy`.
    """

    name = "naive"
    _model, _choice = rule.MEAN_TIMES, rule.THOMPSON


@dataclass(frozen=True)
class EqualAllocation(Policy):
    """Give every open arm the same chance throughout.

    Parameters
    ----------
    control_share
        See `Policy`.
    """

    name = "equal"
    _model, _choice = rule.NO_MODEL, rule.EQUAL


POLICIES: dict[str, type[Policy]] = {
    kind.name: kind
    for kind in (
        HorizonThompson,
        SurvivalThompson,
        PersonalisedThompson,
        BalanceRule,
        SurvivalExploreThenCommit,
        DichotomisedThompson,
        DichotomisedExploreThenCommit,
        NaiveThompson,
        EqualAllocation,
    )
}


def default_policy(
    planned_size: int | None = None,
    *,
    floor: Floor = "auto",
    control_share: float | None = None,
    max_age: float | None = None,
) -> Policy:
    """Return the policy that an experiment runs unless told otherwise.

    It is Horizon Thompson sampling if a size is planned and Survival Thompson sampling if not. Both compare
    people within periods of entry, so that a drifting hazard is not taken for an effect.

    Parameters
    ----------
    planned_size : int, optional
        How many people are expected in all.
    floor : float or "auto", default "auto"
        The least probability of any arm. "auto" is 0.1 divided by the number of arms, which keeps a verdict
        possible.
    control_share : float, optional
        A fixed probability for the first arm.
    max_age : float, optional
        Ignore what happens later than this after entry.

    Returns
    -------
    Policy
    """
    options: dict[str, Any] = {"floor": floor, "control_share": control_share, "max_age": max_age}
    if planned_size is None:
        return SurvivalThompson(periods=UNPLANNED_PERIODS, **options)
    return HorizonThompson(planned_size, DEFAULT_URGENCY, periods=PLANNED_PERIODS, **options)
