"""The best regime that gives everyone the same arms."""

from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_choice
from sojourn.regimes.regime import Choice, Regime
from sojourn.regimes.rules import open_arm
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.support import check_support
from sojourn.regimes.value.doubly_robust import observed_terms
from sojourn.regimes.value.fixed_regimes import FixedRegimes
from sojourn.regimes.value.study import Study
from sojourn.survival.criteria import Criterion


class BestFixedRegime(Regime):
    """Find the arm at each stage that is best if everyone gets it.

    Sequences of arms are ranked by the doubly robust estimator of `evaluate`, with Cox outcome models. A
    patient to whom the arm is not open gets the first that is. `value_<arm>` is empty.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt, optional
        Rewards need none. The composite ranks by its probability.
    censoring : {"cox", "kaplan-meier", "forest"}, default "cox"

    Attributes
    ----------
    arms_ : tuple
        The arm of each stage.
    """

    def __init__(self, criterion: Criterion | None = None, *, censoring: CensoringKind = "cox") -> None:
        self.criterion = criterion
        self.censoring = censoring

    def _learn(self, data: Trajectories) -> None:
        require_choice("censoring", self.censoring, CENSORING_KINDS)
        if self.criterion is not None:
            check_support(data, self.criterion)
        elif data.stages[0].reward is None:
            raise InputError(
                "Say what to aim for: give a criterion, RestrictedMean(horizon) or SurvivalAt(time)."
            )
        study = Study.of(data, self.criterion, "cox", self.censoring)
        best = FixedRegimes.of(study, 0).best(observed_terms(study))
        self.arms_ = tuple(stage.arms[code] for stage, code in zip(data.schema.stages, best, strict=True))

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        open_arms = data.stages[stage].open_arms
        arm = open_arm(self.schema_.stages[stage].arms.index(self.arms_[stage]), open_arms)
        return Choice.without_values(arm, open_arms)
