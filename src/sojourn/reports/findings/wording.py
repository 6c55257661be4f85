"""The study's own words: its endpoint, its unit of time, and what it calls covariates and plans."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sojourn.data.features import Covariate
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some
from sojourn.regimes.evaluation.result import BEST_FIXED, LEARNED, OBSERVED, Evaluation, decimals
from sojourn.regimes.explanation.explain import TREE
from sojourn.regimes.value.fixed_regimes import MOST_SPELLED
from sojourn.regimes.value.measures import THE_EVENT
from sojourn.survival.criteria import RestrictedMean, SurvivalAt
from sojourn.tables.labels import arm_in_words

_ROW_NAMES = {
    LEARNED: "the learned regime",
    TREE: "the simplified rule",
    OBSERVED: "treatment as recorded",
    BEST_FIXED: "one plan for all, picked from the data",
}


@dataclass(frozen=True)
class Names:
    """The arguments of `write_report` that say what things are called."""

    title: str | None = None
    endpoint: str | None = None
    time_unit: str | None = None
    labels: Mapping[str, str] | None = None

    def check(self, data: Trajectories) -> None:
        """Refuse names that could not be used, or that would make two covariates look like one."""
        if not isinstance(self.labels, Mapping | None):
            raise InputError(f"labels must be a dict such as {{'wbc': 'white cells'}}, not {self.labels!r}.")
        labels = self.labels or {}
        texts = [("title", self.title), ("endpoint", self.endpoint), ("time_unit", self.time_unit)]
        for name, text in [*texts, *((f"The label of {key!r}", text or "") for key, text in labels.items())]:
            if text is not None and not (isinstance(text, str) and text.strip()):
                raise InputError(f"{name} must be some text, not {text!r}.")
        covariates = dict.fromkeys(each.name for stage in data.schema.stages for each in stage.covariates)
        if unknown := [repr(name) for name in labels if name not in covariates]:
            raise InputError(f"labels names {some(unknown)}, but the covariates are {some(covariates, 30)}.")
        shown = [self.label(name) for name in covariates]
        if repeated := [repr(text) for text in labels.values() if shown.count(text) > 1]:
            raise InputError(f"labels would call two covariates {repeated[0]}. Give each its own label.")
        if data.stages[0].reward is not None and self.time_unit is not None:
            raise InputError("These data hold rewards, not times: leave out time_unit.")

    def label(self, name: str) -> str:
        """Return what a covariate is called."""
        return (self.labels or {}).get(name, name)

    def columns(self, data: Trajectories, position: int, history: str = "full") -> tuple[Covariate, ...]:
        """Return the columns of a stage's history under their labels, as in "white cells at stage 1"."""
        stages = tuple(
            replace(
                stage,
                covariates=tuple(replace(each, name=self.label(each.name)) for each in stage.covariates),
                repeated=tuple(map(self.label, stage.repeated)),
            )
            for stage in data.schema.stages
        )
        nobody = replace(data.take(slice(0)), schema=replace(data.schema, stages=stages))
        return nobody.features(position, "full" if history == "full" else "current").columns

    def in_sentence(self, sentence: str) -> str:
        """Put the labels into a sentence that names a subgroup, as in "in whom nodes <= 0"."""
        if not self.labels:
            return sentence
        names = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        asked = rf"(?:(?<=in whom )|(?<= and ))({names})(?= (?:<=|>|is|at stage) )"
        return re.sub(asked, lambda found: self.label(found[1]), sentence)


class Figure(NamedTuple):
    """An estimate and its interval, as they are printed."""

    estimate: str
    interval: str


