"""Whether the data can show what a plan is worth, judged before any outcome is modelled."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.stages import Ending
from sojourn.regimes.stage.positivity import Gap, Positivity
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan

#: A value is not estimated if the data are silent on what the plan does to more than this share of patients.
MOST_UNSEEN = 0.1
#: From this share on, it is estimated with advice.
NOTABLE_UNSEEN = 0.01
#: A regime that gives one arm to this share of those who may have it hardly tells them apart.
NEARLY_ALL = 0.95
#: Fewer followers than these, or followers from fewer clusters, cannot stand in for others.
LEAST_FOLLOWERS, LEAST_CLUSTERS = 5, 3


@dataclass(frozen=True)
class Estimable:
    """The subgroups in which an arm was not received or not followed.

    Attributes
    ----------
    study : Study
    gaps : tuple of list
        For each stage, each gap with marks on the entrants that it covers.
    """

    study: Study
    gaps: tuple[list[tuple[Gap, Bools]], ...]

    @classmethod
    def of(cls, study: Study) -> Self:
        """Search every stage."""
        gaps = tuple(
            [(gap, gap.covers(entrants.features)) for gap in Positivity.fit(entrants).gaps]
            for entrants in study.risk_sets
        )
        return cls(study, gaps)

    def obstacle(self, plan: Plan | None) -> str | None:
        """Say why a plan's value cannot be estimated, or return None. None is also observed practice."""
        unseen = list(self._unseen(plan))
        if sum(share for share, _ in unseen) <= MOST_UNSEEN:
            return None
        # A later stage may lack followers only because an earlier one did.
        return next((words for share, words in unseen if share > MOST_UNSEEN), max(unseen)[1])

    def advice(self, plan: Plan | None) -> list[str]:
        """Name the subgroups for which a plan's value is extrapolated."""
        return [
            f"The value is extrapolated for {share:.0%} of patients: {words}."
            for share, words in self._unseen(plan)
            if share >= NOTABLE_UNSEEN
        ]

    def follows_where_supported(self, plan: Plan, fixed: Plan) -> bool:
        """Return whether a plan leaves a fixed one where the data lack its arm, and hardly elsewhere."""
        n_withheld = 0
        for entrants, gaps, given, wanted in zip(self.study.risk_sets, self.gaps, plan, fixed, strict=True):
            lacking = np.zeros(len(entrants), bool)
            for gap, covered in gaps:
                lacking |= covered & (wanted == gap.arm)
            departs, free = given != wanted, entrants.in_time & ~lacking
            if np.count_nonzero(departs & free) > (1 - NEARLY_ALL) * free.sum() or lacking.all():
                return False
            n_withheld += int(np.count_nonzero(departs & lacking))
        return n_withheld > 0

    def _unseen(self, plan: Plan | None) -> Iterator[tuple[float, str]]:
        """Yield each share of patients of whom the data say nothing under a plan, with the reason."""
        study = self.study
        # Each entrant who has followed the plan so far stands for this share of all patients.
        shares: Floats = study.sampling.weights / study.sampling.weights.sum()
        for position, entrants in enumerate(study.risk_sets):
            stage, schema = entrants.stage, study.data.schema.stages[position]
            given = stage.arm if plan is None else plan[position]
            shares = shares * entrants.in_time
            where = f"at stage {schema.label}, " * (len(study.risk_sets) > 1)
            uncovered = shares > 0
            for gap, covered in self.gaps[position]:
                # An arm that is the only one open needs no evidence that others could have had it.
                inside = uncovered & covered & (given == gap.arm)
                inside &= gap.unfollowed | (stage.open_arms.sum(axis=1) > 1)
                if inside.any():
                    yield float(shares[inside].sum()), where + gap.words(schema, entrants.features.columns)
                    uncovered &= ~inside
            follows, total = (shares > 0) & (given == stage.arm), float(shares.sum())
            strayed, n_followers = total - float(shares[follows].sum()), int(follows.sum())
            if strayed > 0 and n_followers < LEAST_FOLLOWERS:
                yield strayed, f"{where}{_counted(n_followers, 'patient')} followed the regime"
            elif strayed > 0 and (n_units := entrants.sampling[follows].n_units) < LEAST_CLUSTERS:
                yield strayed, f"{where}{_counted(n_units, 'cluster')} followed the regime"
            if plan is not None:
                shares = shares * follows / study.chances[position].received
                shares *= total / max(shares.sum(), 1e-300)
            shares = shares[stage.ending == Ending.MOVED_ON]
            if not shares.any():
                return


def _counted(number: int, noun: str) -> str:
    return f"only {number} {noun}{'s' * (number > 1)}" if number else f"no {noun}"
