"""`sojourn recommend`."""

import sys
from pathlib import Path

from sojourn.cli.lists import by_arm
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.cli.table_options import TableOptions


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
        Patients in the layout of the training data. Each one's last row is the open decision.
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
        advice = load(regime).recommend(
            file, capacity=limits, measurements=measurements, **table.table_arguments()
        )
    write_table(advice, out)
    for note in advice.attrs["notes"]:
        print(note, file=sys.stderr)
    print(f"Recommended for {len(advice):,} patients; {advice.attrs['better']} is better.", file=sys.stderr)
    if advice["margin_lower"].notna().any():
        print(f"The margin is clear for {advice['clear'].sum():,}.", file=sys.stderr)
    if n_cautioned := (advice["caution"] != "").sum():
        print(f"Read the caution for {n_cautioned:,}, whom the training data do not cover.", file=sys.stderr)
