"""Random one-decision worlds in which each person's gain is known. The default model is tuned on these.

A world draws its covariates, its prognosis, the shape of its effect, how that acts on the times, who is
treated and who is censored. A quarter of them take their covariates from real studies, if those are at hand.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from benchmarks.common import SHARED

STUDIES = SHARED / "data"
REAL = {
    "gbsg": ["age", "meno", "size", "grade", "nodes", "pgr", "er"],
    "pbc": ["age", "sex", "ascites", "edema", "bili", "chol", "albumin", "copper", "trig", "platelet"],
    "flchain": ["age", "sex", "sample.yr", "flc.grp", "creatinine", "mgus"],
}
EFFECTS = ("none", "constant", "line", "lines", "step", "box", "spike", "smooth", "product", "two steps")
TIMES = ("proportional", "log-normal", "proportional", "counted", "proportional", "waning", "early harm")


class GainWorld:
    """The world of a given number."""

    def __init__(self, number, studies=STUDIES):
        rng = self.rng = np.random.default_rng([7, number])
        self.effect_kind, self.time_kind = EFFECTS[number % 10], TIMES[number % 7]
        self.source = ("normal", "uniform", "mixed", list(REAL)[number // 4 % 3])[(number + number // 20) % 4]
        self.table = None
        if self.source in REAL and (studies / f"{self.source}.csv").exists():
            table = pd.read_csv(studies / f"{self.source}.csv")[REAL[self.source]]
            self.table = table.apply(lambda x: x if x.dtype.kind in "if" else x.factorize()[0]).to_numpy(
                float
            )
        self.p = rng.choice([6, 10, 15]) if self.table is None else self.table.shape[1]
        self.correlation = rng.choice([0, 0, 0.4])
        self.sorted = np.sort(self.covariates(4000, rng), axis=0)
        self.rich = [j for j in range(self.p) if len(np.unique(self.sorted[:, j])) > 8]

        self.mean_effect = rng.choice([-1, 1]) * rng.uniform(0.05, 0.45) * (self.effect_kind != "none")
        self.modifier, self.spread = self.shape(self.effect_kind), rng.uniform(0.15, 0.55)
        self.second_modifier = self.shape("line")
        kinds = ["lines", *rng.choice(["line", "step", "box", "smooth"], 2)]
        self.prognosis = [(rng.uniform(0.15, 0.55), self.shape(kind)) for kind in kinds]
        self.selection = rng.choice([0, 0, 1], 3) * rng.uniform(0.4, 1.0, 3) * (number % 3 > 0)
        if number >= 60:  # treatment follows criteria of severity
            self.prognosis[1:] = [
                (rng.uniform(0.3, 0.6), self.shape(kind)) for kind in ("box", rng.choice(["box", "step"]))
            ]
            self.selection = np.append(0, rng.uniform(0.5, 1.1, 2))
        self.lean, self.weibull = rng.choice([0, 0, -0.6]), rng.uniform(0.7, 1.8)
        self.horizon = 1.0
        self.median, self.dropout = np.exp(rng.uniform(-1.2, 0.5)), rng.choice([0.15, 0.5, 1.0])
        self.uneven_dropout = rng.choice([0, 0.5])
        # In the first 40, what modifies the effect acts on the treated alone; in the rest, on both arms.
        self.on_controls = 0 if number < 40 else rng.choice([-0.5, 0.7])

    def covariates(self, n, rng):
        if self.table is not None:
            x = self.table[rng.integers(len(self.table), size=n)]
            # A third of the cells come from other patients, so that no record repeats.
            others = np.column_stack([rng.choice(column, n) for column in self.table.T])
            return np.where(rng.random(x.shape) < 1 / 3, others, x)
        shared = rng.standard_normal((n, 1)) * self.correlation**0.5
        x = shared + rng.standard_normal((n, self.p)) * (1 - self.correlation) ** 0.5
        if self.source == "uniform":
            return stats.norm.cdf(x)
        if self.source != "normal":
            x[:, 0], x[:, 1] = np.exp(x[:, 0]), np.maximum(x[:, 1] + 0.6, 0) ** 2
            x[:, 2], x[:, 3] = x[:, 2] > 0.4, np.digitize(x[:, 3], [-0.6, 0.3, 1.2])
        return x

    def rank(self, x, column):
        seen = self.sorted[:, column][~np.isnan(self.sorted[:, column])]
        ranks = (seen.searchsorted(x[:, column]) + seen.searchsorted(x[:, column], "right")) / 2 / len(seen)
        return np.where(np.isnan(x[:, column]), 0.5, ranks.clip(0.002, 0.998))

    def shape(self, kind):
        """Return a function of the covariates with mean 0 and, unless it is constant, variance 1."""
        rng, rank = self.rng, self.rank
        (one, two), anyone = rng.choice(self.rich, 2, replace=False), rng.integers(self.p)
        cuts, signs, slopes = rng.uniform(0.25, 0.75, 2), rng.choice([-1, 1], 2), rng.normal(size=self.p)
        slopes *= (rng.random(self.p) < 0.4) | (np.arange(self.p) == one)
        tied = max(self.rich, key=lambda j: np.mean(self.sorted[:, j] == self.sorted[0, j]))
        waves, phase = rng.uniform(3, 7), rng.uniform(0, np.pi)

        def line(x, column):
            return rank(x, column) if self.source == "uniform" else stats.norm.ppf(rank(x, column))

        def step(x, column, index):
            return signs[index] * (rank(x, column) - cuts[index]) > 0

        raw = {
            "line": lambda x: line(x, anyone),
            "lines": lambda x: sum(slope * line(x, j) for j, slope in enumerate(slopes) if slope),
            "step": lambda x: step(x, one, 0),
            "box": lambda x: step(x, one, 0) & step(x, two, 1),
            "spike": lambda x: x[:, tied] <= self.sorted[600, tied],
            "smooth": lambda x: np.sin(waves * rank(x, one) + phase),
            "product": lambda x: (rank(x, one) - 0.3) * (rank(x, two) - 0.4),
            "two steps": lambda x: step(x, one, 0) - 0.7 * step(x, two, 1),
        }.get(kind, lambda x: np.zeros(len(x)))
        values = raw(self.covariates(4000, rng)) * 1.0
        return lambda x: signs[0] * (raw(x) - values.mean()) / (values.std() + 1e-12)

    def parts(self, x):
        """Return each person's log risk, and what treatment adds to it."""
        risk = sum(size * shape(x) for size, shape in self.prognosis)
        risk = risk + self.on_controls * self.spread * self.modifier(x)
        return risk, self.mean_effect + self.spread * self.modifier(x), self.second_modifier(x)

    def quantile(self, parts, arm, u):
        risk, effect, frailty = parts
        if self.time_kind == "log-normal":
            return self.median * np.exp((stats.norm.ppf(u) - 0.8 * (risk + arm * effect)) / self.weibull)
        if self.time_kind == "counted":
            mean = np.maximum(6 * self.median * (1 - 0.35 * risk) - 2 * arm * effect, 0.3)
            return np.maximum(np.round(mean + np.sqrt(mean) * stats.norm.ppf(u)), 1) / 6
        if self.time_kind == "early harm":
            early = arm * expit(-2.6 + 0.7 * frailty) * (self.effect_kind != "none")
            later = np.clip((u - early) / (1 - early), 0, 1)
            hazard = -np.log1p(-later) / np.exp(risk + arm * effect)
            return np.where(u < early, 0.03 * u, self.median * (hazard / np.log(2)) ** (1 / self.weibull))
        hazard = -np.log1p(-u) / np.exp(risk)
        if self.time_kind == "waning":
            ratio, turn = np.exp(1.5 * arm * effect), 0.35
            hazard = np.where(hazard < turn * ratio, hazard / ratio, hazard - turn * (ratio - 1))
        else:
            hazard = hazard / np.exp(arm * effect)
        return self.median * (hazard / np.log(2)) ** (1 / self.weibull)

    def sample(self, n, seed):
        rng = np.random.default_rng([n, seed])
        x = self.covariates(n, rng)
        odds = self.lean + sum(
            s * shape(x) for s, (_, shape) in zip(self.selection, self.prognosis, strict=True)
        )
        arm, parts = (rng.random(n) < expit(odds).clip(0.08, 0.92)) * 1, self.parts(x)
        life = self.quantile(parts, arm, rng.random(n))
        lost = rng.exponential(size=n) / self.dropout / np.exp(self.uneven_dropout * (parts[0] + arm - 0.5))
        return _frame(x).assign(arm=arm, time=np.minimum(life, lost), event=(life <= lost) * 1)

    def new_people(self, n=1000):
        """Return their covariates, and their restricted means under each arm, of shape (n, 2)."""
        x = self.covariates(n, np.random.default_rng(1))
        parts, draws = self.parts(x), (np.arange(500)[:, None] + 0.5) / 500
        values = [np.minimum(self.quantile(parts, arm, draws), self.horizon).mean(axis=0) for arm in (0, 1)]
        return _frame(x), np.column_stack(values)

    def survival(self, people, times):
        """Return these people's true curves, of shape (n, 2, n_times)."""
        parts, draws = self.parts(people.to_numpy()), (np.arange(1000)[:, None] + 0.5) / 1000
        lives = np.stack([self.quantile(parts, arm, draws) for arm in (0, 1)], axis=2)
        return (lives[..., None] > times + 1e-9).mean(axis=0)

    def __str__(self):
        return f"{self.effect_kind}, {self.time_kind}, {self.source}" + ", confounded" * bool(
            self.selection.any()
        )


def _frame(x):
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(x.shape[1])])
