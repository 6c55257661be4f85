"""The commands of `sojourn experiment`."""

from cyclopts import App, Group, Parameter

from sojourn.cli.experiment import entries, steering, views

experiment = App(
    name="experiment",
    help="Run an adaptive experiment that is kept in a SQLite file or in PostgreSQL.",
    default_parameter=Parameter(negative=()),
)
_running, _steering = Group.create_ordered("Running"), Group.create_ordered("Steering and checking")
for _place, _command in enumerate(
    (steering.create, entries.assign, entries.record, views.status, views.export, views.serve)
):
    experiment.command(_command, group=_running, sort_key=_place)
for _place, _command in enumerate(
    (
        steering.pause,
        steering.resume,
        steering.close,
        steering.add_arm,
        steering.retire_arm,
        entries.retract,
        views.verify,
    )
):
    experiment.command(_command, group=_steering, sort_key=_place)
