"""Kaplan-Meier curves, the log-rank test and Cox regression from a table and the names of its columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sojourn.aliases import Bools, Label, Table
from sojourn.data.covariates import learn_features
from sojourn.data.design import LinearTerms
from sojourn.errors import InputError, some, warn
from sojourn.survival.at_risk import is_robust
from sojourn.survival.cox import CoxFit, Ties, fit_cox
from sojourn.survival.curves import EVENT, SurvivalCurves
from sojourn.survival.follow_up import FollowUp, read_follow_up
from sojourn.survival.incidence import Incidence
from sojourn.survival.kaplan_meier import KaplanMeier, fit_kaplan_meier
from sojourn.survival.logrank import LogRank, logrank
from sojourn.tables.events import Codes
from sojourn.tables.labels import codes_of, comparable, several
from sojourn.tables.reader import Sheet, Where

Names = str | Sequence[str] | None


def kaplan_meier(
    table: Table,
    *,
    time: str | None = None,
    event: str | None = None,
    group: str | None = None,
    start: str | None = None,
    stop: str | None = None,
    censored: str | None = None,
    event_value: Codes = None,
    no_event_values: Codes = None,
    competing_values: Codes = None,
    competing_events: Names = None,
    competing_times: Names = None,
    at_risk_from: str | None = None,
    id: str | None = None,
    weights: str | None = None,
    clustered_by: str | None = None,
    robust: bool | None = None,
    date_order: str | None = None,
    where: Where = None,
    encoding: str | None = None,
) -> SurvivalCurves:
    """Estimate a survival curve and each cause's cumulative incidence, for all rows or for each group.

    Parameters
    ----------
    table : frame or path
    time, event, group : str
    start, stop : str
        In place of `time`: the row is at risk after its start, until its stop. Numbers count from 0, and
        dates are days from the person's first start.
    censored : str
        In place of `event`, a column in which 0 is the event and any positive code is censored.
    event_value, no_event_values, competing_values : label or list of labels, optional
        The codes of the event, of none, and of events that rule it out, as for `Trajectories`.
    competing_events, competing_times : str or list of str, optional
        The flag and the time of each competing event that has columns of its own.
    at_risk_from : str, optional
        When the person came under observation, on the clock of the other times.
    id : str, optional
        Links the rows of a person who has several.
    weights, clustered_by : str, optional
        The columns of each row's weight, and of the independent unit.
    robust : bool, optional
        Report robust errors, and read weights as sampling weights, not as counts of rows. By default, if
        there are clusters, or weights that are not whole numbers.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read dates such as 01/02/2024.
    where : mapping, optional
        Keep only the rows with these values, as in ``{"PARAMCD": "OS"}``.
    encoding : str, optional
        The encoding of a file's text, unless it is UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    SurvivalCurves
    """
    columns = {name: value for name, value in locals().items() if name not in ("table", "group", "robust")}
    everybody = read_follow_up(table, [group], **columns)
    if EVENT in everybody.causes:
        raise InputError(f"A competing cause cannot be called {EVENT!r}, like the one studied. Rename it.")
    codes, labels = np.zeros(len(everybody.time), int), ("all",)
    if group is not None:
        codes, labels = everybody.sheet[group].labels(required=True)  # type: ignore[assignment]
    mass = np.ones(len(codes)) if everybody.weights is None else everybody.weights
    robust = is_robust(robust, mass, everybody.cluster)
    result = SurvivalCurves({}, {}, {})
    for code, label in enumerate(labels):
        if not len(members := np.flatnonzero((codes == code) & (mass > 0))):
            continue
        rows = everybody.take(members)
        if rows.cluster is not None and np.ptp(rows.cluster) == 0:
            raise InputError(
                f"Group {label} lies in one cluster, so it has no error. Leave out clustered_by."
            )
        curve = fit_kaplan_meier(rows.time, rows.outcome > 0, robust=robust, **_design(rows))
        _warn_of_empty_risk_set(label, curve)
        by_cause = {EVENT: rows.outcome == 1, **rows.competing}
        people = slice(None) if rows.person is None else np.unique(rows.person, return_index=True)[1]
        result.curves[label], result.sizes[label] = curve, mass[members][people].sum()
        result.incidences[label] = {cause: Incidence(curve, marked) for cause, marked in by_cause.items()}
    return result


def logrank_test(
    table: Table,
    *,
    group: str,
    strata: Names = None,
    rho: float = 0,
    robust: bool | None = None,
    **columns: Any,
) -> LogRank:
    """Test whether groups differ in survival or, with competing events, in the hazard of each cause.

    Parameters
    ----------
    table : frame or path
    group : str
    strata : str or list of str, optional
        Rows are compared only with rows that agree on these columns.
    rho : float
        0 is the log-rank test; 1 is Peto and Peto's, which stresses early differences.
    robust, **columns
        `time`, `event` and the other arguments of `kaplan_meier`.

    Returns
    -------
    LogRank
    """
    rows = read_follow_up(table, [group, *several(strata)], **columns)
    groups, stratum = _labels(rows.sheet, group), _strata(rows.sheet, strata)

    def test(event: Bools) -> LogRank:
        return logrank(rows.time, event, groups, stratum, rho, robust=robust, **_design(rows))

    return replace(
        test(rows.outcome == 1), competing={cause: test(its) for cause, its in rows.competing.items()}
    )


def cox_regression(
    table: Table,
    *,
    covariates: str | Sequence[str],
    categorical: Sequence[str] = (),
    strata: Names = None,
    cluster: str | None = None,
    ties: Ties = "efron",
    ridge: float = 0,
    robust: bool | None = None,
    **columns: Any,
) -> CoxFit:
    """Fit a proportional hazards model. A missing value is refused: its row is not dropped.

    Parameters
    ----------
    table : frame or path
    covariates : str or list of str
        A category gives a term such as ``arm=B`` for each level after the first.
    categorical : list of str
        Covariates whose numbers are codes.
    strata : str or list of str, optional
        Each combination of these columns has its own baseline hazard.
    cluster : str, optional
        Another name for `clustered_by`.
    ties : {"efron", "breslow"}
    ridge : float
        The penalty on the standardised coefficients, so that no column's unit matters.
    robust, **columns
        `time`, `event` and the other arguments of `kaplan_meier`, but for `group`.

    Returns
    -------
    CoxFit
        With competing events its hazard ratios are cause-specific, and `competing` holds the other causes'.
    """
    if cluster is not None and columns.get("clustered_by") is not None:
        raise InputError("cluster and clustered_by mean the same. Give one of them.")
    columns |= {} if cluster is None else {"clustered_by": cluster}
    rows = read_follow_up(table, [*several(covariates), *several(strata)], **columns)
    sheet = rows.sheet
    if not several(covariates):
        raise InputError("Name at least one covariate.")
    features = learn_features(sheet, several(covariates), categorical)
    for column, values in zip(features.columns, features.values.T, strict=True):
        sheet[column.name].refuse(
            np.isnan(values), "has no value", "Fill in these cells, or leave out the rows."
        )
    terms = LinearTerms.treatment_coded(features)
    x = terms(features)
    settings = {
        "strata": _strata(sheet, strata),
        "ties": ties,
        "ridge": ridge * x.var(axis=0),
        "robust": robust,
    }

    def model(event: Bools, which: str) -> CoxFit:
        fit = fit_cox(x, rows.time, event, names=terms.names, **settings | _design(rows))
        if fit.infinite.any():
            warn(
                f"The hazard ratio{which} is 0 or infinite for {some(np.array(fit.names)[fit.infinite])}: "
                "the events fall wholly on one side. Merge rare levels, or set a ridge."
            )
        return replace(fit, covariates=features.columns, terms=terms)

    studied = model(rows.outcome == 1, "")
    competing = {cause: model(its, f" of {cause}") for cause, its in rows.competing.items() if its.any()}
    return replace(
        studied,
        competing={cause: replace(fit, competing={EVENT: studied}) for cause, fit in competing.items()},
    )


def _design(rows: FollowUp) -> dict[str, Any]:
    """Return the arguments that the three functions on arrays share."""
    return {"at_risk_from": rows.entry, "weights": rows.weights, "cluster": rows.cluster, "id": rows.person}


def _warn_of_empty_risk_set(group: Label, curve: KaplanMeier) -> None:
    """Warn where everybody at risk leaves before others enter, so that nothing links the two parts."""
    if curve.rows.entry is None:
        return
    emptied = curve.at_risk[:-1] == curve.rows.exits(np.ones(len(curve.event), bool))[:-1]
    if emptied.any():
        warn(
            f"In group {group}, everybody at risk has left by {curve.times[:-1][emptied][-1]:g}, before the "
            "others enter, so the curve rests on too few. Start later: raise the earlier entries to a time "
            "at which many are at risk, and leave out those who have left by then."
        )


def _labels(sheet: Sheet, name: str) -> NDArray[Any]:
    codes, levels = sheet[name].labels(required=True)
    return (np.fromiter(comparable(levels), object) if codes_of(levels) else pd.Index(levels).to_numpy())[
        codes
    ]


def _strata(sheet: Sheet, names: Names) -> ArrayLike | None:
    """Return each row's stratum: a label, or with several columns a tuple of labels."""
    columns = [_labels(sheet, name) for name in several(names)]
    if len(columns) > 1:
        return np.fromiter(zip(*(column.tolist() for column in columns), strict=True), object)
    return columns[0] if columns else None
