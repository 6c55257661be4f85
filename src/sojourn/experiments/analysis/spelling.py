"""Numbers, moments and goals as a reader would write them."""

from datetime import date, datetime
from math import isinf, isnan

import numpy as np

from sojourn.bandits.goals import Goal, HazardRatio
from sojourn.experiments.results import Moment
from sojourn.survival.criteria import Criterion


def number(value: float, digits: int = 10, *, sign: bool = False) -> str:
    """Write a number to so many significant digits, and its whole part in full, never with an exponent."""
    if isnan(value) or isinf(value):
        return "–" if isnan(value) else "∞" if value > 0 else "−∞"
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:{'+' * sign}.0f}"
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-", sign=sign)


def moment_in_words(moment: Moment) -> str:
    """Write a moment as 4 March 2024, with the time to the minute if it has one."""
    if not isinstance(moment, date):
        return f"time {number(moment, 6)}"
    day = f"{moment.day} {moment:%B %Y}"
    return f"{day}, {moment:%H:%M}{' UTC' * bool(moment.tzinfo)}" if isinstance(moment, datetime) else day


def duration(length: float, in_days: bool, digits: int = 3) -> str:
    """Write a length of time with its unit."""
    text = number(length, digits)
    return f"{text} {'day' if in_days else 'time unit'}{'s' * (text != '1')}"


def age_in_words(age: float, in_days: bool) -> str:
    """Write a time since entry, as in "by day 90"."""
    return f"{'day' if in_days else 'time'} {number(age)}"


def goal_name(goal: Goal, in_days: bool) -> str:
    """Name a goal within a sentence."""
    if isinstance(goal, HazardRatio):
        return str(goal)
    measure = "share with the event by" if goal.is_probability else "restricted mean to"
    return f"{measure} {age_in_words(goal.end, in_days)}"


def amount(value: float, goal: Criterion, in_days: bool, digits: int = 3) -> str:
    """Write a difference in a goal with its unit."""
    if not goal.is_probability:
        return duration(value, in_days, digits)
    points = number(100 * value, digits)
    return f"{points} point{'s' * (points != '1')}"
