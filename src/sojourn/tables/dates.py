"""Moments on the calendar: numbers, dates and timestamps, as people write them.

A date or a timestamp is held as days since 1970-01-01, so that differences are in days.
"""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import compress
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Floats
from sojourn.errors import InputError, require_choice
from sojourn.tables import numerals
from sojourn.tables.columns import Column

#: How a moment was written. "zoned" is a timestamp with a time zone, held in UTC.
Kind: TypeAlias = Literal["number", "date", "timestamp", "zoned"]

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_HALF_A_CENTURY = 50 * 365
_ORDERS = ("dmy", "mdy", "ymd")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].*)?")
#: With two digits for the year, it may come first as well as last.
_SHORT_YEAR = re.compile(r"[0-9]{2}([-/. ]) ?[0-9]{1,2}\1 ?[0-9]{1,2}(?![0-9])")
_DIGITS = re.compile(r"([0-9]{1,4})([-/. ]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?(?:[T, ]+(.*))?")
_ZONE = re.compile(r"(?:[A-Za-z]+|[+-][0-9:]{1,5})$")
_SAS_CLOCK = re.compile(r"(?<=[A-Za-z]{3}[0-9]{4}):")
_ORDER_REMEDY = "Write dates as 2024-03-31, or give date_order: dmy, mdy or ymd."


class CalendarPoint(NamedTuple):
    """A point on the calendar: a number as it is, or days since 1970-01-01."""

    kind: Kind
    value: float


def read_moment(value: object, date_order: str | None = None) -> CalendarPoint:
    """Read one number, date or timestamp, and refuse a date whose day and month cannot be told apart."""
    require_choice("date_order", date_order, (None, *_ORDERS))
    number = (
        numerals.read_number(value.strip(), ".") if isinstance(value, str) and "," not in value else value
    )
    if (
        isinstance(number, Real)
        and abs(cast(float, number)) < 1e300
        and str(value).strip().lower() not in ("true", "false")
    ):
        return CalendarPoint("number", float(number))
    readings = {
        found for order in _orders(date_order, [str(value)]) if (found := _calendar(value, order)) is not None
    }
    if len(readings) > 1:
        raise InputError(f"The day, month and year of {value!r} cannot be told apart. {_ORDER_REMEDY}")
    if not readings:
        raise InputError(
            f"{value!r} is not a number, a date or a timestamp. "
            "Write it as 12.5, 2024-03-31 or 2024-03-31T14:30Z."
        )
    return _moment(readings.pop())


def read_moments(column: Column, date_order: str | None = None) -> tuple[Kind | None, Floats]:
    """Return a column's kind (None if it is empty) and its moments, with NaN for empty cells.

    One order of day and month must fit the whole column. Dates among timestamps count as midnight.
    """
    require_choice("date_order", date_order, (None, *_ORDERS))
    if column.cells.dtype.kind == "M":
        return _from_stamps(column.cells, column.zoned)
    if column.cells.dtype.kind == "O" and (read := _from_iso(column)):
        return read
    numbers, words = column.numbers_and_words()
    if not words.any():
        return None if np.isnan(numbers).all() else "number", column.numbers()
    if (plain := ~np.isnan(numbers)).any():
        rarer = plain if plain.sum() < words.sum() else words
        column.refuse(
            rarer, "mixes numbers with dates or words", "Use numbers throughout, or dates throughout."
        )
    codes, keys, values = column.distinct
    filled = ~numerals.missing(keys)
    cells = [value if there else None for value, there in zip(values, filled, strict=True)]
    texts = list(compress(keys, filled))
    readings = [[_calendar(cell, order) for cell in cells] for order in _orders(date_order, texts)]
    unread = [filled & np.array([found is None for found in reading]) for reading in readings]
    fewest = min(unread, key=np.count_nonzero)
    column.refuse_values(
        fewest, "has values that are not dates, or not in the order of the others,", _ORDER_REMEDY
    )
    first, *others = (reading for reading, bad in zip(readings, unread, strict=True) if not bad.any())
    for other in others:
        differ = [one != two for one, two in zip(first, other, strict=True)]
        column.refuse_values(
            differ, "has dates whose day, month and year cannot be told apart", _ORDER_REMEDY
        )
    _refuse_mixed_zones(column, first)
    moments = [None if found is None else _moment(found) for found in first]
    zoned = any(moment.kind == "zoned" for moment in moments if moment)
    days = np.array([moment.value if moment else np.nan for moment in moments])
    if np.nanmax(days) - np.nanmin(days) > _HALF_A_CENTURY:
        short = np.array([not re.search("[0-9]{4}", key) for key in keys]) & filled
        column.refuse_values(short, "has two-digit years that may be in either century", "Write four digits.")
    return _with_kind(days, zoned)[0], days[codes]


def _from_iso(column: Column) -> tuple[Kind | None, Floats] | None:
    """Read a column of ISO 8601 at once. What pandas does not take is read one by one, to name the rows."""
    codes, keys, _ = column.distinct
    filled = ~numerals.missing(keys)
    if not filled.any() or not all(map(_ISO.fullmatch, compress(keys, filled))):
        return None
    if len(set(map(zone_of, compress(keys, filled)))) > 1:  # pandas 2 would lend a zone to its neighbours
        return None
    try:
        stamps = pd.to_datetime(np.where(filled, np.array(keys, object), "NaT"), format="ISO8601")
    except ValueError:
        return None
    zoned = stamps.tz is not None
    kind, days = _from_stamps((stamps.tz_convert(None) if zoned else stamps).to_numpy(), zoned)
    return kind, days[codes]


