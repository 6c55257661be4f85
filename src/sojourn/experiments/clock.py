"""An experiment's calendar: numbers, or dates or timestamps held as days since 1970 to the millisecond."""

import re
import time
from datetime import UTC, datetime, timedelta
from math import floor, inf
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Floats
from sojourn.errors import InputError
from sojourn.experiments.results import Moment
from sojourn.tables.columns import Column
from sojourn.tables.dates import Kind, read_moment, read_moments

KINDS = {
    "number": "numbers",
    "date": "dates",
    "timestamp": "timestamps without a time zone",
    "zoned": "timestamps with a time zone",
}
#: The largest number that can be a moment.
LARGEST = 1e15
_LARGEST_DAYS = 200_000
_MILLISECONDS = 86_400_000
_EPOCH = datetime(1970, 1, 1)
#: How far, in days, this machine's clock may trail another writer's.
_SKEW = 5 / (24 * 60)
_DATE_AS_NUMBER = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])\.0")


class Clock:
    """Reads and shows moments of one kind. Without a kind, it takes that of the first moment read."""

    def __init__(self, kind: Kind | None, date_order: str | None = None) -> None:
        self.kind, self.date_order = kind, date_order

    def read(self, value: object, *, or_date: bool = False) -> float:
        """Read one moment. With `or_date`, a date may stand for the timestamp at which it begins."""
        if self.kind == "number" and type(value) in (float, int) and abs(value) <= LARGEST:  # type: ignore[arg-type]
            return float(value)  # type: ignore[arg-type]
        if value is None:
            raise InputError("The moment is missing. Give at: a number, a date or a timestamp.")
        if isinstance(value, np.timedelta64) or (isinstance(value, int) and abs(value) > LARGEST):
            raise InputError(f"{value!r} is not a moment on the calendar.")
        kind, moment = read_moment(value, self.date_order)
        midnight = (kind, self.kind) == ("timestamp", "date") and moment % 1 == 0
        if not (midnight or (or_date and kind == "date" and self.kind in ("timestamp", "zoned"))):
            self._expect(kind, moment, repr(value))
        if abs(moment) > self._largest:
            raise InputError(f"{value!r} is too far off to be a moment of an experiment.")
        return moment if kind == "number" else round(moment * _MILLISECONDS) / _MILLISECONDS

    def read_column(self, column: Column) -> Floats:
        """Read a column of moments, with NaN for empty cells."""
        kind, moments = read_moments(column, self.date_order)
        if kind is None:
            return moments
        first = int(np.argmax(~np.isnan(moments)))
        if (kind, self.kind) == ("date", "timestamp") and ":" in str(column.cells[first]):
            kind = "timestamp"  # they only happen to fall at midnight
        self._expect(kind, float(moments[first]), f"column {column.name!r}")
        column.refuse(abs(moments) > self._largest, "has moments that are too far off", "Correct them.")
        return moments if kind == "number" else np.round(moments * _MILLISECONDS) / _MILLISECONDS

    def now(self, latest: float = -inf) -> float:
        """Return the present, or the latest entry if another machine's clock put that a little ahead."""
        self.kind = self.kind or "zoned"
        if self.kind == "number":
            raise InputError("This experiment's moments are numbers, which the clock cannot supply. Give at.")
        seconds = time.time() + (0 if self.kind == "zoned" else time.localtime().tm_gmtoff)
        days = round(seconds * 1000) / _MILLISECONDS
        if self.kind == "date":
            return float(floor(days))
        return latest if days < latest < days + _SKEW else days

    def furthest(self, latest: float) -> float:
        """Return the moment past which a date is taken for a typing error, given the latest entry."""
        if self.kind == "number" or latest == -inf:
            return inf
        return max(latest, time.time() / 86_400) + 366

    def show(self, moment: float) -> Moment:
        """Return a moment as a number, a date or a datetime."""
        if self.kind in ("number", None):
            return moment
        shown = _EPOCH + timedelta(milliseconds=round(moment * _MILLISECONDS))
        return (
            shown.date()
            if self.kind == "date"
            else shown.replace(tzinfo=UTC if self.kind == "zoned" else None)
        )

    def show_all(self, moments: Floats) -> Any:
        """Return moments as a column for a frame, in which infinite ones are missing."""
        moments = np.where(np.isfinite(moments), moments, np.nan)
        if self.kind in ("number", None):
            return moments
        shown = pd.DatetimeIndex(np.round(moments * _MILLISECONDS).astype("datetime64[ms]"))
        return shown.tz_localize(UTC) if self.kind == "zoned" else shown

    @property
    def _largest(self) -> float:
        return LARGEST if self.kind == "number" else _LARGEST_DAYS

    def _expect(self, kind: Kind, moment: float, where: str) -> None:
        if self.kind is None:
            if kind == "number" and _DATE_AS_NUMBER.fullmatch(str(moment)):
                raise InputError(
                    f"{moment:.0f} may be a date or a number. Write dates as 2024-03-31; for numbers, create "
                    "the experiment with clock set to number."
                )
            self.kind = kind
        elif kind != self.kind:
            raise InputError(
                f"This experiment's moments are {KINDS[self.kind]}, unlike {where}. "
                "Use one kind of moment throughout."
            )
