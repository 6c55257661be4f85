"""Each arm's restricted mean or share by a date, against the busiest arm's, from binned risk sets.

In each span of ages, an arm's log-rank score U and variance V against that arm give y = U / V, the
difference of their hazards over the pooled hazard. The goal's difference is then about Σ a·y, where a span's
weight a comes from the pooled curve. Beforehand y is a constant plus a smooth departure that may well be
absent, so the estimate reaches ages not yet seen as Cox's model would, until the data object.
"""

from math import exp, log, sqrt

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.arrays import ARRIVALS, EVENTS, UNIT, Posterior, RiskTable
from sojourn.bandits.goals import HAZARD, MEAN, SHARE
from sojourn.bandits.risk_sets.binned import (
    BIN_EVENTS,
    FOLLOWED,
    N_BINS,
    NOW,
    PEOPLE,
    TICKS,
    BinnedSets,
    bin_edge,
)
from sojourn.kernels import kernel

N_SPANS = 8
#: The prior: the constant's spread, then each size of departure with its chance.
CONSTANT_SD = 0.7
DEPARTURES = ((0.0, 0.5), (0.5, 0.2), (1.5, 0.15), (5.0, 0.15))
#: The correlation of the departures in neighbouring spans.
SMOOTHNESS = 0.85
#: Each bin's hazard is drawn to the overall rate by so many people. An age not yet seen has that rate.
PRIOR_PEOPLE = 4.0
#: The variance that a score is expected to have counts as so much against that which is observed.
VARIANCE_PRIOR = 12.0
#: The cumulative hazard stops here, where nobody is left.
MOST_HAZARD = 30.0
#: The busiest arm is the one with the most people in so many latest periods.
RECENT_PERIODS = 3


@kernel()
def fit_goal(
    sets: BinnedSets, rows: RiskTable, n_periods: int, measure: int, end: float, posterior: Posterior
) -> None:
    """Set the posterior from a row for every period and bin, for a goal whose time is `end`.

    Its unit is the standard deviation of one person's outcome, so n people on each of two arms measure their
    difference with the variance 2 / n.
    """
    n_arms = len(posterior.mean)
    totals, busiest = _count_people(sets.cells, n_periods, posterior)
    span_of, rates, weights, per_person, deviation = _spans(sets, rows, n_periods, measure, end)
    posterior.totals[UNIT] = deviation * end if measure == MEAN else deviation
    posterior.mean.fill(0.0)
    posterior.surplus.fill(0.0)
    posterior.covariance.fill(0.0)
    shared = np.inf
    for arm in range(n_arms):
        if arm != busiest:
            score, information = _log_rank(rows, n_periods, span_of, rates, arm, busiest)
            means, variance = _posterior(score, information, weights, measure != HAZARD)
            for span in range(N_SPANS):
                posterior.mean[arm] += weights[span] * means[span]
                if per_person[span] > 0:
                    surplus = (score[span] - information[span] * means[span]) / per_person[span]
                    posterior.surplus[arm] += weights[span] * surplus
            posterior.covariance[arm, arm] = variance
            shared = min(shared, variance * (totals[arm] + 1) / (totals[arm] + totals[busiest] + 2))
    # The busiest arm's own error is part of every difference.
    for arm in range(n_arms):
        posterior.covariance[arm, arm] -= shared
    posterior.covariance[busiest, busiest] = shared


@kernel()
def _count_people(cells: Ints, n_periods: int, posterior: Posterior) -> tuple[Floats, int]:
    """Return each arm's people and the busiest arm, and set the totals and each pair's effective people."""
    n_arms, busiest = len(posterior.mean), 0
    in_all, recent, in_period = np.zeros(n_arms), np.zeros(n_arms), np.zeros(n_arms)
    posterior.pair_people.fill(0.0)
    posterior.totals.fill(0.0)
    for period in range(n_periods):
        for arm in range(n_arms):
            in_period[arm] = 0
            for age_bin in range(N_BINS):
                in_period[arm] += cells[period, arm, age_bin, PEOPLE]
                posterior.totals[EVENTS] += cells[period, arm, age_bin, BIN_EVENTS]
            posterior.totals[ARRIVALS] += in_period[arm]
            in_all[arm] += in_period[arm]
            recent[arm] += in_period[arm] * (period >= n_periods - RECENT_PERIODS)
            for other in range(arm):
                one, two = in_period[arm], in_period[other]
                posterior.pair_people[arm, other] += one * two / max(one + two, 1.0)
                posterior.pair_people[other, arm] = posterior.pair_people[arm, other]
    for arm in range(n_arms):
        busiest = arm if recent[arm] > recent[busiest] else busiest
    return in_all, busiest


