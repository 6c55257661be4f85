"""Looking at an experiment, and serving it."""

import secrets
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sojourn.cli.experiment.common import Database, DateOrder, opened
from sojourn.cli.lists import flag
from sojourn.cli.outputs import write_table
from sojourn.cli.startup import reuse_freed_memory
from sojourn.errors import InputError, missing_extra
from sojourn.storage.atomic import replacing


def status(
    database: Database,
    /,
    *,
    as_of: str | None = None,
    by: float | None = None,
    level: float = 0.95,
    date_order: DateOrder = None,
    report: Path | None = None,
) -> None:
    """Compare the arms, as often as you like.

    Parameters
    ----------
    as_of
        Use only entries and outcomes dated up to this moment. By default, the present.
    by
        The time since entry at which to give each arm's share with the event.
    level
        The confidence of the intervals and of the verdict.
    report
        Also write the status page to this HTML file.
    """
    from sojourn.cli.terminal import working

    reuse_freed_memory()
    with opened(database, report) as experiment, working("Comparing the arms"):
        now = experiment.status(as_of, by=by, level=level, date_order=date_order)
    print(now)
    if report is not None:
        from sojourn.reports.status_page import status_page

        with replacing(report) as file:
            file.write(status_page(now).encode())


def export(
    database: Database,
    /,
    *,
    as_of: str | None = None,
    log: bool = False,
    trajectories: bool = False,
    date_order: DateOrder = None,
    out: Path | None = None,
) -> None:
    """Write a row per person as CSV: arm, probabilities, covariates, time and event.

    Parameters
    ----------
    as_of
        Use only entries and outcomes dated up to this moment. By default, the present.
    log
        Write every entry of the log instead, including outcomes that were later corrected.
    trajectories
        Write the table that learn and evaluate take instead, and print the flags that they need for it.
    out
        The CSV file to write; by default, standard output.
    """
    if log and (as_of is not None or trajectories):
        raise InputError("The log is exported whole and as it is; drop --log, or --as-of and --trajectories.")
    with opened(database, out) as experiment:
        if not trajectories:
            table = experiment.export_log() if log else experiment.export(as_of, date_order=date_order)
            write_table(table, out, private=True)
            return
        table, arguments, notes = experiment.learning_table(as_of, date_order=date_order)
    write_table(table, out, private=True)
    flags = []
    for name, value in arguments.items():
        if value is True:
            flags.append(flag(name))
            continue
        text = value if isinstance(value, str) else ",".join(f'"{x}"' if "," in x else x for x in value)
        flags += [flag(name), text] if text or name == "covariates" else []
    print(*notes, f"Read it with: {shlex.join(flags)}", sep="\n", file=sys.stderr)


def verify(database: Database, /) -> None:
    """Check that no entry was altered or is missing, and that the log gives every assignment again."""
    with opened(database) as experiment:
        print(f"Replayed {experiment.verify():,} assignments; each came out as recorded.")


def serve(
    database: Database,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: Annotated[str | None, Parameter(env_var="SOJOURN_TOKEN")] = None,
) -> None:
    """Serve the JSON API and the status page.

    Parameters
    ----------
    host
        The address to listen on. The default serves this machine alone.
    port
        0 takes any free port.
    token
        What every request must carry. By default a new one is made and printed.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("The service needs more packages", "serve")
    from sojourn.service.app import create_app
    from sojourn.service.server import listen, server

    used = secrets.token_urlsafe(24) if token is None else token
    with opened(database) as experiment:
        app = create_app(experiment, used)
        with listen(host, port) as listener, suppress(KeyboardInterrupt):
            address, port = listener.getsockname()[:2]
            lines = [f"Serving at http://{f'[{address}]' if ':' in address else address}:{port}/"]
            if token is None:
                lines.append(f"Token (in a browser, the password for any user name): {used}")
            if not ip_address(address).is_loopback:
                lines.append("Warning: this is plain HTTP. Put a proxy with TLS in front of it.")
            print("\n".join(lines), file=sys.stderr, flush=True)
            server(app).run([listener])
