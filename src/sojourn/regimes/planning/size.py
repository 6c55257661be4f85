"""How many patients a SMART needs for each of its aims."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtri, chndtr, stdtrit

from sojourn.aliases import Better, Floats, Label
from sojourn.errors import InputError, require_between, require_count, require_positive
from sojourn.regimes.planning.design import SmartDesign
from sojourn.regimes.planning.precision import Estimates, Precision
from sojourn.survival.criteria import Criterion, require_criterion
from sojourn.tables.labels import several

PAIR, FIRST_ARMS, ALL_REGIMES, LEARNING = "pair", "first arms", "all regimes", "learning"
MOST_PEOPLE = 1_000_000
#: By default a learned regime may give up this share of the best regime's gain over the average one.
TOLERATED_SHARE = 0.2
#: With fewer expected on a sequence of arms, the normal approximation is poor.
LEAST_ON_A_SEQUENCE = 10
#: So many must be able to reach the criterion's end, which leaves about ten for each regime.
LEAST_FOLLOWED = 40
#: So many normal draws give the chance of a good choice to about 0.2 points.
N_DRAWS = 40_000
#: Values and variances this small, relative to the largest, are rounding error.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class SmartPlan:
    """The size of a SMART for each aim.

    Attributes
    ----------
    summary : pandas.DataFrame
        By aim: the `people` to enrol, their `power`, the `events` expected within the criterion's time, and
        the `duration` from the first entry to the analysis. Empty where `notes` says why.
    values : pandas.Series
        The true value of each embedded regime.
    criterion : RestrictedMean or SurvivalAt
    tolerance : float
        How far behind the best a learned regime may be.
    better : {"longer", "shorter"}
    notes : tuple of str
    """

    summary: pd.DataFrame
    values: pd.Series
    criterion: Criterion
    tolerance: float
    better: Better
    notes: tuple[str, ...]

    @property
    def people(self) -> dict[str, int]:
        """The size for each aim that has one."""
        return {str(aim): int(size) for aim, size in self.summary["people"].dropna().items()}

    def __repr__(self) -> str:
        formats = {"people": "{:,.0f}", "power": "{:.3f}", "events": "{:,.0f}", "duration": "{:.4g}"}
        shown = {
            name: [form.format(cell) if pd.notna(cell) else "" for cell in self.summary[name]]
            for name, form in formats.items()
        }
        return "\n".join(
            [
                f"The embedded regimes' {self.criterion} ({self.better} times are better)",
                self.values.rename_axis(None).to_string(float_format="{:.4g}".format),
                "",
                pd.DataFrame(shown, self.summary.index.tolist()).to_string(),
                f"For learning, power is the chance of a regime within {self.tolerance:.3g} of the best.",
                *self.notes,
            ]
        )


def plan_smart(
    design: SmartDesign,
    criterion: Criterion,
    *,
    pair: Sequence[str | Sequence[Label]] | None = None,
    power: float | None = None,
    people: int | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
) -> SmartPlan:
    """Find how many patients a SMART needs, or the power that a given number has.

    The aims are to tell a `pair` of embedded regimes apart, to show that the `first arms` differ, to show
    that `all regimes` are not alike, and `learning`: that the regime which looks best is nearly so.

    Parameters
    ----------
    design : SmartDesign
    criterion : RestrictedMean or SurvivalAt
    pair : list of two, optional
        Embedded regimes, each by its name or as its arms: the first arm, then the second arm of each group
        that is randomised again, responders first.
    power : float, default 0.8
    people : int, optional
        In place of `power`: find the power of a trial of this size.
    alpha : float, default 0.05
        Two-sided, for each test by itself.
    tolerance : float, optional
        How far behind the best a learned regime may be, in the criterion's unit. By default a fifth of the
        best regime's gain over the average one.

    Returns
    -------
    SmartPlan
    """
    _check(design, criterion, power, people, alpha)
    sign = 1 if design.better == "longer" else -1
    values = Precision(design, criterion, MOST_PEOPLE).of_regimes().values
    regret = (sign * values).max() - sign * values
    regret[regret < _ROUNDING * values.max()] = 0
    if tolerance is None:
        tolerance = TOLERATED_SHARE * float(regret.mean())
    else:
        require_positive("tolerance", tolerance)
    aims: dict[str, Callable[[Precision], float]] = {}
    if pair is not None:
        aims[PAIR] = partial(_power_for_regimes, alpha=alpha, among=_find_pair(design, pair))
    if len(design.first_arms) > 1:
        aims[FIRST_ARMS] = lambda trial: _power_of_test(trial.of_first_arms(), alpha, trial.freedom(1))
    aims[ALL_REGIMES] = partial(_power_for_regimes, alpha=alpha, among=list(range(len(values))))
    draws = np.random.default_rng(0).standard_normal((N_DRAWS, len(values)))
    aims[LEARNING] = partial(_chance_of_good_choice, regret=regret, tolerance=tolerance, draws=draws)
    rows, notes = {}, []
    if (regret <= tolerance).all():
        del aims[LEARNING]
        notes.append("Every regime is within the tolerance of the best, so there is nothing to learn.")
    for aim, power_of in aims.items():
        n = people or _least_size(design, criterion, power_of, power or 0.8)
        if n > MOST_PEOPLE:
            notes.append(
                f"{aim.capitalize()}: the difference is nil, or needs over {MOST_PEOPLE:,} patients."
            )
            continue
        trial = Precision(design, criterion, n)
        duration = design.accrual_time(n) + (criterion.end if design.follow_up is None else design.follow_up)
        rows[aim] = (n, power_of(trial), trial.events(), duration)
        notes += _cautions(aim, trial, is_sought=people is None)
    columns = ["people", "power", "events", "duration"]
    summary = pd.DataFrame.from_dict(rows, "index", columns=columns).reindex(pd.Index(list(aims), name="aim"))
    names = pd.Index([each.name for each in design.embedded], name="regime")
    return SmartPlan(
        summary=summary.astype(float).astype({"people": "Int64"}),
        values=pd.Series(values, names, name=criterion.measure),
        criterion=criterion,
        tolerance=tolerance,
        better=design.better,
        notes=tuple(notes),
    )


def _check(
    design: SmartDesign, criterion: Criterion, power: float | None, people: int | None, alpha: float
) -> None:
    if not isinstance(design, SmartDesign):
        raise InputError(f"design must be a SmartDesign, not {design!r}.")
    require_criterion(criterion)
    require_between("alpha", alpha, 1e-6, 0.3)
    if power is not None and people is not None:
        raise InputError("Give power to find the size, or people to find the power, but not both.")
    if power is not None:
        require_between("power", power, 0.5, 0.99)
    if people is not None:
        require_count("people", people, 1, MOST_PEOPLE)
    if criterion.judged_at <= design.assessed_at:
        raise InputError(
            f"The {criterion} is settled by the assessment at {design.assessed_at:g}, so no second arm can "
            "matter. Choose a later time."
        )
    if not _is_followed(design, criterion, people or MOST_PEOPLE):
        raise InputError(
            f"Fewer than {LEAST_FOLLOWED} of {people or MOST_PEOPLE:,} patients could be followed until "
            f"{criterion.end:g}. Lengthen follow_up, choose an earlier time, or check that dropout is a rate."
        )


def _find_pair(design: SmartDesign, pair: Sequence[str | Sequence[Label]]) -> list[int]:
    both = [design.find(regime) for regime in several(pair)]
    if len(both) != 2 or both[0] == both[1]:
        raise InputError(f"pair must name two different regimes, not {pair!r}.")
    return both


def _is_followed(design: SmartDesign, criterion: Criterion, n: int) -> bool:
    return bool(n * design.uncensored(n, np.array(criterion.end)) >= LEAST_FOLLOWED)


def _least_size(
    design: SmartDesign, criterion: Criterion, power_of: Callable[[Precision], float], target: float
) -> int:
    """Search by halving: a larger trial also accrues for longer, so its power only rises."""

    def is_enough(n: int) -> bool:
        return _is_followed(design, criterion, n) and power_of(Precision(design, criterion, n)) >= target

    return bisect_left(range(MOST_PEOPLE + 1), True, lo=1, key=is_enough)


def _cautions(aim: str, trial: Precision, is_sought: bool) -> list[str]:
    cautions = []
    if is_sought and not _is_followed(trial.design, trial.criterion, trial.n - 1):
        cautions.append(
            f"{aim.capitalize()}: the size lets {LEAST_FOLLOWED} patients be followed until "
            f"{trial.criterion.end:g}, and is set by that and not by the power."
        )
    if (fewest := min(map(trial.entrants, trial.design.sequels))) < LEAST_ON_A_SEQUENCE:
        cautions.append(
            f"{aim.capitalize()}: of {trial.n:,} patients, only {fewest:.1f} are expected on the rarest "
            "sequence of arms, so this power is rough."
        )
    return cautions


def _power_for_regimes(trial: Precision, alpha: float, among: list[int]) -> float:
    every = trial.of_regimes()
    compared = Estimates(every.values[among], every.covariance[np.ix_(among, among)])
    following = min(sum(each.chance for each in trial.design.embedded[at].sequels) for at in among)
    return _power_of_test(compared, alpha, trial.freedom(following))


def _power_of_test(estimates: Estimates, alpha: float, freedom: float) -> float:
    """Return the power of the Wald test that all values are equal. Two are judged by Student's limits."""
    each = np.eye(len(estimates.values))
    contrasts = each[1:] - each[0]
    # Where both groups are randomised again, one of an arm's four regimes follows from the other three.
    variances, directions = np.linalg.eigh(contrasts @ estimates.covariance @ contrasts.T)
    is_free = variances > _ROUNDING * variances.max()
    if not is_free.any():  # nobody has the event
        return 0.0
    differences = (contrasts @ estimates.values) @ directions[:, is_free]
    noncentrality, n_free = np.sum(differences**2 / variances[is_free]), is_free.sum()
    critical = stdtrit(freedom, alpha / 2) ** 2 if n_free == 1 else chdtri(n_free, alpha)
    return float(1 - chndtr(critical, n_free, noncentrality))


def _chance_of_good_choice(trial: Precision, regret: Floats, tolerance: float, draws: Floats) -> float:
    """Return the chance that the regime with the best estimate is within the tolerance of the best."""
    variances, directions = np.linalg.eigh(trial.of_regimes().covariance)
    # The symmetric root changes smoothly with the size, so that the same draws serve every size alike.
    root = directions * np.sqrt(np.maximum(variances, 0)) @ directions.T
    chosen = (draws @ root - regret).argmax(axis=1)
    return float(np.mean(regret[chosen] <= tolerance))
