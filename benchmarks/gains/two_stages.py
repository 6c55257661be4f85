"""Random two-stage worlds in which the first arm also acts after the second decision."""

import numpy as np
import pandas as pd
from scipy.special import expit


class TwoStages:
    """Exponential times. The first arm changes the hazard now, the next marker, and the later hazard."""

    COVARIATES, HORIZON = ("x", "y", "z"), 4

    def __init__(self, number):
        rng = np.random.default_rng([11, number])
        self.now, self.by_x, self.delayed, self.delayed_by_y, self.marker = rng.normal(0, 0.3, 5) * (
            number > 0
        )
        self.planned, self.confounding = number % 2, 0.8 * (number % 3 == 0)
        self.labels = [0, 1] if number % 4 < 2 else [2, 3]

    def first(self, people, arm, rng):
        """Return the first stage's rows, and the second's covariates for everybody."""
        n = len(people)
        life = rng.exponential(
            np.exp(1.8 - 0.4 * people["z"] - (arm - 0.5) * (self.now + self.by_x * people["x"]))
        )
        move = np.full(n, 0.7) if self.planned else rng.exponential(1, n)
        rows = people.assign(stage=1, arm=arm, time=np.minimum(life, move), event=life < move)
        return rows, people.assign(stage=2, z=0.6 * people["z"] + self.marker * arm + rng.normal(0, 0.8, n))

    def later_rate(self, first, second, arm):
        delayed = first["arm"] * (self.delayed + self.delayed_by_y * 2 * (first["y"] > 0))
        return np.exp(-1 + 0.6 * second["z"] + delayed + (arm - 0.5) * (0.6 * second["z"] - 0.2))

    def people(self, n, rng):
        return pd.DataFrame(rng.normal(size=(n, 3)), columns=self.COVARIATES).assign(id=range(n))

    def sample(self, n, seed):
        rng = np.random.default_rng([n, seed])
        people, lost = self.people(n, rng), rng.exponential(10, (2, n))
        first, second = self.first(people, (rng.random(n) < expit(self.confounding * people["z"])) * 1, rng)
        arm = (rng.random(n) < expit(self.confounding * second["z"])) * 1
        life = rng.exponential(1 / self.later_rate(first, second, arm))
        second = second.assign(
            arm=np.take(self.labels, arm), time=np.minimum(life, lost[1]), event=life < lost[1]
        )
        stays = first["time"] < lost[0]
        moved = stays & ~first["event"]
        return pd.concat(
            [
                first.assign(time=np.minimum(first["time"], lost[0]), event=first["event"] & stays),
                second[moved],
            ]
        )

    def first_gains(self, regime, n=40, repeats=300):
        """Return new people, and each one's gain from arm 1 if the regime is followed afterwards."""
        people, values = self.people(n, np.random.default_rng(1)), []
        copies = people.loc[people.index.repeat(repeats)].assign(id=range(n * repeats)).reset_index(drop=True)
        for arm in (0, 1):
            first, second = self.first(copies, arm, np.random.default_rng(2))
            chosen = regime.recommend(pd.concat([first.assign(event=False), second]))["arm"] == self.labels[1]
            rate, left = (
                self.later_rate(first, second, chosen * 1),
                (self.HORIZON - first["time"]).clip(lower=0),
            )
            lived = self.HORIZON - left + ~first["event"] * -np.expm1(-rate * left) / rate
            values.append(lived.to_numpy().reshape(n, repeats).mean(axis=1))
        return people.assign(stage=1), values[1] - values[0]
