"""Restricted randomisation: from a policy's chances to those with which an arm is really drawn.

A cluster is drawn once, a limited arm is paced through its period, and strata are kept in balance. Each step
gives probabilities, from which one uniform draw picks the arm, so the logged ones are exactly those used.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import exp, floor, log, sqrt
from typing import Any, NamedTuple, TypeAlias

from sojourn.bandits.resources import Resources
from sojourn.bandits.resumable import Resumable
from sojourn.errors import InputError
from sojourn.survival.ties import TIME_TOLERANCE

#: Balancing leaves each arm at least this share of its chance, so that no assignment can be foreseen.
LEAST_KEPT = 0.25
#: An arm's odds grow by a factor of e for each person that it lacks in the stratum, up to so many.
MOST_SHORTFALL = 20.0
#: Chances of a limited arm count as alike within steps of this much in their log odds.
OFFER_STEP = 0.25
#: The policy supposes a correlation of this over √m within clusters of m: 0.35 in pairs, 0.07 among fifty.
CORRELATION_SCALE = 0.5

#: Given the entrant's place and the arms that are ruled out, returns the policy's probabilities
#: and its floor.
Proposal: TypeAlias = Callable[[int, frozenset[int]], tuple[list[float], float] | None]


class NoRoomError(InputError):
    """Some entrants, given by their places, cannot have any arm in their period."""

    def __init__(self, places: Sequence[int]) -> None:
        super().__init__(
            "Every arm has reached its capacity in some period. Raise it, or leave an arm without a limit."
        )
        self.places = places


class Entrant(NamedTuple):
    """Somebody who needs an arm. The stratum and the cluster are None if the experiment has none."""

    at: float
    stratum: Hashable = None
    cluster: Hashable = None


class Draw(NamedTuple):
    """How somebody got their arm. A cluster's later members repeat the draw of its first, without `target`.

    Attributes
    ----------
    arm : int
    probabilities : list or None
        None if the arm was chosen elsewhere.
    target : list or None
        The probabilities before balancing, if there are strata.
    full : tuple
        The arms that had no room.
    """

    arm: int
    probabilities: list[float] | None
    target: list[float] | None = None
    full: tuple[int, ...] = ()

    def offer(self, limited: Iterable[int]) -> Hashable:
        """Return what is the same for those who had about the same chance of each limited arm.

        Only they may be compared, since who had a chance can depend on their place in a period's list.
        """
        if (chances := self.target or self.probabilities) is None:
            return None
        own = [chances[arm] for arm in limited]
        return tuple(round(log(p / (1 - p)) / OFFER_STEP) if 0 < p < 1 else str(p) for p in own)


class Randomiser(Resumable):
    """What the assignments so far mean for the next.

    Its clusters are not saved. Once it has resumed, `recall` gives the draw and the size of an earlier one.
    """

    unsaved = ("resources", "recall", "_draw_of", "_cluster_sizes")

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.recall: Callable[[Any], tuple[Draw, int] | None] | None = None
        self._draw_of: dict[Hashable, Draw] = {}
        self._origin: float | None = None
        self._on_arm: dict[tuple[int, int], int] = {}
        #: The latest period, its entrants, and those of the one before it that had any.
        self._period = self._in_period = self._in_previous = 0
        self._shortfall: dict[Hashable, dict[int, float]] = {}
        self._cluster_sizes: Counter[Hashable] = Counter()
        self._n_people = self._sum_of_squared_sizes = 0

    def __len__(self) -> int:
        return self._n_people

    @property
    def design_effect(self) -> float:
        """By how much the policy supposes that clusters raise a variance. The analysis estimates it."""
        # The size of the average person's cluster.
        size = max(self._sum_of_squared_sizes / max(self._n_people, 1), 1.0)
        return 1 + (size - 1) * CORRELATION_SCALE / sqrt(size)

    def draw_of(self, cluster: Hashable) -> Draw | None:
        """Return the draw of a cluster that has members."""
        if self.recall and cluster not in self._draw_of and (earlier := self.recall(cluster)):
            self._draw_of[cluster], self._cluster_sizes[cluster] = earlier
        return self._draw_of.get(cluster)

    def period_of(self, at: float, first: float | None = None) -> int:
        """Return the period of a moment, counted from the first assignment, or until there is one `first`."""
        origin = first if self._origin is None else self._origin
        if self.resources.period is None or origin is None:
            return 0
        return floor((at - origin) / self.resources.period * (1 + TIME_TOLERANCE))

    def room(self, arm: int, period: int) -> int:
        """Return how many more people a limited arm can take in a period."""
        return self.resources.capacity[arm] - self._on_arm.get((period, arm), 0)

    def overflow(self, entrants: Sequence[Entrant], arms: Sequence[int | None]) -> list[int]:
        """Return the places of those whose arm is settled already, and has no room for them."""
        seats: Counter[tuple[int, int]] = Counter()
        places = []
        for place, (entrant, arm) in enumerate(zip(entrants, arms, strict=True)):
            if arm is not None and arm in self.resources.capacity:
                period = self.period_of(entrant.at, entrants[0].at)
                seats[period, arm] += 1
                places += [place] * (seats[period, arm] > self.room(arm, period))
        return places

    def note(self, entrant: Entrant, draw: Draw) -> None:
        """Count somebody's assignment."""
        self._origin = entrant.at if self._origin is None else self._origin
        period = self.period_of(entrant.at)
        if period > self._period:
            self._period, self._in_previous, self._in_period = period, self._in_period, 0
        self._in_period += 1
        self._on_arm[period, draw.arm] = self._on_arm.get((period, draw.arm), 0) + 1
        self._n_people += 1
        if draw.target is not None:
            shortfall = self._shortfall.setdefault(entrant.stratum, {})
            for arm, due in enumerate(draw.target):
                shortfall[arm] = shortfall.get(arm, 0.0) + (due - (arm == draw.arm))
        if entrant.cluster is not None:
            if self.draw_of(entrant.cluster) is None:
                self._draw_of[entrant.cluster] = draw._replace(target=None)
            self._sum_of_squared_sizes += 2 * self._cluster_sizes[entrant.cluster] + 1
            self._cluster_sizes[entrant.cluster] += 1

    def draw(
        self,
        entrants: Sequence[Entrant],
        uniforms: Sequence[float],
        propose: Proposal,
        full: Sequence[tuple[int, ...]] | None = None,
    ) -> Iterator[Draw]:
        """Give arms to entrants in order, and note each.

        A limited arm is open to a cluster only if it has room for all its members among these entrants, after
        those of clusters that have their arm. To replay a log, give the arms that were then `full`.
        """
        periods = [self.period_of(entrant.at, entrants[0].at) for entrant in entrants]
        seats: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
        promised: Counter[tuple[int, int]] = Counter()
        for entrant, period in zip(entrants, periods, strict=True):
            if (draw := self.draw_of(entrant.cluster)) is not None:
                promised[period, draw.arm] += 1
            elif entrant.cluster is not None:
                seats[entrant.cluster][period] += 1

        for place, (entrant, period) in enumerate(zip(entrants, periods, strict=True)):
            draw = self.draw_of(entrant.cluster)
            if draw is None:
                wanted = seats.get(entrant.cluster) or {period: 1}
                closed = self._full(wanted, promised) if full is None else full[place]
                proposed = self._paced(lambda arms, place=place: propose(place, arms), closed, period)  # type: ignore[misc]
                if proposed is None:
                    later = range(place, len(entrants))
                    raise NoRoomError([each for each in later if periods[each] == period])
                draw = self._draw_one(entrant.stratum, *proposed, uniforms[place], closed)
                for each, count in wanted.items():
                    promised[each, draw.arm] += count
            promised[period, draw.arm] -= 1
            self.note(entrant, draw)
            yield draw

    def _full(self, wanted: dict[int, int], promised: Counter[tuple[int, int]]) -> tuple[int, ...]:
        return tuple(
            arm
            for arm in sorted(self.resources.capacity)
            if any(count > self.room(arm, period) - promised[period, arm] for period, count in wanted.items())
        )

    def _paced(
        self,
        propose: Callable[[frozenset[int]], tuple[list[float], float] | None],
        full: tuple[int, ...],
        period: int,
    ) -> tuple[list[float], float] | None:
        """Hold each limited arm to its pace, and let the policy divide the rest among the other arms.

        The pace would use a standard deviation more than the capacity, were this period as busy as the last.
        So little is left over, and the arm is compared with the others through most of the period.
        """
        if not self.resources.capacity:
            return propose(frozenset(full))
        expected = self._in_period if period > self._period else self._in_previous
        paces = {arm: (most + sqrt(most)) / max(expected, 1) for arm, most in self.resources.capacity.items()}
        held: dict[int, float] = {}
        proposed = propose(frozenset(full))
        while proposed is not None:
            chances, floor_ = proposed
            rest = 1 - sum(held.values())
            too_fast = {arm: pace for arm, pace in paces.items() if rest * chances[arm] > pace}
            proposed = propose(frozenset((*full, *held, *too_fast))) if too_fast else None
            if proposed is None:
                return [held.get(arm, rest * chance) for arm, chance in enumerate(chances)], rest * floor_
            held |= too_fast
        return None

    def _draw_one(
        self, stratum: Hashable, target: list[float], floor_: float, uniform: float, full: tuple[int, ...]
    ) -> Draw:
        chances = target if stratum is None else _balanced(target, floor_, self._shortfall.get(stratum, {}))
        chosen, below = 0, 0.0
        for arm, chance in enumerate(chances):  # as `allocation.pick`, which would cost more to call
            chosen = arm if chance > 0 and uniform >= below else chosen
            below += chance
        return Draw(chosen, chances, None if stratum is None else target, full)


def _balanced(target: list[float], floor_: float, shortfall: dict[int, float]) -> list[float]:
    """Tilt what lies above each arm's least chance towards the arms that the stratum lacks."""
    kept = [min(chance, max(floor_, LEAST_KEPT * chance)) for chance in target]
    tilted = [
        (chance - kept[arm]) * exp(max(-MOST_SHORTFALL, min(shortfall.get(arm, 0.0), MOST_SHORTFALL)))
        for arm, chance in enumerate(target)
    ]
    scale = (1 - sum(kept)) / total if (total := sum(tilted)) else 0.0
    return [least + scale * more for least, more in zip(kept, tilted, strict=True)]
