"""From patients' scores to estimates, their errors, and limits that stay within the possible range."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sojourn.aliases import Floats
from sojourn.regimes.stage.late_entry import LateEntry
from sojourn.regimes.stage.sampling import Sampling
from sojourn.regimes.value.measures import Measure

#: A difference with less than this share of its terms' error is rounding: scores are single precision.
ROUNDING = 1e-5
#: A patient's two scores are alike within this share of the scores' spread.
ALIKE = 1e-3
#: So many patients with different scores show the variance of a difference by themselves.
ENOUGH_DIFFERING = 30


def instability_scale(n_folds: int) -> float:
    """Return what turns a score's spread between the fold regimes into an error. See `cross_fitting`."""
    return float(((n_folds - 1) * np.arccos((n_folds - 2) / (n_folds - 1))) ** -0.5)


class Precision(NamedTuple):
    """The standard errors of some estimates, and their degrees of freedom."""

    errors: Floats
    freedom: Floats

    @classmethod
    def of(cls, squares: Floats) -> "Precision":
        """Add up each independent unit's squared share of the errors, of shape (n_units, n_estimates).

        The degrees of freedom are Satterthwaite's, from the spread of the squares. They are about the number
        of units if scores are normal, and fall to 2 if the variance rests on one patient or cluster.
        """
        n_units, total = len(squares), squares.sum(axis=0)
        shares = squares / np.where(total > 0, total, 1)
        unevenness = np.maximum((shares**2).sum(axis=0) - 1 / n_units, 1e-300)
        return cls(np.sqrt(total * n_units / (n_units - 1)), np.minimum(2 / unevenness, n_units - 1))

    @classmethod
    def of_parts(cls, parts: Floats) -> "Precision":
        """Add up errors of shape (n_units, n_parts, n_estimates)."""
        return cls.of(np.einsum("ijk,ijk->ik", parts, parts))

    def table(
        self, estimates: Floats, index: pd.Index, scale: Measure, level: float, *, signed: bool = False
    ) -> pd.DataFrame:
        """Return values of a measure, or `signed` differences in it, with their errors and limits."""
        least = -scale.ceiling if signed or np.isinf(scale.ceiling) else 0
        estimates = np.clip(estimates, least, scale.ceiling) + 0.0  # which also takes the sign off a zero
        lower, upper = self.limits(estimates, level, least, scale.ceiling)
        frame = pd.DataFrame(
            {"estimate": estimates, "se": self.errors, "lower": lower, "upper": upper}, index
        )
        frame.attrs.update(better=scale.better, measure=scale.words, level=level)
        return frame

    def limits(self, estimates: Floats, level: float, least: float, most: float) -> tuple[Floats, Floats]:
        """Return Student's limits, bent as Wilson's are for a share if the range has ends.

        An estimate a share p of the way along its range is as precise as a share of p (1 − p) / se² trials.
        """
        quantile = stdtrit(self.freedom, 0.5 + level / 2)
        if np.isinf(most):
            return estimates - quantile * self.errors, estimates + quantile * self.errors
        span = most - least
        share, error = (estimates - least) / span, np.minimum(self.errors / span, 0.5)
        # At an end of the range that would be no trials at all, so it is read one error inside.
        inside = np.clip(share, error, 1 - error)
        pull = (quantile * error) ** 2 / np.maximum(inside * (1 - inside), error / 2 + 1e-300)
        centre = (0.5 - share) * pull / (1 + pull)
        margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        lower, upper = estimates + span * (centre - margin), estimates + span * (centre + margin)
        return np.clip(lower, least, estimates), np.clip(upper, estimates, most)


