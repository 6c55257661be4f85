"""Kaplan-Meier curves, the log-rank test and Cox regression from a table and the names of its columns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.data.covariates import learn_features
from sojourn.errors import InputError, SojournWarning, require_positive, some
from sojourn.survival.cox import CoxFit, Ties, fit_cox
from sojourn.survival.kaplan_meier import KaplanMeier, fit_kaplan_meier, normal_quantile
from sojourn.survival.logrank import LogRank, logrank
from sojourn.survival.ties import reaches
from sojourn.tables.labels import several
from sojourn.tables.reader import Sheet, read_table

Codes = Label | Sequence[Label] | None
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
            at = curve.times[curve.events > 0] if times is None else np.asarray(times, float).reshape(-1)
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
    event: str,
    group: str | None = None,
    weights: str | None = None,
    event_value: Codes = None,
    no_event_values: Codes = None,
) -> SurvivalCurves:
    """Estimate a survival curve, or one for each group.

    Parameters
    ----------
    table : frame or path
    time, event : str
    group, weights : str, optional
        Standard errors read a weight as a number of identical rows.
    event_value, no_event_values : label or list of labels, optional
        The codes that mean the event and those that do not, as for `Trajectories`.

    Returns
    -------
    SurvivalCurves
    """
    sheet, times, events = _read(table, time, event, event_value, no_event_values)
    codes, labels = (
        (np.zeros(len(sheet), int), ("all",)) if group is None else sheet[group].labels(required=True)
    )
    mass = _weights(sheet, weights)
    mass = np.ones(len(sheet)) if mass is None else mass
    members = {label: (codes == code) & (mass > 0) for code, label in enumerate(labels)}
    return SurvivalCurves(
        {
            label: fit_kaplan_meier(times[rows], events[rows], mass[rows])
            for label, rows in members.items()
            if rows.any()
        }
    )


def logrank_test(
    table: Table,
    *,
    time: str,
    event: str,
    group: str,
    strata: Names = None,
    rho: float = 0,
    event_value: Codes = None,
    no_event_values: Codes = None,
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
    event_value, no_event_values : label or list of labels, optional
        As for `kaplan_meier`.

    Returns
    -------
    LogRank
    """
    sheet, times, events = _read(table, time, event, event_value, no_event_values)
    return logrank(times, events, _labels(sheet, group), _strata(sheet, strata), rho)


def cox_regression(
    table: Table,
    *,
    time: str,
    event: str,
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
        Report sandwich errors. By default, whenever there are weights or clusters.
    event_value, no_event_values : label or list of labels, optional
        As for `kaplan_meier`.

    Returns
    -------
    CoxFit
    """
    sheet, times, events = _read(table, time, event, event_value, no_event_values)
    features, terms = learn_features(sheet, several(covariates), categorical), []
    for column, values in zip(features.columns, features.values.T, strict=True):
        sheet[column.name].refuse(
            np.isnan(values), "has no value", "Fill in these cells, or leave out the rows."
        )
        if column.levels is None or len(present := np.unique(values).astype(int)) < 2:
            terms.append((column.name, values))
        else:
            terms += [(f"{column.name}={column.levels[code]}", values == code) for code in present[1:]]
    if not terms:
        raise InputError("Name at least one covariate.")
    x = np.column_stack([values for _, values in terms]).astype(np.float64)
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
        names=[name for name, _ in terms],
    )
    if fit.infinite.any():
        warnings.warn(
            f"The hazard ratio is 0 or infinite for {some(np.array(fit.names)[fit.infinite])}: the events "
            "fall wholly on one side. Merge rare levels, or set a ridge.",
            SojournWarning,
            stacklevel=2,
        )
    return fit


def _is_known(curve: KaplanMeier, times: Floats | float) -> Bools:
    return np.asarray(reaches(curve.times[-1], times) | (curve.survival[-1] == 0))


def _read(
    table: Table, time: str, event: str, event_value: Codes, others: Codes
) -> tuple[Sheet, Floats, Bools]:
    sheet = read_table(table, [time, event])
    return sheet, sheet[time].times(), sheet[event].events(event_value, others) == 1


def _weights(sheet: Sheet, name: str | None) -> Floats | None:
    if name is None:
        return None
    weights = sheet[name].numbers(required=True)
    sheet[name].refuse(weights < 0, "has negative weights", "A weight is 0 or more.")
    sheet[name].refuse(np.full(len(weights), not weights.any()), "is 0", "Give some row a weight.")
    return weights


def _labels(sheet: Sheet, name: str) -> NDArray[Any]:
    codes, levels = sheet[name].labels(required=True)
    return pd.Index(levels).to_numpy()[codes]


def _clusters(sheet: Sheet, name: str) -> Ints:
    codes, ids = sheet[name].ids()
    sheet[name].refuse(np.full(len(codes), len(ids) < 2), "has one cluster", "Robust errors need many.")
    return codes


def _strata(sheet: Sheet, names: Names) -> ArrayLike | None:
    """Return each row's stratum: a label, or with several columns a tuple of labels."""
    columns = [_labels(sheet, name) for name in several(names)]
    if len(columns) > 1:
        return pd.MultiIndex.from_arrays(columns).to_numpy()
    return columns[0] if columns else None
