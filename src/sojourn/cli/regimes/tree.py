"""The commands of `sojourn tree`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from cyclopts import App

import sojourn
from sojourn.cli.lists import items, pairs
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.storage.atomic import replacing

if TYPE_CHECKING:
    from sojourn.regimes.explanation.tree import RegimeTree

tree = App(name="tree", help="Hand a rule tree to a clinic, as SQL or as a page to print.")


def _load(file: Path, out: Path | None) -> "RegimeTree":
    check_outputs(out, inputs=(file,))
    return cast("RegimeTree", sojourn.load(file))  # each function refuses any other regime


@tree.command
def sql(
    file: Path,
    /,
    *,
    stage: str | None = None,
    dialect: Literal["postgresql", "sqlite"] = "postgresql",
    table: str | None = None,
    columns: str | None = None,
    open_arms: str | None = None,
    out: Path | None = None,
) -> None:
    """Write SQL that gives the tree's arm, or NULL for a row that cannot be read.

    Parameters
    ----------
    file
        A tree that `sojourn explain --out` saved.
    stage
        The decision. An expression needs it if there are several; a query covers them all by default.
    dialect
        The database that will run it.
    table
        Write a whole query on this table, which is laid out as the training data, as patients or
        clinic,patients with its schema. Without it, an expression on what `sojourn tree columns` lists.
    columns
        The database's own names, as "time elapsed=months,race=". An empty one says that the column is absent.
    open_arms
        The column that lists each patient's open arms. By default that of the training data, if any.
    out
        Write to this file, in UTF-8, instead of standard output.
    """
    text = sojourn.tree_sql(
        _load(file, out),
        stage,
        dialect=dialect,
        table=None if table is None else items(table),
        columns=pairs("columns", columns, "age=age_years"),
        open_arms=open_arms,
    )
    if out is None:  # as bytes, since a terminal's encoding may change a label
        sys.stdout.flush()
        sys.stdout.buffer.write(f"{text}\n".encode())
        return
    with replacing(out) as written:
        written.write(f"{text}\n".encode())


@tree.command
def columns(file: Path, /, *, out: Path | None = None) -> None:
    """List and explain the columns that the SQL expression reads, as CSV.

    Parameters
    ----------
    file
        A tree that `sojourn explain --out` saved.
    out
        Write to this file instead of standard output.
    """
    write_table(sojourn.tree_columns(_load(file, out)), out)


@tree.command
def page(
    file: Path,
    /,
    *,
    out: Path,
    title: str = "Treatment rule",
    labels: str | None = None,
    time_unit: str | None = None,
) -> None:
    """Write the tree as an HTML page that prints on A4.

    Parameters
    ----------
    file
        A tree that `sojourn explain --out` saved.
    out
        The HTML file.
    title
        The page's heading.
    labels
        What to call covariates, as "wbc=white cell count,age=age in years".
    time_unit
        The study's, such as months.
    """
    named = pairs("labels", labels, "wbc=white cell count")
    sojourn.write_tree_page(_load(file, out), out, title=title, labels=named, time_unit=time_unit)
    print(f"Wrote {out}.")
