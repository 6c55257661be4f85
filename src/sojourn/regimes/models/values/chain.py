"""The Markov chain: its prior, its working normal model, and the draws that it keeps.

An outcome y between 0 and 1 has the mean μ = expit(η) and a variance proportional to μ (1 − μ). Near given
log odds that is a normal linear model of η + (y − μ) / (μ (1 − μ)), and those log odds follow the chain until
it has settled. Censoring can take a completed outcome outside 0 and 1, which this form allows.
"""

from collections.abc import Collection
from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np
import scipy

from sojourn import threads
from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.kernels import kernel_array
from sojourn.regimes.models.values.factors import Factors
from sojourn.regimes.models.values.posterior import ValuePosterior
from sojourn.regimes.models.values.sweep import MOST_FACTORS, N_CHOICES, Prior, Rows, Slots, Work, sweep

#: Sweeps before any counts, and the draws that are kept of those that do.
N_SETTLING, N_DRAWS = 45, 100
#: The settled chain goes on in so many branches, which threads can share.
N_BRANCHES = 2
#: Slots for two arms, for each further arm, and at most.
N_SLOTS, SLOTS_PER_ARM, MOST_SLOTS = 14, 2, 30
#: The chance that a slot holds 0, 1, 2 and 3 factors.
ORDERS = (0.45, 0.37, 0.16, 0.02)
#: The chance that a product acts on all arms alike, on one alone, and on one against the rest.
PATTERNS = (0.70, 0.28, 0.02)
#: Sizes below are standard deviations of a coefficient, in standard deviations of the outcome.
SHARED_SIZES, ARM_SIZES = np.array([0.06, 0.12, 0.24, 0.48]), np.array([0.08, 0.16, 0.3, 0.55])
SIZE_CHANCES = np.array([0.3, 0.35, 0.25, 0.1])
#: Those of the terms that are always there. An arm's level is all but free, so nothing drags the mean gain.
LEVEL_SIZE, LINE_SIZE = 3.0, 0.05
#: What is prognostic is likelier to change the effect: see `Prior.heredity`.
HEREDITY = 1.0
#: See `Prior.taper`.
TAPER = 0.3
#: A stated modifier has a slot of its own, in which it is this likely to hold a factor.
MODIFIER_CHANCE = 0.6
#: Log odds are expanded no further out than this, or than `BEYOND_MEAN` past their mean.
MOST_LOG_ODDS, BEYOND_MEAN = 3.5, 2.0


class Sample(NamedTuple):
    """The rows of a regression.

    Attributes
    ----------
    features : Features
    arm, outcome : ndarray of shape (n_rows,)
    weights : ndarray of shape (n_rows,)
        How precise each outcome is, against the others.
    n_arms : int
    sampled : ndarray of shape (n_rows,)
        How many people each row stands for.
    design_effect : float
        How many times the variance of the arms' differences exceeds that of independent rows.
    """

    features: Features
    arm: Ints
    outcome: Floats
    weights: Floats
    n_arms: int
    sampled: Floats
    design_effect: float = 1.0


