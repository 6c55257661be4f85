"""The service's pages for people: the status, the API, and a notice when neither can be shown."""

import json
import shlex
from collections.abc import Mapping
from datetime import date
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from sojourn.errors import InputError, require_positive
from sojourn.experiments.analysis.outline import Outline
from sojourn.experiments.experiment import Experiment
from sojourn.storage.database.backend import DamageError

_TEMPLATES = Environment(loader=PackageLoader("sojourn.service"), autoescape=True)
_CLOCKS = {
    None: "a number or a date; the first assignment settles which",
    "number": "a number, such as 3.5",
    "date": "a date, such as 2024-03-31",
    "timestamp": "a date and time without a zone, such as 2024-03-31 14:30",
    "zoned": "a date and time with a zone, such as 2024-03-31T14:30Z",
}


def status(experiment: Experiment, query: Mapping[str, str]) -> HTMLResponse:
    """Show the status page. A field that cannot be used keeps its text, and is told what is wanted."""
    from sojourn.reports.status_page import Form, status_page

    typed, problems, by = {name: query.get(name, "").strip() for name in ("by", "as_of")}, {}, None
    if unknown := [name for name in query if name not in typed]:
        problems["address"] = (
            f"The address asks for “{unknown[0]}”, which this page does not know. Use the form."
        )
    try:
        if typed["by"]:
            require_positive("by", length := float(typed["by"]))
            by = length
    except ValueError:
        problems["by"] = f"“Event by” takes a time since entry above 0, such as 30, not “{typed['by']}”."
    try:
        now = experiment.status(typed["as_of"] or None, by=by)
    except DamageError:
        raise
    except InputError:
        now, clock = experiment.status(by=by), experiment.outline().clock
        wanted = _CLOCKS[clock if clock in (None, "number") else "date"]
        problems["as_of"] = f"“As of” takes {wanted}, not “{typed['as_of']}”. This is the present instead."
    return HTMLResponse(status_page(now, form=Form(typed, problems)), 422 if unknown else 200)


def api(experiment: Experiment, document: Mapping[str, Any], address: str) -> HTMLResponse:
    """Show the API, with requests for this experiment that can be pasted into a shell."""
    outline = experiment.outline()
    start = f'curl -H "Authorization: Bearer $SOJOURN_TOKEN" \\\n  {shlex.quote(address.rstrip("/"))}'
    requests = {}
    for path, body in _bodies(outline).items():
        text = shlex.quote(json.dumps(body, ensure_ascii=False))
        requests[path] = f"{start}{path} \\\n  -H 'Content-Type: application/json' \\\n  -d {text}"
    requests |= {path: start + path for path in ("/status", "/export")}
    page = _TEMPLATES.get_template("docs.html")
    return HTMLResponse(
        page.render(api=document, outline=outline, clock=_CLOCKS[outline.clock], requests=requests)
    )


def notice(text: str, status_code: int) -> HTMLResponse:
    """Show a refusal to somebody with a browser."""
    return HTMLResponse(_TEMPLATES.get_template("notice.html").render(text=text), status_code)


def _bodies(outline: Outline) -> dict[str, dict[str, Any]]:
    """Return an example for each request. Run in order, they leave the experiment's results as they were."""
    # Dated with the latest entry, the example bars no real one.
    at = outline.earliest_entry
    if at is None:
        today = date.today().isoformat()
        at = {"number": 0, "timestamp": f"{today} 00:00:00", "zoned": f"{today}T00:00Z"}.get(
            outline.clock or "", today
        )  # type: ignore[assignment]
    moment = at.isoformat() if isinstance(at, date) else at
    # A made-up value could settle a covariate's kind, or be a category that a regime refuses.
    covariates = {name: 41 if kind == "numbers" else None for name, kind in outline.covariates.items()}
    covariates |= dict.fromkeys(filter(None, (*outline.strata, outline.clustered_by)), "example")  # type: ignore[arg-type]
    person = {"id": "example-1"}
    arrival = person | {"at": moment} | ({"covariates": covariates} if covariates else {})
    outcome = person | {"at": moment, "event": True}
    return {
        "/assignments": arrival,
        "/assignments/batch": {"people": [arrival], "dry_run": True},
        "/outcomes": outcome,
        "/outcomes/batch": {"outcomes": [outcome], "complete_to": moment, "dry_run": True},
        "/outcomes/retract": person,
        "/assignments/withdraw": person,
    }
