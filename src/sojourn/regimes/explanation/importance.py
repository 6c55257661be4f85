"""Which columns drive a stage's choice of arm, and which only move the outlook under every arm.

Both are found by shuffling a column among the patients. A purely prognostic column moves all arms' values
together and leaves the choice alone.
"""

import numpy as np
import pandas as pd

from sojourn.aliases import Floats, Ints
from sojourn.regimes.explanation.histories import Histories

CHOICE, OUTLOOK, LITTLE = "drives the choice", "predicts the outcome only", "little part"
MEASURES = ["changed", "loss", "outlook"]
#: Shuffles for one stage. With more columns than this, they are shuffled in blocks.
MOST_SHUFFLES = 120
_FIRST_BLOCKS = 16
#: A role takes this share of the strongest column's effect, and a driver also this share of the decisions.
LEAST_SHARE, LEAST_CHANGED = 0.1, 0.02


def measure_importance(histories: Histories, rng: np.random.Generator) -> pd.DataFrame:
    """Return `covariate`, the measures and `role`, indexed by position among the features, drivers first.

    Columns that the shuffles did not suffice to single out, all in the weakest blocks, have no row.
    """
    columns, donors = histories.features.columns, rng.permutation(len(histories))
    read = histories.columns_read
    n_blocks = len(read) if len(read) <= MOST_SHUFFLES else _FIRST_BLOCKS
    blocks = np.array_split(read, n_blocks) if n_blocks and len(histories) else []
    effects = [_effect(histories, block, donors) for block in blocks]
    for _ in range((MOST_SHUFFLES - n_blocks) // 2 if blocks else 0):
        shares = _shares(np.array(effects))
        promise = (shares[:, 1] + shares[:, 2] / 4) * [len(block) > 1 for block in blocks]
        if not promise.any():
            break
        halves = np.array_split(blocks.pop(strongest := int(promise.argmax())), 2)
        del effects[strongest]
        blocks += halves
        effects += [_effect(histories, half, donors) for half in halves]

    unread = np.setdiff1d(np.arange(len(columns)), read).tolist() if len(histories) else []
    known: dict[int, Floats] = dict.fromkeys(unread, np.zeros(len(MEASURES)))
    known |= {
        int(column): effect
        for block, effect in zip(blocks, effects, strict=True)
        if len(block) == 1 or not effect.any()
        for column in block
    }
    table = pd.DataFrame(np.reshape(list(known.values()), (-1, 3)), list(known), MEASURES).sort_index()
    _, drives, predicts = (_shares(table.to_numpy()) >= LEAST_SHARE).T
    drives &= table["changed"].to_numpy() >= LEAST_CHANGED
    table.insert(0, "covariate", [columns[position].name for position in table.index])
    table["role"] = np.select([drives, predicts], [CHOICE, OUTLOOK], LITTLE)
    table = table.iloc[np.lexsort([-table["outlook"], -table["changed"], -table["loss"]])]
    table = table if histories.has_outlook else table.assign(outlook=np.nan)
    return table if histories.has_values else table.assign(loss=np.nan)


def _effect(histories: Histories, columns: Ints, donors: Ints) -> Floats:
    before, after = histories.choice, histories.shuffled(columns, donors)
    moves = after.values - before.values
    valued = np.isfinite(moves)
    common = np.sum(moves, axis=1, where=valued) / np.maximum(valued.sum(axis=1), 1)
    changed = (after.arm != before.arm) & ~before.tied
    outlook = np.abs(common).mean() * histories.has_outlook
    return np.array([changed.mean(), histories.regret_of(after.arm).mean(), outlook])


def _shares(effects: Floats) -> Floats:
    largest = effects.max(axis=0, initial=0)
    shares: Floats = effects / np.where(largest > 0, largest, 1)
    return shares
