"""The best regime that gives everyone the same arms."""

from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_choice
from sojourn.regimes.choice import Choice
from sojourn.regimes.regime import Regime
from sojourn.regimes.rules import fixed_arm
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.risk_set import as_counted
from sojourn.regimes.support import check_support
from sojourn.regimes.unhandled import EVERYTHING
from sojourn.regimes.value.doubly_robust import observed_terms
from sojourn.regimes.value.fixed_regimes import FixedRegimes
from sojourn.regimes.value.study import Study
from sojourn.survival.criteria import Criterion


class BestFixedRegime(Regime):
    """Find the arm at each stage that is best if everyone gets it.

    Sequences of arms are ranked by the doubly robust estimator of `evaluate`, with Cox outcome models.
    Where open arms differ between patients, as in a SMART, it picks an arm for each set of open arms. A
    sequence whose value the data cannot show is passed over. `value_<arm>` is empty.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt, optional
        Rewards need none. The `horizon` of a `SurvivalAt` is not used to rank.
    censoring : {"flexible", "cox", "kaplan-meier", "forest"}, default "flexible"

    Attributes
    ----------
    arms_ : tuple
        The arm of each stage, or its arms for different open sets, as `FixedRegime` takes them.
    """

    withholds_unsupported = False

    def __init__(self, criterion: Criterion | None = None, *, censoring: CensoringKind = "flexible") -> None:
        self.criterion = criterion
        self.censoring = censoring

    def _handled(self) -> tuple[str, ...]:
        return EVERYTHING

    def _learn(self, data: Trajectories) -> None:
        require_choice("censoring", self.censoring, CENSORING_KINDS)
        if self.criterion is not None:
            check_support(as_counted(data, self.criterion), self.criterion)
        elif data.stages[0].reward is None:
            raise InputError(
                "Say what to aim for: give a criterion, RestrictedMean(horizon) or SurvivalAt(time)."
            )
        study = Study.of(data, self.criterion, "cox", self.censoring)
        fixed = FixedRegimes.of(study, 0)
        self.arms_ = fixed.stated(fixed.best(observed_terms(study), study.sampling.weights))

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        open_arms = data.stages[stage].open_arms
        arm = fixed_arm(self.arms_[stage], self.schema_.stages[stage], open_arms)
        return Choice.without_values(arm, open_arms)
