"""Entering people and their outcomes, one at a time or from a file."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sojourn.cli.experiment.common import Database, DateOrder, opened, tell
from sojourn.cli.lists import items, pairs
from sojourn.cli.outputs import write_table
from sojourn.cli.table_options import TableOptions
from sojourn.errors import InputError

WHOLE_TABLE = TableOptions()


def assign(
    database: Database,
    file: Path | None = None,
    /,
    *,
    id: str | None = None,
    at: str | None = None,
    open_arms: str | None = None,
    covariates: str | None = None,
    given_arm: str | None = None,
    exact_ids: bool = False,
    correction: bool = False,
    date_order: DateOrder = None,
    out: Path | None = None,
    table: TableOptions = WHOLE_TABLE,
) -> None:
    """Give arms to the people in a file, or to one person, and write them as CSV.

    Parameters
    ----------
    file
        A table of people, with a column for each covariate. It is applied whole or not at all.
    id
        The column of ids (by default id). Without a file, the person's id.
    at
        The column of moments of entry (by default at), or one moment for all, or now. Without a file, the
        person's moment (by default now).
    open_arms
        The column of the arms that each may get, written letter|kit. Without a file, letter,kit.
    covariates
        Without a file: the person's covariates, as age=41,site=north.
    given_arm
        The column of arms that were chosen elsewhere, to be recorded instead of drawn.
    exact_ids
        Take a file's id for new even if it differs from an enrolled one only by leading zeros.
    correction
        Enrol afresh people whose assignments were withdrawn.
    out
        The CSV file to write; by default, standard output.
    """
    import pandas as pd

    if file is None and (id is None or given_arm is not None or table != WHOLE_TABLE):
        raise InputError("Give a file of people, or one person's --id without the flags that need a file.")
    if file is not None and covariates is not None:
        raise InputError("A file's covariates are read from the columns of their names; drop --covariates.")
    with opened(database, out, file) as experiment:
        if file is not None:
            answers = experiment.assign_batch(
                file,
                id=id or "id",
                at=at or "at",
                open_arms=open_arms,
                given_arm=given_arm,
                exact_ids=exact_ids,
                correction=correction,
                date_order=date_order,
                **table.table_arguments(),
            )
        else:
            person = {
                "id": id,
                "at": None if at == "now" else at,
                "open_arms": None if open_arms is None else items(open_arms.replace("|", ",")),
                "covariates": None
                if covariates is None
                else pairs("covariates", covariates, "age=41,site=north"),
            }
            (assignment,) = experiment.assign_many(
                [person], exact_ids=True, correction=correction, date_order=date_order
            )
            row = assignment._asdict()
            row |= {f"probability_{arm}": chance for arm, chance in (row.pop("probabilities") or {}).items()}
            answers = pd.DataFrame([row]).drop(columns=["treatment"] * (row["treatment"] is None))
    write_table(answers, out, private=True)
    n_new, n_with_arm = int(answers["new"].sum()), answers["arm"].count()
    print(f"Assigned {n_new:,}; {n_with_arm - n_new:,} had an arm already.", file=sys.stderr)


def record(
    database: Database,
    file: Path | None = None,
    /,
    *,
    id: str | None = None,
    at: str | None = None,
    event: str | None = None,
    censored: str | None = None,
    event_value: str | None = None,
    no_event_values: str | None = None,
    last_seen: str | None = None,
    complete_to: str | None = None,
    correction: bool = False,
    date_order: DateOrder = None,
    table: TableOptions = WHOLE_TABLE,
) -> None:
    """Record the outcomes in a file, or one person's, or only how far outcomes are complete.

    Parameters
    ----------
    file
        A table of outcomes, applied whole or not at all. A row without a moment is somebody still waiting.
    id
        The column of ids (by default id). Without a file, the person's id.
    at
        The column of the outcomes' moments (by default at). Without a file, the moment.
    event
        The column that tells events from dropouts (by default event), or yes or no for all.
    censored
        In place of --event, a column in which 0 is the event and any positive code a dropout.
    event_value
        Codes that mean the event, unless the codes are 0/1, true/false or yes/no.
    no_event_values
        Codes that mean a dropout, if there are several.
    last_seen
        The column of moments at which follow-up ended, for rows without an event.
    complete_to
        The moment up to which every outcome is now recorded. By default, the latest outcome.
    correction
        Replace outcomes that differ, and let --complete-to move back.
    """
    needs_file = censored or event_value or no_event_values or last_seen or table != WHOLE_TABLE
    if file is None and (needs_file or (id, at, complete_to) == (None, None, None)):
        raise InputError("Give a file of outcomes, or one person's --id and --at, or --complete-to.")
    with opened(database) as experiment:
        if file is not None:
            counts = experiment.record_batch(
                file,
                id=id or "id",
                at=at or "at",
                event={"yes": True, "true": True, "no": False, "false": False}.get(event or "", event),
                censored=censored,
                event_value=items(event_value) or None,
                no_event_values=items(no_event_values) or None,
                last_seen=last_seen,
                complete_to=complete_to,
                correction=correction,
                date_order=date_order,
                **table.table_arguments(),
            )
        else:
            reports = [{"id": id, "at": at, "event": event or True}] if id or at else []
            counts = experiment.record_many(
                reports, complete_to=complete_to, correction=correction, date_order=date_order
            )
    dropouts = counts.new + counts.corrected - counts.events
    print(
        f"Events: {counts.events:,}. Dropouts: {dropouts:,}. Corrections among these: {counts.corrected:,}. "
        f"Known already: {counts.repeated:,}. Still waiting: {counts.waiting:,}."
        + (f" Out of date: {counts.outdated:,}." if counts.outdated else "")
    )


def retract(database: Database, /, id: str) -> None:
    """Take back a person's outcome that never happened."""
    with opened(database) as experiment:
        tell(experiment.retract(id), f"{id} is waiting again.")


def withdraw(database: Database, /, id: Annotated[list[str], Parameter(consume_multiple=True)]) -> None:
    """Take back mistaken assignments. They stay in the log, but no longer count.

    Parameters
    ----------
    id
        One id, or several with spaces between them.
    """
    with opened(database) as experiment:
        tell(experiment.withdraw(id), f"Withdrew {', '.join(id)}.")
