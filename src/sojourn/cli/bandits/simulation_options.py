"""The flags of the simulation behind `design` and `simulate`, and the folder of plots that they draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from sojourn.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@Parameter(name="*", group="The simulation")
@dataclass(frozen=True, kw_only=True)
class SimulationOptions:
    """How to simulate.

    Parameters
    ----------
    replicates
        The number of simulated experiments, for each policy or floor.
    alpha
        The chance of a false verdict that is allowed.
    refit
        How often a simulated policy refits its model.
    random_state
        The seed of the simulation.
    n_jobs
        Threads; -1 uses every core.
    """

    replicates: int = 1000
    alpha: float = 0.05
    refit: Literal["lazy", "exact", "binned"] = "lazy"
    random_state: Annotated[int, Parameter(name=("--seed", "--random-state"))] = 0
    n_jobs: int = 1


def check_folder(folder: Path | None) -> None:
    """Refuse, before a long simulation, a name that cannot be that of a folder."""
    if folder and (folder.is_file() or folder.suffix.lower() in (".png", ".svg", ".pdf")):
        raise InputError(f"--plots takes a folder for several plots, but {folder} names a file.")


def write_plots(drawn: "Mapping[str, Axes]", folder: Path) -> None:
    """Write each plot to a PNG file of its name."""
    from sojourn.reports.style import save

    folder.mkdir(parents=True, exist_ok=True)
    for name, ax in drawn.items():
        save(ax, folder / f"{name}.png")
    print(f"Drew {', '.join(f'{name}.png' for name in drawn)} in {folder}.")
