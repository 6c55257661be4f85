"""A regime that is a shallow tree at each stage, fitted to imitate another regime."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sojourn.data.features import Covariate
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, require_count
from sojourn.parallel import one_blas_thread, seed_sequence
from sojourn.regimes.choice import Choice
from sojourn.regimes.explanation.histories import Histories
from sojourn.regimes.explanation.importance import measure_importance
from sojourn.regimes.explanation.tree_search import Fork, Leaf, decide, grow
from sojourn.regimes.regime import Regime
from sojourn.survival.criteria import Criterion
from sojourn.tables.labels import arm_in_words

MOST_DEPTH = 4
#: A tree may ask about this many columns: those on which the regime's choice depends most.
_MOST_COLUMNS = 8


@dataclass(frozen=True)
class Imitation:
    """One stage's sample of decisions, the importance of its columns, and the tree grown on them."""

    histories: Histories
    importance: pd.DataFrame
    root: Fork | Leaf


def imitate(regime: Regime, data: Trajectories, max_depth: int, seed: int) -> list[Imitation]:
    """Study each stage of a fitted regime, in data coded with its schema."""
    require_count("max_depth", max_depth, 1, MOST_DEPTH)
    stages = []
    with one_blas_thread:
        for stage, rng in enumerate(np.random.default_rng(seed).spawn(len(data.stages))):
            histories = Histories.draw(regime, data, stage, rng)
            importance = measure_importance(histories, rng)
            columns = importance.index[importance["changed"] > 0][:_MOST_COLUMNS].tolist()
            stages.append(Imitation(histories, importance, grow(histories, columns, max_depth)))
    return stages


class RegimeTree(Regime):
    """Learn a regime, and keep only a shallow tree for each stage that imitates it. Print it to read it.

    Patients count by the margin between their arms, so the tree errs where erring costs least. Since fitting
    repeats the whole procedure, `evaluate` gives its honest value. `explain` makes one from a fitted regime.
    `value_<arm>` is empty in its recommendations.

    Parameters
    ----------
    learner : Regime
        A copy of it is fitted.
    max_depth : int, default 3
        The most questions asked of one patient at a stage, up to 4.
    random_state : int, optional
        Seeds the sample of patients, and the learner if that has no seed of its own.

    Attributes
    ----------
    roots_ : tuple
        The tree of each stage.
    columns_ : tuple
        For each stage, the columns of its history.
    seed_ : int
    """

    withholds_unsupported = False

    def __init__(self, learner: Regime, max_depth: int = 3, random_state: int | None = None) -> None:
        self.learner = learner
        self.max_depth = max_depth
        self.random_state = random_state

    @property
    def criterion(self) -> Criterion | None:
        """The learner's criterion, if it has one."""
        return getattr(self.learner, "criterion", None)

    @classmethod
    def imitating(cls, regime: Regime, stages: list[Imitation], max_depth: int, seed: int) -> Self:
        """Return the fitted tree of a fitted regime, whose training patients it inherits."""
        from sklearn.base import clone

        tree = cls(clone(regime), max_depth, seed)
        tree.schema_, tree.better_ = regime.schema_, regime.better_
        tree.training_sample_, tree.coverage_ = regime.training_sample_, regime.coverage_
        tree._keep(stages, seed)
        return tree

    def restraints(self) -> str:
        """See `Regime.restraints`."""
        return self.learner.restraints()

    def _handled(self) -> Collection[str]:
        return self.learner._handled() if isinstance(self.learner, Regime) else ()

    def _learn(self, data: Trajectories) -> None:
        if not isinstance(self.learner, Regime):
            raise InputError(f"learner must be one such as RegimeLearner(criterion), not {self.learner!r}.")
        require_count("max_depth", self.max_depth, 1, MOST_DEPTH)
        seed = int(np.asarray(seed_sequence(self.random_state).entropy))
        self._keep(imitate(self.learner.seeded_copy(seed).fit(data), data, self.max_depth, seed), seed)

    def _keep(self, stages: list[Imitation], seed: int) -> None:
        self.seed_, self.roots_ = seed, tuple(stage.root for stage in stages)
        self.columns_ = tuple(stage.histories.features.columns for stage in stages)

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        open_arms = data.stages[stage].open_arms
        arm = decide(self.roots_[stage], data.features(stage), open_arms)
        return Choice.without_values(arm, open_arms)

    def lines(self, stage: int) -> list[tuple[int, str]]:
        """Return a stage's tree (counted from 0) as lines of text, each after its depth."""
        self.require_fitted()
        root, arms = self.roots_[stage], self.schema_.stages[stage].arms

        def advice(leaf: Leaf) -> str:
            return "; if that is not open, ".join(arm_in_words(arms[code]) for code in leaf.arms)

        def walk(fork: Fork, columns: tuple[Covariate, ...], depth: int) -> Iterator[tuple[int, str]]:
            condition = f"If {fork.question.words(columns[fork.question.column])}"
            for opening, node in ((condition, fork.yes), ("Otherwise", fork.no)):
                if isinstance(node, Leaf):
                    yield depth, f"{opening}: give {advice(node)} ({node.share:.0%} of patients)"
                else:
                    yield depth, f"{opening}:"
                    yield from walk(node, columns, depth + 1)

        if isinstance(root, Fork):
            return list(walk(root, self.columns_[stage], 0))
        if not root.share:
            return [(0, f"No patient shows what the regime does here. The tree gives {advice(root)}")]
        return [(0, f"Give everyone {advice(root)}")]

    def __str__(self) -> str:
        if not hasattr(self, "roots_"):
            return repr(self)
        text = []
        for position, stage in enumerate(self.schema_.stages):
            text.append(f"Stage {stage.label}")
            text += ["    " * (depth + 1) + line for depth, line in self.lines(position)]
        return "\n".join(text)
