"""The varied worlds on which the default stage model is tuned. dtrSurv is compared on others."""

import numpy as np

from sojourn import HazardWorld


def step(x):
    return np.where(x > 0, 1.0, -1.0)


def two_arms(prognosis, contrast):
    """Hazards that differ between the arms by `contrast`; both take the stage, z now and z at entry."""

    def log_hazards(stage, z, first):
        base, gap = prognosis(stage, z, first) + 0 * z[:, 0], contrast(stage, z, first)
        return [base - gap / 2, base + gap / 2]

    return log_hazards


class Surgery(HazardWorld):
    """Hazards cross: arm 1 risks an early death, the more so with z1, for a lower hazard afterwards."""

    def treat(self, stage, state, arm, rng):
        length, event, after = super().treat(stage, state, arm, rng)
        fatal = (arm == 1) & (rng.random(len(arm)) < 1 / (1 + np.exp(1.5 - 1.3 * state["covariates"][:, 0])))
        return np.where(fatal, length / 20, length), event | fatal, after


class Crossing(HazardWorld):
    """Under arm 1, z1 sets the spread of the times about one median, so that hazards cross twice."""

    def treat(self, stage, state, arm, rng):
        length, event, after = super().treat(stage, state, arm, rng)
        z = state["covariates"]
        spread = np.exp(arm * np.tanh(2 * z[:, 0]))
        return (3.4 + 3 * arm * (z[:, 1] > 0)) * (length / 3.4) ** spread, event, after


class Toxic(HazardWorld):
    """Arm 1 helps now and worsens z1 for the stages to come, the more so with z2."""

    def treat(self, stage, state, arm, rng):
        length, event, after = super().treat(stage, state, arm, rng)
        after["covariates"][:, 0] += arm * (0.6 + 0.7 * state["covariates"][:, 1])
        return length, event, after


class Remission(HazardWorld):
    """The arm sets how long a stage lasts, and the last stage is far more dangerous."""

    def treat(self, stage, state, arm, rng):
        length, event, after = super().treat(stage, state, arm, rng)
        z, luck = state["covariates"], rng.standard_normal(len(arm))
        if stage < self.n_stages - 1:
            relapse = np.exp(0.6 + arm * (0.4 + 0.4 * z[:, 2]) + 0.3 * luck)
            death = rng.exponential(size=len(arm)) / np.exp(
                self._all_arms(stage, state)[np.arange(len(arm)), arm]
            )
            length, event = np.minimum(death, relapse), death < relapse
        return length, event, after | {"elapsed": state["elapsed"] + length}


