"""The ways to state a scenario: by assumed hazards or shares, or by a trial's rows or curves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Floats, Label, Table
from sojourn.bandits.scenarios import replay
from sojourn.bandits.scenarios.assumed import AssumedHazards, piecewise_hazards, weibull_hazards, weibull_rate
from sojourn.bandits.scenarios.circumstances import Circumstances
from sojourn.bandits.scenarios.conditions import finite_numbers
from sojourn.bandits.scenarios.covariate_effects import CovariateEffects
from sojourn.bandits.scenarios.reconstruction import reconstruct
from sojourn.bandits.scenarios.shares import hazards_for_shares
from sojourn.errors import InputError, require_positive
from sojourn.tables.events import event_column
from sojourn.tables.reader import Where, read_table


class Constructors:
    """The class methods of `Scenario`."""

    notes: tuple[str, ...]
    circumstances: Circumstances
    population: CovariateEffects | None

    if TYPE_CHECKING:

        def __init__(self, *laws: Any, **settings: Any) -> None: ...

    @classmethod
    def weibull(
        cls,
        n: int,
        *,
        log_hazard_ratios: ArrayLike,
        shape: float = 1.0,
        rate: float | None = None,
        median: float | None = None,
        effect_from: float = 0.0,
        effect_until: float | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario whose first arm has the cumulative hazard (rate · age)^shape.

        Parameters
        ----------
        n : int
            The number of people.
        log_hazard_ratios : sequence of float
            One for each arm, the first included, as in ``[0, 0.4]``. Only their differences count.
        shape : float, default 1
            Below 1 the hazard falls with age, above 1 it rises.
        rate, median : float
            Give one: the rate, or the first arm's median time among those who ever have the event.
        effect_from, effect_until : float, optional
            The hazard ratios hold between these ages, and are 1 outside them.
        **settings
            `better`, which is required, and the other settings of `Scenario`.
        """
        rate = weibull_rate(shape, rate, median)
        hazards = weibull_hazards(shape, rate, log_hazard_ratios, effect_from, effect_until)
        return cls._assuming(hazards, n=n, **settings)

    @classmethod
    def from_shares(
        cls, shares: ArrayLike, *, by: float, n: int = 1000, shape: float = 1.0, **settings: Any
    ) -> Self:
        """Make a scenario from a statement such as "15% against 28% have the event by day 90".

        Parameters
        ----------
        shares : sequence of float
            Each arm's share with the event, the control first, as in ``[0.15, 0.28]``. These are the
            shares of the whole population, over all strata, clusters and covariates, and with any
            competing events. They hold before dropout, drift and shocks.
        by : float
            The time since entry.
        n : int, default 1000
        shape : float, default 1
            Of the Weibull times, whose hazards are proportional. Below 1, events come early.
        **settings
            `better`, which is required, and the other settings of `Scenario`.
        """
        require_positive("by", by)
        require_positive("shape", shape)
        if "cure_fractions" in settings:
            raise InputError(
                "The shares count everybody, so leave out cure_fractions. Lower the shape instead."
            )
        hazards = -np.log1p(-finite_numbers("shares (write 15% as 0.15)", shares, least=1e-9, most=1 - 1e-9))

        def weibull_for(hazards: Floats) -> dict[str, Any]:
            rate, effects = float(hazards[0] ** (1 / shape) / by), np.log(hazards / hazards[0])
            return {"log_hazard_ratios": effects, "shape": shape, "rate": rate}

        plain = cls.weibull(n, **weibull_for(hazards), **settings)
        circumstances, population = plain.circumstances, plain.population
        if not (circumstances.is_grouped or circumstances.competing_rate.any() or population):
            return plain
        hazards = hazards_for_shares(-np.expm1(-hazards), by, shape, circumstances, population)
        return cls.weibull(n, **weibull_for(hazards), **settings)

    @classmethod
    def piecewise(
        cls,
        n: int,
        *,
        breaks: ArrayLike,
        rates: ArrayLike,
        log_hazard_ratios: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario whose hazards are constant between given ages.

        Parameters
        ----------
        n : int
            The number of people.
        breaks : sequence of float
            The rising ages at which hazards change.
        rates : array
            The hazard in each of the ``len(breaks) + 1`` pieces: a row for each arm, or the first arm's row
            alone together with `log_hazard_ratios`.
        log_hazard_ratios : sequence of float, optional
            One for each arm, the first included.
        **settings
            `better`, which is required, and the other settings of `Scenario`.
        """
        return cls._assuming(piecewise_hazards(breaks, rates, log_hazard_ratios), n=n, **settings)

    @classmethod
    def from_data(
        cls,
        table: Table,
        *,
        arm: str = "arm",
        time: str = "time",
        event: str | None = None,
        censored: str | None = None,
        event_value: Label | Sequence[Label] | None = None,
        no_event_values: Label | Sequence[Label] | None = None,
        competing_values: Label | Sequence[Label] | None = None,
        drop_unassigned: bool = False,
        entry: str | None = None,
        date_order: str | None = None,
        arms: Sequence[Label] | None = None,
        keep_censoring: bool = True,
        where: Where = None,
        encoding: str | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario in which a person given an arm gets the outcome of a random row of that arm.

        The best arm has the best restricted mean over the follow-up that the arms share.

        Parameters
        ----------
        table : frame or path
            A row per patient of a randomised trial.
        arm, time, event : str
            The names of its columns; by default "arm", "time" and "event".
        censored : str, optional
            In place of `event`, a column that flags censoring: 0 is the event, as in CDISC's CNSR.
        event_value, no_event_values : label or list of labels, optional
            The meaning of event codes other than 0/1, true/false and yes/no.
        competing_values : label or list of labels, optional
            Codes of a competing event, which is never a success: it is replayed as the event where longer is
            better, and as an event that never comes where shorter is.
        drop_unassigned : bool, default False
            Leave out rows without an arm. `notes` reports their count.
        entry : str, optional
            A column of entry times or dates (counted in days), whose pattern enrolment then follows.
        date_order : {"dmy", "mdy", "ymd"}, optional
            How to read dates such as 01/02/2024.
        arms : sequence of labels, optional
            The arms to replay, the control first. By default all, in natural order.
        keep_censoring : bool, default True
            If false, times come from each arm's Kaplan-Meier curve and nobody is lost before it ends.
        where : mapping, optional
            Keep only the trial's rows with these values, as in ``{"PARAMCD": "OS"}``.
        encoding : str, optional
            Of every file of text, unless it is UTF-8, UTF-16 or Windows-1252.
        **settings
            `better`, which is required, and the other settings of `Scenario`. `n` defaults to the number of
            rows, and `horizon` to the span of `entry` or else to the longest time.
        """
        flag, coding = event_column(event, censored, event_value, no_event_values, competing_values)
        columns = arm, time, flag or "event"
        sheet = read_table(table, [*columns, entry], where=where, encoding=encoding)
        trial = replay.read_trial(
            sheet,
            columns,
            coding,
            drop_unassigned,
            entry,
            date_order,
            arms,
            settings.get("better") == "longer",
        )
        laws = [replay.event_law(curve) for curve in trial.curves]
        censoring = [replay.censoring_law(curve, keep_censoring) for curve in trial.any_ending]
        until = replay.shared_follow_up(trial.curves)
        scenario = cls(laws, None, until, censoring, encoding=encoding, **trial.settings | settings)
        scenario.notes = trial.notes
        return scenario

    @classmethod
    def from_curves(
        cls,
        curves: Table,
        at_risk: Table | None = None,
        *,
        sizes: Mapping[Label, int] | None = None,
        total_events: Mapping[Label, int] | None = None,
        arm: str = "arm",
        time: str = "time",
        survival: str | None = None,
        n_risk: str = "n_risk",
        where: Where = None,
        encoding: str | None = None,
        **settings: Any,
    ) -> Self:
        """Make a scenario from a published Kaplan-Meier figure, by way of the rows that it implies.

        Parameters
        ----------
        curves, at_risk, sizes, total_events, arm, time, survival, n_risk, where, encoding
            See `reconstruct`. With neither `at_risk` nor `sizes`, `n` is required and nobody is lost before
            a curve ends.
        **settings
            `better`, which is required, `arms`, `keep_censoring` and the other settings of `from_data`.
        """
        unsized = at_risk is None and sizes is None and total_events is None
        if unsized and "n" not in settings:
            raise InputError("The curves do not say how many people there are. Give at_risk, sizes or n.")
        reading: dict[str, Any] = {"arm": arm, "time": time, "survival": survival, "n_risk": n_risk}
        reading |= {"where": where, "encoding": encoding}
        # So many rows follow a curve more closely than it can be traced.
        counts = 10_000 if unsized else sizes
        rows = reconstruct(curves, at_risk, sizes=counts, total_events=total_events, **reading)
        scenario = cls.from_data(rows, encoding=encoding, **settings)
        scenario.notes = (*rows.attrs["notes"], *(() if unsized else scenario.notes))
        return scenario

    @classmethod
    def _assuming(cls, hazards: AssumedHazards, horizon: float = 1.0, **settings: Any) -> Self:
        until = hazards.compare_until(horizon)
        return cls(hazards.laws, hazards.log_hazard_ratios, until, horizon=horizon, **settings)
