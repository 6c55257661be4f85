"""The flags that describe a scenario, shared by `design` and `simulate`."""

from dataclasses import dataclass
from math import log
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sojourn.cli.lists import flag, items, numbers, pair, pairs, rows
from sojourn.cli.table_options import TableOptions
from sojourn.errors import InputError, require_between

if TYPE_CHECKING:
    from sojourn.bandits.goals import Goal
    from sojourn.bandits.scenarios.scenario import Scenario

_EFFECTS = {"hazard_ratio", "log_hazard_ratios"}
_NUMBER_LISTS = {
    "cure_fractions",
    "dropout_rate",
    "breaks",
    "rates",
    "strata",
    "competing_rate",
    "reporting_delay",
    *_EFFECTS,
}
_EVENTS = {"event", "censored", "event_value", "no_event_values", "competing_values"}
_REPLAY = {"arm", "time", "keep_censoring"}
#: The flags that apply to one source of outcomes only, and how a message names that source.
_SOURCES = {
    "weibull": ({"median", "rate", "shape", "effect_from", "effect_until", *_EFFECTS}, "Weibull times"),
    "from_shares": ({"shares", "by", "shape"}, "--shares"),
    "piecewise": ({"breaks", "rates", *_EFFECTS}, "piecewise hazards"),
    "from_data": (
        {*_EVENTS, "drop_unassigned", "entry", "date_order", *_REPLAY},
        "a file of patients",
    ),
    "from_curves": ({"curves", "at_risk", "sizes", "total_events", "survival", "n_risk", *_REPLAY}, "curves"),
}
_ASSUMED, _REPLAYED = Parameter(group="Assumed outcomes"), Parameter(group="Replayed outcomes")


