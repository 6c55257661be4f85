"""Whether those whom a regime expects to gain most really gain more.

Under cross-fitting each fold's outcomes help to rank the other folds. If everybody gains alike, the learned
ranking is noise, and the estimate is a sum over pairs of patients in which each pair occurs twice: once as i
teaches and j is scored, and once the other way round. That at most doubles the variance which independent
patients would give, so the variance is doubled.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtr

from sojourn.aliases import Floats, Label
from sojourn.errors import require_choice, require_count
from sojourn.regimes.evaluation.decisions.first_decision import FirstDecision, Split
from sojourn.regimes.evaluation.decisions.ranks import Target, among_top, percentiles, rank_weights
from sojourn.regimes.evaluation.estimates import Estimate, Precision
from sojourn.regimes.evaluation.plans import Preferences
from sojourn.regimes.evaluation.verdict import NO_EVIDENCE, p_in_words, with_limits
from sojourn.tables.labels import arm_in_words

#: The top shares at which the curve is estimated.
SHARES = np.arange(2, 21) / 20
MOST_GROUPS = 20
#: By how much cross-fitting may multiply the variance.
PAIRS_TWICE = 2


@dataclass(frozen=True, repr=False)
class Ranking:
    """Whether the gain from a first arm is greater for those whom the regime ranks first.

    A gain is a benefit in the criterion's unit, whichever direction is better.

    Attributes
    ----------
    arm, versus : label
    target : {"autoc", "qini"}
    estimate, se, lower, upper : float
        The rank-weighted average effect. It is 0 if everybody gains alike, or if the ranking is useless. The
        limits allow for `n_compared`.
    p_value : float
        One-sided, and multiplied by `n_compared`.
    n_compared : int
        The number of arms that were tried against `versus`, of which `arm` gave the least p-value.
    average : pandas.Series
        Everybody's gain: `estimate`, `se`, `lower` and `upper`.
    curve : pandas.DataFrame
        By top `share`, those patients' gain minus everybody's, with pointwise limits.
    groups : pandas.DataFrame
        By `group`, from those expected to gain most: `patients`, the `predicted` gain, and the observed one.
    patients : pandas.DataFrame
        By `id`, for those who could have had either arm: the `predicted` gain, the `priority` (a percentile
        within the fold), the `gain` as scored, and the `weight`. With repeats, their means.
    """

    arm: Label
    versus: Label
    target: Target
    estimate: float
    se: float
    lower: float
    upper: float
    p_value: float
    n_compared: int
    average: pd.Series
    curve: pd.DataFrame
    groups: pd.DataFrame
    patients: pd.DataFrame

    @property
    def n_patients(self) -> int:
        """How many patients were ranked."""
        return len(self.patients)

    @property
    def verdict(self) -> str:
        """The answer in plain words."""
        gain = f"gain more than others from {arm_in_words(self.arm)} over {arm_in_words(self.versus)}"
        if self.se == 0:
            return f"{NO_EVIDENCE} that some patients {gain}: the regime tells none of them apart."
        level, measure = self.curve.attrs["level"], self.curve.attrs["measure"]
        claim = f"Some patients {gain}"
        if self.p_value >= 1 - level:
            claim = f"{NO_EVIDENCE} that some patients {gain}"
        effect = with_limits(self.estimate, self.se, self.lower, self.upper, level)
        tried = f", allowing for the {self.n_compared} arms that were tried" * (self.n_compared > 1)
        return (
            f"{claim} (one-sided {p_in_words(self.p_value)}{tried}). The rank-weighted average effect is "
            f"{effect}, as a benefit in {measure}."
        )

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.groups.to_string(float_format='{:.4g}'.format, na_rep='')}"


def rank(
    first: FirstDecision,
    arm: Label | None,
    versus: Label | None,
    column: int,
    level: float,
    target: Target,
    n_groups: int,
) -> Ranking:
    """Return `Evaluation.ranking_of`."""
    require_choice("target", target, ("autoc", "qini"))
    require_count("groups", n_groups, 2, MOST_GROUPS)
    pairs = first.comparisons(arm, versus)
    rankings = [_Pair(first, pair, column).ranking(level, target, n_groups, len(pairs)) for pair in pairs]
    clearest = min(rankings, key=lambda ranking: ranking.p_value)
    return replace(clearest, p_value=min(clearest.p_value * len(rankings), 1.0))


class _Pair:
    """The ranking of those who could have had either of two arms."""

    def __init__(self, first: FirstDecision, pair: tuple[int, int], column: int) -> None:
        self.first, self.pair, self.column = first, pair, column
        self.rows = first.comparable(pair)
        self.weights = first.sampling.weights[self.rows]

    def ranking(self, level: float, target: Target, n_groups: int, n_compared: int) -> Ranking:
        """Estimate the effect, the curve and the groups."""
        first, scale = self.first, self.first.scales[self.column]
        effect = Estimate.of_repeats([first.mean_of(self._effect(split, target)) for split in first.splits])
        errors, freedom = effect.precision(0)
        precision = Precision(errors * np.sqrt(PAIRS_TWICE if first.is_cross_fitted else 1), freedom)
        unbounded = scale._replace(ceiling=np.inf)
        # The clearest of several arms is shown, so its limits must hold whichever that is.
        joint_level = 1 - (1 - level) / n_compared
        estimate, se, lower, upper = precision.table(
            effect.values, pd.RangeIndex(1), unbounded, joint_level
        ).iloc[0]

        def table(estimate: Estimate, index: pd.Index) -> pd.DataFrame:
            return estimate.precisions().table(estimate.values, index, unbounded, level)

        curve = table(first.mean_as_preferred(self._curve), pd.Index(SHARES, name="share"))
        by_group = first.mean_as_preferred(partial(self._gain_by_group, n_groups=n_groups))
        groups = table(by_group, pd.RangeIndex(1, n_groups + 1, name="group"))
        sizes, predicted = np.mean([self._describe_groups(split, n_groups) for split in first.splits], axis=0)
        groups.insert(0, "predicted", predicted)
        groups.insert(0, "patients", np.diff(sizes.cumsum().round(), prepend=0).astype(np.int64))
        everybody = self.rows[:, None].astype(np.float64)
        average = Estimate.of_repeats(
            [first.mean_of(first.within(everybody, self._gains(split))) for split in first.splits]
        )
        return Ranking(
            arm=first.arms[self.pair[0]],
            versus=first.arms[self.pair[1]],
            target=target,
            estimate=estimate,
            se=se,
            lower=lower,
            upper=upper,
            p_value=float(stdtr(freedom[0], -estimate / se)) if se > 0 else 1.0,
            n_compared=n_compared,
            average=table(average, pd.Index(["average"])).iloc[0],
            curve=curve,
            groups=groups,
            patients=self._patients(),
        )

    def _gains(self, split: Split) -> Floats:
        return self.first.gains(split, self.pair, self.column)

    def _expected(self, preferences: Preferences) -> Floats:
        arm, versus = preferences.values[self.rows][:, self.pair].T
        return np.asarray(arm - versus)

    def _predicted(self, split: Split) -> Floats:
        return self._expected(split.preferred()) * (1 if self.first.predicts_criterion else np.nan)

    def _priorities(self, split: Split, preferences: Preferences) -> Floats:
        """Rank by the expected gain. A regime that gives no values ranks by the arm that it chooses."""
        expected, chosen = self._expected(preferences), preferences.arm[self.rows]
        if np.isnan(expected).all():
            expected = 1.0 * (chosen == self.pair[0]) - (chosen == self.pair[1])
        return percentiles(np.nan_to_num(expected), self.weights, split.blocks[self.rows])

    def _top(self, split: Split, preferences: Preferences, shares: Floats) -> Floats:
        members = np.zeros((len(self.rows), len(shares)))
        members[self.rows] = among_top(self._priorities(split, preferences), self.weights, shares)
        return members

    def _effect(self, split: Split, target: Target) -> Floats:
        gains, terms = self._gains(split)[self.rows], np.zeros(len(self.rows))
        factors = rank_weights(self._priorities(split, split.preferred()), self.weights, target)
        terms[self.rows] = factors * (gains - np.average(gains, weights=self.weights))
        return self.first.within(self.rows[:, None].astype(np.float64), terms)

    def _curve(self, split: Split, preferences: Preferences) -> Floats:
        scores = self.first.within(self._top(split, preferences, SHARES), self._gains(split))
        return scores - scores[:, -1:]

    def _groups(self, split: Split, preferences: Preferences, n_groups: int) -> Floats:
        return np.diff(self._top(split, preferences, np.linspace(0, 1, n_groups + 1)))

    def _gain_by_group(self, split: Split, preferences: Preferences, n_groups: int) -> Floats:
        return self.first.within(self._groups(split, preferences, n_groups), self._gains(split))

    def _describe_groups(self, split: Split, n_groups: int) -> tuple[Floats, Floats]:
        """Return each group's number of patients and mean predicted gain."""
        members = self._groups(split, split.preferred(), n_groups)[self.rows]
        return members.sum(axis=0), (self.weights * self._predicted(split)) @ members / (
            self.weights @ members
        )

    def _patients(self) -> pd.DataFrame:
        columns = [
            (
                self._predicted(split),
                self._priorities(split, split.preferred()),
                self._gains(split)[self.rows],
            )
            for split in self.first.splits
        ]
        ids = pd.Index(self.first.data.ids[self.rows], name="id")
        frame = pd.DataFrame(np.mean(columns, axis=0).T, ids, ["predicted", "priority", "gain"])
        return frame.assign(weight=self.weights)
