"""Scenarios: the people of a simulated experiment and what would happen to each on every arm."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Bools, Floats, Label, Table
from sojourn.bandits.arrays import Cohort
from sojourn.bandits.goals import Goal, HazardRatio
from sojourn.bandits.scenarios import replay
from sojourn.bandits.scenarios.assumed import AssumedHazards, piecewise_hazards, weibull_hazards, weibull_rate
from sojourn.bandits.scenarios.conditions import Conditions, Law, finite_numbers
from sojourn.bandits.scenarios.covariate_effects import CovariateEffects
from sojourn.bandits.scenarios.reconstruction import reconstruct
from sojourn.errors import InputError, require_between, require_choice, require_count, require_positive, some
from sojourn.limits import MOST_ARMS
from sojourn.survival.criteria import Criterion
from sojourn.survival.ties import TIME_TOLERANCE
from sojourn.tables.events import event_column
from sojourn.tables.labels import find_label, label_key, several
from sojourn.tables.reader import Where, read_table

#: Arms whose goals differ by less than this share of its range are equally good.
TIED_VALUES = 1e-6
#: Rounding to more steps than this within a goal's time is as good as none.
MOST_STEPS = 1_000_000


class Scenario:
    """The truth behind a simulated experiment.

    Build one with `weibull`, `from_shares`, `piecewise`, `from_data` or `from_curves`, which pass the
    settings from `n` on to this constructor. An age is a time since entry. All times share one unit.

    Parameters
    ----------
    laws : sequence of Law
        The distribution of the age at the event on each arm.
    log_hazard_ratios : array, optional
        Those of the laws against the first, if they are constant.
    compare_until : float, optional
        Arms are ranked by their restricted mean up to this age. By default, the horizon.
    censoring : sequence of Law, optional
        The distribution of the age at which follow-up ends on each arm.
    n : int
        The number of people.
    better : {"longer", "shorter"}
        Which times are good. There is no default.
    horizon : float, default 1
        The end of enrolment, which starts at 0.
    arms : sequence of labels, optional
        By default 0, 1, ... The first is the control.
    best : label, optional
        The arm that counts as best, where curves cross and the restricted mean is not the aim.
    cure_fractions : float or one per arm, default 0
        The share who never have the event. Hazards and effects act on the others.
    dropout_rate : float or one per arm, default 0
        The hazard of being lost to follow-up.
    enrolment : "even", "random" or sequence of float, default "even"
        Evenly spaced entry, independent uniform entry, or the relative rates in periods of equal length.
    batches : int, optional
        People enter together, at the end of each of this many periods of equal length.
    drift : float, default 0
        The last entrant's log hazard minus the first's, on every arm. It is linear in the entry time.
    shocks : mapping of float to float, optional
        From each calendar time on, everybody's hazard is this multiple of the original.
    rounding : float, optional
        Ages at the event are rounded up to a multiple of this, such as 7 days.
    entry_times : array, optional
        Recorded entry times, whose pattern is stretched to `n` people and to the horizon.
    covariates : int or table, optional
        So many independent standard normal covariates x1, x2, ..., or a table whose rows are resampled. The
        hazards given are then those of somebody for whom every effect below is 0.
    prognostic : mapping of str to float, optional
        Log hazard ratios on every arm: per standard deviation, as ``{"age": 0.3}``, or for a category, as
        ``{"site=north": -0.2}``. A missing value has no effect.
    interactions : mapping of str to sequence of float, optional
        The same with a value for each arm, as ``{"x1": [0, 0.5]}``. Regret then counts people given an arm
        worse than their own best.
    where, encoding : optional
        The rows to keep of the table of `covariates`, and its text's encoding. See `from_data`.

    Attributes
    ----------
    best : ndarray of bool
        True for each arm that no other arm beats.
    log_hazard_ratios : ndarray or None
        The true value for each arm against the first, or None where hazards are not proportional.
    population : CovariateEffects or None
        The covariates and their effects.
    notes : tuple of str
        What was skipped or assumed in reading a table.
    """

    def __init__(
        self,
        laws: Sequence[Law],
        log_hazard_ratios: Floats | None = None,
        compare_until: float | None = None,
        censoring: Sequence[Law] | None = None,
        *,
        n: int,
        better: Better | None = None,
        horizon: float = 1.0,
        arms: Sequence[Label] | None = None,
        best: Label | None = None,
        cure_fractions: ArrayLike = 0.0,
        dropout_rate: ArrayLike = 0.0,
        enrolment: Literal["even", "random"] | Sequence[float] = "even",
        batches: int | None = None,
        drift: float = 0.0,
        shocks: Mapping[float, float] | None = None,
        rounding: float | None = None,
        entry_times: ArrayLike | None = None,
        covariates: "int | Table | None" = None,
        prognostic: Mapping[str, float] | None = None,
        interactions: Mapping[str, ArrayLike] | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> None:
        require_choice("better", better, ("longer", "shorter"))
        assert better is not None
        require_count("The number of arms", len(laws), 2, MOST_ARMS)
        recorded = None if entry_times is None else finite_numbers("entry_times", entry_times, least=-np.inf)
        self._conditions = Conditions(n, horizon, enrolment, batches, drift, shocks, rounding, recorded)
        self.notes: tuple[str, ...] = ()
        self.n, self.horizon = int(n), float(horizon)
        self.better: Better = better
        self.arms = _arm_labels(arms, len(laws))
        self._laws, self._censoring = laws, censoring
        self._cured = _per_arm("cure_fractions", cure_fractions, len(laws), most=1)
        self._dropout_rates = _per_arm("dropout_rate", dropout_rate, len(laws))
        self.population, self._effects = None, None if np.ptp(self._cured) else log_hazard_ratios
        if self._cured.any() and (np.ptp(self._cured) or np.any(log_hazard_ratios)):
            log_hazard_ratios = None
        if covariates is not None and not isinstance(covariates, Integral):
            covariates = read_table(covariates, where=where, encoding=encoding)
        elif where:
            raise InputError("where picks rows of a table, but this scenario reads none. Leave it out.")
        if covariates is not None:
            self.population = CovariateEffects.of(covariates, prognostic, interactions, len(laws))
            if self.population.interacts and (self._effects is None or best is not None):
                raise InputError(
                    "interactions need proportional hazards, one cure fraction and no named best."
                )
        elif prognostic or interactions:
            raise InputError("prognostic and interactions need covariates: give their number or a table.")
        # Hazards that are proportional for each person are not so over a mixture of people.
        mixed = self.population is not None and self.population.slopes.any()
        self.log_hazard_ratios = None if mixed else log_hazard_ratios
        self.best, self._best_is_named = (
            self._best_arms(best, compare_until or self.horizon),
            best is not None,
        )

    def __repr__(self) -> str:
        return (
            f"Scenario(n={self.n}, arms={list(self.arms)}, better={self.better!r}, horizon={self.horizon:g})"
        )

    @classmethod
    def weibull(
        cls,
        n: int,
        *,
        log_hazard_ratios: ArrayLike,
        shape: float = 1.0,
        rate: float | None = None,
        median: float | None = None,
        effect_from: float = 0.0,
        effect_until: float | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario whose first arm has the cumulative hazard (rate · age)^shape.

        Parameters
        ----------
        n : int
            The number of people.
        log_hazard_ratios : sequence of float
            One for each arm, the first included, as in ``[0, 0.4]``. Only their differences count.
        shape : float, default 1
            Below 1 the hazard falls with age, above 1 it rises.
        rate, median : float
            Give one: the rate, or the first arm's median time among those who ever have the event.
        effect_from, effect_until : float, optional
            The hazard ratios hold between these ages, and are 1 outside them.
        **settings
            `better`, which is required, and the other settings of `Scenario`.
        """
        rate = weibull_rate(shape, rate, median)
        hazards = weibull_hazards(shape, rate, log_hazard_ratios, effect_from, effect_until)
        return cls._assuming(hazards, n=n, **settings)

    @classmethod
    def from_shares(
        cls, shares: ArrayLike, *, by: float, n: int = 1000, shape: float = 1.0, **settings: Any
    ) -> Self:
        """Make a scenario from a statement such as "15% against 28% have the event by day 90".

        Parameters
        ----------
        shares : sequence of float
            Each arm's share with the event, the control first, as in ``[0.15, 0.28]``.
        by : float
            The time since entry.
        n : int, default 1000
        shape : float, default 1
            Of the Weibull times, whose hazards are proportional. Below 1, events come early.
        **settings
            `better`, which is required, and the other settings of `Scenario`.
        """
        require_positive("by", by)
        require_positive("shape", shape)
        if "cure_fractions" in settings:
            raise InputError(
                "The shares count everybody, so leave out cure_fractions. Lower the shape instead."
            )
        hazards = -np.log1p(-finite_numbers("shares (write 15% as 0.15)", shares, least=1e-9, most=1 - 1e-9))
        rate = float(hazards[0] ** (1 / shape) / by)
        return cls.weibull(
            n, log_hazard_ratios=np.log(hazards / hazards[0]), shape=shape, rate=rate, **settings
        )

    @classmethod
    def piecewise(
        cls,
        n: int,
        *,
        breaks: ArrayLike,
        rates: ArrayLike,
        log_hazard_ratios: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario whose hazards are constant between given ages.

        Parameters
        ----------
        n : int
            The number of people.
        breaks : sequence of float
            The rising ages at which hazards change.
        rates : array
            The hazard in each of the ``len(breaks) + 1`` pieces: a row for each arm, or the first arm's row
            alone together with `log_hazard_ratios`.
        log_hazard_ratios : sequence of float, optional
            One for each arm, the first included.
        **settings
            `better`, which is required, and the other settings of `Scenario`.
        """
        return cls._assuming(piecewise_hazards(breaks, rates, log_hazard_ratios), n=n, **settings)

    @classmethod
    def from_data(
        cls,
        table: Table,
        *,
        arm: str = "arm",
        time: str = "time",
        event: str | None = None,
        censored: str | None = None,
        event_value: Label | Sequence[Label] | None = None,
        no_event_values: Label | Sequence[Label] | None = None,
        drop_unassigned: bool = False,
        entry: str | None = None,
        date_order: str | None = None,
        arms: Sequence[Label] | None = None,
        keep_censoring: bool = True,
        where: Where = None,
        encoding: str | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario in which a person given an arm gets the outcome of a random row of that arm.

        The best arm has the best restricted mean over the follow-up that the arms share.

        Parameters
        ----------
        table : frame or path
            A row per patient of a randomised trial.
        arm, time, event : str
            The names of its columns; by default "arm", "time" and "event".
        censored : str, optional
            In place of `event`, a column that flags censoring: 0 is the event, as in CDISC's CNSR.
        event_value, no_event_values : label or list of labels, optional
            The meaning of event codes other than 0/1, true/false and yes/no.
        drop_unassigned : bool, default False
            Leave out rows without an arm. `notes` reports their count.
        entry : str, optional
            A column of entry times or dates (counted in days), whose pattern enrolment then follows.
        date_order : {"dmy", "mdy", "ymd"}, optional
            How to read dates such as 01/02/2024.
        arms : sequence of labels, optional
            The arms to replay, the control first. By default all, in natural order.
        keep_censoring : bool, default True
            If false, times come from each arm's Kaplan-Meier curve and nobody is lost before it ends.
        where : mapping, optional
            Keep only the trial's rows with these values, as in ``{"PARAMCD": "OS"}``.
        encoding : str, optional
            Of every file of text, unless it is UTF-8, UTF-16 or Windows-1252.
        **settings
            `better`, which is required, and the other settings of `Scenario`. `n` defaults to the number of
            rows, and `horizon` to the span of `entry` or else to the longest time.
        """
        flag, coding = event_column(event, censored, event_value, no_event_values)
        columns = arm, time, flag or "event"
        sheet = read_table(table, [*columns, entry], where=where, encoding=encoding)
        trial = replay.read_trial(sheet, columns, coding, drop_unassigned, entry, date_order, arms)
        laws = [replay.event_law(curve) for curve in trial.curves]
        censoring = [replay.censoring_law(curve, keep_censoring) for curve in trial.curves]
        until = replay.shared_follow_up(trial.curves)
        scenario = cls(laws, None, until, censoring, encoding=encoding, **trial.settings | settings)
        scenario.notes = trial.notes
        return scenario

    @classmethod
    def from_curves(
        cls,
        curves: Table,
        at_risk: Table | None = None,
        *,
        sizes: Mapping[Label, int] | None = None,
        total_events: Mapping[Label, int] | None = None,
        arm: str = "arm",
        time: str = "time",
        survival: str | None = None,
        n_risk: str = "n_risk",
        where: Where = None,
        encoding: str | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario from a published Kaplan-Meier figure, by way of the rows that it implies.

        Parameters
        ----------
        curves, at_risk, sizes, total_events, arm, time, survival, n_risk, where, encoding
            See `reconstruct`. With neither `at_risk` nor `sizes`, `n` is required and nobody is lost before
            a curve ends.
        **settings
            `better`, which is required, `arms`, `keep_censoring` and the other settings of `from_data`.
        """
        unsized = at_risk is None and sizes is None and total_events is None
        if unsized and "n" not in settings:
            raise InputError("The curves do not say how many people there are. Give at_risk, sizes or n.")
        reading: dict[str, Any] = {"arm": arm, "time": time, "survival": survival, "n_risk": n_risk}
        reading |= {"where": where, "encoding": encoding}
        # So many rows follow a curve more closely than it can be traced.
        counts = 10_000 if unsized else sizes
        rows = reconstruct(curves, at_risk, sizes=counts, total_events=total_events, **reading)
        scenario = cls.from_data(rows, encoding=encoding, **settings)
        scenario.notes = (*rows.attrs["notes"], *(() if unsized else scenario.notes))
        return scenario

    def resized(self, n: int, horizon: float | None = None) -> Self:
        """Return the same scenario with another number of people, and optionally another end of enrolment."""
        horizon, batches = horizon or self.horizon, self._conditions.batches
        if batches is not None:
            batches = max(1, round(batches * horizon / self.horizon))
        other = copy(self)
        other._conditions = replace(self._conditions, n=n, horizon=horizon, batches=batches)
        other.n, other.horizon = int(n), float(horizon)
        return other

    def draw(self, rng: np.random.Generator) -> Cohort:
        """Draw everybody's entry and their outcomes on every arm. A person's luck is the same on all arms."""
        entry = self._conditions.entry(rng)
        luck = rng.standard_exponential(self.n)
        lucks, features, best = np.broadcast_to(luck, (len(self.arms), self.n)), None, None
        if self.population is not None:
            features, added = self.population.draw(rng, self.n)
            lucks = luck * np.exp(-added.T)
            if self.population.interacts:
                gain = (added + np.asarray(self._effects)) * (1 if self.better == "shorter" else -1)
                best = gain >= gain.max(axis=1, keepdims=True) - 1e-12
        pairs = zip(self._laws, lucks, strict=True)
        times = np.column_stack([self._conditions.event_ages(law, own, entry) for law, own in pairs])
        if self._cured.any():
            times[rng.random((self.n, 1)) < self._cured] = np.inf
        if self._censoring is None:
            dropout = np.full(times.shape, np.inf)
        else:
            luck = rng.standard_exponential(self.n)
            dropout = np.column_stack([law.age_at(luck) for law in self._censoring])
        if self._dropout_rates.any():
            with np.errstate(divide="ignore"):
                dropout = np.minimum(dropout, rng.standard_exponential((self.n, 1)) / self._dropout_rates)
        return Cohort(entry, times, dropout, features, best)

    def survival(self, ages: ArrayLike) -> Floats:
        """Return the share still without the event, as (ages, arms), before drift, shocks and rounding."""
        at = finite_numbers("ages", ages)
        hazards = np.column_stack([law.cumulative_hazard(at) for law in self._laws])
        return np.asarray(self._cured + (1 - self._cured) * np.exp(-hazards))

    def values(self, goal: Criterion) -> Floats:
        """Return each arm's restricted mean or share, with rounding but before drift and shocks."""
        if step := self._conditions.rounding:
            jumps = step * np.arange(1, min(int(goal.end / step * (1 + TIME_TOLERANCE)), MOST_STEPS) + 1)
            if len(jumps) < MOST_STEPS:
                return np.asarray(
                    goal.step_weights(jumps) @ np.vstack([np.ones(len(self.arms)), *self.survival(jumps)])
                )
        ages = _fine_ages(goal.end)
        return goal.of_curves(ages, np.ascontiguousarray(self.survival(ages).T), np.zeros(len(self.arms)))

    def truth(self, goal: Goal | None) -> tuple[Bools, Floats | None]:
        """Return the arms that no other beats by a goal, and values whose differences are the true ones.

        Those of a hazard ratio are minus its log. They are None where they differ between people or periods.
        """
        ratios = self.log_hazard_ratios
        if goal is None or isinstance(goal, HazardRatio):
            return self.best, None if ratios is None else -np.asarray(ratios, float)
        values = self.values(goal)
        gains = values if self.better == "longer" else -values
        best = self.best if self._best_is_named else gains >= gains.max() - TIED_VALUES * goal.ceiling
        varies = (
            self._conditions.drift
            or self._conditions.shocks
            or (self.population and self.population.slopes.any())
        )
        alike = self._effects is not None and not np.any(self._effects)
        return best, None if varies and not alike else values

    @property
    def medians(self) -> Floats:
        """The age at which `survival` reaches a half on each arm, infinite if it never does."""
        return np.array(
            [
                law.age_at(np.log([(1 - cured) / (0.5 - cured)]))[0] if cured < 0.5 else np.inf
                for law, cured in zip(self._laws, self._cured, strict=True)
            ]
        )

    @property
    def median_cutpoint(self) -> float:
        """The age by which the first arm has had half the events that it has by the age `horizon`.

        It is the usual cutpoint for dichotomising, and exists even if the median lies past the horizon.
        """
        return self.event_quantile(0.5)

    def event_quantile(self, share: float) -> float:
        """Return the age by which the first arm has had a share of its events up to the age `horizon`."""
        require_between("share", share, 0.001, 0.999)
        in_all = -np.expm1(-self._laws[0].cumulative_hazard(np.array([self.horizon])))
        if not in_all.any():
            raise InputError("The first arm has no events within the horizon, so no cutpoint splits them.")
        return float(self._laws[0].age_at(-np.log1p(-share * in_all))[0])

    @classmethod
    def _assuming(cls, hazards: AssumedHazards, horizon: float = 1.0, **settings: Any) -> Self:
        until = hazards.compare_until(horizon)
        return cls(hazards.laws, hazards.log_hazard_ratios, until, horizon=horizon, **settings)

    def _best_arms(self, named: Label | None, until: float) -> Bools:
        if named is not None:
            if (position := find_label(named, self.arms)) < 0:
                raise InputError(f"best must be one of the arms {some(self.arms)}, not {named!r}.")
            return np.asarray(np.arange(len(self.arms)) == position)
        ages = _fine_ages(until)
        sign = 1 if self.better == "longer" else -1
        means = sign * np.trapezoid(self.survival(ages), ages, axis=0)
        # Where curves differ by less than rounding error, near 0 or 1, their hazards still tell them apart.
        hazards = sign * np.array([law.cumulative_hazard(ages).sum() for law in self._laws])
        leading = means == means.max()
        return np.asarray(leading & (hazards == hazards[leading].min()))


def _fine_ages(until: float) -> Floats:
    """Return ages whose geometric part follows very early events, and whose linear part late steps."""
    return np.union1d(until * np.geomspace(1e-12, 1, 1000), np.linspace(0, until, 10_000))


def _per_arm(name: str, values: ArrayLike, n_arms: int, most: float = np.inf) -> Floats:
    array = finite_numbers(name, values, most=most)
    if array.shape not in {(1,), (n_arms,)}:
        raise InputError(f"{name} must be one number, or one for each of the {n_arms} arms, not {values!r}.")
    return np.broadcast_to(array, n_arms)


def _arm_labels(arms: Sequence[Label] | None, n_arms: int) -> tuple[Label, ...]:
    labels = tuple(range(n_arms)) if arms is None else several(arms)
    if len(labels) != n_arms or len(set(map(label_key, labels))) != n_arms:
        raise InputError(f"arms must hold {n_arms} different labels, not {some(labels)}.")
    return labels
