"""Entering people and their outcomes, one at a time or from a file."""

import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from sojourn.cli.experiment.common import Database, DateOrder, opened, tell
from sojourn.cli.lists import items, pairs
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.cli.table_options import TableOptions
from sojourn.errors import InputError

WHOLE_TABLE = TableOptions()
_DRY_RUN = "This was a dry run, and changed nothing. "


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
    randomised: bool = False,
    exact_ids: bool = False,
    correction: bool = False,
    dry_run: bool = False,
    rejects: Path | None = None,
    date_order: DateOrder = None,
    out: Path | None = None,
    table: TableOptions = WHOLE_TABLE,
) -> None:
    """Give arms to the people in a file, or to one person, and write them as CSV.

    Parameters
    ----------
    file
        A table of people, with a column for each covariate and stratum, and for the cluster.
    id
        The column of ids (by default id). Without a file, the person's id.
    at
        The column of moments of entry (by default at), or one moment for all, or now. Without a file, the
        person's moment (by default now).
    open_arms
        The column of the arms that each may get, written letter|kit. Without a file, letter,kit.
    covariates
        Without a file: the person's covariates, strata and cluster, as age=41,site=north.
    given_arm
        The column of arms that were chosen elsewhere, to be recorded instead of drawn.
    randomised
        State that those arms were drawn at random. Otherwise these people earn no verdict.
    exact_ids
        Take a file's id for new even if it differs from an enrolled one only by leading zeros, and
        a cluster even if it differs from another only by those or by letter case.
    correction
        Enrol afresh people whose assignments were withdrawn.
    dry_run
        Check everything, but change nothing and draw no arm.
    rejects
        Apply the good rows, and write the others to this CSV file with the reasons. By default a file is
        applied whole or not at all.
    out
        The CSV file to write; by default, standard output.
    """
    import pandas as pd

    if file is None and (
        id is None or given_arm is not None or randomised or rejects or table != WHOLE_TABLE
    ):
        raise InputError("Give a file of people, or one person's --id without the flags that need a file.")
    if file is not None and covariates is not None:
        raise InputError("A file's covariates are read from the columns of their names; drop --covariates.")
    check_outputs(out, rejects, inputs=(file,) if file else ())
    with opened(database) as experiment:
        if file is not None:
            answers = experiment.assign_batch(
                file,
                id=id or "id",
                at=at or "at",
                open_arms=open_arms,
                given_arm=given_arm,
                randomised=randomised,
                exact_ids=exact_ids,
                correction=correction,
                dry_run=dry_run,
                rejects=rejects,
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
                [person], exact_ids=True, correction=correction, dry_run=dry_run, date_order=date_order
            )
            row = assignment._asdict()
            del row["rejected"]
            row |= {f"probability_{arm}": chance for arm, chance in (row.pop("probabilities") or {}).items()}
            answers = pd.DataFrame([row]).drop(columns=["treatment"] * (row["treatment"] is None))
    write_table(answers, out, private=True)
    n_new, n_known = int(answers["new"].sum()), answers["arm"][~answers["new"].astype(bool)].count()
    done = f"{_DRY_RUN}Would assign" if dry_run else "Assigned"
    print(f"{done} {n_new:,}; {n_known:,} had an arm already.", file=sys.stderr)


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
    competing_values: str | None = None,
    waiting_values: str | None = None,
    competing: str | None = None,
    last_seen: str | None = None,
    complete_to: str | None = None,
    correction: bool = False,
    earliest: bool = False,
    dry_run: bool = False,
    rejects: Path | None = None,
    date_order: DateOrder = None,
    table: TableOptions = WHOLE_TABLE,
) -> None:
    """Record the outcomes in a file, or one person's, or only how far outcomes are complete.

    Parameters
    ----------
    file
        A table of outcomes. A row without a moment is somebody still waiting.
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
        Codes that mean a dropout. A word such as no beside a date must be named here or in --waiting-values.
    competing_values
        Codes of other causes that end follow-up and rule out the event, such as death.
    waiting_values
        Codes that mean not yet. Such a row changes nothing.
    competing
        Without a file: the cause, such as death, if follow-up ended in a competing event.
    last_seen
        The column of moments at which follow-up ended, for rows without an event.
    complete_to
        The moment up to which every outcome is now recorded. By default, the latest outcome.
    correction
        Replace outcomes that differ, and let --complete-to move back.
    earliest
        Keep the earliest of a person's events, instead of refusing them.
    dry_run
        Say what would be done, and change nothing.
    rejects
        Apply the good rows, and write the others to this CSV file with the reasons. By default a file is
        applied whole or not at all.
    """
    codes = {
        "event_value": event_value,
        "no_event_values": no_event_values,
        "competing_values": competing_values,
        "waiting_values": waiting_values,
    }
    needs_file = censored or any(codes.values()) or last_seen or rejects or table != WHOLE_TABLE
    how: dict[str, Any] = {"complete_to": complete_to, "correction": correction, "earliest": earliest}
    how |= {"dry_run": dry_run, "date_order": date_order}
    if competing is not None and (file is not None or id is None):
        raise InputError("--competing is for one person's --id. For a file, give --competing-values.")
    if file is None and (needs_file or (id, at, complete_to) == (None, None, None)):
        raise InputError("Give a file of outcomes, or one person's --id and --at, or --complete-to.")
    with opened(database) as experiment:
        if file is not None:
            how |= {name: items(text) or None for name, text in codes.items()}
            counts = experiment.record_batch(
                file,
                id=id or "id",
                at=at or "at",
                event={"yes": True, "true": True, "no": False, "false": False}.get(event or "", event),
                censored=censored,
                last_seen=last_seen,
                rejects=rejects,
                **how,
                **table.table_arguments(),
            )
        else:
            reports = (
                [{"id": id, "at": at, "event": event or True, "competing": competing}] if id or at else []
            )
            counts = experiment.record_many(reports, **how)
    dropouts = counts.new + counts.corrected - counts.events - counts.competing
    seldom = {"Out of date": counts.outdated, "Late": counts.late, "Waiting again": counts.resumed}
    print(
        f"{_DRY_RUN * dry_run}Events: {counts.events:,}.",
        *[f"Competing events: {counts.competing:,}."] * bool(counts.competing),
        f"Dropouts: {dropouts:,}. Corrections among these: {counts.corrected:,}.",
        f"Known already: {counts.repeated:,}. Still waiting: {counts.waiting:,}.",
        *(
            f"{name}: {count:,}."
            for name, count in (seldom | {"Rejected": len(counts.rejected)}).items()
            if count
        ),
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
