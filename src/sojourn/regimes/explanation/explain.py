"""`explain`, and its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Better, Label
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_count, some
from sojourn.regimes.evaluation.procedure import evaluate_together
from sojourn.regimes.evaluation.result import LEARNED, Evaluation, decimals
from sojourn.regimes.explanation.importance import CHOICE, OUTLOOK
from sojourn.regimes.explanation.tree import Imitation, RegimeTree, imitate
from sojourn.regimes.explanation.tree_search import decide
from sojourn.regimes.regime import Regime
from sojourn.regimes.value.estimable import NEARLY_ALL
from sojourn.survival.criteria import Criterion
from sojourn.tables.labels import arm_in_words, find_label

TREE = "tree"
_MOST_NAMED = 8


@dataclass(frozen=True, repr=False)
class Explanation:
    """What a regime's choices depend on. It describes the regime, which may have learned noise.

    Attributes
    ----------
    importance : pandas.DataFrame
        By `stage` and `covariate`, drivers first, the effects of shuffling that column among the patients:
        the share of decisions `changed`, the mean `loss` of value through those changes, the mean size of
        the move in `outlook` that all arms share, and the `role` that these suggest. `loss` and `outlook`
        are on the scale of the regime's `value_<arm>`, and empty if it has none; so is `outlook` where
        those are time ratios.
    tree : RegimeTree
        Fitted.
    stages : pandas.DataFrame
        By stage: the `patients` who reached it before the horizon, the share of them for whom the tree
        `agrees` with the regime or ties with it, and the mean `loss` by following the tree at this stage,
        by the regime's own values; and the share whose margin over the next best arm is `clear` of 0, which
        is empty for a method without limits.
    better : {"longer", "shorter"}
    notes : tuple of str
    preferred_where_supported : tuple of str
        If patients are told apart only by which arms the data support for them, the arm preferred at each
        stage, in words. Otherwise empty.
    """

    importance: pd.DataFrame
    tree: RegimeTree
    stages: pd.DataFrame
    better: Better
    notes: tuple[str, ...]
    preferred_where_supported: tuple[str, ...] = ()

    def at(self, stage: Label | None = None) -> pd.DataFrame:
        """Return the rows of `importance` for the stage with this label; by default the first."""
        labels = self.stages.index.tolist()
        position = 0 if stage is None else find_label(stage, labels)
        if position < 0:
            raise InputError(f"There is no stage {stage}; the stages are {some(labels, 12)}.")
        return self.importance[self.importance.index.isin([labels[position]], "stage")].droplevel("stage")

    def drivers_in_words(self, stage: Label | None = None) -> str:
        """Say which covariates drive a stage's choice, and which only predict the outcome."""
        table = self.at(stage)
        drivers = some(table.index[table["role"] == CHOICE], _MOST_NAMED)
        predictors = table[table["role"] == OUTLOOK].sort_values("outlook", ascending=False).index
        words = f"The choice depends on {drivers}." if drivers else "No covariate has much say in the choice."
        if len(predictors):
            words += f" Predicting the outcome, but hardly the choice: {some(predictors, _MOST_NAMED)}."
        return words

    def evaluate(self, data: Trajectories, criterion: Criterion | None = None, **options: Any) -> Evaluation:
        """Cross-fit the regime's learner and its tree on the same folds, as the rows `learned` and `tree`.

        The contrast with `tree` is the value that the tree gives up. The arguments are those of `evaluate`.
        """
        if "refit" in options:
            raise InputError("Both regimes are relearned here. Use evaluate to score one as it stands.")
        # Without a seed of its own, the tree imitates the learner's very fit in each fold.
        learners = {LEARNED: self.tree.learner, TREE: RegimeTree(self.tree.learner, self.tree.max_depth)}
        return evaluate_together(learners, data, criterion, **options)

    def __repr__(self) -> str:
        lines = [f"Stage {stage}: {self.drivers_in_words(stage)}" for stage in self.stages.index]
        fit = self.stages.to_string(float_format="{:.3g}".format, na_rep="")
        return "\n".join([*lines, str(self.tree), fit, f"{self.better.capitalize()} is better.", *self.notes])


