"""Each feature through each interface, as a function of a study that prepares the call to be timed."""

import io
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import httpx
import numpy as np
from sklearn.base import clone

import sojourn as sj
from benchmarks import comparator_speed, experiment_speed
from sojourn.cli import main
from sojourn.cli.regimes.method_options import METHODS, WITHOUT_CRITERION
from sojourn.service.app import create_app
from tests.service.serving import TOKEN, serving

CRITERION = sj.RestrictedMean(8)
SHAPES = {
    "500 covariates": {"n_covariates": 500},
    "10 stages": {"n_stages": 10},
    "10 arms": {"n_arms": 10},
    "1,000 levels": {"n_levels": 1000},
}
REPLICATES, PEOPLE_PER_REQUEST = 100, 10_000


class Study(ExitStack):
    """A simulated trial and experiment of `n` people, each part made when first needed."""

    def __init__(self, n, n_covariates=5, n_stages=3, n_arms=2, n_levels=0):
        super().__init__()

        def log_hazards(stage, z, first):
            sides = np.linspace(-0.5, 0.5, n_arms)
            return [-2.5 + 0.5 * z[:, 2] + side * (z[:, 0] - z[:, 1]) for side in sides]

        self.n, self.n_levels = n, n_levels
        self.world = sj.HazardWorld(log_hazards, n_stages, n_covariates)
        self.covariates = self.world.covariates + ["site"] * bool(n_levels)
        self.folder = Path(self.enter_context(TemporaryDirectory()))

    @cached_property
    def table(self):
        table = self.world.sample(self.n, 0)
        return (
            table.assign(site="site " + (table["id"] % self.n_levels).astype(str)) if self.n_levels else table
        )

    @cached_property
    def file(self):
        self.table.to_csv(self.folder / "trial.csv", index=False)
        return self.folder / "trial.csv"

    def roles(self, rewards=False):
        outcome = {"reward": "time"} if rewards else {"time": "time", "event": "event"}
        return {"id": "id", "stage": "stage", "arm": "arm", **outcome}

    def read(self, table, rewards=False):
        return sj.Trajectories.from_long(table, covariates=self.covariates, **self.roles(rewards))

    def flags(self, rewards=False):
        roles = " ".join(f"--{role} {name}" for role, name in self.roles(rewards).items())
        return f"{self.file} {roles} --covariates {','.join(self.covariates)}"

    @cached_property
    def data(self):
        return self.read(self.table)

    @cached_property
    def learner(self):
        return sj.RegimeLearner(CRITERION, random_state=0, n_jobs=1)

    @cached_property
    def regime(self):
        return self.learner if hasattr(self.learner, "schema_") else self.learner.fit(self.data)

    @cached_property
    def saved(self):
        self.regime.save(self.folder / "regime.sojourn")
        return self.folder / "regime.sojourn"

    @cached_property
    def scenario(self):
        return sj.Scenario.weibull(self.n, rate=5.0, log_hazard_ratios=[0, 0.4], better="shorter")

    def experiment(self):
        """Return a new experiment in which `n` people have arms and outcomes, and its file."""
        file = Path(mkdtemp(dir=self.folder), "experiment.db")
        experiment = self.enter_context(experiment_speed.create(file))
        experiment_speed.enrol(experiment, self.n)
        return experiment, file

    def client(self, experiment):
        address = self.enter_context(serving(create_app(experiment, TOKEN)))
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return self.enter_context(
            httpx.Client(base_url=address, headers=headers, timeout=None, trust_env=False)
        )


def command(words):
    def run():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
            status = main(words.split())
        if status:
            raise sj.InputError(messages.getvalue().splitlines()[-1])

    return run


def assign(interface, study):
    experiment, file = study.experiment()
    people = experiment_speed.next_people(experiment, study.n)
    if interface == "library":
        return partial(experiment.assign_batch, people)
    if interface == "command":
        people.to_csv(file.with_name("people.csv"), index=False)
        return command(f"experiment assign {file} {file.with_name('people.csv')} --out {file}.csv")
    client, rows = study.client(experiment), people.to_dict("records")
    batches = [rows[first : first + PEOPLE_PER_REQUEST] for first in range(0, len(rows), PEOPLE_PER_REQUEST)]
    return lambda: [client.post("/assignments/batch", json={"people": b}).raise_for_status() for b in batches]


def status(interface, study):
    experiment, file = study.experiment()
    if interface == "http":
        client = study.client(experiment)
        return lambda: client.get("/status").raise_for_status()
    return experiment.status if interface == "library" else command(f"experiment status {file}")


def comparator(method):
    learner = next(
        each for each in comparator_speed.METHODS.values() if type(each).__name__ == METHODS[method]
    )
    rewards = method == "q-learning"
    goal = "" if method in WITHOUT_CRITERION else "--horizon 10"
    goal = "--survival-at 5" if method == "rule-search" else goal

    def prepare(interface, study):
        if method == "rule-search":  # it takes no third stage
            study = study.enter_context(Study(study.n, n_stages=2))
        if interface == "library":
            return partial(clone(learner).fit, study.read(study.table, rewards))
        return command(f"learn {study.flags(rewards)} --method {method} {goal} --out {study.folder}/out")

    return {interface: partial(prepare, interface) for interface in ("library", "command")}


LEARNING = "--horizon 8 --seed 0 --n-jobs 1"
SCENARIO = f"--days 1 --rate 5 --log-hazard-ratios 0,0.4 --better shorter --seed 0 --replicates {REPLICATES}"
SIMULATION = {"replicates": REPLICATES, "random_state": 0}
FEATURES = {
    "read": {"library": lambda s: partial(s.read, s.file)},
    "learn": {
        "library": lambda s: partial(s.learner.fit, s.data),
        "command": lambda s: command(f"learn {s.flags()} {LEARNING} --out {s.folder}/out"),
    },
    "recommend": {
        "library": lambda s: partial(s.regime.recommend, s.table),
        "command": lambda s: command(f"recommend {s.saved} {s.file} --out {s.folder}/out"),
    },
    "evaluate": {
        "library": lambda s: partial(sj.evaluate, s.learner, s.data),
        "command": lambda s: command(f"evaluate {s.flags()} {LEARNING}"),
    },
    "explain": {
        "library": lambda s: partial(sj.explain, s.regime, s.data),
        "command": lambda s: command(f"explain {s.saved} {s.file} --n-jobs 1"),
    },
    "report": {
        "library": lambda s: partial(sj.write_report, s.regime, s.data, s.folder / "report.html"),
        "command": lambda s: command(
            f"learn {s.flags()} {LEARNING} --out {s.folder}/out --report {s.folder}/report.html"
        ),
    },
    **{method: comparator(method) for method in METHODS if method != "regime-learner"},
    "simulate": {
        "library": lambda s: partial(sj.simulate, s.scenario, sj.default_policy(s.n), **SIMULATION),
        "command": lambda s: command(f"simulate --people {s.n} {SCENARIO} --policies default"),
    },
    "design": {
        "library": lambda s: partial(sj.plan_power, s.scenario, **SIMULATION),
        "command": lambda s: command(f"design --people {s.n} {SCENARIO}"),
    },
    "assign": {interface: partial(assign, interface) for interface in ("library", "command", "http")},
    "status": {interface: partial(status, interface) for interface in ("library", "command", "http")},
}
#: The features that are also timed on the unusual shapes.
SHAPED = ("read", "learn", "recommend", "evaluate", "explain", "report")
