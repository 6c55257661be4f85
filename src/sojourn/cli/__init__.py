"""The command line. Commands only parse, call and print, and import heavy packages when they run."""

import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from cyclopts import App

from sojourn.errors import InputError

app = App(name="sojourn", help="Treatment regimes and adaptive experiments for censored times to an event.")
app.command("sojourn.cli.demo:demo", name="demo")
app.command("sojourn.cli.learn:learn", name="learn")
app.command("sojourn.cli.recommend:recommend", name="recommend")
app.command("sojourn.cli.design:design", name="design")
app.command("sojourn.cli.simulate:simulate", name="simulate")
app.command("sojourn.cli.experiment:experiment", name="experiment")
app.command("sojourn.cli.evaluate:evaluate", name="evaluate")
app.command("sojourn.cli.compare:compare", name="compare")
app.command("sojourn.cli.explain:explain", name="explain")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input gives one message and no traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(arguments, result_action="return_value")
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
    return 0
