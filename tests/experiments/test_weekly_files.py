"""Files as they come: dry runs, rejected rows, repeated events and "not yet"."""

import pandas as pd
import pytest

from sojourn import Experiment, InputError, SojournWarning


@pytest.fixture
def experiment():
    experiment = Experiment.create(":memory:", arms=["letter", "kit"], better="shorter", random_state=0)
    experiment.assign_batch(pd.DataFrame({"id": list("abcdef")}), at="2024-03-04")
    return experiment


def outcomes(experiment):
    people = experiment.export().query("outcome != 'waiting'")
    return {row.id: (row.outcome, row.outcome_at.day) for row in people.itertuples()}


def test_a_dry_run_changes_nothing_and_shows_no_new_arm(experiment):
    before = len(experiment.export_log())
    people = experiment.assign_batch(pd.DataFrame({"id": ["a", "new"]}), at="2024-03-11", dry_run=True)
    assert people["new"].tolist() == people["arm"].isna().tolist() == [False, True]
    reports = pd.DataFrame({"id": ["a"], "at": ["2024-03-09"]})
    rehearsed = experiment.record_batch(reports, complete_to="2024-03-10", dry_run=True)
    with pytest.raises(InputError, match="before the latest"):
        experiment.assign_batch(pd.DataFrame({"id": ["new"]}), at="2024-03-01", dry_run=True)
    assert len(experiment.export_log()) == before
    assert experiment.record_batch(reports, complete_to="2024-03-10") == rehearsed


def test_bad_rows_go_to_a_file_with_their_reasons_and_the_rest_apply(experiment, tmp_path):
    experiment.record("f", "2024-03-06")
    file, rejects = tmp_path / "week.csv", tmp_path / "rejects.csv"
    rows = [
        "a,2024-03-09,yes",
        "=zz,2024-03-09,yes",
        "b,2024-02-30,yes",
        "c,2024-03-01,yes",
        "d,2024-03-09,yse",
    ]
    rows += ["e,2099-01-01,yes", "f,2024-03-07,yes", ",2024-03-09,yes"]
    file.write_text("\n".join(["id,at,event", *rows]))
    with pytest.raises(InputError, match="table itself"):
        experiment.record_batch(file, rejects=file)
    with pytest.warns(SojournWarning, match="7 of 8 rows"):
        done = experiment.record_batch(file, rejects=rejects)
    assert (done.new, len(done.rejected)) == (1, 7)
    assert outcomes(experiment) == {"a": ("event", 9), "f": ("event", 6)}
    written = pd.read_csv(rejects)
    assert written["id"][0] == "'=zz" and written["rejected_row"].tolist() == list(range(3, 10))
    causes = [
        "not been assigned",
        "not dates",
        "before entry",
        "unknown meaning",
        "future",
        "different",
        "no id",
    ]
    assert all(cause in reason for cause, reason in zip(causes, written["reason_rejected"], strict=True))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"at": "2024-03-09", "event": [1, 2]}, "unknown meaning"),
        ({"at": ["05/04/2024", "04/04/2024"]}, "told apart"),
    ],
)
def test_a_doubt_about_the_whole_file_still_refuses_it(experiment, tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        experiment.record_batch(pd.DataFrame({"id": ["a", "b"]} | columns), rejects=tmp_path / "rejects.csv")
    assert outcomes(experiment) == {}


def test_the_earliest_event_is_kept_however_the_rows_come(experiment, recwarn):
    visits = pd.DataFrame({"id": ["a", "a", "b", "b"], "at": [f"2024-03-{day}" for day in (20, 10, 12, 25)]})
    with pytest.raises(InputError, match="set earliest"):
        experiment.record_batch(visits)
    experiment.record("a", "2024-03-20")
    for _ in range(2):
        experiment.record_batch(visits, earliest=True)
    experiment.record_batch(visits[3:], earliest=True)
    assert outcomes(experiment) == {"a": ("event", 10), "b": ("event", 12)} and not recwarn
    with pytest.raises(InputError, match="two different"):
        experiment.record_batch(visits.assign(id="c", event=[1, 0, 1, 1]), earliest=True)


def test_not_yet_is_no_dropout_and_undoes_one_as_a_correction(experiment):
    kits = pd.DataFrame({"id": ["a", "b", "c"], "at": "2024-03-09", "event": ["yes", "no", "Not yet"]})
    experiment.record_batch(kits, no_event_values="no")
    assert outcomes(experiment) == {"a": ("event", 9), "b": ("dropout", 9)}
    done = experiment.record_batch(kits, waiting_values="no", correction=True)
    assert (done.waiting, done.resumed) == (2, 1)
    assert experiment.record("b", "2024-03-20") and not experiment.record("c", "2024-03-20", event="not yet")


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("Y", "N"), ("Dead", "Alive"), ("back", "out")])
def test_a_dated_word_that_may_mean_not_yet_is_refused_until_it_is_named(experiment, yes, no):
    kits = pd.DataFrame({"id": ["a", "b"], "at": "2024-03-09", "event": [yes, no]})
    code = {} if yes[0] in "yY" else {"event_value": yes}
    with pytest.raises(InputError, match=f"'{no}' beside a date.*waiting_values.*no_event_values"):
        experiment.record_batch(kits, **code)
    assert outcomes(experiment) == {}
    experiment.record_batch(kits, waiting_values=no, **code)
    assert outcomes(experiment) == {"a": ("event", 9)}


