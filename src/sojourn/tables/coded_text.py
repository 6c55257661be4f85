"""A column of text, held as a code for each row and each distinct text once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Ints

#: So many rows usually show all the values of a column that has few.
_FIRST_LOOK = 1000


@dataclass(frozen=True, eq=False)
class CodedText:
    """Stands in for an array of strings, whose every use would hash or copy each row's.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
    texts : ndarray of str
        All different.
    is_ordered : bool
        Whether the texts are just those that occur, in order of first appearance.
    """

    codes: NDArray[Any]
    texts: NDArray[Any]
    is_ordered: bool = False
    dtype: ClassVar[np.dtype[Any]] = np.dtype(object)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        codes = self.codes[rows]
        return CodedText(codes, self.texts) if codes.ndim else self.texts[codes]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.texts[self.codes], dtype)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def tolist(self) -> list[str]:
        """Return each row's text."""
        return list(self.texts[self.codes].tolist())


def factorize(cells: Any) -> tuple[Ints, NDArray[Any]]:
    """Return what `pandas.factorize` does, without hashing each row where the values are few."""
    if isinstance(cells, CodedText):
        if cells.is_ordered:
            return cells.codes.astype(np.int64), cells.texts
        codes, used = factorize(cells.codes)
        return codes, cells.texts[used]
    if cells.dtype.kind in "iu" and cells.itemsize == 1 and len(cells) > _FIRST_LOOK:
        seen = pd.unique(cells[:_FIRST_LOOK])
        code_of = np.full(256, -1)
        code_of[seen] = np.arange(len(seen))
        if (codes := code_of.take(cells, mode="wrap")).min() >= 0:
            return codes, seen
    return pd.factorize(cells)
