"""An experiment's record as frames."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.experiments.journal import Journal
from sojourn.experiments.ledger import STORED_FLOAT, Ledger
from sojourn.experiments.snapshot import Snapshot
from sojourn.storage.database.schema import Kind
from sojourn.storage.database.store import FIELDS


def answers(ledger: Ledger, ids: list[str], rows: Ints, new: Bools) -> pd.DataFrame:
    """Return the assignments of a batch."""
    return pd.DataFrame(
        {
            "id": np.array(ids, object),
            "arm": _labels(ledger.arms)[ledger.live.arms[rows]],
            **_treatments(ledger, rows.tolist()),
            "at": ledger.clock.show_all(ledger.live.entries[rows]),
            "new": new,
            **_by_arm(ledger, ledger.probability_table(rows.tolist())),
        }
    )


def people_table(ledger: Ledger, people: Snapshot) -> pd.DataFrame:
    """Return a row for each person in a snapshot of the ledger."""
    size, show = len(people.arm), people.clock.show_all
    chances = ledger.probability_table(range(size))
    columns = {
        "id": np.array(ledger.people[:size], object),
        "arm": _labels(ledger.arms)[people.arm],
        **_treatments(ledger, range(size)),
        "at": show(people.entry),
        "time": people.time,
        "event": people.counted.astype(int),
        "outcome": np.where(people.event, "event", np.where(np.isfinite(people.end), "dropout", "waiting")),
        "outcome_at": show(people.end),
        "probability": chances[np.arange(size), people.arm],
        **_by_arm(ledger, chances),
        "known_to": show(np.array(ledger.known_to[:size], float)),
        "open_arms": _open_arms(ledger, ledger.open_arms[:size]),
    }
    names = ledger.settings.covariates
    for name, column in covariate_columns(ledger, size).items():
        heading = name
        while heading in columns or (heading != name and heading in names):
            heading = f"covariate_{heading}"
        columns[heading] = column
    return pd.DataFrame(columns)


def covariate_columns(ledger: Ledger, size: int) -> dict[str, pd.Series]:
    """Return the covariates of the first entrants."""
    values = json.loads(f"[{','.join(filter(None, ledger.covariates[:size]))}]")
    return {
        name: pd.Series([row[position] for row in values], dtype=float if ledger.numeric[position] else "str")
        for position, name in enumerate(ledger.settings.covariates)
    }


def log_table(journal: Journal) -> pd.DataFrame:
    """Return a row for each entry of the log, within `Journal.look`."""
    ledger = journal.ledger
    log = pd.DataFrame(
        [row for rows in journal.rows(1, ledger.position) for row in rows], columns=FIELDS, dtype=object
    )
    kinds = np.array([Kind(kind).name.lower().replace("_", " ") for kind in log["kind"]], object)
    kinds[(kinds == "outcome") & log["moment"].isna()] = "retraction"
    chances = np.full((len(log), len(ledger.arms)), np.nan, STORED_FLOAT)
    chances[kinds == "assignment"] = ledger.probability_table(range(len(ledger.people)))
    names = ledger.settings.covariates
    return pd.DataFrame(
        {
            "position": log["position"].astype(int),
            "written": pd.to_datetime(log["written"].astype(float), unit="s", utc=True).dt.round("ms"),
            "kind": kinds,
            "id": log["person"],
            "at": ledger.clock.show_all(log["moment"].to_numpy(float)),
            "arm": pd.Series([None if arm is None else ledger.arms[arm] for arm in log["arm"]], dtype=object),
            "event": log["event"].astype(float).astype("Int8"),
            "complete_to": ledger.clock.show_all(log["complete_to"].to_numpy(float)),
            **_by_arm(ledger, chances),
            "open_arms": _open_arms(ledger, log["open_arms"].tolist()),
            "covariates": [
                text and json.dumps(dict(zip(names, json.loads(text), strict=True)))
                for text in log["covariates"]
            ],
            "detail": [text and str(json.loads(text)) for text in log["detail"]],
        }
    )


def _labels(arms: Sequence[Label]) -> Any:
    return np.array(arms, int if all(type(arm) is int and abs(arm) < 2**63 for arm in arms) else object)


def _treatments(ledger: Ledger, rows: Sequence[int]) -> dict[str, Any]:
    if not ledger.settings.regimes:
        return {}
    return {"treatment": np.array([json.loads(ledger.treatments[row] or "null") for row in rows], object)}


def _by_arm(ledger: Ledger, chances: Floats) -> dict[str, Any]:
    return {f"probability_{arm}": column for arm, column in zip(ledger.arms, chances.T, strict=True)}


def _open_arms(ledger: Ledger, offers: Sequence[str | None]) -> Any:
    named = {
        offer: "|".join(str(ledger.arms[arm]) for arm in json.loads(offer)) for offer in set(offers) if offer
    }
    return pd.Series([offer and named[offer] for offer in offers], dtype="str")
