"""The design calculator: two-arm explore-then-commit with Weibull times, at a finite number of people."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import exp, sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from sojourn.aliases import Floats
from sojourn.bandits.design.limits import MOST_RATE_FACTOR, Pace, cut_information, least_on_log_scale
from sojourn.bandits.scenarios.assumed import weibull_rate
from sojourn.errors import InputError, require_between, require_count, require_positive

# Gauss-Legendre on [0, 1] in the square root of the variable, which tames x^(1/shape) at 0.
_ROOTS, _ROOT_WEIGHTS = np.polynomial.legendre.leggauss(64)
_NODES, _WEIGHTS = ((_ROOTS + 1) / 2) ** 2, _ROOT_WEIGHTS * (_ROOTS + 1) / 2
#: Hardly anybody outlives this cumulative hazard.
_LAST_HAZARD = 40.0


@dataclass(frozen=True)
class CommitPlan:
    """An explore-then-commit design and what to expect of it.

    Attributes
    ----------
    explore_until : float
        The calendar time at which equal allocation ends; the horizon if the target is never reached.
    precision : float
        The target, 1 / variance of the estimated log hazard ratio.
    regret : float
        The expected number of people given the worse arm.
    wrong_choice : float
        The chance that the worse arm leads when exploration ends.
    cutpoint : float or None
        The age at which outcomes are dichotomised, if they are.
    """

    explore_until: float
    precision: float
    regret: float
    wrong_choice: float
    cutpoint: float | None = None


@dataclass(frozen=True)
class MinimaxPlan:
    """The design whose worst case over a range of event rates is least.

    Attributes
    ----------
    precision, cutpoint
        As in `CommitPlan`.
    regret : float
        Its expected regret at the worst rate.
    undeniable_regret : float
        The worst case for someone who is told the rate before choosing a design of the same kind.
    """

    precision: float
    regret: float
    undeniable_regret: float
    cutpoint: float | None = None


class Design:
    """Expected regret of allocating equally until a target precision, and then to the leader for good.

    The results rest on a normal approximation to the estimate. They do not depend on which direction is
    better. All times share one unit of your choice.

    Parameters
    ----------
    n : int
        The number of people, who enter evenly.
    log_hazard_ratio : float
        The effect to plan for, of the second arm against the first.
    shape : float, default 1
        The first arm's cumulative hazard is (rate · age)^shape.
    rate, median : float
        Give one: the rate, or the first arm's median time.
    horizon : float, default 1
        The length of enrolment.
    """

    def __init__(
        self,
        n: int,
        *,
        log_hazard_ratio: float,
        shape: float = 1.0,
        rate: float | None = None,
        median: float | None = None,
        horizon: float = 1.0,
    ) -> None:
        require_count("n", n, 2, 10**15)
        require_between("log_hazard_ratio", log_hazard_ratio, -10, 10)
        if log_hazard_ratio == 0:
            raise InputError(
                "With no effect no arm is worse. Plan for the smallest effect that would matter."
            )
        require_positive("horizon", horizon)
        self.rate = weibull_rate(shape, rate, median)
        require_between("The event rate times the horizon", self.rate * horizon, 1e-12, 1e15)
        self.n, self.log_hazard_ratio, self.shape, self.horizon = n, log_hazard_ratio, shape, horizon
        self._ratio = exp(log_hazard_ratio)

    def events(self, moment: float) -> float:
        """Return the expected number of events by a calendar time, under equal allocation."""
        r = self._ratio
        first = self._accrued(moment, 1.0, lambda x: np.exp(-x))
        return first + self._accrued(moment, r, lambda x: r * np.exp(-r * x))

    def survival_precision(self, moment: float) -> float:
        """Return the precision of the Cox estimate at a calendar time, under equal allocation."""
        r = self._ratio
        return self._accrued(moment, max(1.0, r), lambda x: r / (np.exp(r * x) + r * np.exp(x)))

    def dichotomised_precision(self, moment: float, cutpoint: float) -> float:
        """Return the precision from those who, at a calendar time, have been followed to the cutpoint."""
        return max(moment - cutpoint, 0.0) * float(self._cut_gain(self._hazard(cutpoint)))

    def best_cutpoint(self, moment: float) -> float:
        """Return the cutpoint that gives the most precision at a calendar time."""
        low, high = self._cut_range(moment)
        return least_on_log_scale(lambda cut: -self.dichotomised_precision(moment, cut), low, high, points=8)

    def survival(self, precision: float | None = None) -> CommitPlan:
        """Return the best design on the Cox estimate, or the one with a given target precision."""
        if precision is None:
            return self._best_survival
        require_positive("precision", precision)
        moment = self.horizon
        if self.survival_precision(moment) > precision:
            moment = brentq(lambda m: self.survival_precision(m) - precision, 0, moment, xtol=1e-15 * moment)
        return self._plan(moment, precision, self.survival_precision(moment))

    def dichotomised(self, cutpoint: float | None = None, precision: float | None = None) -> CommitPlan:
        """Return the best design on "event by the cutpoint, or not", or the one with given settings."""
        if cutpoint is None:
            if precision is not None:
                raise InputError("A target precision needs its cutpoint. Give both, or only the cutpoint.")
            return self._best_dichotomised
        require_positive("cutpoint", cutpoint)
        if cutpoint >= self.horizon:
            raise InputError(
                f"The cutpoint ({cutpoint:g}) is not before the horizon ({self.horizon:g}), so no outcome "
                "would be known while people still enter. Choose an earlier one."
            )
        gain = float(self._cut_gain(self._hazard(cutpoint)))
        if precision is None:
            return self._best_at_gain(cutpoint, gain)
        require_positive("precision", precision)
        moment = min(cutpoint + precision / gain, self.horizon)
        return self._plan(moment, precision, gain * (moment - cutpoint), cutpoint)

    @property
    def regime(self) -> Pace:
        """Whether events come fast or slowly for this experiment, or the effect cannot be learned in it.

        It is unlearnable if the effect is below one standard error even after everybody has been allocated
        equally, and fast if the best survival design explores for longer than 1 / rate.
        """
        if self.log_hazard_ratio**2 * self.survival_precision(self.horizon) < 1:
            return "unlearnable"
        return "fast" if self.rate * self.survival().explore_until >= 1 else "slow"

    def minimax_survival(self, rate_factor: float) -> MinimaxPlan:
        """Return the safest Cox design if the hazard lies between this one and `rate_factor` times it."""
        require_between("rate_factor", rate_factor, 1, MOST_RATE_FACTOR)
        # At any target, faster events only end exploration sooner: the slowest rate is the worst case.
        plan = self.survival()
        return MinimaxPlan(plan.precision, plan.regret, plan.regret)

    def minimax_dichotomised(self, rate_factor: float) -> MinimaxPlan:
        """Return the safest dichotomised design if the hazard may be up to `rate_factor` times this one."""
        require_between("rate_factor", rate_factor, 1, MOST_RATE_FACTOR)
        factors = np.geomspace(1, rate_factor, 17)

        def worst_case(cutpoint: float) -> CommitPlan:
            # At one cutpoint and target, the rate that yields precision most slowly does worst.
            return self._best_at_gain(cutpoint, float(self._cut_gain(factors * self._hazard(cutpoint)).min()))

        informed = self.dichotomised()
        assert informed.cutpoint is not None
        # Faster events call for an earlier cutpoint, by at most the factor by which they shorten times.
        earliest = informed.cutpoint / rate_factor ** (1 / self.shape) / 2
        latest = min(2 * informed.cutpoint, (informed.cutpoint + self.horizon) / 2)
        cutpoint = least_on_log_scale(lambda cut: worst_case(cut).regret, earliest, latest, points=60)
        plan = worst_case(cutpoint)
        return MinimaxPlan(plan.precision, plan.regret, informed.regret, cutpoint)

    @cached_property
    def _best_survival(self) -> CommitPlan:
        moment = self._best_moment(self.survival_precision)
        precision = self.survival_precision(moment)
        return self._plan(moment, precision, precision)

    @cached_property
    def _best_dichotomised(self) -> CommitPlan:
        moment = self._best_moment(lambda m: self.dichotomised_precision(m, self.best_cutpoint(m)))
        cutpoint = self.best_cutpoint(moment)
        precision = self.dichotomised_precision(moment, cutpoint)
        return self._plan(moment, precision, precision, cutpoint)

    def _best_at_gain(self, cutpoint: float, gain: float) -> CommitPlan:
        room = self.horizon - cutpoint
        wait = least_on_log_scale(lambda w: self._regret(cutpoint + w, gain * w), 0.1 * room / self.n, room)
        return self._plan(cutpoint + wait, gain * wait, gain * wait, cutpoint)

    def _best_moment(self, precision_at: Callable[[float], float]) -> float:
        earliest = 0.1 * self.horizon / self.n
        return least_on_log_scale(lambda m: self._regret(m, precision_at(m)), earliest, self.horizon)

    def _plan(
        self, moment: float, target: float, reached: float, cutpoint: float | None = None
    ) -> CommitPlan:
        return CommitPlan(
            moment, target, self._regret(moment, reached), self._wrong_choice(reached), cutpoint
        )

    def _wrong_choice(self, precision: float) -> float:
        return float(ndtr(-abs(self.log_hazard_ratio) * sqrt(precision)))

    def _regret(self, moment: float, precision: float) -> float:
        explored = moment / self.horizon
        return self.n * (explored / 2 + (1 - explored) * self._wrong_choice(precision))

    def _hazard(self, age: float) -> float:
        return float((self.rate * age) ** self.shape)

    def _age(self, hazard: float) -> float:
        return float(hazard ** (1 / self.shape) / self.rate)

    def _accrued(self, moment: float, decay: float, density: Callable[[Floats], Floats]) -> float:
        """Integrate a density over the first arm's cumulative hazard, times an arm's people of that age."""
        require_between("moment", moment, 0, self.horizon * (1 + 1e-9))
        end = min(self._hazard(moment), _LAST_HAZARD / decay)
        hazards = end * _NODES
        older = (moment - hazards ** (1 / self.shape) / self.rate) * self.n / (2 * self.horizon)
        return float(end * _WEIGHTS @ (older * density(hazards)))

    def _cut_gain(self, hazard: float | Floats) -> Floats:
        """Return the precision gained per unit of calendar time, from the hazard at the cutpoint."""
        variance = 1 / cut_information(hazard) + 1 / cut_information(self._ratio * hazard)
        return np.asarray(self.n / (2 * self.horizon) / variance)

    def _cut_range(self, moment: float) -> tuple[float, float]:
        faster = max(1.0, self._ratio)
        return 0.01 * min(moment, self._age(0.5 / faster)), min(moment, self._age(_LAST_HAZARD / faster))
