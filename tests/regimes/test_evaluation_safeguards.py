"""What keeps `evaluate` from confident, false statements."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import sojourn as sj
from benchmarks.study_worlds import WORLDS
from sojourn.regimes.evaluation.copies import refuse_copies
from sojourn.regimes.evaluation.estimates import Precision
from sojourn.regimes.stage.known_propensity import refuse_wrong_propensities
from tests.regimes.test_evaluate import MEAN, QUICK, cox_learner, read, trial

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")


def test_limits_are_wilsons_for_a_share_and_students_without_a_range():
    wilson = stats.binomtest(3, 40).proportion_ci(0.95, "wilson")
    precision = Precision(np.sqrt([0.075 * 0.925 / 40]), np.array([np.inf]))
    assert np.ravel(precision.limits(np.array([0.075]), 0.95, 0, 1)) == pytest.approx(wilson)
    sample = np.array([1.0, 3, 1, 3, 1, 3])
    precision = Precision.of((((sample - 2) / 6) ** 2)[:, None])
    limits = precision.limits(np.array([2.0]), 0.95, -np.inf, np.inf)
    assert np.ravel(limits) == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval())
    assert Precision.of(np.append(np.full(999, 1e-9), 1)[:, None]).freedom == pytest.approx(2, abs=0.01)


def test_values_contrasts_and_curves_stay_within_their_range():
    world = WORLDS["heavy-censoring"]
    for seed in range(4):
        result = sj.evaluate(world.rule, world.sample(60, seed), sj.SurvivalAt(2.5), **QUICK)
        for table, least in ((result.summary, 0), (result.curves, 0), (result.contrasts, -1)):
            table = table.dropna()
            assert len(table) and ((least <= table.lower) & (table.lower <= table.estimate)).all()
            assert ((table.estimate <= table.upper) & (table.upper <= 1)).all()


def test_one_huge_weight_does_not_carry_the_value():
    table = trial(400).assign(p=0.5)
    lucky = table.copy()
    lucky.loc[0, ["arm", "time", "p"]] = "new", 9, 1e-4
    plain, moved = (
        sj.evaluate(sj.FixedRegime("new"), read(each, propensity="p"), MEAN, **QUICK).summary.estimate[
            "learned"
        ]
        for each in (table, lucky)
    )
    assert 0 < moved - plain < 0.1


def test_an_arm_without_events_still_has_an_interval():
    table = trial(100).assign(time=lambda t: t.time.where(t.arm == "old", 3))
    row = sj.evaluate(sj.FixedRegime("new"), read(table), sj.SurvivalAt(2)).summary.loc["learned"]
    assert (row.estimate, row.upper) == pytest.approx((1, 1))
    assert row.lower == pytest.approx(0.025 ** (1 / (table.arm == "new").sum()), abs=0.03)


def test_confounding_by_thresholds_is_removed():
    world = WORLDS["thresholds"]
    data = world.sample(6000, 0)
    truth = np.subtract(*(world.value(sj.FixedRegime(arm).fit(data), 200_000)["survival"] for arm in (1, 0)))
    flexible, linear = (
        sj.evaluate(sj.FixedRegime(1), data, world.criterion, folds=2, **options).contrasts.loc["always 0"]
        for options in ({}, {"propensity_model": "logistic", "outcome_model": "cox"})
    )
    assert flexible.lower < truth < flexible.upper
    assert linear.upper < truth - 0.05


def smart(sets, best, n=1500):
    """Everybody reaches stage 2, where a recorded response says which arms are open and which is best."""
    rng = np.random.default_rng(0)
    responds = rng.integers(2, size=n)
    arm = np.array([rng.choice(sets[each].split("|")) for each in responds])
    life = rng.exponential(np.where(arm == np.take(best, responds), 3, 1))
    first = pd.DataFrame(
        {"id": range(n), "stage": 1, "arm": rng.choice(["A", "B"], n), "x": 0, "open": "A|B"}
    )
    second = first.assign(stage=2, arm=arm, x=responds, time=life, event=1, open=np.take(sets, responds))
    table = pd.concat([first.assign(time=0.2, event=0), second])
    return read(table, id="id", stage="stage", open_arms="open"), table


@pytest.mark.parametrize(
    ("sets", "best", "n_rows", "words", "stated"),
    [
        (["M1|M2", "S1|S2"], ["M2", "S2"], 8, "M2 or S2", ("M2", "S2")),
        (["P|Q", "Q|R"], ["Q", "R"], 8, "R or else Q", ("R", "Q")),
        (
            ["P|Q", "P|Q|R"],
            ["P", "Q"],
            12,
            "Q of P|Q|R and P of P|Q",
            {("P", "Q"): "P", ("P", "Q", "R"): "Q"},
        ),
    ],
)
def test_the_fixed_regimes_are_those_that_the_design_embeds(sets, best, n_rows, words, stated, tmp_path):
    data, table = smart(sets, best)
    result = sj.evaluate(cox_learner(), data, **QUICK)
    assert len(result.fixed) == n_rows
    assert all(each.endswith(f" then {words}") for each in result.best_fixed)
    assert result.summary.estimate[f"A then {words}"] == pytest.approx(0.2 + 3 * (1 - np.exp(-0.6)), abs=0.1)
    assert result.verdict.startswith("There is no evidence")

    found = sj.BestFixedRegime(MEAN).fit(data)
    assert found.arms_[1] == stated
    for regime in (found, sj.FixedRegime(["A", stated]).fit(data)):
        regime.save(tmp_path / "regime.sojourn")
        arms = sj.load(tmp_path / "regime.sojourn").recommend(table).arm
        assert arms.tolist() == np.take(best, table.x[table.stage == 2]).tolist()


def test_an_embedded_regime_can_be_written_as_open_arms_are():
    data, _ = smart(["M1|M2", "S1|S2"], ["M2", "S2"], 400)
    result = sj.evaluate(sj.FixedRegime(["B", "M1|S2"]), data, MEAN, **QUICK)
    assert result.contrasts.loc["B then M1 or S2"].tolist() == [0, 0, 0, 0]
    with pytest.raises(sj.InputError, match="arm S1 is not among"):
        sj.FixedRegime(["B", {"M1|M2": "S1"}]).fit(data)


def test_the_verdict_says_when_the_learned_regime_is_the_same_for_everybody():
    result = sj.evaluate(cox_learner(), read(trial(1500, benefit=lambda x: 1 + 0 * x)), **QUICK)
    assert result.same_for_all == {"learned": ("new",)}
    assert "same for everybody. Against giving everyone old, the difference" in result.verdict
    assert f"is +{result.contrasts.estimate['always old']:.3f} " in result.verdict


def test_a_row_that_rests_on_patients_who_never_had_its_arm_is_empty():
    table = trial(1500, benefit=lambda x: 1 + 0 * x)
    data = read(table[(table.x > 0) | (table.arm == "old")])
    rule = sj.Rule(lambda history: np.where(history.x > 0.1, "new", "old"))
    result = sj.evaluate_together({"rule": rule, "all": sj.FixedRegime("new")}, data, MEAN, **QUICK)
    assert set(result.unsupported) == {"all", "always new"}
    assert result.unsupported["all"].startswith("none of the 340 patients in whom x <= ")
    assert result.unsupported["all"] in result.notes[0]
    assert result.summary.loc["always new"].isna().all() and result.curves.loc["all"].isna().all(axis=None)
    assert set(result.best_fixed) == {"old"} and sj.BestFixedRegime(MEAN).fit(data).arms_ == ("old",)
    assert "cannot show what comes of giving everyone new" in result.verdict
    assert result.verdict_on("all").startswith("There is no evidence")
    assert list(result.overlaps) == list(result.summary.index)


def test_an_arm_on_which_nobody_was_followed_has_no_value():
    table = trial()
    table.loc[table.arm == "new", ["time", "event"]] = 0.01, False
    result = sj.evaluate(sj.FixedRegime("old"), read(table), MEAN, **QUICK)
    assert set(result.unsupported) == {"always new", "observed"}
    assert "followed too briefly" in result.unsupported["always new"]
    assert "no fixed regime is left to compare" in result.verdict


@pytest.mark.parametrize(
    "coarsen",
    [
        lambda table: table,
        lambda table: table.assign(x=table.x > 0),
        lambda table: table.assign(time=np.ceil(table.time * 4)),
        lambda table: table.assign(time=1 + (table.time > 1)),
    ],
)
def test_rows_repeated_by_a_join_are_refused(coarsen):
    table = coarsen(trial(400))
    refuse_copies(read(table))
    with pytest.raises(sj.InputError, match="identical copies"):
        sj.evaluate(sj.FixedRegime("new"), read(pd.concat([table, table])), MEAN)
    refuse_copies(read(pd.concat([table, table]).reset_index(), clustered_by="index"))


@pytest.mark.parametrize("n_levels", [2, 10, 100, 1000])
@pytest.mark.parametrize("per_unit", [1, 12, 365])
def test_honest_ties_in_coarse_data_are_not_refused(n_levels, per_unit):
    table = trial(3000, n_levels + per_unit, benefit=lambda x: 2 * x)
    refuse_copies(read(table.assign(x=np.ceil(table.x * n_levels / 2), time=np.ceil(table.time * per_unit))))


@pytest.mark.parametrize("score", [lambda x: expit(2 * x), lambda x: 0.7 + 0 * x, lambda x: expit(x - 1)])
@pytest.mark.parametrize("arms", [["new", "old"], ["old", "new"]])
def test_a_propensity_score_is_told_from_the_chance_of_the_arm_received(score, arms):
    table = trial(600).assign(score=lambda t: score(t.x))
    treated = np.random.default_rng(1).random(600) < table.score
    table = table.assign(arm=np.where(treated, *arms), p=table.score.where(treated, 1 - table.score))
    refuse_wrong_propensities(read(table, propensity="p"))
    with pytest.raises(sj.InputError, match=f"looks like the chance of {arms[0]} for everybody"):
        sj.evaluate(sj.FixedRegime("new"), read(table, propensity="score"), MEAN)


def test_with_three_arms_one_arms_chance_is_refused_but_a_dropped_arm_is_not():
    table = trial(2000).assign(arm=np.random.default_rng(1).choice(["a", "b", "c"], 2000, p=[0.2, 0.3, 0.5]))
    table = table.assign(p=table.arm.map({"a": 0.2, "b": 0.3, "c": 0.5}), first=0.2)
    refuse_wrong_propensities(read(table, propensity="p"))
    refuse_wrong_propensities(read(table[table.arm != "c"], propensity="p"))
    with pytest.raises(sj.InputError, match="those who had c, weighted"):
        refuse_wrong_propensities(read(table, propensity="first"))
