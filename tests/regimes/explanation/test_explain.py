import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.data.questions import roundest
from sojourn.regimes.choice import choose_best
from sojourn.regimes.explanation.explain import given_up
from sojourn.regimes.explanation.histories import MOST_ROWS
from sojourn.regimes.explanation.importance import CHOICE, MOST_SHUFFLES, OUTLOOK
from sojourn.regimes.rules import history_frame

GOAL = sj.RestrictedMean(8)
# z1 predicts survival strongly under both arms; z2, then z3, says which arm is better.
WORLD = sj.HazardWorld(lambda stage, z, _: [-2 + z[:, 0] + sign * 0.6 * z[:, 1 + stage] for sign in (1, -1)])


class Known(sj.Regime):
    """Takes the arms' values from a function of the history."""

    def __init__(self, values):
        self.values = values

    def _learn(self, data):
        self.asked_ = []

    def choose(self, data, stage):
        self.asked_.append(len(data))
        values = np.column_stack(np.broadcast_arrays(*self.values(history_frame(data, stage))))
        return choose_best(values.astype(float), data.stages[stage].open_arms, self.better_)


def trial(columns, arms=("A", "B"), **options):
    table = pd.DataFrame(columns)
    names = [name for name in table if name != "open"]
    given = np.resize(arms, len(table))
    if "open" in table:
        given = [arm if arm in cell else cell[0] for arm, cell in zip(given, table["open"], strict=True)]
    table = table.assign(arm=given, time=1.0, event=1)
    roles = {"arm": "arm", "time": "time", "event": "event", "covariates": names}
    return table, sj.Trajectories.from_long(table, **roles, **options)


def normal(n, names, seed=0):
    return dict(zip(names, np.random.default_rng(seed).standard_normal((len(names), n)), strict=True))


def explained(values, data, **options):
    return sj.explain(Known(values).fit(data), data, **options)


@pytest.fixture(scope="module")
def data():
    return WORLD.trajectories(1200, 0)


@pytest.fixture(scope="module")
def regime(data):
    return sj.RegimeLearner(GOAL, random_state=0).fit(data)


@pytest.fixture(scope="module")
def explanation(regime, data):
    return sj.explain(regime, data)


@pytest.mark.parametrize(("stage", "driver"), [(1, "z2"), (2, "z3")])
def test_the_strongest_predictor_of_survival_is_not_taken_for_a_driver(explanation, stage, driver):
    table = explanation.at(stage)
    assert table.index[table["role"] == CHOICE].tolist() == [driver]
    assert table["outlook"].idxmax() == "z1"
    assert table.loc["z1", "role"] == OUTLOOK


def test_the_tree_of_a_learned_regime_is_truly_worth_nearly_the_best(explanation):
    best, fixed = (
        WORLD.value(each, GOAL) for each in (WORLD.best, lambda _, state: 0 * WORLD.best(0, state))
    )
    assert WORLD.value(explanation.tree, GOAL) > fixed + 0.95 * (best - fixed)


def test_importance_has_the_values_worked_out_by_hand():
    _, data = trial(normal(5000, "xyz"))
    table = explained(lambda h: [3 * h.y + h.x, 3 * h.y - h.x], data).at()
    # The sign of x changes half the time, at a cost of 2|x|; two draws of y differ by 2 / sqrt(pi).
    assert table.loc["x"].tolist()[:3] == pytest.approx([0.5, np.sqrt(2 / np.pi), 0], abs=0.07)
    assert table.loc["y"].tolist()[:3] == pytest.approx([0, 0, 6 / np.sqrt(np.pi)], abs=0.15)
    assert table["role"].tolist() == [CHOICE, OUTLOOK, "little part"]


@pytest.mark.parametrize(
    ("column", "cut"), [("arm at stage 1", 0.5), ("z4 at stage 1", 0), ("time elapsed", 2), ("z5", 0)]
)
def test_any_part_of_the_history_is_found_under_its_own_name(data, column, cut):
    found = sj.explain(sj.Rule([0, lambda h: h[column] > cut]).fit(data), data)
    assert found.at(2).query("changed > 0").index.tolist() == [column]
    assert found.tree.lines(0) == [(0, "Give everyone arm 0")]
    assert found.stages["agrees"].min() > 0.98


