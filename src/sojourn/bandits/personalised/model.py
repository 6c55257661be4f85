"""The personalised model: its terms, when it is fitted again, and to what.

A fit takes a pass over everybody, so fits are spaced geometrically: in the outcomes that have been reported,
and more widely in the arrivals, at which the covariates are also standardised anew.
"""

from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import censor_at, current_size
from sojourn.bandits.estimators.tracker import Estimator
from sojourn.bandits.personalised.posterior import Coefficients, fit_coefficients
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.limits import MOST_COEFFICIENTS

#: Standardised terms are held within this, so that one mistyped value cannot steer the model.
FURTHEST = 4.0
#: A number this many standard deviations out, such as an age of 9999, has no part in its covariate's scale.
WILD = 8.0
#: Squares of larger numbers would overflow.
LARGEST = 1e150


def _steps(growth: float, least: int) -> list[int]:
    steps = [0]
    while steps[-1] < 10**13:
        steps.append(steps[-1] + max(least, int(growth * steps[-1])))
    return steps


REPORT_STEPS, ARRIVAL_STEPS = _steps(growth=0.05, least=3), _steps(growth=0.5, least=16)


def step_around(steps: list[int], count: int) -> tuple[int, int]:
    """Return the latest step that a count has reached, and the next."""
    passed = bisect_right(steps, count)
    return steps[passed - 1], steps[passed]


def choose_terms(features: Features, n_arms: int) -> LinearTerms:
    """Standardise on these people, leaving out the rarest indicators if there are too many terms."""
    terms = LinearTerms.fit(Features(features.values.clip(-LARGEST, LARGEST), features.columns))
    is_number = terms.level == LinearTerms.NUMBER
    for term in np.flatnonzero(is_number):
        values = features.values[:, terms.column[term]]
        distance = abs(values - terms.centre[term]) / terms.scale[term]
        if (distance > WILD).any() and (tame := values[distance <= WILD].clip(-LARGEST, LARGEST)).std():
            terms.centre[term], terms.scale[term] = tame.mean(), tame.std()
    rarity = np.where(is_number, -1.0, -terms.centre * (1 - terms.centre))
    room = max(MOST_COEFFICIENTS // (n_arms + 1) - 1, 0)
    return replace(terms[np.sort(np.argsort(rarity, kind="stable")[:room])], intercept=True)


def bounded_design(terms: LinearTerms, values: Floats) -> Floats:
    """Return the design matrix for rows of covariates, held within `FURTHEST`."""
    with np.errstate(over="ignore"):
        return terms(Features(values, ())).clip(-FURTHEST, FURTHEST)


class PersonalisedModel(NamedTuple):
    """The settings of the model, which `PersonalisedThompson` documents."""

    estimator: Estimator
    expected_interactions: float
    sharpness: float

    def fit(
        self,
        n_arms: int,
        x: Floats,
        people: tuple[Ints, Floats, Floats, Bools],
        known: float,
        tolerance: float,
        start: Floats | None = None,
    ) -> tuple[Coefficients, Floats]:
        """Fit people's arms, entries, ends and events as far as they are known. See `fit_coefficients`."""
        (arm, entry, end, event), estimator = people, self.estimator
        # Those who enter at the very moment have no follow-up, so a batch cannot inform itself.
        seen = int(entry.searchsorted(known))
        age = np.minimum(end[:seen], known) - entry[:seen]
        return fit_coefficients(
            x[:seen],
            arm[:seen],
            *censor_at(age, event[:seen] & (end[:seen] <= known), estimator.max_age),
            n_arms=n_arms,
            period_size=current_size(estimator.planned_size, max(seen - 1, 0)) / estimator.periods,
            interactions=self.expected_interactions,
            tolerance=tolerance,
            start=start,
        )
