import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import sojourn as sj
from sojourn.data.covariates import learn_features
from sojourn.regimes.rules import history_frame
from sojourn.tables.dates import read_moments
from sojourn.tables.numerals import shortest_decimals, widened
from sojourn.tables.reader import read_table

ROLES = {"arm": "arm", "time": "time", "event": "event", "covariates": ["race", "age"]}
LABELS = {
    "arm": {1: "Placebo", 2: "Drug"},
    "race": {1: "white", 2: "black", 3: "asian"},
    "age": {999: "Unknown"},
    "event": {0: "Alive", 1: "Dead"},
}


@pytest.fixture(scope="module")
def codes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.integers(1, 3, 300), "race": rng.integers(1, 4, 300), "event": 1})
    table["age"] = np.where(np.arange(300) % 10, rng.integers(30, 80, 300), 999)
    return table.assign(time=rng.exponential(np.where((table.race == 2) == (table.arm == 2), 8, 1)))


@pytest.fixture(scope="module", params=["sav", "dta"])
def labelled(request, codes, tmp_path_factory):
    path = tmp_path_factory.mktemp("labelled") / f"trial.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(codes, path, variable_value_labels=LABELS)
    return path


def test_labelled_codes_are_categories_in_the_order_of_their_codes(labelled):
    data = sj.Trajectories.from_long(labelled, **ROLES, where={"race": [1, "Black", 3]})
    (stage,) = data.schema.stages
    assert list(map(str, stage.arms)) == ["Placebo", "Drug"]
    assert [column.levels for column in stage.covariates] == [None, ("white", "black", "asian")]
    assert np.isnan(data.stages[0].covariates[:, 0]).sum() == 30
    assert pickle.loads(pickle.dumps(stage)).arms[1].code == 2


def test_a_regime_learned_from_labels_takes_labels_or_codes_after_saving(labelled, codes, tmp_path):
    data = sj.Trajectories.from_long(labelled, **ROLES)
    sj.RegimeLearner(sj.RestrictedMean(5), random_state=0).fit(data).save(tmp_path / "regime.sojourn")
    regime = sj.load(tmp_path / "regime.sojourn")
    advice = regime.recommend(labelled)
    assert advice["arm"].tolist() == np.where(codes.race == 2, "Drug", "Placebo").tolist()
    codes.to_csv(tmp_path / "codes.csv", index=False)
    pd.testing.assert_frame_equal(regime.recommend(tmp_path / "codes.csv"), advice)
    pd.testing.assert_frame_equal(regime.recommend(codes.assign(race=codes.race.map(LABELS["race"]))), advice)
    pyreadstat.write_sav(codes, tmp_path / "other.sav", variable_value_labels={"race": {1: "other"}})
    with pytest.raises(sj.InputError, match="not among the known labels"):
        regime.recommend(tmp_path / "other.sav")


@pytest.mark.parametrize("categorical", [[], ["race"]])
def test_a_regime_learned_from_codes_reads_a_labelled_file_by_its_codes(labelled, codes, categorical):
    data = sj.Trajectories.from_long(codes, **ROLES, categorical=categorical)
    regime = sj.RegimeLearner(sj.RestrictedMean(5), random_state=0).fit(data)
    emptied = codes.assign(age=codes.age.where(codes.age != 999))
    pd.testing.assert_frame_equal(regime.recommend(labelled), regime.recommend(emptied))
    recoded = sj.Trajectories.from_long(labelled, **ROLES).recoded(data.schema).stages[0]
    np.testing.assert_array_equal(recoded.arm, data.stages[0].arm)
    np.testing.assert_array_equal(recoded.covariates[:, 1], data.stages[0].covariates[:, 1])


def test_a_history_answers_to_labels_and_to_codes(labelled, codes):
    race = history_frame(sj.Trajectories.from_long(labelled, **ROLES), 0)["race"]
    for found in (race == 2, race == "black", race.isin([2]), race.isin(["black"]), (race > 1) & (race != 3)):
        assert found.tolist() == (codes.race == 2).tolist()


def test_groups_and_strata_keep_the_order_and_the_names_of_their_codes(labelled, codes):
    roles = {"time": "time", "event": "event"}
    test, plain = (sj.logrank_test(table, **roles, group="race").summary for table in (labelled, codes))
    assert list(map(str, test.index)) == ["white", "black", "asian"]
    np.testing.assert_array_equal(test, plain)
    fit, plain = (
        sj.cox_regression(each, **roles, covariates="arm", strata="race") for each in (labelled, codes)
    )
    assert fit.names == ("arm=Drug",)
    for stratum in (2, "black"):
        np.testing.assert_allclose(fit.survival({"arm": 2}, [1], stratum), plain.survival([[2]], [1], 2))


