"""The result of an evaluation: its tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Floats, Ints, Label
from sojourn.errors import InputError, require_choice
from sojourn.regimes.evaluation.decisions.budget import budget_curve
from sojourn.regimes.evaluation.decisions.embedded import JointComparison, compare_together
from sojourn.regimes.evaluation.decisions.first_decision import FirstDecision
from sojourn.regimes.evaluation.decisions.ranking import Ranking, rank
from sojourn.regimes.evaluation.decisions.ranks import Target
from sojourn.regimes.evaluation.decisions.subgroups import Subgroups, subgroup_gains
from sojourn.regimes.evaluation.estimates import Estimate, Precision, difference
from sojourn.regimes.evaluation.few_events import allow_for_few_events
from sojourn.regimes.evaluation.overlap import Overlap
from sojourn.regimes.evaluation.verdict import BEST_FIXED, decimals, verdict
from sojourn.regimes.value.measures import Measure
from sojourn.survival.criteria import Criterion
from sojourn.tables.labels import several

__all__ = ["BEST_FIXED", "LEARNED", "OBSERVED", "Evaluation", "decimals"]

LEARNED, OBSERVED = "learned", "observed"
#: A value this near an end of its range, as a share of the range, is at it.
AT_END = 1e-6
#: More regimes than this have too many pairs to compare together.
MOST_TOGETHER = 64


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The estimated value of each regime, beside those of observed practice and the fixed regimes.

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
    same_where_supported : dict
        For each evaluated regime that is a fixed one except where the data lack its arm, those arms in words.
    unsupported : dict
        For each row that is empty because the data cannot show its value, the reason.
    scales : tuple of Measure
        The words, range and direction of each of `measures`.
    times : ndarray
        The times at which `curves` are estimated.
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
    repeats : int
        If more than 1, `folds`, `choices` and `overlaps` are those of the first.
    first_decisions : dict
        For each evaluated regime, what `scores`, `ranking`, `subgroups` and `budget` are computed from.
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
    same_where_supported: dict[str, str]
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
    repeats: int
    first_decisions: dict[str, FirstDecision]

    @property
    def measures(self) -> tuple[str, ...]:
        """The outcome measures that are estimated: "restricted mean" and "survival", or "reward".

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
        return precision.table(falling.ravel(), index, scale, self.level)

    def values(self, measure: str | None = None) -> pd.DataFrame:
        """Return `summary` for one of `measures`; by default the criterion's."""
        column = self._column(measure)
        values = np.array([estimate.values[column] for estimate in self.estimates.values()])
        index = pd.Index(list(self.estimates), name="regime")
        return self._precision(list(self.estimates), column).table(
            values, index, self.scales[column], self.level
        )

    def contrasts_of(self, regime: str | None = None, measure: str | None = None) -> pd.DataFrame:
        """Return one regime minus each other row, for one of `measures`; by default as in `contrasts`."""
        regime = self._first if regime is None else regime
        require_choice("regime", regime, self.estimates)
        column, own = self._column(measure), self.estimates[regime]
        others = {name: each for name, each in self.estimates.items() if name != regime}
        gaps, *precision = np.array([difference(own, each, column) for each in others.values()]).T
        index, scale = pd.Index(list(others), name="regime"), self.scales[column]
        table = Precision(*precision).table(gaps, index, scale, self.level, signed=True)
        errors = np.array([each.precision(column).errors[0] for each in self.estimates.values()])
        rows = self.values(measure).assign(se=errors)
        return allow_for_few_events(table, rows.loc[regime], rows.loc[list(others)], scale.ceiling)

    @property
    def scores(self) -> pd.DataFrame:
        """Each patient's doubly robust score under each first arm. See `scores_of`."""
        return self.scores_of()

    @cached_property
    def ranking(self) -> Ranking:
        """Whether those predicted to gain most really gain more. See `ranking_of`."""
        return self.ranking_of()

    @cached_property
    def embedded(self) -> JointComparison:
        """The fixed regimes with simultaneous intervals, and one test that they differ. See `embedded_of`."""
        return self.embedded_of()

    def scores_of(self, regime: str | None = None, measure: str | None = None) -> pd.DataFrame:
        """Return each patient's score under each first arm, with the regime followed afterwards.

        A score is noisy and may lie outside the measure's range. Its mean, by `weights`, over any patients
        chosen by their first covariates estimates their value under that arm.

        Parameters
        ----------
        regime : str, optional
            One of those evaluated; by default the first.
        measure : str, optional
            One of `measures`; by default the criterion's.

        Returns
        -------
        pandas.DataFrame
            By `id`, with a column for each arm, which is empty where the arm is closed or unsupported.
        """
        return self._first_decision(regime).scores(self._column(measure))

    def ranking_of(
        self,
        regime: str | None = None,
        *,
        arm: Label | None = None,
        versus: Label | None = None,
        target: Target = "autoc",
        groups: int = 4,
    ) -> Ranking:
        """Test whether those whom a regime expects to gain most from a first arm really gain more.

        Parameters
        ----------
        regime : str, optional
            One of those evaluated; by default the first. It ranks, and is followed after the first decision.
        arm : label, optional
            By default each other arm is tried. The clearest is returned, with its p-value multiplied by
            their number.
        versus : label, optional
            By default an arm with a name such as "control" or "placebo", or else the first.
        target : {"autoc", "qini"}, default "autoc"
            AUTOC stresses the few who are ranked first. Qini suits gains that vary gradually.
        groups : int, default 4
            The number of equal groups in which predicted and observed gains are compared.

        Returns
        -------
        Ranking
        """
        return rank(self._first_decision(regime), arm, versus, self._column(None), self.level, target, groups)

    def subgroups(
        self,
        by: Subgroups,
        regime: str | None = None,
        *,
        arm: Label | None = None,
        versus: Label | None = None,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """Estimate the gain from each first arm in subgroups. A positive gain is always a benefit.

        Parameters
        ----------
        by : str, list or dict
            Covariates of the first decision. A number with many values is cut at its median. A dict gives
            each name its cut points, None, or a function as `Rule` takes it that returns each patient's
            subgroup: ``{"age": [50, 65], "sex": None, "frail": lambda history: history["score"] > 3}``.
        regime, arm, versus : optional
            As in `ranking_of`, except that every arm has rows by default.
        measure : str, optional
            One of `measures`; by default the criterion's.

        Returns
        -------
        pandas.DataFrame
            `arm`, `versus`, `by`, `subgroup`, the `patients` in it who could have had either arm, `estimate`,
            `se`, `lower` and `upper`, and the `p_value` for equal gains in the subgroups of that `by`. A
            subgroup in which too few received an arm has no estimate.
        """
        return subgroup_gains(
            self._first_decision(regime), by, arm, versus, self._column(measure), self.level
        )

    def budget(
        self, arm: Label | None = None, regime: str | None = None, *, measure: str | None = None
    ) -> pd.DataFrame:
        """Estimate the value of a regime for one decision, if only a share of patients may get an arm.

        Parameters
        ----------
        arm : label, optional
            The scarce arm. Of two arms, by default the one whose gain `ranking` describes.
        regime, measure : str, optional
            As in `scores_of`.

        Returns
        -------
        pandas.DataFrame
            By `budget`, from 0 to 1: the share `treated`, the value's `estimate`, `se`, `lower` and `upper`,
            and the benefit over the least budget as `gain`, `gain_se`, `gain_lower` and `gain_upper`. Limits
            are pointwise. A row is empty if those who can have no other arm need more than its budget.
        """
        first = self._first_decision(regime)
        self._require_values([regime or self._first])
        return budget_curve(first, arm, self._column(measure), self.level)

    def embedded_of(
        self, regimes: Sequence[str] | None = None, measure: str | None = None
    ) -> JointComparison:
        """Compare regimes all at once, with simultaneous intervals and one test that they differ.

        Parameters
        ----------
        regimes : list of str, optional
            Rows of `summary`; by default the fixed regimes that have a value.
        measure : str, optional
            One of `measures`; by default the criterion's.

        Returns
        -------
        JointComparison
        """
        supported = [name for name in self.fixed if name not in self.unsupported]
        names = supported if regimes is None else list(dict.fromkeys(several(regimes)))
        self._require_values(names)
        if not 2 <= len(names) <= MOST_TOGETHER:
            raise InputError(
                f"From 2 to {MOST_TOGETHER} regimes with a value can be compared together, not {len(names)}. "
                "Name them with regimes, or change most_fixed."
            )
        column, estimates = self._column(measure), {name: self.estimates[name] for name in names}
        return compare_together(
            estimates, self._precision(names, column), column, self.scales[column], self.level
        )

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

    def _precision(self, names: Sequence[str], column: int) -> Precision:
        ceiling, rows = self.scales[column].ceiling, []
        for name in names:
            estimate = self.estimates[name]
            value, ((error,), (freedom,)) = estimate.values[column], estimate.precision(column)
            if min(value, ceiling - value) < AT_END * ceiling < np.inf:
                # Where no follower had the event, or all had, the next one would have moved it this far.
                size = self.overlaps[name].times["effective_size"].iloc[-1]
                error = max(error, ceiling / max(size, 2))
            rows.append((error, freedom))
        return Precision(*np.array(rows).T)

    def _require_values(self, names: Sequence[str]) -> None:
        for name in names:
            require_choice("regime", name, self.estimates)
            if name in self.unsupported:
                raise InputError(f"The data give no value for '{name}': {self.unsupported[name]}.")

    def _first_decision(self, regime: str | None) -> FirstDecision:
        regime = self._first if regime is None else regime
        require_choice("regime", regime, self.evaluated)
        if self.estimator == "weighted":
            raise InputError(
                'Scores by arm, rankings, subgroups and budgets need estimator="doubly-robust" '
                "(--estimator doubly-robust)."
            )
        return self.first_decisions[regime]
