"""What HTML pages share: templates that escape all text, and plots held inside the page."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from threading import Lock

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# A server draws on several threads, and matplotlib is not safe on more than one.
_DRAWING = Lock()
# The browser draws the text, in whatever script; a fixed salt gives one picture for one plot.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "sojourn"}


def templates() -> Environment:
    """Return the environment of the pages."""
    return Environment(loader=PackageLoader("sojourn.reports"), autoescape=True)


def picture(plot: Callable[[Axes], Axes], height: float, *, key: bool = False) -> str:
    """Return a plot as the address of an SVG image, narrow enough to read on a phone.

    Its legend is left out unless `key` is true: a page has its own, in which long names wrap.
    """
    with _DRAWING, rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(4.6, height), layout="constrained")
        legend = plot(figure.add_subplot()).get_legend()
        if legend is not None and not key:
            legend.remove()
        drawing = BytesIO()
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}"
