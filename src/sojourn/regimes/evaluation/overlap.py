"""How well the data cover a regime, and what to do where they do not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats
from sojourn.data.stages import Ending
from sojourn.regimes.stage.risk_set import FLOOR
from sojourn.regimes.support import FEW
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan, StageWeights
from sojourn.survival.ties import reaches

LEAST_EFFECTIVE_SIZE = 30
#: Weights average 1 if every kind of patient can follow the regime and stay uncensored.
LEAST_MEAN_WEIGHT = 0.85
#: Once the curve is this low, it does not matter that few are left at risk.
NEARLY_NOBODY = 0.05


@dataclass(frozen=True)
class HeldOutWeights:
    """The weights of some entrants of one stage, whatever the regime.

    Attributes
    ----------
    propensity, carry, floored : ndarray of shape (n_rows,)
        As in `StageWeights`.
    known : ndarray of shape (n_rows, n_times)
        1 / G if this stage shows whether the event had come by each time, and otherwise 0.
    """

    propensity: Floats
    carry: Floats
    floored: Bools
    known: Floats

    @classmethod
    def of(cls, study: Study, position: int, weights: StageWeights, rows: Bools) -> "HeldOutWeights":
        """Take the marked entrants."""
        entrants, times = study.risk_sets[position][rows], _times(study)
        stage = entrants.stage
        start, ended = stage.start[:, None], np.isin(stage.ending, [Ending.EVENT, Ending.COMPETING])[:, None]
        begun = ~reaches(start, times) | (position == 0)
        since = np.clip(times - start, 0, stage.length[:, None])
        known = entrants.weight_at(weights.censoring, since)
        known *= begun & (ended | reaches(entrants.stop[:, None], times))
        return cls(
            weights.propensity[rows], weights.carry[rows], weights.floored[rows], known.astype(np.float32)
        )


@dataclass(frozen=True)
class Overlap:
    """How well the data cover one regime.

    Attributes
    ----------
    stages : pandas.DataFrame
        By stage: `entrants` before the horizon; those who `followed` the regime up to and including it; the
        least, 5% quantile and median of their propensities; their `effective_size`; and how many had a
        probability `floored`.
    times : pandas.DataFrame
        By time: followers still `at_risk`, and of the final weights the `effective_size`, the `largest_share`
        and the `mean_weight`, which should be near 1. Empty for rewards.
    supported_horizon : float or None
        The last time up to which all of these are sound; None for rewards, or if no time is.
    advice : tuple of str
        A sentence for each weakness. Empty if there is none.
    """

    stages: pd.DataFrame
    times: pd.DataFrame
    supported_horizon: float | None
    advice: tuple[str, ...]


def _times(study: Study) -> Floats:
    return study.times if study.criterion is None else np.union1d(study.times, study.criterion.judged_at)


def _effective_size(weights: Floats) -> Floats:
    return np.asarray(weights.sum(axis=0) ** 2 / np.maximum(np.einsum("i...,i...", weights, weights), 1e-300))


def measure_overlap(
    study: Study, plan: Plan | None, weights: Sequence[HeldOutWeights], remaining: Floats, gaps: Sequence[str]
) -> Overlap:
    """Describe the weights of a plan, or of observed practice for None, given those of all entrants.

    `remaining` is the share who have had no event of any cause at `study.times`, and `gaps` is advice that
    names subgroups.
    """
    times, table, advice = _times(study), [], list(gaps)
    carried, at_risk = study.sampling.weights, np.zeros(len(times), np.int64)
    # Only those who follow the first decision ever have a weight.
    starters = np.flatnonzero((plan or study.observed)[0] == study.observed[0])
    final = np.zeros((len(starters), len(times)))
    for position, (stage, held) in enumerate(zip(study.data.stages, weights, strict=True)):
        label, in_time = study.data.schema.stages[position].label, study.risk_sets[position].in_time
        weight = carried if plan is None else carried * (plan[position] == stage.arm) / held.propensity
        follows = (weight > 0) & in_time
        quantiles = np.quantile(held.propensity[follows], [0, 0.05, 0.5]) if follows.any() else [np.nan] * 3
        size, floored = float(_effective_size(weight[follows])), int(held.floored[follows].sum())
        table.append((label, in_time.sum(), follows.sum(), *quantiles, size, floored))
        departed = np.count_nonzero(carried[in_time]) > follows.sum()
        if (departed or not position) and size < LEAST_EFFECTIVE_SIZE:
            advice.append(
                f"At stage {label} only {follows.sum()} patients followed the regime (effective size "
                f"{size:.0f}), so its interval is rough. Merge rare arms, or gather more patients."
            )
        shortfall = (carried - weight)[in_time]
        if _falls_short(shortfall.sum(), shortfall @ shortfall, carried[in_time].sum()):
            advice.append(
                f"At stage {label} the regime gives some patients an arm that patients like them seldom or "
                "never received, so its value there is extrapolated. State the arms that were possible with "
                "open_arms."
            )
        if floored and plan is not None:
            advice.append(
                f"At stage {label}, {floored} followers had a fitted chance of their arm or of staying "
                f"uncensored below {FLOOR:.0%}, which was raised. Give known propensities if there are any, "
                "or shorten the horizon."
            )
        rows = np.flatnonzero(weight)
        known = held.known[rows]
        final[np.searchsorted(starters, stage.patients[rows])] += weight[rows, None] * known
        at_risk += ((known > 0) & reaches(study.risk_sets[position].stop[rows, None], times)).sum(axis=0)
        carried = (weight * held.carry)[stage.ending == Ending.MOVED_ON]
    names = ["stage", "entrants", "followed", "propensity_least", "propensity_5%", "propensity_median"]
    stages = pd.DataFrame(table, columns=[*names, "effective_size", "floored"]).set_index("stage")
    counts, totals = study.sampling.weights, final.sum(axis=0)
    sizes, share = _effective_size(final), final.max(axis=0, initial=0) / np.maximum(totals, 1e-300)
    columns = {
        "at_risk": at_risk,
        "effective_size": sizes,
        "largest_share": share,
        "mean_weight": totals / counts.sum(),
    }
    supported = None
    if len(times):
        thin = (at_risk < FEW) & (np.interp(times, study.times, remaining) > NEARLY_NOBODY)
        squares = counts @ counts - 2 * counts[starters] @ final + np.einsum("ij,ij->j", final, final)
        weak = (
            thin | (sizes < LEAST_EFFECTIVE_SIZE) | _falls_short(counts.sum() - totals, squares, counts.sum())
        )
        sound = times[: weak.argmax() if weak.any() else None]
        supported = float(sound[-1]) if len(sound) > 1 else None
        if weak.any():
            remedy = (
                "No horizon is well supported."
                if supported is None
                else f"The data support a horizon of about {supported:.3g}."
            )
            advice.append(
                f"At {study.horizon:g}, {at_risk[-1]} followers are still at risk, the effective size is "
                f"{sizes[-1]:.0f} and the weights average {totals[-1] / counts.sum():.2f}. {remedy}"
            )
    return Overlap(stages, pd.DataFrame(columns, pd.Index(times, name="time")), supported, tuple(advice))


def _falls_short(shortfall: Floats | float, squares: Floats | float, expected: Floats | float) -> Bools:
    """Mark totals that are clearly below that expected, given the sum of the shortfalls and their squares."""
    noise = np.sqrt(np.maximum(squares, 0))
    return np.asarray((shortfall > (1 - LEAST_MEAN_WEIGHT) * expected) & (shortfall > 3.5 * noise))
