"""The commands of `sojourn experiment`."""

from collections.abc import Callable

from cyclopts import App, Group, Parameter

from sojourn.cli.experiment import entries, steering, views

experiment = App(
    name="experiment",
    help="Run an adaptive experiment that is kept in a SQLite file or in PostgreSQL.",
    default_parameter=Parameter(negative=()),
)


def _add(heading: str, *commands: Callable[..., None]) -> None:
    group = Group.create_ordered(heading)
    for place, command in enumerate(commands):
        experiment.command(command, group=group, sort_key=place)


_add("Running", steering.create, entries.assign, entries.record, views.status, views.export, views.serve)
_add(
    "Steering",
    steering.set_goal,
    steering.pause,
    steering.resume,
    steering.close,
    steering.add_arm,
    steering.retire_arm,
)
_add("Checking and mending", views.verify, entries.retract, entries.withdraw, steering.declare_covariate)
