"""`sojourn simulate`: policies compared on assumed or replayed outcomes."""

from dataclasses import asdict, dataclass, fields, replace
from math import log
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from sojourn.cli.bandits.scenario_options import ScenarioOptions, print_scenario
from sojourn.cli.bandits.simulation_options import SimulationOptions, check_folder, write_plots
from sojourn.cli.goal_options import GoalOptions, ResourceOptions
from sojourn.cli.lists import flag, items, numbers
from sojourn.cli.outputs import check_outputs, write_table
from sojourn.errors import InputError, require_choice, require_positive

if TYPE_CHECKING:
    from sojourn.bandits.goals import Goal
    from sojourn.bandits.policies.base import Policy
    from sojourn.bandits.results import Simulation
    from sojourn.bandits.scenarios.scenario import Scenario

_SHARES = {
    "best_arm_wins": "best arm wins",
    "power": "verdict",
    "wrong_verdict": "wrong verdict",
    "type_i_error": "false claim",
    "equivalent": "equivalent",
    "coverage": "coverage",
}


@Parameter(name="*", group="The policies")
@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """The policies to compare. Each setting goes to those that have it.

    Parameters
    ----------
    policies
        Any of default, goal-thompson, horizon-thompson, survival-thompson, balance, survival-etc,
        dichotomised-thompson, dichotomised-etc, naive, equal and personalised-thompson, with commas between
        them. By default, default, survival-thompson, dichotomised-thompson, equal and, with covariates,
        personalised-thompson.
    floor
        The least probability of each arm. By default 0.1 over the number of arms, or 0.02 to seek a verdict.
    control_share
        A fixed probability for the first arm.
    max_age
        Survival policies ignore what happens later than this after entry.
    periods
        Survival policies compare people within this many periods of entry.
    urgency
        How much less Horizon Thompson sampling explores as the end nears.
    sharpness
        What the personalised policy divides its posterior variance by from the start.
    expected_interactions
        How many interactions the personalised policy expects beforehand.
    planned_size
        The number of people that policies expect. By default, the true one.
    cutpoint
        The time since entry at which to dichotomise. By default it splits the control's events in half.
    precision
        The target of explore-then-commit. By default the calculator's, for the planning effect.
    planning_hazard_ratio
        The effect that explore-then-commit plans for. By default the true one, where that is constant.
    """

    policies: str | None = None
    floor: float | None = None
    control_share: float | None = None
    max_age: float | None = None
    periods: int | None = None
    urgency: float | None = None
    sharpness: float | None = None
    expected_interactions: float | None = None
    planned_size: int | None = None
    cutpoint: float | None = None
    precision: float | None = None
    planning_hazard_ratio: float | None = None

    def planning_effect(self, scenario: "Scenario") -> float | None:
        """Return the log hazard ratio that explore-then-commit plans for, if one is known."""
        if self.planning_hazard_ratio is not None:
            require_positive("planning_hazard_ratio", self.planning_hazard_ratio)
            return log(self.planning_hazard_ratio)
        effects = scenario.log_hazard_ratios
        return float(effects[1]) if effects is not None and effects.size == 2 and effects[1] else None

    def build(self, scenario: "Scenario", goal: "Goal | None") -> "dict[str, Policy]":
        """Return the policies by their names."""
        from sojourn.bandits.policies.base import Policy, policy_classes
        from sojourn.bandits.policies.default import default_policy

        given = {name: value for name, value in asdict(self).items() if value is not None}
        unused = given.keys() - {"policies", "planning_hazard_ratio"}
        usual_names = "default,survival-thompson,dichotomised-thompson,equal"
        names, built = self.policies or "personalised-thompson," * bool(scenario.population) + usual_names, {}
        for name in items(names):
            require_choice("Each of --policies", name, ("default", *policy_classes()))
            settings: dict[str, Any] = {"name": name}
            if name == "default":
                settings = default_policy(scenario.n, goal=goal).to_dict()
            takes = {field.name for field in fields(policy_classes()[settings["name"]])}
            usual = {"floor": "auto", "planned_size": scenario.n} | ({} if goal is None else {"goal": goal})
            settings |= {key: value for key, value in (usual | given).items() if key in takes}
            if "cutpoint" in takes and self.cutpoint is None:
                settings["cutpoint"] = scenario.median_cutpoint
            if "precision" in takes and self.precision is None:
                settings["precision"] = self._target(scenario, settings.get("cutpoint"))
            built[name] = Policy.from_dict(settings)
            unused -= takes
        if unused:
            raise InputError(f"None of the policies {names} has a {flag(min(unused))}. Leave it out.")
        return built

    def _target(self, scenario: "Scenario", cutpoint: float | None) -> float:
        from sojourn.bandits.design.cutpoints import nearest_design

        if (effect := self.planning_effect(scenario)) is None:
            raise InputError(
                "Explore-then-commit needs two arms, and --planning-hazard-ratio or --precision."
            )
        design = nearest_design(scenario, effect)
        return (design.survival() if cutpoint is None else design.dichotomised(cutpoint)).precision


