"""The simulated figures of docs/measurements.md: `python -m benchmarks.comparator_accuracy`."""

import warnings

import numpy as np
import pandas as pd

import sojourn as sj

BLIPS = np.array([0.3, -0.6, -0.2, 0.8])


def one_stage(table, time, lost, **options):
    table = table.assign(time=np.minimum(time, lost), event=time < lost)
    covariates = [name for name in table if name.startswith("x")]
    return sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=covariates, **options
    )


def blips_of(learner, data):
    return learner.fit(data).coefficients().query("part == 'blip'")


def censoring_bias(n=400_000):
    rng = np.random.default_rng(0)
    x, arm = rng.uniform(-1, 1, n), rng.integers(2, size=n)
    time, lost = np.exp(0.5 * x + arm * (0.3 - 0.6 * x) + 0.7 * rng.normal(size=n)), rng.exponential(4.5, n)
    data = one_stage(pd.DataFrame({"x": x, "arm": arm}), time, lost)
    print(f"True blip {BLIPS[:2]}, {np.mean(lost < time):.0%} censored")
    for censoring in ("cox", "logistic"):
        print(
            f"  {censoring}: {blips_of(sj.DWSurv(censoring=censoring), data)['estimate'].to_numpy().round(3)}"
        )


def two_stages(n, rng):
    """Both stages' models hold: the first stage lasts what is left of the time under the best second arm."""
    (x1, x2), (a1, a2) = rng.uniform(-1, 1, (2, n)), rng.integers(2, size=(2, n))
    gain, base = BLIPS[2] + BLIPS[3] * x2, 0.2 * x2 + 0.3 * rng.normal(size=n) - 1
    whole = np.exp(2 + 0.5 * x1 + a1 * (BLIPS[0] + BLIPS[1] * x1) + 0.3 * rng.normal(size=n))
    first, second = np.maximum(whole - np.exp(base + gain.clip(0)), 0), np.exp(base + a2 * gain)
    lost = rng.exponential(30, n)
    table = pd.DataFrame({"x1": x1, "a1": a1, "t1": np.minimum(first, lost), "event": first + second < lost})
    table = table.join(
        pd.DataFrame({"x2": x2, "a2": a2, "t2": np.minimum(second, lost - first)})[first < lost]
    )
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": "event"}
    return sj.Trajectories.from_wide(table, **roles, covariates=[["x1"], ["x2"]])


def coverage(n=500, runs=600):
    rng = np.random.default_rng(0)
    trials = [two_stages(n, rng) for _ in range(runs)]
    for method in (sj.BackwardAFT, sj.DWSurv):
        tables = (blips_of(method([["x1"], ["x2"]]), data) for data in trials)
        covered = np.mean([(each["lower"] < BLIPS) & (each["upper"] > BLIPS) for each in tables], axis=0)
        print(f"{method.__name__}: 95% sandwich intervals of the four blip terms cover {covered.round(3)}")


def agreement(n=1_000, runs=40):
    shares = {True: [], False: []}
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        (x1, x2), arm, lost = rng.uniform(-1, 1, (2, n)), rng.choice([-1, 1], n), rng.uniform(0, 10, n)
        table = pd.DataFrame({"x1": x1, "x2": x2, "arm": arm, "chance": 0.5})
        time = np.exp(0.8 * arm * (x1 - x2) + 0.3 * rng.normal(size=n))
        data = one_stage(table, time, lost, propensity="chance")
        for residualise, each in shares.items():
            learner = sj.OutcomeWeightedLearning(
                sj.RestrictedMean(3), random_state=0, residualise=residualise
            )
            each.append(np.mean(learner.fit(data).recommend(table)["arm"] == np.sign(x1 - x2)))
    for residualise, each in shares.items():
        print(f"{residualise=}: agreement with the best rule {np.mean(each):.3f}, at least {min(each):.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sj.SojournWarning)
    censoring_bias()
    coverage()
    agreement()
