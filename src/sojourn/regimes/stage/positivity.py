"""Where the data say nothing of an arm: patients of a kind who hardly ever received it, or were not followed.

A model still gives such an arm a value, by extrapolation. Nothing in the data could show that to be wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.data.questions import MISSING, NO_OR_YES, Question, roundest, says_yes_or_no
from sojourn.data.stages import StageSchema
from sojourn.regimes.choice import known_or_open
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.stage.sampling import Sampling
from sojourn.regimes.stage.summaries import without_summaries
from sojourn.regimes.support import FEW
from sojourn.survival.forest.bins import Bins
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.tables.labels import arm_in_words

#: An arm is rare if fewer than a handful had it, or fewer than `FEW` and under the first share of the
#: commonest. In a small study every arm has few, so it must always have under the second.
SMALL_SHARE, SHARE_OF_COMMONEST = 1 / 20, 1 / 3
#: A subgroup lacks an arm if fewer than this received it, and at most this share.
HANDFUL, RARE = 5, 0.01
#: The chance of finding such a subgroup in a randomised trial is below this.
FALSE_ALARM = 0.005
#: Where an arm grows steadily rarer, the last few patients lack it by chance. So a subgroup smaller than this
#: must border on as many patients of whom at least `FEW` received it.
PLAINLY_LACKING = 100
#: An arm's follow-up is too short if this share of its endings, and this number, are expected after it.
MOST_UNSEEN, FEW_UNSEEN = 0.1, 3
MOST_CONDITIONS, MOST_SUBGROUPS = 3, 12


@dataclass(frozen=True)
class Gap:
    """A subgroup in which an arm was not received, or not followed.

    Attributes
    ----------
    arm : int
    conditions : tuple of Question
        All hold in the subgroup. Without any, it is everybody.
    n_patients, n_received : int
        Those in the subgroup to whom the arm was open, and those of them who received it.
    unfollowed : bool
        Whether enough received it, but were censored too soon.
    closed : bool
        Whether `open_arms` explains it. The counts are then of the whole subgroup, and only a new patient to
        whom the arm is open is affected.
    """

    arm: int
    conditions: tuple[Question, ...]
    n_patients: int
    n_received: int
    unfollowed: bool = False
    closed: bool = False

    def covers(self, features: Features) -> Bools:
        """Mark the rows that belong to the subgroup."""
        return _meeting(self.conditions, features)

    def words(self, schema: StageSchema, columns: tuple[Covariate, ...]) -> str:
        """Say what is lacking, as in "none of the 1,436 patients with nodes <= 0 received arm 1"."""
        subgroup = " and ".join(each.words(columns[each.column]) for each in self.conditions)
        where, arm = f" in whom {subgroup}" if subgroup else "", arm_in_words(schema.arms[self.arm])
        if not self.n_patients:
            return f"nobody received {arm} before the horizon"
        if self.unfollowed:
            return f"the {self.n_received:,} patients{where} who received {arm} were followed too briefly"
        count = f"only {self.n_received:,}" if self.n_received else "none"
        return f"{count} of the {self.n_patients:,} patients{where} received {arm}"


@dataclass(frozen=True)
class Positivity:
    """The gaps in what one stage's data say of its arms."""

    n_arms: int
    gaps: tuple[Gap, ...] = ()

    @classmethod
    def fit(cls, risk_set: RiskSet) -> Self:
        """Search the entrants who came before the horizon."""
        entrants = risk_set.timely()
        stage, n_arms = entrants.stage, entrants.stage.open_arms.shape[1]
        gaps = [gap for arm in range(n_arms) if (gap := _gap_for_everybody(entrants, arm))]
        entrants = replace(entrants, features=without_summaries(entrants.features))
        if not entrants.features.columns or len(entrants) < 2 * FEW:
            return cls(n_arms, tuple(gaps))
        search, followed = _SubgroupSearch(entrants.features, entrants.sampling), _followed(entrants)
        for arm in sorted(set(range(n_arms)) - {gap.arm for gap in gaps}):
            received, eligible = stage.arm == arm, stage.open_arms[:, arm]
            left = followed.copy()
            for conditions in search.subgroups(received, eligible & followed):
                left &= ~_meeting(conditions, entrants.features)
                inside = eligible & _meeting(conditions, entrants.features)
                n_inside, n_received = int(inside.sum()), int(received[inside].sum())
                unfollowed = n_received > max(HANDFUL, RARE * n_inside)
                gaps.append(Gap(arm, conditions, n_inside, n_received, unfollowed))
            for conditions in () if eligible.all() else search.subgroups(received, left):
                inside = _meeting(conditions, entrants.features)
                if not received[inside].any():
                    gaps.append(Gap(arm, conditions, int(inside.sum()), 0, closed=True))
        return cls(n_arms, tuple(gaps))

    def among(self, columns: Ints | None) -> Self:
        """Restate the gaps for the whole history, in which the columns searched had these places."""
        if columns is None:
            return self
        gaps = (
            replace(
                gap,
                conditions=tuple(replace(each, column=int(columns[each.column])) for each in gap.conditions),
            )
            for gap in self.gaps
        )
        return replace(self, gaps=tuple(gaps))

    def supported(self, features: Features) -> Bools:
        """Mark, for each row, the arms that patients like it received and were followed on."""
        supported = np.ones((len(features), self.n_arms), bool)
        for gap in self.gaps:
            supported[:, gap.arm] &= ~gap.covers(features)
        return supported

    def allowed(self, features: Features, open_arms: Bools) -> Bools:
        """Mark the open arms that may be recommended: the supported ones, or all if none is."""
        return known_or_open(self.supported(features) & open_arms, open_arms)


