"""One decision point of a study: what it offers, and the rows of the patients who entered it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.features import Covariate
from sojourn.tables.labels import with_codes


class Ending(IntEnum):
    """How a patient's stage ended."""

    CENSORED = 0
    EVENT = 1
    MOVED_ON = 2
    #: The decision is still to be made.
    OPEN = 3
    #: Another event came first and rules out the one studied. `Stage.cause` says which.
    COMPETING = 4


@dataclass(frozen=True)
class StageSchema:
    """The names and labels of a stage, which a regime keeps to read new patients.

    Attributes
    ----------
    label : Label
        The stage as the user calls it.
    arms : tuple
        The arms given at this stage, in the order of their codes.
    covariates : tuple of Covariate
        Sorted by name, so that the order of the user's columns changes nothing.
    repeated : tuple of str
        Covariates that, for every training patient, only repeat their value at the stage before.
    arm_file_codes : tuple
        What stood for each arm in a file with value labels.
    closed_arms : tuple of int
        With decisions at a regular interval, the codes of the arms that nobody started at this one. They are
        open only to those who have them already.
    """

    label: Label
    arms: tuple[Label, ...]
    covariates: tuple[Covariate, ...]
    repeated: tuple[str, ...] = ()
    arm_file_codes: tuple[Label, ...] = ()
    closed_arms: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.arm_file_codes:
            object.__setattr__(self, "arms", with_codes(self.arms, self.arm_file_codes))

    @cached_property
    def in_history(self) -> tuple[Covariate, ...]:
        """Its covariates, its arm and its length, as later stages call them."""
        at = f"at stage {self.label}"
        return (
            *(Covariate(f"{each.name} {at}", each.levels) for each in self.covariates),
            Covariate(f"arm {at}", self.arms),
            Covariate(f"length of stage {self.label}"),
        )


@dataclass(frozen=True)
class Stage:
    """The entrants of one stage, in the order of the patients.

    The rows that moved on are, in the same order, the rows of the next stage.

    Attributes
    ----------
    patients : ndarray of shape (n_entrants,)
        Increasing positions in `Trajectories.ids`.
    covariates : ndarray of shape (n_entrants, n_covariates)
        Coded as in `Features`.
    arm : ndarray of shape (n_entrants,)
        Codes into `StageSchema.arms`; -1 at an open decision.
    start, length : ndarray of shape (n_entrants,)
        Time from study entry to this stage, and time in it (NaN at an open decision).
    ending : ndarray of shape (n_entrants,)
        Values of `Ending`.
    open_arms : ndarray of shape (n_entrants, n_arms)
        Whether each arm may be given.
    propensity : ndarray of shape (n_entrants,) or None
        The known chance of the arm received.
    reward : ndarray of shape (n_entrants,) or None
        An uncensored reward. With it, `start` and `length` are 0 and a last stage ends in `EVENT`.
    cause : ndarray of shape (n_entrants,) or None
        Codes into `Schema.causes` where the ending is `COMPETING`, and -1 elsewhere. None without causes.
    """

    patients: Ints
    covariates: Floats
    arm: Ints
    start: Floats
    length: Floats
    ending: Ints
    open_arms: Bools
    propensity: Floats | None = None
    reward: Floats | None = None
    cause: Ints | None = None

    def __len__(self) -> int:
        return len(self.patients)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Stage":
        return self.with_patients(self.patients[rows], rows)

    def with_patients(self, patients: Ints, rows: Ints | Bools | slice) -> "Stage":
        """Return some rows, as those of the patients at other positions."""
        columns = {name: column[rows] for name, column in vars(self).items() if column is not None}
        columns["patients"] = patients
        return Stage(**columns)
