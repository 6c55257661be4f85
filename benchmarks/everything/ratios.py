"""Costs against each other: as a study grows in one direction, between features, and on two threads."""

from functools import partial

import numpy as np

import sojourn as sj
from benchmarks.everything.features import CRITERION, FEATURES, Study
from benchmarks.everything.measuring import cost, measure, print_head, print_row

#: Each direction's smaller size, and the rest of the study.
DIRECTIONS = {
    "n_arms": (10, {"n": 3000, "n_stages": 2}),
    "n_stages": (10, {"n": 400}),
    "n_covariates": (50, {"n": 1000, "n_stages": 1}),
    "many covariates": (1999, {"n": 1000, "n_stages": 1}),
}


def costs(study, features):
    return [measure(FEATURES[feature]["library"](study)) for feature in features]


def tenfold(n=None):
    features = "learn", "recommend", "evaluate"
    with Study(200) as small:
        costs(small, features)
    print_head("Ten times the", "Feature", "Before", "After", "Time (limit 12)", "Memory (limit 12)")
    for direction, (size, rest) in DIRECTIONS.items():
        setting, measured = direction.replace("many ", "n_"), []
        for each in size, 10 * size:
            with Study(**rest | {setting: each, "n": n or rest["n"]}) as study:
                measured.append(costs(study, features))
        for feature, before, after in zip(features, *measured, strict=True):
            print_growth(f"{size:,} {setting[2:]}", feature, before, after)
    for feature, goal in ("simulate, with a goal", sj.RestrictedMean(0.3)), ("simulate, without", None):
        _, before, after = (simulation_cost(n or 5000, n_arms, goal) for n_arms in (3, 10, 100))
        print_growth("10 arms", feature, before, after)


def print_growth(direction, feature, before, after):
    growth = (f"{more / less:.1f}" if less else "" for less, more in zip(before, after, strict=True))
    print_row(direction, feature, cost(*before), cost(*after), *growth)


def simulation_cost(n, n_arms, goal):
    ratios = np.linspace(0, 0.4, n_arms)
    scenario = sj.Scenario.weibull(n, rate=5.0, log_hazard_ratios=ratios, better="shorter")
    policy = sj.default_policy(n, goal=goal)
    return measure(partial(sj.simulate, scenario, policy, goal=goal, replicates=10, random_state=0, n_jobs=1))


def in_fits(n=None):
    features = "learn", "evaluate", "report"
    with Study(200) as small:
        costs(small, features)
    print_head(
        "Patients, covariates, stages, arms",
        "Fit",
        "`evaluate` in fits (limit 6)",
        "Report in evaluations (limit 2)",
    )
    for shape in (
        (300, 5, 1, 2),
        (1000, 5, 3, 2),
        (5000, 10, 2, 2),
        (10_000, 5, 3, 2),
        (400, 5, 10, 2),
        (2000, 5, 1, 10),
        (400, 500, 1, 2),
    ):
        with Study(n or shape[0], *shape[1:]) as study:
            (fit, _), (evaluation, _), (report, _) = costs(study, features)
            print_row(
                f"{study.n:,}, {str(shape[1:])[1:-1]}",
                f"{fit:.2f} s",
                f"{evaluation / fit:.1f}",
                f"{report / evaluation:.2f}",
            )


def two_threads(n=None):
    def learn(data, n_jobs):
        sj.RegimeLearner(CRITERION, random_state=0, n_jobs=n_jobs).fit(data)

    def evaluate(data, n_jobs):
        sj.evaluate(sj.RegimeLearner(CRITERION), data, n_jobs=n_jobs)

    with Study(3000) as small:
        evaluate(small.data, 2)
    print_head("Feature", "Patients", "Stages", "One thread", "Two", "Times as fast (target 1.6)")
    sizes = {
        learn: [(1000, 3), (10_000, 1), (10_000, 3), (100_000, 3)],
        evaluate: [(1000, 3), (10_000, 1), (10_000, 3)],
    }
    for work, shapes in sizes.items():
        for size, n_stages in shapes:
            with Study(n or size, n_stages=n_stages) as study:
                runs = [
                    [measure(partial(work, study.data, n_jobs))[0] for n_jobs in (1, 2)]
                    for _ in range(3 if work is learn else 1)
                ]
                one, two = map(min, zip(*runs, strict=True))
                print_row(
                    work.__name__,
                    f"{study.n:,}",
                    n_stages,
                    f"{one:.2f} s",
                    f"{two:.2f} s",
                    f"{one / two:.2f}",
                )


RATIOS = {"tenfold": tenfold, "in-fits": in_fits, "two-threads": two_threads}
