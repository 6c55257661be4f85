"""The methods of an `Experiment` that take in people and their outcomes."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from sojourn.aliases import Label, Table
from sojourn.errors import InputError, warn
from sojourn.experiments.analysis import exports
from sojourn.experiments.changes import enrolment, outcomes
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import arrivals_in, arrivals_of
from sojourn.experiments.inputs.names import person_key
from sojourn.experiments.inputs.outcome_reports import reports_in, reports_of
from sojourn.experiments.inputs.sifting import require_rejects, sift, sift_table
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import Assignment, Moment, Recorded
from sojourn.storage.database.store import Store
from sojourn.tables.events import Codes, event_column
from sojourn.tables.labels import label_key, several, spelling
from sojourn.tables.reader import Sheet, Where, read_table

Result = TypeVar("Result")
#: People or outcomes as dictionaries, each with its place in the list that was given.
Listed: TypeAlias = list[tuple[int, Mapping[str, Any]]]


class Intake:
    """Assigning people and recording their outcomes, singly and in batches."""

    def __init__(self, store: Store) -> None:
        self._replica = Replica(store)

    def assign(
        self,
        id: Label,
        at: Moment | str | None = None,
        *,
        covariates: Mapping[str, Label | None] | None = None,
        open_arms: Sequence[Label] | None = None,
        correction: bool = False,
    ) -> Assignment:
        """Give somebody an arm, or return the one that this id has, unless its stratum or cluster differs.

        Parameters
        ----------
        id : str or number
        at : number, date or timestamp, optional
            The moment of entry, between the latest one and the present. By default the clock supplies it.
        covariates : dict, optional
            Needed if the experiment has covariates, strata or clusters. A covariate that is None or left out
            is missing.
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
        dry_run: bool = False,
        keep_good: bool = False,
        date_order: str | None = None,
    ) -> list[Assignment]:
        """Assign people, each given as the arguments of `assign`. Otherwise like `assign_batch`.

        With `keep_good`, those who would be refused get no arm, and their answer says why.
        """
        listed = list(enumerate(people))

        def work(state: ExperimentState, some: Listed) -> list[Assignment]:
            clock = Clock(state.clock.kind, date_order)
            arrivals = arrivals_of(state, clock, some, exact_ids=exact_ids)
            if dry_run:
                new = enrolment.rehearse(state, clock, arrivals, correction)
                return exports.rehearsed(state, clock, arrivals, new)
            rows, new = enrolment.enrol(self._replica, clock, arrivals, correction)
            return list(map(self._replica.state.assignment, rows.tolist(), new.tolist()))

        answers, rejected = self._take_list(listed, work, keep_good)
        for place, (id, reason) in rejected.items():
            answers.insert(place, Assignment(id, None, None, None, False, None, reason))  # type: ignore[arg-type]
        return answers

    def assign_batch(
        self,
        table: Table,
        *,
        id: str = "id",
        at: Moment | str = "at",
        open_arms: str | None = None,
        given_arm: str | None = None,
        randomised: bool = False,
        exact_ids: bool = False,
        correction: bool = False,
        dry_run: bool = False,
        rejects: str | os.PathLike[str] | None = None,
        date_order: str | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Assign the people in a table, in order of entry and all or none.

        Parameters
        ----------
        table : frame or path
            It needs a column for each of the experiment's covariates and strata, and for its clusters.
        id : str
            The column of ids.
        at : str, number, date or timestamp
            The column of moments of entry, or one moment for everybody, or "now".
        open_arms : str, optional
            A column of cells such as "letter|kit"; by default "open_arms", if there is one.
        given_arm : str, optional
            A column of arms that were chosen elsewhere, to be recorded instead of drawn.
        randomised : bool
            A statement that those arms were drawn at random: for each person, or for each cluster if the
            experiment has them. Without it these people earn no verdict.
        exact_ids : bool
            Whether an id is new even if it differs from an enrolled one only by leading zeros, and a
            cluster even if it differs from another only by those or by letter case.
        correction : bool
            Whether people whose assignments were withdrawn may be enrolled afresh.
        dry_run : bool
            Check the table and change nothing. No arm is drawn or shown.
        rejects : path, optional
            Apply the good rows, and write the others to this CSV file with the reasons.
        date_order : {"dmy", "mdy", "ymd"}, optional
            Needed if day and month cannot be told apart.
        where, encoding : optional
            The rows to keep, as {"site": "north"}, and the encoding of a text file.

        Returns
        -------
        DataFrame
            For each row: `id`, `arm`, `at`, `new`, `probability_<arm>` and a regime's `treatment`. A row that
            repeats a withdrawn assignment has no arm, and a rejected one is left out.
        """
        if randomised and given_arm is None:
            raise InputError(
                "randomised speaks of arms that were chosen elsewhere. Name their column in given_arm."
            )
        require_rejects(rejects, table)
        settings = self._replica.state.settings
        named = [name for name in (id, at, open_arms, given_arm) if isinstance(name, str)]
        whole = read_table(
            table,
            [*named, *settings.covariates, *settings.grouping],
            also=["open_arms"],
            where=where,
            encoding=encoding,
        )

        def work(state: ExperimentState, sheet: Sheet) -> pd.DataFrame:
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
            places = np.arange(len(sheet)) if correction else enrolment.current_rows(state, arrivals)
            if dry_run:
                new = np.zeros(len(sheet), bool)
                new[places] = enrolment.rehearse(state, clock, arrivals.take(places), correction)
                return pd.DataFrame(
                    exports.rehearsed(state, clock, arrivals, new), columns=Assignment._fields
                )[["id", "arm", "at", "new"]]
            rows, new = enrolment.enrol(self._replica, clock, arrivals.take(places), correction)
            if randomised:
                enrolment.state_randomised(self._replica, rows)
            return exports.answers(self._replica.state, arrivals.ids, places, rows, new)

        answers, _ = sift_table(
            whole, id, rejects, lambda sheet: self._replica.change(partial(work, sheet=sheet), len(sheet))
        )
        _tell_notes(whole)
        return answers

    def record(
        self,
        id: Label,
        at: Moment | str,
        *,
        event: bool = True,
        competing: Label | None = None,
        correction: bool = False,
    ) -> bool:
        """Record somebody's outcome, and return whether that changed the record.

        Parameters
        ----------
        id : str or number
        at : number, date or timestamp
            When it happened, not how long it took.
        event : bool
            False is a dropout: follow-up ends for good, although the event could still come.
        competing : str, optional
            The cause, such as "death", if follow-up ended in another event that rules this one out.
        correction : bool
            Whether it may replace a different outcome, or restore one that was corrected or retracted.
        """
        report = {"id": id, "at": at, "event": event, "competing": competing}
        done = self.record_many([report], correction=correction)
        return bool(done.new or done.corrected or done.resumed)

    def record_many(
        self,
        reports: Iterable[Mapping[str, Any]],
        *,
        complete_to: Moment | str | None = None,
        correction: bool = False,
        earliest: bool = False,
        dry_run: bool = False,
        keep_good: bool = False,
        date_order: str | None = None,
    ) -> Recorded:
        """Record outcomes, each given as the arguments of `record`. Otherwise like `record_batch`.

        With `keep_good`, the reports that would be refused are left out and listed in the result.
        """
        listed, how = list(enumerate(reports)), outcomes.Handling(complete_to, correction, earliest, dry_run)

        def work(state: ExperimentState, some: Listed) -> Recorded:
            clock = Clock(state.clock.kind, date_order)
            reports = reports_of(clock, some, len(listed) == 1)
            return outcomes.record(
                self._replica, clock, reports, how._replace(is_partial=len(some) < len(listed))
            )

        done, rejected = self._take_list(listed, work, keep_good)
        _warn_of_rejected_outcomes(rejected, complete_to)
        return done._replace(rejected=tuple(rejected.values()))

    def record_batch(
        self,
        table: Table,
        *,
        id: str = "id",
        at: str = "at",
        event: str | bool | None = None,
        censored: str | None = None,
        event_value: Codes = None,
        no_event_values: Codes = None,
        competing_values: Codes = None,
        waiting_values: Codes = None,
        last_seen: str | None = None,
        complete_to: Moment | str | None = None,
        correction: bool = False,
        earliest: bool = False,
        dry_run: bool = False,
        rejects: str | os.PathLike[str] | None = None,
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
        competing_values : label or list, optional
            The codes of other causes that end follow-up and rule out the event, such as death.
        waiting_values : label or list, optional
            The codes that mean "not yet". Such a row changes nothing, but as a correction undoes a dropout.
            A word such as "no" or "alive" beside a date must be named here or in `no_event_values`.
        last_seen : str, optional
            A column of moments at which follow-up ended, for rows in which `at` is empty.
        complete_to : number, date or timestamp, optional
            The moment up to which every outcome is now recorded. By default, the latest outcome. It is not
            applied if any row is rejected.
        correction : bool
            Whether different outcomes may be replaced, and `complete_to` may move back.
        earliest : bool
            Keep the earliest of a person's events, in the table or recorded, instead of refusing them.
        dry_run : bool
            Return what would be done, and change nothing.
        rejects : path, optional
            Apply the good rows, and write the others to this CSV file with the reasons.
        date_order : {"dmy", "mdy", "ymd"}, optional
            Needed if day and month cannot be told apart.
        where, encoding : optional
            The rows to keep, as {"site": "north"}, and the encoding of a text file.
        """
        event, coding = event_column(event, censored, event_value, no_event_values, competing_values)
        waiting = tuple(map(label_key, several(waiting_values)))
        how = outcomes.Handling(complete_to, correction, earliest, dry_run)
        require_rejects(rejects, table)
        named = [name for name in (id, at, event, last_seen) if isinstance(name, str)]
        whole = read_table(table, named, also=["event"], where=where, encoding=encoding)

        def work(state: ExperimentState, sheet: Sheet) -> Recorded:
            clock = Clock(state.clock.kind, date_order)
            reports = reports_in(
                clock,
                sheet,
                id=id,
                at=at,
                event=event,
                coding=coding,
                waiting_values=waiting,
                last_seen=last_seen,
            )
            return outcomes.record(
                self._replica, clock, reports, how._replace(is_partial=len(sheet) < len(whole))
            )

        done, rejected = sift_table(
            whole, id, rejects, lambda sheet: self._replica.change(partial(work, sheet=sheet), len(sheet))
        )
        _tell_notes(whole)
        _warn_of_rejected_outcomes(rejected, complete_to)
        return done._replace(rejected=rejected)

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

    def _take_list(
        self, listed: Listed, work: Callable[[ExperimentState, Listed], Result], keep_good: bool
    ) -> tuple[Result, dict[int, tuple[str, str]]]:
        """Apply a list whole, or its good items. Also return the others' ids and reasons, by place."""

        def attempt(places: Iterable[int]) -> Result:
            some = [listed[place] for place in places]
            return self._replica.change(lambda state: work(state, some), len(listed))

        if not keep_good:
            return attempt(range(len(listed))), {}
        ids = [spelling(item.get("id")) for _, item in listed]
        result, reasons = sift(ids, np.arange(len(listed)), attempt)
        return result, {place: (ids[place], reason) for place, reason in reasons.items()}


def _warn_of_rejected_outcomes(rejected: Sized, complete_to: object) -> None:
    if len(rejected) and complete_to is not None:
        warn(
            "complete_to was not applied, since the rejected rows may hold outcomes before it. Give it again "
            "with those rows mended, or by itself if they do not matter."
        )


def _tell_notes(sheet: Sheet) -> None:
    for note in sheet.notes:
        warn(note)
