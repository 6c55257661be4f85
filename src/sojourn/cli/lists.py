"""Flags that hold several values. An item with a comma or a semicolon in it goes in double quotes."""

import csv
import re
from typing import Any

from sojourn.errors import InputError

_UNQUOTED_SEMICOLON = re.compile(r';(?=(?:[^"]*"[^"]*")*[^"]*$)')


def flag(name: str) -> str:
    """Return the flag of an argument."""
    return "--" + name.replace("_", "-")


def slots(text: str | None) -> list[str | None]:
    """Split a flag at its commas, with None for an item that is left empty."""
    parts = next(csv.reader([(text or "").replace("\n", " ")], skipinitialspace=True))
    return [part.strip() or None for part in parts]


def items(text: str | None) -> list[str]:
    """Split a flag at its commas, as in age,marker."""
    return [item for item in slots(text) if item is not None]


def rows(text: str) -> list[str]:
    """Split a flag at its semicolons, as in "a,b;c,d", into parts for the other functions here."""
    return _UNQUOTED_SEMICOLON.split(text)


def numbers(name: str, text: str) -> list[float]:
    """Return the numbers in the flag of the argument `name`, as in 0.5,1,2."""
    try:
        return [float(item or "") for item in slots(text) or [None]]
    except ValueError:
        raise InputError(f"{flag(name)} takes numbers with commas between them, not {text!r}.") from None


def pair(name: str, text: str, example: str) -> tuple[str, str]:
    """Split one item at its last equals sign, so that a name such as sex=F may hold one too."""
    key, _, value = text.rpartition("=")
    if not key.strip():
        raise InputError(f"{flag(name)} takes pairs such as {example}, not {text!r}.")
    return key.strip(), value.strip()


def pairs(name: str, text: str | None, example: str) -> dict[str, str]:
    """Return the values by name in a flag such as placebo=213,drug=211, and refuse a repeated name."""
    found = [pair(name, item, example) for item in items(text)]
    if len(dict(found)) < len(found):
        raise InputError(f"{flag(name)} repeats a name in {text!r}. Give each once.")
    return dict(found)


def by_arm(name: str, text: str | None, kind: type, example: str) -> dict[Any, Any] | None:
    """Return the numbers by arm in a flag such as kit=40,call=100, or None for no flag."""
    named = pairs(name, text, example)
    try:
        return {arm: kind(value) for arm, value in named.items()} or None
    except ValueError:
        raise InputError(f"{flag(name)} takes pairs such as {example}, not {text!r}.") from None
