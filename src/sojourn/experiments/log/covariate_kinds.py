"""Whether each covariate holds numbers or categories: as declared, or else as its values so far show."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from sojourn.bandits.resumable import Resumable
from sojourn.data.covariates import RunningCovariate
from sojourn.errors import InputError, some, warn
from sojourn.experiments.log.registers import Blobs
from sojourn.experiments.settings import Settings
from sojourn.tables import numerals
from sojourn.tables.labels import spelling

REMEDY = "To settle whether it holds numbers or categories, use declare_covariate."
#: Writes a value for the log.
encoded = json.JSONEncoder(separators=(",", ":")).encode


def decoded(texts: Iterable[str | None]) -> list[Any]:
    """Read many of the log's values at once, leaving out the nulls."""
    values: list[Any] = json.loads(f"[{','.join(filter(None, texts))}]")
    return values


class CovariateKinds(Resumable):
    """What is known of an experiment's covariates.

    Parameters
    ----------
    settings : Settings
    declarations : list of dict
        Whether a covariate is numeric, by its name. The last one holds.
    """

    def __init__(self, settings: Settings, declarations: Iterable[Mapping[str, bool]]) -> None:
        self._names, self._n_seen = settings.covariates, 0
        #: Each person's covariates as `as_declared` gave them, and a comma.
        self._logged = Blobs()
        self._amended = {name: numeric for each in declarations for name, numeric in each.items()}
        self.declared = dict.fromkeys(settings.categorical, False) | self._amended
        self._known = [RunningCovariate(name, self.declared.get(name)) for name in self._names]

    def saved(self) -> dict[str, Any]:
        """Return the attributes to save, with every value seen."""
        self.known()
        return super().saved() | {"_n_seen": len(self._logged)}

    def observe(self, rows: Sequence[str | None]) -> None:
        """Keep the next people's covariates, as `as_declared` gave them."""
        if self._names:
            self._logged.extend([f"{row},".encode() for row in rows])

    def values(self, start: int, stop: int) -> list[list[float | str | None]]:
        """Return the covariates of consecutive people."""
        return decoded([bytes(self._logged.joined(start, stop)[:-1]).decode()]) if self._names else []

    def known(self) -> list[RunningCovariate]:
        """Return each covariate as the values so far leave it."""
        if self._n_seen < len(self._logged) and not all(covariate.numeric for covariate in self._known):
            rows, self._n_seen = self.values(self._n_seen, len(self._logged)), len(self._logged)
            for place, values in enumerate(zip(*rows, strict=True)):
                self._known[place] = reduce(RunningCovariate.after, dict.fromkeys(values), self._known[place])
        return list(self._known)

    def as_declared(self, rows: Sequence[str | None]) -> Sequence[str | None]:
        """Return people's covariates with each value in the kind that has since been declared for it."""
        if not self._amended:
            return rows
        kinds = [self._amended.get(name) for name in self._names]
        return [encoded(list(map(_converted, row, kinds))) for row in decoded(rows)]

    def due(self, arriving: Sequence[str | None], categorical: Sequence[str]) -> dict[str, bool]:
        """Return the declarations to make before these people enter, or refuse values of doubtful kind.

        `categorical` names the covariates whose column has a categorical type.
        """
        due = {name: False for name in categorical if name not in self.declared}
        known = self.known()
        if all(covariate.numeric or covariate.name in self.declared for covariate in known):
            return due
        for covariate, values in zip(known, zip(*decoded(arriving), strict=True), strict=True):
            is_settled = covariate.numeric or covariate.name in self.declared or covariate.name in due
            if not is_settled and _words_stood_for_numbers(covariate, set(values)):
                due[covariate.name] = True
        return due


def _words_stood_for_numbers(covariate: RunningCovariate, values: set[float | str | None]) -> bool:
    """Say whether new values show a covariate to be numeric after all. Refuse them if it may be either."""
    has_numbers = any(isinstance(value, float) for value in values)
    new_texts = {value for value in values if isinstance(value, str)}
    if not has_numbers and not any(map(numerals.is_number, new_texts)):
        return False
    earlier = set(covariate.levels.values())
    texts = earlier | new_texts
    absences = set(filter(numerals.is_missing, texts))
    numerals_as_text = set(filter(numerals.is_number, texts))
    words = texts - absences - numerals_as_text
    # "pending" may stand in for a number, but "<5" or "3a" says something that would be lost.
    is_spoilt = has_numbers and any(character.isdigit() for word in words for character in word)
    is_outnumbered = len(numerals_as_text) > len(words) > 0 and not numerals_as_text <= earlier
    if is_spoilt or is_outnumbered:
        listed = some(map(repr, sorted(words)))
        raise InputError(f"The covariate {covariate.name!r} has both numbers and {listed}. {REMEDY}")
    if has_numbers and words:
        warn(
            f"The covariate {covariate.name!r} holds numbers, so {words.pop()!r} counts as missing. {REMEDY}"
        )
    # Schema 0001 made a category of numbers that came after a word for a missing value.
    return bool(texts) if has_numbers else bool(numerals_as_text and absences and not words)


def _converted(value: float | str | None, numeric: bool | None) -> float | str | None:
    if value is None or numeric is None or numeric == isinstance(value, float):
        return value
    if isinstance(value, float):
        return spelling(value)
    number = numerals.read_number(value, ".")
    return number if abs(number) < float("inf") and "," not in value else None