@Parameter(name="*", group="The experiment")
@dataclass(frozen=True, kw_only=True)
class ScenarioOptions:
    """Who enters when, and what would happen to them. All times are in one unit, such as days.

    Parameters
    ----------
    better
        Whether a longer or a shorter time to the event is better.
    n
        How many people will enter. A replay has as many as its trial by default.
    horizon
        How long enrolment lasts. In a replay, by default the span of --entry or else the longest time.
    arms
        The arms' names, the control first, as letter,kit. In a replay, those to use.
    best
        The arm that counts as best. By default, that of the best restricted mean.
    cure_fractions
        The share who never have the event: one number, or one for each arm, as 0.7,0.6.
    dropout_rate
        The hazard of being lost to follow-up, per unit of time: one number, or one for each arm.
    enrolment
        even, random, or the relative rates in equal periods, as 1,2,4.
    batches
        People enter together, in this many batches.
    drift
        The last entrant's log hazard minus the first's.
    shocks
        Factors on everybody's hazard from calendar times on, as 90=2,180=1.
    rounding
        Times are rounded up to a multiple of this, such as 7.
    covariates
        The number of standard normal covariates x1, x2, ..., or a file of people whose rows are resampled.
    prognostic
        Log hazard ratios on every arm, per standard deviation or for a category, as age=0.3,site=north=-0.2.
    interactions
        The same with a value for each arm, and ; between covariates, as "x1=0,0.5;x2=0,-0.3".
    strata
        The log hazard ratios of equally common strata, as 0,0.5,-0.5.
    strata_drift
        The share of people whose stratum goes by when they enter.
    clusters
        So many clusters, such as clinics, each of which enrols throughout.
    cluster_size
        Instead, the mean size of clusters whose members enter together, such as households.
    cluster_sd
        The standard deviation of the clusters' log hazards.
    competing_rate
        The hazard of a competing event, per unit of time: one number, or one for each arm.
    reporting_delay
        How long after its date an outcome is reported: one number, or one for each arm.
    shares
        Each arm's share with the event by the time --by, the control first, as 15%,28% or 0.15,0.28.
        These are the whole population's, over all strata and clusters.
    by
        The time since entry of --shares.
    median
        The control's median time to the event, among those who ever have it.
    hazard_ratio
        Each other arm's hazard over the control's, as 1.3 or 1.2,1.4. Above 1, events come sooner.
    rate
        In place of --median: the control's cumulative hazard is (rate x time)^shape.
    log_hazard_ratios
        In place of --hazard-ratio: one for each arm, the control included, as 0,0.26.
    shape
        The Weibull shape, by default 1. Below 1 the hazard falls with time since entry, above 1 it rises.
    effect_from
        The effect starts this long after entry.
    effect_until
        The effect ends this long after entry.
    breaks
        For piecewise constant hazards, the times since entry at which they change, as 30,90.
    rates
        The control's hazard in each piece, as 0.02,0.01,0; or every arm's, with ; between arms.
    arm
        Column of the arm, by default arm.
    time
        Column of the time, by default time.
    event
        Column that marks the event, by default event.
    censored
        In place of --event, a column that flags censoring: 0 is the event, as in CDISC's CNSR.
    event_value
        Codes that mean the event, unless the codes are 0/1, true/false or yes/no.
    no_event_values
        Codes that mean no event, if there are several.
    competing_values
        Codes of a competing event, which is never a success.
    drop_unassigned
        Leave out patients without an arm, and report their count.
    entry
        Column of entry times or dates, whose pattern enrolment then follows.
    date_order
        How to read entry dates such as 01/02/2024.
    keep_censoring
        Whether people are lost to follow-up as in the trial, which is the default.
    curves
        A file of points traced from a Kaplan-Meier figure.
    at_risk
        A file of that figure's numbers at risk.
    sizes
        In place of --at-risk, the patients in each arm, as placebo=213,drug=211.
    total_events
        The reported events in each arm, as placebo=134,drug=110.
    survival
        Column of the curve's height, by default survival or survival_percent.
    n_risk
        Column of the numbers at risk, by default n_risk.
    """

    better: Literal["longer", "shorter"]
    n: Annotated[int | None, Parameter(name=("--people", "--n"))] = None
    horizon: Annotated[float | None, Parameter(name=("--days", "--horizon"))] = None
    arms: str | None = None
    best: str | None = None
    cure_fractions: str | None = None
    dropout_rate: str | None = None
    enrolment: str | None = None
    batches: int | None = None
    drift: float | None = None
    shocks: str | None = None
    rounding: float | None = None
    covariates: str | None = None
    prognostic: str | None = None
    interactions: str | None = None
    strata: str | None = None
    strata_drift: float | None = None
    clusters: int | None = None
    cluster_size: float | None = None
    cluster_sd: float | None = None
    competing_rate: str | None = None
    reporting_delay: str | None = None

    shares: Annotated[str | None, _ASSUMED] = None
    by: Annotated[float | None, _ASSUMED] = None
    median: Annotated[float | None, _ASSUMED] = None
    hazard_ratio: Annotated[str | None, _ASSUMED] = None
    rate: Annotated[float | None, _ASSUMED] = None
    log_hazard_ratios: Annotated[str | None, _ASSUMED] = None
    shape: Annotated[float | None, _ASSUMED] = None
    effect_from: Annotated[float | None, _ASSUMED] = None
    effect_until: Annotated[float | None, _ASSUMED] = None
    breaks: Annotated[str | None, _ASSUMED] = None
    rates: Annotated[str | None, _ASSUMED] = None

    arm: Annotated[str | None, _REPLAYED] = None
    time: Annotated[str | None, _REPLAYED] = None
    event: Annotated[str | None, _REPLAYED] = None
    censored: Annotated[str | None, _REPLAYED] = None
    event_value: Annotated[str | None, _REPLAYED] = None
    no_event_values: Annotated[str | None, _REPLAYED] = None
    competing_values: Annotated[str | None, _REPLAYED] = None
    drop_unassigned: Annotated[bool | None, _REPLAYED, Parameter(negative=())] = None
    entry: Annotated[str | None, _REPLAYED] = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, _REPLAYED] = None
    keep_censoring: Annotated[bool | None, _REPLAYED] = None
    curves: Annotated[Path | None, _REPLAYED] = None
    at_risk: Annotated[Path | None, _REPLAYED] = None
    sizes: Annotated[str | None, _REPLAYED] = None
    total_events: Annotated[str | None, _REPLAYED] = None
    survival: Annotated[str | None, _REPLAYED] = None
    n_risk: Annotated[str | None, _REPLAYED] = None
    table: TableOptions | None = None

    def given(self) -> dict[str, Any]:
        """Return the flags that were given."""
        flags = vars(self) | (self.table or TableOptions()).table_arguments()
        return {name: value for name, value in flags.items() if value is not None and name != "table"}

    def inputs(self, file: Path | None) -> tuple[Path, ...]:
        """Return every file that the scenario reads."""
        return tuple(Path(path) for path in (file, self.curves, self.at_risk, self.covariates) if path)

    def build(self, file: Path | None) -> "Scenario":
        """Return the scenario that the flags describe, or that replays a file of patients."""
        from sojourn.bandits.scenarios.scenario import Scenario

        settings = {name: _parsed(name, value) for name, value in self.given().items()}
        pieces = settings.keys() & {"breaks", "rates"}
        assumed = "piecewise" if pieces else "from_shares" if self.shares else "weibull"
        source = "from_data" if file else "from_curves" if self.curves else assumed
        own, description = _SOURCES[source]
        if foreign := [
            name for name in settings if name not in own and any(name in s for s, _ in _SOURCES.values())
        ]:
            raise InputError(f"{flag(foreign[0])} does not apply to {description}. Leave it out.")
        if source == "from_data":
            return Scenario.from_data(file, **settings)
        if source == "from_curves":
            return Scenario.from_curves(**settings)

        if settings.keys() >= _EFFECTS:
            raise InputError("Give either --hazard-ratio or --log-hazard-ratios, not both.")
        if ratios := settings.pop("hazard_ratio", None):
            for ratio in ratios:
                require_between("Each --hazard-ratio", ratio, 0.001, 1000)
            settings["log_hazard_ratios"] = [0, *map(log, ratios)]
        needed = {"n": "--people", "horizon": "--days"}
        if self.shares:
            needed |= {"by": "--by"}
        elif pieces:
            needed |= {"breaks": "--breaks", "rates": "--rates"}
        else:
            needed |= {
                "median" if self.rate is None else "rate": "--median",
                "log_hazard_ratios": "--hazard-ratio",
            }
        if missing := [text for name, text in needed.items() if name not in settings]:
            raise InputError(f"Give {', '.join(missing)}, or replay a file of patients or --curves.")
        scenario: Scenario = getattr(Scenario, source)(**settings)
        return scenario


