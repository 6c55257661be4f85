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
SECONDS_PER_DAY = 86_400
_MILLISECONDS = 1000 * SECONDS_PER_DAY
_EPOCH = datetime(1970, 1, 1)
#: How far this machine's clock may trail another writer's.
_SKEW_SECONDS = 300
#: A spreadsheet's day numbers for the years 2000 to 2049.
_SERIAL_DAYS = (36_526, 54_788)
_DATE_AS_NUMBER = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])\.0")


class Clock:
    """Reads and shows moments of one kind. Without a kind, it takes that of the first moment read."""

    def __init__(self, kind: Kind | None, date_order: str | None = None) -> None:
        self.kind, self.date_order = kind, date_order

    @property
    def is_calendar(self) -> bool:
        """Whether moments are dates or timestamps, and so have a present."""
        return self.kind not in (None, "number")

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
        like_serials = np.nanmin(moments) >= _SERIAL_DAYS[0] and np.nanmax(moments) <= _SERIAL_DAYS[1]
        if self.kind != "number" and kind == "number" and like_serials:
            otherwise = "; for numbers, create the experiment with clock set to number" * (self.kind is None)
            raise InputError(
                f"Column {column.name!r} may hold a spreadsheet's dates, shown as numbers. Format them as "
                f"dates{otherwise}."
            )
        self._expect(kind, float(moments[first]), f"column {column.name!r}")
        column.refuse(abs(moments) > self._largest, "has moments that are too far off", "Correct them.")
        return moments if kind == "number" else np.round(moments * _MILLISECONDS) / _MILLISECONDS

    def now(self, latest: float = -inf) -> float:
        """Return the present, or the latest entry if another machine's clock put that a little ahead."""
        self.kind = self.kind or "zoned"
        if self.kind == "number":
            raise InputError("This experiment's moments are numbers, which the clock cannot supply. Give at.")
        present = self.of_seconds(time.time())
        return latest if present < latest <= self.furthest() else present

    def furthest(self) -> float:
        """Return the moment past which nothing can have happened yet."""
        return self.of_seconds(time.time() + _SKEW_SECONDS) if self.is_calendar else inf

    def of_seconds(self, seconds: float) -> float:
        """Return the moment of a time since 1970. Without a zone of its own, it is in this machine's."""
        if self.kind != "zoned":
            seconds += time.localtime(seconds).tm_gmtoff
        days = round(seconds * 1000) / _MILLISECONDS
        return float(floor(days)) if self.kind == "date" else days

    def future_error(self, what: str) -> InputError:
        """Return the refusal of something dated past `furthest`."""
        zone = "" if self.kind == "zoned" else " If it is later where you are, set TZ here to your time zone."
        return InputError(
            f"{what} is in the future: it is now {self.show(self.now())}. Check the date.{zone}"
        )

    def show(self, moment: float) -> Moment:
        """Return a moment as a number, a date or a datetime."""
        if not self.is_calendar:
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
        if not self.is_calendar:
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