@dataclass(frozen=True)
class Estimate:
    """One regime's value. A unit is a cluster, or else a patient.

    Attributes
    ----------
    values : ndarray of shape (n_measures,)
        The weighted means of the scores, held within their range.
    scores : ndarray of shape (n_patients, n_measures)
    influence : ndarray of shape (n_units, n_measures)
        Each unit's share of the sampling error, so that its squares add up to the variance.
    instability : ndarray of shape (n_units, n_folds or 1, n_measures)
        How each unit's score moves between the fold regimes, scaled so that its squares add to the variance.
    curve, curve_error, curve_freedom : ndarray of shape (n_times,)
    """

    values: Floats
    scores: Floats
    influence: Floats
    instability: Floats
    curve: Floats
    curve_error: Floats
    curve_freedom: Floats

    @classmethod
    def of(
        cls,
        scores: Floats,
        ceilings: Floats,
        sampling: Sampling,
        late_entry: LateEntry | None = None,
        instability: tuple[Floats, Floats] | None = None,
    ) -> Self:
        """Take the weighted mean of scores, whose columns are measures with these ceilings and then a curve.

        `instability` holds that of the measures, and each unit's sum of its squares for the curve.
        """
        n_named, total = len(ceilings), sampling.weights.sum()
        means = sampling.weights @ scores / total
        errors = sampling.weighted(scores - means) / total
        if late_entry is not None:
            errors += late_entry.influence(errors)
        influence = sampling.by_unit(errors)
        of_named, of_curve = instability or (np.zeros((len(influence), 1, n_named)), 0.0)
        curve = Precision.of(influence[:, n_named:] ** 2 + of_curve)
        values = np.clip(means[:n_named], np.where(np.isinf(ceilings), -np.inf, 0), ceilings)
        named = scores[:, :n_named].astype(np.float64), influence[:, :n_named].copy()
        return cls(values, *named, of_named, means[n_named:], *curve)

    @classmethod
    def of_repeats(cls, repeats: Sequence[Self], n_folds: int = 1) -> Self:
        """Average the estimates from several divisions into folds.

        The variance is the mean of theirs, which is at least the variance of their mean. Estimates that are
        to be contrasted need the same `n_folds`.
        """
        if len(repeats) == 1:
            return repeats[0]

        def mean(name: str, power: int = 1) -> Floats:
            return np.asarray(np.mean([getattr(each, name) ** power for each in repeats], axis=0))

        influence = mean("influence")
        moves = [(each.influence - influence)[:, None] for each in repeats]
        shape = len(influence), n_folds, influence.shape[1]
        moves += [np.broadcast_to(each.instability, shape) for each in repeats]
        instability = np.concatenate(moves, axis=1) / np.sqrt(len(repeats))
        curve = mean("curve"), np.sqrt(mean("curve_error", 2)), mean("curve_freedom")
        return cls(mean("values"), mean("scores"), influence, instability, *curve)

    @staticmethod
    def side_by_side(estimates: Sequence["Estimate"], column: int) -> Floats:
        """Return the `error_parts` of one measure, with a column for each estimate."""
        influence = np.stack([each.influence[:, None, column] for each in estimates], axis=-1)
        instability = np.broadcast_arrays(*(each.instability[..., column] for each in estimates))
        return np.concatenate([influence, np.stack(instability, axis=-1)], axis=1)

    def error_parts(self) -> Floats:
        """Return the influence and the instability together, of shape (n_units, n_parts, n_measures)."""
        return np.concatenate([self.influence[:, None], self.instability], axis=1)

    def precisions(self) -> Precision:
        """Return the precision of every measure."""
        return Precision.of_parts(self.error_parts())

    def emptied(self) -> Self:
        """Return an estimate of the same shape that says nothing."""
        shapes = {field.name: getattr(self, field.name).shape for field in fields(self)}
        return replace(self, **{name: np.broadcast_to(np.nan, shape) for name, shape in shapes.items()})

    def precision(self, column: int, minus: Self | None = None) -> Precision:
        """Return the precision of one measure, or of its difference from another regime's."""
        influence, instability = self.influence[:, column], self.instability[..., column]
        if minus is not None:
            influence = influence - minus.influence[:, column]
            instability = instability - minus.instability[..., column]
        return Precision.of((influence**2 + (instability**2).sum(axis=1))[:, None])


def difference(one: Estimate, other: Estimate, column: int) -> tuple[float, float, float]:
    """Return the difference of two values, its standard error and its degrees of freedom."""
    gap, ((error,), (freedom,)) = one.values[column] - other.values[column], one.precision(column, other)
    if max(abs(gap), error) < ROUNDING * np.linalg.norm(one.influence[:, column]):
        return 0.0, 0.0, freedom
    return gap, max(error, _steadied(error, one, other, column)), freedom


def _steadied(error: float, one: Estimate, other: Estimate, column: int) -> float:
    """Draw the error of a difference that rests on few patients towards that of so many ordinary ones.

    If two regimes treat a share m / n of patients differently, that is about m / n of their two variances.
    """
    own, others = one.scores[:, column], other.scores[:, column]
    n_differing = np.count_nonzero(np.abs(own - others) > ALIKE * own.std())
    variances = np.sum(one.influence[:, column] ** 2) + np.sum(other.influence[:, column] ** 2)
    ordinary, trust = variances * n_differing / len(own), min(n_differing / ENOUGH_DIFFERING, 1)
    return float(np.sqrt(trust * error**2 + (1 - trust) * ordinary))
