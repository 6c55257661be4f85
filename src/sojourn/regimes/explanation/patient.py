"""One patient's open decision: each arm's value and curve, and the margin between the arms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Label, Table
from sojourn.errors import InputError, some
from sojourn.regimes.advice import open_decisions
from sojourn.regimes.explanation.explain import require_regime
from sojourn.regimes.learner import RegimeLearner
from sojourn.regimes.regime import Regime
from sojourn.tables.labels import arm_in_words, find_label
from sojourn.tables.reader import Where


@dataclass(frozen=True, repr=False)
class PatientExplanation:
    """What a regime expects of each arm for one patient. These are the regime's own estimates.

    Attributes
    ----------
    id, stage, arm : label
        The patient, their open decision, and the arm recommended.
    arms : pandas.DataFrame
        By open arm, best first: its `value`, as in `recommend`, and how far it is `behind` the one
        recommended. Both are empty where the method gives no value. Arms that the data do not support come
        last. With competing events, each cause's incidence follows.
    tied, margin, margin_lower, margin_upper, caution
        As in `recommend`.
    restraint : str
        The settings, if any, for which the regime may pass over the arm with the best value.
    curves, lower, upper : pandas.DataFrame or None
        By time since study entry, a column for each arm; None unless the regime is a `RegimeLearner`. The
        pointwise 95% limits are empty unless its model is the default.
    better : {"longer", "shorter"}
    notes : tuple of str
        What was skipped in reading.
    """

    id: Label
    stage: Label
    arm: Label
    arms: pd.DataFrame
    tied: bool
    margin: float
    margin_lower: float
    margin_upper: float
    caution: str
    restraint: str
    curves: pd.DataFrame | None
    lower: pd.DataFrame | None
    upper: pd.DataFrame | None
    better: Better
    notes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """The recommendation, its margin and how sure that is, with any caution."""
        return f"Patient {self.id} at stage {self.stage}: {self._advice()} {self.caution}".rstrip()

    def _advice(self) -> str:
        opening = f"give {arm_in_words(self.arm)}"
        if len(self.arms) == 1:
            return f"{opening}, the only open arm."
        runner_up = arm_in_words(self.arms.index[1])
        if self.tied:
            return f"{opening}, though the regime cannot tell it from {runner_up}."
        if np.isnan(self.margin):
            value = "supported value" if self.arms["value"].iloc[1:].notna().any() else "value"
            return f"{opening}. The regime has no {value} to compare for another arm."
        lead = f"{opening}, which by the regime's own estimate is ahead of {runner_up} by {self.margin:.3g}"
        if self.margin < 0:
            lead = f"{opening}, since {self.restraint} rules out {runner_up}: a margin of {self.margin:.3g}"
        if np.isnan(self.margin_lower):
            return f"{lead} ({self.better} is better)."
        doubt = (
            ""
            if self.margin_lower > 0 or self.margin_upper < 0
            else " The data do not show clearly which is better."
        )
        limits = f"95% limits {self.margin_lower:.3g} to {self.margin_upper:.3g}"
        return f"{lead} ({limits}; {self.better} is better).{doubt}"

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.arms.to_string(float_format='{:.4g}'.format, na_rep='')}"


def explain_patient(
    regime: Regime,
    table: Table,
    patient: Label | None = None,
    *,
    measurements: Table | None = None,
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
    measurements, where, encoding : optional
        As for `recommend`.

    Returns
    -------
    PatientExplanation
    """
    require_regime(regime)
    patients = regime.read_patients(table, where, encoding, measurements)
    if patient is None and len(patients) > 1:
        raise InputError(f"The table holds {len(patients):,} patients: name one of {some(patients.ids)}.")
    row = 0 if patient is None else find_label(patient, patients.ids.tolist())
    if row < 0:
        raise InputError(f"The table has no patient {patient}; its ids are {some(patients.ids)}.")
    ((position, _, one),) = open_decisions(patients.take(np.array([row])))
    schema, stage, choice = (
        regime.schema_.stages[position],
        one.stages[position],
        regime.decide(one, position),
    )
    values, chosen = choice.values[0], int(choice.arm[0])
    behind = (values[chosen] - values) * (1 if regime.better_ == "longer" else -1) + 0.0
    withheld = np.zeros(len(values), bool) if choice.allowed is None else ~choice.allowed[0]
    order = np.lexsort([behind, withheld, np.arange(len(values)) != chosen])
    order = order[stage.open_arms[0, order]]
    labels = pd.Index([schema.arms[code] for code in order], name="arm")
    curves = {}
    if isinstance(regime, RegimeLearner):
        known = labels[np.isfinite(values[order])]
        for name, frame in regime.curves_of(one, None, bands=True).items():
            curves[name] = frame.droplevel("id").T.reindex(columns=known)
    lower, upper = [np.nan] * 2 if choice.margin_limits is None else choice.margin_limits[0].tolist()
    return PatientExplanation(
        id=one.ids.tolist()[0],
        stage=schema.label,
        arm=schema.arms[chosen],
        arms=pd.DataFrame(
            {"value": values[order], "behind": behind[order]}
            | {name: each[0, order] for name, each in regime.by_cause(one, position).items()},
            labels,
        ),
        tied=bool(choice.tied[0]),
        margin=float(choice.runner_up(regime.better_)[1][0]),
        margin_lower=lower,
        margin_upper=upper,
        caution=regime.coverage_[position].cautions(one, position)[0] if regime.coverage_ else "",
        restraint=regime.restraints().replace(" and ", " or "),
        curves=curves.get("survival"),
        lower=curves.get("lower"),
        upper=curves.get("upper"),
        better=regime.better_,
        notes=patients.notes,
    )
