"""The flags that ask an evaluation who gains, what a budget buys, and which regimes differ."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from sojourn.cli.lists import items, pair
from sojourn.cli.outputs import write_table
from sojourn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.regimes.evaluation.result import Evaluation


@Parameter(name="*", group="From the trial to a decision")
@dataclass(frozen=True, kw_only=True)
class DecisionOptions:
    """What else to ask of an evaluation.

    Parameters
    ----------
    ranking
        Test whether those predicted to gain most from an arm at the first decision really gain more.
    target
        With --ranking: autoc (the default) stresses the few who are ranked first; qini suits gradual gains.
    groups
        With --ranking: the number of groups in which predicted and observed gains are compared; 4 by default.
    subgroups
        Estimate the gain in subgroups of these covariates, with any cut points, as "sex,age=50|65".
    gain_of
        The arm whose gain --ranking and --subgroups describe; by default every arm but that of --versus.
    versus
        The arm that it is compared with; by default one with a name such as control, or else the first.
    budget
        A scarce arm: estimate the regime's value for each share of patients who may get it.
    embedded
        Compare the fixed regimes with simultaneous intervals, and test that they differ.
    scores
        Write each patient's doubly robust score under each first arm to this CSV file.
    answers
        Write the tables of --ranking, --subgroups, --budget and --embedded to this CSV file.
    """

    ranking: bool = False
    target: Literal["autoc", "qini"] | None = None
    groups: int | None = None
    subgroups: str | None = None
    gain_of: str | None = None
    versus: str | None = None
    budget: str | None = None
    embedded: bool = False
    scores: Path | None = None
    answers: Path | None = None

    def check(self) -> None:
        """Refuse, before any work, flags that cannot be read or would have no effect."""
        if not self.ranking and (self.target or self.groups is not None):
            raise InputError("--target and --groups need --ranking.")
        if not (self.ranking or self.subgroups) and (self.gain_of or self.versus):
            raise InputError("--gain-of and --versus need --ranking or --subgroups.")
        subgroups_of(self.subgroups)
        if self.answers and not (self.ranking or self.subgroups or self.budget or self.embedded):
            raise InputError("--answers needs --ranking, --subgroups, --budget or --embedded.")

    def answer(self, result: "Evaluation") -> None:
        """Print what was asked of each evaluated regime, and write the files."""
        import pandas as pd

        from sojourn.cli.terminal import print_table

        tables = []
        for name, heading, table in self._tables(result):
            print(f"\n{heading}")
            print_table(table.drop(columns="of", errors="ignore"))
            tables.append(table.assign(table=name))
        if self.answers:
            write_table(pd.concat(tables).set_index("table").reset_index(), self.answers)
        if self.scores:
            scores = {name: result.scores_of(name).add_prefix("score_") for name in result.evaluated}
            weighted = {name: each.assign(weight=result.weights) for name, each in scores.items()}
            write_table(pd.concat(weighted, names=["regime"]).reset_index(), self.scores, private=True)

    def _tables(self, result: "Evaluation") -> Iterator[tuple[str, str, "pd.DataFrame"]]:
        """Yield each table's name, the words that introduce it, and the table."""
        gain = f"gain in {result.describe()} (positive is a benefit)"
        for regime in result.evaluated:
            whose = f"{regime}: " * (len(result.evaluated) > 1)
            if self.ranking:
                given: dict[str, Any] = {"target": self.target, "groups": self.groups}
                settings = {name: value for name, value in given.items() if value is not None}
                found = result.ranking_of(regime, arm=self.gain_of, versus=self.versus, **settings)
                names = ["arm", "versus", "target", "estimate", "se", "lower", "upper", "p_value"]
                row = found.curve.iloc[:1, :0].assign(**{name: getattr(found, name) for name in names})
                yield "ranking", whose + found.verdict, row.assign(of=regime)
                heading = f"The {gain}, from those predicted to gain most:"
                yield "groups", heading, found.groups.reset_index().assign(of=regime)
                heading = "The gain of each top share, minus everybody's:"
                yield "curve", heading, found.curve.reset_index().assign(of=regime)
            if self.subgroups:
                table = result.subgroups(
                    subgroups_of(self.subgroups), regime, arm=self.gain_of, versus=self.versus
                )
                yield "subgroups", f"{whose}The {gain} by subgroup:", table.assign(of=regime)
        if self.budget:
            yield from self._budgets(result, gain)
        if self.embedded:
            together = result.embedded
            heading = f"{together.verdict} These intervals hold all at once:"
            yield "embedded", heading, together.table.reset_index().assign(p_value=together.p_value)
            yield (
                "differences",
                "Their differences, with intervals that hold all at once:",
                together.differences,
            )

    def _budgets(self, result: "Evaluation", gain: str) -> Iterator[tuple[str, str, "pd.DataFrame"]]:
        """Yield each regime's budget curve. Of several regimes, one that can have none is left out."""
        refusals = {}
        for regime in result.evaluated:
            try:
                table = result.budget(self.budget, regime)
            except InputError as error:
                refusals[regime] = error
                continue
            whose = f"{regime}: " * (len(result.evaluated) > 1)
            heading = f"{whose}The value, and the {gain}, by the share who may get {table.attrs['arm']}:"
            yield "budget", heading, table.reset_index().assign(of=regime)
        if len(refusals) == len(result.evaluated):
            raise next(iter(refusals.values()))
        for regime, refusal in refusals.items():
            print(f"No budget curve for {regime}: {refusal}", file=sys.stderr)


def subgroups_of(text: str | None) -> dict[str, list[float] | None]:
    """Read --subgroups, as in sex,age=50|65."""
    named: dict[str, list[float] | None] = {}
    for item in items(text):
        name, cuts = pair("subgroups", item, "age=50|65") if "=" in item else (item, None)
        if name in named:
            raise InputError(
                f"--subgroups repeats {name!r}. Give it once, with all its cut points: age=50|65."
            )
        try:
            named[name] = None if cuts is None else [float(cut) for cut in cuts.split("|")]
        except ValueError:
            raise InputError(
                f"--subgroups takes names and cut points, as sex,age=50|65, not {item!r}."
            ) from None
    return named
