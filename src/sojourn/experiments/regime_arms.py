"""Arms that stand for a saved regime: whoever is given one gets the treatment that it recommends."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from functools import lru_cache
from os import PathLike

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Bools, Floats, Ints, Label
from sojourn.data.covariates import code_features
from sojourn.data.features import Covariate
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some
from sojourn.experiments.log.covariate_kinds import decoded
from sojourn.experiments.log.state import ExperimentState
from sojourn.regimes.regime import Regime
from sojourn.storage import regime_file
from sojourn.tables import numerals
from sojourn.tables.labels import find_label, folded

#: The settings are read at every opening, and are one value in the database.
MOST_BYTES = 256 * 2**20


def pack_regimes(
    regimes: Mapping[Label, Regime | str | PathLike[str]],
    arms: Sequence[Label],
    better: Better,
    covariates: Sequence[str],
) -> tuple[dict[str, str], list[str]]:
    """Check regimes, and return them as text by arm code, with their categorical covariates."""
    if not isinstance(regimes, Mapping):
        raise InputError(
            'regimes must give a regime by the name of its arm, as {"tailored": "regime.sojourn"}.'
        )
    packed, categorical, names = {}, [], {folded(name): name for name in covariates}
    for arm, given in regimes.items():
        if (code := find_label(arm, arms)) < 0:
            raise InputError(f"regimes names {arm!r}, which is not among the arms {some(arms, 12)}. Add it.")
        regime = regime_file.load(given) if isinstance(given, str | PathLike) else given
        if not isinstance(regime, Regime):
            raise InputError(f"The regime of {arm!r} must be a fitted learner or a saved one's path.")
        regime.require_fitted()
        first, *later = regime.schema_.stages
        if later:
            raise InputError(
                f"The regime of {arm!r} has {1 + len(later)} stages, but an experiment makes one decision "
                "for each person. Learn a regime for one stage."
            )
        if regime.better_ != better:
            raise InputError(
                f"The regime of {arm!r} was learned with {regime.better_} better, but here {better} is."
            )
        if lacking := [column.name for column in first.covariates if folded(column.name) not in names]:
            raise InputError(f"The regime of {arm!r} needs {some(lacking, 12)}. Add them to covariates.")
        categorical += [
            names[folded(column.name)] for column in first.covariates if column.levels is not None
        ]
        packed[str(code)] = b64encode(regime_file.to_bytes(regime)).decode()
    if sum(map(len, packed.values())) > MOST_BYTES:
        raise InputError(f"The regimes take over {MOST_BYTES >> 20} MiB, too much to store; use fewer trees.")
    return packed, categorical


@lru_cache(maxsize=8)
def _unpacked(text: str) -> Regime:
    return regime_file.from_bytes(b64decode(text), "The experiment's regime")


def recommendations(
    state: ExperimentState, covariates: Sequence[str | None], offers: Sequence[str | None]
) -> dict[int, list[str]]:
    """Return what each regime would give each arrival, as the JSON that the log stores.

    Everybody is asked about before any arm is drawn. Were somebody with an unknown category refused only on
    drawing the regime, the arms would get different people.
    """
    table = pd.DataFrame(decoded(covariates), columns=list(state.settings.covariates))
    is_open = state.listed_arms(offers)
    treatments = {}
    for key, text in state.settings.regimes.items():
        code, regime = int(key), _unpacked(text)
        names = regime.schema_.stages[0].arms
        rows = np.flatnonzero(is_open[:, code] & (code not in state.retired))
        # A treatment that is also an arm here must not reach somebody to whom that arm is closed.
        as_arm = np.array([find_label(name, state.arms) for name in names])
        open_treatments = (as_arm < 0) | is_open[rows][:, as_arm]
        if not open_treatments.any(axis=1).all():
            raise InputError(
                f"The arm {state.arms[code]!r} is open to somebody to whom all its treatments are closed. "
                "Close it to them too."
            )
        treatments[code] = ["null"] * len(offers)
        if len(rows):
            chosen = regime.decide(_awaiting_decision(regime, table, rows, open_treatments), 0).arm
            for row, treatment in zip(rows.tolist(), chosen.tolist(), strict=True):
                treatments[code][row] = json.dumps(names[treatment])
    return treatments


def _awaiting_decision(regime: Regime, table: pd.DataFrame, rows: Ints, open_arms: Bools) -> Trajectories:
    """Lay out some rows of covariates as a regime's new patients."""
    size, columns = len(rows), regime.schema_.stages[0].covariates
    covariates = _coded(table.iloc[rows], columns) if columns else np.empty((size, 0))
    patients, no_arm, no_length = np.arange(size), np.full(size, -1), np.full(size, np.nan)
    start, ending = np.zeros(size), np.full(size, Ending.OPEN.value)
    reward = np.zeros(size) if any(regime.schema_.layout.reward) else None
    stage = Stage(patients, covariates, no_arm, start, no_length, ending, open_arms, None, reward)
    return Trajectories(patients, (stage,), regime.schema_, regime.better_)


def _coded(table: pd.DataFrame, columns: Sequence[Covariate]) -> Floats:
    """Code covariates for a regime. A word such as "unknown" is missing, unless the regime has that level."""
    names = {folded(name): name for name in table.columns}
    for column in columns:
        name = names[folded(column.name)]
        words = [value for value in table[name].unique() if isinstance(value, str)]
        absences = [w for w in words if numerals.is_missing(w) and find_label(w, column.levels or ()) < 0]
        table = table.assign(**{name: table[name].mask(table[name].isin(absences))})
    try:
        return code_features(table, columns).values
    except InputError as error:
        raise InputError(
            f"{error} Or give the value as missing, or close the regime's arm to them."
        ) from None