def explain(regime: Regime, data: Trajectories, *, max_depth: int = 3, random_state: int = 0) -> Explanation:
    """Find the covariates that drive a regime's choices, and a shallow tree that imitates it.

    Importance comes from about 120 shuffles of at most 2,000 patients a stage, however large the data.

    Parameters
    ----------
    regime : Regime
        A fitted regime, learned by any method.
    data : Trajectories
        Patients like those it will be used on, such as its training data.
    max_depth : int, default 3
        The depth of the tree, up to 4.
    random_state : int, default 0
        Seeds the sample and the shuffles.

    Returns
    -------
    Explanation
    """
    require_regime(regime)
    if not isinstance(data, Trajectories):
        raise InputError("explain takes Trajectories: build them with Trajectories.from_long or from_wide.")
    regime.require_direction_of(data)
    require_count("random_state", random_state, 0)
    stages = imitate(regime, data.recoded(regime.schema_), max_depth, random_state)
    labels = pd.Index([stage.label for stage in regime.schema_.stages], name="stage")
    tables = [stage.importance.set_index("covariate") for stage in stages]
    notes = []
    for label, stage in zip(labels, stages, strict=True):
        if not len(stage.histories):
            notes.append(f"Nobody in these data reached stage {label} before the horizon.")
        elif n_left := len(stage.histories.features.columns) - len(stage.importance):
            notes.append(f"At stage {label}, {n_left:,} columns in the weakest blocks were not singled out.")
    if preferred := _preferred_where_supported(regime, stages):
        notes.append(
            f"The regime gives {' then '.join(preferred)} wherever the data support it. What drives its "
            "choice shows who was treated, not who gains."
        )
    return Explanation(
        importance=pd.concat(tables, keys=labels),
        tree=RegimeTree.imitating(regime, stages, max_depth, random_state),
        stages=pd.DataFrame(map(_fidelity, stages), labels, ["patients", "agrees", "loss", "clear"]),
        better=regime.better_,
        notes=tuple(notes),
        preferred_where_supported=preferred,
    )


def given_up(evaluation: Evaluation) -> str:
    """Say what the tree gives up, from the result of `Explanation.evaluate`."""
    sign, contrast = 1 if evaluation.better == "longer" else -1, evaluation.contrasts_of(LEARNED).loc[TREE]
    opening = "On patients that neither was learned from, the tree"
    if contrast["se"] < 1e-12:
        return f"{opening} and the full regime are worth the same."
    digits = decimals(float(np.asarray(contrast["se"])))
    losses = sign * np.asarray(contrast[["estimate", "lower", "upper"]], float)
    loss, lower, upper = (
        f"{abs(number):.{digits}f} {'worse' if number > 0 else 'better'}"
        for number in (losses[0], *sorted(losses[1:]))
    )
    return (
        f"{opening} does {loss} than the full regime in {evaluation.describe()} "
        f"({100 * evaluation.level:g}% interval {lower} to {upper})."
    )


def require_regime(regime: Regime) -> None:
    """Refuse anything but a fitted regime."""
    if not isinstance(regime, Regime):
        raise InputError(f"Give a fitted regime, such as RegimeLearner(criterion).fit(data), not {regime!r}.")
    regime.require_fitted()


def _fidelity(stage: Imitation) -> tuple[int, float, float, float]:
    histories = stage.histories
    if not len(histories):
        return 0, np.nan, np.nan, np.nan
    arms = decide(stage.root, histories.features, histories.open_arms)
    regret, choice = histories.regret_of(arms), histories.choice
    agrees = (arms == choice.arm) | (choice.tied & (regret == 0))
    loss, limits = float(regret.mean()) if histories.has_values else np.nan, choice.margin_limits
    clear = np.nan
    if limits is not None and not np.isnan(limits).all():
        clear = float(np.mean((limits[:, 0] > 0) | (limits[:, 1] < 0)))
    return histories.n_entrants, agrees.mean(), loss, clear


def _preferred_where_supported(regime: Regime, stages: list[Imitation]) -> tuple[str, ...]:
    """Return each stage's arm if nearly all get it who may, and lack of support keeps it from some."""
    preferred, is_withheld = [], False
    for position, (stage, schema) in enumerate(zip(stages, regime.schema_.stages, strict=True)):
        histories = stage.histories
        if not (len(histories) and regime.coverage_):
            return ()
        allowed = regime.coverage_[position].allowed(histories.patients, position)
        given, had_choice = histories.choice.arm, allowed.sum(axis=1) > 1
        arm = int(np.bincount(given[had_choice] if had_choice.any() else given).argmax())
        if np.any(had_choice) and np.mean(given[had_choice & allowed[:, arm]] == arm) < NEARLY_ALL:
            return ()
        is_withheld |= bool(np.any(histories.open_arms[:, arm] & ~allowed[:, arm] & (given != arm)))
        preferred.append(arm_in_words(schema.arms[arm]))
    return tuple(preferred) if is_withheld else ()
