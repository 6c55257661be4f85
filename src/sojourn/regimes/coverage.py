"""What a stage's training data cover, and the caution for a patient who lies outside it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Bools, Floats
from sojourn.data.features import Features
from sojourn.data.questions import MISSING
from sojourn.data.stages import StageSchema
from sojourn.data.trajectories import History, Trajectories
from sojourn.regimes.stage.positivity import Positivity
from sojourn.regimes.stage.risk_set import in_time
from sojourn.regimes.stage.screening import Screened, screen
from sojourn.regimes.stage.summaries import without_summaries

#: A level, or being missing, is unfamiliar if fewer training patients than this had it.
LEAST_SEEN = 5
#: Some new patients always pass the old extremes, so a range is widened by this share of its outer twentieth.
SLACK = 0.25


@dataclass(frozen=True)
class Coverage:
    """The patients from whom one stage was learned.

    Attributes
    ----------
    history : {"full", "current"}
    horizon : float or None
    positivity : Positivity
    ranges : ndarray of shape (4, n_columns)
        The least and the greatest of each number, rounded outward, and then the same with their slack.
        NaN for a column that was screened out.
    unfamiliar : tuple of tuple of int
        For each column, the codes that hardly occurred, among them `MISSING`.
    offered_together : ndarray of shape (n_arms, n_arms)
        Whether somebody could have had either of two arms.
    """

    history: History
    horizon: float | None
    positivity: Positivity
    ranges: Floats
    unfamiliar: tuple[tuple[int, ...], ...]
    offered_together: Bools

    @classmethod
    def fit(cls, data: Trajectories, position: int, horizon: float | None, history: History) -> Self:
        """Describe those who entered a stage, counted from 0, before the horizon."""
        screened = screen(data, position, horizon or np.inf, history)
        return cls.of(screened, Positivity.fit(screened.entrants), horizon, history)

    @classmethod
    def of(cls, screened: Screened, positivity: Positivity, horizon: float | None, history: History) -> Self:
        """Describe them by the columns that are read, in which the gaps have been found."""
        entrants, read, n_columns = screened.entrants, screened.columns, screened.n_columns
        features = without_summaries(entrants.timely().features)
        ranges = np.full((4, n_columns), np.nan)
        unfamiliar: list[tuple[int, ...]] = [()] * n_columns
        places = range(n_columns) if read is None else read
        for column, values, n_levels in zip(places, features.values.T, features.n_levels, strict=True):
            seen = np.sort(values[~np.isnan(values)])
            counts = np.bincount(seen.astype(np.int64), minlength=n_levels) if n_levels else np.empty(0)
            rare = np.flatnonzero(counts < LEAST_SEEN).tolist()
            unfamiliar[column] = (*[MISSING] * (len(values) - len(seen) < LEAST_SEEN), *rare)
            if len(seen) and not n_levels:
                ends = _rounded_outward(seen[0], seen[-1])
                inner = _rounded_outward(*seen[[len(seen) // 20, -1 - len(seen) // 20]])
                ranges[:, column] = np.append(ends, ends + SLACK * (ends - inner))
        open_arms = entrants.stage.open_arms.astype(np.float32)
        together = open_arms.T @ open_arms > 0
        return cls(history, horizon, positivity.among(read), ranges, tuple(unfamiliar), together)

    def allowed(self, data: Trajectories, position: int) -> Bools:
        """Mark the open arms that may be recommended: the supported ones, or all if none is."""
        open_arms = data.stages[position].open_arms
        if not self.positivity.gaps:
            return open_arms
        return self.positivity.allowed(data.features(position, self.history), open_arms)

    def cautions(self, data: Trajectories, position: int) -> NDArray[Any]:
        """Return sentences for each entrant who lies outside what the data cover, and "" for the others."""
        stage, schema, features = (
            data.stages[position],
            data.schema.stages[position],
            data.features(position, self.history),
        )
        cautions = np.full(len(stage), "", object)
        for gap in self.positivity.gaps:
            words = gap.words(schema, features.columns)
            cautions[gap.covers(features) & stage.open_arms[:, gap.arm]] += f"{words[0].upper()}{words[1:]}. "
        if not self.offered_together.all():
            known = stage.open_arms & self.offered_together.diagonal()
            cautions[(known @ ~self.offered_together & known).any(axis=1)] += (
                "Nobody learned from had a choice between some of these open arms; check open_arms. "
            )
        self._add_unfamiliar(cautions, features)
        # Too late to matter, a decision cannot be wrong.
        cautions[~in_time(stage, self.horizon or np.inf)] = ""
        flagged = np.flatnonzero(cautions)
        cautions[flagged] = [text.rstrip() for text in cautions[flagged]]
        return cautions

    def _add_unfamiliar(self, cautions: NDArray[Any], features: Features) -> None:
        values, (least, greatest, lowest, highest) = features.values, self.ranges
        rounding = 1e-6 * (greatest - least) + 1e-9 * np.abs(greatest)
        for row, column in zip(
            *np.nonzero((values < lowest - rounding) | (values > highest + rounding)), strict=True
        ):
            cautions[row] += (
                f"The value of {features.columns[column].name}, {values[row, column]:.10g}, is outside the "
                f"range learned from ({least[column]:.10g} to {greatest[column]:.10g}). "
            )
        is_missing = np.isnan(values)
        for column, codes in enumerate(self.unfamiliar):
            if codes and (len(codes) > (MISSING in codes) or is_missing[:, column].any()):
                covariate = features.columns[column]
                found = np.where(is_missing[:, column], MISSING, values[:, column] if covariate.levels else 0)
                for code in np.intersect1d(found, codes).astype(np.int64):
                    level = "missing" if code == MISSING else (covariate.levels or ())[code]
                    cautions[found == code] += (
                        f"Fewer than {LEAST_SEEN} of those learned from had {covariate.name} {level}. "
                    )

    def warnings(self, schema: StageSchema, features: Features) -> list[str]:
        """Return a sentence for each gap."""
        return [
            f"At stage {schema.label}, {gap.words(schema, features.columns)}, so it is not recommended"
            f"{' to them' * bool(gap.conditions)}."
            for gap in self.positivity.gaps
            if gap.n_patients and not gap.closed
        ]


def _rounded_outward(least: float, greatest: float) -> Floats:
    """Keep three digits of a range's width, so that its ends are seldom anybody's own values."""
    unit = 10 ** (np.floor(np.log10(greatest - least or abs(greatest) or 1)) - 2)
    return np.array([np.floor(least / unit + 1e-6) * unit, np.ceil(greatest / unit - 1e-6) * unit])
