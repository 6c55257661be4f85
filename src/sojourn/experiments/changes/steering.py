"""Changing whether people are enrolled, into which arms, how their covariates are read, and to what goal."""

import json
from dataclasses import replace

from sojourn.bandits.goals import Goal, goal_to_dict, require_goal
from sojourn.bandits.policies.default import pursuing
from sojourn.errors import InputError, some
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import Enrolment
from sojourn.experiments.results import ConflictError
from sojourn.experiments.settings import arm_label
from sojourn.storage.database.schema import EntryKind
from sojourn.tables.labels import find_label


def set_state(replica: Replica, enrolment: Enrolment) -> bool:
    """Pause, resume or close, and say whether that changed anything."""
    if replica.state.enrolment == enrolment:
        return False
    _require_open(replica)
    replica.append(EntryKind.STATE, detail=[json.dumps(enrolment)])
    return True


def add_arm(replica: Replica, arm: object) -> bool:
    """Open a new or a retired arm, and say whether that changed anything."""
    state, label = replica.state, arm_label(arm)
    code = find_label(label, state.arms)
    if code >= 0 and code not in state.retired:
        return False
    _require_open(replica)
    if code < 0:
        code = len(state.arms)
        state.settings.require_room(code + 1)
    replica.append(EntryKind.ARM_ADDED, arm=[code], detail=[json.dumps(label)])
    return True


def retire_arm(replica: Replica, arm: object) -> bool:
    """Stop assigning an arm, and say whether that changed anything."""
    state = replica.state
    code = state.arm_code(arm)
    if code in state.retired:
        return False
    _require_open(replica)
    if len(state.retired) == len(state.arms) - 1:
        raise ConflictError(f"{arm!r} is the last open arm. Pause or close the experiment instead.")
    replica.append(EntryKind.ARM_RETIRED, arm=[code], detail=[json.dumps(state.arms[code])])
    return True


def declare_covariate(replica: Replica, name: str, categorical: bool) -> bool:
    """Fix a covariate's kind, and say whether that changed anything."""
    names = replica.state.settings.covariates
    if name not in names:
        raise InputError(f"There is no covariate {name!r}. This experiment has {some(names, 12) or 'none'}.")
    numeric = not categorical
    if replica.state.covariate_kinds.declared.get(name) == numeric:
        return False
    replica.append(EntryKind.COVARIATE_KIND, detail=[json.dumps({name: numeric})])
    return True


def set_goal(replica: Replica, goal: Goal, margin: float | None) -> bool:
    """Give the experiment its one goal, and say whether that changed anything."""
    settings = replica.state.settings
    require_goal(goal)
    if (settings.goal, settings.margin) == (goal, margin):
        return False
    if settings.goal is not None:
        raise ConflictError(
            f"The goal is the {settings.goal}, and neither it nor its margin can change: trying several "
            "would find a winner by chance."
        )
    # A personalised policy's fits follow from the whole log, so it cannot change on the way.
    policy = settings.policy if settings.policy.uses_covariates else pursuing(settings.policy, goal)
    replace(settings, goal=goal, margin=margin, policy=policy)  # which checks them together
    stored = {"goal": goal_to_dict(goal), "margin": margin and float(margin), "policy": policy.to_dict()}
    replica.append(EntryKind.GOAL, detail=[json.dumps(stored)])
    return True


def _require_open(replica: Replica) -> None:
    if replica.state.enrolment == "closed":
        raise ConflictError("The experiment is closed, which cannot be undone. Only outcomes can be added.")
