"""What an episode takes from the learner before it begins: weights, limits and its time."""

from robot_rl.actor.episode import Episode
from robot_rl.actor.link import LearnerLink
from robot_rl.actor.loop import PolicyStack
from robot_rl.runtime.defaults import DEMONSTRATION_S, given_limits
from robot_rl.runtime.robot import RobotRuntime


def newest_stack(runtime: RobotRuntime, link: LearnerLink, stack: PolicyStack) -> PolicyStack:
    """With any new encoder, and the learner's limits where the recipe gives none."""
    limits = given_limits(runtime.recipe, runtime.view.spec).under(link.limits)
    return PolicyStack(stack.base, link.new_controller() or stack.controller, limits)


def time_limit(runtime: RobotRuntime, link: LearnerLink | None, episode: Episode) -> int | None:
    """In ticks. None leaves it to the recipe."""
    if episode.max_ticks or not runtime.recipe.leaves("actor.max_ticks"):
        return episode.max_ticks
    if episode.demonstration:
        return round(DEMONSTRATION_S * runtime.view.spec.rate_hz)
    return link.max_ticks if link else None
