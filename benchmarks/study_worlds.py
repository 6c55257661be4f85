"""Studies as they really come, in which the value of any regime is known by simulating it.

`WORLDS[name].sample(n, seed)` gives the data, and `.value(regime)` the true survival curve's measures under a
fitted regime, or under observed practice for None. Hazards are constant within a stage.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

import sojourn as sj
from sojourn.data.features import Covariate
from sojourn.data.schema import Schema
from sojourn.data.stages import Ending, Stage, StageSchema

#: The order of a stage's rates.
ENDINGS = np.array([Ending.CENSORED, Ending.EVENT, Ending.MOVED_ON, Ending.COMPETING])
NEVER = 1e-12


@dataclass(frozen=True)
class World:
    """Two stages, in which arms and censoring depend on the history. Subclasses change one thing each."""

    #: The patients to draw for a study, of whom about 500 are seen unless it says otherwise.
    n: int = 500
    better: str = "longer"
    criterion = sj.SurvivalAt(1.5, horizon=2)
    n_stages, names, causes, interval = 2, ("x", "z"), (), np.inf
    #: The regime that is evaluated, and the row that it is compared with.
    rule = sj.Rule([lambda history: history["x"] > 0, lambda history: history["z"] > 0])
    rival, rival_arms = "always 1", 1

    def covariates(self, stage, rng, n, before, arm):
        """Return a stage's covariates, given those and the arm of the stage before."""
        if not stage:
            return np.column_stack([rng.uniform(-1, 1, n), rng.integers(2, size=n)])
        return np.column_stack([before[:, 0], rng.random(n) < expit(-0.5 + before[:, 0] + 0.5 * arm)])

    def open_arms(self, stage, arm):
        return np.ones((len(arm), 2), bool)

    def chance(self, stage, x, patients):
        """Return the chance of arm 1."""
        return expit(-0.8 + 0.8 * x[:, 0] + 1.2 * x[:, 1] if stage else 1.2 * x[:, 0])

    def rates(self, stage, covariates, arm):
        """Return the hazards of censoring, the event, moving on and a competing event."""
        x, z = covariates.T
        if not stage:
            return np.exp(-1.2 + 0.9 * x), np.exp(-1.2 + 0.9 * x - 0.8 * arm * x), np.exp(0.3 * x), NEVER
        return (
            np.exp(-1.5 + 0.5 * x + z),
            np.exp(-0.7 + 0.6 * x + 1.2 * z + arm * (0.6 - 1.4 * z)),
            NEVER,
            NEVER,
        )

    def frailty(self, rng, n, sampled):
        """Return each patient's unrecorded factor on the hazard of the event, for each arm."""
        return np.ones((n, 2))

    def observe(self, data, rng):
        """Return what the study sees of a population."""
        return data

    def sample(self, n, seed):
        rng = np.random.default_rng(seed)
        return self.observe(self.population(n, rng, sampled=True), rng)

    def population(self, n, rng, regime=None, sampled=False):
        """Follow patients under a regime, or as practised. Only those of a sample are censored."""
        columns = tuple(map(Covariate, self.names))
        schema = Schema(
            tuple(StageSchema(k + 1, (0, 1), columns) for k in range(self.n_stages)), causes=self.causes
        )
        data, frailty = sj.Trajectories(np.arange(n), (), schema, self.better), self.frailty(rng, n, sampled)
        patients, start, x, arm = np.arange(n), np.zeros(n), None, np.zeros(n, int)
        for k in range(self.n_stages):
            size, is_open = len(patients), self.open_arms(k, arm)
            x = self.covariates(k, rng, size, x, arm).astype(float)
            arm = (
                np.where(is_open.all(axis=1), rng.random(size) < self.chance(k, x, patients), is_open[:, 1])
                * 1
            )
            stage = Stage(patients, x, arm, start, np.full(size, np.nan), np.full(size, Ending.OPEN), is_open)
            if regime is not None:
                arm = regime.choose(replace(data, stages=(*data.stages, stage)), k).arm
            rates = np.array(np.broadcast_arrays(*self.rates(k, x, arm)))
            rates[0] *= 1 if sampled else NEVER
            rates[1] *= frailty[patients, arm]
            times = rng.exponential(1 / rates)
            if k + 1 < self.n_stages:
                times[2] = np.minimum(times[2], self.interval)
            length, ending = times.min(axis=0), ENDINGS[times.argmin(axis=0)]
            cause = np.where(ending == Ending.COMPETING, 0, -1) if self.causes else None
            stage = replace(stage, arm=arm, length=length, ending=ending, cause=cause)
            data, moved = replace(data, stages=(*data.stages, stage)), ending == Ending.MOVED_ON
            patients, start, x, arm = patients[moved], (start + length)[moved], x[moved], arm[moved]
        return data

    def value(self, regime=None, n=1_000_000):
        """Return the true value of each measure that `evaluate` reports, by its name."""
        data, criterion = self.population(n, np.random.default_rng(10**6), regime), self.criterion
        time, event = data.last_seen()
        counted = event | (criterion.counted(self.better) == "any")
        life = np.where(counted, time, np.inf)
        values = {name: each.worth(life).mean() for name, each in criterion.measures.items()}
        for cause, rows in (("the event", event), *((cause, ~event) for cause in self.causes)):
            values[f"incidence of {cause}"] = np.mean(rows & (time <= criterion.judged_at))
        return values


