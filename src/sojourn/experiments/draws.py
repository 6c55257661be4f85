"""The uniform draw behind each assignment: a function of the seed and the order of entry alone."""

import numpy as np

from sojourn.aliases import Floats

_BLOCK = 1024


class Draws:
    """Philox's counter-based stream, read at any place. numpy keeps its raw output across releases."""

    def __init__(self, seed: int) -> None:
        self._key = np.random.SeedSequence(seed).generate_state(2, np.uint64)
        self._first = -_BLOCK
        self._block: list[float] = []

    def many(self, first: int, count: int) -> Floats:
        """Return the draws of consecutive entrants, counted from 0."""
        counter, skipped = divmod(first, 4)  # each value of the counter gives four words
        words = np.asarray(np.random.Philox(key=self._key, counter=counter).random_raw(skipped + count))
        return (words[skipped:] >> np.uint64(11)) * 2.0**-53

    def one(self, entrant: int) -> float:
        """Return one entrant's draw."""
        if not 0 <= entrant - self._first < _BLOCK:
            self._first, self._block = entrant, self.many(entrant, _BLOCK).tolist()
        return self._block[entrant - self._first]
