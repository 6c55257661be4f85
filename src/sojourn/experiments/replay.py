"""Checking the log by making every assignment again."""

from itertools import groupby

import numpy as np

from sojourn.errors import InputError
from sojourn.experiments.allocation import draw
from sojourn.experiments.journal import Journal
from sojourn.experiments.ledger import STORED_FLOAT, Columns, Ledger, as_columns
from sojourn.storage.database.schema import Kind

#: Another processor may round the last bits differently.
TOLERANCE = 1e-8


def verify(journal: Journal) -> int:
    """Return how many assignments were drawn again, or raise at the first that comes out otherwise."""
    ledger, checked = Ledger(journal.ledger.settings), 0
    for rows in journal.rows(1, journal.ledger.position):
        for (kind, drawn), run in groupby(rows, lambda row: (row[1], row[6] is not None)):
            entries = as_columns(list(run))
            if drawn:
                _compare(ledger, entries)
                checked += len(entries["person"])
            ledger.apply(Kind(kind), entries)
    return checked


def _compare(ledger: Ledger, entries: Columns) -> None:
    arms, chances, limits = draw(
        ledger, np.array(entries["moment"]), entries["open_arms"], entries["covariates"]
    )
    logged = np.frombuffer(b"".join(entries["probabilities"]), STORED_FLOAT).reshape(chances.shape)
    agree = (arms == entries["arm"]) & (limits == entries["complete_to"])
    agree &= (abs(chances - logged) <= TOLERANCE).all(axis=1)
    if not agree.all():
        row = int(agree.argmin())
        raise InputError(
            f"Entry {entries['position'][row]} of the log does not replay: {entries['person'][row]!r} has "
            f"the arm {ledger.arms[entries['arm'][row]]!r} from {logged[row].tolist()}, but the entries "
            f"before it give {ledger.arms[arms[row]]!r} from {chances[row].tolist()}."
        )
