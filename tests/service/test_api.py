import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import httpx
import pandas as pd
import pytest

from sojourn import Experiment, InputError
from sojourn.service import messages
from sojourn.service.app import create_app
from sojourn.service.gate import MOST_REQUEST_BYTES
from tests.service.serving import TOKEN, serving

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def experiment(tmp_path):
    settings = {"arms": ["letter", "kit"], "better": "shorter", "covariates": ["age"], "random_state": 0}
    with Experiment.create(tmp_path / "e.db", **settings) as experiment:
        yield experiment


@pytest.fixture
def client(experiment):
    with (
        serving(create_app(experiment, TOKEN)) as url,
        httpx.Client(base_url=url, headers=BEARER, trust_env=False, timeout=60) as client,
    ):
        yield client


def arrival(id, at="2024-03-01", **more):
    return {"id": id, "at": at, "covariates": {"age": 41}} | more


def test_the_status_gives_each_arms_share_with_the_event_by_a_chosen_time():
    experiment = Experiment.create(":memory:", arms=["letter", "kit"], better="shorter")
    people = pd.DataFrame({"id": list("abcd"), "at": 0, "arm": ["letter", "kit"] * 2})
    experiment.assign_batch(people, given_arm="arm", randomised=True)
    experiment.record_batch(people.assign(at=[5, 3, 20, 8]), event=True)
    with serving(create_app(experiment, TOKEN)) as url:
        status = httpx.get(f"{url}/status?by=12", headers=BEARER, trust_env=False, timeout=60).json()
    assert [arm["share_with_event"] for arm in status["arms"]] == [0.5, 1]


def test_a_person_goes_from_assignment_to_status(client, experiment):
    first = client.post("/assignments", json=arrival(17, open_arms=["kit"])).json()
    chances = {"letter": 0, "kit": 1}
    expected = {"id": "17", "arm": "kit", "at": "2024-03-01", "probabilities": chances, "new": True}
    assert first == expected | {"treatment": None}
    for spelling in ("17", 17.0):
        assert client.post("/assignments", json={"id": spelling}).json() == first | {"new": False}
    outcome = {"id": 17, "at": "2024-03-11"}
    assert [client.post("/outcomes", json=outcome).json()["changed"] for _ in range(2)] == [True, False]
    assert client.post("/outcomes", json=outcome | {"event": False}).status_code == 409
    status = messages.Status(**client.get("/status", params={"by": 12}).json())
    assert (status.better, status.complete_to) == ("shorter", "2024-03-11")
    # Somebody who could have only the kit is counted, but enters no estimate.
    assert (status.arms[1].events, status.arms[1].share_with_event, status.arms[1].upper) == (1, None, None)
    assert experiment.export()[["age", "time"]].to_numpy().tolist() == [[41, 10]]
    assert client.post("/outcomes/retract", json={"id": 17}).json() == {"changed": True}


def test_batches_are_applied_whole_or_not_at_all(client, experiment):
    people = [arrival("a"), arrival("b", open_arms=["kti"])]
    assert client.post("/assignments/batch", json={"people": people}).status_code == 422
    assert len(experiment) == 0
    answers = client.post("/assignments/batch", json={"people": [arrival("a"), arrival("b")]}).json()
    assert [messages.Assigned(**each).id for each in answers] == ["a", "b"]
    outcomes = [{"id": "a", "at": "2024-03-05"}, {"id": "c", "at": "2024-03-05"}]
    assert client.post("/outcomes/batch", json={"outcomes": outcomes}).status_code == 422
    counts = client.post(
        "/outcomes/batch", json={"outcomes": outcomes[:1], "complete_to": "2024-03-08"}
    ).json()
    assert counts == {"new": 1, "corrected": 0, "repeated": 0, "outdated": 0}
    assert experiment.export()["time"].tolist() == [4, 7]


