"""Recognising the patients that a regime was fitted to, without keeping their data."""

import numpy as np
import pandas as pd
from scipy.special import chdtr, rel_entr

from sojourn.aliases import Ints
from sojourn.data.trajectories import Trajectories

#: Two samples that are this unlikely to be so alike by chance share patients.
CHANCE = 1e-5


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


def share_patients(one: Ints, other: Ints) -> bool:
    """Return whether two fingerprints are more alike than two samples of one population would be.

    Where records are discrete, different patients match by chance. But then each copy of a record is as
    likely to lie in one sample as any other copy is, whereas a patient who is in both always puts one copy in
    each.
    """
    if np.array_equal(one, other):
        return True
    _, record, copies = np.unique(np.concatenate([one, other]), return_inverse=True, return_counts=True)
    in_one, share = np.bincount(record[: len(one)], minlength=len(copies)), len(one) / len(record)
    in_one, copies = in_one[copies > 1], copies[copies > 1]
    if not len(copies):
        return False
    # Rare records: too many are in both samples (Hoeffding's bound on the chance of that).
    split = np.mean((in_one > 0) & (in_one < copies))
    expected = np.mean(1 - share**copies - (1 - share) ** copies)
    surprise = len(copies) * (rel_entr(split, expected) + rel_entr(1 - split, 1 - expected))
    if split > expected and surprise > -np.log(CHANCE):
        return True
    # Common records: their counts agree too well. The twelfth allows for counts being whole.
    variance = copies * share * (1 - share)
    misfit = (((in_one - copies * share) ** 2 + 1 / 12) / variance)[variance >= 1]
    return len(misfit) > 1 and bool(chdtr(len(misfit) - 1, misfit.sum()) < CHANCE)
