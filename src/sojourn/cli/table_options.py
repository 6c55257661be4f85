"""The flags of every command that reads a table."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from sojourn.cli.lists import items
from sojourn.errors import InputError


@Parameter(name="*", group="The data")
@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Which rows of a file to read, and how.

    Parameters
    ----------
    where
        Keep only these rows, as PARAMCD=OS,ITTFL=Y. Name a column again to allow another of its values.
    encoding
        The text's encoding, such as cp1251 or shift_jis, unless it is UTF-8, UTF-16 or Windows-1252.
    """

    where: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = ()
    encoding: str | None = None

    def table_arguments(self) -> dict[str, Any]:
        """Return `where` and `encoding` as the library takes them."""
        where: dict[str, list[str]] = {}
        for condition in (item for text in self.where for item in items(text)):
            name, equals, value = condition.partition("=")  # at the first, since a value may be >=65
            if not (name and equals):
                raise InputError(f"--where takes pairs such as PARAMCD=OS, not {condition!r}.")
            where.setdefault(name.strip(), []).append(value.strip())
        return {"where": where or None, "encoding": self.encoding}
