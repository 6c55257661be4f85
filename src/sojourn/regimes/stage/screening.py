"""Which columns a stage's models read, where a long history or a wide table offers very many.

Some are read whatever the data say: the stage's own, the first stage's and those of the last few stages.
Any other is read if, beyond those, it predicts the arm, how the stage ends, or an arm's effect. The bar
allows for the number of columns tried, so the models are not handed noise that was picked for looking like
signal. This is double selection (Belloni, Chernozhukov and Hansen, 2014), and like it assumes that few
columns matter.
"""

from collections.abc import Collection
from dataclasses import replace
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
from sojourn.survival.kaplan_meier import risk_table
from sojourn.survival.linear import ridge_regression
from sojourn.survival.ties import distinct_times, reaches

#: The stages just before a decision whose columns need no evidence.
N_RECENT = 3
#: At most so many terms are read without evidence, and so many with it. A category has a term for each level.
MOST_UNSCREENED, MOST_ADMITTED = 500, 200
#: Of the columns that are read for their evidence, the share that may be there by chance.
FALSE_DISCOVERIES = 0.02
#: A number is held within so many standard deviations, or a few outliers would make its whole score.
MOST_DEVIATIONS = 3.0
#: Columns are tested in runs of about this many cells.
CELLS_PER_CHUNK = 200_000


class Screened(NamedTuple):
    """A stage's entrants with the columns to be read, and the places of those among all; None for all."""

    entrants: RiskSet
    columns: Ints | None
    n_columns: int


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
    if entrants.in_time.sum() > 1:
        timely, others = entrants.timely(), np.flatnonzero(~read)
        responses = _beyond(_responses(data, timely), timely.features.select(np.flatnonzero(read)))
        p_values = _p_values(timely.features.select(others), responses)
        read[others[_discoveries(p_values, n_terms[others])]] = True
    columns = np.flatnonzero(read)
    return Screened(replace(entrants, features=features.select(columns)), columns, len(read))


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


def _responses(data: Trajectories, entrants: RiskSet) -> Floats:
    """Return a column for everything that a stage's models predict."""
    stage, received = entrants.stage, entrants.stage.arm[:, None] == np.unique(entrants.stage.arm)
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
    # Of two arms, one mirrors the other.
    arms = (received - received.mean(axis=0)).T[received.shape[1] <= 2 :]
    outcomes = [outcome - outcome.mean() for outcome in outcomes]
    return np.column_stack([*outcomes, *censoring, *arms, *(arm * each for arm in arms for each in outcomes)])


def _residuals(time: Floats, ended: Bools) -> Floats:
    """Return the martingale residuals about the Nelson-Aalen estimate: endings less those expected."""
    times, position = distinct_times(time)
    at_risk, endings = risk_table(position, np.ones(len(time)), ended, len(times))
    return np.asarray(ended - np.cumsum(endings / at_risk)[position])


def _beyond(responses: Floats, read: Features) -> Floats:
    """Return what the columns that are read anyway leave of the responses."""
    x, centred = LinearTerms.fit(read)(read), responses - responses.mean(axis=0)
    return np.asarray(centred - x @ ridge_regression(x, centred, np.ones(x.shape[1])))


def _p_values(features: Features, responses: Floats) -> Floats:
    """Test each column against all the responses, by its strongest score and Bonferroni's bound."""
    z_scores, n_tests = np.zeros((2, len(features.columns)))
    for part in chunks(len(z_scores), CELLS_PER_CHUNK // len(features) + 1):
        places = np.arange(len(z_scores))[part]
        for column, x in _shapes(features.select(places)):
            squares = x**2
            # U = Σ x r. Each estimate of its variance is too small for some rare x, so the greater is used.
            robust, pooled = squares.T @ responses**2, np.outer(squares.sum(axis=0), responses.var(axis=0))
            scores = np.abs(x.T @ responses) / np.sqrt(np.maximum(robust, pooled) + 1e-300)
            np.maximum.at(z_scores, places[column], scores.max(axis=1))
            np.add.at(n_tests, places[column], responses.shape[1])
    return np.asarray(2 * scipy.special.ndtr(-z_scores) * np.maximum(n_tests, 1))


def _shapes(features: Features) -> list[tuple[Ints, Floats]]:
    """Return centred functions of the columns, each after the column that it reads: terms, and squares."""
    terms = LinearTerms.fit(features)
    x, is_number = terms(features), terms.level == LinearTerms.NUMBER
    x[:, is_number] = x[:, is_number].clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    squares = x[:, is_number] ** 2
    return [(terms.column, x - x.mean(axis=0)), (terms.column[is_number], squares - squares.mean(axis=0))]


def _discoveries(p_values: Floats, n_terms: Ints) -> Ints:
    """Return the columns that pass Benjamini and Hochberg's bar, as many as there is room for."""
    best_first = np.argsort(p_values, kind="stable")
    passes = p_values[best_first] <= FALSE_DISCOVERIES * np.arange(1, len(p_values) + 1) / len(p_values)
    found = best_first[: np.flatnonzero(passes).max(initial=-1) + 1]
    return np.asarray(found[np.cumsum(n_terms[found]) <= MOST_ADMITTED])
