"""A two-stage sequential multiple assignment randomised trial (SMART), as it is assumed to go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import inf, log
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Floats, Label
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_between, require_choice, require_count, require_positive, some
from sojourn.parallel import seed_sequence
from sojourn.regimes.rules import Rule
from sojourn.tables.labels import as_label, find_label, several
from sojourn.tables.numerals import MISSING

#: For each first arm, the median of a group that is not randomised again, or the median on each second arm.
SecondStage: TypeAlias = Mapping[Any, float | Mapping[Any, float]]
#: The second arm of a group that is not randomised again, unless the user names it.
STANDARD = "standard"


@dataclass(frozen=True)
class Sequel:
    """One way to go on from the assessment.

    Attributes
    ----------
    first, second : Label
        The arms.
    responds : bool
    share : float
        Of those assessed on the first arm, the share with this response.
    options : tuple
        The arms among which they are randomised.
    median : float
        From the assessment to the event.
    """

    first: Label
    responds: bool
    second: Label
    share: float
    options: tuple[Label, ...]
    median: float

    @property
    def chance(self) -> float:
        """The share of those assessed on the first arm who go on in this way."""
        return self.share / len(self.options)


@dataclass(frozen=True)
class Embedded:
    """A regime that the design embeds: a first arm, with one sequel for responders and one for the others."""

    responders: Sequel
    non_responders: Sequel

    @property
    def first(self) -> Label:
        """The first arm."""
        return self.responders.first

    @property
    def sequels(self) -> tuple[Sequel, Sequel]:
        """Both sequels."""
        return self.responders, self.non_responders

    @property
    def randomised(self) -> tuple[Label, ...]:
        """The arms that were drawn by chance, which tell it from the other regimes."""
        return self.first, *(each.second for each in self.sequels if len(each.options) > 1)

    @property
    def name(self) -> str:
        """Such as "A then M or S", with the responders' arm first."""
        return " then ".join(filter(None, [str(self.first), " or ".join(map(str, self.randomised[1:]))]))

    def second_arm(self, history: pd.DataFrame) -> pd.Series:
        """Return the second arm of each patient."""
        return history["response"].map({1: self.responders.second, 0: self.non_responders.second})


