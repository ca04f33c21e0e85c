"""How far a simulated transition may stand for a real one, after H2O (Niu, 2022)."""

from collections.abc import Sequence

import numpy as np

from robot_rl.core.types import Array

type Trajectory = tuple[Array, Array]
"""An episode's states and executed actions, a row for each tick."""

_FEATURES, _RIDGE = 64, 1.0
_TOLERANCE = 0.25
"""A difference under this share of a channel's usual change in a tick hardly counts, however sure it is."""


def simulated_weights(real: Sequence[Trajectory], simulated: Sequence[Trajectory]) -> list[Array]:
    """For each simulated episode, w = min(1, p_real(s′ | s, a) / p_sim(s′ | s, a)) of each transition.

    Both are Gaussians around a ridge regression of the robot's own next state, with the same variance.
    H2O's classifiers would tell the two apart by their looks, or by any difference however small.
    """
    (inputs, changes), (sim_inputs, sim_changes) = _transitions(real), _transitions(simulated)
    both = np.vstack([inputs, sim_inputs])
    features = _features((both - both.mean(0)) / (both.std(0) + 1e-6))
    features, sim_features = np.split(features, [len(inputs)])
    sim_model = _ridge(sim_features, sim_changes)
    # Only the difference is fitted to the real ones, so where they show nothing the two models agree.
    real_model = sim_model + _ridge(features, changes - features @ sim_model)
    variance = (changes - features @ real_model).var(0) + _TOLERANCE**2 * changes.var(0) + 1e-12
    real_error, sim_error = (
        (np.square(sim_changes - sim_features @ model) / variance).mean(1)
        for model in (real_model, sim_model)
    )
    weights = np.exp(np.minimum(0, (sim_error - real_error) / 2))
    return np.split(weights, np.cumsum([len(states) - 1 for states, _ in simulated])[:-1])


def _transitions(episodes: Sequence[Trajectory]) -> tuple[Array, Array]:
    inputs = np.vstack([np.hstack(episode)[:-1] for episode in episodes], dtype=np.float64)
    return inputs, np.vstack([np.diff(states, axis=0) for states, _ in episodes], dtype=np.float64)


def _features(inputs: Array) -> Array:
    """The inputs, a constant, and random Fourier features for what differs only in some places."""
    width = inputs.shape[1]
    waves = inputs @ np.random.default_rng(0).normal(0, width**-0.5, (width, _FEATURES // 2))
    return np.hstack([inputs, np.ones((len(inputs), 1)), np.sin(waves), np.cos(waves)])


def _ridge(features: Array, targets: Array) -> Array:
    return np.linalg.solve(features.T @ features + _RIDGE * np.eye(features.shape[1]), features.T @ targets)