def simulate(
    file: Path | None = None,
    /,
    *,
    scenario: ScenarioOptions,
    aim: GoalOptions = GoalOptions(),
    resources: ResourceOptions = ResourceOptions(),
    stratify: bool = True,
    compared: PolicyOptions | None = None,
    runs: SimulationOptions | None = None,
    inference: bool = True,
    out: Path | None = None,
    plots: Path | None = None,
    cutpoints: str | None = None,
) -> None:
    """Compare policies on assumed outcomes, a trial's patients or a published figure.

    Parameters
    ----------
    file
        A trial's patients, whose outcomes are replayed.
    stratify
        Whether the experiment allows for the strata of --strata.
    inference
        Whether to measure how often a verdict is reached.
    out
        Write the summary to this CSV file.
    plots
        Draw regret over time, each policy's allocation, and regret against the cutpoint in this folder.
    cutpoints
        The cutpoints of that last plot, as 7,14,28. By default, quantiles of the control's events.
    """
    from sojourn.bandits import simulation
    from sojourn.bandits.design.cutpoints import sweep_cutpoints
    from sojourn.cli.terminal import working

    truth, compared = scenario.build(file), compared or PolicyOptions()
    stated: dict[str, Any] = {**aim.arguments(), **resources.arguments(), "stratify": stratify}
    if stated["costs"] and compared.policies is None:  # the other usual ones cannot weigh costs
        compared = replace(compared, policies="default,equal")
    policies = compared.build(truth, stated["goal"])
    check_outputs(out, inputs=scenario.inputs(file))
    check_folder(plots)
    if cutpoints and not plots:
        raise InputError("--cutpoints are those of a plot. Give --plots too, or --cutpoint for the policies.")
    has_cutpoint_plot = not (truth.circumstances or stated["capacity"] or stated["costs"])
    if cutpoints and not has_cutpoint_plot:
        raise InputError(
            "--cutpoints cannot be tried with strata, clusters, limits, costs, competing events or delays."
        )
    cuts = None if cutpoints is None else numbers("cutpoints", cutpoints)
    settings = vars(runs or SimulationOptions())
    with working("Simulating") as progress:
        result = simulation.simulate(
            truth, policies, inference=inference, progress=progress, **stated, **settings
        )
    print_scenario(truth, stated["goal"], stated["costs"])
    _print_result(result, policies)
    if out:
        write_table(result.summary.assign(better=truth.better).reset_index(), out)
    if plots:
        from sojourn.reports import bandit_plots

        drawn = {f"allocation_{name}": bandit_plots.plot_allocation(result, name) for name in policies}
        drawn["regret"] = bandit_plots.plot_regret(result)
        if has_cutpoint_plot:
            effect, floor = compared.planning_effect(truth), next(iter(policies.values())).floor
            with working("Trying cutpoints") as progress:
                sweep = sweep_cutpoints(
                    truth, cuts, log_hazard_ratio=effect, floor=floor, progress=progress, **settings
                )
            drawn["regret_by_cutpoint"] = bandit_plots.plot_regret_by_cutpoint(sweep)
        write_plots(drawn, plots)


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float | int) else str(value)


def _print_result(result: "Simulation", policies: "dict[str, Policy]") -> None:
    from sojourn.cli.terminal import print_table

    summary = result.summary.dropna(axis=1, how="all")
    table = summary[[]].assign(regret=summary["regret"].map("{:,.1f}".format))
    table["se"] = result.summary["regret_se"].map("{:.1f}".format)
    for column, title in {"regret_q90": "90% below", "regret_q99": "99% below"}.items():
        table[title] = summary[column].map("{:,.0f}".format)
    for column in filter(summary.__contains__, _SHARES):
        table[_SHARES[column]] = summary[column].map("{:.1%}".format, na_action="ignore").fillna("")
    print(
        f"\nIn {result.replicates:,} simulated experiments. Regret is the number of people given a worse arm."
    )
    print_table(table.reset_index())
    for name, policy in policies.items():
        settings = vars(policy) | {"floor": policy.floor_among(len(result.arms), policy.control_share or 0)}
        shown = (f"{key} {_short(value)}" for key, value in settings.items() if value is not None)
        print(f"{name}: {', '.join(shown)}")
