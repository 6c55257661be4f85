"""Simulate the trials in docs/data: `python -m scripts.manual.example_data`. Times are in months."""

import numpy as np
import pandas as pd

from scripts.manual.examples import DOCS


def two_stage_trial(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a row per patient and line of treatment.

    The targeted drug helps patients with a marker above 5, and harms the others. Intensive treatment after
    progression helps patients under 65, and harms older ones.
    """
    patients = pd.DataFrame(
        {"id": np.arange(1, n + 1), "age": rng.integers(45, 85, n), "sex": rng.choice(["female", "male"], n)}
    )
    marker = rng.uniform(0, 10, n).round(1)
    follow_up = np.minimum(rng.uniform(30, 60, n), rng.exponential(150, n))
    frailty = 0.02 * (patients["age"] - 65)

    first_arm = rng.choice(["chemo", "targeted"], n)
    benefit = (first_arm == "targeted") * np.clip(0.5 * (marker - 5), -1.3, 1.3)
    death = rng.exponential(30 * np.exp(benefit - frailty))
    progression = rng.exponential(10 * np.exp(benefit / 2))
    first_length = np.minimum.reduce([death, progression, follow_up])
    first = patients.assign(
        stage=1, marker=marker, arm=first_arm, months=first_length, died=death == first_length
    )

    second_arm = rng.choice(["gentle", "intensive"], n)
    benefit = (second_arm == "intensive") * np.clip(0.12 * (65 - patients["age"]), -1.2, 1.2)
    death = rng.exponential(14 * np.exp(benefit - frailty))
    second_length = np.minimum(death, follow_up - first_length)
    second = patients.assign(
        stage=2, marker=marker, arm=second_arm, months=second_length, died=death == second_length
    )

    table = pd.concat([first, second[progression == first_length]]).sort_values(["id", "stage"])
    table = table.astype({"died": int}).round({"months": 2})
    return table[["id", "stage", "age", "sex", "marker", "arm", "months", "died"]]


def one_stage_trial(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a row per patient, whose `event` is a relapse or a death and whose `status` says which.

    The drug delays relapse in patients with a marker above 3, and hastens it in the others.
    """
    table = pd.DataFrame(
        {
            "id": np.arange(1, n + 1),
            "age": rng.integers(45, 85, n),
            "sex": rng.choice(["female", "male"], n),
            "marker": rng.uniform(0, 10, n).round(1),
            "arm": rng.choice(["drug", "placebo"], n),
        }
    )
    benefit = (table["arm"] == "drug") * 0.22 * (table["marker"] - 3)
    relapse = rng.exponential(24 * np.exp(benefit - 0.02 * (table["age"] - 65)))
    death = rng.exponential(120 * np.exp(-0.05 * (table["age"] - 65)))
    months = np.minimum.reduce([relapse, death, rng.uniform(30, 60, n)])
    status = np.select([relapse == months, death == months], ["relapse", "death"], "censored")
    return table.assign(months=months.round(2), event=(status != "censored").astype(int), status=status)


if __name__ == "__main__":
    for trial in (two_stage_trial, one_stage_trial):
        trial(1000, np.random.default_rng(0)).to_csv(DOCS / "data" / f"{trial.__name__}.csv", index=False)
