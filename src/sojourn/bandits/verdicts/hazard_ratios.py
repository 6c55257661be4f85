"""Intervals for hazard ratios that hold under adaptive allocation, repeated looks and a drifting hazard."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import log

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Bools, Floats, Ints, Label
from sojourn.bandits.arrays import People, RiskTable, censor_at
from sojourn.bandits.estimators.partial_likelihood import fit_contrast
from sojourn.bandits.risk_sets.exact import ExactSets, exact_rows
from sojourn.bandits.verdicts.boundaries import Boundary, require_alpha
from sojourn.bandits.verdicts.confidence_sequence import (
    BLOCK_SIZE,
    compare_pairs,
    limit,
    log_likelihood,
    mixture,
    pair_rows,
)
from sojourn.bandits.verdicts.differences import ESTIMATE, JOINT_LOWER, LEAD, LOWER, N_FIELDS
from sojourn.errors import InputError, require_between, require_choice, require_count, require_positive
from sojourn.kernels import kernel_array
from sojourn.limits import MOST_ARMS
from sojourn.survival.ties import distinct_times

#: The precision of a prior that only keeps an estimate finite.
FLAT_PRIOR = 1e-4


@dataclass(frozen=True)
class Comparison:
    """The arms of an adaptive experiment, compared at one moment.

    Attributes
    ----------
    assigned, events : ndarray of shape (n_arms,)
    hazard_ratio : ndarray of shape (n_arms,)
        Against the first arm, drawn slightly towards 1 by the prior. NaN until an event compares the two.
    lower, upper : ndarray of shape (n_arms,)
        Limits that hold for all arms and all looks together, with a chance of about 1 - alpha or more.
    best : int or None
        The arm that is shown to be better than every other contender.
    n_contenders : int
    better : {"longer", "shorter"}
    alpha : float
    """

    assigned: Ints
    events: Ints
    hazard_ratio: Floats
    lower: Floats
    upper: Floats
    best: int | None
    n_contenders: int
    better: Better
    alpha: float

    def verdict(self, labels: Sequence[Label]) -> str:
        """Say in plain words what has been shown, given the arms' names."""
        if self.best is not None:
            others = "every other arm" if self.n_contenders == len(labels) else "every other open arm"
            sentences = [
                f"{labels[self.best]} is best: its times are {self.better} than those of "
                f"{labels[1 - self.best] if len(labels) == 2 else others} "
                f"({100 * (1 - self.alpha):g}% confidence, allowing for repeated looks)."
            ]
        else:
            sentences = [f"No verdict yet: no arm is shown to give {self.better} times than all the others."]
        if len(labels) > 2 or self.best is None:
            for arm in np.flatnonzero((self.lower > 1) | (self.upper < 1)).tolist():
                judgement = "better" if (self.lower[arm] > 1) == (self.better == "shorter") else "worse"
                sentences.append(f"{labels[arm]} is {judgement} than {labels[0]}.")
        return " ".join(sentences)


def evidence_threshold(alpha: float, n_arms: int) -> float:
    """Return the log evidence at which a pair differs, with alpha divided among the arms but one."""
    return log((n_arms - 1) / alpha)


def compare_arms(
    arms: ArrayLike,
    entries: ArrayLike,
    ends: ArrayLike,
    events: ArrayLike,
    *,
    n_arms: int,
    better: Better,
    as_of: float,
    alpha: float = 0.05,
    max_age: float | None = None,
    contenders: ArrayLike | None = None,
) -> Comparison:
    """Compare the arms of an adaptive experiment, as often as you like.

    Each pair is compared by a confidence sequence from a Cox model within blocks of 100 consecutive arrivals.
    It assumes proportional hazards and dropout unrelated to the outcome. The guarantee is approximate, and
    checked by simulation.

    Parameters
    ----------
    arms : array of shape (n_people,)
        Codes from 0, in order of assignment.
    entries, ends : array of shape (n_people,)
        The moments at which follow-up began and ended; the end is infinite for someone still followed.
    events : array of shape (n_people,)
        Whether follow-up ended in the event.
    n_arms : int
    better : {"longer", "shorter"}
    as_of : float
        The moment up to which outcomes are complete. Nothing later is used.
    alpha : float, default 0.05
    max_age : float, optional
        Ignore what happens later than this after entry.
    contenders : array of shape (n_arms,), optional
        Marks the arms among which a best one is sought; by default all.

    Returns
    -------
    Comparison
    """
    require_choice("better", better, ("longer", "shorter"))
    require_count("n_arms", n_arms, 2, MOST_ARMS)
    require_between("as_of", as_of, -np.inf, np.inf)
    if contenders is not None and np.shape(contenders) != (n_arms,):
        raise InputError(f"contenders must be true or false for each of the {n_arms} arms.")
    require_alpha(alpha)
    threshold = evidence_threshold(alpha, n_arms)
    people = read_people(arms, entries, ends, events, n_arms, as_of, max_age)
    # Every duration is already cut at `as_of`.
    rows, n_rows, pair = _block_rows(people, len(people.entry[people.entry <= as_of]), np.inf, n_arms)

    hazard_ratio, lower, upper = _against_first(rows, n_rows, pair, threshold)

    sooner = np.zeros((n_arms, n_arms), bool)
    compare_pairs(rows, n_rows, threshold, np.zeros(0), pair, np.zeros((n_arms, n_arms)), sooner)
    among = np.arange(n_arms) if contenders is None else np.flatnonzero(contenders)
    wins = (sooner if better == "shorter" else sooner.T)[np.ix_(among, among)].sum(axis=1)
    best = int(among[wins.argmax()]) if len(among) > 1 and wins.max() == len(among) - 1 else None
    assigned = np.bincount(people.arm, minlength=n_arms)
    n_events = np.bincount(people.arm[people.event], minlength=n_arms)
    return Comparison(assigned, n_events, hazard_ratio, lower, upper, best, len(among), better, alpha)


