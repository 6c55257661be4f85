"""Progress, notices and tables on the terminal. Results go to standard output, the rest to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from numba.core import event

from sojourn.aliases import Progress
from sojourn.cli.startup import load_kernels_alone


class _CompileNotice(event.Listener):  # type: ignore[misc]
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            print("Compiling kernels, which are then cached for later runs.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


_NOTICE = _CompileNotice()


@contextmanager
def working(description: str) -> Iterator[Progress]:
    """Show a progress bar on a terminal, and a notice anywhere if kernels have to compile."""
    load_kernels_alone()
    with event.install_listener("numba:compile", _NOTICE):
        if not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import Progress as ProgressBar

        with ProgressBar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)


def print_table(frame: pd.DataFrame, *, index: bool = False) -> None:
    """Print a frame in aligned columns, whole and without markup, so that labels stay as they are."""
    print(frame.to_string(index=index, float_format="{:.4g}".format, na_rep=""))
