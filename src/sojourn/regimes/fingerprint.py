"""Recognising the patients that a regime was fitted to, without keeping their data."""

import numpy as np
import pandas as pd

from sojourn.aliases import Ints
from sojourn.data.trajectories import Trajectories


def fingerprint(data: Trajectories) -> Ints:
    """Return a sorted 32-bit hash of each patient's covariates, arms and outcomes; ids play no part."""
    hashes = np.zeros(len(data), np.uint64)
    for stage in data.stages:
        outcome = stage.length if stage.reward is None else stage.reward
        # Single precision survives a trip through a text file.
        record = np.column_stack([stage.covariates, stage.arm, outcome, stage.ending]).astype(np.float32)
        mixed = hashes[stage.patients]
        for column in np.nan_to_num(record, nan=np.inf).T:
            mixed = pd.util.hash_array(mixed ^ (column + 0).view(np.uint32))
        hashes[stage.patients] = mixed
    return np.sort(hashes.astype(np.uint32))
