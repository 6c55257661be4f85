"""The sets of open arms that occur at a stage, and how to say which arm a fixed regime picks from each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Ints, Label
from sojourn.data.stages import StageSchema
from sojourn.regimes.rules import FixedArm, distinct_sets, open_arm
from sojourn.regimes.stage.risk_set import RiskSet

#: For each open set that a regime's followers reach, its number and the code of the arm picked.
Picks: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class OpenSets:
    """One stage's sets of open arms.

    Attributes
    ----------
    schema : StageSchema
    sets : ndarray of shape (n_sets, n_arms)
    set_of : ndarray of shape (n_entrants,)
    offered : list of int
        The arms that somebody received before the horizon.
    choices : list of list
        Those of them that are in each set; failing any, its first arm.
    """

    schema: StageSchema
    sets: Bools
    set_of: Ints
    offered: list[int]
    choices: list[list[int]]
    #: The search for the best regime asks for the same picks again and again.
    _given: dict[Picks, Ints] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, entrants: RiskSet, schema: StageSchema) -> Self:
        """Find the sets."""
        sets, set_of = distinct_sets(entrants.stage.open_arms)
        offered = np.unique(entrants.stage.arm[entrants.in_time]).tolist()
        choices = [[arm for arm in offered if is_open[arm]] or [int(is_open.argmax())] for is_open in sets]
        return cls(schema, sets, set_of, offered, choices)

    def preferring(self, arms: Sequence[int]) -> Ints:
        """Give every entrant the first of some arms that is open, or else the first that anybody received."""
        return self._preferred(arms)[self.set_of]

    def _preferred(self, arms: Sequence[int]) -> Ints:
        order = [*arms, *self.offered, 0]
        return open_arm(order[0], self.sets, order)

    def given(self, picks: Picks) -> Ints:
        """Return every entrant's arm. In a set without a pick, it is one picked elsewhere if possible."""
        if picks not in self._given:
            by_set = self._preferred([arm for _, arm in picks])
            for open_set, arm in picks:
                by_set[open_set] = arm
            self._given[picks] = by_set
        return self._given[picks][self.set_of]

    def stated(self, picks: Picks) -> FixedArm:
        """Return picks as `FixedRegime` takes them: an arm, arms in order of preference, or a table."""
        labels, ranks = self.schema.arms, self._ranks(picks)
        if ranks is None:
            return {self._members(open_set): labels[arm] for open_set, arm in picks}
        order = [arm for rank in ranks for arm in rank] or [*self.offered, 0][:1]
        return labels[order[0]] if len(order) == 1 else tuple(labels[arm] for arm in order)

    def words(self, picks: Picks, spell: Callable[[Label], str]) -> str:
        """Return "A"; "M or S" if only one is ever open; "A or else B" for a preference; or each pick."""
        labels, ranks = self.schema.arms, self._ranks(picks)
        if ranks is None:
            members = ["|".join(map(str, self._members(open_set))) for open_set, _ in picks]
            return " and ".join(
                f"{spell(labels[arm])} of {each}" for each, (_, arm) in zip(members, picks, strict=True)
            )
        return " or else ".join(" or ".join(spell(labels[arm]) for arm in rank) for rank in ranks)

    def _members(self, open_set: int) -> tuple[Label, ...]:
        return tuple(self.schema.arms[arm] for arm in np.flatnonzero(self.sets[open_set]))

    def _ranks(self, picks: Picks) -> list[list[int]] | None:
        """Group the arms picked by preference, the most preferred first; None if no order gives the picks."""
        ranks = []
        while picks:
            unbeaten = [
                arm
                for arm in sorted({arm for _, arm in picks})
                if all(picked == arm for open_set, picked in picks if self.sets[open_set, arm])
            ]
            if not unbeaten:
                return None
            ranks.append(unbeaten)
            picks = tuple(pick for pick in picks if pick[1] not in unbeaten)
        return ranks
