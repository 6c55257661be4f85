"""The status of a live experiment as one HTML page that needs no network and runs no script."""

from functools import partial
from math import isinf, isnan

from sojourn.experiments.analysis.status import Status
from sojourn.reports.pages import picture, templates
from sojourn.reports.status_plots import plot_allocation, plot_event_curves, plot_hazard_ratios
from sojourn.reports.style import colour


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
            "curves": picture(partial(plot_event_curves, status), 3.2),
            "allocation": picture(partial(plot_allocation, status), 3.2),
            "ratios": picture(partial(plot_hazard_ratios, status), 0.8 + 0.35 * len(status.arms)),
        }
    pages = templates()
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
