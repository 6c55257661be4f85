"""A study's fixed regimes: which to list, what to call them, and which looks best in training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from typing import Self, TypeAlias

import numpy as np

from sojourn.aliases import Label
from sojourn.errors import some
from sojourn.regimes.rules import open_arm
from sojourn.regimes.support import FEW
from sojourn.regimes.value.doubly_robust import ScoreTerms, plan_losses
from sojourn.regimes.value.study import Plan, Study
from sojourn.tables.labels import arm_in_words

#: An arm's code for each stage.
Arms: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class FixedRegimes:
    """Sequences of constant arms. Where an arm is not open, a patient gets the first that is.

    Attributes
    ----------
    study : Study
    offered : tuple of list
        The arms that someone received at each stage.
    listed : tuple
        The sequences that get a row of their own.
    left_out : tuple
        Those that would have, had more than a stray few followed them.
    complete : bool
        Whether those are all the sequences.
    """

    study: Study
    offered: tuple[list[int], ...]
    listed: tuple[Arms, ...]
    left_out: tuple[Arms, ...]
    complete: bool

    @classmethod
    def of(cls, study: Study, most: int) -> Self:
        """List every sequence if there are at most `most`, and otherwise those that never change arm."""
        stages, schemas = study.data.stages, study.data.schema.stages
        offered = tuple(
            np.unique(stage.arm[study.risk_sets[k].in_time]).tolist() or [0] for k, stage in enumerate(stages)
        )
        complete = prod(map(len, offered)) <= max(most, len(offered[0]))
        if complete:
            candidates = list(product(*offered))
        else:
            labels = [schemas[0].arms[code] for code in offered[0]]
            shared = [label for label in labels if all(label in schema.arms for schema in schemas)]
            candidates = [tuple(schema.arms.index(label) for schema in schemas) for label in shared]
        everything = cls(study, offered, (), (), complete)
        listed = tuple(filter(everything.followed, candidates))
        return cls(study, offered, listed, tuple(arms for arms in candidates if arms not in listed), complete)

    def plan(self, arms: Arms) -> Plan:
        """Return the arm that a sequence gives to every entrant."""
        stages = zip(arms, self.study.data.stages, self.offered, strict=True)
        return tuple(open_arm(arm, stage.open_arms, offered) for arm, stage, offered in stages)

    def followed(self, arms: Arms) -> bool:
        """Return whether the data show what a sequence does at every stage."""
        so_far, stages = np.ones(len(self.study.data), bool), self.study.data.stages
        for position, (stage, wanted, given) in enumerate(zip(stages, arms, self.plan(arms), strict=True)):
            eligible = so_far[stage.patients] & self.study.risk_sets[position].in_time
            # An arm that is open to none of them would only lend its name to the fallback.
            if eligible.any() and not stage.open_arms[eligible, wanted].any():
                return False
            needed = min(FEW / 2, eligible.sum() / stage.open_arms.shape[1] / 10)
            if eligible.sum() >= FEW and (given == stage.arm)[eligible].sum() < needed:
                return False
            so_far[stage.patients] &= given == stage.arm
        return True

    def words(self, arms: Arms, spell: Callable[[Label], str] = arm_in_words) -> str:
        """Return a sequence as it reads in a sentence: "A", or "arm 1 then arm 2"."""
        labels = [
            spell(schema.arms[arm]) for arm, schema in zip(arms, self.study.data.schema.stages, strict=True)
        ]
        return labels[0] if len(set(labels)) == 1 else " then ".join(labels)

    def name(self, arms: Arms) -> str:
        """Return the name of a sequence's row: "always A", or "A then B"."""
        words = self.words(arms, str)
        return f"always {words}" if words == str(self.study.data.schema.stages[0].arms[arms[0]]) else words

    def notes(self) -> tuple[str, ...]:
        """Say which sequences have no row, and why."""
        notes = []
        if self.left_out:
            notes.append(
                "Too few followed these fixed regimes to give them a row: "
                f"{some(map(self.name, self.left_out))}."
            )
        if not self.complete:
            notes.append(
                f"Of {prod(map(len, self.offered)):,} fixed regimes, only those that never change arm have a "
                "row; raise most_fixed for all. The best fixed regime was sought among all, a stage at a "
                "time."
            )
        return tuple(notes)

    def best(self, terms: Sequence[ScoreTerms]) -> Arms:
        """Return the sequence with the best score; among many, by changing one stage at a time."""
        sign = -1 if self.study.data.better == "longer" else 1

        def value(arms: Arms) -> float:
            return sign * float(plan_losses(terms, self.plan(arms)).mean())

        if self.complete and self.listed:
            return max(self.listed, key=value)
        merit = cache(lambda arms: (self.followed(arms), value(arms)))
        starts = [(first, *(offered[0] for offered in self.offered[1:])) for first in self.offered[0]]
        return max((self._climb(start, merit) for start in (*starts, *self.listed)), key=merit)

    def _climb(self, arms: Arms, merit: Callable[[Arms], tuple[bool, float]]) -> Arms:
        while True:
            before = arms
            for stage in reversed(range(len(arms))):
                arms = max(
                    [arms, *((*arms[:stage], arm, *arms[stage + 1 :]) for arm in self.offered[stage])],
                    key=merit,
                )
            if arms == before:
                return arms