def ratios_to_first(people: People, n_arms: int, alpha: float) -> Floats:
    """Return the hazard ratios and limits of `compare_arms` alone, for people who are cut already."""
    risk_sets = _block_rows(people, len(people.entry), np.inf, n_arms)
    return _against_first(*risk_sets, evidence_threshold(alpha, n_arms))


def _against_first(rows: RiskTable, n_rows: int, pair: RiskTable, threshold: float) -> Floats:
    log_ratios = np.zeros((3, len(rows.events)))
    for arm in range(1, len(rows.events)):
        n_pair = pair_rows(rows, n_rows, 0, arm, pair)
        estimate, average = mixture(pair, n_pair, 0.0)
        limits = (limit(pair, n_pair, estimate, average - threshold, side) for side in (-1.0, 1.0))
        log_ratios[:, arm] = estimate if n_pair else np.nan, *limits
    return np.exp(log_ratios)


def log_ratio_table(people: People, now: float, n_arms: int, alone: Boundary, joint: Boundary) -> Floats:
    """Return minus each two arms' log hazard ratio, as `differences` lays out a difference.

    A running limit is the confidence sequence's, and a final one the likelihood ratio's.
    """
    rows, n_rows, pair = _block_rows(people, len(people.entry), now, n_arms)
    table = np.zeros((n_arms, n_arms, N_FIELDS))
    for arm, other in combinations(range(n_arms), 2):
        n_pair = pair_rows(rows, n_rows, arm, other, pair)
        shown, average = mixture(pair, n_pair, 0.0)
        is_final = alone.z < np.inf
        estimate = fit_contrast(pair, n_pair, shown, FLAT_PRIOR, 1e-8)[0] if is_final else shown
        if pair.events[:, :n_pair].any(axis=1).all():  # otherwise only the prior keeps it finite
            shown = estimate
        highest = log_likelihood(pair, n_pair, estimate)
        for (row, column), sign in (((arm, other), 1.0), ((other, arm), -1.0)):
            table[row, column, [ESTIMATE, LEAD]] = (sign * shown if n_pair else np.nan), sign * shown
            for field, boundary in ((LOWER, alone), (JOINT_LOWER, joint)):
                lowest = max(
                    average + log(boundary.alpha), highest - boundary.z**2 / 2 if is_final else -np.inf
                )
                table[row, column, field] = sign * limit(pair, n_pair, estimate, lowest, -sign)
    return table


def _block_rows(people: People, seen: int, now: float, n_arms: int) -> tuple[RiskTable, int, RiskTable]:
    """Return the risk sets within blocks of entry, their number of rows, and room for one pair's."""
    rows = RiskTable.empty(n_arms, seen)
    n_rows = exact_rows(ExactSets.empty(seen, seen // BLOCK_SIZE + 1), people, seen, now, BLOCK_SIZE, rows)
    return rows, n_rows, RiskTable.empty(2, seen)


def read_people(
    arms: ArrayLike,
    entries: ArrayLike,
    ends: ArrayLike,
    events: ArrayLike,
    n_arms: int,
    as_of: float,
    max_age: float | None,
) -> People:
    """Check people's records, and cut them at a moment and an age."""
    try:
        arm, entry, end, event = (kernel_array(column) for column in (arms, entries, ends, events))
    except (TypeError, ValueError) as error:
        raise InputError(f"arms, entries, ends and events must be numbers: {error}.") from None
    if arm.ndim != 1 or not arm.shape == entry.shape == end.shape == event.shape:
        raise InputError("arms, entries, ends and events must each have one value for every person.")
    if not (np.isin(arm, np.arange(n_arms)).all() and np.isin(event, (0, 1)).all()):
        raise InputError(f"arms must be codes from 0 to {n_arms - 1}, and events must be true or false.")
    if not (np.isfinite(entry).all() and (np.diff(entry) >= 0).all() and (end >= entry).all()):
        raise InputError("People must be in order of entry, and no end may be missing or precede its entry.")
    if max_age is not None:
        require_positive("max_age", max_age)
    return cut_people(arm, entry, end, event == 1, as_of, max_age)


def cut_people(
    arm: Ints | Floats, entry: Floats, end: Floats, event: Bools, as_of: float, max_age: float | None
) -> People:
    """Cut sound records at a moment and an age."""
    distinct, position = distinct_times(np.maximum(np.minimum(end, as_of) - entry, 0))
    duration = distinct[position]
    happened = event & (end <= as_of) & np.isfinite(end)
    return People(entry, arm.astype(np.int32), *censor_at(duration, happened, max_age or np.inf))
