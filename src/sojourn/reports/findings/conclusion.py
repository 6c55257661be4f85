"""What to do, and the comparisons on which that rests."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sojourn.regimes.evaluation.result import BEST_FIXED, LEARNED, Evaluation
from sojourn.regimes.evaluation.verdict import NO_EVIDENCE
from sojourn.regimes.explanation.explain import TREE, Explanation
from sojourn.reports.findings.wording import Wording, listed
from sojourn.tables.labels import arm_in_words

#: More plans than this are counted, not named, in a sentence.
_MOST_NAMED = 4


class Gain(NamedTuple):
    """How much better one row does than another. Above 0 is better, whichever way the outcome runs."""

    row: str
    over: str
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Conclusion:
    """The opening of the report.

    Attributes
    ----------
    action : str
    reasons : list of str
    gains : list of Gain
        Those on which it rests, the deciding one first. The rest of the report does not repeat them.
    by_rule : bool
        Whether the action is to follow the regime.
    is_firm : bool
        Whether the data single out one course.
    needs_full_regime : bool
        Whether the regime beats every fixed one, but its tree does not.
    """

    action: str
    reasons: list[str]
    gains: list[Gain]
    by_rule: bool = False
    is_firm: bool = False
    needs_full_regime: bool = False


def gain(evaluation: Evaluation, row: str, over: str) -> Gain:
    """Return one row's gain over another."""
    return _turned(evaluation, row, over, evaluation.contrasts_of(row).loc[over], 1)


def _gains_of_leader(evaluation: Evaluation, plans: list[str]) -> list[Gain]:
    """Compare the leading plan with each other. The data picked it, so the limits hold for every pair."""
    if len(plans) < 2:
        return []
    pairs, leader = evaluation.embedded.differences.set_index(["regime", "minus"]), plans[0]
    return [
        _turned(evaluation, leader, other, pairs.loc[leader, other], 1)
        if (leader, other) in pairs.index
        else _turned(evaluation, leader, other, pairs.loc[other, leader], -1)
        for other in plans[1:]
    ]


def _turned(evaluation: Evaluation, row: str, over: str, difference: Any, sign: int) -> Gain:
    sign *= 1 if evaluation.better == "longer" else -1
    lower, upper = sorted([sign * difference["lower"], sign * difference["upper"]])
    return Gain(row, over, sign * difference["estimate"], lower, upper)


def ranked_plans(evaluation: Evaluation) -> list[str]:
    """Return the fixed regimes that have a value, the best first."""
    values = evaluation.summary["estimate"][list(evaluation.fixed)].dropna()
    return values.sort_values(ascending=evaluation.better == "shorter", kind="stable").index.tolist()


def conclude(wording: Wording, explanation: Explanation, is_restrained: bool) -> Conclusion:
    """Advise the regime if it beats every fixed one, and otherwise say what the fixed ones show."""
    evaluation = wording.evaluation
    plans = ranked_plans(evaluation)
    rivals = [row for row in [*plans, BEST_FIXED] if row not in evaluation.unsupported]
    has_gain = bool(rivals) and LEARNED not in evaluation.unsupported
    personal = [gain(evaluation, LEARNED, rivals[0])] if has_gain else []
    if evaluation.evaluated[LEARNED] and not evaluation.verdict.startswith(NO_EVIDENCE):
        return _by_rule(wording, explanation, personal)

    gains = _gains_of_leader(evaluation, plans)
    action, reasons = _among_plans(wording, plans, gains)
    is_firm = bool(gains) and all(each.lower > 0 for each in gains)
    if unknown := [row for row in evaluation.fixed if row in evaluation.unsupported]:
        reasons.append(
            f"The data cannot show what comes of giving everyone {_named(wording, unknown, 'or')}."
        )
    if LEARNED in evaluation.unsupported:
        reasons.append("The data cannot show what choosing patient by patient would be worth.")
    elif LEARNED in evaluation.same_for_all:
        reasons.append("The learned regime itself treats everybody alike.")
    elif not is_restrained:
        reasons.append("Choosing patient by patient is not shown to do better, though it is not ruled out.")
    if is_restrained:
        if_alike = "If everyone had to get the same, and only this outcome mattered"
        reasons.insert(0, f"{if_alike}: {action[0].lower()}{action[1:]}")
        action, is_firm = "The choice turns on costs or harms that these comparisons leave out.", False
        reasons.append(
            "The learned regime keeps a dear or harmful treatment for those who gain enough from it. It "
            "gives up some of this outcome on purpose, and may still be the better course."
        )
    personal = [each for each in personal if each.lower < each.upper]
    return Conclusion(action, reasons, gains + personal, is_firm=is_firm)


