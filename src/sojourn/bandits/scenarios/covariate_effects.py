"""The covariates of simulated people, and what they do to each arm's hazard."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Floats, Table
from sojourn.bandits.scenarios.conditions import MOST_LOG_HAZARD, finite_numbers
from sojourn.data.covariates import learn_features
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError, require_count, some
from sojourn.limits import MOST_COEFFICIENTS
from sojourn.tables.labels import find_label, folded


@dataclass(frozen=True, eq=False)
class CovariateEffects:
    """Who the people are. `Scenario` documents the arguments of `of`.

    Attributes
    ----------
    columns : tuple of Covariate
    rows : ndarray of shape (n_rows, n_columns) or None
        Those to resample; None for independent standard normals.
    terms : LinearTerms
        Those that have an effect: standardised numbers, and indicators of categories.
    slopes : ndarray of shape (n_terms, n_arms)
    """

    columns: tuple[Covariate, ...]
    rows: Floats | None
    terms: LinearTerms
    slopes: Floats

    @classmethod
    def of(
        cls,
        covariates: "int | Table",
        prognostic: Mapping[str, float] | None,
        interactions: Mapping[str, ArrayLike] | None,
        n_arms: int,
    ) -> Self:
        """Check the settings."""
        if isinstance(covariates, Integral):
            require_count("covariates", covariates, 1, MOST_COEFFICIENTS)
            columns, rows = tuple(Covariate(f"x{number + 1}") for number in range(int(covariates))), None
        else:
            features = learn_features(covariates)
            columns, rows = features.columns, features.values
            if not len(rows):
                raise InputError("The table of covariates has no rows to draw people from.")
        acting, slopes = [], []
        for setting, effects, size in (("prognostic", prognostic, 1), ("interactions", interactions, n_arms)):
            if not isinstance(effects, Mapping | None):
                raise InputError(f"{setting} must give log hazard ratios by the name of the covariate.")
            for name, given in (effects or {}).items():
                values = finite_numbers(f"{setting} of {name}", given, -MOST_LOG_HAZARD, MOST_LOG_HAZARD)
                if values.shape != (size,):
                    wanted = "one number" if size == 1 else f"a number for each of the {n_arms} arms"
                    raise InputError(f"{setting} of {name} must be {wanted}, not {given!r}.")
                acting.append(_term(str(name), columns, rows))
                slopes.append(np.broadcast_to(values, n_arms))
        column, level, centre, scale = np.reshape(acting, (-1, 4)).T
        terms = LinearTerms(column.astype(np.int64), level.astype(np.int64), centre, scale)
        return cls(columns, rows, terms, np.reshape(slopes, (-1, n_arms)))

    @property
    def interacts(self) -> bool:
        """Whether the arms' effects differ between people."""
        return bool(np.ptp(self.slopes, axis=1).any())

    def draw(self, rng: np.random.Generator, n: int) -> tuple[Features, Floats]:
        """Return people, and what their covariates add to the log hazard on each arm."""
        rows = self.rows
        values = rng.standard_normal((n, len(self.columns))) if rows is None else rng.choice(rows, n)
        features = Features(np.ascontiguousarray(values), self.columns)
        return features, self.terms(features) @ self.slopes


def _term(name: str, columns: tuple[Covariate, ...], rows: Floats | None) -> tuple[int, int, float, float]:
    """Return the column, level, centre and scale of a term."""
    # Names are found whatever their letter case, as a table's are, but an exact one comes first.
    for position, column in sorted(enumerate(columns), key=lambda each: not name.startswith(each[1].name)):
        if column.levels is None and folded(name) == folded(column.name):
            seen = () if rows is None else rows[~np.isnan(rows[:, position]), position]
            centre, scale = (np.mean(seen), np.std(seen) or 1.0) if len(seen) else (0.0, 1.0)
            return position, LinearTerms.NUMBER, float(centre), float(scale)
        if column.levels is not None and folded(name).startswith(f"{folded(column.name)}="):
            level = find_label(name.split("=", column.name.count("=") + 1)[-1], column.levels)
            if level >= 0:
                return position, level, 0.0, 1.0
    known = (
        column.name if level is None else f"{column.name}={level}"
        for column in columns
        for level in column.levels or [None]
    )
    raise InputError(f"{name!r} is not a covariate or one of its categories. There are {some(known, 12)}.")
