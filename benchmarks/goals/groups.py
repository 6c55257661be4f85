"""Wrong verdicts and power with strata, clusters, a limit, costs and competing events, at any look.

python -m benchmarks.goals.groups [--runs 1000] [NAME ...]
"""

import argparse

import numpy as np

import sojourn as sj

MEAN, SHARE, RATIO = sj.RestrictedMean(90), sj.SurvivalAt(90), sj.HazardRatio(90)
STRATA = {"strata": [-1.2, -0.4, 0.4, 1.2], "strata_drift": 0.5}
CLINICS = {"clusters": 30, "cluster_sd": 0.5}
HOUSEHOLDS = {"cluster_size": 2, "cluster_sd": 1.0}
LIMIT = {"capacity": {1: 10}, "capacity_period": 7}


def weekly(effects, n=1000, median=60, **settings):
    usual = {"horizon": 140, "batches": 20, "better": "shorter"}
    return sj.Scenario.weibull(n, log_hazard_ratios=effects, median=median, **usual | settings)


def equal_incidence(rates, **settings):
    """Return two arms whose competing events differ, but whose shares with the event by day 90 do not."""
    low, high = -2.0, 2.0
    for _ in range(50):
        scenario = weekly([0, (low + high) / 2], competing_rate=rates, **settings)
        first, second = scenario.values(SHARE)
        low, high = ((low + high) / 2, high) if second > first else (low, (low + high) / 2)
    return scenario


def cases():
    """Yield a name, a scenario in which no arm is best, one in which one is, and simulate's settings."""

    def both(name, effect, goal=MEAN, n_arms=2, options=None, **settings):
        null, real = (weekly([0, size] + [0] * (n_arms - 2), **settings) for size in (0, effect))
        return name, null, real, {"goal": goal} | (options or {})

    yield both("30 clusters", 0.8, **CLINICS)
    yield both("30 clusters, a share", 0.8, SHARE, **CLINICS)
    yield both("30 clusters, a hazard ratio", 0.8, RATIO, **CLINICS)
    yield both("30 clusters in strata", 0.8, **CLINICS, strata=[-0.5, 0, 0.5])
    yield both("30 clusters, one after another", 1.0, cluster_size=33, cluster_sd=0.5, drift=0.5)
    yield both("households", 0.4, **HOUSEHOLDS)
    yield both("strata whose mix drifts", 0.3, **STRATA)
    yield both("the same, ignored", 0.3, options={"stratify": False}, **STRATA)
    yield both("strata, a hazard ratio", 0.3, RATIO, **STRATA)
    yield both("40 strata", 0.3, strata=np.linspace(-1.3, 1.3, 40))
    yield both("a binding limit", 0.4, options=LIMIT, drift=1.0)
    yield both("a binding limit, a share", 1.15, SHARE, options=LIMIT, median=384)
    deaths, leaving = [0.002, 0.012], {"dropout_rate": 0.004}
    real = weekly([0, 0.8], competing_rate=deaths, **leaving)
    yield "competing events that differ", equal_incidence(deaths, **leaving), real, {"goal": SHARE}
    # The second arm has as much less of the event as it has more of the competing one.
    rate = np.log(2) / 60
    null = weekly([0, np.log((rate - 0.006) / rate)], competing_rate=[0.002, 0.008], better="longer")
    real = weekly([0, -0.2], competing_rate=[0.002, 0.008], better="longer")
    yield "the same where longer is better", null, real, {"goal": MEAN}
    gain = -np.diff(weekly([0, 0.3]).values(SHARE))[0]
    yield (
        "a gain that equals its cost",
        weekly([0, 0.3]),
        weekly([0, 0.6]),
        {"goal": SHARE, "costs": {1: gain}},
    )
    everything = STRATA | HOUSEHOLDS | {"competing_rate": 0.002, "reporting_delay": 21, "drift": 0.5}
    yield both("all at once", 0.8, SHARE, options=LIMIT, **everything)
    yield both("all at once, five arms", 1.2, SHARE, 5, options=LIMIT, **everything)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("names", nargs="*")
    arguments, worst = parser.parse_args(), 0.0
    for seed, (name, null, real, options) in enumerate(cases()):
        if arguments.names and not any(word in name for word in arguments.names):
            continue
        without = sj.simulate(null, replicates=arguments.runs, random_state=seed, **options).summary.iloc[0]
        # Power needs no such precision. Both strata's rows meet the same people.
        found = sj.simulate(real, replicates=arguments.runs // 2, random_state=0, **options).summary.iloc[0]
        worst = max(worst, without["wrong_verdict"])
        print(
            f"{name:32} wrong {without['wrong_verdict']:.1%}   with an effect: power {found['power']:.1%}, "
            f"coverage {found['coverage']:.1%}, regret {found['regret']:.0f}",
            flush=True,
        )
    raise SystemExit(bool(worst > 0.05))
