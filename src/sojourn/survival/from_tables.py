"""Kaplan-Meier curves, the log-rank test and Cox regression from a table and the names of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.data.covariates import learn_features
from sojourn.data.design import LinearTerms
from sojourn.errors import InputError, require_positive, some, warn
from sojourn.survival.cox import CoxFit, Ties, fit_cox
from sojourn.survival.kaplan_meier import KaplanMeier, fit_kaplan_meier, normal_quantile
from sojourn.survival.logrank import LogRank, logrank
from sojourn.survival.ties import are_counts, checked_numbers, reaches
from sojourn.tables.events import Codes, EventCoding, event_column
from sojourn.tables.labels import codes_of, comparable, several
from sojourn.tables.reader import Sheet, Where, read_table

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class SurvivalCurves:
    """A Kaplan-Meier curve for each group.

    Attributes
    ----------
    curves : dict of KaplanMeier
        By the group's label, or "all".
    """

    curves: dict[Label, KaplanMeier]

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each group: `n`, `events` and the `median`, which is empty if it is not reached."""
        rows = [(curve.at_risk[0], curve.events.sum(), curve.median) for curve in self.curves.values()]
        return pd.DataFrame(rows, pd.Index(self.curves, name="group"), ["n", "events", "median"])

    def at(
        self,
        times: ArrayLike | None = None,
        level: float = 0.95,
        scale: Literal["log-log", "log"] = "log-log",
    ) -> pd.DataFrame:
        """Return `at_risk`, `survival`, `se`, `lower`, `upper` and `cumulative_hazard` by group and time.

        By default the times are each group's event times. Past a group's last time the estimates are empty,
        unless its curve has reached 0.
        """
        frames = {}
        for label, curve in self.curves.items():
            at = (
                curve.times[curve.events > 0]
                if times is None
                else checked_numbers("Times", times).reshape(-1)
            )
            columns = {"survival": curve.at(at), "se": curve.standard_error(at)}
            columns["lower"], columns["upper"] = curve.interval(at, level, scale)
            columns["cumulative_hazard"] = curve.cumulative_hazard(at)
            unknown = np.where(_is_known(curve, at), 0, np.nan)
            estimates = {name: values + unknown for name, values in columns.items()}
            frames[label] = pd.DataFrame({"at_risk": curve.at_risk_at(at), **estimates}, at)
        return pd.concat(frames, names=["group", "time"])

    def restricted_mean(self, horizon: float, level: float = 0.95) -> pd.DataFrame:
        """Return each group's mean time to the `horizon`: `estimate`, `se`, `lower` and `upper`."""
        require_positive("horizon", horizon)
        for label, curve in self.curves.items():
            if not _is_known(curve, horizon):
                raise InputError(
                    f"Group {label} is followed only to {curve.times[-1]:g}, short of {horizon:g}. "
                    "Choose an earlier horizon."
                )
        mean, error = np.array([curve.restricted_mean(horizon) for curve in self.curves.values()]).T
        margin = normal_quantile(level) * error
        columns = {"estimate": mean, "se": error, "lower": mean - margin, "upper": mean + margin}
        return pd.DataFrame(columns, pd.Index(self.curves, name="group")).assign(horizon=horizon)


def kaplan_meier(
    table: Table,
    *,
    time: str,
    event: str | None = None,
    censored: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    robust: bool | None = None,
    event_value: Codes = None,
    no_event_values: Codes = None,
    where: Where = None,
    encoding: str | None = None,
) -> SurvivalCurves:
    """Estimate a survival curve, or one for each group.

    Parameters
    ----------
    table : frame or path
    time, event : str
    censored : str
        In place of `event`, a column in which 0 is the event and any positive code is censored.
    group, weights : str, optional
    robust : bool, optional
        Read weights as sampling weights, not as counts of rows. By default, unless they are whole numbers.
    event_value, no_event_values : label or list of labels, optional
        The codes that mean the event and those that do not, as for `Trajectories`.
    where : mapping, optional
        Keep only the rows with these values, as in ``{"PARAMCD": "OS"}``.
    encoding : str, optional
        The encoding of a file's text, unless it is UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    SurvivalCurves
    """
    event, coding = event_column(event, censored, event_value, no_event_values)
    sheet = read_table(table, [time, event, group, weights], where=where, encoding=encoding)
    times, events = _outcome(sheet, time, event, coding)
    codes, labels = (
        (np.zeros(len(sheet), int), ("all",)) if group is None else sheet[group].labels(required=True)
    )
    mass = _weights(sheet, weights)
    mass = np.ones(len(sheet)) if mass is None else mass
    robust = not are_counts(mass) if robust is None else robust
    members = {label: (codes == code) & (mass > 0) for code, label in enumerate(labels)}
    return SurvivalCurves(
        {
            label: fit_kaplan_meier(times[rows], events[rows], mass[rows], robust)
            for label, rows in members.items()
            if rows.any()
        }
    )


