"""Jiang, Lu, Song and Davidian's search for the linear rule with the best estimated survival."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, differential_evolution, minimize
from scipy.special import ndtr

from sojourn.aliases import Floats
from sojourn.data.design import LinearTerms
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, require_count
from sojourn.parallel import seed_sequence
from sojourn.regimes.choice import Choice
from sojourn.regimes.comparators.settings import Named, named_columns, require_two_arms, require_weightable
from sojourn.regimes.comparators.sign_rules import choose_by_sign, only_side, rule_table
from sojourn.regimes.regime import Regime
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.propensity import chance_received
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.value.augmented_kaplan_meier import AugmentedCurve
from sojourn.regimes.value.weighted_kaplan_meier import WeightedKaplanMeier
from sojourn.survival.criteria import Criterion
from sojourn.survival.ties import reaches

#: The global search of a smoothed value sees about this many patients and events; a local one then sees all.
SEARCHED_PATIENTS, SEARCHED_EVENTS = 2_000, 500
MOST_LOCAL_STEPS = 20
MOST_COEFFICIENTS = 100


@dataclass(eq=False, repr=False)
class SurvivalRuleSearch(Regime):
    """Search for the linear rule with the best weighted Kaplan-Meier curve (Jiang and colleagues, 2017).

    For two arms and one or two stages. It needs right propensities or, if augmented, a right Cox model. It
    gives a rule only: `value_<arm>` is empty, and the coefficients have no standard errors.

    Parameters
    ----------
    criterion : SurvivalAt or RestrictedMean
        `SurvivalAt` may not have a `horizon`.
    rule_covariates : list of str, or one such list for each stage, optional
        What the rule may read; by default the history, which the other models read in any case.
    history : {"full", "current"}, default "full"
    random_state : int, optional
    smooth : bool, default True
        Search with a normal ramp in place of the rule's step.
    augmented : bool, optional
        Add the Cox model. By default wherever that is possible: one stage and "kaplan-meier" censoring.
    censoring : {"cox", "kaplan-meier", "forest"}, optional
        By default "kaplan-meier" for one stage, which assumes that censoring is independent of the covariates
        and the arm, and "cox" for two.
    n_generations : int, default 40
        The number of generations of the differential evolution.

    Attributes
    ----------
    seed_ : int
    """

    criterion: Criterion
    rule_covariates: Named = None
    history: History = "full"
    random_state: int | None = None
    _: KW_ONLY
    smooth: bool = True
    augmented: bool | None = None
    censoring: CensoringKind | None = None
    n_generations: int = 40

    def _learn(self, data: Trajectories) -> None:
        censoring, augmented = self._checked_models(data)
        root, end = seed_sequence(self.random_state), self.criterion.end
        columns = named_columns("rule_covariates", self.rule_covariates, data, self.history)
        terms = [
            LinearTerms.identifiable(data.features(position, self.history), each)
            for position, each in enumerate(columns)
        ]
        if (size := sum(each.width for each in terms)) > MOST_COEFFICIENTS:
            raise InputError(
                f"The rule would have {size} coefficients, and a search tunes at most {MOST_COEFFICIENTS}. "
                "Name fewer in rule_covariates, or use OutcomeWeightedLearning."
            )
        sides, sign = [only_side(stage, end) for stage in data.stages], -1 if data.better == "longer" else 1

        def loss_on(patients: Trajectories) -> Callable[[Sequence[Floats]], float]:
            values = RuleValues(
                patients,
                self.criterion,
                terms,
                self.history,
                smooth=self.smooth,
                augmented=augmented,
                censoring=censoring,
            )
            return lambda rules: sign * values(rules)

        def constant(position: int, side: float) -> Floats:
            return side * np.eye(1, terms[position].width).ravel()

        def rules_of(point: Floats) -> list[Floats]:
            rules, used = [], 0
            for position, side in enumerate(sides):
                width = terms[position].width if side is None else 0
                rules.append(point[used : used + width] if side is None else constant(position, side))
                used += width
            return rules

        point: Floats = np.empty(
            sum(each.width for each, side in zip(terms, sides, strict=True) if side is None)
        )
        rules = rules_of(point)
        if len(point):
            rng, loss = np.random.default_rng(root), loss_on(data)
            searched = self._searched(data, rng)
            rough = loss if searched is data else loss_on(searched)
            point = self._evolve(lambda point: rough(rules_of(point)), len(point), rng)
            if self.smooth:
                point = _climb(lambda point: loss(rules_of(point)), point)
            # Constant rules come first, so that they win a tie.
            rivals = [
                [constant(position, -1), constant(position, 1), rule] if sides[position] is None else [rule]
                for position, rule in enumerate(rules_of(point))
            ]
            rules = list(min(product(*rivals), key=loss))
        self.rules_, self.seed_ = tuple(zip(terms, rules, strict=True)), root.entropy

    def _checked_models(self, data: Trajectories) -> tuple[CensoringKind, bool]:
        """Refuse what the method cannot do, and settle the censoring model and the augmentation."""
        require_choice("censoring", self.censoring, (*CENSORING_KINDS, None))
        require_choice("augmented", self.augmented, (True, False, None))
        require_choice("smooth", self.smooth, (True, False))
        require_count("n_generations", self.n_generations, 1, 100_000)
        require_two_arms("SurvivalRuleSearch", data, "RegimeLearner or CensoredQLearning")
        if (n_stages := len(data.stages)) > 2:
            raise InputError(
                f"SurvivalRuleSearch takes one or two stages, and these data have {n_stages}. "
                "Use RegimeLearner, CensoredQLearning or OutcomeWeightedLearning."
            )
        require_weightable("SurvivalRuleSearch", data, self.criterion)
        censoring = self.censoring or ("kaplan-meier" if n_stages == 1 else "cox")
        possible = n_stages == 1 and censoring == "kaplan-meier"
        if self.augmented and not possible:
            raise InputError(
                "The augmented search needs one stage and 'kaplan-meier' censoring; turn it off."
            )
        return censoring, possible and self.augmented in (True, None)

    def _searched(self, data: Trajectories, rng: np.random.Generator) -> Trajectories:
        """Return the patients that the global search sees."""
        total, event = data.last_seen()
        share_with_event = np.mean(event & reaches(self.criterion.end, total))
        size = max(SEARCHED_PATIENTS, round(SEARCHED_EVENTS / share_with_event))
        return data.take(rng.permutation(len(data))[:size]) if self.smooth and size < len(data) else data

    def _evolve(self, loss: Callable[[Floats], float], size: int, rng: np.random.Generator) -> Floats:
        population = rng.uniform(-1, 1, (min(20 + 2 * size, 80), size))
        found = differential_evolution(
            loss,
            Bounds(-np.ones(size), np.ones(size)),
            maxiter=self.n_generations,
            tol=1e-4,
            rng=rng,
            polish=False,
            init=population,
        )
        return np.asarray(found.x)

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        terms, rule = self.rules_[stage]
        score = terms(data.features(stage, self.history)) @ rule
        return choose_by_sign(score, data.stages[stage], self.criterion.end)

    def coefficients(self) -> pd.DataFrame:
        """Return each stage's rule in the covariates' own units, scaled to length 1.

        Returns
        -------
        pandas.DataFrame
            A row per term: `stage`, `arm`, `against`, `term` and `estimate`. `arm` is given where the sum of
            the terms times their estimates is above 0. A missing covariate stands at its training mean.
        """
        self.require_fitted()
        return rule_table(self.rules_, self.schema_)


def _climb(loss: Callable[[Floats], float], start: Floats) -> Floats:
    """Finish a search with a few quasi-Newton steps."""
    steps = {"maxiter": MOST_LOCAL_STEPS, "gtol": 1e-4}
    return np.asarray(minimize(loss, start, method="BFGS", options=steps).x)  # type: ignore[call-overload]


class RuleValues:
    """A function from each stage's coefficients to the criterion, as a share of its greatest value."""

    def __init__(
        self,
        data: Trajectories,
        criterion: Criterion,
        terms: Sequence[LinearTerms],
        history: History,
        *,
        smooth: bool,
        augmented: bool,
        censoring: CensoringKind,
    ) -> None:
        self._stages, self._smooth, horizon = data.stages, smooth, criterion.end
        risk_sets = [RiskSet.of(data, position, horizon, history) for position in range(len(data.stages))]
        self._x = [own(each.features) for own, each in zip(terms, risk_sets, strict=True)]
        self._chances = [chance_received(each.features, each.stage)[0] for each in risk_sets]
        self._forced = [np.flatnonzero(stage.open_arms.sum(axis=1) == 1) for stage in data.stages]
        self._curve: AugmentedCurve | WeightedKaplanMeier
        if augmented:
            x = LinearTerms.identifiable(risk_sets[0].features)(risk_sets[0].features)
            self._curve = AugmentedCurve.of(data, x, self._chances[0], horizon)
        elif len(risk_sets) == 1 and censoring == "kaplan-meier":  # a weight that all share cancels
            self._curve = WeightedKaplanMeier.of(risk_sets, [None])
        else:
            self._curve = WeightedKaplanMeier.of(
                risk_sets, [each.fit_censoring(censoring) for each in risk_sets]
            )
        self._shares = criterion.step_weights(self._curve.times) / criterion.ceiling

    def __call__(self, rules: Sequence[Floats]) -> float:
        """Return the value of giving the second arm where a stage's terms times its coefficients exceed 0."""
        seconds = [self._second(position, rule) for position, rule in enumerate(rules)]
        if isinstance(self._curve, AugmentedCurve):
            survival = self._curve.survival(seconds[0])
        else:
            ratios = [
                np.where(stage.arm == 1, second, 1 - second) / chance
                for stage, second, chance in zip(self._stages, seconds, self._chances, strict=True)
            ]
            survival = self._curve.survival(ratios, self._curve.times)
        return float(self._shares[0] + self._shares[1:] @ survival)

    def _second(self, position: int, rule: Floats) -> Floats:
        """Return each entrant's chance of the second arm under the smoothed rule."""
        score, forced = self._x[position] @ rule, self._forced[position]
        n_rows, width = len(score), 0.0
        if self._smooth and n_rows > 1 and rule[1:].any():
            centred = score - score.sum() / n_rows
            width = (4 / n_rows) ** (1 / 3) * np.sqrt(centred @ centred / (n_rows - 1))
        second: Floats = ndtr(score / width) if width else 1.0 * (score > 0)
        second[forced] = self._stages[position].arm[forced]
        return second
