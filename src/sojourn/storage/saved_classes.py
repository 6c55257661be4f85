"""The classes that a saved regime may hold, and the modules that define them.

A file names a class and its fields, not its module. So a class may move freely, but renaming it or changing
its fields needs a new format version and a migration.
"""

_BY_MODULE = {
    "data.features": "Covariate LinearTerms",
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
    "regimes.criteria": "RestrictedMean SurvivalAt",
    "regimes.explanation.growing": "Fork Leaf",
    "regimes.explanation.questions": "Question",
    "regimes.explanation.tree": "RegimeTree",
    "regimes.learner": "RegimeLearner",
    "regimes.entry": "AtMedianEntry",
    "regimes.rules": "FixedRegime",
    "regimes.stage_curves": "StageCurves",
    "regimes.stage_models.adaptive.afterwards": "Afterwards",
    "regimes.stage_models.adaptive.correction": "Correction",
    "regimes.stage_models.adaptive.hazards": "Hazard",
    "regimes.stage_models.adaptive.model": "AdaptiveFit",
    "regimes.stage_models.adaptive.shapes": "LogRisk Shapes",
    "regimes.stage_models.cox": "CoxFit CoxModel",
    "regimes.stage_models.forest": "ForestFit",
    "survival.forest.bins": "Bins",
    "survival.forest.estimator": "SurvivalForest",
    "survival.forest.regression": "MeanForest",
    "survival.forest.trees": "CurveForest Trees",
    "survival.outcomes": "Masses OutcomeCurves",
}
SAVED_CLASSES = {name: module for module, names in _BY_MODULE.items() for name in names.split()}
