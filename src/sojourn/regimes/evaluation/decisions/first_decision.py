"""Each patient's score under each first arm, beside what every fold's regime expects of those arms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some
from sojourn.regimes.evaluation.estimates import Estimate, instability_scale
from sojourn.regimes.evaluation.plans import Preferences
from sojourn.regimes.stage.late_entry import LateEntry
from sojourn.regimes.stage.risk_set import late_entry_of
from sojourn.regimes.stage.sampling import Sampling
from sojourn.regimes.value.estimable import LEAST_CLUSTERS, LEAST_FOLLOWERS
from sojourn.regimes.value.measures import Measure
from sojourn.tables.labels import arm_in_words, find_label, folded

#: Gains are measured against an arm with one of these names, unless the user names another.
CONTROL_NAMES = (
    "control",
    "placebo",
    "standard",
    "standard care",
    "usual care",
    "observation",
    "obs",
    "untreated",
    "none",
    "no",
)


@dataclass(frozen=True)
class Split:
    """One division of the patients into folds.

    Attributes
    ----------
    scores : ndarray of shape (n_patients, n_arms, n_measures)
    blocks : ndarray of shape (n_patients,)
        Patients in one block were judged by the same fitted regime, so only they can be ranked together.
    preferences : tuple of Preferences
        Under cross-fitting, those of each fold's regime for all patients. Otherwise only the held-out ones.
    """

    scores: Floats
    blocks: Ints
    preferences: tuple[Preferences, ...]

    def preferred(self, shift: int = 0) -> Preferences:
        """Return what each patient's own fold prefers, or the fold that many places on."""
        cells = (self.blocks + shift) % len(self.preferences), np.arange(len(self.blocks))
        return Preferences(*(np.stack(parts)[cells] for parts in zip(*self.preferences, strict=True)))


@dataclass(frozen=True)
class FirstDecision:
    """What is known of the first arms when one regime is followed afterwards.

    Attributes
    ----------
    data : Trajectories
        The patients who were scored.
    sampling : Sampling
    scales : tuple of Measure
    shown : ndarray of shape (n_patients, n_arms)
        Whether the arm is open to the patient, and the data can show what it does to such patients.
    splits : tuple of Split
        One for each repeat of the cross-fitting.
    predicts_criterion : bool
        Whether the regime's values are in the unit of the criterion that is evaluated.
    """

    data: Trajectories
    sampling: Sampling
    scales: tuple[Measure, ...]
    shown: Bools
    splits: tuple[Split, ...]
    predicts_criterion: bool

    @property
    def arms(self) -> tuple[Label, ...]:
        """The labels of the first arms."""
        return self.data.schema.stages[0].arms

    @property
    def is_cross_fitted(self) -> bool:
        """Whether each fold's outcomes taught the regimes that judge the other folds."""
        return len(self.splits[0].preferences) > 1

    def scores(self, column: int) -> pd.DataFrame:
        """Return the table of `Evaluation.scores_of`."""
        scores = np.mean([split.scores[..., column] for split in self.splits], axis=0)
        frame = pd.DataFrame(
            np.where(self.shown, scores, np.nan),
            pd.Index(self.data.ids, name="id"),
            pd.Index(self.arms, name="arm"),
        )
        frame.attrs.update(better=self.scales[column].better, measure=self.scales[column].words)
        return frame

    def code(self, argument: str, label: Label) -> int:
        """Return the position of an arm that the user named."""
        if (code := find_label(label, self.arms)) < 0:
            raise InputError(
                f"{argument} must be one of the first arms, {some(self.arms, 12)}, not {label!r}."
            )
        return code

    def comparisons(self, arm: Label | None, versus: Label | None) -> list[tuple[int, int]]:
        """Return the codes of each arm to compare and of its rival, of the pairs that the data can show."""
        codes = list(range(len(self.arms))) if arm is None else [self.code("arm", arm)]
        rivals = [code for code in range(len(self.arms)) if [code] != codes]
        if versus is not None:
            rivals = [self.code("versus", versus)]
        # The sort is stable, so the first arm is the rival unless a later one is named like a control.
        rivals.sort(key=lambda code: folded(str(self.arms[code])) not in CONTROL_NAMES)
        if len({*codes, *rivals}) < 2:
            raise InputError("A gain compares two different arms at the first decision.")
        for rival in rivals:
            pairs = [(code, rival) for code in codes if code != rival]
            if pairs := [pair for pair in pairs if self.can_compare(self.comparable(pair), pair)]:
                return pairs
        raise InputError(
            f"The data cannot show the gain over {arm_in_words(self.arms[rivals[0]])}: too few patients or "
            "clusters of a kind who could have had either arm received each."
        )

    def comparable(self, pair: tuple[int, int]) -> Bools:
        """Mark the patients for whom the data can show both arms."""
        return np.asarray(self.shown[:, pair].all(axis=1))

    def can_compare(self, members: Bools, pair: tuple[int, int]) -> bool:
        """Return whether enough of these patients, from enough clusters, received each of two arms."""
        received = [members & (self.data.stages[0].arm == arm) for arm in pair]
        return all(
            rows.sum() >= LEAST_FOLLOWERS and self.sampling[rows].n_units >= LEAST_CLUSTERS
            for rows in received
        )

    def gains(self, split: Split, pair: tuple[int, int], column: int) -> Floats:
        """Return each patient's score of the first arm's benefit over the second."""
        arm, versus = pair
        return self.scales[column].sign * (split.scores[:, arm, column] - split.scores[:, versus, column])

    def within(self, members: Floats, values: Floats) -> Floats:
        """Return scores for everybody whose means, and errors, are those of `values` among each set.

        `members`, of shape (n_patients, n_sets), says how much of each patient belongs to each set.
        """
        weights = self.sampling.weights / self.sampling.weights.sum()
        shares = weights @ members
        means = (weights * values) @ members / shares
        return np.asarray(means + members * (values[:, None] - means) / shares)

    def mean_of(self, scores: Floats, instability: Floats | None = None) -> Estimate:
        """Return the weighted means of columns of scores, with their errors."""
        unbounded = np.full(scores.shape[1], np.inf)
        estimate = Estimate.of(scores, unbounded, self.sampling, self._late_entry)
        return estimate if instability is None else replace(estimate, instability=instability[:, None])

    def mean_as_preferred(self, score: Callable[[Split, Preferences], Floats]) -> Estimate:
        """Return the mean of scores that depend on the regime, with the variance that learning it adds."""
        estimates = []
        for split in self.splits:
            own, n_folds = score(split, split.preferred()), len(split.preferences)
            total, squares = np.zeros((2, self.sampling.n_units, own.shape[1]))
            for shift in range(1, n_folds):
                change = self.sampling.weighted(score(split, split.preferred(shift)) - own)
                change = self.sampling.by_unit(change) / self.sampling.weights.sum()
                total, squares = total + change, squares + change**2
            spread = np.sqrt(np.maximum(squares - total**2 / n_folds, 0))
            estimates.append(self.mean_of(own, spread * instability_scale(n_folds) if n_folds > 1 else None))
        return Estimate.of_repeats(estimates)

    @cached_property
    def _late_entry(self) -> LateEntry | None:
        return late_entry_of(self.data)
