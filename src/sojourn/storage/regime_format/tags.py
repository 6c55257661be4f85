"""The tags by which saved regimes name what they hold, and the classes that stand for them today.

A tag and the names of its fields never change, so code can be renamed freely: change the path here, and list
a renamed attribute in `RENAMED`. Anything else that changes what is stored needs a step in `upgrades`.
"""

from pkgutil import resolve_name

from sojourn.errors import InputError

#: Only these are ever built from a file. They are paths, so that loading imports no more than it needs.
PATHS = {
    "covariate": "data.features:Covariate",
    "linear-terms": "data.design:LinearTerms",
    "layout": "data.schema:Layout",
    "schema": "data.schema:Schema",
    "stage-schema": "data.stages:StageSchema",
    "restricted-mean": "survival.criteria:RestrictedMean",
    "survival-at": "survival.criteria:SurvivalAt",
    "outcome-curves": "survival.outcome_curves:OutcomeCurves",
    "outcome-masses": "survival.outcome_curves:Masses",
    "forest/settings": "survival.forest.estimator:SurvivalForest",
    "forest/bins": "survival.forest.bins:Bins",
    "forest/trees": "survival.forest.trees:Trees",
    "forest/curves": "survival.forest.predictors:CurveForest",
    "forest/means": "survival.forest.predictors:MeanForest",
    "training-sample": "regimes.training_sample:TrainingSample",
    "regime/fixed": "regimes.rules:FixedRegime",
    "regime/learner": "regimes.learner:RegimeLearner",
    "stage/curves": "regimes.models.fitted_stage:FittedStage",
    "stage/screened": "regimes.models.fitted_stage:ScreenedFit",
    "stage/reduction": "regimes.stage.screening:Reduction",
    "stage/summaries": "regimes.stage.summaries:Summaries",
    "stage/median-entry": "regimes.entry_time:AtMedianEntry",
    "stage/cox-settings": "regimes.models.cox:CoxModel",
    "stage/cox": "regimes.models.cox:ArmCoxFits",
    "stage/forest": "regimes.models.forest:ForestFit",
    "stage/default": "regimes.models.default.model:DefaultFit",
    "default/hazard": "regimes.models.default.hazards:Hazard",
    "default/after-move": "regimes.models.default.hazards:AfterMove",
    "default/correction": "regimes.models.default.correction:Correction",
    "default/averaging": "regimes.models.default.averaging:Averaging",
    "values/posterior": "regimes.models.values.posterior:ValuePosterior",
    "values/binning": "regimes.models.values.factors:Binning",
    "coverage": "regimes.coverage:Coverage",
    "coverage/positivity": "regimes.stage.positivity:Positivity",
    "coverage/gap": "regimes.stage.positivity:Gap",
    "default/log-risk": "regimes.models.default.basis:LogRisk",
    "default/basis": "regimes.models.default.basis:Shapes",
    "regime/tree": "regimes.explanation.tree:RegimeTree",
    "tree/fork": "regimes.explanation.tree_search:Fork",
    "tree/leaf": "regimes.explanation.tree_search:Leaf",
    "tree/question": "data.questions:Question",
    "regime/best-fixed": "regimes.comparators.best_fixed:BestFixedRegime",
    "regime/backward-aft": "regimes.comparators.accelerated:BackwardAFT",
    "regime/dwsurv": "regimes.comparators.accelerated:DWSurv",
    "regime/q-learning": "regimes.comparators.q_learning:QLearning",
    "regime/censored-q-learning": "regimes.comparators.q_learning:CensoredQLearning",
    "regime/rule-search": "regimes.comparators.rule_search:SurvivalRuleSearch",
    "regime/outcome-weighted": "regimes.comparators.outcome_weighted:OutcomeWeightedLearning",
    "sign-rule": "regimes.comparators.outcome_weighted:SignRule",
    "regression/linear": "regimes.comparators.least_squares:ArmRegression",
    "regression/terms": "regimes.comparators.least_squares:ArmTerms",
    "regression/by-arm": "regimes.comparators.regressors:ArmRegressors",
    "regression/forest-settings": "regimes.comparators.regressors:RegressionForest",
}
#: By tag, the stored fields whose attribute now has another name.
RENAMED = {"stage/default": {"afterwards": "after_move"}}

_TAGS = {f"sojourn.{path}": tag for tag, path in PATHS.items()}
_CLASSES: dict[str, type] = {}


def register(tag: str, kind: type) -> None:
    """Let a dataclass of arrays and plain values be saved, and loaded wherever its module is imported."""
    if tag in PATHS or _path(_CLASSES.get(tag, kind)) != _path(kind):
        raise InputError(f"The tag {tag!r} is taken. Choose another.")
    _TAGS[_path(kind)], _CLASSES[tag] = tag, kind


def tag_of(kind: type) -> str | None:
    """Return the tag of a class, if it can be saved."""
    return _TAGS.get(_path(kind))


def class_of(tag: str) -> type:
    """Return the class that a tag stands for."""
    if tag not in _CLASSES:
        if tag not in PATHS:
            raise InputError(
                f"This regime holds a {tag!r}. In Python, first import the module that registers it."
            )
        _CLASSES[tag] = resolve_name(f"sojourn.{PATHS[tag]}")
    return _CLASSES[tag]


def _path(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"
