"""What all plots share: colours, axes, and keeping users' labels as plain text."""

import os
from collections.abc import Iterable
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sojourn.errors import InputError
from sojourn.storage.atomic import replacing

#: Okabe and Ito's palette, which readers with a colour deficiency can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GREY = "#666666"
_DASHES = ("-", "--", ":", "-.")
_FORMATS = (".png", ".svg", ".pdf")


def axes(ax: Axes | None = None) -> Axes:
    """Return `ax`, or new axes on a figure of their own that needs no display, in the common style."""
    if ax is None:
        ax = Figure(figsize=(6.4, 4.0), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#E6E6E6", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def colour(index: int) -> str:
    """Return the colour of a series."""
    return COLOURS[index % len(COLOURS)]


def dashes(index: int) -> str:
    """Return the line style of a series, which changes when the colours run out."""
    return _DASHES[index // len(COLOURS) % len(_DASHES)]


def plain(label: object) -> str:
    """Return a label that matplotlib draws as it stands: between dollar signs it would read mathematics."""
    return str(label).replace("$", r"\$")


def shortened(label: object, longest: int) -> str:
    """Shorten a label in the middle, since its ending often tells it from its neighbours."""
    text, half = "".join(each if each.isprintable() else " " for each in str(label)), longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def legend(ax: Axes, handles: Iterable[Artist], labels: Iterable[object], title: object = None) -> None:
    """Add a legend of users' labels. Given with their handles, even those that start with `_` are shown."""
    heading = None if title is None else plain(title)
    ax.legend(list(handles), [plain(label) for label in labels], title=heading, frameon=False)


def require_picture_path(path: str | os.PathLike[str]) -> None:
    """Refuse a file name whose ending is not a picture format."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot draw to {path}: end the name with one of {', '.join(_FORMATS)}.")


def save(drawn: Axes | Figure, path: str | os.PathLike[str]) -> None:
    """Write a plot's whole figure as PNG, SVG or PDF, as the name ends."""
    require_picture_path(path)
    figure = drawn.get_figure(root=True)
    assert figure is not None
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110)