def test_the_work_is_bounded_and_drivers_are_still_found_among_many_columns():
    _, data = trial(normal(2500, [f"c{index}" for index in range(300)]))
    regime = Known(lambda h: [h.c7 + h.c211, h.c7 + h.c58]).fit(data)
    found = sj.explain(regime, data)
    assert len(regime.asked_) <= MOST_SHUFFLES + 1
    assert max(regime.asked_) == MOST_ROWS
    assert set(found.at().query("role == @CHOICE").index) == {"c211", "c58"}
    assert found.at().loc["c7", "role"] == OUTLOOK


def test_columns_that_the_shuffles_do_not_reach_are_counted():
    _, data = trial(normal(150, [f"c{index}" for index in range(130)]))
    found = explained(lambda h: [h.sum(axis=1), 0], data)
    assert found.notes == (
        f"At stage 1, {130 - len(found.at())} columns in the weakest blocks were not singled out.",
    )


def test_two_columns_that_matter_only_together_are_found():
    _, data = trial(normal(2000, "xyz"))
    assert explained(lambda h: [h.x * h.y, 0], data, max_depth=2).stages["agrees"].item() > 0.95


def test_the_tree_spends_its_question_where_the_margin_is_large():
    _, data = trial(normal(2000, "xy"))
    # B is slightly better for the many with y > 0.5, and far better for the few with x > 1.5.
    found = explained(lambda h: [0, np.where(h.x > 1.5, 50, np.sign(h.y - 0.5))], data, max_depth=1)
    assert re.match(r"If x > 1\.[345]\d*: give B", found.tree.lines(0)[0][1])


def test_the_direction_turns_the_tree_round():
    _, data = trial({"age": np.arange(40, 80)}, better="shorter")
    assert str(explained(lambda h: [h.age, 69.5], data).tree).splitlines() == [
        "Stage 1",
        "    If age > 69: give B (25% of patients)",
        "    Otherwise: give A (75% of patients)",
    ]


def test_categories_and_missing_values_are_asked_about_in_the_users_labels():
    site = np.resize(["liver", "lung", "skin", "bone", "gut", "eye", None], 700)
    table, data = trial({"site": site, "dose": np.resize([1, 2, 3, 4, np.nan], 700)})
    regime = Known(lambda h: [0.5, h.site.isin(["lung", "bone"]) | h.site.isna() | h.dose.isna()]).fit(data)
    tree = sj.explain(regime, data).tree
    assert "If site is bone or lung or missing: give B" in str(tree)
    assert "If dose is missing: give B" in str(tree)
    assert tree.recommend(table)["arm"].equals(regime.recommend(table)["arm"])


def test_a_leaf_says_what_to_give_where_its_arm_is_not_open():
    cells = np.resize(["A|B|C", "A|B", "A|B|C", "A"], 600)
    table, data = trial(normal(600, "x") | {"open": cells}, ("C", "B", "A"), open_arms="open")
    tree = explained(lambda h: [h.x, h.x + 1, h.x + 2], data).tree
    assert tree.lines(0) == [(0, "Give everyone C; if that is not open, B; if that is not open, A")]
    assert tree.recommend(table)["arm"].tolist() == [cell[-1] for cell in cells]


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(0, 1, 0), (64, 65, 64), (97, 130, 100), (-0.02, 0.01, 0), (0.123, 0.131, 0.13), (1, 1 + 2e-16, 1)],
)
def test_cuts_are_round_numbers(low, high, cut):
    assert roundest(float(low), float(high)) == cut


def test_a_saved_tree_prints_and_recommends_alike(explanation, tmp_path):
    explanation.tree.save(tmp_path / "tree.sojourn")
    loaded, table = sj.load(tmp_path / "tree.sojourn"), WORLD.sample(200, 5)
    assert str(loaded) == str(explanation.tree)
    assert loaded.recommend(table).equals(explanation.tree.recommend(table))