def _by_rule(wording: Wording, explanation: Explanation, gains: list[Gain]) -> Conclusion:
    evaluation = wording.evaluation
    unknown = [row for row in evaluation.fixed if row in evaluation.unsupported]
    reasons = [
        f"That does better than giving everyone the same{', as far as the data can judge' * bool(unknown)}."
    ]
    if arms := explanation.preferred_where_supported:
        action = f"Give {' then '.join(arms)}{_exceptions(wording, explanation, arms)}."
        reasons.append(
            "It is no discovery about who gains more. Some patients are left out only because the data say "
            "nothing of that treatment for them: it may help them too."
        )
    else:
        action = "Choose the treatment patient by patient, by the rule below."
        if unknown:
            reasons.append(
                f"The data cannot show what comes of giving everyone {_named(wording, unknown, 'or')}, which "
                "may be as good. So the gain is no proof that patients differ in what helps them."
            )
    needs_full_regime = evaluation.verdict_on(TREE).startswith(NO_EVIDENCE)
    return Conclusion(action, reasons, gains, by_rule=True, is_firm=True, needs_full_regime=needs_full_regime)


def _exceptions(wording: Wording, explanation: Explanation, arms: tuple[str, ...]) -> str:
    """Name those from whom a single decision's preferred arm is withheld, if that can be done briefly."""
    coverage, stage = explanation.tree.coverage_[0], explanation.tree.schema_.stages[0]
    gaps = [
        gap
        for gap in coverage.positivity.gaps
        if arm_in_words(stage.arms[gap.arm]) == arms[0] and not gap.closed
    ]
    if len(arms) > 1 or len(gaps) != 1:
        return " wherever the data support it"
    columns = [replace(each, name=wording.names.label(each.name)) for each in stage.covariates]
    return f", except where {' and '.join(each.words(columns[each.column]) for each in gaps[0].conditions)}"


def _among_plans(wording: Wording, plans: list[str], gains: list[Gain]) -> tuple[str, list[str]]:
    kind = "plan" if len(wording.data.stages) > 1 else "treatment"
    if not gains:
        return f"These data cannot say which {kind} is best.", []
    best = wording.plan(plans[0])
    worse = [each.over for each in gains if each.lower > 0]
    left = [row for row in plans if row not in worse]
    if len(left) == 1:
        others = _named(wording, worse, "and") if len(worse) == 1 else f"every other {kind} that was compared"
        return f"Give everyone {best}.", [f"It does better than {others}."]
    leads = f"The best estimate is that of {_named(wording, plans[:1], 'and')}"
    if not worse:
        reason = (
            f"{leads}, but its lead may be chance. Choose on other grounds, such as side effects and cost."
        )
        return f"No {kind} is shown to be better than another.", [reason]
    beaten = _named(wording, worse, "and")
    if len(plans) <= _MOST_NAMED:
        action = f"Give {_named(wording, left, 'or')}, and not {_named(wording, worse, 'or')}."
    elif min(len(left), len(worse)) > _MOST_NAMED:
        action = f"Avoid the {len(worse)} {kind}s below that {best} is shown to beat."
    elif len(left) <= len(worse):
        action = f"Give {_named(wording, left, 'or')}."
    else:
        action, beaten = f"Avoid {beaten}.", "those to avoid"
    reason = (
        f"{leads}. It does better than {beaten}, but its lead over "
        f"{_named(wording, left[1:], 'and') if len(left) < _MOST_NAMED else 'the others'} may be chance."
    )
    return action, [reason]


def _named(wording: Wording, rows: list[str], conjunction: str) -> str:
    if len(rows) > _MOST_NAMED:
        return f"{len(rows)} of those below"
    plans = [wording.plan(row) for row in rows]
    # A plan's own name may hold an "or".
    is_compound = any(" or " in plan or " then " in plan for plan in plans)
    return listed([f"“{plan}”" if is_compound else plan for plan in plans], conjunction)