def zone_of(text: str) -> str:
    """Return the time zone with which a timestamp ends, as it is written."""
    zone = _ZONE.search(text, max(len("2024-03-31"), len(text) - len("+01:00")))
    return zone[0] if zone else ""


def years_by_order(text: str) -> tuple[int | None, ...]:
    """Return a date's year under each order of day and month, or None where it cannot be read so."""
    digits = _DIGITS.fullmatch(text)
    return _years(text[: digits.end(4)] if digits else text)


@lru_cache(2**15)
def _years(text: str) -> tuple[int | None, ...]:
    return tuple(day.year if (day := _calendar(text, order)) else None for order in _ORDERS)


def _from_stamps(stamps: NDArray[np.datetime64], zoned: bool) -> tuple[Kind | None, Floats]:
    days = (stamps.astype("datetime64[us]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "D")
    return _with_kind(days, zoned)


def _with_kind(days: Floats, zoned: bool) -> tuple[Kind | None, Floats]:
    """Frames and worksheets store dates as midnights, so timestamps that all fall then are dates."""
    if np.isnan(days).all():
        return None, days
    return "zoned" if zoned else "timestamp" if (days % 1 > 0).any() else "date", days


def _orders(date_order: str | None, texts: list[str]) -> tuple[str, ...]:
    if date_order:
        return (date_order,)
    return _ORDERS if any(map(_SHORT_YEAR.match, texts)) else _ORDERS[:2]


def _refuse_mixed_zones(column: Column, moments: list[date | None]) -> None:
    offsets = [found.utcoffset() if isinstance(found, datetime) else None for found in moments]
    seen = [offset for offset, found in zip(offsets, moments, strict=True) if found is not None]
    zones = {offset for offset in seen if offset is not None}
    # One zone has two offsets, an hour apart, if it keeps summer time.
    if zones and (None in seen or max(zones) - min(zones) not in (timedelta(0), timedelta(hours=1))):
        odd = [
            found is not None and offset != seen[0] for offset, found in zip(offsets, moments, strict=True)
        ]
        column.refuse_values(odd, "changes its time zone", "Write every timestamp in one zone, such as UTC.")


def _moment(found: date) -> CalendarPoint:
    if not isinstance(found, datetime):
        return CalendarPoint("date", float((found - _EPOCH.date()).days))
    if found.tzinfo is None:
        return CalendarPoint("timestamp", (found - _EPOCH) / _DAY)
    return CalendarPoint("zoned", (found - _EPOCH.replace(tzinfo=UTC)) / _DAY)


def _calendar(value: object, order: str) -> date | None:
    """Return the date or timestamp that a value is under one order of day and month, if it is one."""
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, date):
        return value if value == value else None  # NaT is a date too
    if not isinstance(value, str) or len(value) > 80:
        return None
    try:
        return _parse(" ".join(value.split()), order)
    except (ValueError, OverflowError):
        return None


def _parse(text: str, order: str) -> date | None:
    if _ISO.fullmatch(text):
        try:
            return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
        except ValueError:
            pass
    if digits := _DIGITS.fullmatch(text):
        parts = dict(zip("ymd" if len(digits[1]) > 2 else order, digits.group(1, 3, 4), strict=True))
        if len(parts["y"]) not in (2, 4):
            return None
        year = int(parts["y"]) if len(parts["y"]) == 4 else datetime.strptime(parts["y"], "%y").year
        day = date(year, int(parts["m"]), int(parts["d"]))
        if not digits[5]:
            return day
        clock = _clock(digits[5])
        return datetime.combine(day, clock.timetz()) if isinstance(clock, datetime) else clock and day
    if not re.search("[A-Za-z]{3}", text):
        return None
    return _in_words(text, not text[:4].isdigit() and order != "ymd", order == "ymd")


@lru_cache(2**17)
def _clock(text: str) -> date | None:
    """Read a time of day, of which a long column has far fewer than timestamps."""
    return _in_words(f"2001-02-03 {text}", dayfirst=False, yearfirst=True)


def _in_words(text: str, dayfirst: bool, yearfirst: bool) -> date | None:
    from dateutil import parser

    # The parser fills in what is absent from its default, so two defaults show what was really written.
    one, two = (
        parser.parse(
            _SAS_CLOCK.sub(" ", text),
            default=default,
            dayfirst=dayfirst,
            yearfirst=yearfirst,
            tzinfos=_zone,
        )
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
    )
    # dateutil reads UTC+2 as POSIX does, two hours behind, which is not what people mean.
    if one.date() != two.date() or re.search(r"(?:UTC|GMT) ?[+-]", text):
        return None
    found: date = one if one.hour == two.hour else one.date()
    return found


def _zone(name: str | None, offset: int | None) -> int | None:
    if name is not None and offset is None:
        raise ValueError(name)  # abbreviations such as CST name several zones
    return offset
