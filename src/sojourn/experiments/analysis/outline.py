"""What a program that sends people and outcomes must know of an experiment."""

from typing import NamedTuple, Self

from sojourn.aliases import Label
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import Moment
from sojourn.tables.dates import Kind


class Outline(NamedTuple):
    """An experiment's settings as they stand. It holds nothing of any person.

    Attributes
    ----------
    arms, retired : tuple
    clock : {"number", "date", "timestamp", "zoned"} or None
        None until the first assignment settles it.
    earliest_entry : number, date, datetime or None
        The moment of the latest assignment, before which no other may be dated.
    covariates : dict
        Whether each holds "numbers" or "categories", or None while that is open.
    strata : tuple of str
    clustered_by : str or None
    """

    arms: tuple[Label, ...]
    retired: tuple[Label, ...]
    clock: Kind | None
    earliest_entry: Moment | None
    covariates: dict[str, str | None]
    strata: tuple[str, ...]
    clustered_by: str | None

    @classmethod
    def of(cls, state: ExperimentState) -> Self:
        """Read it from a state."""
        kinds = {True: "numbers", False: "categories", None: None}
        return cls(
            tuple(state.arms),
            tuple(state.arms[arm] for arm in sorted(state.retired)),
            state.clock.kind,
            state.clock.show(state.latest) if state.people else None,
            {each.name: kinds[each.numeric] for each in state.covariate_kinds.known()},
            tuple(state.settings.strata),
            state.settings.clustered_by,
        )
