"""An experiment's log as data from which a regime can be learned and evaluated."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats
from sojourn.data.layouts.recorded import LOG_MARKER
from sojourn.data.schema import Layout
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.analysis.exports import covariate_columns, event_codes, group_columns
from sojourn.experiments.log.state import ExperimentState
from sojourn.tables.events import COMPETING
from sojourn.tables.labels import folded

#: Each open arm must have had this share of an even chance: a tenth of the default floor.
LEAST_SHARE = 0.01


class LearningTable(NamedTuple):
    """A row per person drawn, the arguments of `Trajectories.from_long` for it, and what it omits."""

    table: pd.DataFrame
    arguments: dict[str, Any]
    notes: tuple[str, ...]

    def trajectories(self) -> Trajectories:
        """Read the table. A regime learned from the result asks new people for their covariates alone."""
        data = Trajectories.from_long(self.table, **self.arguments)
        schema = replace(data.schema, layout=replace(data.schema.layout, open_arms=Layout().open_arms))
        return replace(data, schema=schema, notes=(*self.notes, *data.notes))


def learning_table(state: ExperimentState, people: DataCut) -> LearningTable:
    """Lay out a data cut, or refuse it if some arm had next to no chance."""
    size, settings = len(people.arm), state.settings
    chances, is_open = state.probability_table(np.arange(size)), state.offered(size)
    for row, full in enumerate(state.memberships.full.first(size) if settings.capacity else ()):
        is_open[row, list(full)] = False
    if people.cluster is not None:  # a cluster's arms are those that its first member could have had
        is_open = is_open[np.unique(people.cluster, return_index=True)[1][people.cluster]]
    drawn = ~np.isnan(chances[:, 0])
    if not drawn.any() or not (people.time[drawn] > 0).any():
        raise InputError(
            "Nobody whose arm was drawn here has been followed yet: there is nothing to learn from."
        )
    _require_chances(people, chances, is_open)
    known = group_columns(state, size)
    clusters = None if settings.clustered_by is None else known.pop(settings.clustered_by)
    known |= covariate_columns(state, size)
    covariates = {name: column for name, column in known.items() if column[drawn].notna().any()}
    is_open &= np.isin(np.arange(len(state.arms)), people.arm[drawn])
    labels = np.array(state.arms, object)
    patterns, which = np.unique(is_open, axis=0, return_inverse=True)
    roles = {
        "id": np.array(state.people.take(np.arange(size)), object),
        "arm": labels[people.arm],
        "time": people.time,
        "event": event_codes(people),
        "propensity": chances[np.arange(size), people.arm],
        "entry": people.entry,
        "follow_up": np.maximum(people.complete_to - people.entry, 0),
    }
    if clusters is not None:
        roles["clustered_by"] = clusters.to_numpy(object)
    if not is_open[drawn][:, is_open.any(axis=0)].all():
        roles["open_arms"] = np.array(["|".join(map(str, labels[each])) for each in patterns], object)[which]
    taken = set(map(folded, covariates))
    arguments: dict[str, Any] = {}
    for role in roles:
        arguments[role] = role
        while folded(arguments[role]) in taken:
            arguments[role] += "_logged"
    table = pd.DataFrame({arguments[role]: column for role, column in roles.items()} | covariates)[drawn]
    if LOG_MARKER not in taken:  # it tells `learn` and `evaluate` what the table is, without a flag
        table[LOG_MARKER] = True
    arguments |= {
        "covariates": list(covariates),
        "categorical": [name for name, column in covariates.items() if column.dtype != float],
        "better": settings.better,
        "adaptive": True,
    }
    notes = []
    if competing := np.unique(roles["event"][drawn & (roles["event"] >= COMPETING)]).tolist():
        arguments |= {
            "event_value": "1",
            "no_event_values": "0",
            "competing_values": list(map(str, competing)),
        }
        legend = ", ".join(f"{code} is {people.causes[code - COMPETING]}" for code in competing)
        notes.append(f"Among the competing events, {legend}.")
    left_out = f"Left out {size - drawn.sum():,} people whose arm was chosen elsewhere, with unknown chances."
    return LearningTable(table.reset_index(drop=True), arguments, (*notes, *[left_out] * (not drawn.all())))


def _require_chances(people: DataCut, chances: Floats, is_open: Bools) -> None:
    starved = is_open & (chances < LEAST_SHARE / is_open.sum(axis=1, keepdims=True))
    if starved.any():
        person, arm = np.argwhere(starved)[0]
        raise InputError(
            f"{starved.any(axis=1).sum():,} people had next to no chance of an arm that was open to them, "
            f"first of {people.labels[arm]!r} at {people.clock.show(float(people.entry[person]))}, so the "
            "log cannot show what it would have done for them. Use an as_of before then, or compare the arms "
            'with status; to learn a regime, run a policy with floor="auto".'
        )
