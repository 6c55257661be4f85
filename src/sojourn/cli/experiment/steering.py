"""Creating an experiment and changing whom it enrols."""

from typing import Annotated, Literal

from cyclopts import Parameter

from sojourn.cli.experiment.common import Database, opened, tell
from sojourn.cli.goal_options import GoalOptions, goal_of
from sojourn.cli.lists import items, pairs


def create(
    database: Database,
    /,
    *,
    arms: str,
    better: Literal["longer", "shorter"],
    aim: GoalOptions = GoalOptions(),
    planned_size: int | None = None,
    policy: str | None = None,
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
    policy
        Another policy than the default: a name, such as goal-thompson for the least regret alone or equal, or
        JSON such as {"name": "survival-thompson", "floor": 0.1}.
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
    from sojourn.bandits.policies.base import Policy
    from sojourn.experiments.experiment import Experiment

    chosen, stated = None, aim.arguments()
    if policy is not None and policy.lstrip().startswith("{"):
        chosen = Policy.from_json(policy)
    elif policy is not None:
        chosen = Policy.from_name(policy, planned_size=planned_size, goal=stated["goal"])
    with Experiment.create(
        database,
        arms=items(arms),
        better=better,
        planned_size=planned_size,
        policy=chosen,
        reporting_lag=reporting_lag,
        covariates=items(covariates),
        categorical=items(categorical),
        regimes=dict(pairs("regimes", regimes, "tailored=regime.sojourn").items()),
        clock=clock,
        random_state=seed,
        **stated,
    ) as experiment:
        print(f"Created an experiment in which {better} is better, run by {experiment.policy}.")
        if experiment.goal is None:
            print("It has no goal, so it will name no winner. Give it one with set-goal.")


def set_goal(database: Database, /, goal: str, *, margin: float | None = None) -> None:
    """Give a goal to an experiment that has none, for good.

    Parameters
    ----------
    goal
        restricted-mean:90, survival-at:90 or hazard-ratio, as for create.
    margin
        The least difference that matters, in the goal's unit.
    """
    chosen = goal_of(goal)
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
