"""The estimates of the methods we compare with: events by a cutpoint, and the mean of observed times."""

from math import expm1, log1p

from sojourn.aliases import Floats
from sojourn.bandits.arrays import ADD, EVENTS, INFORMATION, People, Posterior, lean_kernel


@lean_kernel
def count_outcome(outcomes: Floats, people: People, person: int, cutpoint: float, sign: int) -> None:
    """Add or remove someone old enough for the cutpoint. One who dropped out before it has no outcome."""
    had_event = people.event[person] and people.duration[person] <= cutpoint
    if had_event or people.duration[person] >= cutpoint:
        outcomes[people.arm[person], int(had_event)] += sign


@lean_kernel
def fit_shares(
    people: People, matured: int, seen: int, now: float, cutpoint: float, posterior: Posterior
) -> int:
    """Count those who have reached the cutpoint since `matured` had, and return how many have now.

    With x the pooled cumulative hazard at the cutpoint, the information is n₁n₂/(n₁ + n₂) · x²/(eˣ − 1).
    """
    outcomes = posterior.outcomes
    while matured < seen and now - people.entry[matured] >= cutpoint:
        count_outcome(outcomes, people, matured, cutpoint, ADD)
        matured += 1
    for arm in range(len(outcomes)):
        posterior.mean[arm] = outcomes[arm, 1] / max(1.0, outcomes[arm, 0] + outcomes[arm, 1])
    first, second = outcomes[0, 0] + outcomes[0, 1], outcomes[1, 0] + outcomes[1, 1]
    events = outcomes[0, 1] + outcomes[1, 1]
    posterior.totals[INFORMATION] = 0.0
    if 0 < events < first + second:
        hazard = -log1p(-events / (first + second))
        posterior.totals[INFORMATION] = first * second / (first + second) * hazard**2 / expm1(hazard)
    return matured


@lean_kernel
def fit_mean_times(people: People, seen: int, now: float, posterior: Posterior, work: Floats) -> None:
    """Take each arm's mean of the event times seen so far, with a pooled variance.

    The arms look alike until each has two events and the times vary.
    """
    n_arms, counts, sums = len(posterior.mean), work[0], work[1]
    for arm in range(n_arms):
        counts[arm] = sums[arm] = 0.0
    squares, events, fewest = 0.0, 0.0, 2.0
    for person in range(seen):
        duration = people.duration[person]
        if people.event[person] and duration <= now - people.entry[person]:
            counts[people.arm[person]] += 1
            sums[people.arm[person]] += duration
            squares += duration * duration
    for arm in range(n_arms):
        squares -= sums[arm] ** 2 / max(1.0, counts[arm])
        events, fewest = events + counts[arm], min(fewest, counts[arm])
    ready = fewest >= 2 and squares > 0
    for arm in range(n_arms):
        posterior.mean[arm] = -sums[arm] / counts[arm] if ready else 0.0
        posterior.covariance[arm, arm] = squares / (events - n_arms) / counts[arm] if ready else 1.0
    posterior.totals[EVENTS] = events