def _parsed(name: str, value: Any) -> Any:
    if name in ("arms", "event_value", "no_event_values", "competing_values"):
        return items(value)
    if name == "shares":
        percent = [item.endswith("%") for item in items(value)]
        found = numbers(name, value.replace("%", ""))
        return [
            share / 100 if is_percent else share for share, is_percent in zip(found, percent, strict=True)
        ]
    if name == "rates" and ";" in value:
        return [numbers(name, row) for row in rows(value)]
    if name in _NUMBER_LISTS or (name == "enrolment" and not value.isalpha()):
        return numbers(name, value)
    if name == "covariates":
        return int(value) if value.isdecimal() else value
    if name == "prognostic":
        return {term: numbers(name, effect) for term, effect in pairs(name, value, "age=0.3").items()}
    if name == "interactions":
        terms = (pair(name, row, "x1=0,0.5") for row in rows(value))
        return {term: numbers(name, effects) for term, effects in terms}
    if name in ("shocks", "sizes", "total_events"):
        example = "90=2,180=1" if name == "shocks" else "placebo=213,drug=211"
        key_type, value_type = (float, float) if name == "shocks" else (str, int)
        named = pairs(name, value, example)
        try:
            return {key_type(key): value_type(text) for key, text in named.items()}
        except ValueError:
            raise InputError(f"{flag(name)} takes pairs such as {example}, not {value!r}.") from None
    return value


def print_scenario(
    scenario: "Scenario",
    goal: "Goal | None" = None,
    costs: "dict[Any, float] | None" = None,
    *,
    sized: bool = True,
) -> None:
    """Print how the flags were understood, so that a ratio or a direction the wrong way round shows."""
    import numpy as np
    import pandas as pd

    from sojourn.bandits.resources import Resources
    from sojourn.cli.terminal import print_table
    from sojourn.survival.criteria import Criterion

    entering = (
        f"{scenario.n:,} people enter by time {scenario.horizon:g}; " if sized else "By this scenario, "
    )
    print(f"{entering}{scenario.better} times are better.")
    arms = pd.DataFrame({"arm": list(map(str, scenario.arms))})
    if scenario.log_hazard_ratios is not None:
        arms["hazard ratio"] = np.exp(scenario.log_hazard_ratios)
    arms["median time"] = [f"{time:.4g}" if time < np.inf else "not reached" for time in scenario.medians]
    if sized:
        arms[f"event within {scenario.horizon:g}"] = [
            f"{1 - s:.1%}" for s in scenario.survival(scenario.horizon)[0]
        ]
    if isinstance(goal, Criterion):
        arms[str(goal)] = scenario.values(goal)
    prices = Resources.of(scenario.arms, goal, costs=costs).cost_of_each(len(arms))
    if costs:
        arms["cost"] = prices
    arms["best"] = np.where(scenario.truth(goal, prices)[0], "yes", "no")
    print_table(arms)
    if scenario.population is not None:
        print("These are for somebody whose covariates have no effect.")
    if scenario.circumstances.is_grouped or scenario.circumstances.competing_rate.any():
        print("Only the goal's column allows for strata, clusters and competing events.")
    for note in scenario.notes:
        print(note)
