from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn.errors import InputError
from sojourn.tables.dates import read_moment, read_moments
from sojourn.tables.reader import read_table

MARCH_31 = 19813  # as.numeric(as.Date("2024-03-31")) in R


def moments(cells, order=None):
    return read_moments(read_table(pd.DataFrame({"at": cells}))["at"], order)


@pytest.mark.parametrize(
    "written",
    [
        *[
            "2024-03-31",
            "2024/3/31",
            "31/03/2024",
            "3/31/2024",
            "31.03.2024",
            "3/31/24",
            "31 March 2024",
            "31MAR2024",
        ],
        *[
            "March 31st, 2024",
            "31-Mar-24",
            "Sun, 31 Mar 2024",
            date(2024, 3, 31),
            np.datetime64("2024-03-31"),
        ],
    ],
)
def test_dates_are_read_as_people_write_them(written):
    assert read_moment(written) == ("date", MARCH_31)
    kind, days = moments([written, None])
    assert kind == "date"
    np.testing.assert_array_equal(days, [MARCH_31, np.nan])


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        ("2024-03-31 18:00", "timestamp"),
        ("3/31/2024 6:00 PM", "timestamp"),
        ("31MAR2024:18:00:00", "timestamp"),
        ("2024-03-31T20:00+02:00", "zoned"),
        ("2024-03-31 18:00 UTC", "zoned"),
        (pd.Timestamp("2024-03-31 20:00", tz="Europe/Paris"), "zoned"),
    ],
)
def test_timestamps_are_fractions_of_a_day_in_utc(written, kind):
    assert read_moment(written) == (kind, MARCH_31 + 0.75)
    assert moments([written, written])[0] == kind
    assert moments([written])[1].tolist() == [MARCH_31 + 0.75]


@pytest.mark.parametrize("written", ["01/02/2024", "24-01-03", "24/03/15", "31.03.24"])
def test_an_ambiguous_date_is_refused(written):
    with pytest.raises(InputError, match="date_order"):
        read_moment(written)
    with pytest.raises(InputError, match="cannot be told apart"):
        moments([written, "2024-05-06"])


def test_the_order_comes_from_the_user_or_from_the_rest_of_the_column():
    assert read_moment("04/01/2024", "mdy").value == MARCH_31 + 1
    assert read_moment("24/03/31", "ymd").value == read_moment("24-Mar-31", "ymd").value == MARCH_31
    assert moments(["01/04/2024", "31/03/2024"])[1].tolist() == [MARCH_31 + 1, MARCH_31]
    with pytest.raises(InputError, match="row 2"):
        moments(["31/03/2024", "03/31/2024"])


@pytest.mark.parametrize(
    "written",
    [
        "soon",
        "March 2024",
        "2024-02-30",
        "2024-03-31 18:00 CST",
        "31 Mar 2024 18:00 UTC+2",
        True,
        np.inf,
        10**400,
        None,
    ],
)
def test_what_is_not_one_moment_is_refused(written):
    with pytest.raises(InputError, match="not a number, a date"):
        read_moment(written)


@pytest.mark.parametrize("other", ["2024-03-31 10:00", "2024-03-31T10:00-05:00"])
def test_mixed_time_zones_are_refused(other):
    with pytest.raises(InputError, match="time zone in row 2"):
        moments(["2024-03-31T10:00+01:00", other])


def test_two_digit_years_do_not_straddle_a_century():
    with pytest.raises(InputError, match="either century"):
        moments(["15/03/68", "15/03/69"], "dmy")


def test_summer_time_is_not_another_zone():
    days = moments(["2024-03-30T13:00+01:00", "2024-03-31T14:00+02:00"])[1]
    assert days.tolist() == [MARCH_31 - 0.5, MARCH_31 + 0.5]


def test_numbers_and_dates_do_not_mix():
    assert moments(["3", "4.5"])[0] == "number"
    with pytest.raises(InputError, match="mixes numbers with dates"):
        moments(["2024-03-31", "45382", "2024-04-01"])


@given(st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1), timezones=st.sampled_from([None, UTC])))
def test_a_moment_is_the_same_alone_and_in_a_column(stamp):
    stamp = stamp.replace(microsecond=stamp.microsecond // 1000 * 1000)
    moment = read_moment(stamp)
    assert moments([stamp, stamp])[1][0] == moments([stamp.isoformat()])[1][0] == moment.value