def test_scales_stay_numbers_and_no_label_names_two_codes(tmp_path):
    table = pd.DataFrame({"pain": [0, 1, 2, 3, 4], "grade": [1, 2, 3, 4, 4], "bmi": [20, -9, 25, 30, -1]})
    labels = {"pain": {0: "none", 4: "worst"}, "grade": {1: "0", 2: "1", 3: "other", 4: "other"}}
    missing = {"bmi": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=missing)
    pain, grade, bmi = learn_features(tmp_path / "t.sav").columns
    assert (pain.levels, bmi.missing_ranges) == (None, ((-9, -1),))
    assert list(map(str, grade.levels)) == ["0", "1 (code 2)", "other (code 3)", "other (code 4)"]


@pytest.mark.parametrize(
    ("writer", "form", "stored"),
    [
        ("xport", "DATE11.", 23466),
        ("xport", "E8601DA10.", 23466),
        ("xport", "DATETIME16.", 23466 * 86400),
        ("dta", "%tdDD/NN/CCYY", 23466),
        ("dta", "%tcDDmonCCYY_HH:MM", 23466 * 86_400_000),
        ("sav", "EDATE12", 161241 * 86400),
    ],
)
def test_a_date_is_a_date_in_any_display_format(tmp_path, writer, form, stored):
    path = tmp_path / f"t.{writer.replace('xport', 'xpt')}"
    getattr(pyreadstat, f"write_{writer}")(
        pd.DataFrame({"at": [float(stored)]}), path, variable_format={"at": form}
    )
    kind, days = read_moments(read_table(path)["at"])
    assert (kind, str(np.datetime64(int(days[0]), "D"))) == ("date", "2024-03-31")


@pytest.mark.parametrize("form", ["stata", "parquet", "pandas", "nullable", "polars", "one row", "widened"])
def test_single_precision_gives_the_decimals_that_were_typed(tmp_path, form):
    typed = [0.3] if form == "one row" else [0.3, 0.7, 1234.567, 2e-7, 16777216]
    table = pd.DataFrame({"x": np.float32(typed), "arm": "a"})
    if form in ("stata", "parquet"):
        table.to_stata(tmp_path / "stata.dta")
        table.to_parquet(tmp_path / "parquet.pq")
        (table,) = tmp_path.glob(f"{form}.*")
    elif form in ("nullable", "polars"):
        table = table.astype({"x": "Float32"}) if form == "nullable" else pl.from_pandas(table)
    elif form == "widened":
        table = table.astype({"x": float})
    assert read_table(table)["x"].numbers().tolist() == typed


def test_doubles_that_merely_fit_single_precision_keep_every_digit():
    assert read_table(pd.DataFrame({"x": [1000.015625, 2**-20]}))["x"].numbers().tolist() == [
        1000.015625,
        2**-20,
    ]


def test_widening_agrees_with_the_shortest_spelling_and_undoes_sas_short_lengths():
    singles = np.random.default_rng(0).lognormal(0, 3, 2000).astype(np.float32)
    np.testing.assert_allclose(widened(singles), singles.astype(str).astype(float), 1e-7)
    np.testing.assert_array_equal(widened(singles).astype(np.float32), singles)
    typed = np.array([0.3, 12.7, 0.99])
    four_bytes = (typed.view(np.uint64) >> np.uint64(32) << np.uint64(32)).view(float)
    np.testing.assert_array_equal(shortest_decimals(four_bytes, four_bytes * 2.0**-20), typed)


def test_ids_that_single_precision_rounded_are_refused(tmp_path):
    pd.DataFrame({"id": np.float32([123456789, 123456799])}).to_stata(tmp_path / "t.dta")
    with pytest.raises(sj.InputError, match="rounded"):
        read_table(tmp_path / "t.dta")["id"].ids()


def transport(tmp_path, version=5, **options):
    table = pd.DataFrame({"x": np.arange(100.0), "site": "Zxrich"})
    pyreadstat.write_xport(table, tmp_path / "t.xpt", file_format_version=version, **options)
    return tmp_path / "t.xpt", (tmp_path / "t.xpt").read_bytes()


@pytest.mark.parametrize(("version", "lost"), [(5, 3), (5, 80), (5, 405), (8, 320), (8, 880)])
def test_a_transport_file_cut_short_is_refused(tmp_path, version, lost):
    path, content = transport(tmp_path, version)
    assert len(read_table(path)) == 100
    path.write_bytes(content[:-lost])
    with pytest.raises(sj.InputError, match="cut short"):
        read_table(path)


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_of_two_data_sets_is_refused(tmp_path, version):
    path, content = transport(tmp_path, version)
    path.write_bytes(content + content[240:])
    with pytest.raises(sj.InputError, match="several data sets"):
        read_table(path)


@pytest.mark.parametrize(
    ("site", "written", "named"),
    [("Zürich", "cp1252", None), ("Genè", "utf-8", None), ("Москва", "cp1251", "cp1251")],
)
def test_a_transport_file_is_decoded_as_text_files_are(tmp_path, site, written, named):
    path, content = transport(tmp_path, column_labels={"x": "Iron (@g/L)"})
    path.write_bytes(content.replace(b"(@g", b"(\xb5g").replace(b"Zxrich", site.encode(written).ljust(6)))
    assert read_table(path, encoding=named)["site"].labels()[1] == (site,)
    if named:
        with pytest.raises(sj.InputError, match="encoding"):
            read_table(path)


