"""What sojourn raises and warns with, and the checks of settings that every layer shares."""

import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from math import inf, isfinite
from numbers import Integral, Real


class InputError(ValueError):
    """Data or settings that cannot be used. The message names the cause and the remedy."""


class SojournWarning(UserWarning):
    """A result that is valid but rests on little, such as a horizon that few patients reach."""


def warn(message: str) -> None:
    """Warn that a result rests on little, pointing at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sojourn."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SojournWarning, stacklevel=level)


def missing_extra(need: str, extra: str) -> InputError:
    """Return the error for optional packages that are not installed. sojourn is installed from a clone."""
    return InputError(f'{need}. In your clone of sojourn, run: pip install ".[{extra}]"')


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of its choices."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1, most: float = inf) -> None:
    """Refuse a setting that is not a whole number within its bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")


def require_positive(name: str, value: object) -> None:
    """Refuse a setting that is not a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not (isfinite(value) and float(value) > 0):
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")


def require_between(name: str, value: object, least: float, most: float) -> None:
    """Refuse a setting that is not a number in a closed range."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
