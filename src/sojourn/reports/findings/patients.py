"""Who was studied: the baseline table, and how alike the arms were before and after weighting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import floor, log10
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.data.questions import says_yes_or_no
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.stage.positivity import Positivity
from sojourn.regimes.stage.propensity import PropensityKind, held_out_propensity, of_arm_received
from sojourn.regimes.stage.screening import screen
from sojourn.reports.findings.wording import Figure, Names, sentence_case
from sojourn.tables.labels import arm_in_words

#: What fits a page. Further categories are pooled, and with further arms there is only the total.
MOST_COVARIATES, MOST_LEVELS, MOST_ARMS = 40, 8, 6
#: A summary of fewer patients than this would come near to being their record.
LEAST_SUMMARISED = 5
#: The customary limit for a standardised difference.
IMBALANCE = 0.1
#: Among hundreds of comparisons, randomisation hardly ever leaves a difference of this many standard errors.
BEYOND_CHANCE = 4.5


class Trait(NamedTuple):
    """A row of either table: a number, or the mark of a category. It is NaN where not known."""

    name: str
    values: Floats
    is_mark: bool


def traits(column: Covariate, values: Floats) -> Iterator[Trait]:
    """Yield a number as it is, a yes-or-no covariate as its yes, and each category; then being missing."""
    missing = np.isnan(values)
    if column.levels is None:
        is_mark = says_yes_or_no(values)
        yield Trait(f"{column.name}: yes (1)" if is_mark else column.name, values, is_mark)
    else:
        counts = np.bincount(values[~missing].astype(np.int64), minlength=len(column.levels))
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        shown = np.sort(commonest[counts[commonest] >= LEAST_SUMMARISED])
        groups = [(str(column.levels[code]), values == code) for code in shown]
        if counts[shown].sum() < counts.sum():
            groups.append(("other categories", ~np.isin(values, shown)))
        for level, marks in groups:
            yield Trait(f"{column.name}: {level}", np.where(missing, np.nan, marks), True)
    if missing.any():
        yield Trait(f"{column.name}: not recorded", missing.astype(np.float64), True)


@dataclass(frozen=True)
class Baseline:
    """The first stage's covariates, in all patients and by first arm. Nothing is weighted."""

    groups: list[tuple[str, int]]
    rows: list[tuple[str, list[Figure | None]]]
    n_left_out: int


def baseline(data: Trajectories, names: Names) -> Baseline:
    """Give each number's median and quartiles, and each category's count and share of those recorded."""
    stage, arms, columns = data.stages[0], data.schema.stages[0].arms, names.columns(data, 0)
    groups: list[tuple[str, Bools]] = [("All", np.ones(len(stage), bool))]
    if 1 < len(arms) <= MOST_ARMS:
        groups += [(_heading(arm), stage.arm == code) for code, arm in enumerate(arms)]
    rows = [
        (trait.name, [_summary(trait.values[members], trait.is_mark) for _, members in groups])
        for column, values in zip(columns[:MOST_COVARIATES], stage.covariates.T, strict=False)
        for trait in traits(column, values)
    ]
    sizes = [(name, int(members.sum())) for name, members in groups]
    return Baseline(sizes, rows, max(len(columns) - MOST_COVARIATES, 0))


def _heading(arm: str | float) -> str:
    return arm if isinstance(arm, str) else sentence_case(arm_in_words(arm))


def _summary(values: Floats, is_mark: bool) -> Figure | None:
    known = values[~np.isnan(values)]
    if len(known) < LEAST_SUMMARISED:
        return None
    if is_mark:
        return Figure(f"{known.sum():,.0f}", f"{known.mean():.0%}")
    quartiles = np.quantile(known, [0.25, 0.5, 0.75])
    # Three digits of the largest, and all those before the point: a year is no round number.
    digits = max(2 - floor(log10(np.abs(quartiles).max() or 1)), 0)
    lower, median, upper = (
        np.format_float_positional(each.round(digits) + 0, trim="-") for each in quartiles
    )
    return Figure(median, f"{lower} to {upper}")


class Imbalance(NamedTuple):
    """The largest absolute standardised difference between two arms."""

    name: str
    before: float
    after: float
    is_beyond_chance: bool


def balance(
    data: Trajectories, position: int, horizon: float, kind: PropensityKind, names: Names
) -> list[Imbalance]:
    """Compare each pair of arms among those for whom both were open and supported; the worst comes first.

    A difference is (m₁ − m₀) / √((v₁ + v₀) / 2). After weighting, the means m count each patient by the
    inverse of the chance of the arm received, and the variances v stay as they were.
    """
    screened = screen(data, position, horizon)
    entrants, read = screened.entrants.timely(), screened.columns
    stage, counts = entrants.stage, entrants.sampling.weights
    if not len(stage):
        return []
    possible = Positivity.fit(entrants).supported(entrants.features) & stage.open_arms
    commonest = np.argsort(-np.bincount(stage.arm), kind="stable")[:MOST_ARMS]
    pairs = [
        [np.flatnonzero(possible[:, pair].all(axis=1) & (stage.arm == arm)) for arm in pair]
        for pair in map(list, combinations(commonest, 2))
    ]
    pairs = [pair for pair in pairs if min(map(len, pair)) >= LEAST_SUMMARISED]
    if not pairs:
        return []
    weights = counts / of_arm_received(held_out_propensity(entrants, kind), stage)[0]
    labelled = names.columns(data, position)
    labelled = labelled if read is None else tuple(labelled[column] for column in read)
    labelled += entrants.features.columns[len(labelled) :]  # the summaries of the other covariates
    features, found = Features(entrants.features.values, labelled), []
    for column, values in zip(features.columns, features.values.T, strict=True):
        own = list(traits(column, values))
        # The second of two categories only repeats the first.
        for trait in own[1:] if len(column.levels or ()) == 2 and len(own) > 1 else own:
            differences = [_differences(trait.values, pair, counts, weights) for pair in pairs]
            before, after, z_score = np.max(differences, axis=0)
            found.append(Imbalance(trait.name, before, after, z_score > BEYOND_CHANCE))
    return sorted(found, key=lambda each: -max(each.before, each.after))


def _differences(values: Floats, pair: Sequence[Ints], counts: Floats, weights: Floats) -> Floats:
    """Return the difference before and after weighting, and the first in its standard errors."""
    means, variances, inverse_sizes = [], [], []
    for members in pair:
        rows = members[~np.isnan(values[members])]
        if not len(rows):
            return np.zeros(3)
        own = values[rows]
        means.append([np.average(own, weights=each[rows]) for each in (counts, weights)])
        variances.append(np.average((own - means[-1][0]) ** 2, weights=counts[rows]))
        inverse_sizes.append(np.sum(counts[rows] ** 2) / counts[rows].sum() ** 2)
    gaps, spread = np.abs(np.subtract(means[0], means[1])), np.sqrt(np.mean(variances))
    rounding = 1e-9 * np.abs(means).max()
    sizes = gaps / spread if spread > rounding else np.where(gaps > rounding, np.inf, 0)
    return np.append(sizes, sizes[0] / np.sqrt(sum(inverse_sizes)))
