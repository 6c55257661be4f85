"""What a regime is meant to achieve, on the clock of the whole study."""

from dataclasses import dataclass
from typing import TypeAlias

from sojourn.errors import InputError, require_positive


@dataclass(frozen=True)
class RestrictedMean:
    """The mean time to the event, counting no time past the horizon.

    Parameters
    ----------
    horizon : float
        Time since study entry, in the unit of the data.
    """

    horizon: float

    def __post_init__(self) -> None:
        require_positive("horizon", self.horizon)

    def __str__(self) -> str:
        return f"restricted mean to {self.horizon:g}"

    @property
    def end(self) -> float:
        """The last time on the study's clock that matters."""
        return float(self.horizon)


@dataclass(frozen=True)
class SurvivalAt:
    """The chance of being free of the event at a given time.

    Parameters
    ----------
    time : float
        Time since study entry, in the unit of the data.
    horizon : float, optional
        If given, ties are broken by the restricted mean to this horizon (the composite criterion).
    """

    time: float
    horizon: float | None = None

    def __post_init__(self) -> None:
        require_positive("time", self.time)
        if self.horizon is not None:
            require_positive("horizon", self.horizon)
            if self.horizon < self.time:
                raise InputError(
                    f"The horizon ({self.horizon:g}) is before the time ({self.time:g}); raise it."
                )

    def __str__(self) -> str:
        ties = "" if self.horizon is None else f", then restricted mean to {self.horizon:g}"
        return f"survival at {self.time:g}{ties}"

    @property
    def end(self) -> float:
        """The last time on the study's clock that matters."""
        return float(self.time if self.horizon is None else self.horizon)


Criterion: TypeAlias = RestrictedMean | SurvivalAt
