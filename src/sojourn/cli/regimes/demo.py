"""`sojourn demo`."""

from pathlib import Path

from sojourn.cli.outputs import write_table
from sojourn.cli.regimes.data_options import DataOptions
from sojourn.cli.regimes.learn import learn
from sojourn.cli.regimes.learner_options import CriterionOptions, LearnerOptions
from sojourn.cli.regimes.recommend import recommend
from sojourn.errors import InputError


def demo(folder: Path = Path("sojourn-demo"), /, *, n: int = 1000, seed: int = 0) -> None:
    """Simulate a three-stage cancer trial, learn a regime from it, and recommend for new patients.

    Parameters
    ----------
    folder
        A new or empty folder for the trial, the regime and the recommendations.
    n
        Patients in the trial.
    seed
        One seed gives one result.
    """
    from sojourn import RestrictedMean, TumourWorld, load
    from sojourn.cli.terminal import working

    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} already holds files; name a new folder, as in `sojourn demo another-folder`."
        )
    world = TumourWorld()
    with working("Simulating"):
        table, arrivals = world.sample(n, seed), world.sample(20, seed + 1)
    folder.mkdir(parents=True, exist_ok=True)
    trial, regime = folder / "trial.csv", folder / "regime.sojourn"
    patients, advice = folder / "new_patients.csv", folder / "recommendations.csv"
    write_table(table, trial)
    write_table(arrivals[arrivals["stage"] == 1][["id", "stage", *world.covariates]], patients)

    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    flags = " ".join(f"--{name} {name}" for name in roles)
    covariates = ",".join(world.covariates)
    print(
        f"$ sojourn learn {trial} {flags} --covariates {covariates} --horizon 10 --seed {seed} --out {regime}"
    )
    data = DataOptions(covariates=covariates, **roles)  # type: ignore[arg-type]
    learn(trial, data=data, out=regime, goal=CriterionOptions(horizon=10), learning=LearnerOptions(seed=seed))
    print(f"\n$ sojourn recommend {regime} {patients} --out {advice}", flush=True)
    recommend(regime, patients, out=advice)

    learned, usual = (
        world.value(played, RestrictedMean(10), 10_000, seed + 2) for played in (load(regime), None)
    )
    print(f"\nOf 10 years, new patients live {learned:.2f} under this regime and {usual:.2f} in usual care.")
