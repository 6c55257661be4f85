"""The status of a live experiment as one HTML page that needs no network and runs no script."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from math import isinf, isnan
from threading import Lock

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sojourn.experiments.status import Status
from sojourn.reports.status_plots import plot_allocation, plot_event_curves, plot_hazard_ratios
from sojourn.reports.style import colour

# A server draws on several threads, and matplotlib is not safe on more than one.
_DRAWING = Lock()


def status_page(status: Status, *, form: bool = False, problem: str | None = None) -> str:
    """Render a status as HTML.

    Parameters
    ----------
    status : Status
    form : bool
        Add a form that asks the server for another moment or day.
    problem : str, optional
        A message about the form's last values.
    """
    pictures = {}
    if status.arms["assigned"].any():
        pictures = {
            "curves": _picture(plot_event_curves, status, 3.2),
            "allocation": _picture(plot_allocation, status, 3.2),
            "ratios": _picture(plot_hazard_ratios, status, 0.8 + 0.35 * len(status.arms)),
        }
    pages = Environment(loader=PackageLoader("sojourn.reports"), autoescape=True)
    pages.filters["ratio"] = lambda value: "–" if isnan(value) else "∞" if isinf(value) else f"{value:,.2f}"
    pages.filters["share"] = lambda value: "–" if isnan(value) else f"{value:.1%}"
    return pages.get_template("status.html").render(
        status=status,
        arms=status.arms.reset_index().to_dict("records"),
        pictures=pictures,
        colour=colour,
        form=form,
        problem=problem,
    )


def _picture(plot: Callable[[Status, Axes], Axes], status: Status, height: float) -> str:
    # Text stays text, so the browser finds a font for any script that matplotlib's lacks.
    with _DRAWING, rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.6, height), layout="constrained")
        key = plot(status, figure.add_subplot()).get_legend()
        if key is not None:
            key.remove()  # the page has its own, in which long names wrap
        drawing = BytesIO()
        figure.savefig(drawing, format="svg")
    return f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}"
