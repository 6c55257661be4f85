"""A live adaptive experiment."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import pandas as pd

from sojourn.aliases import Better, Label
from sojourn.bandits.goals import Goal
from sojourn.bandits.policies.base import Policy
from sojourn.bandits.policies.default import default_policy, pursuing
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.experiments.analysis import exports
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.outline import Outline
from sojourn.experiments.changes import steering
from sojourn.experiments.intake import Intake
from sojourn.experiments.log import replay
from sojourn.experiments.results import Moment
from sojourn.experiments.settings import Settings, arm_label
from sojourn.storage.database.store import Store
from sojourn.tables.dates import Kind
from sojourn.tables.labels import label_key, several

if TYPE_CHECKING:  # these are slow to load, and assigning and recording need none of them
    from sojourn.data.trajectories import Trajectories
    from sojourn.experiments.analysis.learning import LearningTable
    from sojourn.experiments.analysis.status import Status
    from sojourn.regimes.regime import Regime


class Experiment(Intake):
    """An experiment with response-adaptive randomisation, kept in a database. See `create` and `open`.

    What a method has returned is on disk, and every method is safe to repeat. Many threads, processes and
    hosts may use one experiment at once. A `with` block disconnects at its end.
    """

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
        strata: Sequence[str] | None = None,
        clustered_by: str | None = None,
        capacity: Mapping[Label, int] | None = None,
        capacity_period: float | None = None,
        costs: Mapping[Label, float] | None = None,
        reporting_lag: float | None = None,
        covariates: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        regimes: "Mapping[Label, Regime | str | os.PathLike[str]] | None" = None,
        clock: Kind | None = None,
        random_state: int | None = None,
    ) -> Self:
        """Create an experiment in a database that holds none yet.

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
        strata : list of str, optional
            Factors, such as a site, within whose combinations the arms are balanced and compared. They are
            passed with each person as covariates are, but do not make the policy personalised.
        clustered_by : str, optional
            What names a person's cluster, such as a household, all of whose members get one arm.
        capacity, capacity_period : dict and float, optional
            The most people on an arm, as {"kit": 40}, in each period of this length from the
            first assignment.
        costs : dict, optional
            An arm's cost in the goal's unit, as {"kit": 0.02}. The best arm is then the best net of cost.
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
            strata=[label_key(name) for name in several(strata)],
            clustered_by=None if clustered_by is None else label_key(clustered_by),
            capacity=capacity,
            capacity_period=capacity_period,
            costs=costs,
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
    ) -> "Status":
        """Compare the arms, from the entries and outcomes dated up to a moment, at most the present.

        `by` is the time since entry at which to give each arm's share with the event.
        """
        from sojourn.experiments.analysis.status import status_of

        return status_of(self._replica.look(lambda state: DataCut.of(state, as_of, date_order)), by, level)

    def outline(self) -> Outline:
        """Return what a program that sends people must know: the arms, the clock and the covariates."""
        return self._replica.look(Outline.of)

    def export(self, as_of: Moment | str | None = None, *, date_order: str | None = None) -> pd.DataFrame:
        """Return a row per person: arm, probabilities, covariates, and `time` and `event` as of a moment."""
        return self._replica.look(
            lambda state: exports.people_table(state, DataCut.of(state, as_of, date_order))
        )

    def trajectories(
        self, as_of: Moment | str | None = None, *, date_order: str | None = None
    ) -> "Trajectories":
        """Return the log as of a moment, for `RegimeLearner` and `evaluate`. Dates count in days.

        It carries the recorded probabilities, the open arms, the entries and the limits of follow-up. It is
        refused if the policy gave an open arm next to no chance, as those without a floor do.
        """
        return self.learning_table(as_of, date_order=date_order).trajectories()

    def learning_table(
        self, as_of: Moment | str | None = None, *, date_order: str | None = None
    ) -> "LearningTable":
        """Return the `table` behind `trajectories`, and the `arguments` that read it."""
        from sojourn.experiments.analysis.learning import learning_table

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