def test_enrolment_and_arms_can_be_steered(client):
    client.post("/state", json={"state": "paused"})
    assert client.post("/assignments", json=arrival("a")).status_code == 409
    client.post("/state", json={"state": "running"})
    client.post("/arms", json={"arm": "call"})
    client.post("/arms/retire", json={"arm": "kit"})
    chances = client.post("/assignments", json=arrival("a")).json()["probabilities"]
    assert chances == pytest.approx({"letter": 0.5, "kit": 0, "call": 0.5})


def test_every_route_but_the_health_check_needs_the_token(client, experiment):
    routes = [
        (method, path)
        for path, methods in client.get("/openapi.json").json()["paths"].items()
        for method in methods
    ]
    assert len(routes) > 10
    for method, path in [*routes, ("get", "/docs"), ("get", "/openapi.json")]:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Basic a", TOKEN):
            answer = client.request(method, path, headers={"Authorization": wrong}, json=arrival("a"))
            assert answer.status_code == (200 if path == "/health" else 401)
    assert len(experiment) == 0


def test_a_browsers_password_can_read_but_not_write(client):
    assert "/assignments" in client.get("/docs", auth=("anybody", TOKEN)).text
    assert client.post("/state", json={"state": "closed"}, auth=("anybody", TOKEN)).status_code == 401


@pytest.mark.parametrize("token", ["", "short", "sixteen with spaces", "é" * 20])
def test_a_weak_or_unusable_token_is_refused(experiment, token):
    with pytest.raises(InputError, match="token"):
        create_app(experiment, token)


def test_a_large_request_is_refused_even_without_a_declared_length(client):
    body = b" " * (MOST_REQUEST_BYTES + 1)
    for content in (body, iter([body])):
        assert client.post("/assignments", content=content).status_code == 413


