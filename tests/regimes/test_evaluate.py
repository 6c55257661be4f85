"""`evaluate` as users call it."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from benchmarks.evaluation_worlds import BEST_RULE, confounded
from sojourn.regimes.choice import choose_best
from sojourn.regimes.training_sample import TrainingSample

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
MEAN = sj.RestrictedMean(2)
QUICK = {"outcome_model": "cox", "curve_steps": 10}


def trial(n=600, seed=0, benefit=lambda x: 0 * x):
    """One stage; `benefit` is the log time ratio of the new arm."""
    rng = np.random.default_rng(seed)
    x, new = rng.uniform(-1, 1, n), rng.random(n) < 0.5
    life, lost = np.exp(new * benefit(x)) * rng.exponential(1.5, n), rng.exponential(6, n)
    return pd.DataFrame(
        {"x": x, "arm": np.where(new, "new", "old"), "time": np.minimum(life, lost), "event": life < lost}
    )


def read(table, **roles):
    usual = {"arm": "arm", "time": "time", "event": "event", "covariates": ["x"]}
    return sj.Trajectories.from_long(table, **usual | roles)


def cox_learner(criterion=MEAN):
    return sj.RegimeLearner(criterion, sj.CoxModel())


class Memoriser(sj.Regime):
    """Gives a known patient the arm received if that went well: perfect in training, worthless outside."""

    def _learn(self, data):
        (stage,) = data.stages
        self.seen_ = dict(
            zip(stage.covariates[:, 0], np.where(stage.length > 1, stage.arm, 1 - stage.arm), strict=True)
        )

    def choose(self, data, stage):
        arm = np.array([self.seen_.get(x, 0) for x in data.stages[0].covariates[:, 0]])
        return choose_best(np.eye(2)[arm], data.stages[0].open_arms, "longer")


def test_the_tables_have_their_rows_and_contrasts_are_differences():
    result = sj.evaluate(cox_learner(), confounded(500, 0))
    fixed = ["always 0", "0 then 1", "1 then 0", "always 1"]
    assert list(result.summary.index) == ["learned", "observed", "best fixed", *fixed]
    assert list(result.summary) == list(result.contrasts) == ["estimate", "se", "lower", "upper"]
    estimates = result.summary.estimate
    np.testing.assert_allclose(result.contrasts.estimate, estimates["learned"] - estimates.iloc[1:])
    assert result.summary.attrs["better"] == "longer"
    curve = result.curves.loc["learned"]
    assert curve.estimate.is_monotonic_decreasing
    assert np.trapezoid(curve.estimate, curve.index) == pytest.approx(estimates["learned"], abs=0.01)
    assert curve.se[2.0] == pytest.approx(result.values("survival").se["learned"])


def test_a_fitted_learner_is_relearned_so_memorising_earns_nothing():
    data = read(trial())
    result = sj.evaluate(Memoriser().fit(data), data, MEAN, **QUICK)
    assert result.contrasts.estimate["always new"] == 0


def test_no_patients_outcome_affects_the_choices_made_for_their_fold():
    table = trial(200)
    before = sj.evaluate(cox_learner(), read(table), **QUICK)
    inside = before.folds == 0
    worst = (table.arm == before.best_fixed[0]) & inside
    after = sj.evaluate(
        cox_learner(),
        read(table.assign(time=table.time.mask(worst, 0.01), event=table.event | worst)),
        **QUICK,
    )
    assert after.best_fixed[0] == before.best_fixed[0] != after.best_fixed[1]
    assert (after.choices["learned"][0] == before.choices["learned"][0])[inside].all()


def test_one_seed_gives_one_result_at_any_n_jobs_and_in_any_unit():
    data, calls = confounded(300, 0), []
    learner = sj.RegimeLearner(MEAN, sj.SurvivalForest(20))
    one = sj.evaluate(learner, data, progress=lambda *call: calls.append(call))
    pd.testing.assert_frame_equal(one.summary, sj.evaluate(learner, data, n_jobs=2).summary, check_exact=True)
    assert calls == [(done, 5) for done in range(1, 6)]
    days = tuple(
        replace(stage, start=stage.start * 365.25, length=stage.length * 365.25) for stage in data.stages
    )
    in_days = sj.evaluate(BEST_RULE, replace(data, stages=days), sj.RestrictedMean(730.5))
    np.testing.assert_allclose(in_days.summary / 365.25, sj.evaluate(BEST_RULE, data, MEAN).summary, 1e-4)


@pytest.mark.parametrize(
    ("benefit", "better", "opening"),
    [
        (lambda x: 1.5 * x, "longer", "Personalising beats giving everyone"),
        (lambda x: 1.5 * x, "shorter", "Personalising beats giving everyone"),
        (lambda x: 1 + 0 * x, "longer", "There is no evidence that personalising beats giving everyone new:"),
        (
            lambda x: 1 + 0 * x,
            "shorter",
            "There is no evidence that personalising beats giving everyone old:",
        ),
    ],
)
def test_the_verdict_follows_the_truth_in_either_direction(benefit, better, opening):
    result = sj.evaluate(cox_learner(), read(trial(1500, benefit=benefit), better=better), **QUICK)
    assert result.verdict.startswith(opening)
    assert f"{better} is better" in result.verdict
    assert (result.contrasts.estimate["observed"] > 0) == (better == "longer")


def test_the_verdict_says_when_a_rule_does_harm_and_when_a_fixed_regime_wins():
    data = read(trial(1500, benefit=lambda x: 1 + 0 * x))
    harmful = sj.evaluate(lambda history: np.where(history.x > 0, "new", "old"), data, MEAN, **QUICK)
    assert "giving everyone new, and it looks worse" in harmful.verdict
    assert sj.evaluate(sj.FixedRegime("new"), data, MEAN, **QUICK).verdict.startswith(
        "This regime beats giving everyone old"
    )


def test_an_unstable_learner_gets_a_wider_interval_than_its_choices_would_as_a_rule():
    data = read(trial(400, seed=1))
    learned = sj.evaluate(cox_learner(), data, **QUICK)
    arms = np.array(["new", "old"])[learned.choices["learned"][0]]
    stated = sj.evaluate(lambda _: arms, data, MEAN, **QUICK)
    assert stated.summary.estimate["learned"] == pytest.approx(learned.summary.estimate["learned"])
    assert learned.contrasts.se["observed"] > 1.1 * stated.contrasts.se["observed"]


def test_learners_evaluated_together_get_the_results_they_get_alone():
    data = confounded(300, 0)
    together = sj.evaluate_together({"cox": cox_learner(), "always 1": BEST_RULE}, data, **QUICK)
    alone = sj.evaluate(BEST_RULE, data, MEAN, **QUICK)
    np.testing.assert_allclose(together.contrasts_of("always 1").iloc[1:], alone.contrasts, atol=1e-7)


def test_known_propensities_replace_the_model_and_are_never_floored():
    table = trial(400).assign(event=True, p=lambda t: np.where(t.index == 0, 0.001, 0.5))
    result = sj.evaluate(
        sj.FixedRegime(table.arm[0]), read(table, propensity="p"), MEAN, estimator="weighted"
    )
    follows = table[table.arm == table.arm[0]]
    expected = np.average(follows.time.clip(upper=2), weights=1 / follows.p)
    assert result.summary.estimate["learned"] == pytest.approx(expected)
    assert result.overlap.stages.loc[1, ["propensity_least", "floored"]].tolist() == [0.001, 0]


def test_a_fixed_regime_falls_back_where_its_arm_is_not_open():
    table = trial().assign(
        arm=lambda t: t.arm.where(t.x < 0.5, "old"), open=lambda t: np.where(t.x < 0.5, "new|old", "old")
    )
    result = sj.evaluate(
        lambda h: np.where(h.x < 0.5, "new", "old"), read(table, open_arms="open"), MEAN, **QUICK
    )
    assert result.contrasts.loc["new or else old"].tolist() == [0, 0, 0, 0]
    assert not result.advice


def test_a_regime_is_scored_as_it_stands_only_on_other_patients():
    table = trial(benefit=lambda x: 1.5 * x)
    regime = cox_learner().fit(read(table))
    fresh = trial(seed=1, benefit=lambda x: 1.5 * x)
    for seen in (table, table[::-1], table[:40], pd.concat([table[:300], fresh])):
        with pytest.raises(sj.InputError, match="was fitted to these patients"):
            sj.evaluate(regime, read(seen), refit=False)
    result = sj.evaluate(regime, read(fresh), refit=False, **QUICK)
    arms = regime.recommend(fresh[["x"]]).arm.to_numpy()
    pd.testing.assert_frame_equal(
        result.summary, sj.evaluate(lambda _: arms, read(fresh), MEAN, **QUICK).summary
    )
    with pytest.raises(sj.InputError, match="gives arm new at stage 1, which nobody"):
        sj.evaluate(regime, read(fresh[fresh.arm == "old"]), refit=False)
    with pytest.raises(sj.InputError, match="learned with longer better"):
        sj.evaluate(regime, read(fresh, better="shorter"), refit=False)


@pytest.mark.parametrize("fineness", [1, 5, 30])
def test_fresh_discrete_patients_are_told_from_the_training_patients(fineness):
    def draw(seed):
        table = trial(500, seed)
        return read(
            table.assign(x=(table.x * fineness).round(), time=np.ceil(table.time.clip(upper=4) * fineness))
        )

    training = draw(0)
    sample = TrainingSample.of(training)
    for known in (sample, TrainingSample(sample.counts)):
        assert not any(known.overlaps(draw(seed)) for seed in range(1, 25))
        assert known.overlaps(training)
    assert sample.overlaps(training.take(slice(20, None)))


@pytest.mark.parametrize("outcome_model", ["forest", "cox"])
def test_rewards_of_any_sign_are_summed_over_stages(outcome_model):
    rng, n = np.random.default_rng(0), 2000
    x = rng.normal(size=(2, n))
    arm = (rng.random((2, n)) < np.where(x > 0, 0.7, 0.4)) * 1
    columns = {
        "x": x,
        "arm": arm,
        "reward": arm * x - 1 + rng.normal(size=(2, n)),
        "stage": np.repeat([1, 2], n),
    }
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}).assign(
        id=np.tile(range(n), 2)
    )
    data = sj.Trajectories.from_long(
        table, id="id", stage="stage", arm="arm", reward="reward", covariates=["x"]
    )
    result = sj.evaluate(lambda history: history.x > 0, data, outcome_model=outcome_model)
    assert result.summary.estimate["observed"] == pytest.approx(table.reward.sum() / n)
    for name, truth in {"learned": 2 / np.sqrt(2 * np.pi) - 2, "always 1": -2}.items():
        assert abs(result.summary.estimate[name] - truth) < 3 * result.summary.se[name] < 0.25
    assert "mean total reward" in result.verdict
    assert result.curves.empty


def test_among_many_fixed_regimes_the_best_is_found_without_listing_them():
    world = sj.HazardWorld(
        lambda stage, z, _: [0 * z[:, 0] - 1.5 - 1.5 * (arm == stage) for arm in range(4)], 3, 1
    )
    result = sj.evaluate(sj.FixedRegime(0), world.trajectories(3000, 0), sj.RestrictedMean(8), **QUICK)
    assert list(result.fixed) == [f"always {arm}" for arm in range(4)]
    assert result.best_fixed.count("arm 0 then arm 1 then arm 2") >= 4
    assert "too many fixed regimes" in result.notes[0]
    assert "everyone arm 0 then arm 1 then arm 2" in result.verdict


def test_sequences_that_the_design_never_gives_are_left_out_or_empty():
    data = confounded(1000, 0)
    first, second = data.stages
    data = replace(data, stages=(first, replace(second, arm=first.arm[second.patients])))
    with pytest.warns(sj.SojournWarning, match="no value for this regime: at stage 2, none of the"):
        result = sj.evaluate(BEST_RULE, data, MEAN, **QUICK)
    assert list(result.fixed) == ["always 0", "always 1"]
    assert "0 then 1, 1 then 0" in result.notes[0]
    assert result.summary.loc["learned"].isna().all()


def test_a_sequence_whose_later_arm_is_never_open_after_its_first_has_no_row():
    data = confounded(300, 0)
    first, second = data.stages
    before = first.arm[second.patients]
    data = replace(data, stages=(first, replace(second, arm=before, open_arms=np.eye(2, dtype=bool)[before])))
    assert list(sj.evaluate(BEST_RULE, data, MEAN, **QUICK).fixed) == ["always 0", "always 1"]


def test_an_arm_that_one_lucky_patient_got_is_no_rival():
    table = trial(200)
    table.loc[0, ["arm", "time"]] = "stray", 9
    result = sj.evaluate(sj.FixedRegime("new"), read(table), MEAN, estimator="weighted")
    assert "stray" not in result.verdict + "".join(result.best_fixed)
    assert "always stray" in result.notes[0]


def test_thin_follow_up_earns_a_horizon_that_needs_no_warning():
    table = trial(benefit=lambda x: 1 + 0 * x)
    closed = np.where(table.index < 8, 5, 1.5)
    data = read(table.assign(time=table.time.clip(upper=closed), event=table.event & (table.time < closed)))
    with pytest.warns(sj.SojournWarning, match="support a horizon of about 1.4"):
        result = sj.evaluate(sj.FixedRegime("new"), data, MEAN, **QUICK)
    assert "see the advice" in result.verdict
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sj.evaluate(sj.FixedRegime("new"), data, sj.RestrictedMean(result.overlap.supported_horizon), **QUICK)


@pytest.mark.parametrize(
    "options", [{}, {"outcome_model": "cox"}, {"estimator": "weighted"}, {"censoring": "forest"}], ids=str
)
@pytest.mark.parametrize("n_later", [0, 1, 3])
def test_a_tiny_study_with_a_nearly_empty_stage_gives_finite_values(options, n_later):
    data = confounded(80, 0)
    later = data.stages[1].patients
    data = data.take(np.setdiff1d(np.arange(80), later[n_later:]))
    rule = sj.FixedRegime([1, int(data.stages[1].arm[:1].sum())])
    with np.errstate(invalid="raise", divide="raise"):
        summary = sj.evaluate(rule, data, sj.RestrictedMean(1), **options).summary
    assert summary.estimate.between(0.1, 1).all()
    assert summary.se.between(0.01, 0.5).all()


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (sj.FixedRegime("new"), {}, "give a criterion"),
        (sj.FixedRegime("other"), {"criterion": MEAN}, "arm other at stage 1, which nobody received"),
        (sj.RegimeLearner(sj.RestrictedMean(500)), {}, "Nobody is followed to 500"),
        (sj.RegimeLearner(sj.RestrictedMean(1e-9)), {}, "No event falls by"),
        (sj.RegimeLearner(MEAN), {"refit": False}, "call fit first"),
        (sj.RegimeLearner(MEAN), {"folds": 1}, "folds must be"),
        (sj.RegimeLearner(MEAN), {"level": 95}, "level must be"),
        (sj.RegimeLearner(MEAN), {"criterion": 2}, "criterion must be"),
        (sj.RegimeLearner, {}, "Cannot evaluate"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_with_its_cause(learner, options, message):
    with pytest.raises(sj.InputError, match=message):
        sj.evaluate(learner, read(trial(100)), **options)
