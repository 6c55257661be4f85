"""An extension that breaks its contract is refused, where it would otherwise give a plausible answer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.bandits.policies import base
from sojourn.storage.regime_format import tags
from sojourn.survival.criteria import Criterion
from tests.extensions.arm_averages import ArmAverages, ArmCurves

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
#: The first arm passes 1.5 of the milestones 6 and 12 on average, and the second 1.
TABLE = pd.DataFrame(
    {"arm": [0, 0, 0, 0, 1, 1] * 20, "time": [3, 20, 20, 20, 11, 11] * 20, "x": 0, "event": 1}
)
DATA = sj.Trajectories.from_long(
    TABLE.assign(x=np.arange(120)), arm="arm", time="time", event="event", covariates=["x"]
)


def criterion(worth, measure="mine", **more):
    return type("Mine", (Criterion,), {"measure": measure, "end": 12, "worth": staticmethod(worth), **more})()


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (criterion(lambda time: 1.0 * (time > 6) + (time > 12)), "jumps"),
        (criterion(sj.SurvivalAt(12).worth), "jumps"),
        (criterion(lambda time: np.minimum(time, 20)), "level after 12"),
        (criterion(lambda time: 1 + np.minimum(time, 12)), "rise from 0"),
        (criterion(lambda time: -np.minimum(time, 12)), "rise from 0"),
        (criterion(lambda time: np.minimum(time, 12) ** 2, "survival"), "taken"),
    ],
)
def test_a_criterion_that_would_be_misread_is_refused(made, message):
    with pytest.raises(sj.InputError, match=message):
        sj.RegimeLearner(made).fit(DATA)
    with pytest.raises(sj.InputError, match=message):
        sj.evaluate(sj.FixedRegime(0), DATA, made)


def test_milestones_that_read_their_own_curves_are_right():
    parts = sj.SurvivalAt(6), sj.SurvivalAt(12)
    milestones = criterion(
        lambda time: sum(part.worth(time) for part in parts),
        of_curves=staticmethod(lambda *curves: sum(part.of_curves(*curves) for part in parts)),
    )
    advice = sj.RegimeLearner(milestones, ArmAverages()).fit(DATA).recommend(pd.DataFrame({"x": [0]}))
    assert advice[["value_0", "value_1"]].iloc[0].tolist() == pytest.approx([1.5, 1], abs=1e-4)
    assert sj.evaluate(sj.FixedRegime(0), DATA, milestones).summary["estimate"].iloc[0] == pytest.approx(
        1.5, abs=0.1
    )


def test_a_new_worth_cannot_hide_behind_the_shortcuts_of_another():
    with pytest.raises(sj.InputError, match="subclass of Criterion"):
        type("Mine", (sj.RestrictedMean,), {"worth": lambda self, time: time})


@pytest.mark.parametrize(
    "spoil", [lambda s: 100 * s, lambda s: 1 - s, lambda s: s[:, 1:], lambda s: s * np.nan]
)
def test_what_are_not_survival_curves_are_refused(spoil):
    class Spoiled(ArmAverages):
        def fit_stage(self, problem, seed, n_jobs=None):
            fit = ArmCurves(spoil(super().fit_stage(problem, seed)[0].survival))
            return fit, lambda rows: fit.curves(problem.features[rows], None)

    with pytest.raises(sj.InputError, match="falling from 1 to 0"):
        sj.RegimeLearner(sj.RestrictedMean(12), Spoiled()).fit(DATA)


def test_a_curve_that_is_missing_for_a_new_patient_chooses_no_arm():
    learner = sj.RegimeLearner(sj.RestrictedMean(12), ArmAverages()).fit(DATA)
    learner.stages_[0].fit.survival[1, 3:] = np.nan
    with pytest.raises(sj.InputError, match="NaN"):
        learner.recommend(pd.DataFrame({"x": [0]}))


@pytest.mark.parametrize("knots", [np.linspace(1, 12, 12), np.linspace(0, 8, 9)])
def test_a_grid_must_span_the_criterion(knots):
    model = type("Short", (ArmAverages,), {"grid": lambda *_: knots})()
    with pytest.raises(sj.InputError, match="from 0 to 12"):
        sj.RegimeLearner(sj.RestrictedMean(12), model).fit(DATA)


def test_a_tag_names_one_class_and_an_unknown_one_is_no_damage(tmp_path, monkeypatch):
    with pytest.raises(sj.InputError, match="taken"):
        tags.register("arm-curves", ArmAverages)
    sj.RegimeLearner(sj.RestrictedMean(12), ArmAverages()).fit(DATA).save(tmp_path / "regime")
    monkeypatch.delitem(tags._CLASSES, "arm-curves")
    with pytest.raises(sj.InputError, match="first import"):
        sj.load(tmp_path / "regime")


def test_a_policy_never_runs_as_its_parent(monkeypatch):
    monkeypatch.setattr(base, "_BY_NAME", dict(base.policy_classes()))
    with pytest.raises(sj.InputError, match="name of its own"):
        type("Mine", (sj.SurvivalThompson,), {})()
    with pytest.raises(sj.InputError, match="ignores chances"):
        type("Mine", (sj.SurvivalThompson,), {"name": "mine", "chances": lambda *_: [1, 0]})()

    @dataclass(frozen=True)
    class Fixed(base.Policy):
        name = "fixed-shares"
        shares: tuple

    assert sj.Policy.from_json(Fixed((0.2, 0.8)).to_json()) == Fixed((0.2, 0.8))
