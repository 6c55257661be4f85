import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import sojourn as sj
from sojourn.storage import regime_file
from sojourn.storage.atomic import replacing
from sojourn.storage.regime_format import tags
from sojourn.storage.regime_format.records import from_plain, to_plain

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")


@pytest.fixture(scope="module")
def table():
    table = sj.TumourWorld("small").sample(200, 0)
    return table.assign(
        id="secret-" + table["id"].astype(str),
        arm=np.array(["mild", "ströng"])[table["arm"]],
        z1=table["z1"].mask(table["id"] % 7 == 0),
        site=np.array(["north", "south", "east"])[table["id"] % 3],
    )


def learn(table, model):
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    data = sj.Trajectories.from_long(table, covariates=["z1", "z2", "site"], better="shorter", **roles)
    return sj.RegimeLearner(sj.SurvivalAt(5, horizon=10), model, random_state=0).fit(data)


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "regime.sojourn"
    learn(table, sj.SurvivalForest(3)).save(path)
    return path


def rewritten(saved, target, change):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


@pytest.mark.parametrize(
    "model",
    [None, sj.CoxModel(), sj.SurvivalForest(20), [None, sj.SurvivalForest(5, time_grid=[1, 2]), None]],
)
def test_a_loaded_regime_gives_identical_answers_and_holds_no_patient(model, table, tmp_path):
    learner = learn(table, model)
    learner.save(tmp_path / "regime")
    loaded = sj.load(tmp_path / "regime")
    assert_frame_equal(loaded.recommend(table), learner.recommend(table), check_exact=True)
    assert_frame_equal(loaded.predict_curves(table), learner.predict_curves(table), check_exact=True)
    assert loaded.better_ == "shorter"
    with zipfile.ZipFile(tmp_path / "regime") as archive:
        contents = b"".join(archive.read(name) for name in archive.namelist())
    assert b"secret" not in contents
    assert not any(value.tobytes() in contents for value in table["z2"].to_numpy()[:50])


def test_a_corrected_default_regime_survives_saving(tmp_path):
    world = sj.HazardWorld(
        lambda k, z, _: [-2 + side * np.sign(np.sin(2 * z.sum(axis=1))) for side in (-1, 1)], 1, 3
    )
    learner, new = sj.RegimeLearner(sj.RestrictedMean(10), random_state=0), world.sample(50, 1)
    learner.fit(world.trajectories(4000, 0)).save(tmp_path / "regime")
    assert learner.stages_[0].fit.correction is not None
    assert_frame_equal(sj.load(tmp_path / "regime").recommend(new), learner.recommend(new), check_exact=True)


def test_the_papers_three_stage_forest_saves_in_under_ten_megabytes(tmp_path):
    forest = sj.SurvivalForest(300, 5, n_times=200)
    learner = sj.RegimeLearner(sj.RestrictedMean(10), forest, random_state=0)
    learner.fit(sj.TumourWorld().trajectories(1000, 0)).save(tmp_path / "regime")
    assert (tmp_path / "regime").stat().st_size < 10e6


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner)
    ),
)


@given(plain_values)
def test_plain_values_come_back_with_their_types(value):
    assert repr(from_plain(json.loads(json.dumps(to_plain(value, []))), None)) == repr(value)


@given(st.data())
def test_a_cut_or_flipped_file_is_refused_or_unharmed(saved, table, data):
    contents = bytearray(saved.read_bytes())
    place = data.draw(st.integers(0, len(contents) - 1))
    if data.draw(st.booleans()):
        del contents[place:]
    else:
        contents[place] ^= data.draw(st.integers(1, 255))
    saved.with_name("damaged").write_bytes(contents)
    try:
        loaded = sj.load(saved.with_name("damaged"))
    except sj.InputError:
        return
    assert_frame_equal(loaded.recommend(table), sj.load(saved).recommend(table))


def test_only_listed_classes_are_built(saved, tmp_path):
    foreign = rewritten(
        saved, tmp_path / "r", lambda _, text: text.replace(b'"survival-at"', b'"subprocess:Popen"')
    )
    with pytest.raises(sj.InputError, match="holds a 'subprocess:Popen'"):
        sj.load(foreign)


def test_every_listed_class_exists():
    assert [tags.tag_of(tags.class_of(tag)) for tag in tags.PATHS] == list(tags.PATHS)


@pytest.mark.parametrize(
    "spoil",
    [lambda array: array.astype(object), lambda array: array + 10**6 if array.dtype == np.int32 else array],
)
def test_pickled_or_out_of_range_arrays_are_refused(spoil, saved, tmp_path):
    def change(name, contents):
        if not name.endswith(".npy"):
            return contents
        np.save(buffer := io.BytesIO(), spoil(np.load(io.BytesIO(contents))), allow_pickle=True)
        return buffer.getvalue()

    with pytest.raises(sj.InputError, match="damaged"):
        sj.load(rewritten(saved, tmp_path / "r", change))


def test_a_newer_oversized_foreign_or_absent_file_names_the_cause(saved, tmp_path, monkeypatch):
    with pytest.raises(sj.InputError, match="upgrade"):
        sj.load(
            rewritten(saved, tmp_path / "r", lambda _, text: text.replace(b'"version": ', b'"version": 9'))
        )
    (tmp_path / "trial.csv").write_text("id,arm\n1,a\n")
    with pytest.raises(sj.InputError, match="not a saved regime"):
        sj.load(tmp_path / "trial.csv")
    with pytest.raises(sj.InputError, match="Cannot read"):
        sj.load(tmp_path / "nothing")
    monkeypatch.setattr(regime_file, "MOST_MODEL_BYTES", 1000)
    with pytest.raises(sj.InputError, match="would unpack"):
        sj.load(saved)


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept", "old")]


@pytest.mark.parametrize("listed", [False, True])
def test_a_forest_that_was_fitted_before_it_became_a_setting_is_saved_without_its_patients(listed):
    rng = np.random.default_rng(0)
    outcomes = np.rec.fromarrays([rng.random(60) < 0.7, rng.exponential(size=60)], names="event,time")
    forest = sj.SurvivalForest(5).fit(rng.normal(size=(60, 2)), outcomes)
    arrays = []
    to_plain(sj.RegimeLearner(sj.RestrictedMean(1), [forest, None] if listed else forest), arrays)
    assert arrays == []