def test_malformed_requests_get_one_message(client, experiment):
    bodies = [
        b"{",
        b"[]",
        b'{"id": NaN}',
        b'{"id": true}',
        b'{"id": "\\ud800", "covariates": {}}',
        b'{"id": "a", "at": 1e999, "covariates": {}}',
        b'{"id": "a", "at": "9999-12-31", "covariates": {}}',
        b'{"id": "a", "open_arm": ["kit"], "covariates": {}}',
        b'{"id": 1e30, "covariates": {}}',
    ]
    for body in bodies:
        answer = client.post("/assignments", content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 422
        assert isinstance(answer.json()["detail"], str)
    assert len(experiment) == 0
    assert client.get("/status", params={"by": "nan"}).status_code == 422


def test_exported_text_cannot_become_a_formula(client):
    client.post("/assignments", json=arrival("=1+1"))
    assert client.get("/export").text.splitlines()[1].startswith("'=1+1,")


def test_simultaneous_requests_for_an_id_get_one_arm(client, experiment):
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda n: client.post("/assignments", json=arrival(n // 4)).json(), range(80))
        )
    assert len({(each["id"], each["arm"]) for each in answers}) == sum(each["new"] for each in answers) == 20
    assert experiment.verify() == 20


def test_the_health_check_fails_without_the_database_and_tells_no_path(client, experiment, tmp_path):
    experiment.disconnect()
    (tmp_path / "e.db").rename(tmp_path / "moved.db")
    answer = client.get("/health")
    assert answer.status_code == client.post("/assignments", json=arrival("a")).status_code == 503
    assert "e.db" not in answer.text
    (tmp_path / "moved.db").rename(tmp_path / "e.db")
    assert client.get("/health").json() == {"status": "ok"}


def test_a_half_sent_request_does_not_hold_up_the_shutdown(monkeypatch):
    monkeypatch.setattr("sojourn.service.server.SHUTDOWN_SECONDS", 0.2)
    experiment = Experiment.create(":memory:", arms=["a", "b"], better="longer")
    with socket.socket() as client:
        with serving(create_app(experiment, TOKEN)) as url:
            client.connect(("127.0.0.1", int(url.rpartition(":")[2])))
            head = f"POST /assignments HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
            client.sendall(f"{head}Content-Length: 50\r\n\r\n{{".encode())
            assert httpx.get(f"{url}/health", trust_env=False, timeout=60).status_code == 200
            giving_up = Timer(10, client.shutdown, [socket.SHUT_RDWR])
            giving_up.start()
        assert giving_up.is_alive()
        giving_up.cancel()
    assert len(experiment) == 0


def test_a_server_whose_file_is_moved_acknowledges_nothing_until_it_is_back(client, tmp_path):
    person = {"id": "p", "covariates": {}}
    away = (tmp_path / "e.db").rename(tmp_path / "away.db")
    assert client.post("/assignments", json=person).status_code == 503
    assert client.get("/health").status_code == 503
    away.rename(tmp_path / "e.db")
    assert client.post("/assignments", json=person).json()["new"]


def test_a_mistaken_assignment_is_withdrawn_and_a_retried_request_does_not_bring_it_back(client, experiment):
    person = {"id": "p", "at": 3000, "covariates": {"age": "unknown"}}
    client.post("/assignments", json=person)
    assert client.post("/assignments/withdraw", json={"id": "p"}).json() == {"changed": True}
    assert client.post("/assignments", json=person).status_code == 409
    assert client.post("/assignments", json=person | {"at": 3, "correction": True}).json()["new"]
    client.post("/assignments", json={"id": "q", "at": 4, "covariates": {"age": "41"}})
    assert experiment.export()["age"].fillna(-1).tolist() == [-1, 41]


@pytest.mark.parametrize("path", ["/status", "/export", "/"])
def test_a_misspelt_query_is_refused_rather_than_answered_for_the_present(client, path):
    answer = client.get(path, params={"asof": 3})
    assert answer.status_code == 422
    assert "asof" in (answer.text if path == "/" else answer.json()["detail"])


def test_weekly_outcomes_can_be_rehearsed_and_sifted(client, experiment):
    rehearsal = client.post("/assignments/batch", json={"people": [arrival("a")], "dry_run": True}).json()
    assert (rehearsal[0]["arm"], len(experiment)) == (None, 0)
    people = [arrival("x", "soon"), *map(arrival, "abc"), arrival("y", "2099-01-01")]
    answers = client.post("/assignments/batch", json={"people": people, "keep_good": True}).json()
    assert [answer["id"] for answer in answers if answer["arm"]] == list("abc")
    assert "soon" in answers[0]["rejected"] and "future" in answers[4]["rejected"]
    outcomes = [
        {"id": id, "at": f"2024-03-{day}"} for id, day in (("a", 19), ("a", 12), ("z", 12), ("b", 99))
    ]
    outcomes += [
        {"id": "b", "at": "2024-03-11", "competing": "death"},
        {"id": "c", "at": "2024-03-11", "event": "not yet"},
    ]
    for dry_run, expected in ((True, ["waiting"] * 3), (False, ["event", "competing", "waiting"])):
        body = {"outcomes": outcomes, "earliest": True, "keep_good": True, "dry_run": dry_run}
        answer = client.post("/outcomes/batch", json=body).json()
        assert (answer["new"], [row["id"] for row in answer["rejected"]]) == (2, ["z", "b"])
        assert experiment.export()["outcome"].tolist() == expected
    status = messages.Status.model_validate(client.get("/status").json())
    assert {row.competing for row in status.incidence} == {None, "death"}


def test_a_browser_is_never_answered_in_json(client):
    for headers, path in (({"Authorization": ""}, "/"), ({}, "/export?as_of=soon")):
        answer = client.get(path, headers={"Accept": "text/html"} | headers)
        assert answer.status_code >= 400 and "json" not in answer.headers["content-type"]


def test_a_list_whose_ids_lost_their_zeros_does_not_enrol_people_again(client):
    person = {"id": "007", "at": 0, "covariates": {"age": 50}}
    client.post("/assignments", json=person)
    batch = {"people": [person | {"id": 7}]}
    assert "exact_ids" in client.post("/assignments/batch", json=batch).json()["detail"]
    assert client.post("/assignments/batch", json=batch | {"exact_ids": True}).json()[0]["new"]
