"""Tables of coefficients in the covariates' own units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sojourn.aliases import Floats
from sojourn.data.design import LinearTerms
from sojourn.data.schema import Schema
from sojourn.regimes.comparators.least_squares import ArmRegression
from sojourn.survival.kaplan_meier import normal_quantile


def coefficient_table(fits: Sequence[ArmRegression], schema: Schema, level: float) -> pd.DataFrame:
    """Return each stage's blips, then its treatment-free part, with Wald intervals."""
    rows = []
    for fit, stage in zip(fits, schema.stages, strict=True):
        terms, reference = fit.terms, stage.arms[fit.terms.reference]
        place = np.full(terms.free.shape, -1)
        place[terms.free] = terms.main.width + np.arange(terms.free.sum())
        parts = [
            ("blip", stage.arms[arm], reference, terms.blip, place[arm])
            for arm in np.flatnonzero(terms.known)
        ]
        main = ("treatment-free", reference, None, terms.main, np.arange(terms.main.width))
        for part, arm, against, named, columns in (*parts, main):
            kept = np.flatnonzero((columns >= 0) & ~np.isnan(fit.coefficients[columns]))
            to_units, columns = named.to_units[np.ix_(kept, kept)], columns[kept]
            estimates = to_units @ fit.coefficients[columns]
            variances = np.diag(to_units @ fit.covariance[np.ix_(columns, columns)] @ to_units.T)
            rows += [
                (stage.label, part, arm, against, named.names[term], estimate, error)
                for term, estimate, error in zip(kept, estimates, np.sqrt(variances.clip(0)), strict=True)
            ]
    names = ["stage", "part", "arm", "against", "term", "estimate", "se"]
    # As objects, whole-number labels stay whole beside an empty cell.
    table = pd.DataFrame(rows, columns=names, dtype=object).astype({"estimate": float, "se": float})
    margin = normal_quantile(level) * table["se"]
    return table.assign(lower=table["estimate"] - margin, upper=table["estimate"] + margin)


def rule_table(rules: Sequence[tuple[LinearTerms, Floats]], schema: Schema) -> pd.DataFrame:
    """Return each stage's linear rule, scaled to length 1: `arm` is given where the sum is above 0."""
    rows = []
    for (terms, coefficients), stage in zip(rules, schema.stages, strict=True):
        estimates = terms.to_units @ coefficients
        estimates /= np.linalg.norm(estimates) or 1
        rows += [
            (stage.label, stage.arms[-1], stage.arms[0], name, estimate)
            for name, estimate in zip(terms.names, estimates, strict=True)
            if len(stage.arms) > 1
        ]
    return pd.DataFrame(rows, columns=["stage", "arm", "against", "term", "estimate"])
