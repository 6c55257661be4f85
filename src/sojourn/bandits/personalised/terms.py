"""People's covariates as the terms of the personalised model."""

from math import isnan

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.estimators.arrays import lean_kernel
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.limits import MOST_COEFFICIENTS

#: Standardised terms are held within this, so that one mistyped value cannot steer the model.
FURTHEST = 4.0
#: A number this many standard deviations out, such as an age of 9999, has no part in its covariate's scale.
WILD = 8.0
NUMBER, MISSING = LinearTerms.NUMBER, LinearTerms.MISSING


def choose_terms(features: Features, n_arms: int) -> LinearTerms:
    """Standardise on these people, leaving out the rarest indicators if there are too many terms."""
    # Squares of larger numbers would overflow.
    terms = LinearTerms.fit(Features(features.values.clip(-1e150, 1e150), features.columns))
    for term in np.flatnonzero(terms.level == NUMBER):
        values = features.values[:, terms.column[term]]
        distance = abs(values - terms.centre[term]) / terms.scale[term]
        if (distance > WILD).any() and (tame := values[distance <= WILD].clip(-1e150, 1e150)).std():
            terms.centre[term], terms.scale[term] = tame.mean(), tame.std()
    rarity = np.where(terms.level == NUMBER, -1.0, -terms.centre * (1 - terms.centre))
    kept = np.sort(np.argsort(rarity, kind="stable")[: max(MOST_COEFFICIENTS // (n_arms + 1) - 1, 0)])
    return LinearTerms(terms.column[kept], terms.level[kept], terms.centre[kept], terms.scale[kept])


def encode(terms: LinearTerms, values: Floats) -> Floats:
    """Return a constant and then the terms, for each row of covariates."""
    x = np.empty((len(values), 1 + len(terms.column)))
    _encode(values, terms.column, terms.level, terms.centre, terms.scale, x)
    return x


@lean_kernel
def _encode(values: Floats, column: Ints, level: Ints, centre: Floats, scale: Floats, x: Floats) -> None:
    for row in range(len(values)):
        x[row, 0] = 1.0
        for term in range(len(column)):
            value = values[row, column[term]]
            if level[term] == MISSING:
                value = 1.0 * isnan(value)
            elif level[term] != NUMBER and not isnan(value):
                value = 1.0 * (value == level[term])
            value = (value - centre[term]) / scale[term]
            x[row, term + 1] = 0.0 if isnan(value) else min(max(value, -FURTHEST), FURTHEST)
