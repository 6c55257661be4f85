"""Survival against dichotomised bandits on the outcomes of real trials.

python -m benchmarks.replay [--replicates 1000] [--no-keep-censoring] [--figures]
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import sojourn as sj
from benchmarks.common import FIGURES, shared_file, unless_absent
from sojourn.bandits.design.cutpoints import nearest_design
from sojourn.reports import style
from sojourn.survival.cox import fit_cox

CONTRASTS = [
    ("survival ETC", "ETC, median cut"),
    ("survival ETC", "ETC, planned cut"),
    ("survival TS", "TS, median cut"),
    ("survival TS", "TS, planned cut"),
    ("default", "TS, median cut"),
    ("default", "equal"),
]


def cox_effect(rows):
    second = (rows["arm"] != rows["arm"].min()).to_numpy(float)[:, None]
    return float(fit_cox(second, rows["time"], rows["event"]).coefficients[0])


def replay(rows, replicates, seed, **settings):
    """Return each policy's regret on one trial. Targets and the planned cut know its hazard ratio."""
    scenario, effect = sj.Scenario.from_data(rows, **settings), cox_effect(rows)
    design = nearest_design(scenario, effect)
    # The calculator's Weibull goes on after the trial's follow-up has ended.
    planned = min(design.dichotomised().cutpoint, scenario.event_quantile(0.95))
    cuts = {"median cut": scenario.median_cutpoint, "planned cut": planned}
    policies = {"survival TS": sj.SurvivalThompson(), "default": sj.default_policy(scenario.n, floor=0)}
    policies |= {f"TS, {name}": sj.DichotomisedThompson(cut) for name, cut in cuts.items()}
    if len(scenario.arms) == 2:
        policies["survival ETC"] = sj.SurvivalExploreThenCommit(design.survival().precision)
        for name, cut in cuts.items():
            policies[f"ETC, {name}"] = sj.DichotomisedExploreThenCommit(
                cut, design.dichotomised(cut).precision
            )
    result = sj.simulate(scenario, policies, replicates=replicates, random_state=seed, inference=False)
    regrets = result.regrets.assign(equal=scenario.n * np.mean(~scenario.best))
    if len(scenario.arms) > 2:
        return regrets, {"n": scenario.n}
    cox_prefers = int((effect > 0) == (scenario.better == "shorter"))
    return regrets, {"n": scenario.n, "hazard ratio": np.exp(effect), "agree": scenario.best[cox_prefers]}


def pooled(trials):
    """Compare total regret over trials. Errors are those of simulation, with the trials held fixed."""
    rows = {}
    for ours, theirs in CONTRASTS:
        if all(ours in regrets for regrets in trials):
            total = sum(regrets[theirs].mean() for regrets in trials)
            ratio = sum(regrets[ours].mean() for regrets in trials) / total
            variance = sum((each[ours] - ratio * each[theirs]).sem() ** 2 for each in trials)
            gaps = [each[ours] - each[theirs] for each in trials]
            errors = np.array([gap.mean() / gap.sem() for gap in gaps])
            ratios = [each[ours].mean() / each[theirs].mean() for each in trials]
            rows[f"{ours} / {theirs}"] = {
                "ratio": ratio,
                "se": np.sqrt(variance) / total,
                "least": min(ratios),
                "most": max(ratios),
                "lower": sum(errors < -2),
                "level": sum(abs(errors) <= 2),
                "higher": sum(errors > 2),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def report(title, results):
    table = pd.DataFrame.from_dict(
        {name: facts | regrets.mean().to_dict() for name, (regrets, facts) in results.items()}, orient="index"
    )
    print(f"\n{title}\n{table.round(2).to_string()}")
    print(pooled([regrets for regrets, _ in results.values()]).round(3).to_string(), flush=True)
    return table


def draw_ratios(tables):
    figure = Figure(figsize=(10, 4), layout="constrained")
    methods = {"ETC": "Explore-then-commit", "TS": "Thompson sampling"}
    for (method, title), ax in zip(methods.items(), figure.subplots(1, 2, sharey=True), strict=True):
        style.axes(ax).axhline(1, color=style.GREY, linewidth=1)
        for (source, table), marker in zip(tables.items(), "o^", strict=True):
            effect = np.exp(np.log(table["hazard ratio"]).abs())
            for index, cut in enumerate(("median cut", "planned cut")):
                ratio = table[f"survival {method}"] / table[f"{method}, {cut}"]
                ax.scatter(
                    effect, ratio, 20, style.colour(index), marker=marker, alpha=0.8, label=f"{source}, {cut}"
                )
        ax.set(xscale="log", xlabel="Hazard ratio, larger over smaller", title=title)
        ax.set_xticks([1, 1.25, 1.5, 2, 3, 5], ["1", "1.25", "1.5", "2", "3", "5"])
        ax.minorticks_off()
    figure.axes[0].set_ylabel("Regret, survival ÷ dichotomised")
    figure.axes[0].legend(frameon=False)
    style.save(figure, FIGURES / "replay_ratios.png")


def draw_example(replicates):
    files = (shared_file("data", name) for name in ("digitised_curve.csv", "digitised_at_risk.csv"))
    scenario = sj.Scenario.from_curves(*files, n=2000, better="longer")
    policies = {
        "default": sj.default_policy(scenario.n, floor=0),
        "survival TS": sj.SurvivalThompson(),
        "dichotomised TS": sj.DichotomisedThompson(scenario.median_cutpoint),
    }
    result = sj.simulate(scenario, policies, replicates=replicates, random_state=0, inference=False)
    sweep = sj.sweep_cutpoints(scenario, log_hazard_ratio=np.log(0.68), replicates=replicates, random_state=0)
    figure = Figure(figsize=(14, 3.8), layout="constrained")
    regret, allocation, cutpoints = figure.subplots(1, 3)
    sj.plot_regret(result, regret)
    sj.plot_allocation(result, ax=allocation)
    sj.plot_regret_by_cutpoint(sweep, cutpoints)
    style.save(figure, FIGURES / "replay_example.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--figures", action="store_true", help="redraw the figures of the docs")
    parser.add_argument("--keep-censoring", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    runs = options.replicates
    print(
        f"Mean regret in {runs:,} runs. 'agree': the restricted mean and the Cox model prefer the same arm."
    )

    pairs = enumerate(pd.read_csv(shared_file("data", "oncology_pairs.csv")).groupby("pair"))
    settings = {"better": "longer", "keep_censoring": options.keep_censoring}
    results = {name: replay(rows, runs, seed, **settings) for seed, (name, rows) in pairs}
    tables = {"oncology": report("Oncology pairs", results)}

    penn = pd.read_csv(shared_file("data", "penn_bonus.csv"))
    settings = {"better": "shorter", "entry": "enrol_week"}
    offers = {arm: penn[penn["arm"].isin([0, arm])] for arm in range(1, 7)}
    results = {f"offer {arm}": replay(rows, runs, arm, **settings) for arm, rows in offers.items()}
    tables["bonus"] = report("Pennsylvania bonus, each offer against control", results)
    report(
        "Pennsylvania bonus, all arms",
        {"all": replay(penn, runs, 0, **settings)},
    )
    if options.figures:
        draw_ratios(tables)
        draw_example(runs)


if __name__ == "__main__":
    with unless_absent("the replays"):
        main()
