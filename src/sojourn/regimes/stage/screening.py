"""Which columns a stage's models read, where a long history or a wide table offers very many.

Some are read whatever the data say: the stage's own, the first stage's and those of the last few stages.
Any other is read if, beyond those, it predicts the arm, how the stage ends, or an arm's effect. The bar
allows for the number of columns tried, so the models are not handed noise that was picked for looking like
signal. This is double selection (Belloni, Chernozhukov and Hansen, 2014). What it leaves out goes into
`summaries`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.data.history import stage_of_columns
from sojourn.data.trajectories import History, Trajectories
from sojourn.parallel import chunks
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.stage.summaries import (
    CELLS_PER_CHUNK,
    Summaries,
    held_terms,
    left_out_scores,
    with_summaries,
)
from sojourn.survival.kaplan_meier import risk_table
from sojourn.survival.linear import ridge_regression
from sojourn.survival.ties import distinct_times, reaches

#: The stages just before a decision whose columns need no evidence.
N_RECENT = 3
#: At most so many terms are read without evidence, and so many with it. A category has a term for each level.
MOST_UNSCREENED, MOST_ADMITTED = 500, 200
#: Of the columns that are read for their evidence, the share that may be there by chance.
FALSE_DISCOVERIES = 0.02
#: Old columns that are left out are summarised if, together, they predict something by this z-score.
LEAST_JOINT_EVIDENCE = 3.0


@dataclass(frozen=True)
class Reduction:
    """What a stage's models read of its features: some columns, and perhaps summaries of the others."""

    columns: Ints
    summaries: Summaries | None = None

    def __call__(self, features: Features) -> Features:
        """Reduce new patients' features."""
        read = features.select(self.columns)
        return read if self.summaries is None else with_summaries(read, self.summaries(features))


class Screened(NamedTuple):
    """A stage's entrants with the features to be read, and how those come from all; None if all are read."""

    entrants: RiskSet
    reduction: Reduction | None
    n_columns: int

    @property
    def columns(self) -> Ints | None:
        """The places of the columns that are read as they are; None for all."""
        return None if self.reduction is None else self.reduction.columns


def screen(
    data: Trajectories, position: int, horizon: float, history: History = "full", named: Collection[str] = ()
) -> Screened:
    """Describe a stage, counted from 0. Covariates that are `named` are always read."""
    entrants = RiskSet.of(data, position, horizon, history)
    features = entrants.features
    n_terms = features.n_levels.clip(1, LinearTerms.MOST_INDICATORS)
    regular = data.schema.layout.every is not None
    stage_of = stage_of_columns(data.stages, data.schema.stages, position, history == "full", regular)
    read = _without_evidence(stage_of, position, n_terms)
    read[columns_of(named, features.columns)] = True
    if read.all():
        return Screened(entrants, None, len(read))
    summarised = None
    if (timely := entrants.in_time).sum() > 1:
        terms = LinearTerms.fit(features if timely.all() else features[timely])
        terms, arms = terms[~read[terms.column]], _arm_indicators(entrants.stage.arm[timely])
        x = held_terms(terms, features)
        x_timely = x if timely.all() else x[timely]
        plain = replace(entrants, features=features.select(np.flatnonzero(read)))[timely]
        predicted, effects = _responses(data, plain, arms)
        responses = _beyond(np.hstack([predicted, effects]), plain.features)
        read[_discoveries(_p_values(terms, x_timely, responses, len(read)), n_terms, ~read)] = True
        if (left := ~read[terms.column]).any():
            x_left = x_timely if left.all() else x_timely[:, left]
            lacks_own = not read[stage_of == position].all()
            if lacks_own or left_out_scores(x_left, responses)[1].max() > LEAST_JOINT_EVIDENCE:
                summarised = Summaries.fit(terms[left], x_left, predicted)
    reduction = Reduction(np.flatnonzero(read))
    reduced = reduction(features)
    if summarised is not None and summarised[1].size:
        values = np.zeros((len(features), summarised[1].shape[1]))  # nothing rests on those who came too late
        values[timely] = summarised[1]
        reduction, reduced = replace(reduction, summaries=summarised[0]), with_summaries(reduced, values)
    return Screened(replace(entrants, features=reduced), reduction, len(read))


def columns_of(names: Collection[str], columns: tuple[Covariate, ...]) -> list[int]:
    """Return the features that hold these covariates, now or at an earlier stage."""
    return [
        position
        for position, column in enumerate(columns if names else ())
        if column.name in names or column.name.rpartition(" at stage ")[0] in names
    ]