def test_the_tree_is_not_scored_as_it_stands_on_the_regimes_training_patients(explanation, data):
    with pytest.raises(sj.InputError, match="fitted to these patients"):
        sj.evaluate(explanation.tree, data, refit=False)


def test_as_a_learner_the_tree_repeats_the_explanation(explanation, data):
    assert str(sj.RegimeTree(sj.RegimeLearner(GOAL), random_state=0).fit(data)) == str(explanation.tree)


def test_the_cross_fitted_cost_of_too_shallow_a_tree_agrees_with_the_truth():
    world = sj.HazardWorld(lambda _, z, __: [-2 + s * z[:, :4].sum(axis=1) for s in (1, -1)], n_stages=1)
    data = world.trajectories(2000, 0)
    regime = sj.RegimeLearner(GOAL, sj.CoxModel()).fit(data)
    found = sj.explain(regime, data, max_depth=1)
    truth = world.value(regime, GOAL) - world.value(found.tree, GOAL)
    result = found.evaluate(data, outcome_model="cox")
    assert 0 < result.contrasts.loc["tree", "lower"] < truth < result.contrasts.loc["tree", "upper"]
    assert found.stages["loss"].item() == pytest.approx(truth, rel=0.25)
    assert "worse than the full regime" in given_up(result)
    assert "better than the full regime" in given_up(replace(result, better="shorter"))


@pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
@pytest.mark.parametrize(
    "learner", [sj.BackwardAFT(), sj.CensoredQLearning(GOAL), sj.OutcomeWeightedLearning(GOAL)], ids=repr
)
def test_other_methods_are_explained_too(learner):
    data = replace(WORLD, n_stages=1).trajectories(1000, 0)
    assert sj.explain(learner.fit(data), data).at().index[0] == "z2"


def test_a_stage_that_nobody_reaches_in_time_is_said_to_be_so(regime, data):
    second = data.stages[1]
    late = replace(data, stages=(data.stages[0], replace(second, start=second.start + 8)))
    found = sj.explain(regime, late)
    assert found.notes == ("Nobody in these data reached stage 2 before the horizon.",)
    assert found.at(2).empty
    assert "No patient shows" in repr(found)


def test_one_patients_curves_and_margin_are_those_of_the_recommendation(regime):
    table = WORLD.sample(6, 1)
    advice, curves = regime.recommend(table), regime.predict_curves(table)
    assert set(advice["stage"]) == {1, 2}
    for row in advice.itertuples():
        patient = sj.explain_patient(regime, table, str(row.id))
        assert (patient.id, patient.stage, patient.arm) == (row.id, row.stage, row.arm)
        assert patient.margin == pytest.approx(abs(row.value_0 - row.value_1), abs=1e-5)
        assert patient.curves[[0, 1]].T.to_numpy() == pytest.approx(curves.loc[row.id].to_numpy(), abs=1e-6)


def test_a_patient_with_one_open_arm_has_no_margin(regime):
    patient = sj.explain_patient(regime, WORLD.sample(1, 1).head(1).assign(open_arms="1"))
    assert patient.verdict == "Patient 1 at stage 1: give arm 1, the only open arm."
    assert np.isnan(patient.margin)


def test_bad_requests_are_refused_by_name(regime, data, explanation):
    for request, message in [
        (lambda: sj.explain(sj.RegimeLearner(GOAL), data), "call fit first"),
        (lambda: sj.explain(regime, WORLD.sample(5, 0)), "takes Trajectories"),
        (lambda: sj.explain(regime, data, max_depth=9), "max_depth"),
        (lambda: sj.RegimeTree(GOAL).fit(data), "learner must be"),
        (lambda: explanation.at(3), "no stage 3"),
        (lambda: sj.explain_patient(regime, WORLD.sample(5, 0)), "name one of 1, 2"),
        (lambda: sj.explain_patient(regime, WORLD.sample(5, 0), 9), "no patient 9"),
    ]:
        with pytest.raises(sj.InputError, match=message):
            request()
