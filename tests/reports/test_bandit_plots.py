import matplotlib as mpl
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.reports import style

LABELS = ["_$5 or $10", r"$\oops$ \$ <b>"]


@pytest.fixture(scope="module")
def scenario():
    return sj.Scenario.weibull(200, median=0.05, log_hazard_ratios=[0, 1], better="shorter", arms=LABELS)


@pytest.fixture(scope="module")
def result(scenario):
    policies = dict(zip(LABELS, [sj.SurvivalThompson(), sj.EqualAllocation()], strict=True))
    return sj.simulate(scenario, policies, replicates=30, random_state=0, inference=False)


def test_regret_curves_end_at_the_summary(result):
    assert_allclose([line.get_ydata()[-1] for line in sj.plot_regret(result).lines], result.summary["regret"])


def test_allocation_moves_to_the_better_arm(result):
    worse, better = (np.asarray(line.get_ydata()) for line in sj.plot_allocation(result).lines)
    assert_allclose(worse + better, 1)
    assert better[-5:].mean() > 0.9
    assert np.mean(sj.plot_allocation(result, LABELS[1]).lines[0].get_ydata()) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("plot", [sj.plot_regret, sj.plot_allocation])
def test_labels_are_drawn_as_they_are_written(plot, result, tmp_path):
    with mpl.rc_context({"svg.fonttype": "none"}):
        style.save(plot(result).figure, tmp_path / "plot.svg")
    drawing = (tmp_path / "plot.svg").read_text()
    assert ">_$5 or $10<" in drawing
    assert r">$\oops$ \$ &lt;b&gt;<" in drawing


def test_the_survival_version_is_a_level_line_among_cutpoints(scenario):
    sweep = sj.sweep_cutpoints(scenario, [0.3, 0.05], replicates=20, random_state=0)
    curve, level = sj.plot_regret_by_cutpoint(sweep).lines
    assert_allclose(curve.get_xydata(), sweep[["cutpoint", "regret"]][1:])
    assert_allclose(level.get_ydata(), sweep["regret"][0])


def test_the_plots_of_the_theory_show_its_values():
    ax = style.axes()
    assert sj.plot_ratio_by_shape(ax) is ax
    assert max(ax.lines[1].get_ydata()) == pytest.approx(np.exp(1 / np.e), abs=1e-4)
    assert_allclose(sj.plot_ratio_by_uncertainty(most=10).lines[0].get_ydata()[[0, -1]], [1.544, 3.149], 1e-3)
    fast, slow = (area.get_paths()[0] for area in sj.plot_regimes(shape=2).collections)
    points = [(-0.25, 0.6), (-0.25, 0.4), (-0.25, -0.2), (-0.25, -0.3)]
    assert fast.contains_points(points).tolist() == [True, False, False, False]
    assert slow.contains_points(points).tolist() == [False, True, True, False]


def test_an_unknown_picture_format_is_refused(tmp_path):
    with pytest.raises(sj.InputError, match=r"\.png"):
        style.save(style.axes().figure, tmp_path / "plot.doc")
