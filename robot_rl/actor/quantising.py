"""Action quantisation: running a chunk in fewer ticks than the policy planned it for."""

import numpy as np

from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array


def quantise(
    motion: MotionModel, factor: int, state: Array, actions: Array, previous: Array, settling: int
) -> list[tuple[Array, int]]:
    """VLASH's action quantisation: merge up to q = `factor` actions into one, which takes one tick.

        a′ = a_i + … + a_{i+q−1}  for a delta,   a′ = a_{i+q−1}  for an absolute channel

    Fewer are merged where the result would be clipped, so the path keeps its shape, and none while a
    channel that jumped is settling, since a gripper closes no sooner for being asked in a hurry.

    The chunk `actions` is (ticks, actions), in the robot's units. It starts in `state`, after the command
    `previous`, with ticks of `settling` still left. Returns each merged action, and the ticks of settling
    left after it.
    """
    if factor == 1:
        return [(action, 0) for action in actions]
    merged, index = [], 0
    while index < len(actions):
        action, index = actions[index], index + 1
        settling = max(settling, motion.settling_ticks(previous, action))
        for following in actions[index : index + (0 if settling else factor - 1)]:
            both = motion.merge(action, following)
            clipped = not np.allclose(motion.limit_speed(state, both), both, atol=1e-6)
            if clipped or motion.settling_ticks(previous, following):
                break
            action, index = both, index + 1
        state, previous, settling = motion.step(state, action), action, max(0, settling - 1)
        merged.append((action, settling))
    return merged
