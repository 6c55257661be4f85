"""The functions of one covariate from which products are made, and their prior chances.

A covariate is cut into at most `N_BINS` bins, so that a function is a table and one pass over the rows
scores every function of it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from sojourn.aliases import Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.survival.forest.bins import Bins

#: Bin 0 holds the missing values.
N_BINS = 32
#: Products use at most so many terms: those that look most useful alone.
MOST_TERMS = 24
#: A number's prior chance is split between its lines, thresholds and curves.
LINES, THRESHOLDS, CURVES, BANDS = 0.38, 0.47, 0.12, 0.03
#: The same for a term with two values, and what multiplies that for the mark of a missing value.
BINARY, IS_MISSING = 0.7, 0.3
#: A least value that many share, such as a receptor level of 0, is a likelier threshold than the others.
LEAST_SPIKE, SPIKE = 0.06, 0.3
#: A threshold with fewer patients than the first on one side is impossible, and up to the second unlikely.
TOO_FEW, ENOUGH = 10, 50
#: Steps and ramps are this high, so that they vary about as much as a standardised line.
STEP, RAMP = 2.0, 3.0
#: A line is held within so many standard deviations, or a skewed marker's tail would carry its products.
MOST_DEVIATIONS = 2.5
FREQUENCIES, PHASES = np.array([3, 5, 7, 9.5]), np.pi * np.arange(4) / 4
BAND_HALF_WIDTHS = np.array([0.35, 0.25, 0.17])


@dataclass(frozen=True)
class Binning:
    """How features become the bins of each term."""

    terms: LinearTerms
    bins: Bins

    @classmethod
    def fit(cls, features: Features, terms: LinearTerms) -> Self:
        """Cut each term at its quantiles."""
        return cls(terms, Bins.fit(_as_numbers(terms, features), N_BINS - 1))

    def __getitem__(self, kept: Ints) -> Self:
        return type(self)(self.terms[kept], Bins(self.bins.edges[kept], self.bins.n_levels[kept]))

    def __call__(self, features: Features) -> Ints:
        """Return bins of shape (n_terms, n_rows)."""
        return self.bins.codes(_as_numbers(self.terms, features).values)


def _as_numbers(terms: LinearTerms, features: Features) -> Features:
    return Features(terms(features, missing=np.nan), (Covariate(""),) * terms.width)


@dataclass(frozen=True)
class Factors:
    """Every factor of some training rows.

    Attributes
    ----------
    binning : Binning
    codes : ndarray of shape (n_terms, n_rows)
    tables : float32 array of shape (n_terms, N_BINS, n_shapes)
        Each factor's value in each bin. The first shape is a term's standardised line.
    prior : ndarray of shape (n_terms, n_shapes)
        The chance that a factor is this one. Terms that were screened out keep their share.
    """

    binning: Binning
    codes: Ints
    tables: Floats
    prior: Floats

    @classmethod
    def fit(cls, features: Features, residuals: Floats, arm: Ints, favoured: Collection[int]) -> Self:
        """Choose the terms, always with those of the `favoured` columns, and tabulate their factors."""
        binning = Binning.fit(features, LinearTerms.fit(features))
        column, level = binning.terms.column, binning.terms.level
        is_missing = level == LinearTerms.MISSING
        # A category's levels share its chance.
        share = np.where(is_missing, IS_MISSING, np.bincount(column, ~is_missing)[column].clip(1) ** -0.5)
        codes, kept = binning(features), np.arange(len(column))
        if len(kept) > MOST_TERMS:
            merit = _lone_evidence(codes, residuals, arm) + np.log(share)
            merit[np.isin(column, list(favoured)) & ~is_missing] += np.ptp(merit)
            kept = np.sort(np.argsort(-merit, kind="stable")[:MOST_TERMS])
        values = _as_numbers(binning.terms[kept], features).values.T
        shapes = [_shapes(*each) for each in zip(codes[kept], values, strict=True)]
        tables, prior = (np.array(each) for each in zip(*shapes, strict=True)) if shapes else _no_shapes()
        prior = prior * share[kept, None] / max(share.sum(), 1)
        return cls(binning[kept], codes[kept], np.ascontiguousarray(tables, np.float32), prior)


def trust(n_patients: Floats) -> Floats:
    """Return what multiplies the prior chance of an effect that rests on so many patients."""
    return np.asarray(np.clip((n_patients - TOO_FEW) / (ENOUGH - TOO_FEW), 0, 1))


def _no_shapes() -> tuple[Floats, Floats]:
    return np.empty((0, N_BINS, 1)), np.empty((0, 1))


def _lone_evidence(codes: Ints, residuals: Floats, arm: Ints) -> Floats:
    """Return each term's largest z² / 2 for a threshold, within one arm or in all."""
    n_arms = int(arm.max()) + 1
    residuals = residuals - (np.bincount(arm, residuals) / np.bincount(arm).clip(1))[arm]
    evidence = np.empty(len(codes))
    for term, bins in enumerate(codes):
        cell = arm * N_BINS + bins
        by_arm = [np.bincount(cell, each, n_arms * N_BINS).reshape(n_arms, -1) for each in (None, residuals)]
        below, total = (np.vstack([each, each.sum(axis=0)]).cumsum(axis=1) for each in by_arm)
        information = below * (1 - below / below[:, -1:].clip(1))
        evidence[term] = np.max(total**2 / (information + TOO_FEW))
    return np.asarray(evidence / (2 * residuals.var() + 1e-300))


