"""The chain of steps that brings the records of an older format to the current one.

A step turns one record of its format into the next format's. It is frozen once that format is released.
"""

from typing import Any

from sojourn.regimes.training_sample import count_by_bucket
from sojourn.storage.regime_format.records import Record, map_records

#: Format 1 named the classes of its day.
_TAGS_OF_FORMAT_1 = {
    "Covariate": "covariate",
    "LinearTerms": "linear-terms",
    "Layout": "layout",
    "Schema": "schema",
    "StageSchema": "stage-schema",
    "RestrictedMean": "restricted-mean",
    "SurvivalAt": "survival-at",
    "OutcomeCurves": "outcome-curves",
    "Masses": "outcome-masses",
    "SurvivalForest": "forest/settings",
    "Bins": "forest/bins",
    "Trees": "forest/trees",
    "CurveForest": "forest/curves",
    "MeanForest": "forest/means",
    "FixedRegime": "regime/fixed",
    "RegimeLearner": "regime/learner",
    "StageCurves": "stage/curves",
    "AtMedianEntry": "stage/median-entry",
    "CoxModel": "stage/cox-settings",
    "CoxFit": "stage/cox",
    "ForestFit": "stage/forest",
    "AdaptiveFit": "stage/default",
    "Hazard": "default/hazard",
    "Afterwards": "default/after-move",
    "Correction": "default/correction",
    "LogRisk": "default/log-risk",
    "Shapes": "default/basis",
    "RegimeTree": "regime/tree",
    "Fork": "tree/fork",
    "Leaf": "tree/leaf",
    "Question": "tree/question",
    "BestFixedRegime": "regime/best-fixed",
    "BackwardAFT": "regime/backward-aft",
    "DWSurv": "regime/dwsurv",
    "QLearning": "regime/q-learning",
    "CensoredQLearning": "regime/censored-q-learning",
    "SurvivalRuleSearch": "regime/rule-search",
    "OutcomeWeightedLearning": "regime/outcome-weighted",
    "SignRule": "sign-rule",
    "ArmRegression": "regression/linear",
    "ArmTerms": "regression/terms",
    "ArmRegressors": "regression/by-arm",
    "RegressionForest": "regression/forest-settings",
    "Terms": "linear-terms",
}


def _from_format_1(record: Record) -> Record:
    """Give a record its tag, and drop the hash that a regime held of each training patient."""
    fields = dict(record.fields)
    if record.tag == "Terms":
        fields = fields["linear"].fields | {"intercept": True, "names": fields["names"]}
    if record.tag == "Covariate":
        fields["ignores_labels"] = True
    if "fingerprint_" in fields:
        counts = count_by_bucket(fields.pop("fingerprint_"))
        fields["training_sample_"] = Record("training-sample", {"counts": counts})
    return Record(_TAGS_OF_FORMAT_1[record.tag], fields)


#: The step out of each format, from format 1 on.
STEPS = (_from_format_1,)
FORMAT_VERSION = len(STEPS) + 1


def upgrade(records: Any, version: int) -> Any:
    """Return the records of a format as the current one has them."""
    for step in STEPS[version - 1 :]:
        records = map_records(step, records)
    return records
