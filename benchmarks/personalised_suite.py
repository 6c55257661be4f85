"""Regret of the personalised policy, against the covariate-blind default and MABWiser's LinTS.

python -m benchmarks.personalised_suite [RUNS [PEER_RUNS [SCENARIO ...]]]; PEER_RUNS of 0 leaves MABWiser out,
and RUNS of 0 runs it alone. $PEER_PYTHON names an interpreter that has it.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import sojourn as sj
from benchmarks.common import run_peer_python, unless_absent
from sojourn.bandits.personalised.model import REPORT_STEPS

#: People, covariates, the median time, the direction, the arms' effects and their interactions.
SUITE = {
    "P1": (2000, 3, 0.05, "shorter", [0, 0], {"x1": [0, 0.5]}),
    "P2": (5000, 10, 0.3, "shorter", [0, 0.1], {"x1": [0, 0.4], "x2": [0, -0.3]}),
    "P3": (4000, 5, 0.1, "longer", [0, 0, 0], {"x1": [0, 0.5, 0], "x2": [0, 0, 0.5]}),
    "P4": (
        10_000,
        15,
        0.2,
        "shorter",
        [0, 0.1, 0, -0.1],
        {"x1": [0, 0.4, 0, 0], "x2": [0, 0, 0.4, 0], "x3": [0, 0, 0, 0.5]},
    ),
    "P5": (6000, 6, 1, "longer", [0, -0.1], {"x3": [0, 0.6]}),
    "H1": (2000, 3, 0.05, "shorter", [0, 0.3], None),
    "H2": (5000, 10, 0.3, "longer", [0, -0.3], None),
    "H3": (6000, 15, 0.1, "shorter", [0, 0.1, 0.2, 0.4], None),
}
#: LinTS's cutpoint is chosen on pilot runs, among these quantiles of the first arm's events.
QUANTILES, PILOT_RUNS = (0.1, 0.2, 0.35, 0.5, 0.7), 10
#: Its default exploration, and a setting that suits rewards of 0 and 1 better.
ALPHAS = (1.0, 0.25)


def scenario_of(name):
    n, p, median, better, effects, interactions = SUITE[name]
    return sj.Scenario.weibull(
        n,
        median=median,
        log_hazard_ratios=effects,
        better=better,
        enrolment="random",
        covariates=p,
        prognostic={f"x{p}": 0.5},
        interactions=interactions,
    )


def lints(scenario, settings, runs, seed):
    rng = np.random.default_rng(seed)
    cohorts = [scenario.draw(rng) for _ in range(runs)]
    columns = zip(
        *((each.entry, each.times, each.features.values, each.best) for each in cohorts), strict=True
    )
    order = {"better": scenario.better, "floor": 0.1 / len(scenario.arms), "steps": REPORT_STEPS}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "cohorts.npz"
        np.savez(file, **dict(zip(("entry", "times", "x", "best"), columns, strict=True)))
        printed = run_peer_python("mabwiser_lints.py", file, json.dumps(order | {"settings": settings}))
    return np.array(json.loads(printed))


def best_lints(scenario, runs):
    """Return, for each alpha, the best cutpoint's quantile and its regrets on new cohorts."""
    grid = [(scenario.event_quantile(share), alpha) for alpha in ALPHAS for share in QUANTILES]
    best = lints(scenario, grid, PILOT_RUNS, 1).mean(axis=1).reshape(len(ALPHAS), -1).argmin(axis=1)
    settings = [grid[row * len(QUANTILES) + column] for row, column in enumerate(best)]
    return zip(ALPHAS, np.take(QUANTILES, best), lints(scenario, settings, runs, 2), strict=True)


def shown(regrets):
    return f"{np.mean(regrets):.0f} ({np.std(regrets, ddof=1) / len(regrets) ** 0.5:.0f})"


def main(runs=500, peer_runs=500, names=()):
    ratios = {}
    for name in names or SUITE:
        scenario, line, rivals = scenario_of(name), [name], {}
        if runs:
            policies = {"ours": sj.PersonalisedThompson(scenario.n), "blind": sj.default_policy(scenario.n)}
            regrets = sj.simulate(
                scenario, policies, replicates=runs, random_state=0, inference=False
            ).regrets
            line.append(f"ours {shown(regrets['ours'])}")
            rivals["blind"] = "", regrets["blind"]
        if peer_runs and scenario.population.interacts:
            with unless_absent("LinTS"):
                for alpha, share, theirs in best_lints(scenario, peer_runs):
                    rivals[f"LinTS alpha {alpha:g}"] = f" cut at quantile {share:g}", theirs
        for rival, (remark, theirs) in rivals.items():
            line.append(f"{rival}{remark} {shown(theirs)}")
            if runs:
                ratios.setdefault((name[0], rival), []).append(regrets["ours"].mean() / theirs.mean())
                line[-1] += f", ratio {ratios[name[0], rival][-1]:.3f}"
        print(" | ".join(line), flush=True)
    for (group, rival), each in ratios.items():
        print(f"{group} against {rival}: mean ratio {np.mean(each):.3f}, largest {max(each):.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), names=sys.argv[3:])
