"""The regimes that a trial embeds, side by side: intervals that hold together, and one test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.regimes.evaluation.decisions.joint import covariance, equality, level_of_each
from sojourn.regimes.evaluation.estimates import Estimate, Precision, difference
from sojourn.regimes.evaluation.few_events import allow_for_few_events
from sojourn.regimes.evaluation.verdict import NO_EVIDENCE, p_in_words
from sojourn.regimes.value.measures import Measure


@dataclass(frozen=True, repr=False)
class JointComparison:
    """Several regimes' values, with allowance for their number.

    Attributes
    ----------
    table : pandas.DataFrame
        By `regime`: `estimate`, `se`, and limits `lower` and `upper` that hold for all rows at once.
    differences : pandas.DataFrame
        The same for each `regime` `minus` each later one, with limits that hold for all pairs at once.
    statistic : float
        Wald's chi-squared statistic, for the hypothesis that all the regimes have one value.
    freedom : int
        The number of free differences. Regimes whose values follow from the others' add none.
    p_value : float
    """

    table: pd.DataFrame
    differences: pd.DataFrame
    statistic: float
    freedom: int
    p_value: float

    @property
    def verdict(self) -> str:
        """Whether the regimes differ, in plain words."""
        claim = f"{len(self.table)} regimes differ in {self.table.attrs['measure']}"
        opening = "The" if self.p_value < 1 - self.table.attrs["level"] else f"{NO_EVIDENCE} that the"
        return f"{opening} {claim} ({p_in_words(self.p_value)})."

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.table.to_string(float_format='{:.4g}'.format)}"


def compare_together(
    estimates: Mapping[str, Estimate], precision: Precision, column: int, scale: Measure, level: float
) -> JointComparison:
    """Return `Evaluation.embedded_of`, given the precision of each regime's own value."""
    names, each = np.array(list(estimates), object), list(estimates.values())
    values = np.array([estimate.values[column] for estimate in each])
    parts = Estimate.side_by_side(each, column)
    variance, identity = covariance(parts), np.eye(len(each))
    index = pd.Index(list(estimates), name="regime")
    table = precision.table(values, index, scale, level_of_each(variance, identity, level))

    one, other = np.triu_indices(len(each), 1)
    pairs = [difference(each[i], each[j], column) for i, j in zip(one, other, strict=True)]
    gaps, *of_gaps = np.array(pairs).T
    index = pd.MultiIndex.from_arrays([names[one], names[other]], names=["regime", "minus"])
    for_pairs = level_of_each(variance, identity[:, one] - identity[:, other], level)
    differences = Precision(*of_gaps).table(gaps, index, scale, for_pairs, signed=True).reset_index()
    own = precision.table(values, table.index, scale, for_pairs).assign(se=Precision.of_parts(parts).errors)
    minuends, subtrahends = (own.iloc[rows].reset_index(drop=True) for rows in (one, other))
    differences = allow_for_few_events(differences, minuends, subtrahends, scale.ceiling)
    for frame in (table, differences):
        frame.attrs["level"] = level
    return JointComparison(table, differences, *equality(values, parts))