def _meeting(conditions: tuple[Question, ...], features: Features) -> Bools:
    meets, rows = np.ones(len(features), bool), np.arange(len(features))
    for condition in conditions:
        meets &= condition.holds(features, rows)
    return meets


def _followed(entrants: RiskSet) -> Bools:
    """Mark those who were not censored before half of the endings that were seen."""
    ended = entrants.length[~entrants.censored]
    return ~entrants.censored | (entrants.length >= (np.median(ended) if len(ended) else 0))


def _gap_for_everybody(entrants: RiskSet, arm: int) -> Gap | None:
    stage = entrants.stage
    eligible, received = stage.open_arms[:, arm], stage.arm == arm
    counts = np.bincount(stage.arm[eligible], minlength=arm + 1)
    n_eligible, n_received = int(eligible.sum()), int(counts[arm])
    enough = np.clip(SMALL_SHARE * counts.max(), HANDFUL, FEW)
    if n_received < min(enough, SHARE_OF_COMMONEST * counts.max()) or not n_received:
        return Gap(arm, (), n_eligible, n_received)
    if _share_unseen(entrants, received, eligible & ~received) > max(MOST_UNSEEN, FEW_UNSEEN / n_received):
        return Gap(arm, (), n_eligible, n_received, unfollowed=True)
    return None


def _share_unseen(entrants: RiskSet, received: Bools, others: Bools) -> float:
    """Return the share of an arm's patients whose stage would end, as others' do, after its follow-up."""
    length, ended = entrants.length, ~entrants.censored & (entrants.length < entrants.left)
    if not (entrants.censored[received].any() and others.any()):
        return 0.0
    own_end, others_end = (_end_of_follow_up(entrants, rows) for rows in (received, others))
    if np.count_nonzero(others & ended & (own_end < length) & (length <= others_end)) < HANDFUL:
        return 0.0
    own, rest = (fit_kaplan_meier(length[rows], ended[rows]) for rows in (received, others))
    return float(own.at(own_end) * (1 - rest.at(others_end) / rest.at(own_end)))


def _end_of_follow_up(entrants: RiskSet, rows: Bools) -> float:
    """Return when censoring alone would leave only a handful of the rows, or of few rows a quarter."""
    uncensored = fit_kaplan_meier(entrants.length[rows], entrants.censored[rows])
    gone = uncensored.times[uncensored.survival < min(HANDFUL / rows.sum(), 1 / 4)]
    return float(gone[0] if len(gone) else entrants.length.max())


class _Sides(NamedTuple):
    """Every question's patients, those of them who received the arm, and how far beyond chance that is.

    Each has the shape (3, n_columns, n_bins): at most a bin, above it, and exactly it.
    """

    patients: Ints
    received: Ints
    evidence: Floats


