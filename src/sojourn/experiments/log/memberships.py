"""Each person's stratum and cluster, which the log keeps in the detail of their assignment."""

import json
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sojourn.aliases import Ints
from sojourn.bandits.randomiser import Draw, Entrant
from sojourn.bandits.resumable import PagedArray, Resumable
from sojourn.experiments.inputs.names import without_zeros
from sojourn.experiments.log.covariate_kinds import encoded
from sojourn.experiments.log.registers import Coded, Names
from sojourn.tables.labels import loosely


@lru_cache(maxsize=4096)
def however_typed(name: str) -> Hashable:
    """Return a name's identity, whatever its letter case and whether a spreadsheet dropped its zeros."""
    return loosely(without_zeros(name) if name.isdigit() else name)


class Membership(NamedTuple):
    """Somebody's value of each stratifying factor, "" where it is missing, and their cluster."""

    strata: tuple[str, ...] = ()
    cluster: str | None = None

    @property
    def stratum(self) -> Hashable:
        """The same for everybody in one stratum, however its name was typed. None without strata."""
        return tuple(map(however_typed, self.strata)) or None

    def entering(self, at: float) -> Entrant:
        """Return what the randomiser needs to know."""
        return Entrant(at, self.stratum, self.cluster)


class Detail(NamedTuple):
    """What an assignment's entry adds in an experiment with strata, clusters, limits or costs.

    `target` and `full` are those of a `Draw`, and `treatment` is a regime's recommendation as JSON.
    """

    membership: Membership
    target: list[float] | None = None
    full: tuple[int, ...] = ()
    treatment: str | None = None

    def to_json(self) -> str:
        """Return the text that is stored, which leaves out what is empty."""
        fields = zip((*Membership._fields, *self._fields[1:]), (*self.membership, *self[1:]), strict=True)
        return encoded({name: value for name, value in fields if value})

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        """Rebuild it from the decoded text."""
        membership = Membership(tuple(stored.get("strata", ())), stored.get("cluster"))
        return cls(membership, stored.get("target"), tuple(stored.get("full", ())), stored.get("treatment"))

    def draw(self, arm: int, probabilities: bytes | None) -> Draw:
        """Return the draw that the entry records."""
        chances = None if probabilities is None else np.frombuffer(probabilities, "<f8").tolist()
        return Draw(arm, chances, self.target, self.full)


def details_in(texts: Sequence[str]) -> list[Detail]:
    """Read the details of many assignments at once."""
    return list(map(Detail.of, json.loads(f"[{','.join(texts)}]")))


class Memberships(Resumable):
    """Everybody's strata and cluster, and the arms that had no room for them, in order of entry.

    Attributes
    ----------
    strata, full : Coded
    offers : Coded
        Under limits, each person's `Draw.offer`.
    clusters : Names
    cluster, founder : PagedArray
        Each person's row among the clusters, and each cluster's first member.
    """

    def __init__(self) -> None:
        self.strata: Coded[tuple[str, ...]] = Coded()
        self.full: Coded[tuple[int, ...]] = Coded()
        self.offers: Coded[Hashable] = Coded()
        self.clusters = Names()
        self.cluster, self.founder = PagedArray(np.int64), PagedArray(np.int64)

    def extend(self, details: Sequence[Detail]) -> None:
        """Add the next people."""
        self.strata.extend([detail.membership.strata for detail in details])
        self.full.extend([detail.full for detail in details])
        if not (names := [name for detail in details if (name := detail.membership.cluster) is not None]):
            return
        founders: dict[str, int] = {}
        for row, (name, known) in enumerate(zip(names, self.clusters.rows_of(names), strict=True)):
            if known is None:
                founders.setdefault(name, len(self.cluster) + row)
        self.clusters.extend(list(founders))
        self.founder.extend(list(founders.values()))
        self.cluster.extend(self.clusters.rows_of(names))

    def value(self, row: int, place: int) -> str:
        """Return somebody's value of a stratifying factor or, at the place after those, their cluster."""
        strata = self.strata[row]
        return strata[place] if place < len(strata) else self.clusters[self.cluster[row]]

    def founder_of(self, cluster: str) -> int | None:
        """Return the first member of a cluster, if it has any."""
        code = self.clusters.row_of(cluster)
        return None if code is None else int(self.founder[code])

    def stratum_codes(self, size: int) -> Ints:
        """Number the strata of the first people."""
        return numbered([Membership(each).stratum for each in self.strata.distinct])[self.strata.codes(size)]


def numbered(values: Sequence[Hashable]) -> Ints:
    """Number distinct values from 0, in order of first appearance."""
    return np.asarray(pd.factorize(np.fromiter(values, object, len(values)))[0], np.int64)
