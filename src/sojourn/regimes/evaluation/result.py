"""The result of an evaluation: its tables, and its verdict in a sentence."""

from collections import Counter
from dataclasses import dataclass
from math import floor, log10

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Floats, Ints
from sojourn.errors import require_choice
from sojourn.regimes.evaluation.overlap import Overlap
from sojourn.survival.criteria import Criterion
from sojourn.survival.kaplan_meier import normal_quantile

LEARNED, OBSERVED, BEST_FIXED = "learned", "observed", "best fixed"


def decimals(error: float, exact: int = 0) -> int:
    """Return how many decimals show two digits of a standard error, or `exact` if there is no error."""
    return max(1 - floor(log10(error)), 0) if error > 1e-12 else exact


@dataclass(frozen=True)
class Estimate:
    """One regime's value.

    Attributes
    ----------
    scores : ndarray of shape (n_patients, n_measures)
        Their mean is the estimate, and their spread its sampling error.
    instability : ndarray of shape (n_patients, n_folds or 1, n_measures)
        How each score moves between the fold regimes, scaled so that its squares add to the variance.
    curve, curve_error : ndarray of shape (n_times,)
    """

    scores: Floats
    instability: Floats
    curve: Floats
    curve_error: Floats


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What regimes are worth, next to observed practice and the fixed regimes.

    Attributes
    ----------
    criterion : RestrictedMean, SurvivalAt or None
        None for rewards.
    better : {"longer", "shorter"}
    estimator : {"doubly-robust", "weighted"}
    level : float
    seed : int
        Repeats the evaluation as `random_state`.
    evaluated : dict
        For each regime that was asked about, whether it can give patients different arms.
    fixed : dict
        For each fixed regime's row, its arms in words.
    best_fixed : tuple of str
        The fixed regime chosen outside each fold, in words.
    measures : tuple of str
        "restricted mean" and "survival" (at the criterion's time, or else at the horizon), or "reward".
    times : ndarray
        Of the curves.
    estimates : dict of Estimate
        By regime, in the order of the tables.
    folds : ndarray of shape (n_patients,)
        For an experiment's log, this, `weights` and `choices` cover only those scored, in order of entry.
    weights : ndarray of shape (n_patients,)
        How much each patient counts: 1, except in an experiment's log.
    choices : dict
        For each evaluated regime, the code of the arm that it gives to each entrant of each stage, when
        learned without that patient.
    overlaps : dict of Overlap
        For each evaluated regime.
    notes : tuple of str
        Which fixed regimes have no row and why, and who was scored in an experiment's log.
    """

    criterion: Criterion | None
    better: Better
    estimator: str
    level: float
    seed: int
    evaluated: dict[str, bool]
    fixed: dict[str, str]
    best_fixed: tuple[str, ...]
    measures: tuple[str, ...]
    times: Floats
    estimates: dict[str, Estimate]
    folds: Ints
    weights: Floats
    choices: dict[str, tuple[Ints, ...]]
    overlaps: dict[str, Overlap]
    notes: tuple[str, ...]

    @property
    def summary(self) -> pd.DataFrame:
        """A row per regime with the criterion's `estimate`, `se`, `lower` and `upper`."""
        return self.values()

    @property
    def contrasts(self) -> pd.DataFrame:
        """The same columns for the evaluated regime (the first, if several) minus each other row."""
        return self.contrasts_of()

    @property
    def verdict(self) -> str:
        """Whether the evaluated regime beats the best fixed one, in plain words."""
        return self.verdict_on(self._first)

    @property
    def overlap(self) -> Overlap:
        """How well the data cover the evaluated regime."""
        return self.overlaps[self._first]

    @property
    def advice(self) -> tuple[str, ...]:
        """What weakens the estimate for the evaluated regime, and what to do about it; empty if nothing."""
        return self.overlap.advice

    @property
    def curves(self) -> pd.DataFrame:
        """Survival curves with pointwise bands, indexed by `regime` and `time`; none for rewards.

        They are held between 0 and 1 and made monotone, which the estimates in the tables are not.
        """
        raw, errors = np.array(
            [(each.curve, each.curve_error) for each in self.estimates.values()]
        ).transpose(1, 0, 2)
        falling = (
            np.minimum.accumulate(raw, axis=1) + np.maximum.accumulate(raw[:, ::-1], axis=1)[:, ::-1]
        ) / 2
        index = pd.MultiIndex.from_product([list(self.estimates), self.times], names=["regime", "time"])
        return self._table(falling.clip(0, 1).ravel(), errors.ravel(), index, "survival").clip(0, 1)

    def values(self, measure: str | None = None) -> pd.DataFrame:
        """Return `summary` for one of `measures`; by default the criterion's."""
        return self._differences(None, list(self.estimates), measure)

    def contrasts_of(self, regime: str | None = None, measure: str | None = None) -> pd.DataFrame:
        """Return one regime minus each other row, for one of `measures`; by default as in `contrasts`."""
        regime = self._first if regime is None else regime
        require_choice("regime", regime, self.estimates)
        return self._differences(regime, [name for name in self.estimates if name != regime], measure)

    def to_frame(self) -> pd.DataFrame:
        """Return every value and every contrast of the evaluated regimes, on each measure, in one table.

        A contrast is `regime` minus the regime in `minus`, which is empty for a value.
        """
        parts = []
        for measure in self.measures:
            tables = [self.values(measure).reset_index().assign(minus=None)]
            for name in self.evaluated:
                tables.append(self.contrasts_of(name, measure).reset_index(names="minus").assign(regime=name))
            parts += [table.assign(measure=self.describe(measure), better=self.better) for table in tables]
        columns = ["measure", "better", "regime", "minus", "estimate", "se", "lower", "upper"]
        return pd.concat(parts, ignore_index=True)[columns]

    def describe(self, measure: str | None = None) -> str:
        """Name a measure with its time, such as "restricted mean to 10"."""
        measure = self._measure(measure)
        return "mean total reward" if self.criterion is None else str(self.criterion.measures[measure])

    def verdict_on(self, regime: str) -> str:
        """Say whether one of the evaluated regimes beats the best fixed one.

        It must beat both the fixed regime chosen inside the folds and every fixed regime that has a row.
        """
        require_choice("regime", regime, self.evaluated)
        sign, contrasts = 1 if self.better == "longer" else -1, self.contrasts_of(regime)
        usual = Counter(self.best_fixed).most_common(1)[0][0]
        has_row, rivals = usual in self.fixed.values(), contrasts.loc[[*self.fixed, BEST_FIXED]]
        if not self.evaluated[regime]:  # a fixed regime is no rival to itself, under either name
            others = rivals.drop([BEST_FIXED] * has_row).query("se > 0")
            rivals = others if len(others) else rivals
        gains = sign * rivals["estimate"]
        least = gains - normal_quantile(self.level) * rivals["se"]
        # Speak of the strongest named rival, unless the evidence turns on another.
        rival = str(gains.drop(BEST_FIXED, errors="ignore").idxmin()) if has_row else BEST_FIXED
        if rival not in least or least[rival] > 0 >= least.min():
            rival = str(least.idxmin())
        arms, subject = (
            self.fixed.get(rival, usual),
            "personalising" if self.evaluated[regime] else "this regime",
        )
        if least.min() > 0:
            claim = f"{subject.capitalize()} beats giving everyone {arms}"
        elif 2 * gains[rival] - least[rival] < 0:
            claim = f"There is no evidence that {subject} beats giving everyone {arms}, and it looks worse"
        else:
            claim = f"There is no evidence that {subject} beats giving everyone {arms}"
        estimate, error, lower, upper = contrasts.loc[rival].to_numpy()
        digits = decimals(error)
        direction = self.better if self.criterion else {"longer": "more", "shorter": "less"}[self.better]
        caution = (
            " The data cover this regime thinly: see the advice." if self.overlaps[regime].advice else ""
        )
        return (
            f"{claim}: the difference in {self.describe()} is {estimate:+.{digits}f} ({100 * self.level:g}% "
            f"interval {lower:+.{digits}f} to {upper:+.{digits}f}; {direction} is better).{caution}"
        )

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.4g}".format)
        return "\n".join([self.verdict, table, *self.notes, *self.advice])

    @property
    def _first(self) -> str:
        return next(iter(self.evaluated))

    def _measure(self, measure: str | None) -> str:
        if measure is None:
            return self.measures[0] if self.criterion is None else self.criterion.measure
        require_choice("measure", measure, self.measures)
        return measure

    def _differences(self, regime: str | None, names: list[str], measure: str | None) -> pd.DataFrame:
        column, rows = self.measures.index(self._measure(measure)), []
        for name in names:
            scores, instability = (
                self.estimates[name].scores[:, column],
                self.estimates[name].instability[..., column],
            )
            if regime is not None:
                scores = self.estimates[regime].scores[:, column] - scores
                instability = self.estimates[regime].instability[..., column] - instability
            rows.append(
                (scores.mean(), np.sqrt(scores.var() * len(scores) + np.sum(instability**2)) / len(scores))
            )
        estimates, errors = np.array(rows).T
        return self._table(estimates, errors, pd.Index(names, name="regime"), self.describe(measure))

    def _table(self, estimates: Floats, errors: Floats, index: pd.Index, measure: str) -> pd.DataFrame:
        margin = normal_quantile(self.level) * errors
        columns = {
            "estimate": estimates,
            "se": errors,
            "lower": estimates - margin,
            "upper": estimates + margin,
        }
        frame = pd.DataFrame(columns, index)
        frame.attrs.update(better=self.better, measure=measure, level=self.level)
        return frame
