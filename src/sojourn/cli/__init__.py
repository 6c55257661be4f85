"""The command line. Commands only parse, call and print, and import heavy packages when they run."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from io import TextIOWrapper
from typing import Annotated

from cyclopts import App, Parameter

import sojourn
from sojourn.errors import InputError

app = App(name="sojourn", help="Treatment regimes and adaptive experiments for censored times to an event.")
app.command(
    "sojourn.cli.demo:demo", name="demo", help="Try it: simulate a trial, learn a regime and recommend."
)
app.command("sojourn.cli.learn:learn", name="learn", help="Learn a treatment regime from recorded patients.")
app.command(
    "sojourn.cli.recommend:recommend", name="recommend", help="Recommend an arm for each new patient."
)
app.command("sojourn.cli.design:design", name="design", help="Plan an adaptive experiment.")
app.command(
    "sojourn.cli.simulate:simulate", name="simulate", help="Compare policies of allocation in simulation."
)
app.command("sojourn.cli.experiment:experiment", name="experiment", help="Run a live experiment.")
app.command("sojourn.cli.evaluate:evaluate", name="evaluate", help="Estimate what a regime is worth.")
app.command(
    "sojourn.cli.compare:compare", name="compare", help="Estimate what several methods' regimes are worth."
)
app.command("sojourn.cli.explain:explain", name="explain", help="Show what drives a regime's choices.")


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
