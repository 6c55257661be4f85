"""A study's fixed regimes: which to list, what to call them, and which looks best in training.

They are the regimes that the design embeds: at each stage, one arm for each set of open arms that occurs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice, product
from typing import Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.stages import Ending
from sojourn.errors import some
from sojourn.regimes.rules import FixedArm
from sojourn.regimes.support import FEW
from sojourn.regimes.value.doubly_robust import ScoreTerms, plan_losses
from sojourn.regimes.value.estimable import Estimable
from sojourn.regimes.value.open_sets import OpenSets, Picks
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan
from sojourn.tables.labels import arm_in_words

#: The picks of each stage.
Arms: TypeAlias = tuple[Picks, ...]
#: With more stages than this, a name gives each run of like stages once.
MOST_SPELLED = 4
#: The search for the best regime sets out from so many of the likeliest.
N_STARTS = 8


@dataclass(frozen=True)
class FixedRegimes:
    """The regimes that look at nothing but which arms are open.

    Attributes
    ----------
    study : Study
    estimable : Estimable
    stages : tuple of OpenSets
    listed : tuple
        The regimes that get a row of their own.
    left_out : tuple
        Those that would have, had more than a stray few followed them.
    complete : bool
        Whether those are all the regimes.
    """

    study: Study
    estimable: Estimable
    stages: tuple[OpenSets, ...]
    listed: tuple[Arms, ...] = ()
    left_out: tuple[Arms, ...] = ()
    complete: bool = True

    @classmethod
    def of(cls, study: Study, most: int) -> Self:
        """List every regime if there are at most `most`, and otherwise those that keep to one arm."""
        schemas = study.data.schema.stages
        regimes = cls(study, Estimable.of(study), tuple(map(OpenSets.of, study.risk_sets, schemas)))
        most = max(most, len(schemas[0].arms))
        candidates = list(islice(regimes._sequels(0, np.ones(len(study.data), bool)), most + 1))
        complete = len(candidates) <= most
        if not complete:
            shared = [label for label in schemas[0].arms if all(label in each.arms for each in schemas)]
            candidates = list(dict.fromkeys(regimes._always([label] * len(schemas)) for label in shared))
        listed = tuple(arms for arms in candidates if regimes._followed(regimes.plan(arms)))
        left_out = tuple(arms for arms in candidates if arms not in listed)
        return replace(regimes, listed=listed, left_out=left_out, complete=complete)

    def plan(self, arms: Arms) -> Plan:
        """Return the arm that a regime gives to every entrant."""
        return tuple(stage.given(picks) for stage, picks in zip(self.stages, arms, strict=True))

    def matching(self, plan: Plan) -> Arms | None:
        """Return the fixed regime that treats everybody as a plan does, if there is one."""
        arms = self._reached(plan)
        same = zip(self._followers(plan), plan, self.plan(arms), strict=False)
        return arms if all((one == other)[rows].all() for rows, one, other in same) else None

    def stated(self, arms: Arms) -> tuple[FixedArm, ...]:
        """Return a regime as `FixedRegime` takes it."""
        return tuple(stage.stated(picks) for stage, picks in zip(self.stages, arms, strict=True))

    def words(self, arms: Arms, spell: Callable[[Label], str] = arm_in_words) -> str:
        """Return a regime as it reads in a sentence: "A", "arm 1 then arm 2", or "A then M2 or S2"."""
        steps = [
            (stage.schema.label, stage.words(picks, spell))
            for stage, picks in zip(self.stages, arms, strict=True)
            if picks
        ]
        runs = [list(run) for _, run in groupby(steps, key=lambda step: step[1])]
        if len(runs) == 1:
            return steps[0][1]
        if len(steps) <= MOST_SPELLED:
            return " then ".join(words for _, words in steps)
        return " then ".join([f"{run[-1][1]} up to stage {run[-1][0]}" for run in runs[:-1]] + [steps[-1][1]])

    def name(self, arms: Arms) -> str:
        """Return the name of a regime's row: "always A", or "A then B"."""
        words = self.words(arms, str)
        return f"always {words}" if words in map(str, self.stages[0].schema.arms) else words

    def notes(self) -> tuple[str, ...]:
        """Say which regimes have no row, and why."""
        notes = []
        if self.left_out:
            names = some(map(self.name, self.left_out))
            notes.append(f"Too few followed these fixed regimes to give them a row: {names}.")
        if not self.complete:
            notes.append(
                "There are too many fixed regimes to list, so only those that keep to one arm have a row; "
                "raise most_fixed for all. The best fixed regime was sought among all, one choice at a time."
            )
        return tuple(notes)

    def best(self, terms: Sequence[ScoreTerms], counts: Floats) -> Arms:
        """Return the regime with the best weighted score, of those whose value the data can show if any."""
        sign = -1 if self.study.data.better == "longer" else 1

        @cache
        def merit(arms: Arms) -> tuple[bool, float]:
            plan = self.plan(arms)
            own = tuple(each[: len(stage.weights.arm)] for each, stage in zip(plan, terms, strict=True))
            is_shown = self._followed(plan) and self.estimable.obstacle(plan) is None
            return is_shown, sign * float(counts @ plan_losses(terms, own)[:, 0])

        if self.complete and self.listed:
            return max(self.listed, key=merit)
        later = [stage.schema.arms[0] for stage in self.stages[1:]]
        starts = dict.fromkeys(
            [*(self._always([first, *later]) for first in self.stages[0].schema.arms), *self.listed]
        )
        likeliest = sorted(starts, key=merit, reverse=True)[:N_STARTS]
        return max((self._climb(start, merit) for start in likeliest), key=merit)

    def _climb(self, arms: Arms, merit: Callable[[Arms], tuple[bool, float]]) -> Arms:
        """Change one pick at a time, from the last stage back, for as long as that helps."""
        while True:
            before = arms
            for position, stage in reversed(list(enumerate(self.stages))):
                for place, (open_set, present) in enumerate(arms[position]):
                    rivals = [arms]
                    for arm in (each for each in stage.choices[open_set] if each != present):
                        picks = (*arms[position][:place], (open_set, arm), *arms[position][place + 1 :])
                        rivals.append(
                            self._reached(self.plan((*arms[:position], picks, *arms[position + 1 :])))
                        )
                    arms = max(rivals, key=merit)
            if arms == before:
                return arms

    def _sequels(self, position: int, so_far: Bools) -> Iterator[Arms]:
        """Yield every way to go on from a stage, whose marked entrants have followed the regime so far."""
        if position == len(self.stages):
            yield ()
            return
        stage, entrants = self.stages[position], self.study.risk_sets[position]
        reached = np.unique(stage.set_of[so_far & entrants.in_time]).tolist()
        for chosen in product(*(stage.choices[open_set] for open_set in reached)):
            picks = tuple(zip(reached, chosen, strict=True))
            follows = so_far & (stage.given(picks) == entrants.stage.arm)
            for sequel in self._sequels(position + 1, follows[entrants.stage.ending == Ending.MOVED_ON]):
                yield picks, *sequel

    def _followers(self, plan: Plan) -> Iterator[Ints]:
        """Yield each stage's entrants who came before the horizon, and had followed a plan until then.

        It stops where none is left.
        """
        so_far = np.ones(len(self.study.data), bool)
        for entrants, given in zip(self.study.risk_sets, plan, strict=True):
            if not so_far.any():
                return
            yield np.flatnonzero(so_far & entrants.in_time)
            so_far = (so_far & (given == entrants.stage.arm))[entrants.stage.ending == Ending.MOVED_ON]

    def _reached(self, plan: Plan) -> Arms:
        """Return a plan's arm for each open set that its followers reach, as given to the first of them."""
        arms = []
        for stage, given, rows in zip(self.stages, plan, self._followers(plan), strict=False):
            reached, first = np.unique(stage.set_of[rows], return_index=True)
            arms.append(tuple(zip(reached.tolist(), given[rows[first]].tolist(), strict=True)))
        return (*arms, *[()] * (len(plan) - len(arms)))

    def _always(self, labels: Sequence[Label]) -> Arms:
        """Return the regime that gives each stage's label wherever it is open."""
        stages = zip(self.stages, labels, strict=True)
        return self._reached(
            tuple(stage.preferring([stage.schema.arms.index(label)]) for stage, label in stages)
        )

    def _followed(self, plan: Plan) -> bool:
        """Return whether more than a stray few followed a regime at every stage."""
        for stage, given, rows in zip(self.study.data.stages, plan, self._followers(plan), strict=False):
            needed = min(FEW / 2, len(rows) / stage.open_arms.shape[1] / 10)
            if len(rows) >= FEW and (given == stage.arm)[rows].sum() < needed:
                return False
        return True
