import httpx
import pandas as pd

import sojourn as sj
from sojourn.service.app import create_app
from tests.service.serving import TOKEN, serving


def test_an_assignment_to_a_regime_names_its_treatment_over_http():
    trial = pd.DataFrame({"arm": ["letter", "kit"], "time": [1, 2], "event": [1, 1], "age": [50, 60]})
    data = sj.Trajectories.from_long(trial, arm="arm", time="time", event="event", covariates=["age"])
    settings = {"arms": ["usual", "new"], "better": "longer", "covariates": ["age"]}
    experiment = sj.Experiment.create(
        ":memory:", regimes={"new": sj.FixedRegime("kit").fit(data)}, **settings
    )
    people = [
        {"id": arm, "at": 0, "covariates": {"age": None}, "open_arms": [arm]} for arm in settings["arms"]
    ]
    with (
        experiment,
        serving(create_app(experiment, TOKEN)) as url,
        httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60
        ) as client,
    ):
        answers = client.post("/assignments/batch", json={"people": people}).json()
    assert [answer["treatment"] for answer in answers] == [None, "kit"]
