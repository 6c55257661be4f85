"""Plots of the limits of the design calculator: where dichotomising costs most."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from sojourn.bandits.design import limits
from sojourn.errors import require_between
from sojourn.reports import style

_RATIO = "Regret, dichotomised ÷ survival"


def plot_regimes(shape: float = 1.0, ax: Axes | None = None) -> Axes:
    """Map the fast, slow and unlearnable regimes over how the effect and the event rate scale with n.

    Parameters
    ----------
    shape : float, default 1
        The Weibull shape, which sets the lower edge of the slow regime.
    ax : matplotlib Axes, optional
        Where to draw. It is returned.
    """
    ax = style.axes(ax)
    effects = np.array([-0.5, 0.0])
    lower, upper = np.array([limits.regime_edges(effect, shape) for effect in effects]).T
    ax.grid(False)
    ax.set_facecolor("#F0F0F0")
    ax.fill_between(effects, upper, 1.5, color=style.colour(0), alpha=0.35, linewidth=0)
    ax.fill_between(effects, lower, upper, color=style.colour(4), alpha=0.45, linewidth=0)
    ax.text(-0.33, 1.0, f"Fast\nratio {limits.fast_ratio():.3f}", ha="center", va="center")
    ax.text(-0.13, 0.25, f"Slow\nratio {limits.slow_ratio(shape):.3f}", ha="center", va="center")
    ax.text(-0.62, 0.0, "Unlearnable\nratio 1", ha="center", va="center")
    ax.set(
        xlim=(-0.75, 0),
        ylim=(-1.25, 1.5),
        xlabel="s, where the log hazard ratio scales as $n^s$",
        ylabel=r"α, where the event rate scales as $n^\alpha$",
        title=f"Dichotomised ÷ survival regret in the limit, shape {shape:g}",
    )
    return ax


def plot_ratio_by_shape(ax: Axes | None = None) -> Axes:
    """Plot the limiting ratio of dichotomised to survival regret against the Weibull shape.

    Parameters
    ----------
    ax : matplotlib Axes, optional
        Where to draw. It is returned.
    """
    ax = style.axes(ax)
    shapes = np.geomspace(0.05, 20, 200)
    ax.axhline(limits.fast_ratio(), color=style.colour(0), label="Fast events")
    ax.plot(
        shapes, [limits.slow_ratio(shape) for shape in shapes], color=style.colour(4), label="Slow events"
    )
    worst = limits.slow_worst_shape()
    peak = worst, limits.slow_ratio(worst)
    ax.plot(*peak, "o", color=style.colour(4))
    ax.annotate(f"{peak[1]:.3f} at shape {worst:.2f}", peak, (0, 7), textcoords="offset points", ha="center")
    ax.set(xlabel="Weibull shape", ylabel=_RATIO, ylim=(1, 1.6), title="The cost of the best cutpoint")
    _log_axis(ax)
    ax.legend(frameon=False, loc="lower center")
    return ax


def plot_ratio_by_uncertainty(shape: float = 1.0, most: float = 20.0, ax: Axes | None = None) -> Axes:
    """Plot the limiting ratio of worst-case regrets when the hazard is known only up to a factor.

    Parameters
    ----------
    shape : float, default 1
        The Weibull shape, which matters when events come slowly.
    most : float, default 20
        The largest factor shown.
    ax : matplotlib Axes, optional
        Where to draw. It is returned.
    """
    require_between("most", most, 2, limits.MOST_RATE_FACTOR)
    ax = style.axes(ax)
    factors = np.geomspace(1, most, 100)
    ax.plot(
        factors, [limits.fast_ratio(each) for each in factors], color=style.colour(0), label="Fast events"
    )
    ax.axhline(limits.slow_ratio(shape), color=style.colour(4), label=f"Slow events, shape {shape:g}")
    ax.set(
        xlabel="Highest possible hazard ÷ lowest", ylabel=_RATIO, title="The worst case of minimax designs"
    )
    ax.set_ylim(bottom=1)
    _log_axis(ax)
    ax.legend(frameon=False)
    return ax


def _log_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