def _shapes(codes: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Return one term's tables, of shape (N_BINS, n_shapes), and their prior chances."""
    counts = np.bincount(codes, minlength=N_BINS)[1:]
    share = counts / counts.sum()
    at_most = np.cumsum(share)
    rank = (at_most - share / 2)[:, None]
    held = np.clip(np.nan_to_num(values), *np.nanquantile(values, [0.01, 0.99]))
    mean = (np.bincount(codes, held, N_BINS)[1:] / counts.clip(1))[:, None]
    n_values = np.count_nonzero(counts)

    def standardised(tables: Floats) -> Floats:
        centred = tables - share @ tables
        return np.asarray(centred / np.sqrt(share @ centred**2 + 1e-12)).clip(
            -MOST_DEVIATIONS, MOST_DEVIATIONS
        )

    trusted = trust(np.minimum(at_most, 1 - at_most) * counts.sum())
    cuts = (share + np.append(share[1:], 0)) * np.sqrt(np.maximum(at_most * (1 - at_most), 0))
    cuts[0] += SPIKE * (share[0] > LEAST_SPIKE)
    cuts *= trusted * (THRESHOLDS if n_values > 2 else BINARY) / cuts.sum()
    below = np.tri(N_BINS - 1).T
    lines = standardised(
        np.hstack(
            [standardised(mean) + standardised(rank), mean, rank, scipy.special.ndtri(rank.clip(0.01, 0.99))]
        )
    )
    waves = np.cos(np.outer(rank - 0.5, FREQUENCIES)[:, :, None] + PHASES).reshape(len(rank), -1)
    wave_odds = np.outer(1 / FREQUENCIES, 1 + (PHASES == 0)).ravel()
    within = np.abs(rank - 0.5) < BAND_HALF_WIDTHS
    # A line through a few unusual values is a threshold in disguise.
    can_slope, can_curve = trusted.max() * (n_values > 2), trusted.max() * (n_values > 4)
    families = [
        (lines * trusted.max(), can_slope * LINES * np.array([0.2, 0.2, 0.2, 0.2])),
        (RAMP * np.hstack([rank, 1 - rank]), can_slope * LINES * np.array([0.1, 0.1])),
        (STEP * np.hstack([below, 1 - below]), np.tile(cuts, 2) / 2),
        (standardised(waves), can_curve * CURVES * wave_odds / wave_odds.sum()),
        (STEP * np.hstack([within, ~within]), np.full(2 * within.shape[1], can_curve * BANDS / 6)),
    ]
    tables, prior = (np.hstack(each) for each in zip(*families, strict=True))
    # A missing value counts as the average one.
    return np.vstack([share @ tables, tables]), prior