def _without_evidence(stage_of: Ints, position: int, n_terms: Ints) -> Bools:
    """Mark the columns of the first and the recent stages; if too many, the stage's own; or else none."""
    for read in ((stage_of == 0) | (stage_of >= position - N_RECENT), stage_of == position):
        if n_terms[read].sum() <= MOST_UNSCREENED:
            return np.asarray(read)
    return np.zeros(len(stage_of), bool)


def _arm_indicators(arm: Ints) -> Floats:
    """Return a centred column for each arm; of two arms, one mirrors the other."""
    received = arm[:, None] == np.unique(arm)
    return np.asarray((received - received.mean(axis=0))[:, int(received.shape[1] <= 2) :])


def _responses(data: Trajectories, entrants: RiskSet, arms: Floats) -> tuple[Floats, Floats]:
    """Return centred columns for all that a stage's models predict, and then for each arm's effects."""
    stage = entrants.stage
    if stage.reward is not None:
        totals = np.zeros(len(data))
        for each in data.stages:
            totals[each.patients] += np.asarray(each.reward)
        outcomes, censoring = [stage.reward, totals[stage.patients]], []
    else:
        last, event = data.last_seen()
        life = np.minimum(last[stage.patients] - stage.start, entrants.left)
        in_the_end = (event & reaches(entrants.horizon, last))[stage.patients]
        endings = entrants.event, entrants.competed, entrants.moved
        outcomes = [_residuals(entrants.length, each) for each in endings if each.any()]
        outcomes += [_residuals(life, in_the_end)] * bool(entrants.moved.any())
        censoring = [_residuals(entrants.length, entrants.censored)]
    outcomes = [outcome - outcome.mean() for outcome in outcomes]
    effects = (arms[:, :, None] * np.transpose(outcomes).reshape(len(arms), 1, -1)).reshape(len(arms), -1)
    return np.column_stack([*outcomes, *censoring, arms]), effects


def _residuals(time: Floats, ended: Bools) -> Floats:
    """Return the martingale residuals about the Nelson-Aalen estimate: endings less those expected."""
    times, position = distinct_times(time)
    at_risk, endings = risk_table(position, np.ones(len(time)), ended, len(times))
    return np.asarray(ended - np.cumsum(endings / at_risk)[position])


def _beyond(responses: Floats, read: Features) -> Floats:
    """Return, standardised, what the columns that are read anyway leave of the responses."""
    x, centred = LinearTerms.fit(read)(read), responses - responses.mean(axis=0)
    left = centred - x @ ridge_regression(x, centred, np.ones(x.shape[1]))
    return np.asarray(left / (left.std(axis=0) + 1e-300))


def _p_values(terms: LinearTerms, x: Floats, responses: Floats, n_columns: int) -> Floats:
    """Test each column's terms, and a number's square, against all the responses, by Bonferroni's bound."""
    z_scores, n_tests = np.zeros((2, n_columns))
    responses = responses.astype(np.float32)
    for part in chunks(terms.width, CELLS_PER_CHUNK // len(x) + 1):
        column, is_number = terms.column[part], terms.level[part] == LinearTerms.NUMBER
        for tested, shapes in (column, x[:, part]), (column[is_number], x[:, part][:, is_number] ** 2):
            centred = shapes - shapes.mean(axis=0)
            squares = centred**2
            # U = Σ x r. Each estimate of its variance is too small for some rare x, so the greater is used.
            variances = np.maximum(squares.T @ responses**2, squares.sum(axis=0)[:, None])
            scores = np.abs(centred.T @ responses) / np.sqrt(variances + 1e-6)
            np.maximum.at(z_scores, tested, scores.max(axis=1))
            np.add.at(n_tests, tested, responses.shape[1])
    return np.asarray(2 * scipy.special.ndtr(-z_scores) * np.maximum(n_tests, 1))


def _discoveries(p_values: Floats, n_terms: Ints, tested: Bools) -> Ints:
    """Return the columns that pass Benjamini and Hochberg's bar, as many as there is room for."""
    best_first = np.flatnonzero(tested)[np.argsort(p_values[tested], kind="stable")]
    passes = p_values[best_first] <= FALSE_DISCOVERIES * np.arange(1, len(best_first) + 1) / len(best_first)
    found = best_first[: np.flatnonzero(passes).max(initial=-1) + 1]
    return np.asarray(found[np.cumsum(n_terms[found]) <= MOST_ADMITTED])