class _SubgroupSearch:
    """Looks for subgroups that lack an arm, within the branches of a tree that predicts who received it."""

    def __init__(self, features: Features, sampling: Sampling) -> None:
        self.features, self.sampling, bins = features, sampling, Bins.fit(features)
        self.codes, self.is_number = bins.codes(features.values), bins.n_levels == 0
        self.n_bins = int(self.codes.max()) + 1
        self.x_log_x = scipy.special.xlogy(*[np.arange(len(features) + 1)] * 2)
        # Bonferroni's bound over all questions, on the scale of a log likelihood ratio.
        self.least_evidence = np.log(
            2 * self.codes.max(axis=1, keepdims=True).clip(1) * float(len(self.codes)) / FALSE_ALARM
        )

    def subgroups(self, received: Bools, among: Bools) -> Iterator[tuple[Question, ...]]:
        """Yield the conditions of each subgroup, the plainest first."""
        for _ in range(MOST_SUBGROUPS):
            conditions = self._first(received, np.flatnonzero(among), MOST_CONDITIONS)
            if conditions is None:
                return
            yield conditions
            among = among & ~_meeting(conditions, self.features)

    def _first(self, received: Bools, rows: Ints, depth: int) -> tuple[Question, ...] | None:
        if not 0 < received[rows].sum() < len(rows):
            return None
        sides = self._sides(received, rows)
        if sides.evidence.max() <= 0:
            return None
        lacking = (sides.received < HANDFUL) & (sides.received <= RARE * sides.patients)
        lacking &= sides.received < sides.patients * received[rows].mean()
        if (sides.evidence * lacking).max() > 0:
            question = self._question(sides.evidence * lacking, rows)
            if self._is_plain(question, received, rows):
                return (question,)
        if depth == 1:
            return None
        split = self._question(sides.evidence, rows)
        for question in (split, self._opposite(split, rows)):
            inner = self._first(received, rows[question.holds(self.features, rows)], depth - 1)
            if inner is not None:
                implied = any(each.column == question.column and each.kind == question.kind for each in inner)
                return inner if implied else (question, *inner)
        return None

    def _is_plain(self, question: Question, received: Bools, rows: Ints) -> bool:
        """Return whether a subgroup is more than the tail of a steady decline."""
        inside = question.holds(self.features, rows)
        if (
            question.kind not in ("at most", "above")
            or question.is_yes_or_no
            or inside.sum() >= PLAINLY_LACKING
        ):
            return True
        others = rows[~inside]
        nearest_first = np.argsort(np.abs(self.features.values[others, question.column] - question.cut))
        return bool(received[others[nearest_first[: inside.sum()]]].sum() >= FEW)

    def _sides(self, received: Bools, rows: Ints) -> _Sides:
        outcome = self.n_bins * received[rows]
        table = np.array(
            [np.bincount(codes[rows] + outcome, minlength=2 * self.n_bins) for codes in self.codes]
        )
        exactly = table.reshape(-1, 2, self.n_bins).transpose(1, 0, 2)
        is_ordered = self.is_number[:, None] & (np.arange(self.n_bins) > 0)
        at_most = np.cumsum(exactly * is_ordered, axis=2)
        without, given = np.stack([at_most, at_most[..., -1:] - at_most, exactly * ~is_ordered], axis=1)
        n_given = received[rows].sum()
        n_without = len(rows) - n_given
        evidence = (
            self._log_likelihood(given, without)
            + self._log_likelihood(n_given - given, n_without - without)
            - self._log_likelihood(n_given, n_without)
        )
        # Patients of one cluster may have been given their arm together, and then count as one.
        surprise = received[rows] - n_given / len(rows)
        together = np.sum(self.sampling[rows].by_unit(surprise) ** 2) / (surprise @ surprise)
        return _Sides(given + without, given, evidence / max(together, 1) - self.least_evidence)

    def _log_likelihood(self, successes: Ints, failures: Ints) -> Floats:
        """Return the binomial log likelihood at its maximum."""
        return np.asarray(
            self.x_log_x[successes] + self.x_log_x[failures] - self.x_log_x[successes + failures]
        )

    def _question(self, merit: Floats, rows: Ints) -> Question:
        side, column, code = (int(each) for each in np.unravel_index(merit.argmax(), merit.shape))
        if side == 2:
            return Question(column, "among", codes=(code - 1,))
        values, codes = self.features.values[rows, column], self.codes[column, rows]
        below, above = values[(codes > 0) & (codes <= code)], values[codes > code]
        if not len(below) or not len(above):
            return Question(column, "known")
        cut = roundest(float(below.max()), float(above.min()))
        return Question(
            column,
            "above" if side else "at most",
            cut,
            NO_OR_YES * says_yes_or_no(self.features.values[:, column]),
        )

    def _opposite(self, question: Question, rows: Ints) -> Question:
        if question.kind == "known":
            return Question(question.column, "among", codes=(MISSING,))
        if question.kind != "among":
            return Question(
                question.column,
                "above" if question.kind == "at most" else "at most",
                question.cut,
                question.codes,
            )
        if self.is_number[question.column]:
            return Question(question.column, "known")
        present = np.unique(self.codes[question.column, rows]).astype(np.int64) - 1
        return Question(question.column, "among", codes=tuple(np.setdiff1d(present, question.codes).tolist()))
