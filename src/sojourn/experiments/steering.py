"""Changing whether people are enrolled, and into which arms. Each function runs within `Journal.change`."""

import json

from sojourn.experiments.journal import Journal
from sojourn.experiments.ledger import State
from sojourn.experiments.particulars import arm_code
from sojourn.experiments.results import ConflictError
from sojourn.experiments.settings import arm_label
from sojourn.storage.database.schema import Kind
from sojourn.tables.labels import find_label


def set_state(journal: Journal, state: State) -> bool:
    """Pause, resume or close, and say whether that changed anything."""
    if journal.ledger.state == state:
        return False
    _require_open(journal)
    journal.append(Kind.STATE, detail=[json.dumps(state)])
    return True


def add_arm(journal: Journal, arm: object) -> bool:
    """Open a new or a retired arm, and say whether that changed anything."""
    ledger, label = journal.ledger, arm_label(arm)
    code = find_label(label, ledger.arms)
    if code >= 0 and code not in ledger.retired:
        return False
    _require_open(journal)
    if code < 0:
        code = len(ledger.arms)
        ledger.settings.require_room(code + 1)
    journal.append(Kind.ARM_ADDED, arm=[code], detail=[json.dumps(label)])
    return True


def retire_arm(journal: Journal, arm: object) -> bool:
    """Stop assigning an arm, and say whether that changed anything."""
    ledger = journal.ledger
    code = arm_code(ledger, arm)
    if code in ledger.retired:
        return False
    _require_open(journal)
    if len(ledger.retired) == len(ledger.arms) - 1:
        raise ConflictError(f"{arm!r} is the last open arm. Pause or close the experiment instead.")
    journal.append(Kind.ARM_RETIRED, arm=[code], detail=[json.dumps(ledger.arms[code])])
    return True


def _require_open(journal: Journal) -> None:
    if journal.ledger.state == "closed":
        raise ConflictError("The experiment is closed, which cannot be undone. Only outcomes can be added.")
