"""What the experiment's commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from sojourn.cli.outputs import check_outputs
from sojourn.cli.startup import load_kernels_alone

if TYPE_CHECKING:
    from sojourn.experiments.experiment import Experiment

Database = Annotated[str, Parameter(help="A SQLite file, or a URL such as postgresql://user@host/name.")]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, Parameter(help="How to read dates such as 01/02/2024.")
]


def opened(database: str, out: Path | None = None) -> "Experiment":
    """Open an experiment, having made sure that the output would overwrite no database."""
    from sojourn.experiments.experiment import Experiment

    load_kernels_alone()
    check_outputs(out)
    return Experiment.open(database)


def tell(changed: bool, news: str) -> None:
    """Say what a command that is safe to repeat has done."""
    print(news if changed else "Nothing changed: that was so already.")
