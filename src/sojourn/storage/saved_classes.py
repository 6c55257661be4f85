"""The classes that a saved regime may hold, and the modules that define them.

A file names a class and its fields, not its module. So a class may move freely, but renaming it or changing
its fields needs a new format version and a migration.
"""

_BY_MODULE = {
    "data.features": "Covariate",
    "data.design": "LinearTerms",
    "data.schema": "Layout Schema",
    "data.stages": "StageSchema",
    "regimes.comparators.accelerated": "BackwardAFT DWSurv",
    "regimes.comparators.best_fixed": "BestFixedRegime",
    "regimes.comparators.least_squares": "ArmRegression ArmTerms",
    "regimes.comparators.outcome_weighted": "OutcomeWeightedLearning SignRule",
    "regimes.comparators.q_learning": "CensoredQLearning QLearning",
    "regimes.comparators.regressors": "ArmRegressors RegressionForest",
    "regimes.comparators.rule_search": "SurvivalRuleSearch",
    "regimes.comparators.terms": "Terms",
    "survival.criteria": "RestrictedMean SurvivalAt",
    "regimes.explanation.growing": "Fork Leaf",
    "regimes.explanation.questions": "Question",
    "regimes.explanation.tree": "RegimeTree",
    "regimes.learner": "RegimeLearner",
    "regimes.entry": "AtMedianEntry",
    "regimes.rules": "FixedRegime",
    "regimes.stage_curves": "StageCurves",
    "regimes.models.default.afterwards": "Afterwards",
    "regimes.models.default.correction": "Correction",
    "regimes.models.default.hazards": "Hazard",
    "regimes.models.default.model": "AdaptiveFit",
    "regimes.models.default.shapes": "LogRisk Shapes",
    "regimes.models.cox": "CoxFit CoxModel",
    "regimes.models.forest": "ForestFit",
    "survival.forest.bins": "Bins",
    "survival.forest.estimator": "SurvivalForest",
    "survival.forest.regression": "MeanForest",
    "survival.forest.trees": "CurveForest Trees",
    "survival.outcome_curves": "Masses OutcomeCurves",
}
SAVED_CLASSES = {name: module for module, names in _BY_MODULE.items() for name in names.split()}