def draw_posterior(
    sample: Sample, modifiers: Collection[int], sweeps_per_draw: int, seed: np.random.SeedSequence
) -> ValuePosterior:
    """Run the chain. `modifiers` are the columns that are believed to change the arms' effects."""
    chain, rng = _Chain(sample, modifiers), np.random.default_rng(seed)
    for index in range(N_SETTLING):
        # The working model follows the chain closely at first, and then comes to rest at its average.
        chain.expand(1 / max(index - N_SETTLING // 3, 2))
        chain.step(rng.standard_normal(len(chain.always)), rng, exact=index > N_SETTLING // 3)
    # Noise with exactly the right mean and spread keeps the seed out of the mean gain and its error.
    noise = rng.standard_normal((N_DRAWS, sweeps_per_draw, len(chain.always)))
    noise = (noise - noise.mean(axis=0)) / noise.std(axis=0)

    def branch_out(task: tuple[Floats, np.random.Generator]) -> list[_Draw]:
        branch = chain.branch()
        return [branch.step(each, task[1]) for each in task[0]]

    tasks = zip(np.array_split(np.vstack(list(noise)), N_BRANCHES), rng.spawn(N_BRANCHES), strict=True)
    return chain.posterior([draw for draws in threads.share(branch_out, list(tasks)) for draw in draws])


class _Draw(NamedTuple):
    always: Floats
    factors: Ints
    kind: Ints
    coefficient: Floats
    centre: Floats


class _Chain:
    """The state of the chain.

    Attributes
    ----------
    always : ndarray of shape (n_always, n_rows)
        The terms that are always there: each arm's level and each term's line.
    """

    def __init__(self, sample: Sample, modifiers: Collection[int]) -> None:
        self.sample, self.n_arms, n_rows = sample, sample.n_arms, len(sample.arm)
        factors = self.factors = Factors.fit(sample.features, sample.outcome, sample.arm, modifiers)
        mean = np.clip(np.average(sample.outcome, weights=sample.sampled), 0.5 / n_rows, 1 - 0.5 / n_rows)
        self.offset = float(scipy.special.logit(mean))
        lines = np.take_along_axis(factors.tables[:, :, 0], factors.codes, axis=1)
        levels = sample.arm == np.arange(self.n_arms)[:, None]
        self.always = np.vstack([levels, lines], dtype=np.float64)
        self.coefficients, self.squares = np.zeros(len(self.always)), (sample.outcome - mean) ** 2
        self.expanded_at = np.full(n_rows, self.offset)

        self.prior = _prior(factors, self.n_arms, modifiers)
        self.unit_variances = self.prior.variances
        n_slots = len(self.prior.orders)
        self.rows = Rows(
            factors.codes,
            factors.tables,
            kernel_array(sample.arm, np.int64),
            *np.zeros((5, n_rows), np.float32),
        )
        self.slots = Slots(
            np.full((n_slots, MOST_FACTORS), -1),
            np.zeros(n_slots, np.int64),
            np.zeros((n_slots, 2)),
            np.zeros(n_slots),
            np.zeros((n_slots, n_rows), np.float32),
        )
        self.work = Work.for_chain(self.rows, self.prior)

    def branch(self) -> "_Chain":
        """Return a chain that goes on from this state, under the same working model, and leaves it alone."""
        branch = copy(self)
        branch.rows = self.rows._replace(residuals=self.rows.residuals.copy())
        branch.slots = deepcopy(self.slots)
        branch.work = Work.for_chain(self.rows, self.prior)
        return branch

    def expand(self, share: float) -> None:
        """Move the working model this share of the way to the chain's present log odds."""
        outcome, sampled = self.sample.outcome, self.sample.sampled / self.sample.sampled.mean()
        weights = self.sample.weights * sampled
        present = self.offset + self.coefficients @ self.always + self.slots.fits.sum(axis=0)
        bounds = min(-MOST_LOG_ODDS, self.offset - BEYOND_MEAN), max(MOST_LOG_ODDS, self.offset + BEYOND_MEAN)
        self.expanded_at = np.clip((1 - share) * self.expanded_at + share * present, *bounds)
        mean = scipy.special.expit(self.expanded_at)
        slope = mean * (1 - mean)
        # Residuals about a draw, unlike those about the mean, are not too small for having been fitted.
        self.squares = (1 - share) * self.squares + share * (outcome - scipy.special.expit(present)) ** 2
        # One imagined row of the greatest possible spread keeps a small sample from seeming exact.
        dispersion = (
            self.sample.design_effect * (weights * sampled @ self.squares + slope.mean()) / (sampled @ slope)
        )
        rows = self.rows
        rows.outcome[:], rows.precision[:] = outcome, weights / dispersion
        rows.weights[:], rows.working[:] = rows.precision * slope, self.expanded_at + (outcome - mean) / slope
        rows.residuals[:] = rows.working - present
        # The sizes' unit is an outcome's standard deviation in log odds, at even odds.
        unit = 2 * np.sqrt((sampled @ self.squares + slope.mean()) / (sampled @ slope))
        self.prior = self.prior._replace(variances=unit**2 * self.unit_variances)
        self.ridge = (unit * np.where(np.arange(len(self.always)) < self.n_arms, LEVEL_SIZE, LINE_SIZE)) ** -2
        self.root = np.linalg.cholesky(
            (self.always * self.rows.weights) @ self.always.T + np.diag(self.ridge)
        )

    def step(self, noise: Floats, rng: np.random.Generator, exact: bool = True) -> _Draw:
        """Draw the terms that are always there, from this standard normal noise, and then the slots."""
        rows, slots = self.rows, self.slots
        gradient = self.always @ (rows.weights * rows.residuals) - self.ridge * self.coefficients
        change = scipy.linalg.cho_solve((self.root, True), gradient + self.root @ noise, check_finite=False)
        self.coefficients = self.coefficients + change
        rows.residuals[:] -= change @ self.always
        if len(rows.codes):
            n_slots = len(slots.kind)
            sweep(
                rows,
                self.prior,
                slots,
                rng.random((n_slots, N_CHOICES)),
                rng.standard_normal(n_slots),
                exact,
                self.work,
            )
        return _Draw(
            self.coefficients,
            slots.factors.copy(),
            slots.kind.copy(),
            slots.coefficient.copy(),
            slots.centre.copy(),
        )

    def posterior(self, sweeps: list[_Draw]) -> ValuePosterior:
        """Keep the mean of all sweeps, without their coefficients' own noise, and then some as draws."""
        always, factors, kind, coefficient, centre = map(np.array, zip(*sweeps, strict=True))
        (n_terms, _, n_shapes), kept = self.factors.tables.shape, slice(None, None, len(sweeps) // N_DRAWS)
        # Every sweep's products are the constant, each line, and each slot's own.
        fixed = np.full((len(sweeps), 1 + n_terms, MOST_FACTORS), -1)
        fixed[:, 1:, 0] = np.arange(n_terms) * n_shapes
        products = np.sort(np.concatenate([fixed, factors], axis=1))
        means = self._by_part(always, kind, coefficient[..., 0], centre) / len(sweeps)
        draws = self._by_part(always[kept], kind[kept], coefficient[kept, :, 1], centre[kept])
        coefficients, products = np.concatenate([means, draws]), np.concatenate([products, products[kept]])
        draw_of = np.append(np.zeros(len(sweeps), np.int64), 1 + np.arange(N_DRAWS))

        row, place, part = np.nonzero(coefficients)
        keys = np.ravel_multi_index((products[row, place] + 1).T, (n_terms * n_shapes + 1,) * MOST_FACTORS)
        _, first, product = np.unique(keys, return_index=True, return_inverse=True)
        distinct = products[row[first], place[first]]
        table = scipy.sparse.coo_array(
            (coefficients[row, place, part], (part * (1 + N_DRAWS) + draw_of[row], product))
        )
        table.sum_duplicates()
        used = np.unique(distinct[distinct >= 0])
        term, shape = np.divmod(used, n_shapes)
        return ValuePosterior(
            self.factors.binning,
            term,
            self.factors.tables[term, :, shape],
            np.where(distinct < 0, -1, np.searchsorted(used, distinct)).T.astype(np.int32),
            (self.n_arms + 1, 1 + N_DRAWS),
            table.row.astype(np.int32),
            table.col.astype(np.int32),
            table.data.astype(np.float32),
        )

    def _by_part(self, always: Floats, kind: Ints, coefficient: Floats, centre: Floats) -> Floats:
        """Return what each sweep's products add to each arm, and last to all alike."""
        patterns, n_arms = self.prior.patterns[kind], self.n_arms
        shared = patterns.min(axis=2, keepdims=True)
        in_slots = np.concatenate([patterns - shared, shared], axis=2) * coefficient[:, :, None]
        in_fixed = np.zeros((len(always), 1 + len(self.factors.tables), n_arms + 1))
        in_fixed[:, 0, :-1], in_fixed[:, 0, -1] = always[:, :n_arms], self.offset
        in_fixed[:, 0] -= (in_slots * centre[:, :, None]).sum(axis=1)
        in_fixed[:, 1:, -1] = always[:, n_arms:]
        return np.concatenate([in_fixed, in_slots], axis=1)


def _prior(factors: Factors, n_arms: int, modifiers: Collection[int]) -> Prior:
    alone = np.eye(n_arms)
    patterns = np.vstack([np.ones(n_arms), alone, alone - 1 / n_arms])
    pattern_chances = np.repeat(np.divide(PATTERNS, [1, n_arms, n_arms]), [1, n_arms, n_arms])
    sizes = np.vstack([SHARED_SIZES, *[ARM_SIZES] * (2 * n_arms)])
    kinds = np.outer(pattern_chances, SIZE_CHANCES)
    n_free = min(N_SLOTS + SLOTS_PER_ARM * max(n_arms - 2, 0), MOST_SLOTS)

    reads = factors.binning.terms.column == np.array(sorted(modifiers), np.int64)[:, None]
    chance_of_own = reads @ factors.prior.sum(axis=1)
    reads, chance_of_own = reads[chance_of_own > 0], chance_of_own[chance_of_own > 0, None]
    contrasts_only = kinds * (np.arange(len(kinds)) > 0)[:, None]
    return Prior(
        factors=factors.prior,
        terms=np.vstack([np.ones((n_free, len(factors.prior))), reads / chance_of_own]),
        heredity=HEREDITY,
        taper=TAPER,
        orders=np.array([ORDERS] * n_free + [(1 - MODIFIER_CHANCE, MODIFIER_CHANCE, 0, 0)] * len(reads)),
        patterns=kernel_array(patterns.repeat(len(SIZE_CHANCES), axis=0), np.float32),
        variances=sizes.ravel() ** 2,
        kinds=np.array([kinds.ravel()] * n_free + [contrasts_only.ravel()] * len(reads)),
    )