@kernel()
def _pooled_hazards(
    sets: BinnedSets, rows: RiskTable, n_periods: int, end: float
) -> tuple[Floats, Floats, Floats]:
    """Return the edges of bins up to `end`, in ticks, and the hazard of the event and of dropout in each."""
    n_bins = 1
    while bin_edge(n_bins) < end:
        n_bins += 1
    exposure, events, dropouts = np.zeros(n_bins), np.zeros(n_bins), np.zeros(n_bins)
    for period in range(n_periods):
        for arm in range(len(rows.events)):
            for age_bin in range(min(n_bins, N_BINS)):
                cell = sets.cells[period, arm, age_bin]
                exposure[age_bin] += rows.at_risk[arm, period * N_BINS + age_bin]
                events[age_bin] += cell[BIN_EVENTS]
                dropouts[age_bin] += cell[PEOPLE] - cell[FOLLOWED] - cell[BIN_EVENTS]
    dropouts[-1] = 0  # they have reached the goal's time
    overall_rate = (events.sum() + 1) / (exposure.sum() + end)
    edges, hazard, dropout = np.zeros(n_bins + 1), np.zeros(n_bins), np.zeros(n_bins)
    for age_bin in range(n_bins):
        edges[age_bin + 1] = min(bin_edge(age_bin + 1), end)
        width = edges[age_bin + 1] - edges[age_bin]
        share_lived = width / (exposure[age_bin] + PRIOR_PEOPLE * width)
        hazard[age_bin] = (events[age_bin] + overall_rate * PRIOR_PEOPLE * width) * share_lived
        dropout[age_bin] = dropouts[age_bin] * share_lived
    return edges, hazard, dropout


@kernel()
def _spans(
    sets: BinnedSets, rows: RiskTable, n_periods: int, measure: int, end: float
) -> tuple[Ints, Floats, Floats, Floats, float]:
    """Return each bin's span and rate, each span's weight a and events per person, and σ / goal's range.

    Spans are even in the mean of age and events.
    If hazard dΛ at an age costs g·dΛ of the goal, then a = Σ g·dΛ / σ, where σ² = Σ g²·dΛ / (share at risk).
    """
    end = sets.state[NOW] + 1.0 if measure == HAZARD else end / sets.span[0] * TICKS
    edges, hazard, dropout = _pooled_hazards(sets, rows, n_periods, end)
    n_bins = len(hazard)
    survival, at_risk, cumulative, lost = np.zeros(n_bins), np.zeros(n_bins), 0.0, 0.0
    for age_bin in range(n_bins):  # at the middle of each bin
        hazard[age_bin] = min(hazard[age_bin], MOST_HAZARD - cumulative)
        survival[age_bin] = exp(-cumulative - hazard[age_bin] / 2)
        at_risk[age_bin] = survival[age_bin] * exp(-min(lost + dropout[age_bin] / 2, MOST_HAZARD))
        cumulative, lost = cumulative + hazard[age_bin], lost + dropout[age_bin]

    span_of, weights, per_person = np.zeros(n_bins, np.int64), np.zeros(N_SPANS), np.zeros(N_SPANS)
    rates, area_after, variance = np.zeros(n_bins), 0.0, 0.0
    for age_bin in range(n_bins - 1, -1, -1):
        width = edges[age_bin + 1] - edges[age_bin]
        place = (edges[age_bin] + width / 2) / end + (1 - survival[age_bin]) / (1 - exp(-cumulative))
        span_of[age_bin] = min(int(N_SPANS * place / 2), N_SPANS - 1)
        if measure == MEAN:
            cost = (area_after + survival[age_bin] * width / 2) / end
        else:  # a factor common to all ages cancels, so a share's S(end) is left out
            cost = 1.0 if measure == SHARE else at_risk[age_bin]
        area_after += survival[age_bin] * width
        weights[span_of[age_bin]] += cost * hazard[age_bin]
        per_person[span_of[age_bin]] += hazard[age_bin] * at_risk[age_bin]
        variance += cost**2 * hazard[age_bin] / at_risk[age_bin]
        rates[age_bin] = hazard[age_bin] / width
    for span in range(N_SPANS):
        weights[span] /= sqrt(variance)
    return (
        span_of,
        rates,
        weights,
        per_person,
        sqrt(variance) * (exp(-cumulative) if measure == SHARE else 1.0),
    )


