"""The rows of several stages as one data set, so that the stages can share what they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.regimes.models.default.basis import N_SHAPES, LogRisk, Shapes
from sojourn.regimes.models.values.factors import IS_MISSING, trust
from sojourn.regimes.stage.screening import N_RECENT, columns_of
from sojourn.survival.outcome_curves import OutcomeCurves

#: How much likelier a stated modifier is to change the arms' effects.
MODIFIER_ODDS = 5.0


@dataclass(frozen=True)
class StageRows:
    """One stage's rows. The first `n_current` features are its own; the rest come from earlier stages.

    The features named in `modifiers` are believed to change the arms' effects.
    """

    features: Features
    n_current: int
    arm: Ints
    arms: tuple[Label, ...]
    outcomes: OutcomeCurves
    modifiers: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: Ints) -> "StageRows":
        return replace(self, features=self.features[rows], arm=self.arm[rows], outcomes=self.outcomes[rows])


class Stack:
    """Blocks in a row. Covariates of one name and kind are one column, missing where a stage lacks it.

    Attributes
    ----------
    shapes : Shapes
    basis : ndarray of shape (n_basis, n_rows)
    rows : list of slice
        Each block's rows.
    cells : list of slice
        Each block's cells; a cell is one arm of one stage.
    cell : ndarray of shape (n_rows,)
    place : ndarray of shape (n_terms, n_blocks)
        The column of each block's features that a term reads, or -1.
    current : ndarray of shape (n_terms,)
        Whether a term is some stage's own.
    contrast_odds : ndarray of shape (n_terms,)
        Multiplies the prior odds that a term changes the arms' effects.
    """

    def __init__(self, blocks: list[StageRows]) -> None:
        self.blocks = blocks
        self.rows = _runs([len(block) for block in blocks])
        self.cells = _runs([len(block.arms) for block in blocks])
        self.cell = np.concatenate(
            [block.arm + cells.start for block, cells in zip(blocks, self.cells, strict=True)]
        )
        columns = tuple(dict.fromkeys(column for block in blocks for column in block.features.columns))
        position = {column: index for index, column in enumerate(columns)}
        values = np.full((len(self.cell), len(columns)), np.nan)
        place, has_gaps = np.full((len(columns), len(blocks)), -1), np.zeros(len(columns), bool)
        current: Bools = np.zeros(len(columns), bool)
        for index, (block, rows) in enumerate(zip(blocks, self.rows, strict=True)):
            own = np.array([position[column] for column in block.features.columns], np.int64)
            values[rows, own], place[own, index] = block.features.values, np.arange(len(own))
            has_gaps[own] |= np.isnan(block.features.values).any(axis=0)
            current[own[: block.n_current]] = True
        joined = Features(values, columns)
        shapes = Shapes.fit(joined)
        self.shapes = shapes[
            np.flatnonzero((shapes.terms.level != LinearTerms.MISSING) | has_gaps[shapes.terms.column])
        ]
        self.basis = self.shapes(joined)
        self.place, self.current = place[self.shapes.terms.column], current[self.shapes.terms.column]
        terms = self.shapes.terms
        named = np.isin(terms.column, columns_of(blocks[0].modifiers, columns))
        is_missing, wary = (
            terms.level == LinearTerms.MISSING,
            trust(_n_unusual(terms(joined, missing=np.nan))),
        )
        self.contrast_odds = wary * np.select([is_missing, named], [IS_MISSING, MODIFIER_ODDS], 1)

    def log_risk(self, block: int, factors: Ints, coefficients: Floats) -> LogRisk:
        """Return a log risk that reads one block's own features; terms that it lacks count for 0."""
        term, shape = np.divmod(factors - 1, N_SHAPES)
        usable = np.asarray(np.append(self.place[:, block] >= 0, True)[term].all(axis=0))
        varies = (factors > 0) & usable
        kept = np.unique(term[varies])
        shapes = self.shapes[kept]
        shapes = replace(shapes, terms=replace(shapes.terms, column=self.place[kept, block]))
        factors = np.where(varies, 1 + np.searchsorted(kept, term) * N_SHAPES + shape, 0)
        return LogRisk(shapes, factors, coefficients * usable[:, None])


def by_lag(features: Features, labels: Sequence[Label], position: int) -> Features:
    """In a long study, name the recent stages' columns by their lag, so that the stages share them."""
    if len(labels) <= N_RECENT + 2:
        return features
    columns = list(features.columns)
    for earlier in range(max(position - N_RECENT, 1), position):
        ending = f"stage {labels[earlier]}"
        for place, column in enumerate(features.columns):
            if column.name.endswith(ending):
                name = f"{column.name.removesuffix(ending)}stage {position - earlier} before"
                columns[place] = replace(column, name=name)
    return Features(features.values, tuple(columns))


def _n_unusual(values: Floats) -> Floats:
    """Count, in each column, the known values that differ from the median."""
    ordered, n_known = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    return np.asarray(n_known - (values == ordered[n_known // 2, np.arange(len(n_known))]).sum(axis=0))


def _runs(sizes: list[int]) -> list[slice]:
    return [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]
