"""`sojourn recommend`."""

import sys
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from sojourn.cli.lists import by_arm
from sojourn.cli.outputs import check_outputs, write_chunks
from sojourn.cli.table_options import TableOptions

if TYPE_CHECKING:
    import pandas as pd


def recommend(
    regime: Path,
    file: Path,
    /,
    *,
    out: Path | None = None,
    capacity: str | None = None,
    measurements: Path | None = None,
    table: TableOptions = TableOptions(),
) -> None:
    """Recommend an arm for each patient's open decision.

    Parameters
    ----------
    regime
        A file that `sojourn learn` saved.
    file
        Patients in the layout of the training data. Each one's last row is the open decision. A CSV or
        Parquet file may be of any size.
    out
        Where to write the CSV; by default to standard output.
    capacity
        The most of these patients who may get an arm, as B=100,C=40. It goes to those who gain most.
    measurements
        The patients' dated covariates, if the training data had such a file.
    """
    from sojourn import load
    from sojourn.cli.terminal import working

    check_outputs(out, inputs=(regime, file, measurements or file))
    limits = by_arm("capacity", capacity, int, "B=100")
    with working("Recommending"):
        chunks = load(regime).recommend_in_chunks(
            file, capacity=limits, measurements=measurements, **table.table_arguments()
        )
        first = next(chunks)
    counts = Counter[str]()
    write_chunks((_counted(advice, counts) for advice in chain([first], chunks)), out)
    for note in first.attrs["notes"]:
        print(note, file=sys.stderr)
    print(f"Recommended for {counts['all']:,} patients; {first.attrs['better']} is better.", file=sys.stderr)
    if counts["with limits"]:
        print(f"The margin is clear for {counts['clear']:,}.", file=sys.stderr)
    if n_cautioned := counts["cautioned"]:
        print(f"Read the caution for {n_cautioned:,}, whom the training data do not cover.", file=sys.stderr)


def _counted(advice: "pd.DataFrame", counts: Counter[str]) -> "pd.DataFrame":
    from sojourn.regimes.advice import ENDED

    counts["all"] += len(advice)
    counts["with limits"] += advice["margin_lower"].count()
    counts["clear"] += advice["clear"].sum()
    counts["cautioned"] += (~advice["caution"].isin(["", ENDED])).sum()
    return advice
