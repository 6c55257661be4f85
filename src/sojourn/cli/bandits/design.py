"""`sojourn design`: what to expect of an experiment before it runs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sojourn.cli.bandits.scenario_options import ScenarioOptions, print_scenario
from sojourn.cli.bandits.simulation_options import SimulationOptions, check_folder, write_plots
from sojourn.cli.goal_options import Count, ResourceOptions, optional_goal
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.errors import InputError, require_positive

if TYPE_CHECKING:
    import pandas as pd

    from sojourn.bandits.design.calculator import Design
    from sojourn.bandits.design.planner import PowerPlan
    from sojourn.bandits.goals import Goal

#: With any other flag the calculator's model no longer describes the scenario.
_EFFECT_AND_PACE = {"median", "rate", "shape", "hazard_ratio", "log_hazard_ratios"}
_CALCULATED = {"better", "n", "horizon", "arms", *_EFFECT_AND_PACE}
#: A scenario needs a size, which planning then replaces.
_ANY_SIZE = 1000
_PACES = {
    "fast": "Events come fast",
    "slow": "Events come slowly",
    "unlearnable": "The effect is unlearnable",
}


def design(
    file: Path | None = None,
    /,
    *,
    scenario: ScenarioOptions,
    goal: str | None = None,
    count: Count = None,
    resources: ResourceOptions = ResourceOptions(),
    power: float = 0.8,
    accrual: float | None = None,
    max_age: float | None = None,
    cutpoint: float | None = None,
    rate_factor: float | None = None,
    runs: SimulationOptions | None = None,
    out: Path | None = None,
    plots: Path | None = None,
) -> None:
    """Plan an experiment: how many people a verdict takes or, given --people, how likely one is.

    Parameters
    ----------
    file
        A trial's patients, to plan on their outcomes instead of assumed ones.
    goal
        restricted-mean:90, survival-at:90 or hazard-ratio:90, as for simulate.
    count
        Whether a competing event counts as the event (any), or means that it never comes (event).
    power
        The wanted chance of a verdict.
    accrual
        With a goal, in place of --people and --days: the people who enter per unit of time.
    max_age
        The policy ignores what happens later than this after entry.
    cutpoint
        Also calculate explore-then-commit dichotomised at this time since entry.
    rate_factor
        Also calculate the safest designs if the hazard may be up to this many times the one given.
    out
        Write the table of designs or floors to this CSV file.
    plots
        Draw the three plots of the theory in this folder.
    """
    from sojourn.bandits.design.cutpoints import nearest_design
    from sojourn.bandits.design.planner import plan_power
    from sojourn.cli.terminal import print_table, working

    aim, runs = optional_goal(goal, count), runs or SimulationOptions()
    options = vars(runs) | resources.arguments()
    check_outputs(out, inputs=scenario.inputs(file))
    check_folder(plots)
    if aim is not None and scenario.n is None:
        if (max_age, cutpoint, rate_factor, plots) != (None,) * 4:
            raise InputError("--max-age, --cutpoint, --rate-factor and --plots need --people.")
        _solve_for_size(scenario, file, aim, power, accrual, options, out)
        return
    if accrual is not None:
        raise InputError("--accrual serves to find the size. Give --goal, and leave out --people.")
    truth, calculated = scenario.build(file), {}
    plain = aim is None and len(truth.arms) == 2 and scenario.given().keys() <= _CALCULATED
    if plain and truth.log_hazard_ratios is not None:
        calculated = _calculated(nearest_design(truth, truth.log_hazard_ratios[1]), cutpoint, rate_factor)
    elif (cutpoint, rate_factor) != (None, None):
        raise InputError(
            "--cutpoint and --rate-factor need two arms, Weibull times, no goal and no further conditions. "
            "Use sojourn simulate for other scenarios."
        )
    with working("Simulating") as progress:
        plan = plan_power(truth, goal=aim, power=power, max_age=max_age, progress=progress, **options)
    print_scenario(truth, aim, options["costs"])
    print(f"\nThe default policy, in {runs.replicates:,} simulated experiments for each floor:")
    _print_plan(plan)
    if aim is None:
        print(
            "These verdicts are on the hazard ratio, by the end of enrolment. Give --goal to plan for yours."
        )
    for title, table in calculated.items():
        print(f"\n{title}")
        print_table(table)
    if out:
        write_table(plan.summary.assign(better=truth.better).reset_index(), out)
    if plots:
        from sojourn.reports import design_plots

        shape = scenario.shape or 1.0
        drawn = {
            "regimes": design_plots.plot_regimes(shape),
            "ratio_by_shape": design_plots.plot_ratio_by_shape(),
            "ratio_by_uncertainty": design_plots.plot_ratio_by_uncertainty(shape),
        }
        write_plots(drawn, plots)


def _solve_for_size(
    scenario: ScenarioOptions,
    file: Path | None,
    goal: "Goal",
    power: float,
    accrual: float | None,
    options: dict[str, Any],
    out: Path | None,
) -> None:
    from sojourn.bandits.design.size import plan_size
    from sojourn.cli.terminal import print_table, working

    if accrual is not None:
        require_positive("accrual", accrual)
        if scenario.horizon is not None:
            raise InputError("Give either --days or --accrual, not both.")
        scenario = replace(scenario, horizon=_ANY_SIZE / accrual)
    truth = replace(scenario, n=_ANY_SIZE).build(file)
    with working("Simulating") as progress:
        plan = plan_size(truth, goal, power=power, accrual=accrual, progress=progress, **options)
    print_scenario(truth, goal, options["costs"], sized=False)
    print(
        f"\nFor {power:.0%} power on the {goal}, in {options['replicates']:,} simulated "
        "experiments of each design:"
    )
    table = (
        plan.summary.astype({"people": int})
        .round({"regret": 0})
        .rename(columns={"regret": "given a worse arm"})
    )
    print_table(table.reset_index())
    print(
        "Create either with this --goal and its people as --planned-size. "
        "For the fixed one, add --policy equal --no-interim-looks."
    )
    if out:
        write_table(plan.summary.assign(better=truth.better).reset_index(), out)


def _print_plan(plan: "PowerPlan") -> None:
    import pandas as pd

    from sojourn.cli.terminal import print_table

    summary = plan.summary
    table = {
        "floor": summary.index,
        "given a worse arm": [
            f"{mean:,.0f} ± {se:.1f}" for mean, se in summary[["regret", "regret_se"]].values
        ],
        "in 1 run of 10, over": summary["regret_q90"].map("{:,.0f}".format),
        "chance of a verdict": [
            f"{p:.1%} ± {100 * se:.1f}" for p, se in summary[["power", "power_se"]].values
        ],
    }
    print_table(pd.DataFrame(table))
    print(
        "A floor is the least share of each arm; the last row is equal allocation. ± is a standard error.\n"
    )
    usual, equal = summary.loc[plan.default_floor], summary.iloc[-1]
    print(
        f"At the default floor of {plan.default_floor:.3g}, about {usual['regret']:,.0f} people "
        f"get a worse arm, against {equal['regret']:,.0f} with equal allocation."
    )
    print(f"The chance of a verdict is then {usual['power']:.0%}.")
    if plan.floor is None:
        print(
            f"No floor gives {plan.power:.0%} power; the most is {summary['power'].max():.0%}. "
            "It takes more people, or more time for events to come."
        )
    elif plan.floor <= plan.default_floor:
        print(f"That meets the target of {plan.power:.0%} power. A floor of {plan.floor:.3g} would do.")
    else:
        cost = summary["regret"][plan.floor] - usual["regret"]
        print(
            f"A floor of {plan.floor:.3g} buys {plan.power:.0%} power, "
            f"and gives {cost:,.0f} more people a worse arm."
        )


def _calculated(
    calculator: "Design", cutpoint: float | None, rate_factor: float | None
) -> "dict[str, pd.DataFrame]":
    """Return the calculator's tables by their titles."""
    import pandas as pd

    plans = {"survival": calculator.survival(), "best cutpoint": calculator.dichotomised()}
    if cutpoint is not None:
        plans["your cutpoint"] = calculator.dichotomised(cutpoint)
    settings = ["design", "cutpoint", "precision"]
    expected = pd.DataFrame(
        (name, plan.cutpoint, plan.precision, plan.explore_until, round(plan.regret))
        for name, plan in plans.items()
    ).set_axis([*settings, "explore until", "given the worse arm"], axis=1)
    expected["wrong choice"] = [f"{plan.wrong_choice:.1%}" for plan in plans.values()]
    tables = {f"Explore-then-commit, calculated. {_PACES[calculator.regime]} at this size:": expected}
    if rate_factor is not None:
        safest = calculator.minimax_survival(rate_factor), calculator.minimax_dichotomised(rate_factor)
        rows = [
            (name, plan.cutpoint, plan.precision, round(plan.regret), round(plan.undeniable_regret))
            for name, plan in zip(("survival", "dichotomised"), safest, strict=True)
        ]
        columns = [*settings, "given the worse arm, at worst", "even if told the hazard"]
        title = f"The safest designs if the hazard may be up to {rate_factor:g} times as high:"
        tables[title] = pd.DataFrame(rows, columns=columns)
    return tables
