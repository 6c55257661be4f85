"""Checking the log by making every assignment again."""

from itertools import groupby

import numpy as np

from sojourn.errors import InputError
from sojourn.experiments.log.randomisation import draw
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import STORED_FLOAT, Columns, ExperimentState, as_columns
from sojourn.storage.database.schema import EntryKind

#: Another processor may round the last bits differently.
TOLERANCE = 1e-8


def verify(replica: Replica) -> int:
    """Return how many assignments were drawn again, or raise at the first that comes out otherwise."""
    state, checked = ExperimentState(replica.state.settings), 0
    for rows in replica.rows(1, replica.state.position):
        for (kind, drawn), run in groupby(rows, lambda row: (row[1], row[6] is not None)):
            entries = as_columns(list(run))
            if drawn:
                _compare(state, entries)
                checked += len(entries["person"])
            state.apply(EntryKind(kind), entries)
    return checked


def _compare(state: ExperimentState, entries: Columns) -> None:
    arms, chances, limits = draw(
        state, np.array(entries["moment"]), entries["open_arms"], entries["covariates"]
    )
    logged = np.frombuffer(b"".join(entries["probabilities"]), STORED_FLOAT).reshape(chances.shape)
    agree = (arms == entries["arm"]) & (limits == entries["complete_to"])
    agree &= (abs(chances - logged) <= TOLERANCE).all(axis=1)
    if not agree.all():
        row = int(agree.argmin())
        raise InputError(
            f"Entry {entries['position'][row]} of the log does not replay: {entries['person'][row]!r} has "
            f"the arm {state.arms[entries['arm'][row]]!r} from {logged[row].tolist()}, but the entries "
            f"before it give {state.arms[arms[row]]!r} from {chances[row].tolist()}."
        )