@dataclass(frozen=True)
class Scale:
    """How a measure is printed: a chance in percent, anything else as it is."""

    is_chance: bool
    digits: int
    #: Of a difference. Empty if it is not known.
    unit: str

    @property
    def factor(self) -> int:
        """What the evaluation's numbers are multiplied by."""
        return 100 if self.is_chance else 1

    def number(self, value: float, sign: str = "") -> str:
        """Print one number, with a true minus sign."""
        return f"{self.factor * value:{sign}z,.{self.digits}f}".replace("-", "\N{MINUS SIGN}")

    def value(self, estimate: float, lower: float, upper: float) -> Figure | None:
        """Print a value, or return None if there is none."""
        if np.isnan(estimate):
            return None
        return Figure(
            self.number(estimate) + "%" * self.is_chance, f"{self.number(lower)} to {self.number(upper)}"
        )

    def difference(self, estimate: float, lower: float, upper: float) -> Figure | None:
        """Print a difference with its sign, or return None if there is none."""
        if np.isnan(estimate):
            return None
        return Figure(self.number(estimate, "+"), f"{self.number(lower, '+')} to {self.number(upper, '+')}")


@dataclass(frozen=True)
class Wording:
    """Puts one evaluation into the study's words."""

    names: Names
    data: Trajectories
    evaluation: Evaluation

    @property
    def level(self) -> str:
        """The intervals' level, as "95%"."""
        return f"{100 * self.evaluation.level:g}%"

    @property
    def event(self) -> str:
        """The event itself, without what competes with it."""
        return self.names.endpoint or THE_EVENT

    @property
    def counted(self) -> str:
        """All that counts as the event, as "relapse or death"."""
        criterion = self.evaluation.criterion
        if criterion is None or criterion.counted(self.data.better) == "event":
            return self.event
        return " or ".join(map(self.cause, self.evaluation.incidences)) or self.event

    @property
    def measure(self) -> str:
        """The criterion, as "mean time free of relapse in the first 48 months"."""
        criterion = self.evaluation.criterion
        if criterion is None:
            return f"mean total {self.names.endpoint or 'reward'}"
        if isinstance(criterion, SurvivalAt):
            return f"chance of being free of {self.counted} at {self.time(criterion.time)}"
        if isinstance(criterion, RestrictedMean):
            return f"mean time free of {self.counted} up to {self.time(criterion.end)}"
        return criterion.meaning.removeprefix("the ")

    def time(self, time: float) -> str:
        """Return a time since entry, as "48 months", or "time 48" without a unit."""
        return f"{time:,g} {self.names.time_unit}" if self.names.time_unit else f"time {time:,g}"

    def cause(self, measure: str) -> str:
        """Return the cause whose incidence a measure is. The event itself comes first among them."""
        is_event = measure == self.evaluation.incidences[0]
        return self.event if is_event else measure.removeprefix("incidence of ")

    def scale(self, measure: str | None = None) -> Scale:
        """Return how to print the criterion, or else a cause's incidence."""
        criterion, error = self.evaluation.criterion, self.evaluation.values(measure)["se"].max()
        if measure is not None or (criterion is not None and criterion.is_probability):
            return Scale(True, max(decimals(100 * error, exact=1), 1), "percentage points")
        unit = self.names.time_unit if isinstance(criterion, RestrictedMean) else None
        return Scale(False, decimals(error, exact=2), unit or "")

    def plan(self, row: str) -> str:
        """Name a fixed regime by every stage, since an arm's label may mean something else at each."""
        words, stages = self.evaluation.fixed[row], self.data.schema.stages
        arms = [[arm_in_words(arm) for arm in stage.arms] for stage in stages]
        is_named_once = words in arms[0] or " then " not in words
        goes_on = all(any(arm in words for arm in offered) for offered in arms[1:])
        if len(stages) == 1 or not (is_named_once and goes_on):
            return words
        return (
            " then ".join([words] * len(stages)) if len(stages) <= MOST_SPELLED else f"{words} at every stage"
        )

    def row(self, row: str) -> str:
        """Name a row of the evaluation inside a sentence."""
        return f"everyone on {self.plan(row)}" if row in self.evaluation.fixed else _ROW_NAMES[row]


def listed(words: list[str], conjunction: str = "and") -> str:
    """Join words as "A, B and C"."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def sentence_case(text: str) -> str:
    """Raise the first letter only."""
    return text[:1].upper() + text[1:]
