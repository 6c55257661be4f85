"""Whether each covariate holds numbers or categories: as declared, or else as its values so far show."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from sojourn.data.covariates import RunningCovariate
from sojourn.experiments.settings import Settings
from sojourn.tables import numerals
from sojourn.tables.labels import spelling

#: Writes a value for the log.
encoded = json.JSONEncoder(separators=(",", ":")).encode


def decoded(texts: Iterable[str | None]) -> list[Any]:
    """Read many of the log's values at once, leaving out the nulls."""
    values: list[Any] = json.loads(f"[{','.join(filter(None, texts))}]")
    return values


class CovariateKinds:
    """What is known of an experiment's covariates.

    Parameters
    ----------
    settings : Settings
    declarations : list of dict
        Whether a covariate is numeric, by its name. The last one holds.
    logged : list
        Each person's covariates as `as_declared` gave them. Its owner goes on adding to it.
    """

    def __init__(
        self, settings: Settings, declarations: Iterable[Mapping[str, bool]], logged: Sequence[str | None]
    ) -> None:
        self._names, self._logged, self._n_seen = settings.covariates, logged, 0
        self._amended = {name: numeric for each in declarations for name, numeric in each.items()}
        self.declared = dict.fromkeys(settings.categorical, False) | self._amended
        self._known = [RunningCovariate(name, self.declared.get(name)) for name in self._names]

    def known(self) -> list[RunningCovariate]:
        """Return each covariate as the values so far leave it."""
        if not all(covariate.numeric for covariate in self._known):
            self._known = self.after(self._known, self._logged[self._n_seen :])
            self._n_seen = len(self._logged)
        return list(self._known)

    @staticmethod
    def after(known: list[RunningCovariate], rows: Iterable[str | None]) -> list[RunningCovariate]:
        """Return covariates as further people's values leave them."""
        if not (values := decoded(rows)):
            return known
        columns = zip(known, zip(*values, strict=True), strict=True)
        return [reduce(RunningCovariate.after, dict.fromkeys(column), each) for each, column in columns]

    def as_declared(self, rows: Sequence[str | None]) -> Sequence[str | None]:
        """Return people's covariates with each value in the kind that has since been declared for it."""
        if not self._amended:
            return rows
        kinds = [self._amended.get(name) for name in self._names]
        return [encoded(list(map(_converted, row, kinds))) for row in decoded(rows)]

    def due(self, arriving: Sequence[str | None]) -> dict[str, bool]:
        """Return the declarations to make before these people enter, since words have stood for numbers."""
        known = self.known()
        if all(covariate.numeric for covariate in known):
            return {}
        rows, due = decoded(arriving), {}
        for place, covariate in enumerate(known):
            if covariate.numeric is None:
                kinds = {type(row[place]) for row in rows}
                if float in kinds and (str in kinds or covariate.levels):
                    due[covariate.name] = True
            elif not covariate.numeric and covariate.name not in self.declared and _only_numbers(covariate):
                due[covariate.name] = True
        return due


def _converted(value: float | str | None, numeric: bool | None) -> float | str | None:
    if value is None or numeric is None or numeric == isinstance(value, float):
        return value
    if isinstance(value, float):
        return spelling(value)
    number = numerals.read_number(value, ".")
    return number if abs(number) < float("inf") and "," not in value else None


def _only_numbers(covariate: RunningCovariate) -> bool:
    """Say whether a category is only what schema 0001 made of numbers that came after a word for missing."""
    levels = covariate.levels.values()
    return (
        all(numerals.is_number(level) or numerals.is_missing(level) for level in levels)
        and any(map(numerals.is_missing, levels))
        and any(map(numerals.is_number, levels))
    )
