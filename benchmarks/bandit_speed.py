"""The cost of an arrival on one thread, against refitting R's coxph.fit from a warm start.

Our times cover the risk sets, the fit and the decision. R's cover the fit alone, on data prepared beforehand.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import best_time, run_r, unless_absent

LIVE_ARRIVALS = 1000


def scenario_of(n, enrolment="even"):
    return sj.Scenario.weibull(
        n, log_hazard_ratios=[0, 0.3], median=0.2, better="shorter", enrolment=enrolment
    )


def runner(scenario, policy, refit, seed=0):
    """Return a function that runs a policy on one cohort."""
    rng = np.random.default_rng(seed)
    cohort, uniforms = scenario.draw(rng), rng.random(scenario.n)
    run = policy.runner(scenario.n, 2, scenario.better, refit)
    return lambda: run(cohort, uniforms)


def our_arrival(scenario, policy, refit):
    """Short runs take several cohorts in turn, so that the processor cannot learn one by heart."""
    runs = [runner(scenario, policy, refit, seed) for seed in range(max(1, 20_000 // scenario.n))]
    return best_time(lambda: [run() for run in runs]) / len(runs) / scenario.n


def r_arrival(scenario, least_seconds):
    """Time R at five moments spread evenly over a run."""
    people, snapshots = runner(scenario, sj.SurvivalThompson(), "lazy")(), []
    for seen in scenario.n * np.arange(1, 10, 2) // 10:
        follow_up, duration = people.entry[seen] - people.entry[:seen], people.duration[:seen]
        columns = {"time": np.minimum(duration, follow_up), "event": 1 * (duration <= follow_up)}
        snapshots.append(pd.DataFrame(columns).assign(snapshot=seen, arm=people.arm[:seen]))
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(snapshots).to_csv(path := Path(folder) / "snapshots.csv", index=False)
        return float(run_r("coxph.R", path, least_seconds))


def live_arrival(n):
    """Time an assignment and an outcome, taken in turn from Python, with n people enrolled."""
    rng, policy = np.random.default_rng(0), sj.default_policy(2 * n)
    people, state = runner(scenario_of(n), policy, "lazy")(), policy.start(2, "shorter")
    ends = people.entry + people.duration
    state.extend(people.arm, people.entry)
    state.record(np.flatnonzero(ends <= 1), ends[ends <= 1], True)
    waiting = iter(rng.permutation(np.flatnonzero(ends > 1)))

    def arrivals():
        for uniform in rng.random(min(LIVE_ARRIVALS, n // 25)):
            now = state.entries[-1] + 1 / n
            state.record(next(waiting), now, True)
            state.assign(uniform, now, now)

    return best_time(arrivals) / min(LIVE_ARRIVALS, n // 25)


def show(label, ours, theirs, target):
    verdict = "met" if theirs / ours >= target else "MISSED"
    times = f"{ours * 1e6:9.2f} against {theirs * 1e6:9.2f} µs"
    print(f"{label:<62}{times}: {theirs / ours:7.2f} times as fast, target {target:g} {verdict}", flush=True)


def against_r(label, ours, scenario, least_seconds, target):
    with unless_absent(f"R beside our {ours * 1e6:.2f} µs ({label})"):
        show(f"{label}, against R", ours, r_arrival(scenario, least_seconds), target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, only to see that it runs")
    quick = parser.parse_args().quick
    sizes, replicates, many, least = (
        ([1000], 10, 20_000, 0.002) if quick else ([1000, 10_000], 1000, 10**6, 0.1)
    )

    for n in sizes:
        for enrolment, target in (("even", 100), ("random", 30)):
            scenario = scenario_of(n, enrolment)
            ours = our_arrival(scenario, sj.SurvivalThompson(), "exact")
            against_r(f"Exact refit, n = {n:,}, {enrolment} entry", ours, scenario, least, target)

    scenario, policy = scenario_of(2000), sj.default_policy(2000)
    seconds = best_time(lambda: sj.simulate(scenario, policy, replicates=replicates, random_state=0))
    against_r("simulate, n = 2,000", seconds / replicates / 2000, scenario, least, 100)

    for refit in ("binned", "lazy"):
        large, small = (our_arrival(scenario_of(n), sj.default_policy(n), refit) for n in (many, 10_000))
        show(f"Refit {refit}, n = {many:,}, against n = 10,000", large, small, 0.5)
    show(f"Live, n = {many:,}, against n = 10,000", live_arrival(many), live_arrival(10_000), 0.5)
