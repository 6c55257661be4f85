"""Recommendations for a file of any size: made a part at a time, and put back in the order of the file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sojourn.aliases import Ints, Label, Table
from sojourn.data.layouts.patients_in_parts import PatientsInParts
from sojourn.regimes.advice import Advice, Claims, advise, rationed, read_capacity
from sojourn.tables import parts
from sojourn.tables.reader import Where
from sojourn.tables.spool import Spool, spooling

if TYPE_CHECKING:
    from sojourn.regimes.regime import Regime


def advise_in_chunks(
    regime: "Regime",
    table: Table,
    capacity: Mapping[Label, int] | None,
    measurements: Table | None,
    where: Where,
    encoding: str | None,
) -> Iterator[pd.DataFrame]:
    """Yield the chunks of `Regime.recommend_in_chunks`."""
    limits = read_capacity(regime, capacity)
    with spooling() as spool:
        patients = PatientsInParts(
            spool, table, regime.schema_, regime.better_, measurements, where, encoding
        )
        if patients.is_whole:
            yield from [advise(regime, everybody, capacity) for everybody, _ in patients]
            return
        advised: Iterable[tuple[Advice, Ints]] = ((Advice(regime, part), places) for part, places in patients)
        if limits:
            advised = _rationed(regime, advised, limits, spool)
        chunks, has_text_ids = set(), False
        for advice, places in advised:
            frame = advice.to_frame().set_axis(places)
            has_text_ids |= advice.patients.ids.dtype.kind == "O"
            for chunk, rows in parts.groups(places // parts.PART_ROWS):
                spool.put(("chunk", chunk), frame.iloc[rows])
                chunks.add(chunk)
        n_before = 0
        for chunk in sorted(chunks):
            frame = pd.concat(spool.get(("chunk", chunk))).sort_index()
            frame.index = pd.RangeIndex(n_before, n_before + len(frame))
            if not patients.has_ids:
                frame["id"] = frame.index + 1
            elif has_text_ids:  # ids are numbers only if all of them are
                frame["id"] = frame["id"].astype(str)
            frame.attrs = {"better": regime.better_, "notes": tuple(patients.notes)}
            n_before += len(frame)
            yield frame


def _rationed(
    regime: "Regime", advised: Iterable[tuple[Advice, Ints]], limits: Mapping[int, int], spool: Spool
) -> Iterator[tuple[Advice, Ints]]:
    """Ration among the patients of all parts, in the order of the file, which settles ties."""
    claims, every_place = [], []
    for advice, places in advised:
        spool.put("advice", (advice, places))
        claims.append(advice.claims(limits))
        every_place.append(places)
    order = np.argsort(np.concatenate(every_place))
    joined = Claims(*(np.concatenate(field)[order] for field in zip(*claims, strict=True)))
    del claims, every_place
    arm = np.empty(len(order), np.int64)
    arm[order] = rationed(regime, joined, limits)
    for advice, places in spool.get("advice"):
        advice.move(regime, arm[: len(places)])
        arm = arm[len(places) :]
        yield advice, places
