"""Creating an experiment and changing whom it enrols."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sojourn.cli.experiment.common import Database, opened, tell
from sojourn.cli.goal_options import Count, GoalOptions, ResourceOptions, goal_of
from sojourn.cli.lists import flag, items, pairs
from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.bandits.goals import Goal
    from sojourn.bandits.policies.base import Policy


@Parameter(name="*", group="The policy")
@dataclass(frozen=True, kw_only=True)
class PolicyChoice:
    """How arms are drawn. The settings go to the default policy, unless another is named.

    Parameters
    ----------
    policy
        Another policy than the default: a name, such as goal-thompson for the least regret alone or equal.
        JSON such as {"name": "horizon-thompson", "planned_size": 500, "urgency": 20} gives any setting.
    floor
        The least probability of each arm.
    control_share
        A fixed probability for the first arm.
    max_age
        A Cox policy ignores what happens later than this after entry.
    periods
        A Cox policy compares people within this many periods of entry.
    cutpoint
        The time since entry at which a dichotomised policy cuts.
    precision
        The target of explore-then-commit.
    """

    policy: str | None = None
    floor: float | None = None
    control_share: float | None = None
    max_age: float | None = None
    periods: int | None = None
    cutpoint: float | None = None
    precision: float | None = None

    def build(self, planned_size: int | None, goal: "Goal | None", personalised: bool) -> "Policy | None":
        """Return the policy, or None for the default as it is."""
        from sojourn.bandits.policies.base import Policy
        from sojourn.bandits.policies.default import default_policy

        given: dict[str, Any] = {name: value for name, value in vars(self).items() if value is not None}
        name = given.pop("policy", "default")
        if name == "default" and not given:
            return None
        if name.lstrip().startswith("{"):
            chosen = Policy.from_json(name)
        elif name == "default" and not personalised:
            chosen = default_policy(planned_size, goal=goal)
        else:
            name = "personalised-thompson" if name == "default" else name
            chosen = Policy.from_name(name, planned_size=planned_size, goal=goal, **given)
        if foreign := [setting for setting in given if setting not in vars(chosen)]:
            raise InputError(f"The {chosen.name} policy has no {flag(foreign[0])}. Leave it out.")
        return Policy.from_dict(chosen.to_dict() | given)


def create(
    database: Database,
    /,
    *,
    arms: str,
    better: Literal["longer", "shorter"],
    aim: GoalOptions = GoalOptions(),
    planned_size: int | None = None,
    strata: str | None = None,
    clustered_by: str | None = None,
    resources: ResourceOptions = ResourceOptions(),
    drawing: PolicyChoice = PolicyChoice(),
    reporting_lag: float | None = None,
    covariates: str | None = None,
    categorical: str | None = None,
    regimes: str | None = None,
    clock: Literal["number", "date", "timestamp", "zoned"] | None = None,
    seed: Annotated[int | None, Parameter(alias="--random-state")] = None,
) -> None:
    """Start an experiment.

    Parameters
    ----------
    arms
        The arms, as letter,kit. The first is the control.
    better
        Whether a longer or a shorter time to the event is better.
    planned_size
        How many people are expected.
    strata
        Columns, as site,sex, within which the arms are balanced and compared.
    clustered_by
        The column of a person's cluster, such as household, all of whose members get one arm.
    reporting_lag
        A promise that every outcome is recorded within this time (in days, if moments are dates).
    covariates
        What is known about each person, as age,site. The default policy then tailors the arm to them.
    categorical
        Covariates whose numbers are codes.
    regimes
        Arms that stand for a saved regime, as tailored=regime.sojourn. The database keeps a copy.
    clock
        The kind of every moment; by default, that of the first assignment.
    seed
        Whoever knows it can foresee assignments. By default it is secret.
    """
    from sojourn.experiments.experiment import Experiment

    stated = aim.arguments()
    chosen = drawing.build(planned_size, stated["goal"], personalised=bool(covariates and not regimes))
    with Experiment.create(
        database,
        arms=items(arms),
        better=better,
        planned_size=planned_size,
        policy=chosen,
        strata=items(strata),
        clustered_by=clustered_by,
        reporting_lag=reporting_lag,
        covariates=items(covariates),
        categorical=items(categorical),
        regimes=dict(pairs("regimes", regimes, "tailored=regime.sojourn").items()),
        clock=clock,
        random_state=seed,
        **stated,
        **resources.arguments(),
    ) as experiment:
        print(f"Created an experiment in which {better} is better, run by {experiment.policy}.")
        if experiment.goal is None:
            print("It has no goal, so it will name no winner. Give it one with set-goal.")


def set_goal(database: Database, /, goal: str, *, margin: float | None = None, count: Count = None) -> None:
    """Give a goal to an experiment that has none, for good.

    Parameters
    ----------
    goal
        restricted-mean:90, survival-at:90 or hazard-ratio, as for create.
    margin
        The least difference that matters, in the goal's unit.
    count
        Whether a competing event counts as the event (any), or means that it never comes (event).
    """
    chosen = goal_of(goal, count)
    with opened(database) as experiment:
        tell(
            experiment.set_goal(chosen, margin=margin),
            f"The goal is the {chosen}, run by {experiment.policy}.",
        )


def pause(database: Database, /) -> None:
    """Refuse new people for now. Outcomes are still accepted."""
    with opened(database) as experiment:
        tell(experiment.pause(), "Enrolment is paused.")


def resume(database: Database, /) -> None:
    """End a pause."""
    with opened(database) as experiment:
        tell(experiment.resume(), "Enrolment is running.")


def close(database: Database, /) -> None:
    """Refuse new people for good. Outcomes are still accepted."""
    with opened(database) as experiment:
        tell(experiment.close_enrolment(), "Enrolment is closed.")


def add_arm(database: Database, /, arm: str) -> None:
    """Offer a new arm, or a retired one again."""
    with opened(database) as experiment:
        tell(experiment.add_arm(arm), f"{arm} is now offered.")


def retire_arm(database: Database, /, arm: str) -> None:
    """Stop assigning an arm. Its people still count."""
    with opened(database) as experiment:
        tell(experiment.retire_arm(arm), f"{arm} is retired.")


def declare_covariate(database: Database, /, name: str, *, categorical: bool = False) -> None:
    """Say that a covariate holds numbers, if its first values gave the wrong idea.

    Parameters
    ----------
    categorical
        Say that it holds categories instead.
    """
    with opened(database) as experiment:
        changed = experiment.declare_covariate(name, categorical=categorical)
        tell(changed, f"{name} holds {'categories' if categorical else 'numbers'}.")
