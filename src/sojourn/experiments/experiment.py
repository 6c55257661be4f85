"""A live adaptive experiment."""

import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Label, Table
from sojourn.bandits.goals import Goal
from sojourn.bandits.policies.base import Policy
from sojourn.bandits.policies.default import default_policy, pursuing
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.data.trajectories import Trajectories
from sojourn.errors import warn
from sojourn.experiments.analysis import exports
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.learning import LearningTable, learning_table
from sojourn.experiments.analysis.status import Status, status_of
from sojourn.experiments.changes import enrolment, outcomes, steering
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import arrivals_in, arrivals_of
from sojourn.experiments.inputs.names import person_key
from sojourn.experiments.inputs.outcome_reports import reports_in, reports_of
from sojourn.experiments.log import replay
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import Assignment, Moment, Recorded
from sojourn.experiments.settings import Settings, arm_label
from sojourn.storage.database.store import Store
from sojourn.tables.dates import Kind
from sojourn.tables.events import event_column
from sojourn.tables.labels import label_key, several
from sojourn.tables.reader import Sheet, Where, read_table

if TYPE_CHECKING:
    from sojourn.regimes.regime import Regime


class Experiment:
    """An adaptive experiment whose whole state is in a database. Get one from `create` or `open`.

    What a method has returned is on disk, and every method is safe to repeat. Many threads, processes and
    hosts may use one experiment at once. A `with` block disconnects at its end.
    """

    def __init__(self, store: Store) -> None:
        self._replica = Replica(store)

    @classmethod
    def create(
        cls,
        database: str | os.PathLike[str],
        *,
        arms: Sequence[Label],
        better: Better,
        goal: Goal | None = None,
        planned_size: int | None = None,
        margin: float | None = None,
        interim_looks: bool = True,
        policy: Policy | None = None,
        reporting_lag: float | None = None,
        covariates: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        regimes: "Mapping[Label, Regime | str | os.PathLike[str]] | None" = None,
        clock: Kind | None = None,
        random_state: int | None = None,
    ) -> Self:
        """Start an experiment where there is none.

        Parameters
        ----------
        database : path or str
            A SQLite file, a PostgreSQL URL or ":memory:".
        arms : list
            The first is the control.
        better : {"longer", "shorter"}
        goal : RestrictedMean, SurvivalAt or HazardRatio, optional
            What makes an arm best, with its time counted from entry. Without one, no winner is named.
        planned_size : int, optional
            How many people will enter. The default policy gathers a verdict's evidence by then.
        margin : float, optional
            The least difference that matters, in the goal's unit, for decisions of equivalence and futility.
        interim_looks : bool, default True
            False withholds all estimates until the final analysis, which then needs less evidence.
        policy : Policy, optional
            By default `PersonalisedThompson(planned_size)` if there are covariates and no arm is a regime,
            and otherwise `default_policy(planned_size, goal=goal)`.
        reporting_lag : float, optional
            A promise that every outcome is recorded within this time (in days, if moments are dates).
        covariates : list of str, optional
            What is known about each person. A covariate's first values show whether it holds numbers.
        categorical : list of str, optional
            Covariates whose numbers are codes.
        regimes : dict, optional
            For an arm that is a one-stage regime, that regime or its file. The database keeps a copy.
        clock : {"number", "date", "timestamp", "zoned"}, optional
            The kind of every moment; by default, that of the first assignment.
        random_state : int, optional
            Whoever knows it can foresee assignments. By default it is secret.
        """
        if policy is None:
            personal = several(covariates) and not regimes
            policy = PersonalisedThompson(planned_size) if personal else default_policy(planned_size)
        if isinstance(policy, Policy):
            goal = policy.own_goal if goal is None else goal
            policy = pursuing(policy, goal)
        settings = Settings(
            [arm_label(arm) for arm in several(arms)],
            better,
            policy,
            secrets.randbits(128) if random_state is None else random_state,
            reporting_lag,
            clock,
            [label_key(name) for name in several(covariates)],
            [label_key(name) for name in several(categorical)],
            planned_size=planned_size,
            goal=goal,
            margin=margin,
            interim_looks=interim_looks,
        )
        policy.check_planned_size(planned_size)
        if regimes:
            from sojourn.experiments.regime_arms import pack_regimes

            packed, coded = pack_regimes(regimes, settings.arms, better, settings.covariates)
            settings = replace(settings, regimes=packed, categorical=sorted({*settings.categorical, *coded}))
        return cls(Store.create(database, settings.to_json()))

    @classmethod
    def open(cls, database: str | os.PathLike[str]) -> Self:
        """Continue the experiment in a SQLite file or at a PostgreSQL URL."""
        return cls(Store.open(database))

    @property
    def better(self) -> Better:
        """Whether a longer or a shorter time to the event is better."""
        return self._replica.state.settings.better

    @property
    def policy(self) -> Policy:
        """The policy that decides."""
        return self._replica.look(lambda state: state.settings.policy)

    @property
    def goal(self) -> Goal | None:
        """What makes an arm best, if that has been said."""
        return self._replica.look(lambda state: state.settings.goal)

    def assign(
        self,
        id: Label,
        at: Moment | str | None = None,
        *,
        covariates: Mapping[str, Label | None] | None = None,
        open_arms: Sequence[Label] | None = None,
        correction: bool = False,
    ) -> Assignment:
        """Give somebody an arm, or return the one that this id has, whatever the other arguments say.

        Parameters
        ----------
        id : str or number
        at : number, date or timestamp, optional
            The moment of entry, between the latest one and the present. By default the clock supplies it.
        covariates : dict, optional
            Needed if the experiment has covariates. One that is None or left out is missing.
        open_arms : list, optional
            The arms that this person may get; by default all.
        correction : bool
            Whether somebody whose assignment was withdrawn may be enrolled afresh.
        """
        person = {"id": id, "at": at, "covariates": covariates, "open_arms": open_arms}
        return self.assign_many([person], exact_ids=True, correction=correction)[0]

    def assign_many(
        self,
        people: Iterable[Mapping[str, Any]],
        *,
        exact_ids: bool = False,
        correction: bool = False,
        date_order: str | None = None,
    ) -> list[Assignment]:
        """Assign people, each given as the arguments of `assign`. Otherwise like `assign_batch`."""
        listed = list(people)

        def work(state: ExperimentState) -> list[Assignment]:
            clock = Clock(state.clock.kind, date_order)
            arrivals = arrivals_of(state, clock, listed, exact_ids=exact_ids)
            rows, new = enrolment.enrol(self._replica, clock, arrivals, correction)
            return list(map(self._replica.state.assignment, rows.tolist(), new.tolist()))

        return self._replica.change(work, len(listed))

    def assign_batch(
        self,
        table: Table,
        *,
        id: str = "id",
        at: Moment | str = "at",
        open_arms: str | None = None,
        given_arm: str | None = None,
        exact_ids: bool = False,
        correction: bool = False,
        date_order: str | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Assign the people in a table, in order of entry and all or none.

        Parameters
        ----------
        table : frame or path
            It needs a column for each of the experiment's covariates.
        id : str
            The column of ids.
        at : str, number, date or timestamp
            The column of moments of entry, or one moment for everybody, or "now".
        open_arms : str, optional
            A column of cells such as "letter|kit"; by default "open_arms", if there is one.
        given_arm : str, optional
            A column of arms that were chosen elsewhere, to be recorded instead of drawn.
        exact_ids : bool
            Whether an id is new even if it differs from an enrolled one only by leading zeros.
        correction : bool
            Whether people whose assignments were withdrawn may be enrolled afresh.
        date_order : {"dmy", "mdy", "ymd"}, optional
            Needed if day and month cannot be told apart.
        where, encoding : optional
            The rows to keep, as {"site": "north"}, and the encoding of a text file.

        Returns
        -------
        DataFrame
            For each row: `id`, `arm`, `at`, `new`, `probability_<arm>` and a regime's `treatment`. A row that
            repeats a withdrawn assignment has no arm.
        """
        named = [name for name in (id, at, open_arms, given_arm) if isinstance(name, str)]
        sheet = read_table(
            table, [*named, *self._replica.state.settings.covariates], where=where, encoding=encoding
        )

        def work(state: ExperimentState) -> pd.DataFrame:
            clock = Clock(state.clock.kind, date_order)
            arrivals = arrivals_in(
                state,
                clock,
                sheet,
                id=id,
                at=at,
                open_arms=open_arms,
                given_arm=given_arm,
                exact_ids=exact_ids,
            )
            _tell_notes(sheet)
            places = np.arange(len(sheet)) if correction else enrolment.current_rows(state, arrivals)
            rows, new = enrolment.enrol(self._replica, clock, arrivals.take(places), correction)
            return exports.answers(self._replica.state, arrivals.ids, places, rows, new)

        return self._replica.change(work, len(sheet))

    def record(self, id: Label, at: Moment | str, *, event: bool = True, correction: bool = False) -> bool:
        """Record somebody's event, and say whether that was news.

        Parameters
        ----------
        id : str or number
        at : number, date or timestamp
            When it happened, not how long it took.
        event : bool
            False ends follow-up without the event.
        correction : bool
            Whether it may replace a different outcome, or restore one that was corrected or retracted.
        """
        return not self.record_many([{"id": id, "at": at, "event": event}], correction=correction).repeated

    def record_many(
        self,
        reports: Iterable[Mapping[str, Any]],
        *,
        complete_to: Moment | str | None = None,
        correction: bool = False,
        date_order: str | None = None,
    ) -> Recorded:
        """Record outcomes, each given by `id`, `at` and optionally `event`. Otherwise like `record_batch`."""
        listed = list(reports)

        def work(state: ExperimentState) -> Recorded:
            clock = Clock(state.clock.kind, date_order)
            return outcomes.record(self._replica, clock, reports_of(clock, listed), complete_to, correction)

        return self._replica.change(work, len(listed))

    def record_batch(
        self,
        table: Table,
        *,
        id: str = "id",
        at: str = "at",
        event: str | bool | None = None,
        censored: str | None = None,
        event_value: Label | Sequence[Label] | None = None,
        no_event_values: Label | Sequence[Label] | None = None,
        last_seen: str | None = None,
        complete_to: Moment | str | None = None,
        correction: bool = False,
        date_order: str | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> Recorded:
        """Record the outcomes in a table, all or none. A row without a moment is somebody still waiting.

        A row whose outcome has since been corrected or retracted, or whose person was withdrawn, is left out.

        Parameters
        ----------
        table : frame or path
        id, at : str
            The columns of ids and of moments.
        event : str or bool, optional
            The column that tells events from dropouts, or one answer for all. By default it is "event"; in a
            table of only ids and moments, or with `last_seen`, every moment in `at` is an event.
        censored : str, optional
            In place of `event`, a column in which 0 is the event and any positive code a dropout.
        event_value, no_event_values : label or list, optional
            The meaning of codes other than 0/1, true/false and yes/no.
        last_seen : str, optional
            A column of moments at which follow-up ended, for rows in which `at` is empty.
        complete_to : number, date or timestamp, optional
            The moment up to which every outcome is now recorded. By default, the latest outcome.
        correction : bool
            Whether different outcomes may be replaced, and `complete_to` may move back.
        date_order : {"dmy", "mdy", "ymd"}, optional
            Needed if day and month cannot be told apart.
        where, encoding : optional
            The rows to keep, as {"site": "north"}, and the encoding of a text file.
        """
        event, coding = event_column(event, censored, event_value, no_event_values)
        named = [name for name in (id, at, event, last_seen) if isinstance(name, str)]
        sheet = read_table(table, named, where=where, encoding=encoding)

        def work(state: ExperimentState) -> Recorded:
            clock = Clock(state.clock.kind, date_order)
            reports = reports_in(clock, sheet, id=id, at=at, event=event, coding=coding, last_seen=last_seen)
            _tell_notes(sheet)
            return outcomes.record(self._replica, clock, reports, complete_to, correction)

        return self._replica.change(work, len(sheet))

    def retract(self, id: Label) -> bool:
        """Take back an outcome that never happened, and say whether there was one."""
        return self._replica.change(lambda _: outcomes.retract(self._replica, person_key(id)))

    def withdraw(self, id: Label | Sequence[Label]) -> bool:
        """Take back one or several mistaken assignments, and say whether any still stood.

        They stay in the log, but count in no later decision, status or export. Somebody who merely leaves is
        a dropout instead: see `record`.
        """
        people = list(map(person_key, several(id)))
        return self._replica.change(lambda _: enrolment.withdraw(self._replica, people))

    def declare_covariate(self, name: str, *, categorical: bool) -> bool:
        """Say that a covariate holds categories, or numbers, if its first values gave the wrong idea.

        Earlier values are read anew, and those that are no numbers become missing among numbers. Returns
        whether that is a change.
        """
        return self._replica.change(lambda _: steering.declare_covariate(self._replica, name, categorical))

    def set_goal(self, goal: Goal, *, margin: float | None = None) -> bool:
        """Give a goal to an experiment that has none, for good, and say whether that is a change.

        A default policy pursues it from then on. Choose it without regard to the results so far.
        """
        return self._replica.change(lambda _: steering.set_goal(self._replica, goal, margin))

    def pause(self) -> bool:
        """Refuse new people until `resume`, and say whether that is a change. Outcomes are still accepted."""
        return self._replica.change(lambda _: steering.set_state(self._replica, "paused"))

    def resume(self) -> bool:
        """End a pause, and say whether there was one."""
        return self._replica.change(lambda _: steering.set_state(self._replica, "running"))

    def close_enrolment(self) -> bool:
        """Refuse new people for good, and say whether that is a change. Outcomes are still accepted."""
        return self._replica.change(lambda _: steering.set_state(self._replica, "closed"))

    def add_arm(self, arm: Label) -> bool:
        """Offer a new arm, or a retired one again, and say whether that is a change."""
        return self._replica.change(lambda _: steering.add_arm(self._replica, arm))

    def retire_arm(self, arm: Label) -> bool:
        """Stop assigning an arm, and say whether that is a change. Its people still count."""
        return self._replica.change(lambda _: steering.retire_arm(self._replica, arm))

    def status(
        self,
        as_of: Moment | str | None = None,
        *,
        by: float | None = None,
        level: float = 0.95,
        date_order: str | None = None,
    ) -> Status:
        """Compare the arms, from the entries and outcomes dated up to a moment, at most the present.

        `by` is the time since entry at which to give each arm's share with the event.
        """
        return status_of(self._replica.look(lambda state: DataCut.of(state, as_of, date_order)), by, level)

    def export(self, as_of: Moment | str | None = None, *, date_order: str | None = None) -> pd.DataFrame:
        """Return a row per person: arm, probabilities, covariates, and `time` and `event` as of a moment."""
        return self._replica.look(
            lambda state: exports.people_table(state, DataCut.of(state, as_of, date_order))
        )

    def trajectories(
        self, as_of: Moment | str | None = None, *, date_order: str | None = None
    ) -> Trajectories:
        """Return the log as of a moment, for `RegimeLearner` and `evaluate`. Dates count in days.

        It carries the recorded probabilities, the open arms, the entries and the limits of follow-up. It is
        refused if the policy gave an open arm next to no chance, as those without a floor do.
        """
        return self.learning_table(as_of, date_order=date_order).trajectories()

    def learning_table(
        self, as_of: Moment | str | None = None, *, date_order: str | None = None
    ) -> LearningTable:
        """Return the `table` behind `trajectories`, and the `arguments` that read it."""
        return self._replica.look(lambda state: learning_table(state, DataCut.of(state, as_of, date_order)))

    def export_log(self) -> pd.DataFrame:
        """Return every entry of the log, including outcomes that were later corrected."""
        return self._replica.look(lambda _: exports.log_table(self._replica))

    def verify(self) -> int:
        """Check the record against its checksums, draw every arm again, and return how many were drawn."""
        return self._replica.look(lambda _: replay.verify(self._replica))

    def refresh(self) -> None:
        """Read what others have written. Every method does so when it must; this checks the connection."""
        self._replica.look(lambda _: None)

    def disconnect(self) -> None:
        """Let go of the database until the next call."""
        self._replica.store.disconnect()

    def __len__(self) -> int:
        return self._replica.look(lambda state: len(state.people))

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    def __repr__(self) -> str:
        return f"<Experiment at {self._replica.store.name}>"


def _tell_notes(sheet: Sheet) -> None:
    for note in sheet.notes:
        warn(note)