def logrank_test(
    table: Table,
    *,
    time: str,
    event: str | None = None,
    censored: str | None = None,
    group: str,
    strata: Names = None,
    rho: float = 0,
    event_value: Codes = None,
    no_event_values: Codes = None,
    where: Where = None,
    encoding: str | None = None,
) -> LogRank:
    """Test whether groups differ in survival.

    Parameters
    ----------
    table : frame or path
    time, event, group : str
    strata : str or list of str, optional
        Rows are compared only with rows that agree on these columns.
    rho : float
        0 is the log-rank test; 1 is Peto and Peto's, which stresses early differences.
    censored, event_value, no_event_values, where, encoding : optional
        As for `kaplan_meier`.

    Returns
    -------
    LogRank
    """
    event, coding = event_column(event, censored, event_value, no_event_values)
    sheet = read_table(table, [time, event, group, *several(strata)], where=where, encoding=encoding)
    times, events = _outcome(sheet, time, event, coding)
    return logrank(times, events, _labels(sheet, group), _strata(sheet, strata), rho)


def cox_regression(
    table: Table,
    *,
    time: str,
    event: str | None = None,
    censored: str | None = None,
    covariates: str | Sequence[str],
    categorical: Sequence[str] = (),
    strata: Names = None,
    weights: str | None = None,
    cluster: str | None = None,
    ties: Ties = "efron",
    ridge: float = 0,
    robust: bool | None = None,
    event_value: Codes = None,
    no_event_values: Codes = None,
    where: Where = None,
    encoding: str | None = None,
) -> CoxFit:
    """Fit a proportional hazards model. A missing value is refused: no row is dropped.

    Parameters
    ----------
    table : frame or path
    time, event : str
    covariates : str or list of str
        A category gives a term such as ``arm=B`` for each level after the first.
    categorical : list of str
        Covariates whose numbers are codes.
    strata : str or list of str, optional
        Each combination of these columns has its own baseline hazard.
    weights, cluster : str, optional
    ties : {"efron", "breslow"}
    ridge : float
        The penalty on the standardised coefficients, so that no column's unit matters.
    robust : bool, optional
        Report sandwich errors. By default, if there are clusters, or weights that are not whole numbers.
    censored, event_value, no_event_values, where, encoding : optional
        As for `kaplan_meier`.

    Returns
    -------
    CoxFit
    """
    event, coding = event_column(event, censored, event_value, no_event_values)
    expect = [time, event, weights, cluster, *several(covariates), *several(strata)]
    sheet = read_table(table, expect, where=where, encoding=encoding)
    times, events = _outcome(sheet, time, event, coding)
    if not several(covariates):
        raise InputError("Name at least one covariate.")
    features = learn_features(sheet, several(covariates), categorical)
    for column, values in zip(features.columns, features.values.T, strict=True):
        sheet[column.name].refuse(
            np.isnan(values), "has no value", "Fill in these cells, or leave out the rows."
        )
    terms = LinearTerms.treatment_coded(features)
    x = terms(features)
    fit = fit_cox(
        x,
        times,
        events,
        weights=_weights(sheet, weights),
        strata=_strata(sheet, strata),
        cluster=None if cluster is None else _clusters(sheet, cluster),
        ties=ties,
        ridge=ridge * x.var(axis=0),
        robust=robust,
        names=terms.names,
    )
    if fit.infinite.any():
        warn(
            f"The hazard ratio is 0 or infinite for {some(np.array(fit.names)[fit.infinite])}: the events "
            "fall wholly on one side. Merge rare levels, or set a ridge."
        )
    return replace(fit, covariates=features.columns, terms=terms)


def _is_known(curve: KaplanMeier, times: Floats | float) -> Bools:
    return np.asarray(reaches(curve.times[-1], times) | (curve.survival[-1] == 0))


def _outcome(sheet: Sheet, time: str, event: str | None, coding: EventCoding) -> tuple[Floats, Bools]:
    if event is None:
        raise InputError("Name the column of the event, or else in censored the one that flags censoring.")
    times, events = sheet[time].times(), coding.read(sheet[event]) == 1
    if coding.censored and not events.any() and len(sheet[event].distinct[1]) > 1:
        raise InputError(
            f"Column {event!r} is given as censored, where 0 is the event, but it has several codes and no "
            "0. Name it in event instead, with event_value and no_event_values."
        )
    return times, events


def _weights(sheet: Sheet, name: str | None) -> Floats | None:
    if name is None:
        return None
    weights = sheet[name].numbers(required=True)
    sheet[name].refuse(weights < 0, "has negative weights", "A weight is 0 or more.")
    sheet[name].refuse(np.full(len(weights), not weights.any()), "is 0", "Give some row a weight.")
    return weights


def _labels(sheet: Sheet, name: str) -> NDArray[Any]:
    codes, levels = sheet[name].labels(required=True)
    return (np.fromiter(comparable(levels), object) if codes_of(levels) else pd.Index(levels).to_numpy())[
        codes
    ]


def _clusters(sheet: Sheet, name: str) -> Ints:
    codes, ids = sheet[name].ids()
    sheet[name].refuse(np.full(len(codes), len(ids) < 2), "has one cluster", "Robust errors need many.")
    return codes


def _strata(sheet: Sheet, names: Names) -> ArrayLike | None:
    """Return each row's stratum: a label, or with several columns a tuple of labels."""
    columns = [_labels(sheet, name) for name in several(names)]
    if len(columns) > 1:
        return np.fromiter(zip(*(column.tolist() for column in columns), strict=True), object)
    return columns[0] if columns else None
