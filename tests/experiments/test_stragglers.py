"""A few outcomes after a long silence say nothing of everybody else."""

import numpy as np
import pandas as pd
import pytest

from sojourn import EqualAllocation, Experiment, SurvivalAt
from sojourn.experiments.log.delays import before_stragglers

START = pd.Timestamp("2024-01-01")


@pytest.mark.parametrize("event", [True, False])
@pytest.mark.parametrize("days", [[300], [130, 160, 190, 300]])
def test_stragglers_change_no_estimate_and_bring_no_final_analysis(days, event):
    experiment = Experiment.create(
        ":memory:", arms=["a", "b"], better="longer", goal=SurvivalAt(60), policy=EqualAllocation()
    )
    entry = np.arange(500) // 5
    end = entry + np.ceil(np.random.default_rng(0).exponential(100, 500))
    people = pd.DataFrame({"id": range(500), "at": START + pd.to_timedelta(entry, "D")})
    experiment.assign_batch(people)
    experiment.record_batch(people.assign(at=START + pd.to_timedelta(end, "D"))[end <= 100])
    experiment.close_enrolment()
    before = experiment.status()

    ids = np.flatnonzero(end > 100)[: len(days)]
    experiment.record_batch(pd.DataFrame({"id": ids, "at": START + pd.to_timedelta(days, "D")}), event=event)
    after = experiment.status()
    assert after.complete_to == before.complete_to and not after.final
    assert after.arms["value"].tolist() == before.arms["value"].tolist()
    assert f"'{ids[0]}'" in after.cautions[0] and not before.cautions

    experiment.record_many([], complete_to="2024-12-01")
    assert experiment.status().final and not experiment.status().cautions


@pytest.mark.parametrize("strays", [[300], [200, 250, 300]])
def test_stragglers_sway_no_assignment(strays):
    def next_assignment(dates):
        experiment = Experiment.create(":memory:", arms=["a", "b"], better="longer", random_state=0)
        experiment.assign_batch(pd.DataFrame({"id": range(500), "at": entry}))
        experiment.record_batch(pd.DataFrame({"id": range(500), "at": end})[end <= 100])
        experiment.record_batch(pd.DataFrame({"id": np.flatnonzero(end > 100)[: len(dates)], "at": dates}))
        given = experiment.assign("next", 301)
        assert experiment.verify() == 501
        return given

    entry = np.arange(500) // 5
    end = entry + np.ceil(np.random.default_rng(0).exponential(100, 500))
    assert next_assignment(strays) == next_assignment([])
    assert next_assignment([101]) != next_assignment([])


@pytest.mark.parametrize("step", [1, 7, 30])
@pytest.mark.parametrize("size", [40, 2000])
def test_complete_reports_have_no_stragglers_however_coarse_their_dates(size, step):
    rng = np.random.default_rng(0)
    for limit in rng.uniform(100, 900, 50):
        entry = np.sort(rng.integers(100, size=size)).astype(float)
        end = np.ceil((entry + rng.exponential(100, size)) / step) * step
        assert before_stragglers(entry, np.where(end <= limit, end, np.inf), -np.inf, limit) == limit
