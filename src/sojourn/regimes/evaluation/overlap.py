"""How well the data cover a regime, and what to do where they do not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats
from sojourn.data.stages import Ending
from sojourn.regimes.stage.risk_set import FLOOR
from sojourn.regimes.support import FEW
from sojourn.regimes.value.study import Plan, StageWeights, Study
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
        start, died = stage.start[:, None], (stage.ending == Ending.EVENT)[:, None]
        begun = ~reaches(start, times) | (position == 0)
        since = np.clip(times - start, 0, stage.length[:, None])
        known = entrants.weight_at(weights.censoring, since)
        known *= begun & (died | reaches(entrants.stop[:, None], times))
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
    return np.asarray(weights.sum(axis=0) ** 2 / np.maximum((weights**2).sum(axis=0), 1e-300))


def measure_overlap(study: Study, plan: Plan, weights: Sequence[HeldOutWeights], survival: Floats) -> Overlap:
    """Describe the weights of a plan, given those of all entrants and the plan's curve at `study.times`."""
    times, table, advice = _times(study), [], []
    carried, final = np.ones(len(study.data)), np.zeros((len(study.data), len(times)))
    at_risk = np.zeros(len(times), np.int64)
    for position, (stage, held) in enumerate(zip(study.data.stages, weights, strict=True)):
        label, in_time = study.data.schema.stages[position].label, study.risk_sets[position].in_time
        weight = carried * (plan[position] == stage.arm) / held.propensity
        follows = (weight > 0) & in_time
        quantiles = np.quantile(held.propensity[follows], [0, 0.05, 0.5]) if follows.any() else [np.nan] * 3
        size, floored = float(_effective_size(weight[follows])), int(held.floored[follows].sum())
        table.append((label, in_time.sum(), follows.sum(), *quantiles, size, floored))
        if in_time.any() and size < LEAST_EFFECTIVE_SIZE:
            advice.append(
                f"At stage {label} only {follows.sum()} patients followed the regime (effective size "
                f"{size:.0f}), so its interval is rough. Merge rare arms, or gather more patients."
            )
        if _falls_short(weight[in_time, None], carried[in_time, None])[0]:
            advice.append(
                f"At stage {label} the regime gives some patients an arm that patients like them seldom or "
                "never received, so its value there is extrapolated. State the arms that were possible with "
                "open_arms."
            )
        if floored:
            advice.append(
                f"At stage {label}, {floored} followers had a fitted chance of their arm or of staying "
                f"uncensored below {FLOOR:.0%}, which was raised. Give known propensities if there are any, "
                "or shorten the horizon."
            )
        final[stage.patients] += weight[:, None] * held.known
        present = (held.known[weight > 0] > 0) & reaches(
            study.risk_sets[position].stop[weight > 0, None], times
        )
        at_risk += present.sum(axis=0)
        carried = (weight * held.carry)[stage.ending == Ending.MOVED_ON]
    names = ["stage", "entrants", "followed", "propensity_least", "propensity_5%", "propensity_median"]
    stages = pd.DataFrame(table, columns=[*names, "effective_size", "floored"]).set_index("stage")
    sizes, share = _effective_size(final), final.max(axis=0) / np.maximum(final.sum(axis=0), 1e-300)
    columns = {
        "at_risk": at_risk,
        "effective_size": sizes,
        "largest_share": share,
        "mean_weight": final.mean(axis=0),
    }
    supported = None
    if len(times):
        thin = (at_risk < FEW) & (np.interp(times, study.times, survival) > NEARLY_NOBODY)
        weak = thin | (sizes < LEAST_EFFECTIVE_SIZE) | _falls_short(final, np.ones((len(final), 1)))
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
                f"{sizes[-1]:.0f} and the weights average {final[:, -1].mean():.2f}. {remedy}"
            )
    return Overlap(stages, pd.DataFrame(columns, pd.Index(times, name="time")), supported, tuple(advice))


def _falls_short(weights: Floats, expected: Floats) -> Bools:
    """Mark the columns whose total is clearly below that expected, both in size and beyond chance."""
    shortfall, noise = (expected - weights).sum(axis=0), np.sqrt(((expected - weights) ** 2).sum(axis=0))
    return np.asarray(
        (shortfall > (1 - LEAST_MEAN_WEIGHT) * expected.sum(axis=0)) & (shortfall > 3.5 * noise)
    )