@pytest.mark.parametrize("codes", [[1, 0], [True, False], ["1", "Lost to follow-up"], ["1", "censored"]])
def test_codes_that_plainly_mean_a_dropout_need_no_naming(experiment, codes):
    experiment.record_batch(
        pd.DataFrame({"id": ["a", "b"], "at": "2024-03-09", "event": codes}), event_value=1
    )
    assert outcomes(experiment) == {"a": ("event", 9), "b": ("dropout", 9)}


def test_a_mistyped_code_beside_not_yet_is_not_taken_for_a_dropout(experiment):
    kits = pd.DataFrame({"id": ["a", "b", "c"], "at": "2024-03-09", "event": ["back", "bakc", "out"]})
    with pytest.raises(InputError, match="bakc"):
        experiment.record_batch(kits, event_value="back", waiting_values="out")


def test_a_mistyped_code_beside_a_competing_one_is_not_taken_for_a_dropout(experiment):
    rows = pd.DataFrame({"id": list("abc"), "at": "2024-03-09", "event": ["relapse", "relapsed", "death"]})
    with pytest.raises(InputError, match="relapsed"):
        experiment.record_batch(rows, event_value="relapse", competing_values="death")


def test_a_dropout_without_a_date_is_refused(experiment, recwarn):
    rows = pd.DataFrame(
        {"id": list("abc"), "at": ["2024-03-09", None, None], "event": ["back", "no", "lost"]}
    )
    codes = {"event_value": "back", "no_event_values": ["no", "lost"]}
    experiment.record_batch(rows[:2], **codes)
    assert not recwarn
    with pytest.raises(InputError, match=r"dropouts without a date.*lost"):
        experiment.record_batch(rows, **codes)


def test_not_yet_after_a_recorded_outcome_is_pointed_out(experiment, recwarn):
    experiment.record("a", "2024-03-09")
    rows = pd.DataFrame({"id": ["a"], "at": "2024-03-08", "event": "not yet"})
    experiment.record_batch(rows)  # an old file
    assert not recwarn
    with pytest.warns(SojournWarning, match="'a' stands"):
        experiment.record_batch(rows.assign(at="2024-03-16"))
    with pytest.warns(SojournWarning, match="'a' stands"):
        experiment.record("a", "2024-03-16", event="not yet")
    assert outcomes(experiment) == {"a": ("event", 9)}


def test_rejected_rows_keep_their_numbers_as_they_were_written(experiment, tmp_path):
    rows = [f"stranger{row},2024-03-09,{1000 + row}.10" for row in range(3000)]
    (file := tmp_path / "outcomes.csv").write_text("\n".join(["id,at,code", *rows]))
    with pytest.warns(SojournWarning, match="cannot be used"):
        experiment.record_batch(file, event=True, rejects=tmp_path / "rejects.csv")
    assert "stranger1,2024-03-09,1001.10," in (tmp_path / "rejects.csv").read_text()


def test_complete_to_beside_rejected_rows_is_not_applied(experiment):
    reports = [{"id": "a", "at": "2023-03-09"}, {"id": "b", "at": "2024-03-20"}]
    with pytest.warns(SojournWarning, match="complete_to was not applied"):
        experiment.record_many(reports, keep_good=True, complete_to="2024-04-01")
    assert outcomes(experiment) == {"b": ("event", 20)} and experiment.status().complete_to is None
    reports[0]["at"] = "2024-03-09"
    experiment.record_many(reports, keep_good=True, complete_to="2024-04-01")
    assert str(experiment.status().complete_to) == "2024-04-01"


@pytest.fixture
def grouped():
    experiment = Experiment.create(
        ":memory:", arms=["letter", "kit"], better="shorter", strata=["site"], clustered_by="home"
    )
    experiment.assign("p1", "2024-03-04", covariates={"site": "North", "home": "007"})
    return experiment


@pytest.mark.parametrize("other", [{"site": "South"}, {"home": "8"}])
def test_an_enrolled_id_from_another_site_or_cluster_is_refused(grouped, other):
    same = {"site": "north ", "home": "7"}
    row = {"id": ["p1"], "at": "2024-03-11"}
    assert not grouped.assign_batch(pd.DataFrame(row | same))["new"].any()
    assert not grouped.assign("p1").new and not grouped.assign("p1", covariates={"site": None}).new
    with pytest.raises(InputError, match=f"Another {next(iter(other))} is recorded for 'p1'"):
        grouped.assign_batch(pd.DataFrame(row | same | other))
    with pytest.raises(InputError, match="id of their own"):
        grouped.assign("p1", covariates=same | other)


@pytest.mark.parametrize("word", ["Unknown", "none"])
def test_strangers_without_a_cluster_do_not_become_one(grouped, word):
    with pytest.raises(InputError, match="one of their own"):
        grouped.assign_batch(pd.DataFrame({"id": ["p2"], "site": "North", "home": word}), at="2024-03-11")
    with pytest.raises(InputError, match="one of their own"):
        grouped.assign("p2", "2024-03-11", covariates={"site": "North", "home": word})


def test_a_site_stays_one_stratum_when_a_spreadsheet_drops_its_zeros():
    chances = []
    for sites in (["01", "01"], ["01", "1"]):
        trial = Experiment.create(
            ":memory:", arms=["a", "b"], better="longer", strata=["site"], random_state=0
        )
        *_, last = (trial.assign(id, 0, covariates={"site": site}) for id, site in enumerate(sites))
        chances.append(last.probabilities["a"])
    assert chances[0] == chances[1] != 0.5


def test_a_spreadsheets_day_numbers_are_named_as_the_cause(experiment):
    with pytest.raises(InputError, match="Format them as dates"):
        experiment.record_batch(pd.DataFrame({"id": ["a"], "at": [45360]}))
