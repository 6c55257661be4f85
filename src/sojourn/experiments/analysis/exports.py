"""An experiment's record as frames."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import Arrivals
from sojourn.experiments.log.registers import STORED_FLOAT, probability_table
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import Assignment
from sojourn.storage.database.schema import Entries, EntryKind
from sojourn.tables.events import COMPETING


def answers(state: ExperimentState, ids: list[str], places: Ints, rows: Ints, new: Bools) -> pd.DataFrame:
    """Return a row for each id of a batch, of which those at `places` have an assignment."""
    table = pd.DataFrame(
        {
            "arm": _labels(state.arms)[state.live.arms[rows]],
            **_treatments(state, rows.tolist()),
            "at": state.clock.show_all(state.live.entries[rows]),
            "new": new,
            **_by_arm(state.arms, state.probability_table(rows)),
        }
    )
    if len(places) < len(ids):
        table = table.astype({"arm": object}).set_axis(places).reindex(range(len(ids)))
        table["new"] = table["new"].eq(True)
    table.insert(0, "id", np.array(ids, object))
    return table


def rehearsed(state: ExperimentState, clock: Clock, arrivals: Arrivals, new: Bools) -> list[Assignment]:
    """Return the answers of a dry run, in which only those who have an arm already are told it."""
    return [
        state.assignment(row)
        if (row := state.people.row_of(person)) is not None
        else Assignment(person, None, clock.show(at), None, is_new)  # type: ignore[arg-type]
        for person, at, is_new in zip(arrivals.ids, arrivals.at.tolist(), new.tolist(), strict=True)
    ]


def event_codes(people: DataCut) -> Ints:
    """Return 1 for the event, 2 and on for each competing cause, and 0 if none counts yet."""
    competes = (people.cause >= 0) & (people.end <= people.complete_to)
    return np.where(competes, COMPETING + people.cause, people.counted)


def people_table(state: ExperimentState, people: DataCut) -> pd.DataFrame:
    """Return a row for each person in a data cut of the state."""
    size, show = len(people.arm), people.clock.show_all
    chances = state.probability_table(np.arange(size))[:, : len(people.labels)]
    endings = [people.event, people.cause >= 0, np.isfinite(people.end)]
    columns = {
        "id": np.array(state.people.take(np.arange(size)), object),
        "arm": _labels(people.labels)[people.arm],
        **_treatments(state, range(size)),
        "at": show(people.entry),
        "time": people.time,
        "event": event_codes(people),
        "outcome": np.select(endings, ["event", "competing", "dropout"], "waiting"),
        **({"cause": np.array([*people.causes, None], object)[people.cause]} if people.causes else {}),
        "outcome_at": show(people.end),
        "probability": chances[np.arange(size), people.arm],
        **_by_arm(people.labels, chances),
        "known_to": show(state.known_to[:size]),
        "open_arms": _open_arms(state, state.open_arms.first(size)),
    }
    if not people.drawn.all():
        columns["randomised"] = people.by_chance
    names = group_columns(state, size) | covariate_columns(state, size)
    for name, column in names.items():
        heading = name
        while heading in columns or (heading != name and heading in names):
            heading = f"covariate_{heading}"
        columns[heading] = column
    return pd.DataFrame(columns)


def group_columns(state: ExperimentState, size: int) -> dict[str, pd.Series]:
    """Return the strata of the first entrants, and last their cluster."""
    memberships, settings = state.memberships, state.settings
    strata = memberships.strata.first(size) if settings.strata else []
    columns = {name: [row[place] or None for row in strata] for place, name in enumerate(settings.strata)}
    if settings.clustered_by is not None:
        columns[settings.clustered_by] = list(memberships.clusters.take(memberships.cluster[:size]))
    return {name: pd.Series(values, dtype="str") for name, values in columns.items()}


def covariate_columns(state: ExperimentState, size: int) -> dict[str, pd.Series]:
    """Return the covariates of the first entrants."""
    values = state.covariate_kinds.values(0, size)
    return {
        known.name: pd.Series([row[place] for row in values], dtype=float if known.numeric else "str")
        for place, known in enumerate(state.covariate_kinds.known())
    }


def log_table(replica: Replica) -> pd.DataFrame:
    """Return a row for each entry of the log, within `Replica.look`."""
    state = replica.state
    rows = [row for entries in replica.entries() for row in zip(*entries, strict=True)]
    log = pd.DataFrame(rows, columns=Entries._fields, dtype=object)
    kinds = np.array([EntryKind(kind).name.lower().replace("_", " ") for kind in log["kind"]], object)
    kinds[(kinds == "outcome") & log["moment"].isna()] = "retraction"
    chances = np.full((len(log), len(state.arms)), np.nan, STORED_FLOAT)
    chances[kinds == "assignment"] = probability_table(
        log["probabilities"][kinds == "assignment"].tolist(), len(state.arms)
    )
    names = state.settings.covariates
    return pd.DataFrame(
        {
            "position": log["position"].astype(int),
            "written": pd.to_datetime(log["written"].astype(float), unit="s", utc=True).dt.round("ms"),
            "kind": kinds,
            "id": log["person"],
            "at": state.clock.show_all(log["moment"].to_numpy(float)),
            "arm": pd.Series([None if arm is None else state.arms[arm] for arm in log["arm"]], dtype=object),
            "event": log["event"].astype(float).astype("Int8"),
            "complete_to": state.clock.show_all(log["complete_to"].to_numpy(float)),
            **_by_arm(state.arms, chances),
            "open_arms": _open_arms(state, log["open_arms"].tolist()),
            "covariates": [
                text and json.dumps(dict(zip(names, json.loads(text), strict=True)))
                for text in log["covariates"]
            ],
            "detail": [text and str(json.loads(text)) for text in log["detail"]],
        }
    )


def _labels(arms: Sequence[Label]) -> Any:
    return np.array(arms, int if all(type(arm) is int and abs(arm) < 2**63 for arm in arms) else object)


def _treatments(state: ExperimentState, rows: Sequence[int]) -> dict[str, Any]:
    if not state.settings.regimes:
        return {}
    return {"treatment": np.array([json.loads(state.treatments[row] or "null") for row in rows], object)}


def _by_arm(arms: Sequence[Label], chances: Floats) -> dict[str, Any]:
    return {f"probability_{arm}": column for arm, column in zip(arms, chances.T, strict=True)}


def _open_arms(state: ExperimentState, offers: Sequence[str | None]) -> Any:
    named = {
        offer: "|".join(str(state.arms[arm]) for arm in json.loads(offer)) for offer in set(offers) if offer
    }
    return pd.Series([offer and named[offer] for offer in offers], dtype="str")
