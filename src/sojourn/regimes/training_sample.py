"""Recognising the patients that a regime was fitted to, with nothing stored for any one of them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import scipy

from sojourn.aliases import Ints
from sojourn.data.trajectories import Trajectories

#: Two samples that are this unlikely to be so alike by chance share patients.
CHANCE = 1e-5
#: Patients are counted in so few buckets that a count cannot confirm a guess at anybody's record.
PATIENTS_PER_BUCKET, LEAST_BUCKETS, MOST_BUCKETS = 5, 8, 512


@dataclass
class TrainingSample:
    """Enough of the training patients to tell when they are offered again as new ones.

    Attributes
    ----------
    counts : ndarray of shape (n_buckets,)
        How many patients' records hash to each bucket. Only this is ever saved or pickled.
    """

    counts: Ints
    #: A hash of each record, which finds a small overlap too. It lasts only as long as the fitting process.
    _hashes: Ints | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, data: Trajectories) -> Self:
        """Summarise the patients."""
        hashes = _hash_records(data)
        sample = cls(count_by_bucket(hashes))
        sample._hashes = hashes
        return sample

    def __getstate__(self) -> dict[str, Ints]:
        return {"counts": self.counts}

    def overlaps(self, data: Trajectories) -> bool:
        """Return whether these patients are more like the sample than others of its population would be."""
        hashes = _hash_records(data)
        if self._hashes is None:
            counts = count_by_bucket(hashes, len(self.counts))
            return _too_alike(self.counts, counts) or _rise_together(self.counts, counts, hashes)
        records, record = np.unique(np.concatenate([self._hashes, hashes]), return_inverse=True)
        own, other = (
            np.bincount(part, minlength=len(records)) for part in np.split(record, [len(self._hashes)])
        )
        return _too_alike(own, other)


def count_by_bucket(hashes: Ints, n_buckets: int | None = None) -> Ints:
    """Count the hashes by their remainders."""
    n_buckets = n_buckets or int(np.clip(len(hashes) // PATIENTS_PER_BUCKET, LEAST_BUCKETS, MOST_BUCKETS))
    return np.bincount(hashes % n_buckets, minlength=n_buckets)


def _hash_records(data: Trajectories) -> Ints:
    """Return a 32-bit hash of each patient's covariates, arms and outcomes; ids play no part."""
    hashes = np.zeros(len(data), np.uint64)
    for stage in data.stages:
        outcome = stage.length if stage.reward is None else stage.reward
        # Single precision survives a trip through a text file.
        record = np.column_stack([stage.covariates, stage.arm, outcome, stage.ending]).astype(np.float32)
        mixed = hashes[stage.patients]
        for column in np.nan_to_num(record, nan=np.inf).T:
            mixed = pd.util.hash_array(mixed ^ (column + 0).view(np.uint32))
        hashes[stage.patients] = mixed
    return hashes.astype(np.uint32)


def _too_alike(one: Ints, other: Ints) -> bool:
    """Return whether two samples' counts of each record are more alike than chance allows.

    Where records are discrete, different patients match by chance. But then each copy of a record is as
    likely to lie in one sample as any other copy is, whereas a patient who is in both always puts one copy in
    each.
    """
    if np.array_equal(one, other):
        return True
    copies, share = one + other, one.sum() / (one.sum() + other.sum())
    in_one, copies = one[copies > 1], copies[copies > 1]
    if not len(copies):
        return False
    # Rare records: too many are in both samples (Hoeffding's bound on the chance of that).
    split = np.mean((in_one > 0) & (in_one < copies))
    expected = np.mean(1 - share**copies - (1 - share) ** copies)
    surprise = len(copies) * (
        scipy.special.rel_entr(split, expected) + scipy.special.rel_entr(1 - split, 1 - expected)
    )
    if split > expected and surprise > -np.log(CHANCE):
        return True
    # Common records: their counts agree too well. The twelfth allows for counts being whole.
    variance = copies * share * (1 - share)
    misfit = (((in_one - copies * share) ** 2 + 1 / 12) / variance)[variance >= 1]
    return len(misfit) > 1 and bool(scipy.special.chdtr(len(misfit) - 1, misfit.sum()) < CHANCE)


def _rise_together(one: Ints, other: Ints, other_hashes: Ints) -> bool:
    """Return whether two samples' counts by bucket are more correlated than chance matches can explain.

    Samples of sizes n and m with k records in common have the correlation k / √(n m). How often records match
    by chance shows in the pairs that match within the second sample.
    """
    n, m = int(one.sum()), int(other.sum())
    if m < 2 or not (one.std() and other.std()):
        return False
    copies = np.unique(other_hashes, return_counts=True)[1]
    pairs = copies @ (copies - 1) / 2
    match_rate = (pairs + 3 * np.sqrt(pairs) + 5) / (m * (m - 1) / 2)  # a generous limit for a Poisson count
    found, by_chance = np.clip([np.corrcoef(one, other)[0, 1], match_rate * np.sqrt(n * m)], 0, 1 - 1e-9)
    fishers_z = (np.arctanh(found) - np.arctanh(by_chance)) * np.sqrt(len(one) - 3)
    return bool(scipy.special.ndtr(-fishers_z) < CHANCE)
