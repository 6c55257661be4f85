"""Flags that hold several values."""

import csv


def items(text: str | None) -> list[str]:
    """Split a flag at its commas; an item that holds one goes in double quotes."""
    parts = next(csv.reader([text or ""], skipinitialspace=True))
    return [item.strip() for item in parts if item.strip()]
