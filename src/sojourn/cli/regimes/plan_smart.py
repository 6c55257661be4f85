"""`sojourn plan-smart`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sojourn.cli import lists
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.cli.regimes.learner_options import CriterionOptions
from sojourn.errors import InputError


def plan_smart(
    *,
    response: str,
    assessed_at: float,
    first_median: str,
    responders: str,
    non_responders: str,
    better: Literal["longer", "shorter"],
    goal: CriterionOptions = CriterionOptions(),
    accrual: float | None = None,
    follow_up: float | None = None,
    dropout: float = 0.0,
    shape: float = 1.0,
    pair: str | None = None,
    power: float | None = None,
    people: int | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    out: Path | None = None,
    sample: Path | None = None,
    seed: Annotated[int | None, Parameter(alias="--random-state")] = None,
) -> None:
    """Find how many patients a two-stage SMART needs, to compare its embedded regimes or to learn one.

    Parameters
    ----------
    response
        For each first arm, the share who respond among those who reach the assessment, as A=0.4,B=0.3.
    assessed_at
        The time of the assessment, since entry.
    first_median
        The median time to the event, were the hazard before the assessment to go on: 24, A=24,B=20 or inf.
    responders
        Their medians from the assessment, for each first arm in the order of --response, with ; between
        them. "30;28" if they are not randomised again, or else as "keep=30,stop=20;keep=28,stop=20".
    non_responders
        As --responders.
    better
        Whether a longer or a shorter time to the event is better.
    accrual
        Patients per unit of time. By default all enter at once.
    follow_up
        From the last entry to the analysis. By default everybody is followed as long as the criterion needs.
    dropout
        The rate of loss to follow-up per unit of time.
    shape
        The shape of the Weibull distribution within each stage. 1 is a constant hazard.
    pair
        Two embedded regimes to compare, by their names or their arms, as "A,switch;B,switch".
    power
        By default 0.8.
    people
        In place of --power: find the power of a trial of this size.
    alpha
        Two-sided, for each test by itself.
    tolerance
        How far behind the best a learned regime may be. By default a fifth of the best's lead on the average.
    out
        Write the sizes to this CSV file.
    sample
        With --people: write a simulated trial of that size to this CSV file.
    seed
        With --sample: one seed gives one trial.
    """
    import sojourn

    check_outputs(out, sample)
    if (sample and people is None) or (seed is not None and not sample):
        raise InputError("--sample needs --people, and --seed needs --sample.")
    rates = _by_arm("response", response, "A=0.4,B=0.3")
    design = sojourn.SmartDesign(
        response=rates,
        assessed_at=assessed_at,
        first_median=_medians("first_median", first_median),
        responders=_second_stage("responders", responders, list(rates)),
        non_responders=_second_stage("non_responders", non_responders, list(rates)),
        better=better,
        accrual=accrual,
        follow_up=follow_up,
        dropout=dropout,
        shape=shape,
    )
    plan = sojourn.plan_smart(
        design,
        goal.criterion(),
        pair=None if pair is None else [lists.items(regime) for regime in lists.rows(pair)],
        power=power,
        people=people,
        alpha=alpha,
        tolerance=tolerance,
    )
    if sample and people:
        write_table(design.sample(people, seed), sample)
    if out:
        write_table(plan.summary.reset_index(), out)
    print(plan)


def _number(name: str, text: str) -> float:
    first, *others = lists.numbers(name, text)
    if others:
        raise InputError(
            f"{lists.flag(name)} has several numbers in {text!r}. Name the arm of each, as A=24,B=20."
        )
    return first


def _by_arm(name: str, text: str, example: str) -> dict[str, float]:
    return {arm: _number(name, value) for arm, value in lists.pairs(name, text, example).items()}


def _medians(name: str, text: str) -> float | dict[str, float]:
    return _by_arm(name, text, "A=24,B=20") if "=" in text else _number(name, text)


def _second_stage(name: str, text: str, first_arms: list[str]) -> dict[str, float | dict[str, float]]:
    parts = lists.rows(text)
    if len(parts) != len(first_arms):
        raise InputError(
            f"{lists.flag(name)} needs a part for each of the {len(first_arms)} first arms, with ; between "
            f'them, as "30;28" or "switch=16,add=9;switch=9,add=8". It has {len(parts)}.'
        )
    return {arm: _medians(name, part) for arm, part in zip(first_arms, parts, strict=True)}
