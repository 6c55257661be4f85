"""Every reference case computed by R's survival package."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from sojourn.survival.cox import fit_cox
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.logrank import logrank

read = cache(pd.read_csv)


def cases(shared, kind):
    found = [
        case
        for case in json.loads((shared / "golden/survival.json").read_text())["cases"]
        if case["kind"] == kind
    ]
    assert found
    for case in found:
        given = case["input"]
        table = read(shared / "data" / given["file"])
        for column, values in given.get("keep", {}).items():
            table = table[table[column].isin(values)]
        used = [given[role] for role in ("time", "event", "group", "weights", "cluster") if role in given]
        table = table.dropna(subset=used + given.get("covariates", []) + given.get("strata", []))
        time, event = table[given["time"]], table[given["event"]].isin(given["event_values"])
        if look := given.get("as_of"):
            entry, at = table[look["entry"]], look["at"]
            followed = (
                (pd.Timestamp(at) - pd.to_datetime(entry)).dt.days if isinstance(at, str) else at - entry
            )
            time, event = np.minimum(time, followed)[followed > 0], (event & (time <= followed))[followed > 0]
            table = table[followed > 0]
        strata = table.groupby(given["strata"]).ngroup() if "strata" in given else None
        yield case["id"], given, case["expected"], table, time, event, strata


def check(name, found, expected, tolerance):
    for key, value in found.items():
        wanted = np.array(expected[key], float)
        np.testing.assert_allclose(value, wanted, tolerance, tolerance, err_msg=f"{name}: {key}")


def test_cox_regression_matches_r(shared):
    for name, given, expected, table, time, event, strata in cases(shared, "coxph"):
        columns = []
        for covariate in given["covariates"]:
            levels = given.get("levels", {}).get(covariate)
            columns += [table[covariate] == level for level in levels[1:]] if levels else [table[covariate]]
        roles = {role: table[given[role]] for role in ("weights", "cluster") if role in given}
        fit = fit_cox(np.column_stack(columns), time, event, strata=strata, ties=given["ties"], **roles)
        found = {
            "n": len(table),
            "coef": fit.coefficients,
            "se": np.sqrt(np.diag(fit.covariance)),
            "robust_se": np.sqrt(np.diag(fit.robust_covariance)),
            "covariance": fit.covariance,
            "loglik_null": fit.null_log_likelihood,
            "loglik": fit.log_likelihood,
            "score_test": replace(fit, robust=False).score_test[0],
        }
        check(name, found, expected, 1e-6)
        assert not fit.infinite.any()


def test_kaplan_meier_matches_r(shared):
    for name, given, expected, table, time, event, _ in cases(shared, "survfit"):
        labels, times = table[given["group"]], given["times"]
        for group in expected["groups"]:
            rows = labels == (float(group["group"]) if labels.dtype.kind in "if" else group["group"])
            curve = fit_kaplan_meier(time[rows], event[rows])
            found = {
                "n_risk": curve.at_risk_at(times),
                "survival": curve.at(times),
                "se": curve.standard_error(times),
                "nelson_aalen": curve.cumulative_hazard(times),
                "median": curve.median,
            }
            found["lower_log"], found["upper_log"] = curve.interval(times, scale="log")
            found["lower_loglog"], found["upper_loglog"] = curve.interval(times)
            found["rmst"], found["rmst_se"] = curve.restricted_mean(given["tau"])
            check(name, found, group, 1e-9)
            if "curve" in group:
                steps = {"time": curve.times, "n_risk": curve.at_risk, "n_event": curve.events}
                steps |= {"survival": curve.survival, "se": curve.standard_error(curve.times)}
                check(
                    name, {key: value[curve.events > 0] for key, value in steps.items()}, group["curve"], 1e-9
                )


def test_logrank_matches_r(shared):
    for name, given, expected, table, time, event, strata in cases(shared, "survdiff"):
        labels = table[given["group"]]
        order = [float(label) if labels.dtype.kind in "if" else label for label in expected["groups"]]
        test = logrank(time, event, labels.map(order.index), strata, given["rho"])
        found = {"n": test.sizes, "observed": test.observed, "expected": test.expected}
        found |= {"variance": test.variance, "chisq": test.statistic, "df": test.degrees_of_freedom}
        check(name, found | {"p": test.p_value}, expected, 1e-9)


def test_weighted_curves_of_fixed_regimes_match_r(shared):
    for name, given, expected, table, time, event, _ in cases(shared, "regime_survfit"):
        regime = given["regime"]
        weights = (table.a1 == regime["a1"]) * np.where(table.a2.isna(), 1, 2 * (table.a2 == regime["a2"]))
        curve = fit_kaplan_meier(time, event, weights)
        found = {"survival": curve.at(given["times"]), "rmst": curve.restricted_mean(given["tau"])[0]}
        check(name, found, expected, 1e-9)
