"""The theory of explore-then-commit, and simulated regret against the calculator's.

python -m benchmarks.calculator [--replicates 4000] [--figures]
"""

import argparse

import pandas as pd
from matplotlib.figure import Figure

import sojourn as sj
from benchmarks.common import FIGURES
from sojourn.bandits.design import limits
from sojourn.reports import style

# people, Weibull shape, median, log hazard ratio, better
CASES = {
    "F1": (500, 1, 0.02, 0.5, "shorter"),
    "F2": (2000, 1, 0.02, -0.2, "shorter"),
    "F3": (1000, 0.5, 0.02, -0.3, "longer"),
    "F4": (3000, 2, 0.01, 0.8, "shorter"),
    "M1": (1000, 1, 0.2, 0.3, "shorter"),
    "M2": (2000, 0.5, 0.2, 0.1, "shorter"),
    "M3": (1000, 2, 0.2, -0.5, "longer"),
    "M4": (3000, 1, 0.1, 0.4, "longer"),
    "S1": (500, 1, 1, 0.8, "shorter"),
    "S2": (2000, 0.5, 1, -0.3, "shorter"),
    "S3": (2000, 2, 0.6, -0.3, "longer"),
    "S4": (5000, 1, 2, -0.2, "longer"),
}


def print_limits():
    worst, fast = limits.slow_worst_shape(), limits.fast_ratio()
    print(f"Fast events: cut at the {100 * limits.fast_cut_share():.2f}th percentile")
    print(f"  ratio {fast:.4f}; the median {limits.fast_ratio_at(0.5) / fast:.4f} times that")
    print("  rate known up to a factor:", *(f"{f}: {limits.fast_ratio(f):.3f}" for f in (2, 4, 10, 100)))
    print(f"Slow events: at shape 1, cut at {limits.slow_cut_fraction(1):g} of the exploration")
    print(f"  ratio {limits.slow_ratio(1):.4f}; peak {limits.slow_ratio(worst):.4f} at shape {worst:.3f}")
    for pace, rate in (("fast", 1e9), ("slow", 1)):
        designs = [sj.Design(10**power, rate=rate, log_hazard_ratio=0.2) for power in (3, 4, 6, 9)]
        ratios = (f"{each.dichotomised().regret / each.survival().regret:.2f}" for each in designs)
        print(f"Ratio at 1e3, 1e4, 1e6 and 1e9 people, {pace}:", *ratios)


def compare(name, replicates, seed):
    n, shape, median, effect, better = CASES[name]
    design = sj.Design(n, shape=shape, median=median, log_hazard_ratio=effect)
    scenario = sj.Scenario.weibull(
        n, shape=shape, median=median, log_hazard_ratios=[0, effect], better=better
    )
    plans = {
        "survival": design.survival(),
        "best cut": design.dichotomised(),
        "median cut": design.dichotomised(scenario.median_cutpoint),
    }
    policies = {
        method: sj.SurvivalExploreThenCommit(plan.precision)
        if plan.cutpoint is None
        else sj.DichotomisedExploreThenCommit(plan.cutpoint, plan.precision)
        for method, plan in plans.items()
    }
    result = sj.simulate(scenario, policies, replicates=replicates, random_state=seed, inference=False)
    return result.summary[["regret", "regret_se"]].assign(predicted=[plan.regret for plan in plans.values()])


def draw_figures():
    figure = Figure(figsize=(14, 3.8), layout="constrained")
    plots = sj.plot_regimes, sj.plot_ratio_by_shape, sj.plot_ratio_by_uncertainty
    for plot, ax in zip(plots, figure.subplots(1, 3), strict=True):
        plot(ax=ax)
    style.save(figure, FIGURES / "design_limits.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--figures", action="store_true", help="redraw the figure of the docs")
    options = parser.parse_args()
    print_limits()
    if options.figures:
        draw_figures()
    table = pd.concat({name: compare(name, options.replicates, seed) for seed, name in enumerate(CASES)})
    table["ratio"] = table["regret"] / table["predicted"]
    table["errors"] = (table["regret"] - table["predicted"]) / table["regret_se"]
    print(table.round(2).to_string())
    print(
        f"{len(table)} designs, {options.replicates:,} runs each: simulated / predicted from "
        f"{table['ratio'].min():.3f} to {table['ratio'].max():.3f} (mean {table['ratio'].mean():.3f}), "
        f"at most {table['errors'].abs().max():.1f} standard errors apart"
    )


if __name__ == "__main__":
    main()
