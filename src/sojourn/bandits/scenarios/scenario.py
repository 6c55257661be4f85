"""Scenarios: the people of a simulated experiment and what would happen to each on every arm."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Bools, Floats, Label, Table
from sojourn.bandits.arrays import Cohort
from sojourn.bandits.goals import Goal, HazardRatio, counted
from sojourn.bandits.scenarios.circumstances import Circumstances, per_arm
from sojourn.bandits.scenarios.conditions import Conditions, Law, finite_numbers
from sojourn.bandits.scenarios.constructors import Constructors
from sojourn.bandits.scenarios.covariate_effects import CovariateEffects
from sojourn.bandits.scenarios.truth import best_by_mean, goal_values, with_competing
from sojourn.errors import InputError, require_between, require_choice, require_count, some
from sojourn.limits import MOST_ARMS
from sojourn.survival.criteria import Count, Criterion, RestrictedMean
from sojourn.tables.labels import find_label, label_key, several
from sojourn.tables.reader import Where, read_table

#: Arms whose goals differ by less than this share of its range are equally good.
TIED_VALUES = 1e-6


class Scenario(Constructors):
    """The data-generating model of a simulated experiment.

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
    strata : sequence of float, optional
        The log hazard ratio of each of some equally common strata. The hazards given are the average ones.
    strata_drift : float, default 0
        The share of people whose stratum goes by when they enter, from the first stratum to the last.
    clusters : int, optional
        So many clusters, such as clinics, each of which enrols throughout.
    cluster_size : float, optional
        Instead, the mean size of clusters whose members enter together, such as households.
    cluster_sd : float, default 0
        The standard deviation of the clusters' log hazards.
    competing_rate : float or one per arm, default 0
        The hazard of a competing event, such as death.
    reporting_delay : float or one per arm, default 0
        How long after its date an outcome is reported.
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
        strata: ArrayLike | None = None,
        strata_drift: float = 0.0,
        clusters: int | None = None,
        cluster_size: float | None = None,
        cluster_sd: float = 0.0,
        competing_rate: ArrayLike = 0.0,
        reporting_delay: ArrayLike = 0.0,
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
        self._cured = per_arm("cure_fractions", cure_fractions, len(laws), most=1)
        self._dropout_rates = per_arm("dropout_rate", dropout_rate, len(laws))
        by_arm = (
            per_arm("competing_rate", competing_rate, len(laws)),
            per_arm("reporting_delay", reporting_delay, len(laws)),
        )
        self.circumstances = Circumstances(*by_arm, strata, strata_drift, clusters, cluster_size, cluster_sd)
        if self.circumstances and interactions:
            raise InputError(
                "interactions cannot be simulated with strata, clusters, competing events or delays."
            )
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
        frail = cluster_sd and np.any(log_hazard_ratios)
        self.log_hazard_ratios = None if mixed or frail else log_hazard_ratios
        self.best, self._best_is_named = (
            self._best_arms(best, compare_until or self.horizon),
            best is not None,
        )

    def __repr__(self) -> str:
        return (
            f"Scenario(n={self.n}, arms={list(self.arms)}, better={self.better!r}, horizon={self.horizon:g})"
        )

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
        entry, stratum, cluster, factor = self.circumstances.draw(rng, entry)
        pairs = zip(self._laws, lucks / factor, strict=True)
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
        competing, rates = None, self.circumstances.competing_rate
        if rates.any():
            with np.errstate(divide="ignore"):
                competing = rng.standard_exponential((self.n, 1)) / rates
        return Cohort(entry, times, dropout, features, best, stratum, cluster, competing)

    def survival(self, ages: ArrayLike) -> Floats:
        """Return the share still without the event, as (ages, arms), before drift, shocks and rounding."""
        at = finite_numbers("ages", ages)
        hazards = np.column_stack([law.cumulative_hazard(at) for law in self._laws])
        return np.asarray(self._cured + (1 - self._cured) * np.exp(-hazards))

    def values(self, goal: Criterion) -> Floats:
        """Return each arm's restricted mean or share in the whole population, before drift and shocks."""
        return goal_values(
            partial(self._as_counted, goal.counted(self.better)), goal, self._conditions.rounding
        )

    def truth(self, goal: Goal | None, costs: Floats | None = None) -> tuple[Bools, Floats | None]:
        """Return the arms that no other beats by a goal, net of costs, and the true values.

        Those of a hazard ratio are minus its log. They are None where they differ between people or periods.
        """
        ratios, rates = self.log_hazard_ratios, self.circumstances.competing_rate
        if isinstance(goal, HazardRatio | None) and rates.any():
            return self.truth(RestrictedMean(self.horizon, count=counted(goal, self.better)))[0], None
        if isinstance(goal, HazardRatio | None):
            return self.best, None if ratios is None else -np.asarray(ratios, float)
        values = self.values(goal)
        gains = (values if self.better == "longer" else -values) - (0 if costs is None else costs)
        best = self.best if self._best_is_named else gains >= gains.max() - TIED_VALUES * goal.ceiling
        varies = (
            self._conditions.drift
            or self._conditions.shocks
            or self.circumstances.strata_drift
            or (self.population and self.population.slopes.any())
        )
        alike = self._effects is not None and not np.any(self._effects) and not np.ptp(rates)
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

    def _as_counted(self, count: Count, ages: Floats) -> Floats:
        """Return `survival` over all strata and clusters, with competing events."""
        hazards = np.column_stack([law.cumulative_hazard(ages) for law in self._laws])
        uncured = sum(
            share * np.exp(-factor * hazards)
            for factor, share in zip(*self.circumstances.mixture, strict=True)
        )
        survival, rates = self._cured + (1 - self._cured) * uncured, self.circumstances.competing_rate
        return with_competing(ages, survival, rates, count) if rates.any() else np.asarray(survival)

    def _best_arms(self, named: Label | None, until: float) -> Bools:
        if named is not None:
            if (position := find_label(named, self.arms)) < 0:
                raise InputError(f"best must be one of the arms {some(self.arms)}, not {named!r}.")
            return np.asarray(np.arange(len(self.arms)) == position)
        return best_by_mean(self.survival, self._laws, until, self.better)


def _arm_labels(arms: Sequence[Label] | None, n_arms: int) -> tuple[Label, ...]:
    labels = tuple(range(n_arms)) if arms is None else several(arms)
    if len(labels) != n_arms or len(set(map(label_key, labels))) != n_arms:
        raise InputError(f"arms must hold {n_arms} different labels, not {some(labels)}.")
    return labels
