"""One patient's open decision: each arm's value and curve, and the margin between the arms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Label, Table
from sojourn.errors import InputError, some
from sojourn.regimes.explanation.explain import require_regime
from sojourn.regimes.learner import RegimeLearner
from sojourn.regimes.regime import Regime, open_decisions
from sojourn.survival.grid import interpolate
from sojourn.tables.labels import arm_in_words, find_label
from sojourn.tables.reader import Where


@dataclass(frozen=True, repr=False)
class PatientExplanation:
    """What a regime expects of each arm for one patient. These are its own estimates, without intervals.

    Attributes
    ----------
    id, stage, arm : label
        The patient, their open decision, and the arm recommended.
    arms : pandas.DataFrame
        By open arm, best first: its `value`, as in `recommend`, and how far it is `behind` the one
        recommended. Both are empty where the method gives no value.
    tied : bool
    curves : pandas.DataFrame or None
        By time since study entry, a column for each arm; None unless the regime is a `RegimeLearner`.
    better : {"longer", "shorter"}
    notes : tuple of str
        What was skipped in reading.
    """

    id: Label
    stage: Label
    arm: Label
    arms: pd.DataFrame
    tied: bool
    curves: pd.DataFrame | None
    better: Better
    notes: tuple[str, ...]

    @property
    def margin(self) -> float:
        """How far the next best arm is behind; NaN if there is none, or no values."""
        return float(self.arms["behind"].iloc[1:].min())

    @property
    def verdict(self) -> str:
        """The recommendation and its margin in a sentence."""
        opening = f"Patient {self.id} at stage {self.stage}: give {arm_in_words(self.arm)}"
        if len(self.arms) == 1:
            return f"{opening}, the only open arm."
        runner_up = arm_in_words(self.arms.index[1])
        if self.tied:
            return f"{opening}, though the regime cannot tell it from {runner_up}."
        if np.isnan(self.margin):
            return f"{opening}. The regime has no value to compare for another arm."
        return (
            f"{opening}, which by the regime's own estimate is ahead of {runner_up} by "
            f"{self.margin:.3g} ({self.better} is better)."
        )

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.arms.to_string(float_format='{:.4g}'.format, na_rep='')}"


def explain_patient(
    regime: Regime,
    table: Table,
    patient: Label | None = None,
    *,
    where: Where = None,
    encoding: str | None = None,
) -> PatientExplanation:
    """Show why a regime recommends an arm to one patient.

    Parameters
    ----------
    regime : Regime
        Fitted.
    table : frame or path
        As for `recommend`: the patient's last row is the open decision.
    patient : label, optional
        The id, unless the table holds only one patient.
    where, encoding : optional
        As for `recommend`.

    Returns
    -------
    PatientExplanation
    """
    require_regime(regime)
    patients = regime.read_patients(table, where, encoding)
    if patient is None and len(patients) > 1:
        raise InputError(f"The table holds {len(patients):,} patients: name one of {some(patients.ids)}.")
    row = 0 if patient is None else find_label(patient, patients.ids.tolist())
    if row < 0:
        raise InputError(f"The table has no patient {patient}; its ids are {some(patients.ids)}.")
    ((position, _, one),) = open_decisions(patients.take(np.array([row])))
    schema, stage, choice = (
        regime.schema_.stages[position],
        one.stages[position],
        regime.choose(one, position),
    )
    values, chosen = choice.values[0], int(choice.arm[0])
    behind = np.abs(values - values[chosen])
    order = np.lexsort([behind, np.arange(len(values)) != chosen])
    order = order[stage.open_arms[0, order]]
    labels = pd.Index([schema.arms[code] for code in order], name="arm")
    curves = None
    if isinstance(regime, RegimeLearner):
        fitted, times = regime.stages_[position], np.linspace(0, regime.criterion.end, 101)
        known = np.isfinite(values[order])
        own = fitted.predict(one.features(position, regime.history), stage.start, 1)[0, order[known]]
        drawn = interpolate(fitted.grid, own, times - stage.start.repeat(len(own))[:, None])
        curves = pd.DataFrame(drawn.T, pd.Index(times, name="time"), labels[known])
    return PatientExplanation(
        id=one.ids.tolist()[0],
        stage=schema.label,
        arm=schema.arms[chosen],
        arms=pd.DataFrame({"value": values[order], "behind": behind[order]}, labels),
        tied=bool(choice.tied[0]),
        curves=curves,
        better=regime.better_,
        notes=patients.notes,
    )