WORLDS = {
    "sparse-linear": HazardWorld(
        two_arms(lambda k, z, _: -1.8 + 0.7 * z[:, 2], lambda k, z, _: 0.2 + 0.9 * z[:, 0] - 0.5 * z[:, 1]),
        n_covariates=15,
    ),
    "dense-linear": HazardWorld(
        two_arms(
            lambda k, z, _: -2 + z @ np.linspace(0.9, -0.5, 8),
            lambda k, z, _: -0.3 + z @ np.cos(np.arange(8) + k) * 0.7,
        ),
        n_stages=3,
        n_covariates=8,
        confounding=1.0,
    ),
    "steep": HazardWorld(
        two_arms(
            lambda k, z, _: -2.2 + 1.3 * z[:, 0] - z[:, 1] + 0.8 * z[:, 2],
            lambda k, z, _: z[:, 1:4] @ [1.2, -1.5, 1],
        ),
        n_covariates=4,
        confounding=1.8,
    ),
    "frail": HazardWorld(
        two_arms(lambda k, z, _: -2.4 + z[:, :3].sum(1), lambda k, z, _: 1.5 * z[:, 0] - z[:, 3] + 0.5),
        frailty=1.0,
        shape=1.5,
        confounding=-1.2,
        dropout=0.1,
    ),
    "wave": HazardWorld(
        two_arms(
            lambda k, z, _: -1.7 + 0.4 * z[:, 1] ** 2 - 0.4, lambda k, z, _: 1.2 * np.sin(2.2 * z[:, 0])
        ),
        n_covariates=7,
    ),
    "band": HazardWorld(
        two_arms(
            lambda k, z, _: -1.6 + 0.5 * np.tanh(2 * z[:, 3]),
            lambda k, z, _: 1.3 * (np.abs(z[:, 0] + z[:, 1] / 2) - 0.9),
        ),
        n_covariates=8,
    ),
    "chequer": HazardWorld(
        two_arms(
            lambda k, z, _: -1.7 + 0.5 * z[:, 2], lambda k, z, _: 1.1 * step(z[:, 0] + 0.3) * step(z[:, 1])
        ),
        n_covariates=5,
    ),
    "responders": HazardWorld(
        two_arms(
            lambda k, z, _: -1.6 + 0.4 * z[:, 2] * z[:, 3],
            lambda k, z, _: 0.5 - 2.0 * ((z[:, k] > -0.2) & (z[:, 4] < 0.5)),
        ),
        n_covariates=10,
        shape=0.9,
    ),
    "four-arms": HazardWorld(
        lambda k, z, _: [
            -1.5 + 0.5 * z[:, 4] + effect
            for effect in (0 * z[:, 0], -0.9 * (z[:, 0] > 0.5) + 0.2, 0.6 * z[:, 1], 0.5 * z[:, 2] ** 2 - 0.5)
        ],
        n_stages=1,
        n_covariates=6,
        confounding=0.7,
    ),
    "three-arms": HazardWorld(
        lambda k, z, _: [
            -1.5 - 0.5 * z[:, 5] + effect
            for effect in (
                -0.4 + 0 * z[:, 0],
                -1.2 * (z[:, 1] < -0.3),
                -1.2 * (z[:, 1] > -0.3) * (z[:, 2 + k] > 0),
            )
        ],
        n_covariates=9,
    ),
    "early-marker": HazardWorld(
        two_arms(lambda k, z, _: -2 + 0.5 * z[:, 1], lambda k, z, first: 1.2 * first[:, 0] * (k > 0) + 0.3),
        n_stages=3,
        persistence=0.1,
    ),
    "one-best": HazardWorld(
        two_arms(lambda k, z, _: -1.8 + 0.6 * z[:, 0] - 0.5 * np.abs(z[:, 1]), lambda k, z, _: -0.35),
        n_covariates=10,
    ),
    "three-way": HazardWorld(
        two_arms(
            lambda k, z, _: -1.7 + 0.5 * z[:, 3], lambda k, z, _: 0.4 * z[:, 0] + step(z[:, :3].prod(1))
        ),
        n_stages=1,
    ),
    "crossing": Crossing(
        two_arms(lambda k, z, _: -1.6 + 0.3 * z[:, 2], lambda k, z, _: 0 * z[:, 0]), n_stages=1
    ),
    "surgery": Surgery(
        two_arms(lambda k, z, _: -2 + 0.4 * z[:, 2], lambda k, z, _: -0.9 + 0.4 * z[:, 1]), n_stages=1
    ),
    "toxic": Toxic(
        two_arms(lambda k, z, _: -2.4 + 1.1 * z[:, 0] + 0.2 * k, lambda k, z, _: -0.5 + 0.7 * z[:, 2]),
        n_stages=3,
        persistence=0.8,
    ),
    "remission": Remission(
        two_arms(
            lambda k, z, _: -3 + 1.8 * (k == 2) + 1.2 * z[:, 0] + z[:, 3],
            lambda k, z, _: 0.8 + z[:, 0] - 1.5 * z[:, 1],
        ),
        n_stages=3,
        n_covariates=6,
        confounding=0.8,
    ),
}
#: In these the lowest hazard now is not always the best arm, so the best regime is known only approximately.
FAR_SIGHTED = {"crossing", "surgery", "toxic", "remission"}
