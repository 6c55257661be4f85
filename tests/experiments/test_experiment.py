from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment, InputError
from sojourn.bandits.policies.base import Policy
from sojourn.experiments.log.randomisation import uniforms
from sojourn.experiments.results import ConflictError


def create(database=":memory:", **settings):
    defaults = {"arms": ["letter", "kit"], "better": "shorter", "planned_size": 300, "random_state": 0}
    return Experiment.create(database, **defaults | settings)


def eventful_run(experiment, reopen=lambda experiment: experiment):
    """Late, unordered and corrected outcomes, closed arms and changes of arms."""
    random = np.random.default_rng(1)
    for person in range(150):
        if person == 60:
            experiment.add_arm("call")
        if person == 110:
            experiment.retire_arm("letter")
        experiment.assign(person, at=person // 2, open_arms=["kit", "letter"] if person % 7 == 0 else None)
        earlier = int(random.integers(person + 1))
        at = earlier // 2 + random.exponential(8)
        experiment.record(earlier, at, event=random.random() < 0.8, correction=True)
        if person % 31 == 0:
            experiment.retract(earlier)
        if person == 90:
            experiment.record_many([], complete_to=30)
        if person % 13 == 0:
            experiment = reopen(experiment)
    return experiment


def test_asking_again_returns_the_recorded_arm_under_any_spelling_of_the_id():
    experiment = create()
    first = experiment.assign(17, at=3.0)
    assert first.new
    assert first.probabilities == {"letter": 0.5, "kit": 0.5}
    for spelling in (17, "17", 17.0, np.int64(17)):
        assert experiment.assign(spelling, at=1.0) == first._replace(new=False)
    assert experiment.assign("017", at=3.0).new
    assert len(experiment) == 2


def test_stopping_and_reopening_equals_an_unbroken_run(database):
    def reopen(experiment):
        experiment.disconnect()
        return Experiment.open(database)

    broken, unbroken = eventful_run(create(database), reopen), eventful_run(create())
    pd.testing.assert_frame_equal(broken.export(), unbroken.export(), check_exact=True)
    assert broken.export()["probability_kit"].nunique() > 50
    assert broken.verify() == 150


def test_two_writers_taking_turns_equal_one(database):
    writers = [create(database), Experiment.open(database)]
    shared = eventful_run(writers[0], lambda experiment: writers[experiment is writers[0]])
    pd.testing.assert_frame_equal(shared.export(), eventful_run(create()).export(), check_exact=True)


def test_a_writer_sees_what_another_did_before_it_decides(database):
    one, other = create(database), Experiment.open(database)
    one.assign("a", at=0)
    assert other.record("a", at=1)
    assert not one.record("a", at=1)
    other.pause()
    with pytest.raises(ConflictError, match="paused"):
        one.assign("b", at=2)
    other.resume()
    other.add_arm("call")
    assert one.assign("b", at=2, open_arms=["call"]).arm == "call"


def test_a_request_that_loses_a_race_leaves_no_trace(tmp_path):
    one, other, alone = create(tmp_path / "e.db"), Experiment.open(tmp_path / "e.db"), eventful_run(create())
    eventful_run(one)
    arm = other.assign("x", at=76).arm
    assert one.assign("x", at=500).arm == arm == alone.assign("x", at=76).arm
    assert one.assign("y", at=77) == alone.assign("y", at=77)


@pytest.mark.parametrize(("better", "favoured"), [("shorter", "kit"), ("longer", "letter")])
def test_the_better_arm_is_favoured_down_to_the_floor(better, favoured):
    experiment, random = create(better=better), np.random.default_rng(0)
    for person in range(250):
        last = experiment.assign(person, at=person)
        experiment.record(person, at=person + random.exponential(2 if last.arm == "kit" else 12))
    assert last.probabilities[favoured] == pytest.approx(0.95, abs=0.005)
    assert (experiment.status().leader, experiment.status().best) == (favoured, None)
    experiment.set_goal(sj.HazardRatio())
    assert experiment.status().best == favoured


def test_a_repeated_outcome_changes_nothing_and_a_conflicting_one_needs_a_correction():
    experiment = create()
    experiment.assign("p", at=3)
    assert experiment.record("p", at=9.5)
    assert not experiment.record("p", at=9.5)
    for different in ({"at": 9}, {"at": 9.5, "event": False}):
        with pytest.raises(ConflictError, match="correction"):
            experiment.record("p", **different)
    assert experiment.record("p", at=9, event=False, correction=True)
    assert experiment.export()[["time", "event"]].to_numpy().tolist() == [[6, 0]]
    assert experiment.retract("p")
    assert not experiment.retract("p")
    assert experiment.export_log()["kind"].tolist()[-4:] == ["assignment", "outcome", "outcome", "retraction"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.record("nobody", at=9), "not been assigned"),
        (lambda e: e.record("p", at=2), "before entry"),
        (lambda e: e.record("p", at=None), "missing"),
        (lambda e: e.record("p", at=5, event="maybe"), "event"),
        (lambda e: e.record("p", at="2024-01-01"), "numbers"),
        (lambda e: e.assign("q", at=2), "before the latest"),
        (lambda e: e.assign("q", at=float("nan")), "not a number"),
        (lambda e: e.assign("q", at=float("inf")), "finite|number"),
        (lambda e: e.assign("q", at=timedelta(3)), "moment|date"),
        (lambda e: e.assign("q"), "numbers"),
        (lambda e: e.assign("", at=4), "id"),
        (lambda e: e.assign(None, at=4), "id"),
        (lambda e: e.assign("a\0b", at=4), "id"),
        (lambda e: e.assign("x" * 300, at=4), "id"),
        (lambda e: e.assign("q", at=4, open_arms=["kti"]), "kti"),
        (lambda e: e.assign("q", at=4, open_arms=[]), "No arm"),
        (lambda e: e.assign("q", at=4, covariates={"age": 3}), "age"),
        (lambda e: e.retire_arm("call"), "call"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(call, message):
    experiment = create()
    experiment.assign("p", at=3)
    before = experiment.export_log()
    with pytest.raises(InputError, match=message):
        call(experiment)
    pd.testing.assert_frame_equal(experiment.export_log(), before)
    assert experiment.assign("next", at=3).new


@pytest.mark.parametrize(
    "settings",
    [
        {"arms": ["only"]},
        {"arms": "ab"},
        {"arms": [1, "1.0"]},
        {"arms": ["a", ""]},
        {"better": "lower"},
        {"planned_size": 0},
        {"reporting_lag": -1},
        {"random_state": -1},
        {"clock": "weeks"},
        {"policy": "best"},
        {"covariates": ["age", "age"]},
        {"categorical": ["site"]},
    ],
)
def test_bad_settings_are_refused_before_a_file_is_made(settings, tmp_path):
    with pytest.raises(InputError):
        create(tmp_path / "e.db", **settings)
    assert not list(tmp_path.iterdir())


def test_pausing_and_closing_stop_enrolment_but_not_outcomes_or_repeats():
    experiment = create()
    arm = experiment.assign("p", at=0).arm
    assert experiment.pause()
    assert not experiment.pause()
    with pytest.raises(ConflictError, match="paused"):
        experiment.assign("q", at=1)
    experiment.resume()
    experiment.assign("q", at=1)
    experiment.close_enrolment()
    for refused in (experiment.resume, experiment.pause, lambda: experiment.assign("r", at=2)):
        with pytest.raises(ConflictError, match="closed"):
            refused()
    assert experiment.record("p", at=5)
    assert experiment.assign("p", at=6).arm == arm


def test_closed_and_retired_arms_are_never_assigned_and_log_a_probability_of_zero():
    people = eventful_run(create()).export()
    chances = people[["probability_letter", "probability_kit", "probability_call"]]
    assert np.allclose(chances.sum(axis=1), 1)
    assert (chances["probability_call"][:60] == 0).all()
    assert (chances["probability_call"][::7] == 0).all()
    assert (chances["probability_letter"][110:] == 0).all()
    assert (people["probability"] > 0).all()
    assert "call" in set(people["arm"])


def test_the_last_arm_cannot_be_retired_and_a_retired_one_can_return():
    experiment = create()
    experiment.retire_arm("kit")
    with pytest.raises(ConflictError, match="last"):
        experiment.retire_arm("letter")
    assert experiment.assign("p", at=0).probabilities == {"letter": 1, "kit": 0}
    assert experiment.add_arm("kit")
    assert not experiment.add_arm("kit")
    assert experiment.assign("q", at=0).probabilities == {"letter": 0.5, "kit": 0.5}


def test_arms_are_drawn_with_the_logged_probabilities():
    people = eventful_run(create()).export()
    bounds = people[["probability_letter", "probability_kit", "probability_call"]].cumsum(axis=1).to_numpy()
    drawn = (uniforms(0, 0, 150)[:, None] >= bounds).sum(axis=1)
    assert np.array(["letter", "kit", "call"])[drawn].tolist() == people["arm"].tolist()


def test_a_draw_depends_only_on_the_seed_and_the_place():
    stream = uniforms(5, 0, 3000)
    places = [2047, 3, 1026, 1027]
    assert [uniforms(5, place, 1).item() for place in places] == stream[places].tolist()
    assert uniforms(5, 1021, 10).tolist() == stream[1021:1031].tolist()
    assert abs(stream.mean() - 0.5) < 0.02
    assert not np.isin(uniforms(6, 0, 100), stream).any()


def test_experiments_without_a_seed_differ():
    ids = pd.DataFrame({"id": range(64)})
    one, other = (create(random_state=None).assign_batch(ids, at=0)["arm"] for _ in range(2))
    assert not one.equals(other)


def test_covariates_are_logged_with_their_kind_and_gaps(database):
    experiment = create(database, covariates=["age", "stage", "arm"], categorical=["stage"])
    experiment.assign("p", at=0, covariates={"age": 41, "stage": 1, "arm": "left"})
    experiment.assign("q", at=0, covariates={"age": float("nan"), "stage": "3a"})
    for wrong, message in (({"age": "4l"}, "age.*number"), ({"aeg": 41}, "aeg"), (None, "covariates")):
        with pytest.raises(InputError, match=message):
            experiment.assign("r", at=0, covariates=wrong)
    people = Experiment.open(database).export()
    np.testing.assert_array_equal(people["age"], [41, np.nan])
    assert people["stage"].tolist() == ["1", "3a"]
    assert set(people["arm"]) <= {"letter", "kit"}
    assert people["covariate_arm"].tolist()[0] == "left"


def test_the_clock_supplies_a_moment_of_the_experiments_kind():
    stamped = create().assign("p").at
    assert abs(stamped - datetime.now(UTC)) < timedelta(seconds=30)
    assert create(clock="date").assign("p").at in (date.today(), date.today() - timedelta(1))


def test_timestamps_keep_their_milliseconds_and_zones_agree():
    experiment = create()
    at = experiment.assign("p", at="2024-03-01T10:00:00.123+02:00").at
    assert at == datetime(2024, 3, 1, 8, 0, 0, 123000, UTC)
    experiment.record("p", at=at + timedelta(hours=36))
    assert not experiment.record("p", at="2024-03-02T20:00:00.123Z")
    assert experiment.export()["time"].item() == pytest.approx(1.5)
    with pytest.raises(InputError, match="time zone"):
        experiment.assign("q", at="2024-03-05 10:00")


def test_the_policy_is_kept_with_the_experiment(tmp_path):
    create(tmp_path / "e.db", policy=sj.SurvivalThompson(floor=0.2), planned_size=None)
    assert Experiment.open(tmp_path / "e.db").policy == sj.SurvivalThompson(floor=0.2)
    assert create().policy == sj.default_policy(planned_size=300)


def test_a_commitment_survives_reopening_and_is_never_forced_by_open_arms(tmp_path):
    experiment = create(tmp_path / "e.db", policy=sj.SurvivalExploreThenCommit(precision=2))
    with pytest.raises(InputError, match="both arms"):
        experiment.assign("forced", at=0, open_arms=["kit"])
    people = experiment.assign_batch(pd.DataFrame({"id": range(60)}), at=0)
    experiment.record_batch(people[["id"]].assign(at=np.where(people["arm"] == "kit", 1, 2)))
    assert experiment.assign("first", at=3).probabilities == {"letter": 0, "kit": 1}
    experiment.record_batch(people[["id"]], at="id", event=False, correction=True)
    assert Experiment.open(tmp_path / "e.db").assign("later", at=99).probabilities == {"letter": 0, "kit": 1}


def test_a_large_experiment_reopens_and_replays_exactly(tmp_path):
    experiment, random = create(tmp_path / "e.db", planned_size=None), np.random.default_rng(0)
    for first in range(0, 12_000, 3000):
        people = pd.DataFrame({"id": np.arange(3000) + first}).assign(at=lambda frame: frame["id"] / 100)
        experiment.assign_batch(people)
        experiment.record_batch(people.assign(at=people["at"] + random.exponential(20, 3000)))
    copy = tmp_path / "copy.db"
    experiment.disconnect()
    copy.write_bytes((tmp_path / "e.db").read_bytes())
    assert Experiment.open(copy).assign("next", at=121) == experiment.assign("next", at=121)
    assert 0.05 < experiment.assign("next").probabilities["kit"] < 0.95
    assert experiment.verify() == 12_001


@dataclass(frozen=True, kw_only=True)
class FewestSoFar(Policy):
    """Gives `share` to the open arm with the fewest people."""

    name = "fewest-so-far"
    share: float = 0.8

    def chances(self, posterior, allocation):
        assigned = allocation.assigned[allocation.rivals]
        return np.where(np.arange(2) == assigned.argmin(), self.share, 1 - self.share)


def test_a_policy_defined_in_one_new_place_runs_live_and_reopens(tmp_path):
    first = create(tmp_path / "e.db", policy=FewestSoFar(share=0.9)).assign("p", at=0)
    reopened = Experiment.open(tmp_path / "e.db")
    assert reopened.policy == FewestSoFar(share=0.9)
    assert reopened.assign("q", at=1).probabilities[first.arm] == pytest.approx(0.1)
    assert reopened.verify() == 2
    assert reopened.status().arms["assigned"].sum() == 2
