"""Type names that every layer shares."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Better: TypeAlias = Literal["longer", "shorter"]
Label: TypeAlias = str | int | float | bool
#: A pandas or polars frame, or the path of a file.
Table: TypeAlias = Any
#: Called with the amount of work done and the total.
Progress: TypeAlias = Callable[[int, int], None]