@dataclass(frozen=True, kw_only=True)
class SmartDesign:
    """The assumptions of a sequential multiple assignment randomised trial (SMART) with two stages.

    Response is assessed at a fixed time, and responders, non-responders or both may be randomised again.
    Every randomisation has equal chances.

    Parameters
    ----------
    response : dict
        For each first arm, the share who respond among those who reach the assessment without the event.
    assessed_at : float
        The time of the assessment, since entry.
    first_median : float or dict
        The median time to the event, were the hazard before the assessment to go on; one for all first arms
        or one for each. ``math.inf`` if there are no events so early.
    responders, non_responders : dict
        For each first arm, the median time from the assessment to the event: a number if this group is not
        randomised again, or a dict with the median on each second arm.
    better : {"longer", "shorter"}
    accrual : float, optional
        Patients per unit of time. By default all enter at once.
    follow_up : float, optional
        From the last entry to the analysis. By default everybody is followed as long as the criterion needs.
    dropout : float, default 0
        The rate of loss to follow-up per unit of time, whatever the arm.
    shape : float, default 1
        The shape of the Weibull distribution within each stage. 1 is a constant hazard.
    """

    response: Mapping[Any, float]
    assessed_at: float
    first_median: float | Mapping[Any, float]
    responders: SecondStage
    non_responders: SecondStage
    better: Better
    accrual: float | None = None
    follow_up: float | None = None
    dropout: float = 0.0
    shape: float = 1.0

    def __post_init__(self) -> None:
        require_choice("better", self.better, ("longer", "shorter"))
        require_positive("assessed_at", self.assessed_at)
        require_between("shape", self.shape, 0.2, 5)
        require_between("dropout", self.dropout, 0, inf)
        if self.accrual is not None:
            require_positive("accrual", self.accrual)
        if self.follow_up is not None:
            require_between("follow_up", self.follow_up, 0, inf)
        for median in (*self.first_medians.values(), *(each.median for each in self.sequels)):
            if median != inf:
                require_positive("Each median", median)
        if len(self.embedded) < 2:
            raise InputError("Nothing is randomised. Give two first arms, or two second arms to a group.")

    @cached_property
    def first_arms(self) -> tuple[Label, ...]:
        """The arms of the first randomisation."""
        return _arms_of("response", self.response)

    @cached_property
    def first_medians(self) -> dict[Label, float]:
        """The `first_median` of each first arm."""
        if isinstance(self.first_median, Mapping):
            return self._by_first_arm("first_median")
        return dict.fromkeys(self.first_arms, self.first_median)

    def _by_first_arm(self, name: str) -> dict[Label, Any]:
        given = getattr(self, name)
        found = [find_label(arm, self.first_arms) for arm in _arms_of(name, given)]
        if sorted(found) != list(range(len(self.first_arms))):
            raise InputError(
                f"{name} must have an entry for each first arm ({some(self.first_arms)}), not {some(given)}."
            )
        return {self.first_arms[code]: value for code, value in zip(found, given.values(), strict=True)}

    @cached_property
    def sequels(self) -> tuple[Sequel, ...]:
        """Every way to go on from the assessment."""
        sequels = []
        for first, rate in self._by_first_arm("response").items():
            require_between(f"The response to {first}", rate, 0.01, 0.99)
            for name, responds, share in (("responders", True, rate), ("non_responders", False, 1 - rate)):
                given = self._by_first_arm(name)[first]
                medians = given if isinstance(given, Mapping) else {STANDARD: given}
                options = _arms_of(name, medians)
                for second, median in zip(options, medians.values(), strict=True):
                    sequels.append(Sequel(first, responds, second, share, options, median))
        return tuple(sequels)

    @cached_property
    def embedded(self) -> tuple[Embedded, ...]:
        """The embedded regimes."""
        return tuple(
            Embedded(one, other)
            for one, other in product(self.sequels, repeat=2)
            if one.first == other.first and one.responds and not other.responds
        )

    @property
    def regimes(self) -> dict[str, Rule]:
        """The embedded regimes by name, as `evaluate_together` takes them, for data with a `response`."""
        return {each.name: Rule([each.first, each.second_arm]) for each in self.embedded}

    def find(self, regime: str | Sequence[Label]) -> int:
        """Return the position of an embedded regime, given its name or its arms."""
        arms = several(regime)
        for position, each in enumerate(self.embedded):
            for own in (each.name,), each.randomised, (each.first, *(one.second for one in each.sequels)):
                if len(own) == len(arms) and all(
                    find_label(a, [b]) == 0 for a, b in zip(arms, own, strict=True)
                ):
                    return position
        names = some((repr(each.name) for each in self.embedded), 16)
        raise InputError(f"The design does not embed the regime {regime!r}. Its regimes are {names}.")

    def survival(self, median: float, time: Floats) -> Floats:
        """Return the chance of no event by each time since the start of a stage."""
        return np.exp(-log(2) * (time / median) ** self.shape)

    def accrual_time(self, n: int) -> float:
        """Return how long it takes to enrol so many."""
        return n / self.accrual if self.accrual else 0.0

    def uncensored(self, n: int, time: Floats) -> Floats:
        """Return the chance, in a trial of `n`, of being followed until each time since entry."""
        retained: Floats = np.exp(-self.dropout * time)
        if self.follow_up is None:
            return retained
        if not self.accrual:
            return retained * (time <= self.follow_up)
        entered_in_time: Floats = np.clip(1 - (time - self.follow_up) / self.accrual_time(n), 0, 1)
        return retained * entered_in_time

    def sample(self, n: int, random_state: int | None = None) -> pd.DataFrame:
        """Simulate the trial.

        Parameters
        ----------
        n : int
        random_state : int, optional

        Returns
        -------
        pandas.DataFrame
            In the long layout: `id`, `stage`, `response` (0 or 1 at stage 2), `open_arms`, `arm`,
            `propensity`, `time` and `event`. `total_time` and `final_event` are the outcome since entry.
        """
        require_count("n", n)
        rng = np.random.default_rng(seed_sequence(random_state))
        first = rng.integers(len(self.first_arms), size=n)
        early = self._draw_times(np.array([self.first_medians[arm] for arm in self.first_arms])[first], rng)
        sequel = np.zeros(n, np.int64)
        for code, arm in enumerate(self.first_arms):
            chances = [each.chance * (each.first == arm) for each in self.sequels]
            sequel[first == code] = rng.choice(len(chances), np.count_nonzero(first == code), p=chances)
        later = self._draw_times(np.array([each.median for each in self.sequels])[sequel], rng)
        event_at = np.where(early <= self.assessed_at, early, self.assessed_at + later)
        censored_at = self._draw_censoring(n, rng)
        total, event = np.minimum(event_at, censored_at), event_at <= censored_at
        if np.isinf(total).any():
            raise InputError(
                "With an infinite median some are followed for ever. Give the design a follow_up."
            )
        assessed = total > self.assessed_at
        outcome = pd.DataFrame({"id": np.arange(1, n + 1), "total_time": total, "final_event": event * 1})
        stage_1 = outcome.assign(
            stage=1,
            open_arms=_listed(self.first_arms),
            arm=pd.Index(self.first_arms)[first],
            propensity=1 / len(self.first_arms),
            time=np.minimum(total, self.assessed_at),
            event=(event & ~assessed) * 1,
        )
        stage_2 = outcome.assign(
            stage=2,
            response=np.array([each.responds * 1 for each in self.sequels])[sequel],
            open_arms=np.array([_listed(each.options) for each in self.sequels])[sequel],
            arm=pd.Index([each.second for each in self.sequels])[sequel],
            propensity=np.array([1 / len(each.options) for each in self.sequels])[sequel],
            time=total - self.assessed_at,
            event=event * 1,
        )[assessed]
        table = pd.concat([stage_1, stage_2]).sort_values(["id", "stage"], ignore_index=True)
        columns = ["id", "stage", "response", "open_arms", "arm", "propensity", "time", "event"]
        return table[[*columns, "total_time", "final_event"]].astype({"response": "Int64"})

    def _draw_times(self, medians: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(medians * (rng.exponential(size=len(medians)) / log(2)) ** (1 / self.shape))

    def _draw_censoring(self, n: int, rng: np.random.Generator) -> Floats:
        lost_at = rng.exponential(1 / self.dropout, n) if self.dropout else np.full(n, inf)
        analysed_at = rng.uniform(0, self.accrual_time(n), n) + (
            inf if self.follow_up is None else self.follow_up
        )
        return np.minimum(lost_at, analysed_at)

    def trajectories(self, n: int, random_state: int | None = None) -> Trajectories:
        """Return `sample` as `Trajectories`."""
        return Trajectories.from_long(
            self.sample(n, random_state),
            id="id",
            stage="stage",
            arm="arm",
            time="time",
            event="event",
            covariates=[[], ["response"]],
            open_arms="open_arms",
            propensity="propensity",
            better=self.better,
        )


def _arms_of(name: str, entries: object) -> tuple[Label, ...]:
    """Return the arms that a dict names, if a table could hold them and tell them apart."""
    if not isinstance(entries, Mapping) or not entries:
        raise InputError(f"{name} must be a dict with an entry for each arm, not {entries!r}.")
    arms = tuple(map(as_label, entries))
    for position, arm in enumerate(arms):
        if "|" in str(arm) or str(arm).lower() in MISSING or find_label(arm, arms[:position]) >= 0:
            raise InputError(
                f"In {name}, the arm {arm!r} is repeated, has a | or reads as missing. Rename it."
            )
    return arms


def _listed(arms: Sequence[Label]) -> str:
    return "|".join(map(str, arms))
