"""What a regime is worth on patients that it was not fitted to.

`front` checks, `cross_fitting` steers and `result` reports. `doubly_robust` and `weighted` are the two
estimators. The first adds up `stage_scorers`, which draw on `weights` and `cox_outcomes` or
`forest_outcomes`.
"""

from sojourn.regimes.evaluation.front import evaluate, evaluate_together
from sojourn.regimes.evaluation.result import Evaluation

__all__ = ["Evaluation", "evaluate", "evaluate_together"]
