"""The value of a regime that may give one arm to no more than a share of the patients.

As under `recommend(capacity=)`, the arm goes to those whom the regime expects to gain most over their best
other arm, and never to somebody for whom it prefers another. Patients who are tied draw lots.
"""

from functools import partial

import numpy as np
import pandas as pd

from sojourn.aliases import Floats, Ints, Label
from sojourn.errors import InputError, some
from sojourn.regimes.evaluation.decisions.first_decision import FirstDecision, Split
from sojourn.regimes.evaluation.decisions.ranks import among_top, percentiles
from sojourn.regimes.evaluation.estimates import Precision
from sojourn.regimes.evaluation.plans import Preferences

BUDGETS = np.arange(21) / 20
#: Shares that are this close differ only by rounding.
SHARE_TOLERANCE = 1e-9


def budget_curve(first: FirstDecision, arm: Label | None, column: int, level: float) -> pd.DataFrame:
    """Return `Evaluation.budget`."""
    if len(first.data.stages) > 1:
        raise InputError(
            f"A budget curve is for one decision, and these data have {len(first.data.stages)} stages. Read "
            "the stage at which the arm is scarce on its own."
        )
    if arm is None and len(first.arms) != 2:
        raise InputError(f"Name the scarce arm, among {some(first.arms, 12)}.")
    scarce = first.comparisons(None, None)[0][0] if arm is None else first.code("arm", arm)
    if np.isnan(first.splits[0].preferred().values).all():
        raise InputError("This regime gives no values, so it cannot tell who gains most from a scarce arm.")

    scale, index = first.scales[column], pd.Index(BUDGETS, name="budget")
    estimate = first.mean_as_preferred(partial(_scores, first, scarce, column))
    values, gains, treated = estimate.values.reshape(3, -1)
    errors, freedom = (each.reshape(3, -1) for each in estimate.precisions())
    table = Precision(errors[0], freedom[0]).table(values, index, scale, level)
    gain = Precision(errors[1], freedom[1]).table(gains, index, scale, level, signed=True)
    table.insert(0, "treated", treated)
    table[["gain", "gain_se", "gain_lower", "gain_upper"]] = gain.to_numpy()
    # Those who can have no other arm may need more than the budget.
    table.loc[treated > BUDGETS + SHARE_TOLERANCE] = np.nan
    table.attrs["arm"] = first.arms[scarce]
    return table


def _scores(first: FirstDecision, scarce: int, column: int, split: Split, preferences: Preferences) -> Floats:
    """Return three runs of columns by budget: the value, the gain over the least, and who is treated."""
    given, otherwise = _allocate(first, scarce, split, preferences)
    without = split.scores[np.arange(len(given)), otherwise, column]
    values = without[:, None] + given * (split.scores[:, scarce, column] - without)[:, None]
    return np.hstack([values, first.scales[column].sign * (values - values[:, :1]), given])


def _allocate(
    first: FirstDecision, scarce: int, split: Split, preferences: Preferences
) -> tuple[Floats, Ints]:
    """Return each patient's chance of the scarce arm under each budget, and their arm without it."""
    weights, wanting = first.sampling.weights, preferences.arm == scarce
    others = np.where(first.shown & ~np.isnan(preferences.merits), preferences.merits, -np.inf)
    others[:, scarce] = -np.inf
    without_choice = wanting & np.isinf(others).all(axis=1)
    choosing = wanting & ~without_choice
    gains = np.full(len(wanting), -np.inf)
    gains[choosing] = preferences.merits[choosing, scarce] - others[choosing].max(axis=1)
    priorities = np.where(choosing, percentiles(gains, weights, split.blocks), -np.inf)
    priorities[without_choice] = np.inf
    given = among_top(priorities, weights, BUDGETS) * wanting[:, None]
    given[without_choice] = 1
    return given, np.where(choosing, others.argmax(axis=1), preferences.arm)
