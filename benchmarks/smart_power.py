"""The power of planned SMARTs, simulated and analysed as a user would: the table of docs/measurements.md.

python -m benchmarks.smart_power [CASE ...] [--runs 1000] [--outcome-model cox]
"""

import argparse
import time
import warnings

import numpy as np

import sojourn as sj

COMMON = {
    "assessed_at": 3,
    "first_median": 24,
    "better": "longer",
    "accrual": 20,
    "follow_up": 18,
    "dropout": 0.01,
}
NON_RESPONDERS = sj.SmartDesign(
    response={"A": 0.4, "B": 0.35},
    responders={"A": 30, "B": 28},
    non_responders={"A": {"switch": 16, "add": 9}, "B": {"switch": 9, "add": 8}},
    **COMMON,
)
RESPONDERS = sj.SmartDesign(
    response={"A": 0.65, "B": 0.5},
    responders={"A": {"maintain": 30, "observe": 14}, "B": {"maintain": 20, "observe": 14}},
    non_responders={"A": 7, "B": 6},
    **COMMON | {"follow_up": 9, "shape": 1.3},
)
BOTH = sj.SmartDesign(
    response={"A": 0.5, "B": 0.4},
    responders={"A": {"maintain": 32, "observe": 18}, "B": {"maintain": 24, "observe": 18}},
    non_responders={"A": {"switch": 12, "add": 7}, "B": {"switch": 8, "add": 7}},
    **COMMON,
)
MEAN, SURVIVAL = sj.RestrictedMean(24), sj.SurvivalAt(18)
#: The design, the criterion, the aim and any pair.
CASES = {
    "non-responders": (NON_RESPONDERS, MEAN, "pair", ["A then switch", "B then switch"]),
    "responders": (RESPONDERS, SURVIVAL, "pair", ["A then maintain", "A then observe"]),
    "first-arms": (RESPONDERS, MEAN, "first arms", None),
    "both": (BOTH, SURVIVAL, "pair", ["A then maintain or switch", "B then observe or add"]),
    "all": (BOTH, MEAN, "all regimes", None),
    "learning": (BOTH, MEAN, "learning", None),
}


def succeeds(design, criterion, aim, pair, plan, seed, outcome_model):
    n, options = plan.people[aim], {"outcome_model": outcome_model, "most_fixed": 1}
    if aim == "first arms":
        data = sj.Trajectories.from_long(
            design.sample(n, seed),
            where={"stage": 1},
            arm="arm",
            time="total_time",
            event="final_event",
            covariates=[],
            propensity="propensity",
        )
        regimes = {arm: sj.FixedRegime(arm) for arm in design.first_arms}
    else:
        data, regimes = design.trajectories(n, seed), design.regimes
    names = pair or list(regimes)
    result = sj.evaluate_together({name: regimes[name] for name in names}, data, criterion, **options)
    if aim == "learning":
        return plan.values.max() - plan.values[result.summary["estimate"][names].idxmax()] <= plan.tolerance
    if aim == "all regimes":
        return result.embedded_of(names).p_value < 0.05
    contrast = result.contrasts_of(names[0]).loc[names[1]]
    return contrast["lower"] > 0 or contrast["upper"] < 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--outcome-model", default="cox")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    for case in arguments.cases:
        design, criterion, aim, pair = CASES[case]
        began = time.process_time()
        plan = sj.plan_smart(design, criterion, pair=pair)
        planned = time.process_time()
        runs = range(arguments.runs)
        power = np.mean([succeeds(*CASES[case], plan, seed, arguments.outcome_model) for seed in runs])
        print(
            f"{case}: {plan.people[aim]} patients, power {power:.1%} "
            f"(se {np.sqrt(power * (1 - power) / len(runs)):.1%}) for {plan.summary['power'][aim]:.1%}; "
            f"plan {planned - began:.2f} s, run {(time.process_time() - planned) / len(runs):.2f} s",
            flush=True,
        )
