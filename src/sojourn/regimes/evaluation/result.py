"""The result of an evaluation: its tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Floats, Ints
from sojourn.errors import require_choice
from sojourn.regimes.evaluation.estimates import Estimate, Precision
from sojourn.regimes.evaluation.few_events import allow_for_few_events
from sojourn.regimes.evaluation.overlap import Overlap
from sojourn.regimes.evaluation.verdict import BEST_FIXED, decimals, verdict
from sojourn.regimes.value.measures import Measure
from sojourn.survival.criteria import Criterion

__all__ = ["BEST_FIXED", "LEARNED", "OBSERVED", "Evaluation", "decimals"]

LEARNED, OBSERVED = "learned", "observed"
#: A value this near an end of its range, as a share of the range, is at it.
AT_END = 1e-6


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
    same_for_all : dict
        For each evaluated regime that turned out to be a fixed one, its arms in words: several, the commonest
        first, if the folds learned different ones.
    unsupported : dict
        For each row that is empty because the data cannot show its value, the reason.
    scales : tuple of Measure
        The words, range and direction of each of `measures`.
    times : ndarray
        Of the curves.
    estimates : dict of Estimate
        By regime, in the order of the tables.
    folds : ndarray of shape (n_patients,)
        For an experiment's log, this, `weights` and `choices` cover only those scored, in order of entry.
    weights : ndarray of shape (n_patients,)
        How much each patient counts: 1, except with sampling weights, delayed entry or an experiment's log.
    choices : dict
        For each evaluated regime, the code of the arm that it gives to each entrant of each stage, when
        learned without that patient.
    overlaps : dict of Overlap
        For each row.
    restraints : dict
        For each evaluated regime that gives up value on purpose, the settings that make it.
    notes : tuple of str
        Which rows are missing, empty or thinly covered and why, and who was scored in an experiment's log.
    """

    criterion: Criterion | None
    better: Better
    estimator: str
    level: float
    seed: int
    evaluated: dict[str, bool]
    fixed: dict[str, str]
    best_fixed: tuple[str, ...]
    same_for_all: dict[str, tuple[str, ...]]
    unsupported: dict[str, str]
    scales: tuple[Measure, ...]
    times: Floats
    estimates: dict[str, Estimate]
    folds: Ints
    weights: Floats
    choices: dict[str, tuple[Ints, ...]]
    overlaps: dict[str, Overlap]
    notes: tuple[str, ...]
    restraints: dict[str, str]

    @property
    def measures(self) -> tuple[str, ...]:
        """What has a table: "restricted mean" and "survival", or "reward".

        Survival is at the criterion's time, or else at the horizon. With competing events each cause has two
        more, such as "time lost to death" and "incidence of death".
        """
        return tuple(scale.name for scale in self.scales)

    @property
    def incidences(self) -> tuple[str, ...]:
        """The measures that are a cause's cumulative incidence; none without competing events."""
        return tuple(scale.name for scale in self.scales if scale.name == f"incidence of {scale.cause}")

    @property
    def causes(self) -> pd.DataFrame:
        """Each cause's incidence and time lost, indexed by `measure` and `regime`; empty if none competes."""
        tables = {scale.name: self.values(scale.name) for scale in self.scales if scale.cause}
        return pd.concat(tables, names=["measure"]) if tables else self.summary.iloc[:0]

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

        They are made monotone, which the estimates in the tables are not. Where a competing event does not
        count, a curve is 1 minus the cumulative incidence of the event.
        """
        raw, errors, freedom = np.array(
            [(each.curve, each.curve_error, each.curve_freedom) for each in self.estimates.values()]
        ).transpose(1, 0, 2)
        falling = (
            np.minimum.accumulate(raw, axis=1) + np.maximum.accumulate(raw[:, ::-1], axis=1)[:, ::-1]
        ) / 2
        index = pd.MultiIndex.from_product([list(self.estimates), self.times], names=["regime", "time"])
        precision, scale = Precision(errors.ravel(), freedom.ravel()), Measure("", "survival", 1, self.better)
        return self._table(falling.clip(0, 1).ravel(), precision, index, scale, 0)

    def values(self, measure: str | None = None) -> pd.DataFrame:
        """Return `summary` for one of `measures`; by default the criterion's."""
        column = self._column(measure)
        scale, rows = self.scales[column], []
        for name, estimate in self.estimates.items():
            value, ((error,), (freedom,)) = estimate.values[column], estimate.precision(column)
            if min(value, scale.ceiling - value) < AT_END * scale.ceiling < np.inf:
                # Where no follower had the event, or all had, the next one would have moved it this far.
                size = self.overlaps[name].times["effective_size"].iloc[-1]
                error = max(error, scale.ceiling / max(size, 2))
            rows.append((value, error, freedom))
        values, *precision = np.array(rows).T
        index = pd.Index(list(self.estimates), name="regime")
        return self._table(values, Precision(*precision), index, scale, 0)

    def contrasts_of(self, regime: str | None = None, measure: str | None = None) -> pd.DataFrame:
        """Return one regime minus each other row, for one of `measures`; by default as in `contrasts`."""
        regime = self._first if regime is None else regime
        require_choice("regime", regime, self.estimates)
        column, own = self._column(measure), self.estimates[regime]
        others = {name: each for name, each in self.estimates.items() if name != regime}
        differences = np.array([own.values[column] - each.values[column] for each in others.values()])
        precision = Precision(*np.hstack([own.precision(column, each) for each in others.values()]))
        scale = self.scales[column]
        table = self._table(
            differences, precision, pd.Index(list(others), name="regime"), scale, -scale.ceiling
        )
        errors = np.array([each.precision(column).errors[0] for each in self.estimates.values()])
        rows = self.values(measure).assign(se=errors)
        return allow_for_few_events(table, rows.loc[regime], rows.loc[list(others)], scale.ceiling)

    def to_frame(self) -> pd.DataFrame:
        """Return every value and every contrast of the evaluated regimes, on each measure, in one table.

        A contrast is `regime` minus the regime in `minus`, which is empty for a value.
        """
        parts = []
        for measure, words, _, better, _ in self.scales:
            tables = [self.values(measure).reset_index().assign(minus=None)]
            for name in self.evaluated:
                tables.append(self.contrasts_of(name, measure).reset_index(names="minus").assign(regime=name))
            parts += [table.assign(measure=words, better=better) for table in tables]
        columns = ["measure", "better", "regime", "minus", "estimate", "se", "lower", "upper"]
        return pd.concat(parts, ignore_index=True)[columns]

    def describe(self, measure: str | None = None) -> str:
        """Name a measure with its time, such as "restricted mean to 10"."""
        return self.scales[self._column(measure)].words

    def verdict_on(self, regime: str) -> str:
        """Say whether one of the evaluated regimes beats the best fixed one.

        It must beat both the fixed regime chosen inside the folds and every fixed regime that has a row.
        """
        require_choice("regime", regime, self.evaluated)
        return verdict(self, regime)

    def __repr__(self) -> str:
        tables = [table for table in (self.summary, self.causes) if len(table)]
        printed = [table.to_string(float_format="{:.4g}".format, na_rep="") for table in tables]
        return "\n".join([self.verdict, *printed, *self.notes, *self.advice])

    @property
    def _first(self) -> str:
        return next(iter(self.evaluated))

    def _column(self, measure: str | None) -> int:
        if measure is None:
            return 0 if self.criterion is None else self.measures.index(self.criterion.measure)
        require_choice("measure", measure, self.measures)
        return self.measures.index(measure)

    def _table(
        self, estimates: Floats, precision: Precision, index: pd.Index, scale: Measure, least: float
    ) -> pd.DataFrame:
        lower, upper = precision.limits(estimates, self.level, least, scale.ceiling)
        frame = pd.DataFrame(
            {"estimate": estimates, "se": precision.errors, "lower": lower, "upper": upper}, index
        )
        frame.attrs.update(better=scale.better, measure=scale.words, level=self.level)
        return frame
