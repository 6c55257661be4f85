"""Plain, slow twins of the bandits' estimator."""

from copy import deepcopy

import numpy as np

from sojourn.bandits.arrays import People


def random_people(seed, n=120, n_arms=2, entry="random", tied=False):
    """People with events, dropouts and some who never end. Tied times are exact binary fractions."""
    rng = np.random.default_rng(seed)
    entries = np.sort(rng.random(n)) if entry == "random" else np.arange(n) / 128
    arm = rng.integers(n_arms, size=n).astype(np.int32)
    duration = rng.exponential(0.25, n) / np.exp(0.3 * arm)
    if tied:
        duration = np.floor(duration * 16) / 16
        entries = np.floor(entries * 8) / 8 if entry == "random" else entries
    never = rng.random(n) < 0.1
    return People(entries, arm, np.where(never, np.inf, duration), (rng.random(n) < 0.8) & ~never)


def peek(state, at, complete_to, previous=None):
    """The probabilities that a live state would give the next person."""
    return deepcopy(state).assign(0.0, at, complete_to, previous)[1][0]


def observed(people, seen, now):
    follow_up = now - people.entry[:seen]
    duration = people.duration[:seen]
    return np.minimum(duration, follow_up), people.event[:seen] & (duration <= follow_up), people.arm[:seen]


def risk_sets(people, seen, now, block, n_arms):
    """A sorted tuple for each event: its arm, then the number at risk in each arm."""
    time, event, arm = observed(people, seen, now)
    stratum = np.arange(seen) // block
    return sorted(
        (arm[i], *np.bincount(arm[(time >= time[i]) & (stratum == stratum[i])], minlength=n_arms))
        for i in np.flatnonzero(event)
    )


def listed(rows, n_rows):
    """A table's rows in the form of `risk_sets`."""
    return sorted(
        (arm, *rows.at_risk[:, row])
        for row in range(n_rows)
        for arm, count in enumerate(rows.events[:, row])
        for _ in range(int(count))
    )


def posterior(sets, n_arms):
    """The mode and covariance under a prior variance of a half for each arm."""
    table = np.array(sets, float).reshape(-1, n_arms + 1)
    events, mean = np.bincount(table[:, 0].astype(int), minlength=n_arms), np.zeros(n_arms)
    for _ in range(100):
        shares = table[:, 1:] * np.exp(mean)
        shares /= shares.sum(axis=1, keepdims=True)
        information = np.diag(shares.sum(axis=0) + 2) - shares.T @ shares
        mean += np.clip(np.linalg.solve(information, events - shares.sum(axis=0) - 2 * mean), -0.5, 0.5)
    return mean, np.linalg.inv(information)
