"""The Kaplan-Meier curve of a regime, with weights for following it and for staying uncensored.

A patient counts from entering a stage to leaving it, so a later departure from the regime never acts on an
earlier time. After a competing event a patient stays at risk with the weight then reached, which
makes 1 minus the curve the cumulative incidence. The weights are treated as known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.stages import Ending
from sojourn.regimes.stage.censoring import CensoringModel
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.survival.criteria import Criterion
from sojourn.survival.ties import distinct_times, jumps_passed, read_steps

#: Censoring weights are exact up to this many event times. Beyond, runs of times share the middle one's.
MOST_RUNS = 100


@dataclass(frozen=True)
class _StageRisk:
    """A stage's entrants against the event times, before any weight for following a regime.

    Attributes
    ----------
    patients, moved : ndarray of shape (n_entrants,)
    carry : ndarray of shape (n_moved,)
        1 / G at the end of the stage.
    changes : sparse array of shape (n_times + 1, n_entrants)
        The steps of each entrant's weight at risk.
    events : sparse array of shape (n_times, n_entrants)
    """

    patients: Ints
    moved: Bools
    carry: Floats
    changes: "sparse.csr_array"
    events: "sparse.csr_array"


@dataclass(frozen=True)
class WeightedKaplanMeier:
    """All that does not depend on the regime, so that each regime costs a few sparse products.

    Methods take `ratios`: for each stage, the chance that the regime gives each entrant the arm received (0
    or 1 for a firm rule), divided by that arm's propensity.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The event times up to the horizon. One repeats if a stage also ends in the event as it begins.
    stages : tuple
    """

    times: Floats
    stages: tuple[_StageRisk, ...]

    @classmethod
    def of(cls, risk_sets: Sequence[RiskSet], censoring: Sequence[CensoringModel | None]) -> Self:
        """Prepare the stages, given each one's censoring model, or None for G = 1."""
        stages = [each.stage for each in risk_sets]
        n_stages, sizes = len(stages), np.cumsum([len(stage) for stage in stages])
        moments, position = distinct_times(np.concatenate([each.stop for each in risk_sets]))
        # An instant is split by stage: a stage of length 0 begins, and so ends, after the one before it.
        ends = np.split(position * n_stages, sizes[:-1])
        starts = [np.zeros(sizes[0], np.int64)]
        for number, (stage, end) in enumerate(zip(stages, ends, strict=True)):
            starts.append(end[stage.ending == Ending.MOVED_ON] + number + 1)
            end += np.where(stage.ending == Ending.MOVED_ON, number, (end < starts[number]) * number)
            end[stage.ending == Ending.CENSORED] += (
                n_stages - 1 - end[stage.ending == Ending.CENSORED] % n_stages
            )
        slots = np.unique(
            np.concatenate([end[each.event] for end, each in zip(ends, risk_sets, strict=True)])
        )
        times = moments[slots // n_stages]
        risks = [
            _stage_risk(
                each, model, times, np.searchsorted(slots, start), np.searchsorted(slots, end, "right")
            )
            for each, model, start, end in zip(risk_sets, censoring, starts[:-1], ends, strict=True)
        ]
        return cls(times, tuple(risks))

    def survival(self, ratios: Sequence[Floats], times: ArrayLike) -> Floats:
        """Return the curve at the given times."""
        return read_steps(self.times, np.cumprod(1 - self._hazard(self._weights(ratios))[0]), times, 1)

    def influence(
        self, ratios: Sequence[Floats], times: ArrayLike, criteria: Sequence[Criterion] = ()
    ) -> tuple[Floats, Floats]:
        """Return the curve at the times and each patient's influence on it, of shape (n_patients, n_times).

        The criteria come first, as more columns.
        """
        weights = self._weights(ratios)
        hazard, at_risk = self._hazard(weights)
        curve = np.cumprod(1 - hazard)
        estimate = read_steps(self.times, curve, times, 1)
        stakes = estimate * (np.arange(len(curve))[:, None] < jumps_passed(self.times, times))
        for criterion in reversed(criteria):
            parts = np.append(1, curve) * criterion.step_weights(self.times)
            from_each_jump = np.cumsum(parts[::-1])[::-1]
            estimate, stakes = (
                np.append(from_each_jump[0], estimate),
                np.column_stack([from_each_jump[1:], stakes]),
            )
        n_patients, left = len(weights[0]), at_risk * (1 - hazard)
        stakes *= np.divide(n_patients, left, out=np.zeros(len(left)), where=left > 1e-9)[:, None]
        still_to_come = np.cumsum(np.vstack([stakes * hazard[:, None], 0 * estimate])[::-1], axis=0)[::-1]
        influence = np.zeros((n_patients, len(estimate)))
        for stage, weight in zip(self.stages, weights, strict=True):
            influence[stage.patients] += weight[:, None] * (
                stage.changes.T @ still_to_come - stage.events.T @ stakes
            )
        return estimate, influence

    def _weights(self, ratios: Sequence[Floats]) -> list[Floats]:
        weights: list[Floats] = []
        carried: Floats = np.ones(1)
        for stage, ratio in zip(self.stages, ratios, strict=True):
            weights.append(carried * ratio)
            carried = weights[-1][stage.moved] * stage.carry
        return weights

    def _hazard(self, weights: Sequence[Floats]) -> tuple[Floats, Floats]:
        changes, events = np.zeros(len(self.times) + 1), np.zeros(len(self.times))
        for stage, weight in zip(self.stages, weights, strict=True):
            changes += stage.changes @ weight
            events += stage.events @ weight
        # Summed from the end, where few are at risk and rounding would otherwise swamp them.
        at_risk = np.maximum(-np.cumsum(changes[:0:-1])[::-1], events)
        return np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0), at_risk


def _stage_risk(
    entrants: RiskSet, censoring: CensoringModel | None, times: Floats, first: Ints, end: Ints
) -> _StageRisk:
    """Lay out entrants who are at risk at the event times from `first` until just before `end`."""
    stage, died = entrants.stage, entrants.event
    end = np.where(entrants.competed, len(times), end)
    n_runs = 1 if censoring is None else max(min(len(times), MOST_RUNS), 1)
    edges = np.arange(n_runs + 1) * len(times) // n_runs
    weight: Floats = np.ones((len(stage), n_runs))
    carry: Floats = np.ones(len(stage))
    if censoring is not None and len(times):
        since = np.maximum(times[(edges[:-1] + edges[1:]) // 2] - stage.start[:, None], 0)
        since[entrants.competed] = np.minimum(since, stage.length[:, None])[entrants.competed]
        weight, carry = (entrants.weight_at(censoring, at) for at in (since, stage.length))
    row, run = np.nonzero(np.maximum(edges[:-1], first[:, None]) < np.minimum(edges[1:], end[:, None]))
    places = np.append(np.maximum(edges[run], first[row]), np.minimum(edges[run + 1], end[row]))
    steps = np.append(weight[row, run], -weight[row, run])
    changes = sparse.csr_array((steps, (places, np.tile(row, 2))), shape=(len(times) + 1, len(stage)))
    dead, slot = np.flatnonzero(died), end[died] - 1
    masses = weight[dead, np.searchsorted(edges, slot, side="right") - 1]
    events = sparse.csr_array((masses, (slot, dead)), shape=(len(times), len(stage)))
    moved = stage.ending == Ending.MOVED_ON
    return _StageRisk(stage.patients, moved, carry[moved], changes, events)
