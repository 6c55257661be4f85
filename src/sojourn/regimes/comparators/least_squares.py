"""Weighted least squares of an outcome on the history, the arm and their products.

The mean is ``main(h) · β + blip(h) · ψ[a]``, where ψ is 0 for a reference arm. With the same terms in both
parts that is one regression for each arm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import ArmInteractions, LinearTerms, independent_columns
from sojourn.data.features import Features
from sojourn.data.schema import Schema
from sojourn.data.stages import Stage, StageSchema
from sojourn.errors import InputError, some, warn
from sojourn.survival.kaplan_meier import normal_quantile

#: With fewer usable rows than this for each coefficient, a fit would mostly repeat its noise.
ROWS_PER_COEFFICIENT = 2


@dataclass(frozen=True)
class ArmTerms:
    """The columns of a stage's regression.

    Attributes
    ----------
    main, blip : LinearTerms
    reference : int
        The arm whose blip is 0.
    free : ndarray of shape (n_arms, n_blip_terms)
        Marks the blip coefficients that are estimated; the others are 0.
    known : ndarray of shape (n_arms,)
        Marks the arms that the data say anything about.
    """

    main: LinearTerms
    blip: LinearTerms
    reference: int
    free: Bools
    known: Bools

    @classmethod
    def choose(
        cls,
        features: Features,
        stage: Stage,
        schema: StageSchema,
        weights: Floats,
        main: Ints | None = None,
        blip: Ints | None = None,
    ) -> Self:
        """Choose terms that the rows with weight can bear.

        Columns that the user named are kept or refused. By default a part reads the whole history, or where
        rows are too few for that the stage's own covariates, or else nothing.
        """
        usable, where = weights > 0, f"At stage {schema.label}"
        features, arm, n_arms = features[usable], stage.arm[usable], len(schema.arms)
        counts = np.bincount(arm, minlength=n_arms)
        main_terms, main_cut = _affordable(features, schema, main, int(counts.max()))
        blip_terms, blip_cut = _affordable(features, schema, blip, np.sort(counts)[-2:][0])
        if blip is None and blip_terms.width > main_terms.width and main is None:
            blip_terms = main_terms
        ample = counts >= (ROWS_PER_COEFFICIENT if blip is None else 1) * blip_terms.width
        reference = int(ample.argmax() if ample.any() else counts.argmax())
        free = np.repeat(ample[:, None], blip_terms.width, axis=1)
        free[:, 0] = counts > 0
        free[reference] = False

        thin = [schema.arms[code] for code in np.flatnonzero(~ample & (counts > 0)) if blip_terms.width > 1]
        if (main is not None and 0 < len(arm) < main_terms.width + free.sum()) or (blip is not None and thin):
            raise InputError(
                f"{where}, too few patients have a complete outcome ({some(counts, n_arms)} by arm) for the "
                "covariates named. Name fewer, or use RegimeLearner."
            )
        if main_cut or blip_cut or thin:
            constant = f"; arms {some(thin)} differ from {schema.arms[reference]} by a constant" * bool(thin)
            warn(
                f"{where}, too few patients have a complete outcome for a regression on the whole history, "
                f"so it is narrowed{constant}. RegimeLearner copes better with few patients."
            )
        known = counts > 0
        x = cls(main_terms, blip_terms, reference, free, known).design(features, arm)
        kept = independent_columns((x.T * weights[usable]) @ x)
        free = free.copy()
        free[free.copy()] = kept[main_terms.width :]
        if stage.open_arms.all():  # otherwise the arms that were open may rightly follow from the history
            known = free[:, 0] | (known & (np.arange(n_arms) == reference))
        offered = stage.open_arms[stage.open_arms.sum(axis=1) > 1].any(axis=0)
        if unknown := [schema.arms[code] for code in np.flatnonzero(offered & ~known)]:
            warn(
                f"{where}, these arms get no value and are avoided, since no patient on them has a complete "
                f"outcome or the history fixes who got them: {some(unknown)}."
            )
        return cls(main_terms, blip_terms, reference, free, known)

    @property
    def interactions(self) -> ArmInteractions:
        """Each free blip term times the indicator of its arm."""
        return ArmInteractions(np.eye(len(self.free)), self.free)

    def design(self, features: Features, arm: Ints) -> Floats:
        """Return the main terms, then the interactions."""
        return np.column_stack([self.main(features), self.interactions(self.blip(features), arm)])


def _affordable(
    features: Features, schema: StageSchema, columns: Ints | None, n_rows: int
) -> tuple[LinearTerms, bool]:
    """Return the widest terms that so many rows can bear, and whether any had to go."""
    terms = LinearTerms.identifiable(features, columns)
    if columns is not None:
        return terms, False
    n_wanted, n_own = terms.width, len(schema.covariates)
    elapsed = any(column.name.startswith("time elapsed") for column in features.columns[n_own : n_own + 1])
    for n_columns in (n_own + elapsed, 0):
        if n_rows < ROWS_PER_COEFFICIENT * terms.width:
            terms = LinearTerms.identifiable(features, np.arange(n_columns))
    return terms, terms.width < n_wanted


@dataclass(frozen=True)
class ArmRegression:
    """A fitted regression.

    Attributes
    ----------
    terms : ArmTerms
    coefficients : ndarray of shape (n_columns,)
        In the order of `ArmTerms.design`; NaN for a column that these rows cannot tell from earlier ones.
    covariance : ndarray of shape (n_columns, n_columns)
        The sandwich estimate, which takes the weights as known.
    """

    terms: ArmTerms
    coefficients: Floats
    covariance: Floats

    @classmethod
    def fit(cls, terms: ArmTerms, features: Features, arm: Ints, outcome: Floats, weights: Floats) -> Self:
        """Fit to the rows with weight."""
        usable, n_entrants = weights > 0, len(weights)
        x, outcome, weights = terms.design(features[usable], arm[usable]), outcome[usable], weights[usable]
        gram = (x.T * weights) @ x
        kept = independent_columns(gram)
        x, inverse = x[:, kept], np.linalg.inv(gram[np.ix_(kept, kept)])
        solution = inverse @ ((weights * outcome) @ x)
        influence = (x * (weights * (outcome - x @ solution))[:, None]) @ inverse
        # A fit through every row has no residuals to tell its error by.
        factor = n_entrants / (n_entrants - 1) if len(x) > kept.sum() else np.nan
        coefficients, covariance = np.full(len(kept), np.nan), np.zeros(gram.shape)
        coefficients[kept], covariance[np.ix_(kept, kept)] = solution, influence.T @ influence * factor
        return cls(terms, coefficients, covariance)

    def blips(self, features: Features) -> Floats:
        """Return each arm's gain over the reference, of shape (n_rows, n_arms); NaN for an unknown arm."""
        terms = self.terms
        by_arm = terms.interactions.by_arm(np.nan_to_num(self.coefficients[terms.main.width :]))
        return np.where(terms.known, terms.blip(features) @ by_arm.T, np.nan)

    def predict(self, features: Features, n_jobs: int | None = None) -> Floats:
        """Return the mean outcome under each arm, of shape (n_rows, n_arms); NaN for an unknown arm."""
        main = self.terms.main(features) @ np.nan_to_num(self.coefficients[: self.terms.main.width])
        return main[:, None] + self.blips(features)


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
