"""The command line. Commands only parse, call and print, and import heavy packages when they run."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from io import TextIOWrapper
from typing import Annotated

from cyclopts import App, Parameter

import sojourn
from sojourn.cli.startup import put_off_collecting
from sojourn.errors import InputError

app = App(name="sojourn", help="Treatment regimes and adaptive experiments for censored times to an event.")
for name, module, summary in (
    ("demo", "regimes.demo", "Try it: simulate a trial, learn a regime and recommend."),
    ("learn", "regimes.learn", "Learn a treatment regime from recorded patients."),
    ("recommend", "regimes.recommend", "Recommend an arm for each new patient."),
    ("design", "bandits.design", "Plan an adaptive experiment."),
    ("simulate", "bandits.simulate", "Compare policies of allocation in simulation."),
    ("experiment", "experiment", "Run a live experiment."),
    ("evaluate", "regimes.evaluate", "Estimate what a regime is worth."),
    ("compare", "regimes.compare", "Estimate what several methods' regimes are worth."),
    ("explain", "regimes.explain", "Show what drives a regime's choices."),
    ("plan-smart", "regimes.plan_smart", "Find how many patients a SMART needs."),
    ("tree", "regimes.tree", "Hand a rule tree to a clinic, as SQL or as a page to print."),
):
    app.command(f"sojourn.cli.{module}:{name.replace('-', '_')}", name=name, help=summary)


@app.meta.default
def _run(
    *words: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    cluster: Annotated[
        str | None,
        Parameter(help="Address of a Dask scheduler whose workers take trees, folds and replicates."),
    ] = None,
) -> None:
    with nullcontext() if cluster is None else sojourn.cluster(cluster):
        app(words, result_action="return_value")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input gives one message and no traceback."""
    if arguments is None:  # the process is ours
        put_off_collecting()
    if isinstance(sys.stdout, TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app.meta(arguments, result_action="return_value")
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
        except MemoryError:
            print(
                "Error: out of memory. Use fewer rows, columns or trees, or fewer --n-jobs.", file=sys.stderr
            )
            return 1
    return 0
