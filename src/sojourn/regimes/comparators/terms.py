"""Terms of unpenalised linear models: which columns they read, which can be told apart, and their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.schema import at_stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, some

#: Names of covariates for all stages, or a list of them for each stage; None stands for the whole history.
Named: TypeAlias = Sequence[str] | Sequence[Sequence[str]] | None
#: A column counts as a combination of earlier ones if they leave less than this share of its square.
LEAST_NEW_SHARE = 1e-10


def independent_columns(gram: Floats) -> Bools:
    """Mark the columns that are no combination of earlier ones, given their cross-products."""
    left, kept = gram.copy(), np.zeros(len(gram), bool)
    for column in range(len(gram)):
        if left[column, column] > LEAST_NEW_SHARE * gram[column, column]:
            kept[column], rest = True, slice(column + 1, None)
            left[rest, rest] -= np.outer(left[rest, column], left[column, rest] / left[column, column])
    return kept


@dataclass(frozen=True)
class Terms:
    """An intercept, then standardised terms of which none is a combination of the others.

    Attributes
    ----------
    linear : LinearTerms
    names : tuple of str
        With the intercept's.
    """

    linear: LinearTerms
    names: tuple[str, ...]

    @classmethod
    def fit(cls, features: Features, columns: Ints | None = None) -> Self:
        """Choose the terms of the given columns, by default of all, from training rows."""
        every = LinearTerms.fit(features)
        wanted = np.arange(len(every.column))
        if columns is not None:
            wanted = wanted[np.isin(every.column, columns)]
        # A category's commonest level comes last, so that it is the one left out as the reference.
        wanted = wanted[np.lexsort((-wanted, every.column[wanted]))]
        x = _some_terms(every, wanted)(features)
        linear = _some_terms(every, wanted[independent_columns(x.T @ x)])
        names = ["intercept"]
        for column, level in zip(linear.column, linear.level, strict=True):
            covariate = features.columns[column]
            if level >= 0 and covariate.levels:
                names.append(f"{covariate.name} = {covariate.levels[level]}")
            else:
                names.append(covariate.name + " is missing" * int(level == LinearTerms.MISSING))
        return cls(linear, tuple(names))

    def __len__(self) -> int:
        return len(self.names)

    def __call__(self, features: Features) -> Floats:
        """Return the matrix of shape (n_rows, n_terms)."""
        return np.column_stack([np.ones(len(features)), self.linear(features)])

    @property
    def to_units(self) -> Floats:
        """The matrix that turns coefficients of these terms into those in the covariates' own units."""
        matrix = np.diag(np.append(1, 1 / self.linear.scale))
        matrix[0, 1:] = -self.linear.centre / self.linear.scale
        return matrix


def _some_terms(terms: LinearTerms, kept: Ints) -> LinearTerms:
    return LinearTerms(terms.column[kept], terms.level[kept], terms.centre[kept], terms.scale[kept])


def named_columns(setting: str, named: Named, data: Trajectories, history: History) -> list[Ints | None]:
    """Return, for each stage, the positions among its features of the covariates that a setting names.

    A name stands for its latest value. A single list serves every stage as far as its covariates are known.
    """
    require_choice("history", history, ("full", "current"))
    n_stages = len(data.stages)
    if named is None:
        return [None] * n_stages
    shared = all(isinstance(name, str) for name in named)
    lists = [named] * n_stages if shared else named
    if len(lists) != n_stages:
        raise InputError(f"{setting} has lists for {len(lists)} stages, but the data have {n_stages}.")
    nobody = data.take(slice(0))
    known = [_positions(nobody, stage, history) for stage in range(n_stages)]
    columns: list[Ints | None] = []
    for given, positions, stage in zip(lists, known, data.schema.stages, strict=True):
        names = [given] if isinstance(given, str) else [str(name) for name in given]
        allowed = dict.fromkeys(name for each in (known if shared else [positions]) for name in each)
        if unknown := [name for name in names if name not in allowed]:
            where = "any stage" if shared else f"stage {stage.label}"
            raise InputError(
                f"{setting} names {some(unknown)}, not known at {where}. Choose among: {some(allowed, 20)}."
            )
        columns.append(np.array([positions[name] for name in names if name in positions], np.int64))
    return columns


def _positions(data: Trajectories, stage: int, history: History) -> dict[str, int]:
    """Map each name by which a stage's feature may be called to its position."""
    own = {column.name: index for index, column in enumerate(data.features(stage, history).columns)}
    aliases: dict[str, int] = {}
    layout = data.schema.layout
    for earlier, schema in enumerate(data.schema.stages[:stage]):
        derived = {column.name: f"{column.name} at stage {schema.label}" for column in schema.covariates}
        derived[str(at_stage(layout.arm, earlier))] = f"arm at stage {schema.label}"
        length = "time elapsed" if stage == 1 else f"length of stage {schema.label}"
        derived[str(at_stage(layout.time, earlier))] = length
        aliases |= {name: own[feature] for name, feature in derived.items() if feature in own}
    return aliases | own
