"""Whether a regime beats the best fixed one, in plain words."""

from collections import Counter
from math import floor, log10
from typing import TYPE_CHECKING

import pandas as pd

from sojourn.errors import some

if TYPE_CHECKING:
    from sojourn.regimes.evaluation.result import Evaluation

BEST_FIXED = "best fixed"
#: How every verdict that claims no gain begins.
NO_EVIDENCE = "There is no evidence"


def decimals(error: float, exact: int = 0) -> int:
    """Return how many decimals show two digits of a standard error, or `exact` if there is no error."""
    return max(1 - floor(log10(error)), 0) if error > 1e-12 else exact


def with_limits(estimate: float, error: float, lower: float, upper: float, level: float) -> str:
    """Return a difference and its interval as they read in a sentence."""
    digits = decimals(error)
    return f"{estimate:+z.{digits}f} ({100 * level:g}% interval {lower:+z.{digits}f} to {upper:+z.{digits}f})"


def p_in_words(p_value: float) -> str:
    """Return a p-value to two digits, or that it is below 0.001."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def verdict(result: "Evaluation", regime: str) -> str:
    """Claim a gain only over both the fixed regime chosen inside the folds and every one that has a value."""
    subject = "personalising" if result.evaluated[regime] else "this regime"
    if regime in result.unsupported:
        return (
            f"{NO_EVIDENCE} that {subject} helps, since the data cannot show what the regime is worth: "
            f"{result.unsupported[regime]}."
        )
    gains, usual = _gains(result, regime), Counter(result.best_fixed).most_common(1)[0][0]
    own = result.same_for_all.get(regime, ())
    if own and (usual in result.fixed.values() or usual in own):
        # A fixed regime is no rival to itself, under either name.
        itself = [name for name, arms in result.fixed.items() if arms in own and len(own) == 1]
        gains = gains.drop([*itself, BEST_FIXED], errors="ignore")
    rival = _strongest(gains, has_row=usual in result.fixed.values()) if len(gains) else None
    arms = result.fixed.get(rival or "", usual)

    if own and result.evaluated[regime]:
        claim = f"{NO_EVIDENCE} that personalising beats giving everyone {own[0]}: "
        claim += "the regime is itself the same for everybody"
        if len(own) > 1:
            claim += f" (in other folds, {some(own[1:])})"
        claim += "." if rival is None else f". Against giving everyone {arms}, "
    elif rival is None:
        claim = f"{NO_EVIDENCE} that {subject} does better: no fixed regime is left to compare it with."
    elif (gains["least"] > 0).all():
        subject = "the regime" if regime in result.same_where_supported else subject
        claim = f"{subject.capitalize()} beats giving everyone {arms}: "
    else:
        worse = ", and it looks worse" if gains["most"][rival] < 0 and regime not in result.restraints else ""
        claim = f"{NO_EVIDENCE} that {subject} beats giving everyone {arms}{worse}: "
    return claim + ("" if rival is None else _difference(result, regime, rival)) + _cautions(result, regime)


def _gains(result: "Evaluation", regime: str) -> pd.DataFrame:
    """Return the gain over each fixed regime that has a value, with the least and the most it may be."""
    contrasts = result.contrasts_of(regime).loc[[*result.fixed, BEST_FIXED]].dropna()
    signed = contrasts[["estimate", "lower", "upper"]] * (1 if result.better == "longer" else -1)
    return signed.assign(least=signed.min(axis=1), most=signed.max(axis=1))


def _strongest(gains: pd.DataFrame, has_row: bool) -> str:
    """Return the strongest named rival, unless the evidence turns on another."""
    named = gains.drop(BEST_FIXED, errors="ignore")
    rival = BEST_FIXED
    if len(named) and (has_row or BEST_FIXED not in gains.index):
        rival = str(named["estimate"].idxmin())
    return str(gains["least"].idxmin()) if gains["least"][rival] > 0 >= gains["least"].min() else rival


def _difference(result: "Evaluation", regime: str, rival: str) -> str:
    def figures(measure: str | None) -> tuple[str, str]:
        estimate, error, lower, upper = result.contrasts_of(regime, measure).loc[rival].to_numpy()
        digits = decimals(error)
        return f"{estimate:+z.{digits}f}", f"{lower:+z.{digits}f} to {upper:+z.{digits}f}"

    estimate, limits = figures(None)
    direction = result.better if result.criterion else {"longer": "more", "shorter": "less"}[result.better]
    words = (
        f"the difference in {result.describe()} is {estimate} ({100 * result.level:g}% interval {limits}; "
        f"{direction} is better)."
    )
    by_cause = ["{} {} ({})".format(result.describe(name), *figures(name)) for name in result.incidences]
    return words + (f" By cause, the differences are: {'; '.join(by_cause)}." if by_cause else "")


def _cautions(result: "Evaluation", regime: str) -> str:
    unknown = [arms for name, arms in result.fixed.items() if name in result.unsupported]
    words = f" The data cannot show what comes of giving everyone {some(unknown, 3)}." if unknown else ""
    if regime in result.same_where_supported:
        words += (
            f" The regime gives {result.same_where_supported[regime]} wherever the data support it, so any "
            "gain is no sign that patients differ in what helps them."
        )
    if regime in result.restraints:
        words += (
            f" The regime gives up value on purpose, to keep to its {result.restraints[regime]}, which the "
            "fixed regimes ignore."
        )
    return words + (
        " The data cover this regime thinly: see the advice." if result.overlaps[regime].advice else ""
    )
