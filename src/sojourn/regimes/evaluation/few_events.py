"""Widening a contrast where one of its two regimes has few events, or few patients without one.

Such a regime's scores hardly vary, so its standard error says little, and its own limits reach much further
on one side. As in Newcombe's interval for a difference of shares, that reach is added in squares.
"""

import numpy as np
import pandas as pd

from sojourn.survival.kaplan_meier import normal_quantile

#: Limits up to this many times as far as a normal interval's are ordinary, and add nothing.
ORDINARY = 1.25


def allow_for_few_events(
    contrasts: pd.DataFrame, own: "pd.Series[float] | pd.DataFrame", others: pd.DataFrame, ceiling: float
) -> pd.DataFrame:
    """Return the table of one regime minus others, given their own rows with their scores' plain errors."""
    ordinary = ORDINARY * normal_quantile(contrasts.attrs["level"])
    # Regimes that nearly always agree share their doubt, which then drops out of their difference.
    unshared = np.minimum(contrasts["se"] ** 2 / (own["se"] ** 2 + others["se"] ** 2 + 1e-300), 1)
    for side, opposite, sign in (("lower", "upper", -1), ("upper", "lower", 1)):
        beyond = sum(
            np.maximum((row[limit] - row["estimate"]) ** 2 - (ordinary * row["se"]) ** 2, 0)
            for row, limit in ((own, side), (others, opposite))
        )
        reach = np.sqrt((contrasts[side] - contrasts["estimate"]) ** 2 + unshared * beyond)
        contrasts[side] = (contrasts["estimate"] + sign * reach).clip(-ceiling, ceiling)
    return contrasts
