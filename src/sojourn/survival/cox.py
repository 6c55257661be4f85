"""Cox regression on arrays. A fit finds only the coefficients; all else is computed when first read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike, NDArray

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.data.covariates import code_features
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate
from sojourn.errors import InputError, require_choice, some
from sojourn.survival.at_risk import checked_entry, independent_units, is_robust, label_codes, sum_of_squares
from sojourn.survival.cox_likelihood import PartialLikelihood
from sojourn.survival.few_clusters import Correction
from sojourn.survival.newton import maximise
from sojourn.survival.ties import checked_numbers, checked_outcome, read_steps
from sojourn.tables.reader import read_table

Ties: TypeAlias = Literal["efron", "breslow"]
#: A standardised coefficient that still moves this far when the likelihood has levelled off is infinite.
RUNAWAY_STEP = 0.01


@dataclass(frozen=True)
class CoxFit:
    """A fitted proportional hazards model.

    Attributes
    ----------
    names : tuple of str
    coefficients : ndarray of shape (n_terms,)
        Log hazard ratios.
    infinite : ndarray of shape (n_terms,)
        Marks coefficients whose likelihood rises without end. Only their sign means anything.
    ties : {"efron", "breslow"}
    robust : bool
        Whether `standard_errors`, `summary` and `score_test` use the sandwich estimate.
    centre, scale : ndarray of shape (n_terms,)
        The fit works on ``(x - centre) / scale``, and the baseline hazard is that at `centre`.
    strata : ndarray of shape (n_strata,)
    covariates : tuple of Covariate
        The named columns that the terms come from; none if the fit was given a bare array.
    terms : LinearTerms or None
        How they give the terms, unless each is one.
    competing : dict of CoxFit
        The same model for each competing cause that occurred. All hazard ratios are then cause-specific.
    """

    names: tuple[str, ...]
    coefficients: Floats
    infinite: Bools
    ties: Ties
    robust: bool
    centre: Floats
    scale: Floats
    strata: NDArray[Any]
    _ridge: Floats = field(repr=False)
    _unit: Ints | None = field(repr=False)
    _is_clustered: bool = field(repr=False)
    _likelihood: PartialLikelihood = field(repr=False)
    covariates: tuple[Covariate, ...] = field(default=(), repr=False)
    terms: LinearTerms | None = field(default=None, repr=False)
    competing: "dict[Label, CoxFit]" = field(default_factory=dict, repr=False)

    @cached_property
    def _at_estimate(self) -> tuple[float, Floats, Floats]:
        return self._likelihood(self.coefficients * self.scale)

    @cached_property
    def _at_zero(self) -> tuple[float, Floats, Floats]:
        return self._likelihood(np.zeros(len(self.names)))

    @property
    def log_likelihood(self) -> float:
        """The log partial likelihood at the estimate, without the ridge."""
        return self._at_estimate[0]

    @property
    def null_log_likelihood(self) -> float:
        """The log partial likelihood with every coefficient 0."""
        return self._at_zero[0]

    @property
    def score_test(self) -> tuple[float, float]:
        """The chi-squared statistic and p-value for all coefficients being 0; robust if the errors are."""
        _, gradient, variance = self._at_zero
        if self.robust:
            variance = sum_of_squares(self._scores(np.zeros(len(self.names))), self._unit)
        step, _, rank, _ = np.linalg.lstsq(variance, gradient, rcond=1e-12)
        return float(gradient @ step), float(scipy.special.chdtrc(rank, gradient @ step))

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the information, to which the ridge adds."""
        inverse = np.linalg.pinv(self._at_estimate[2] + np.diag(self._ridge), hermitian=True)
        return np.asarray(inverse / np.outer(self.scale, self.scale))

    @cached_property
    def robust_covariance(self) -> Floats:
        """The sandwich estimate, over clusters if there are any, with no small-sample factor."""
        return sum_of_squares(self._influence, self._unit)

    @cached_property
    def _influence(self) -> Floats:
        return np.asarray((self._scores(self.coefficients * self.scale) * self.scale) @ self.covariance)

    def _scores(self, standardised: Floats) -> Floats:
        """Return each row's share of the gradient at these coefficients."""
        scores, n_rows = (
            self._likelihood.score_residuals(standardised),
            0 if self._unit is None else len(self._unit),
        )
        return np.column_stack([np.bincount(self._likelihood.rows, column, n_rows) for column in scores.T])

    @cached_property
    def corrections(self) -> list[Correction]:
        """How each term's limits and p-value allow for few clusters."""
        if not (self.robust and self._is_clustered and self._unit is not None):
            return [Correction()] * len(self.names)
        # The baseline hazard uses up one cluster, and so does each term that is constant within clusters.
        x, cluster = self._likelihood.x, self._unit[self._likelihood.rows]
        _, first, position = np.unique(cluster, return_index=True, return_inverse=True)
        n_parameters = 1 + int((x == x[first[position]]).all(axis=0).sum())
        return [Correction.if_few(column, self._unit, n_parameters) for column in self._influence.T]

    @property
    def standard_errors(self) -> Floats:
        """Of the coefficients; infinite where the coefficient is."""
        variances = np.diag(self.robust_covariance if self.robust else self.covariance)
        return np.sqrt(np.where(self.infinite, np.inf, variances))

    @property
    def summary(self) -> pd.DataFrame:
        """The result of `table` with 95% intervals."""
        return self.table()

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Return a row per term: `coefficient`, `se`, `hazard_ratio`, its `lower` and `upper`, and `p`."""
        errors = self.standard_errors
        margin = errors * [each.multiplier(level) for each in self.corrections]
        p_values = [
            each.p_value(z) for each, z in zip(self.corrections, self.coefficients / errors, strict=True)
        ]
        estimate = np.where(self.infinite, np.copysign(np.inf, self.coefficients), self.coefficients)
        with np.errstate(over="ignore"):
            columns = {
                "coefficient": estimate,
                "se": errors,
                "hazard_ratio": np.exp(estimate),
                "lower": np.exp(self.coefficients - margin),
                "upper": np.exp(self.coefficients + margin),
                "p": np.where(self.infinite, np.nan, p_values),
            }
        frame = pd.DataFrame(columns, pd.Index(self.names, name="term"))
        frame.attrs.update(ties=self.ties, errors="robust" if self.robust else "model")
        if self.competing:
            frame.attrs["hazard"] = "cause-specific"
        return frame

    def baseline_hazard(self, stratum: object = None) -> tuple[Floats, Floats]:
        """Return the event times and the cumulative hazard at `centre`, with ties treated as in the fit."""
        labels = self.strata.tolist()
        require_choice("stratum", stratum, labels)
        rows, steps = self._likelihood.hazard_steps(self.coefficients * self.scale)
        inside = self._likelihood.stratum[rows] == labels.index(stratum)
        return self._likelihood.time[rows[inside]], np.cumsum(steps[inside])

    def survival(self, x: Table | ArrayLike, times: ArrayLike, stratum: object = None) -> Floats:
        """Return curves of shape (n_rows, n_times).

        A table's columns are matched by name to the covariates, or the terms. An array holds rows of terms.
        """
        if self.competing:
            raise InputError(
                "One cause's hazard gives no survival curve where other events compete. For the chance of "
                "being free of all, fit with every cause in event_value; for each cause, see kaplan_meier."
            )
        rows = self._terms_of(x)
        risk = np.exp((_checked_terms(rows, self.names, len(rows))[0] - self.centre) @ self.coefficients)
        return np.exp(-np.outer(risk, read_steps(*self.baseline_hazard(stratum), times, 0)))

    def _terms_of(self, x: Table | ArrayLike) -> Floats:
        if isinstance(x, Mapping) or (isinstance(x, pd.Series) and x.index.inferred_type == "string"):
            x = pd.DataFrame({name: np.atleast_1d(values) for name, values in x.items()})
        if not self.covariates or not (hasattr(x, "columns") or isinstance(x, str | PathLike)):
            rows = checked_numbers("Terms", x)
            return np.atleast_2d(rows) if len(self.names) > 1 else rows.reshape(-1, *rows.shape[1:])
        sheet = read_table(x, [covariate.name for covariate in self.covariates])
        if self.terms is not None:
            has_covariates = all(covariate.name in sheet for covariate in self.covariates)
            if has_covariates or not all(name in sheet for name in self.names):
                return self.terms(code_features(sheet, self.covariates), missing=np.nan)
        return code_features(sheet, [Covariate(name) for name in self.names]).values


def fit_cox(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    at_risk_from: ArrayLike | None = None,
    id: ArrayLike | None = None,
    ties: Ties = "efron",
    ridge: ArrayLike = 0.0,
    robust: bool | None = None,
    names: Sequence[str] | None = None,
    tolerance: float = 1e-11,
) -> CoxFit:
    """Fit a proportional hazards model to right-censored times.

    Parameters
    ----------
    x : array-like of shape (n_rows, n_terms)
    time, event : array-like of shape (n_rows,)
    weights, strata, cluster : array-like of shape (n_rows,), optional
        Each stratum has its own baseline hazard. Rows of one cluster may depend on each other.
    at_risk_from, id : array-like of shape (n_rows,), optional
        Each row is at risk only after that time. Rows with one id are successive spells of one person.
    ties : {"efron", "breslow"}
    ridge : float or array-like of shape (n_terms,)
        Subtracts ``sum(ridge * coefficients**2) / 2`` from the log likelihood.
    robust : bool, optional
        Report sandwich errors. By default, if there are clusters, or weights that are not whole numbers.
    names : sequence of str, optional
        By default, those of a frame's columns.
    tolerance : float
        See `newton.maximise`.

    Returns
    -------
    CoxFit
    """
    require_choice("ties", ties, ("efron", "breslow"))
    time, event, weights = checked_outcome(time, event, weights)
    robust, entry = is_robust(robust, weights, cluster), checked_entry(at_risk_from, time)
    if names is None and hasattr(x, "columns"):
        names = [str(name) for name in x.columns]
    covariates = tuple(map(Covariate, () if names is None else names))
    x, names = _checked_terms(x, names, len(time))
    penalty = np.asarray(ridge, np.float64)
    if penalty.shape not in ((), (len(names),)) or not np.all((penalty >= 0) & (penalty < np.inf)):
        raise InputError(f"ridge must be a finite number of at least 0, or one for each term, not {ridge!r}.")
    if not penalty.all() and not weights[event].any():
        raise InputError("No row has the event, so there is nothing to fit. Check how events are coded.")
    stratum: Ints = np.zeros(len(time), np.int64)
    labels = np.array([None])
    if strata is not None:
        stratum, labels = label_codes("strata", strata, len(time))
    units = independent_units(cluster, id, len(time))

    centre = x.mean(axis=0)
    x = x - centre
    scale = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    scale[scale <= 1e-12 * np.abs(centre)] = 1  # constant up to rounding
    penalty = penalty / scale**2
    likelihood = PartialLikelihood.of(x / scale, time, event, weights, stratum, ties == "efron", entry)
    start, unit = np.zeros(len(names)), float(np.abs(likelihood.weights).mean())
    at_start = likelihood(start)
    if not penalty.all():
        free = np.flatnonzero(penalty == 0)
        _require_identified(at_start[2][np.ix_(free, free)] / weights[event].sum(), [names[i] for i in free])

    def per_unit_weight(point: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, information = likelihood(point) if point.any() else at_start
        return value / unit, gradient / unit, information / unit

    best = maximise(per_unit_weight, start, penalty / unit, tolerance)
    infinite = (np.abs(best.last_step) > RUNAWAY_STEP) & (penalty == 0)
    # The search for an infinite coefficient cannot end, and `infinite` says more than a warning would.
    coefficients = (best.point if infinite.any() else best.checked("the Cox model")) / scale
    return CoxFit(
        names,
        coefficients,
        infinite,
        ties,
        robust,
        centre,
        scale,
        labels,
        penalty,
        units,
        cluster is not None,
        likelihood,
        covariates,
    )


def _checked_terms(x: ArrayLike, names: Sequence[str] | None, n_rows: int) -> tuple[Floats, tuple[str, ...]]:
    terms = checked_numbers("Terms", x)
    terms = terms[:, None] if terms.ndim == 1 else terms
    if terms.ndim != 2 or len(terms) != n_rows or (names is not None and len(names) != terms.shape[1]):
        raise InputError(f"x needs {n_rows} rows and a column for each term, not the shape {terms.shape}.")
    names = tuple(f"x{column}" for column in range(terms.shape[1])) if names is None else tuple(names)
    if not (finite := np.isfinite(terms)).all():
        column = int(finite.all(axis=0).argmin())
        rows = some(np.flatnonzero(~finite[:, column]))
        raise InputError(f"{names[column]} is missing or infinite at positions {rows}; fill it in.")
    return terms, names


def _require_identified(information: Floats, names: Sequence[str]) -> None:
    """Name the terms that the data cannot tell apart, given the standardised information per event."""
    flat = np.diag(information) < 1e-12
    if flat.any():
        raise InputError(
            f"These terms never vary among the rows at risk of an event (within a stratum): "
            f"{some(names[i] for i in np.flatnonzero(flat).tolist())}. Leave them out."
        )
    spread = np.sqrt(np.diag(information))
    sizes, directions = np.linalg.eigh(information / np.outer(spread, spread))
    tangled = (np.abs(directions[:, sizes < 1e-11]) > 1e-4).any(axis=1)
    if tangled.any():
        raise InputError(
            f"These terms are collinear: {some((names[i] for i in np.flatnonzero(tangled).tolist()), 10)}. "
            "Leave one out, or set a ridge."
        )
