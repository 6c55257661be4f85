"""The folder of plots that `design` and `simulate` draw on request."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from sojourn.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_folder(folder: Path | None) -> None:
    """Refuse, before a long simulation, a name that cannot be that of a folder."""
    if folder and (folder.is_file() or folder.suffix.lower() in (".png", ".svg", ".pdf")):
        raise InputError(f"--plots takes a folder for several plots, but {folder} names a file.")


def write_plots(drawn: "Mapping[str, Axes]", folder: Path) -> None:
    """Write each plot to a PNG file of its name."""
    from sojourn.reports.style import save

    folder.mkdir(parents=True, exist_ok=True)
    for name, ax in drawn.items():
        figure = ax.get_figure(root=True)
        assert figure is not None
        save(figure, folder / f"{name}.png")
    print(f"Drew {', '.join(f'{name}.png' for name in drawn)} in {folder}.")
