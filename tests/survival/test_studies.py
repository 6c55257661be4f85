"""The basics under competing events, late entry, weights and clusters: by hand, by brute force and by R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sojourn as sj
from sojourn.survival.few_clusters import Correction

REFERENCE = pd.read_csv(Path(__file__).parent / "reference/studies.csv", index_col="name")["values"]
BY_HAND = pd.DataFrame(
    {
        "start": [0, 0, 0, 0, 2, 2.5],
        "stop": [1, 2, 2, 4, 3, 5],
        "status": [1, 2, 0, 1, 1, 0],
        "x": [0, 1, 0, 1, 0, 1],
    }
)
SPELLS = {"start": "start", "stop": "stop", "event": "status"}


def agrees(name, values):
    expected = np.array(REFERENCE[name].replace("NA", "nan").split(), float)
    assert_allclose(np.ravel(values), expected, rtol=1e-6, err_msg=name)


def curves_agree(name, curves, times):
    agrees(name, curves.at(times)[["survival", "se", "lower", "upper"]])
    agrees(f"{name} median", curves.median())


def terms(fit):
    return fit.summary[["coefficient", "se"]].to_numpy()


def test_mgus2_agrees_with_r(shared):
    table = pd.read_csv(shared / "data/mgus2.csv")
    table = table.assign(w=0.5 + table.id % 3, entry=table.id % 2 * table.ptime * 0.3, site=table.id % 150)
    roles = {"time": "ptime", "event": "pstat", "competing_events": "death", "competing_times": "futime"}
    design = {"at_risk_from": "entry", "weights": "w", "clustered_by": "site"}
    for name, options in (("mgus2", {"group": "sex"}), ("mgus2 design", design)):
        found = sj.kaplan_meier(table, **roles, **options).incidence([12, 120, 240]).drop(columns="at_risk")
        agrees(f"{name} 1", found.xs("event", level="cause"))
        agrees(f"{name} 2", found.xs("death", level="cause"))
    agrees("mgus2 time lost", sj.kaplan_meier(table, **roles).time_lost(240)[["estimate", "se"]])
    fit = sj.cox_regression(table, covariates=["age", "sex"], **roles)
    agrees("mgus2 cox", [terms(fit), terms(fit.competing["death"])])


@pytest.mark.filterwarnings("ignore:Left out 3 events")
def test_flchain_agrees_with_r(shared):
    table = pd.read_csv(shared / "data/flchain.csv").eval("exit = age + futime / 365.25")
    roles = {"at_risk_from": "age", "time": "exit", "event": "death"}
    curves_agree("flchain", sj.kaplan_meier(table, group="sex", **roles), [60, 85, 95])
    fit = sj.cox_regression(table, covariates=["sex", "flc.grp"], **roles)
    agrees("flchain cox", terms(fit))
    agrees("flchain predicted", fit.survival({"sex": "M", "flc.grp": 5}, [70, 85]))


def test_heart_agrees_with_r(shared):
    table, roles = shared / "data/heart.csv", SPELLS | {"event": "event", "id": "id"}
    curves_agree("heart", sj.kaplan_meier(table, group="transplant", **roles), [30, 100, 300])
    agrees("heart score", sj.logrank_test(table, group="transplant", **roles).statistic)
    roles["covariates"] = ["age", "transplant"]
    agrees("heart cox", terms(sj.cox_regression(table, strata="surgery", **roles)))
    agrees("heart robust", terms(sj.cox_regression(table, cluster="id", **roles)))


def test_diabetic_agrees_with_r(shared):
    table = pd.read_csv(shared / "data/diabetic.csv").eval("w = risk / 7")
    roles = {"time": "time", "event": "status", "clustered_by": "id"}
    curves_agree("diabetic", sj.kaplan_meier(table, **roles), [12, 36, 60])
    agrees("diabetic cox", terms(sj.cox_regression(table, covariates=["trt", "age"], **roles)))
    agrees("diabetic score", sj.logrank_test(table, group="trt", weights="w", **roles).statistic)


def test_incidence_with_late_entry_by_hand():
    # At risk at 1, 2, 3 and 4: 4, 3 (not the one who enters at 2), 3 and 2. Free: 3/4, 1/2, 1/3 and 1/6.
    curves = sj.kaplan_meier(BY_HAND, competing_values=2, **SPELLS)
    found = curves.at([1, 2, 3, 4])
    assert found["at_risk"].tolist() == [4, 3, 3, 2]
    assert_allclose(found["survival"], [3 / 4, 1 / 2, 1 / 3, 1 / 6])
    assert_allclose(found["incidence (event)"], [1 / 4, 1 / 4, 5 / 12, 7 / 12])
    assert_allclose(found["incidence (2)"], [0, 1 / 4, 1 / 4, 1 / 4])
    assert_allclose(curves.incidence([1])["se"], [np.sqrt(1 / 4 * 3 / 4 / 4), 0])
    assert_allclose(curves.time_lost(4)["estimate"], [3 / 4 + 1 / 6, 2 / 4])
    assert curves.summary.loc["all"].tolist() == [6, 3, 1, 2.5]


def test_cox_and_log_rank_with_late_entry_by_hand():
    # With r = exp(b), the events at 1, 3 and 4 give 1 / (2 + 2r), 1 / (1 + 2r) and r / 2r; the competing
    # one at 2 gives r / (1 + 2r).
    roles = SPELLS | {"competing_values": 2}
    test = sj.logrank_test(BY_HAND, group="x", **roles)
    assert_allclose(test.expected, [1 / 2 + 1 / 3, 1 / 2 + 2 / 3 + 1])
    assert test.statistic == pytest.approx((7 / 6) ** 2 / (1 / 4 + 2 / 9))
    assert_allclose(test.competing[2].expected, [1 / 3, 2 / 3])
    with pytest.warns(sj.SojournWarning, match="0 or infinite"):
        fit = sj.cox_regression(BY_HAND, covariates="x", **roles)
    assert fit.summary["hazard_ratio"].tolist() == [0]
    with pytest.raises(sj.InputError, match="other events compete"):
        fit.survival({"x": 0}, [1])
    either = sj.cox_regression(BY_HAND, covariates="x", event_value=[1, 2], **SPELLS)
    r = np.exp(either.coefficients[0])
    assert 1 - r / (1 + r) - 4 * r / (1 + 2 * r) == pytest.approx(0, abs=1e-8)


def test_robust_errors_are_the_derivatives_in_each_clusters_weight():
    rng, n, step = np.random.default_rng(0), 60, 1e-6
    stop = rng.integers(2, 12, n)
    table = pd.DataFrame({"start": rng.integers(0, stop) * (rng.random(n) < 0.5), "stop": stop})
    table = table.assign(
        status=rng.integers(3, size=n), w=rng.uniform(0.5, 2, n), site=rng.integers(9, size=n)
    )

    def estimates(weights):
        curves = sj.kaplan_meier(
            table.assign(w=weights), competing_values=2, weights="w", clustered_by="site", **SPELLS
        )
        tables = curves.at([3, 9]), curves.incidence([3, 9]), curves.restricted_mean(8), curves.time_lost(8)
        return np.vstack([each.filter(["survival", "incidence", "estimate", "se"]) for each in tables]).T

    value, error = estimates(table.w)
    slopes = [(estimates(table.w * (1 + step * (table.site == site)))[0] - value) / step for site in range(9)]
    assert_allclose(error, np.linalg.norm(slopes, axis=0), rtol=1e-4)


def test_splitting_a_persons_row_or_dating_it_changes_nothing():
    rng, n = np.random.default_rng(1), 80
    whole = pd.DataFrame(
        {"id": range(n), "start": 0, "stop": rng.integers(0, 40, n), "x": rng.integers(2, size=n)}
    )
    whole = whole.assign(status=rng.integers(3, size=n), w=rng.uniform(1, 2, n))
    split = pd.concat([whole.assign(stop=whole.stop // 2, status=0), whole.assign(start=whole.stop // 2)])
    origin = pd.Timestamp("2020-01-01") + pd.to_timedelta(split.id, "D")
    dated = split.assign(
        **{name: origin.to_numpy() + pd.to_timedelta(split[name], "D") for name in ("start", "stop")}
    )

    def results(table):
        roles = SPELLS | {"id": "id", "competing_values": 2, "weights": "w"}
        curves, test = sj.kaplan_meier(table, **roles), sj.logrank_test(table, group="x", **roles)
        fit = sj.cox_regression(table, covariates="x", **roles)
        parts = curves.summary, curves.incidence([0, 20]), test.statistic, test.sizes, fit.summary
        return np.concatenate([np.ravel(part) for part in parts])

    lasting = whole.id[whole.stop > 0]
    assert_allclose(results(split[split.id.isin(lasting)]), results(whole[whole.id.isin(lasting)]))
    assert_allclose(results(dated[dated.id.isin(lasting)]), results(whole[whole.id.isin(lasting)]))
    at_once = sj.kaplan_meier(whole, event_value=[1, 2], **SPELLS).at([0])
    assert at_once["survival"].item() == pytest.approx(1 - ((whole.stop == 0) & (whole.status > 0)).mean())


def test_counts_stand_for_repeated_rows():
    table = BY_HAND.assign(count=[2, 1, 3, 1, 2, 2])
    repeated, roles = table.loc[table.index.repeat(table["count"])], SPELLS | {"competing_values": 2}
    assert_allclose(
        sj.kaplan_meier(table, weights="count", **roles).incidence(),
        sj.kaplan_meier(repeated, **roles).incidence(),
    )
    tests = (
        sj.logrank_test(table, group="x", weights="count", **roles),
        sj.logrank_test(repeated, group="x", **roles),
    )
    assert tests[0].statistic == pytest.approx(tests[1].statistic)


def test_few_equal_clusters_give_the_t_test_of_their_means():
    means = np.random.default_rng(0).normal(size=(2, 5))
    influence = ((means - means.mean(axis=1, keepdims=True)) / 5).ravel()
    correction = Correction.of(np.ones(30), np.repeat(np.arange(10), 3), n_parameters=2)
    z = (means[0].mean() - means[1].mean()) / np.linalg.norm(influence)
    assert correction.p_value(z) == pytest.approx(stats.ttest_ind(*means).pvalue)
    assert Correction.if_few(np.ones(200), np.arange(200) // 2) == Correction()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (BY_HAND.assign(id=[1, 2, 3, 4, 4, 6]), {"id": "id"}, "overlap in time in row 5"),
        (BY_HAND.assign(id=[1, 2, 3, 4, 1, 6]), {"id": "id"}, "after the person's event in row 5"),
        (BY_HAND.assign(id=[1, 2, 3, 4, 3, 6]).replace({"stop": {3: 2}}), {"id": "id"}, "row of no length"),
        (BY_HAND.replace({"stop": {3: 1}}), {}, "before it starts in row 5"),
        (BY_HAND.assign(late=1.5), {"at_risk_from": "late"}, "after the end of follow-up in row 1"),
        (BY_HAND, {"time": "stop", "stop": None}, "at_risk_from"),
    ],
)
def test_impossible_spells_are_refused(table, options, message):
    with pytest.raises(sj.InputError, match=message):
        sj.kaplan_meier(table, competing_values=2, **SPELLS | options)


def test_a_risk_set_that_empties_is_pointed_out():
    with pytest.warns(sj.SojournWarning, match="everybody at risk has left by 2"):
        sj.kaplan_meier(BY_HAND.drop(index=3), competing_values=2, **SPELLS)


def test_the_plot_shows_every_cause_and_the_numbers_at_risk():
    curves = sj.kaplan_meier(BY_HAND.assign(arm="$a$"), competing_values=2, group="arm", **SPELLS)
    ax = sj.plot_survival(curves, times=[0, 2, 4])
    assert [text.get_text() for text in ax.texts] == ["At risk", r"\$a\$", "4", "3", "2"]
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx([7 / 12, 1 / 4])
    assert sj.plot_survival(curves, "survival").lines[0].get_ydata()[-1] == pytest.approx(1 / 6)
