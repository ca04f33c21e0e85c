"""The weights of simulated transitions, on a point that moves along a line."""

import numpy as np

from robot_rl.rl.dynamics_gap import simulated_weights


def walks(move, seed):
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(40):
        actions, states = rng.uniform(-0.1, 0.1, (20, 1)), [rng.uniform(-1, 1, 1)]
        for action in actions[:-1]:
            states.append(states[-1] + move(states[-1], action) + rng.normal(0, 0.002))
        episodes.append((np.array(states), actions))
    return episodes


def free(state, action):
    return action


def sticky_on_the_right(state, action):
    return action * (state < 0)


def test_a_simulator_that_is_nearly_right_counts_nearly_in_full():
    weights = simulated_weights(walks(free, 0), walks(lambda state, action: 1.05 * action, 1))
    assert [len(each) for each in weights] == [19] * 40
    assert np.mean(weights) > 0.95


def test_transitions_count_for_less_only_where_the_dynamics_differ():
    simulated = walks(free, 1)
    weights = np.concatenate(simulated_weights(walks(sticky_on_the_right, 0), simulated))
    places, pushes = np.vstack([np.hstack(episode)[:-1] for episode in simulated]).T
    hard = abs(pushes) > 0.05
    assert weights[hard & (places > 0.4)].mean() < 0.2 and weights[hard & (places < -0.4)].mean() > 0.8