def test_a_rule_written_for_codes_gives_the_same_arms_on_labels(labelled, codes):
    rule = sj.Rule(lambda rows: np.where(rows.race.isin([1, 3]), 1, 2))
    advice = rule.fit(sj.Trajectories.from_long(labelled, **ROLES, event_value="Dead")).recommend(labelled)
    assert advice["arm"].tolist() == np.where(codes.race == 2, "Drug", "Placebo").tolist()
    again = sj.Trajectories.from_schema(codes, rule.schema_, "longer", where={"arm": 1})
    assert again.summary()["events"].tolist() == [(codes.arm == 1).sum()]


def test_a_code_at_one_stage_does_not_name_another_stages_label(codes, tmp_path):
    wide = codes.assign(a2=np.resize([1, 2], len(codes)), t2=1.0)
    pyreadstat.write_sav(wide, tmp_path / "t.sav", variable_value_labels=LABELS)
    data = sj.Trajectories.from_wide(
        tmp_path / "t.sav", arms=["arm", "a2"], times=["time", "t2"], events="event", covariates=["age"]
    )
    assert set(sj.FixedRegime([2, 1]).fit(data).recommend(tmp_path / "t.sav")["arm"].astype(str)) == {"1"}


def test_a_label_is_true_or_false_as_its_code_is(codes, tmp_path):
    labels = {"race": {0: "white", 1: "black", 2: "asian"}}
    pyreadstat.write_sav(codes.assign(race=codes.race - 1), tmp_path / "t.sav", variable_value_labels=labels)
    race = history_frame(sj.Trajectories.from_long(tmp_path / "t.sav", **ROLES), 0)["race"]
    assert np.where(race, True, False).tolist() == race.astype(bool).tolist() == (codes.race > 1).tolist()


def with_code(tmp_path, code, label):
    table = pd.DataFrame({"x": [5, 20, 31, code]})
    pyreadstat.write_dta(table, tmp_path / "t.dta", variable_value_labels={"x": {code: label}})
    return read_table(tmp_path / "t.dta")


@pytest.mark.parametrize(("code", "label"), [(97, "ei tiedossa"), (888, "never smoked"), (-9, "skipped")])
def test_a_labelled_code_beyond_the_measurements_is_not_taken_for_one(tmp_path, code, label):
    for read in (learn_features, lambda sheet: sheet["x"].times()):
        with pytest.raises(sj.InputError, match=f"labelled '{label}' in row 4"):
            read(with_code(tmp_path, code, label))


@pytest.mark.parametrize(
    ("code", "label", "read"),
    [(97, "keine Angabe", np.nan), (99, "99 or more", 99), (100, "best", 100), (0, "never", 0)],
)
def test_other_labelled_codes_are_measurements_or_missing_with_a_note(tmp_path, code, label, read):
    sheet = with_code(tmp_path, code, label)
    np.testing.assert_array_equal(learn_features(sheet).values[:, 0], [5, 20, 31, read])
    assert len(sheet.notes) == np.isnan(read)


def test_sas_labels_come_from_the_catalogue_beside_the_file(codes, tmp_path, monkeypatch):
    """No free library writes these two formats, so the readers are stood in for."""
    pyreadstat.write_xport(codes, tmp_path / "t.sas7bdat")

    def read_data(path, **options):
        frame, about = pyreadstat.read_xport(path, **options)
        about.variable_to_label = {"arm": "ARMF", "age": "BEST"}
        return frame, about

    def read_catalogue(path, **options):
        return None, SimpleNamespace(value_labels={"ARMF": {1.0: Path(path).stem, 2.0: "Drug"}})

    monkeypatch.setattr(pyreadstat, "read_sas7bdat", read_data)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", read_catalogue)
    assert read_table(tmp_path / "t.sas7bdat")["arm"].labels()[1] == (1, 2)
    for name in ("formats", "t"):  # the file's own catalogue comes before the folder's
        (tmp_path / f"{name}.sas7bcat").touch()
        sheet = read_table(tmp_path / "t.sas7bdat")
        assert sheet["arm"].labels()[1] == (name, "Drug")
        assert not sheet["age"].codebook.value_labels


def test_a_regime_of_format_1_takes_a_missing_code_as_it_did(tmp_path):
    folder = Path(__file__).parents[1] / "storage" / "kept" / "format_1"
    regime, patients = (
        sj.load(folder / "default.sojourn"),
        pd.read_csv(folder / "patients.csv").assign(z1=999.0),
    )
    pyreadstat.write_sav(patients, tmp_path / "new.sav", variable_value_labels={"z1": {999: "Unknown"}})
    with pytest.warns(sj.SojournWarning, match="'z1' labels 999 as missing"):
        pd.testing.assert_frame_equal(regime.recommend(tmp_path / "new.sav"), regime.recommend(patients))
