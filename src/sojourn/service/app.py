"""The routes of the HTTP service."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from math import isfinite
from typing import Annotated, Any

import pandas as pd
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from sojourn.bandits.goals import goal_from_dict, goal_to_dict
from sojourn.errors import InputError, some
from sojourn.experiments.analysis.status import Status
from sojourn.experiments.experiment import Experiment
from sojourn.experiments.results import Assignment, ConflictError
from sojourn.service import messages, pages
from sojourn.service.call_queue import CallQueue
from sojourn.service.gate import Gate, require_token
from sojourn.storage.database.backend import DamageError, StorageError
from sojourn.tables.safe_csv import csv_bytes

_PROBLEMS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    409: "The request contradicts what is recorded.",
    413: "The request is too large.",
    422: "The request cannot be used.",
    503: "The database is unavailable. Repeat the request later.",
}
Cut = Annotated[messages.Cut, Query()]
StatusQuery = Annotated[messages.StatusQuery, Query()]


def create_app(experiment: Experiment, token: str) -> FastAPI:
    """Return the ASGI application that serves an experiment to the holders of a token."""
    require_token(token)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        experiment.disconnect()  # a server that is told to stop runs no exit handlers

    # FastAPI's own documentation pages would run another site's script with the reader's token.
    app = FastAPI(
        title="sojourn experiment",
        version=version("sojourn"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={
            code: {"model": messages.Problem, "description": text} for code, text in _PROBLEMS.items()
        },
        exception_handlers=dict.fromkeys((InputError, StorageError, RequestValidationError), _refuse),
    )
    app.add_middleware(Gate, token=token)
    _add_writing_routes(app, experiment)
    _add_reading_routes(app, experiment)
    # The gate checks the token, so FastAPI does not know of it. The document is cached from here on.
    document = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    return app


def _add_writing_routes(app: FastAPI, experiment: Experiment) -> None:
    queue: CallQueue[Assignment] = CallQueue()

    @app.post("/assignments", response_model=messages.Assigned)
    async def assign(arrival: messages.SingleArrival) -> Response:
        """Give one person an arm. Asking again returns the recorded arm."""
        assignment = await queue.take(lambda: experiment.assign(**dict(arrival)))
        return _json(_answer(assignment))

    @app.post("/assignments/batch", response_model=list[messages.Assigned])
    def assign_many(batch: messages.Arrivals) -> Response:
        """Give several people arms, all or none."""
        assignments = experiment.assign_many(
            [dict(person) for person in batch.people],
            exact_ids=batch.exact_ids,
            correction=batch.correction,
            dry_run=batch.dry_run,
            keep_good=batch.keep_good,
        )
        return _json(list(map(_answer, assignments)))

    @app.post("/assignments/withdraw", response_model=messages.Changed)
    def withdraw(person: messages.Person) -> Response:
        """Take back a mistaken assignment. It stays in the log, but no longer counts."""
        return _json({"changed": experiment.withdraw(person.id)})

    @app.post("/outcomes", response_model=messages.Changed)
    def record(outcome: messages.Outcome) -> Response:
        """Record an event, a competing event, a dropout or a correction. A repeat changes nothing."""
        return _json({"changed": experiment.record(**dict(outcome))})

    @app.post("/outcomes/batch", response_model=messages.Counts)
    def record_many(batch: messages.Outcomes) -> Response:
        """Record several outcomes, all or none, and optionally how far outcomes are now complete."""
        counts = experiment.record_many(
            [dict(outcome) for outcome in batch.outcomes],
            complete_to=batch.complete_to,
            correction=batch.correction,
            earliest=batch.earliest,
            dry_run=batch.dry_run,
            keep_good=batch.keep_good,
        )
        answer = {name: getattr(counts, name) for name in ("new", "corrected", "repeated", "outdated")}
        if counts.late:
            answer["late"] = counts.late
        if batch.keep_good:
            answer["rejected"] = [{"id": id, "reason": reason} for id, reason in counts.rejected]
        return _json(answer)

    @app.post("/outcomes/retract", response_model=messages.Changed)
    def retract(person: messages.Person) -> Response:
        """Take back an outcome that never happened."""
        return _json({"changed": experiment.retract(person.id)})

    @app.post("/state", response_model=messages.Changed)
    def set_state(change: messages.StateChange) -> Response:
        """Pause, resume or close enrolment. Outcomes are accepted in every state."""
        actions = {
            "running": experiment.resume,
            "paused": experiment.pause,
            "closed": experiment.close_enrolment,
        }
        return _json({"changed": actions[change.state]()})

    @app.post("/goal", response_model=messages.Changed)
    def set_goal(choice: messages.GoalChoice) -> Response:
        """Give a goal to an experiment that has none, so that it can name a winner."""
        return _json({"changed": experiment.set_goal(goal_from_dict(choice.goal), margin=choice.margin)})

    @app.post("/arms", response_model=messages.Changed)
    def add_arm(arm: messages.Arm) -> Response:
        """Offer a new arm, or a retired one again."""
        return _json({"changed": experiment.add_arm(arm.arm)})

    @app.post("/arms/retire", response_model=messages.Changed)
    def retire_arm(arm: messages.Arm) -> Response:
        """Stop assigning an arm. Its people are still followed."""
        return _json({"changed": experiment.retire_arm(arm.arm)})


def _add_reading_routes(app: FastAPI, experiment: Experiment) -> None:
    @app.get("/health", openapi_extra={"security": []})
    def health() -> dict[str, str]:
        """Check that the database answers. Needs no token and tells nothing else."""
        try:
            experiment.refresh()
        except (StorageError, InputError):
            raise StorageError(_PROBLEMS[503]) from None
        return {"status": "ok"}

    @app.get("/status", response_model=messages.Status)
    def status(query: StatusQuery) -> Response:
        """Give each arm's counts and estimates with their limits, a verdict, and what to do next."""
        now = _status(experiment, query)
        plain = {
            "arms": _rows(now.arms.reset_index()),
            "incidence": _rows(now.incidence),
            "goal": now.goal and goal_to_dict(now.goal),
        }
        return _json({name: getattr(now, name) for name in messages.Status.model_fields} | plain)

    @app.get("/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def export(query: Cut) -> Response:
        """Give a CSV file with a row per person."""
        disposition = {"Content-Disposition": 'attachment; filename="experiment.csv"'}
        return Response(csv_bytes(experiment.export(query.as_of or None)), 200, disposition, "text/csv")

    @app.get("/", response_class=HTMLResponse)
    def page(request: Request) -> HTMLResponse:
        """Show the status page. It takes the queries of /status."""
        return pages.status(experiment, request.query_params)

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> HTMLResponse:
        return pages.api(experiment, app.openapi(), str(request.base_url))


def _answer(assignment: Assignment) -> dict[str, Any]:
    answer = assignment._asdict()
    if assignment.rejected is None:
        del answer["rejected"]
    return answer


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return [
        {
            key: None if isinstance(value, float) and not isfinite(value) else value
            for key, value in row.items()
        }
        for row in table.to_dict("records")
    ]


def _status(experiment: Experiment, query: messages.StatusQuery) -> Status:
    try:
        by = float(query.by) if query.by else None
    except ValueError:
        raise InputError(f"by must be a time since entry, such as 30, not {query.by!r}.") from None
    return experiment.status(query.as_of or None, by=by)


_encode = json.JSONEncoder(allow_nan=False, default=lambda moment: moment.isoformat()).encode


def _json(content: object, status_code: int = 200) -> Response:
    # Returning a response spares FastAPI's validation, and its second trip to a worker thread.
    return Response(_encode(content), status_code, media_type="application/json")


async def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return _json({"detail": some(causes)}, 422)
    unavailable = isinstance(error, StorageError | DamageError)
    code = 503 if unavailable else 409 if isinstance(error, ConflictError) else 422
    if "text/html" in request.headers.get("accept", "") or request.url.path in ("/", "/docs"):
        return pages.notice(str(error), code)
    return _json({"detail": str(error)}, code)
