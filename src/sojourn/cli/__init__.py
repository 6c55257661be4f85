"""The command line. Commands only parse, call and print, and import heavy packages when they run."""

import sys
import warnings
from collections.abc import Sequence

from cyclopts import App

from sojourn.errors import InputError

app = App(name="sojourn", help="Treatment regimes and adaptive experiments for censored times to an event.")
app.command("sojourn.cli.demo:demo", name="demo")
app.command("sojourn.cli.learn:learn", name="learn")
app.command("sojourn.cli.recommend:recommend", name="recommend")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input gives one message and no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(arguments, result_action="return_value")
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
    return 0