class Competing(World):
    """Arm 1 also raises the hazard of death, which competes with the event."""

    causes = ("death",)

    def rates(self, stage, covariates, arm):
        return *super().rates(stage, covariates, arm)[:3], np.exp(-2 + 0.5 * covariates[:, 0] + arm)


class LateEntry(World):
    """Three in five enter late, later on arm 1 and where x is high; those gone by then are unseen."""

    def observe(self, data, rng):
        first = data.stages[0]
        draws = rng.random(len(data)) ** np.exp(-0.4 * first.covariates[:, 0])
        entry = np.maximum(draws - 0.4, 0) * (1.5 + first.arm)
        return replace(data, at_risk_from=entry).take(entry < data.last_seen()[0])


class Weighted(World):
    """A sample that favours those with an early event, and those with a high x."""

    def observe(self, data, rng):
        time, event = data.last_seen()
        chance = np.where(event & (time < 1), 0.9, 0.3 + 0.3 * (data.stages[0].covariates[:, 0] > 0))
        return replace(data, weights=1 / chance).take(rng.random(len(data)) < chance)


class Clustered(World):
    """Twenty centres, half randomised to each first arm. They differ in their hazards under each arm."""

    N_CLUSTERS = 20
    rule, rival, rival_arms = sj.Rule([0, lambda history: history["z"] > 0]), "always 1", 1

    def chance(self, stage, x, patients):
        return super().chance(stage, x, patients) if stage else patients % 2

    def frailty(self, rng, n, sampled):
        n_clusters = self.N_CLUSTERS if sampled else n
        shared, own = rng.normal(0, 0.4, (n_clusters, 1)), rng.normal(0, 0.2, (n_clusters, 2))
        return np.exp(shared + own)[np.arange(n) % n_clusters]

    def observe(self, data, rng):
        return replace(data, clusters=np.arange(len(data)) % self.N_CLUSTERS)


class Monthly(World):
    """Treatment may start in any of four months. A marker drives the start, and treatment lowers it."""

    criterion = sj.SurvivalAt(4.5, horizon=5)
    n_stages, names, interval = 4, ("marker",), 1.0
    #: Start at once if the marker is high, and otherwise within a month.
    rule, rival, rival_arms = sj.Rule([lambda history: history["marker"] > 0, 1, 1, 1]), "always 0", 0

    def covariates(self, stage, rng, n, before, arm):
        noise = rng.normal(size=(n, 1))
        return 0.7 * before + 0.7 * noise + 0.1 - 0.5 * arm[:, None] if stage else noise

    def open_arms(self, stage, arm):
        return np.column_stack([arm == 0, np.ones(len(arm), bool)])

    def chance(self, stage, x, patients):
        return expit(-1.2 + 0.6 * x[:, 0])

    def rates(self, stage, covariates, arm):
        marker = covariates[:, 0]
        return np.exp(-3.2 + 0.3 * marker), np.exp(-2.2 + 0.6 * marker - 0.4 * arm * marker), NEVER, NEVER


class HeavyCensoring(World):
    """A small trial in which those on the second stage's arm 0 are often lost, the more so if x is high."""

    names = ("x", "y")
    rule, rival, rival_arms = sj.Rule([0, 1]), "always 1", 1

    def covariates(self, stage, rng, n, before, arm):
        return before if stage else rng.normal(size=(n, 2))

    def chance(self, stage, x, patients):
        return expit(0.3 + x[:, 1]) if stage else 0.5

    def rates(self, stage, covariates, arm):
        x, y = covariates.T
        if not stage:
            return 0.1, 0.4 * np.exp(0.3 * x), 4.0, NEVER
        return np.where(arm, 0.25, 1.2 * np.exp(x)), 0.7 * np.exp(0.4 * x + 0.3 * y - 0.3 * arm), NEVER, NEVER


class Thresholds(World):
    """One decision. Those who meet either of two criteria are sicker, and far likelier to be treated."""

    n_stages, names = 1, tuple(f"x{column}" for column in range(10))
    rule, rival, rival_arms = sj.Rule([1]), "always 0", 0

    def covariates(self, stage, rng, n, before, arm):
        return rng.normal(size=(n, 10))

    def severity(self, x):
        return 1.0 * ((x[:, 0] > 0.5) & (x[:, 1] < 0.3)) + 1.0 * ((np.abs(x[:, 2]) > 0.9) & (x[:, 4] > -0.5))

    def chance(self, stage, x, patients):
        return expit(2 * self.severity(x) - 1)

    def rates(self, stage, x, arm):
        return 0.2, np.exp(-1.2 + 1.1 * self.severity(x) + 0.2 * x[:, 5] - 0.3 * arm), NEVER, NEVER


WORLDS = {
    "competing-longer": Competing(),
    "competing-shorter": Competing(better="shorter"),
    "late-entry": LateEntry(650),
    "weights": Weighted(850),
    "clusters": Clustered(),
    "monthly": Monthly(),
    "heavy-censoring": HeavyCensoring(200),
    "thresholds": Thresholds(2000),
}
