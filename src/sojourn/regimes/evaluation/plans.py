"""The arm that a regime gives to every entrant of every stage, in the codes of the data at hand."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some
from sojourn.parallel import chunks
from sojourn.regimes.choice import Choice
from sojourn.regimes.regime import Regime
from sojourn.regimes.rules import StatedRegime
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weights import Plan
from sojourn.tables.labels import find_label


class Preferences(NamedTuple):
    """What a regime makes of the first decision.

    Attributes
    ----------
    arm : ndarray of shape (n_patients,)
    values : ndarray of shape (n_patients, n_arms)
        Turned so that more is better; NaN where the regime gives none.
    merits : ndarray of shape (n_patients, n_arms)
        Those net of any least gain; NaN also for an arm that the regime would withhold.
    """

    arm: Ints
    values: Floats
    merits: Floats

    @classmethod
    def of(cls, choice: Choice, better: Better) -> "Preferences":
        """Read a regime's decisions."""
        merits = choice.merits(better)
        if choice.allowed is not None:
            merits = np.where(choice.allowed, merits, np.nan)
        return cls(choice.arm, choice.values if better == "longer" else -choice.values, merits)

    def take(self, patients: Bools) -> "Preferences":
        """Return those for the marked patients."""
        return Preferences(self.arm[patients], self.values[patients], self.merits[patients])


def plan_of(regime: Regime, data: Trajectories) -> tuple[Plan, Preferences]:
    """Return a fitted regime's arm for every entrant of every stage, and its view of the first decision."""
    arms: list[list[Ints]] = [[np.empty(0, np.int64)] for _ in data.stages]
    first = []
    # A written rule sees all patients at once, in case it compares them with each other.
    for patients in [slice(None)] if isinstance(regime, StatedRegime) else chunks(len(data)):
        chunk = data.take(patients)
        for position, stage in enumerate(chunk.stages):
            if len(stage):
                choice = regime.decide(chunk, position)
                arms[position].append(choice.arm)
                if position == 0:
                    first.append(Preferences.of(choice, data.better))
    return tuple(map(np.concatenate, arms)), Preferences(*map(np.concatenate, zip(*first, strict=True)))


def plan_as_it_stands(regime: Regime, study: Study) -> tuple[Plan, Preferences]:
    """Return `plan_of` a stated regime, or of one that was fitted to other patients."""
    data = study.data
    if isinstance(regime, StatedRegime):
        plan, preferences = plan_of(clone(regime).fit(data), data)
    else:
        plan, preferences = _plan_of_fitted(regime, data)
    require_received(study, plan)
    return plan, preferences


def _plan_of_fitted(regime: Regime, data: Trajectories) -> tuple[Plan, Preferences]:
    """Return, in the data's own codes, the arms that a regime fitted elsewhere gives."""
    regime.require_fitted()
    recoded = data.recoded(regime.schema_)
    if regime.training_sample_.overlaps(recoded):
        raise InputError(
            "The regime was fitted to these patients, or to many of them, so its score here would flatter "
            "it. Use other patients, or refit=True (--refit) to relearn it inside each fold."
        )
    schemas = list(zip(regime.schema_.stages, data.schema.stages, strict=False))
    codes = [np.array([find_label(arm, here.arms) for arm in there.arms]) for there, here in schemas]
    # The regime must be free to want an arm that these data lack, or another would be scored in its place.
    opened = [
        replace(stage, open_arms=stage.open_arms | (here < 0))
        for stage, here in zip(recoded.stages, codes, strict=False)
    ]
    plan, first = plan_of(regime, replace(recoded, stages=tuple(opened)))
    for (there, _), here, arms in zip(schemas, codes, plan, strict=True):
        if len(lacking := np.unique(arms[here[arms] < 0])):
            raise _never_received([there.arms[arm] for arm in lacking], there.label)
    plan = tuple(here[arms] for here, arms in zip(codes, plan, strict=True))
    by_arm, shared = np.full((2, *data.stages[0].open_arms.shape), np.nan), codes[0] >= 0
    by_arm[..., codes[0][shared]] = first.values[:, shared], first.merits[:, shared]
    return plan, Preferences(plan[0], *by_arm)


def require_received(study: Study, plan: Plan) -> None:
    """Refuse a plan that gives an arm which nobody received."""
    for position, (stage, schema) in enumerate(zip(study.data.stages, study.data.schema.stages, strict=True)):
        if len(lacking := np.setdiff1d(plan[position][study.risk_sets[position].in_time], stage.arm)):
            raise _never_received([schema.arms[arm] for arm in lacking], schema.label)


def _never_received(arms: list[Any], stage: object) -> InputError:
    return InputError(
        f"The regime gives arm {some(arms)} at stage {stage}, which nobody in these data received there, so "
        "its value cannot be estimated. Use data that include it."
    )
