"""A few columns that stand in for the many that screening leaves out.

Confounding can be spread so thinly that no column shows it alone. Where columns share causes, as genes or a
marker's old values do, their principal components hold it. Where they do not, scores hold what can be
had: the columns added up by how each goes with an arm, an outcome or censoring.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.parallel import chunks

#: There are at most so many components, and one for so many patients. They are found on a sample of these.
MOST_COMPONENTS, PATIENTS_PER_COMPONENT, MOST_ROWS = 50, 15, 5_000
#: A component must exceed the largest that independent columns would give by this factor.
ABOVE_NOISE = 1.05
#: A score is kept if it predicts its response by so many standard errors, and so many are kept at most.
LEAST_EVIDENCE, MOST_SCORES = 2.0, 10
#: A number is held within so many standard deviations, or a few outliers would decide its part.
MOST_DEVIATIONS = 3.0
#: Work is done on about this many cells at a time.
CELLS_PER_CHUNK = 500_000
_NAME = "summary {} of the other covariates"


@dataclass(frozen=True)
class Summaries:
    """Weighted sums of terms, whose `loadings` have the shape (n_terms, n_summaries)."""

    terms: LinearTerms
    loadings: Floats

    @classmethod
    def fit(cls, terms: LinearTerms, x: Floats, responses: Floats) -> tuple[Self, Floats]:
        """Return them, and their values for the rows of `x`, in which no row's own responses have a part."""
        directions = _principal_directions(x)
        components = x @ directions
        rest = x - components @ directions.T
        scores, z_scores = left_out_scores(rest, responses)
        best_first = np.argsort(-z_scores, kind="stable")[:MOST_SCORES]
        kept = best_first[z_scores[best_first] > LEAST_EVIDENCE]
        loadings = np.hstack([directions, rest.T @ responses[:, kept].astype(np.float32)])
        return cls(terms, loadings), np.hstack([components, scores[:, kept]])

    def __call__(self, features: Features) -> Floats:
        """Return their values for new rows."""
        return np.asarray(held_terms(self.terms, features) @ self.loadings.astype(np.float64))


def held_terms(terms: LinearTerms, features: Features) -> Floats:
    """Return the terms' matrix in single precision, with outlying values held in."""
    x = np.empty((len(features), terms.width), np.float32)
    for rows in chunks(len(x), CELLS_PER_CHUNK // max(terms.width, 1) + 1):
        x[rows] = terms(features[rows]).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    return x


def left_out_scores(x: Floats, responses: Floats) -> tuple[Floats, Floats]:
    """Score each row by the other rows, s_i = Σ_j≠i (x_i · x_j) r_j, and test whether s predicts r."""
    own = np.einsum("ij,ij->i", x, x)[:, None] * responses
    scores = x @ (x.T @ responses.astype(np.float32)) - own
    products = scores * responses
    # Each pair of rows is in the sum twice, which doubles its variance.
    return scores, products.sum(axis=0) / np.sqrt(2 * np.square(products).sum(axis=0) + 1e-300)


def with_summaries(features: Features, values: Floats) -> Features:
    """Append the summaries' values."""
    columns = tuple(Covariate(_NAME.format(place + 1)) for place in range(values.shape[1]))
    return Features(np.hstack([features.values, values]), features.columns + columns)


def without_summaries(features: Features) -> Features:
    """Keep the columns that a user can be told about, which come first."""
    first = Covariate(_NAME.format(1))
    return features.select(np.arange(features.columns.index(first)) if first in features.columns else None)


def _principal_directions(x: Floats) -> Floats:
    """Return those, as columns, that stand out of Marchenko and Pastur's law for independent columns."""
    from sklearn.utils.extmath import randomized_svd

    x = x[:: len(x) // MOST_ROWS + 1]
    n_tried = min(MOST_COMPONENTS, len(x) // PATIENTS_PER_COMPONENT, x.shape[1])
    if not n_tried:
        return np.empty((x.shape[1], 0), np.float32)
    _, sizes, directions = randomized_svd(x, n_tried, n_iter=3, random_state=0)
    of_noise = np.sqrt(np.mean(np.square(x))) * (np.sqrt(x.shape[0]) + np.sqrt(x.shape[1]))
    return np.ascontiguousarray(directions[sizes > ABOVE_NOISE * of_noise].T)