@kernel()
def _log_rank(
    rows: RiskTable, n_periods: int, span_of: Ints, rates: Floats, arm: int, other: int
) -> tuple[Floats, Floats]:
    """Return U and V in each span, within periods of entry. V is that expected at the pooled `rates`.

    Where the arms' own events show U to vary more or less than that, both are scaled, which keeps U / V.
    """
    score, expected, observed = np.zeros(N_SPANS), np.zeros(N_SPANS), np.zeros(N_SPANS)
    for period in range(n_periods):
        for age_bin in range(min(len(span_of), N_BINS)):
            row, span = period * N_BINS + age_bin, span_of[age_bin]
            if rows.at_risk[arm, row] > 0 and rows.at_risk[other, row] > 0:
                share = rows.at_risk[arm, row] / (rows.at_risk[arm, row] + rows.at_risk[other, row])
                score[span] += rows.events[arm, row] * (1 - share) - rows.events[other, row] * share
                expected[span] += rates[age_bin] * rows.at_risk[other, row] * share
                observed[span] += (
                    rows.events[arm, row] * (1 - share) ** 2 + rows.events[other, row] * share**2
                )
    for span in range(N_SPANS):
        scale = (expected[span] + VARIANCE_PRIOR) / (max(observed[span], expected[span]) + VARIANCE_PRIOR)
        score[span], expected[span] = scale * score[span], scale * expected[span]
    return score, expected


@kernel()
def _posterior(score: Floats, information: Floats, weights: Floats, may_depart: bool) -> tuple[Floats, float]:
    """Return the mean of y in each span and the variance of Σ a·y, averaged over the sizes of departure."""
    n_sizes = len(DEPARTURES) if may_depart else 1
    means, variances, log_chances = np.zeros((n_sizes, N_SPANS)), np.zeros(n_sizes), np.zeros(n_sizes)
    most_likely, all_chances = -np.inf, 0.0
    for size in range(n_sizes):
        departure_sd, prior_chance = DEPARTURES[size]
        log_likelihood, variances[size] = _update(score, information, weights, departure_sd, means[size])
        log_chances[size] = log_likelihood + log(prior_chance)
        most_likely = max(most_likely, log_chances[size])
    for size in range(n_sizes):
        all_chances += exp(log_chances[size] - most_likely)
    mean, first_moment, second_moment = np.zeros(N_SPANS), 0.0, 0.0
    for size in range(n_sizes):
        chance, total = exp(log_chances[size] - most_likely) / all_chances, 0.0
        for span in range(N_SPANS):
            mean[span] += chance * means[size, span]
            total += weights[span] * means[size, span]
        first_moment += chance * total
        second_moment += chance * (variances[size] + total**2)
    return mean, second_moment - first_moment**2


@kernel()
def _update(
    score: Floats, information: Floats, weights: Floats, departure_sd: float, mean: Floats
) -> tuple[float, float]:
    """Move `mean` span by span, as a Kalman filter does. Return the log likelihood and Σ a·y's variance."""
    covariance, link = np.zeros((N_SPANS, N_SPANS)), np.zeros(N_SPANS)
    for one in range(N_SPANS):
        for two in range(N_SPANS):
            covariance[one, two] = CONSTANT_SD**2 + departure_sd**2 * SMOOTHNESS ** float(abs(one - two))
    log_likelihood = 0.0
    for span in range(N_SPANS):
        if information[span] > 0:
            surprise = score[span] / information[span] - mean[span]
            spread = covariance[span, span] + 1 / information[span]
            for one in range(N_SPANS):
                link[one] = covariance[span, one]
            log_likelihood -= (surprise**2 / spread + log(spread)) / 2
            for one in range(N_SPANS):
                mean[one] += link[one] * surprise / spread
                for two in range(N_SPANS):
                    covariance[one, two] -= link[one] * link[two] / spread
    variance = 0.0
    for one in range(N_SPANS):
        for two in range(N_SPANS):
            variance += weights[one] * covariance[one, two] * weights[two]
    return log_likelihood, variance
