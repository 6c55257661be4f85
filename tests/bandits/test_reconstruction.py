import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sojourn import InputError, SojournWarning, reconstruct
from sojourn.survival.cox import fit_cox
from sojourn.survival.kaplan_meier import fit_kaplan_meier

CURVE = pd.DataFrame({"arm": "a", "time": [0, 1, 3, 6, 8], "survival": [1, 0.8, 0.6, 0.3, 0.3]})
AT_RISK = pd.DataFrame({"arm": "a", "time": [0, 4], "n_risk": [10, 6]})


def figure(rows, n_reports=6):
    """The points and numbers at risk that a paper would show."""
    reports = np.linspace(0, rows["time"].max(), n_reports, endpoint=False)
    curves, at_risk = [], []
    for arm, own in rows.groupby("arm"):
        curve = fit_kaplan_meier(own["time"], own["event"])
        points = {"time": np.append(0, curve.times), "survival": np.append(1, curve.survival)}
        curves.append(pd.DataFrame({"arm": arm, **points}))
        at_risk.append(pd.DataFrame({"arm": arm, "time": reports, "n_risk": curve.at_risk_at(reports)}))
    return pd.concat(curves), pd.concat(at_risk)


def trial(seed, n):
    rng = np.random.default_rng(seed)
    arm = np.arange(n) % 2
    times, censoring = rng.exponential(10 + 5 * arm), rng.uniform(0, 30, n)
    return pd.DataFrame({"arm": arm, "time": np.minimum(times, censoring), "event": times <= censoring})


def log_hazard_ratio(rows):
    second = (rows["arm"] != rows["arm"].min()).to_numpy(float)[:, None]
    return fit_cox(second, rows["time"], rows["event"]).coefficients[0]


def assert_at_risk(rows, at_risk):
    found = [((rows["arm"] == arm) & (rows["time"] >= time)).sum() for arm, time, _ in at_risk.to_numpy()]
    assert_array_equal(found, at_risk["n_risk"])


def test_with_only_a_size_nobody_is_censored_before_the_end():
    rows = reconstruct(CURVE, sizes={"a": 10})
    assert rows["time"].tolist() == [1, 1, 3, 3, 6, 6, 6, 8, 8, 8]
    assert rows["event"].tolist() == [1] * 7 + [0] * 3


def test_percentages_may_carry_their_sign():
    signed = CURVE.assign(survival=["100%", "80.0%", "60 %", "30%", "30"])
    assert reconstruct(signed, sizes=10).equals(reconstruct(CURVE, sizes=10))


def test_numbers_at_risk_place_the_censoring():
    # Two of 10 die at 0.5, four leave at even intervals, and a quarter of the other four die at 3.5.
    curve = CURVE.assign(time=[0, 0.5, 3.5, 6, 6])
    rows = reconstruct(curve, AT_RISK.assign(n_risk=[10, 3]))
    early = rows[rows["time"] < 4]
    assert_allclose(early["time"], [0.5, 0.5, 0.8, 1.6, 2.4, 3.2, 3.5])
    assert early["event"].tolist() == [1, 1, 0, 0, 0, 0, 1]


@given(st.integers(0, 10**6), st.integers(20, 600), st.integers(2, 12))
def test_rebuilt_rows_have_exactly_the_numbers_at_risk(seed, n, n_reports):
    curves, at_risk = figure(trial(seed, n), n_reports)
    assert_at_risk(reconstruct(curves, at_risk), at_risk)


def test_a_shuffled_noisy_tracing_in_percent_gives_the_trial_back():
    rows, rng = trial(1, 800), np.random.default_rng(0)
    curves, at_risk = figure(rows)
    curves["survival"] = 100 * curves["survival"] + rng.normal(0, 0.3, len(curves))
    curves["time"] += rng.normal(0, 0.03, len(curves))
    rebuilt = reconstruct(curves.sample(frac=1, random_state=0), at_risk)
    assert log_hazard_ratio(rebuilt) == pytest.approx(log_hazard_ratio(rows), abs=0.02)
    assert rebuilt["event"].sum() == pytest.approx(rows["event"].sum(), rel=0.02)


def test_a_tall_step_traced_with_a_backward_lean_stays_one_step():
    curve = CURVE.assign(time=[0, 3.02, 2.98, 8, 8], survival=[1, 1, 0.6, 0.6, 0.6])
    assert reconstruct(curve, sizes=10).query("event == 1")["time"].tolist() == [3.02] * 4


def test_total_events_stand_in_for_numbers_at_risk():
    rows = trial(2, 800)
    totals = rows.groupby("arm")["event"].sum().to_dict()
    rebuilt = reconstruct(figure(rows)[0], sizes=400, total_events=totals)
    assert rebuilt.groupby("arm")["event"].sum().to_dict() == pytest.approx(totals, abs=1)
    with pytest.warns(SojournWarning, match="implies 70 events"):
        reconstruct(CURVE, sizes=100, total_events={"a": 95})


@pytest.mark.parametrize(
    ("curve", "at_risk", "settings", "message"),
    [
        (CURVE, None, {}, "needs its number of patients"),
        (CURVE, AT_RISK[1:], {}, "needs its number of patients"),
        (CURVE, AT_RISK, {"sizes": 12}, "10 are at risk at time 0"),
        (CURVE, None, {"sizes": {"b": 5}}, "names the arm 'b'"),
        (CURVE.assign(survival=1 - CURVE["survival"]), AT_RISK, {}, "rises by 70%"),
        (CURVE.assign(survival=CURVE["survival"] / 10), AT_RISK, {}, "starts at 10"),
        (CURVE.assign(survival=[100, 80, 600, 30, 30]), AT_RISK, {}, "outside the plot"),
        (CURVE.assign(time=CURVE["time"] - 4), AT_RISK, {}, "must start near 0"),
        (CURVE, AT_RISK.assign(n_risk=[10, 11]), {}, "rises"),
        (CURVE, AT_RISK.assign(n_risk=[10, 5.5]), {}, "not counts"),
        (CURVE, AT_RISK.assign(time=0), {}, "repeats"),
        (CURVE, AT_RISK.assign(arm="b"), {}, "known labels"),
        (CURVE, AT_RISK.assign(n_risk=[100, 95]), {}, "fallen further"),
        (CURVE, AT_RISK.assign(time=[0, 120]), {}, "one unit"),
        (CURVE, AT_RISK.assign(time=[0, 0.5], n_risk=[100, 10]), {}, "one unit"),
    ],
)
def test_a_figure_that_contradicts_itself_is_refused(curve, at_risk, settings, message):
    with pytest.raises(InputError, match=message):
        reconstruct(curve, at_risk, **settings)


def test_the_raw_tracing_gives_about_the_published_hazard_ratio(shared):
    at_risk = shared / "data" / "digitised_at_risk.csv"
    rows = reconstruct(shared / "data" / "digitised_curve.csv", at_risk)
    assert_at_risk(rows, pd.read_csv(at_risk))
    assert np.exp(log_hazard_ratio(rows)) == pytest.approx(0.68, abs=0.05)


def test_the_figures_of_real_trials_give_their_hazard_ratios_back(shared):
    for _, rows in pd.read_csv(shared / "data" / "oncology_pairs.csv").groupby("pair"):
        curves, at_risk = figure(rows)
        rebuilt = reconstruct(curves, at_risk)
        assert_at_risk(rebuilt, at_risk)
        assert log_hazard_ratio(rebuilt) == pytest.approx(log_hazard_ratio(rows), abs=0.05)
