"""Comparing policies on simulated people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Label, Progress
from sojourn.bandits.allocation import COMMIT
from sojourn.bandits.arrays import Cohort, People
from sojourn.bandits.goals import Goal, counted, require_goal
from sojourn.bandits.live import BlindState
from sojourn.bandits.policies.base import Policy
from sojourn.bandits.policies.default import default_policy, pursuing
from sojourn.bandits.resources import Resources
from sojourn.bandits.results import Replicates, Simulation, over_time, regret_summary
from sojourn.bandits.runs import Refit, Runner, run_restricted
from sojourn.bandits.scenarios.scenario import Scenario
from sojourn.bandits.verdicts.boundaries import require_alpha
from sojourn.bandits.verdicts.decisions import AnalysisPlan, require_goal_for
from sojourn.bandits.verdicts.grouped import Groups
from sojourn.bandits.verdicts.looks import Analyst, Findings
from sojourn.errors import InputError, require_choice, require_count
from sojourn.kernels import kernel_array
from sojourn.parallel import in_parallel, require_jobs, seed_sequence
from sojourn.survival.criteria import Count

MOST_REPLICATES = 1_000_000
N_POINTS = 50
#: A task holds about this many arrivals. It must not depend on `n_jobs`, as each task has its own seed.
ARRIVALS_PER_TASK = 100_000


def simulate(
    scenario: Scenario,
    policies: Mapping[str, Policy] | Policy | None = None,
    *,
    goal: Goal | None = None,
    margin: float | None = None,
    interim_looks: bool = True,
    capacity: Mapping[Label, int] | None = None,
    capacity_period: float | None = None,
    costs: Mapping[Label, float] | None = None,
    stratify: bool = True,
    replicates: int = 1000,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int = 1,
    refit: Refit = "lazy",
    inference: bool = True,
    alpha: float = 0.05,
    progress: Progress | None = None,
) -> Simulation:
    """Run policies many times on a scenario, every policy meeting the same people and random draws.

    Parameters
    ----------
    scenario : Scenario
    policies : mapping of names to policies, or one policy
        By default `default_policy` for the scenario's size.
    goal : RestrictedMean, SurvivalAt or HazardRatio, optional
        It decides which arm is best and what is compared, and a default policy pursues it. By default, the
        policies' own. Without any, hazard ratios are compared up to the end of enrolment.
    margin, interim_looks, capacity, capacity_period, costs : optional
        With a goal, as in `Experiment.create`. Regret also counts those for whom the best arm had no room.
    stratify : bool, default True
        False runs and analyses the experiment without regard to the scenario's strata.
    replicates : int, default 1000
        Regret has a heavy tail, so a few hundred give only a rough mean.
    random_state : int or numpy Generator, optional
        One seed gives one result at any `n_jobs`, and a policy's result does not depend on the others.
    n_jobs : int, default 1
        Threads; -1 uses every core.
    refit : {"lazy", "exact", "binned"}, default "lazy"
        "lazy" refits exactly after each 2% of growth in arrivals, and "exact" at every arrival. "binned"
        refits at every arrival on bins of age, as a large live experiment does. A personalised policy,
        or one that draws arms in Python, always keeps the schedule that it has in a live experiment.
    inference : bool, default True
        Whether to compare the arms after each 5% of growth and, with a goal, in the final analysis.
        It is skipped where the best arm differs between people, and for a personalised policy.
    alpha : float, default 0.05
        The comparison's error rate.
    progress : callable, optional
        Called with the replicates done and their total.

    Returns
    -------
    Simulation
    """
    named, goal = _checked(scenario, policies, goal)
    require_goal_for(goal, margin, interim_looks)
    require_alpha(alpha)
    require_count("replicates", replicates, most=MOST_REPLICATES)
    require_choice("refit", refit, ("lazy", "exact", "binned"))
    require_jobs(n_jobs)
    root = seed_sequence(random_state)
    resources = Resources.of(scenario.arms, goal, capacity, capacity_period, costs)
    _check_restrictions(scenario, named, goal, resources, stratify)

    personal = scenario.population is not None and scenario.population.interacts
    inference = inference and not personal
    n, n_arms = scenario.n, len(scenario.arms)
    prices = resources.cost_of_each(n_arms) if resources.costs else None
    best, truth = scenario.truth(goal, prices)

    def plan_for(policy: Policy) -> AnalysisPlan | None:
        if goal is None:
            return None
        return AnalysisPlan(
            goal, policy.own_size or n, policy.leeway(n_arms), alpha, margin, interim_looks, prices
        )

    plans = list(map(plan_for, named.values()))
    enrolled = np.unique(-(-n * np.arange(1, N_POINTS + 1) // N_POINTS))
    task = _Task(
        scenario,
        tuple(named.values()),
        refit,
        enrolled,
        best,
        truth,
        alpha,
        plans if inference else None,
        counted(goal, scenario.better),
        resources,
        stratify,
    )
    per_task = max(1, ARRIVALS_PER_TASK // n)
    sizes = [min(per_task, replicates - first) for first in range(0, replicates, per_task)]
    tasks = list(zip(root.spawn(len(sizes)), sizes, strict=True))
    report = progress and (lambda done, _: progress(min(replicates, done * per_task), replicates))
    parts = in_parallel(lambda each: task.run(*each), tasks, n_jobs, report)
    runs = Replicates(*map(np.concatenate, zip(*parts, strict=True)))

    names = list(named)
    summary = regret_summary(runs, names, n)
    if personal:
        summary["best_arm_wins"] = np.nan
    if inference:
        shares = Findings(*runs.findings.mean(axis=0).T)
        found = {
            "type_i_error": shares.claimed if best.all() else np.nan,
            "power": np.nan if best.all() else shares.right,
            "coverage": np.nan if truth is None else shares.covered,
            "wrong_verdict": shares.wrong,
        } | ({} if margin is None else {"equivalent": shares.equivalent})
        summary = summary.assign(**found)
        summary.loc[[policy.uses_covariates for policy in named.values()], list(found)] = np.nan
    summary.attrs["better"] = scenario.better
    regrets = pd.DataFrame(runs.regret[:, :, -1].astype(np.int64), columns=summary.index)
    curves = over_time(runs, names, scenario.arms, enrolled)
    return Simulation(
        summary, regrets, *curves, tuple(scenario.arms), scenario.better, cast(int, root.entropy)
    )


def _checked(
    scenario: Scenario, policies: Mapping[str, Policy] | Policy | None, goal: Goal | None
) -> tuple[dict[str, Policy], Goal | None]:
    """Return the policies by name, and the goal that they share."""
    if not isinstance(scenario, Scenario):
        raise InputError("simulate takes a Scenario first, such as Scenario.weibull(...).")
    if policies is None:
        policies = {"default": default_policy(scenario.n)}
    elif isinstance(policies, Policy):
        policies = {policies.name: policies}
    if not (
        isinstance(policies, Mapping) and policies and all(isinstance(p, Policy) for p in policies.values())
    ):
        raise InputError('policies must be a policy, or named ones such as {"ts": SurvivalThompson()}.')
    if goal is None:
        goal = next((policy.own_goal for policy in policies.values() if policy.own_goal), None)
    else:
        require_goal(goal)
    for name, policy in policies.items():
        policy.check(len(scenario.arms))
        if policy.uses_covariates and scenario.population is None:
            raise InputError(f"The policy {name} needs a scenario with covariates.")
        if (cutpoint := policy.estimator.cutpoint) >= scenario.horizon:
            raise InputError(
                f"The cutpoint of {name} ({cutpoint:g}) is not before the end of enrolment "
                f"({scenario.horizon:g}), so no outcome would ever be used: lower it."
            )
    return {name: pursuing(policy, goal) for name, policy in policies.items()}, goal


def _check_restrictions(
    scenario: Scenario,
    policies: Mapping[str, Policy],
    goal: Goal | None,
    resources: Resources,
    stratify: bool,
) -> None:
    circumstances = scenario.circumstances
    if not stratify and circumstances.strata is None:
        raise InputError("stratify=False needs a scenario with strata.")
    if not (circumstances or resources):
        return
    if goal is None:
        raise InputError(
            "Strata, clusters, capacity, competing events and delays are simulated with a goal. Give one."
        )
    if resources.capacity and circumstances.clusters is not None:
        raise InputError(
            "capacity cannot be simulated with clusters that enrol throughout, whose later "
            "members would have "
            "to be turned away. Use cluster_size, for people who enter together."
        )
    for name, policy in policies.items():
        if policy.uses_covariates:
            raise InputError(
                f"The policy {name} cannot be simulated with strata, clusters, limits, costs, "
                "competing events or delays."
            )
        if policy.rule.kind == COMMIT and circumstances.wait:
            raise InputError(f"The policy {name} cannot be simulated with a reporting_delay.")
        stratified = stratify and circumstances.strata is not None
        policy.check_restrictions(resources, stratified=stratified, clustered=circumstances.is_clustered)


@dataclass(frozen=True)
class _Task:
    """All that some replicates need but their seed. There are no `plans` without inference."""

    scenario: Scenario
    policies: tuple[Policy, ...]
    refit: Refit
    enrolled: Ints
    best: Bools
    truth: Floats | None
    alpha: float
    plans: Sequence[AnalysisPlan | None] | None
    count: Count
    resources: Resources
    stratify: bool

    def run(self, seed: np.random.SeedSequence, replicates: int) -> Replicates:
        scenario, n, n_arms = self.scenario, self.scenario.n, len(self.scenario.arms)
        rng, best = np.random.default_rng(seed), self.best
        runs = Replicates.empty(replicates, len(self.policies), len(self.enrolled), n_arms)
        runners = [policy.runner(n, n_arms, scenario.better, self.refit) for policy in self.policies]
        analyst = Analyst.start(
            n if self.plans else 1, best, kernel_array(() if self.truth is None else self.truth)
        )
        first_cell = n_arms * self.enrolled.searchsorted(np.arange(1, n + 1))  # in a table of point by arm
        for replicate in range(replicates):
            cohort, uniforms = scenario.draw(rng).counting(self.count), rng.random(n)
            cohort = cohort if self.stratify else replace(cohort, stratum=None)
            end = float(max(scenario.horizon, cohort.entry[-1]))
            runs.time[replicate] = cohort.entry[self.enrolled - 1]
            for position, (policy, runner) in enumerate(zip(self.policies, runners, strict=True)):
                people, offers = self._assign(policy, runner, cohort, uniforms)
                cells = np.bincount(first_cell + people.arm, minlength=first_cell[-1] + n_arms)
                assigned = cells.reshape(-1, n_arms)
                totals = assigned.sum(axis=0)
                runs.assigned[0, position] += assigned
                if cohort.best is None:
                    runs.regret[replicate, position] = (assigned @ ~best).cumsum()
                else:
                    worse = ~cohort.best[np.arange(n), people.arm]
                    runs.regret[replicate, position] = worse.cumsum()[self.enrolled - 1]
                runs.best_wins[replicate, position] = totals[best].max() > totals[~best].max(initial=-1)
                if self.plans and not policy.uses_covariates:
                    if (plan := self.plans[position]) is None:
                        findings = analyst.review_hazards(people, end, self.alpha, scenario.better)
                    else:
                        whole, groups = _as_analysed(cohort, people.arm, offers)
                        findings = analyst.review(whole, end, plan, scenario.better, groups)
                    runs.findings[replicate, position] = findings
        return runs

    def _assign(
        self, policy: Policy, runner: Runner, cohort: Cohort, uniforms: Floats
    ) -> tuple[People, Ints | None]:
        """Run a policy on a cohort. Under a limit, also code the arms that had room for each person."""
        wait = self.scenario.circumstances.wait
        if not (self.resources or wait) and cohort.stratum is None and cohort.cluster is None:
            return runner(cohort, uniforms), None
        state = cast(BlindState, policy.start(len(self.scenario.arms), self.scenario.better))
        people, offers = run_restricted(state, self.resources, wait, self.refit, cohort, uniforms)
        return people, offers if self.resources.capacity else None


def _as_analysed(cohort: Cohort, arms: Ints, offers: Ints | None) -> tuple[People, Groups | None]:
    """Return what happened to people on their arms, and their groups if they have any."""
    people = cohort.given(arms)
    if all(each is None for each in (cohort.stratum, cohort.cluster, cohort.competing, offers)):
        return people, None
    ages = (
        np.full(len(arms), np.inf)
        if cohort.competing is None
        else cohort.competing[np.arange(len(arms)), arms]
    )
    people = people._replace(duration=np.minimum(people.duration, ages))
    return people, Groups.of(ages < np.inf, cohort.stratum, cohort.cluster, offers)
