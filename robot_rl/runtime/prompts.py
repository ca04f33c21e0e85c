"""What the console asks of the operator during an episode."""

from robot_rl.actor.episode import Episode


def episode_prompt(episode: Episode, fetching: bool, leading_seconds: float) -> str:
    """The operator may be `fetching` the robot to a pictured moment, or leading it for the first seconds."""
    if fetching:
        return "The policy had trouble here. Drive the robot to this moment, then let go"
    if leading_seconds:
        return f"Drive the first {leading_seconds:.1f} s, then let go"
    if episode.guide:
        return "The robot puts the scene back"
    if episode.test:
        return "A test: let the policy try alone, and take over only to prevent harm"
    return "Demonstrate the task, then give your verdict" if episode.demonstration else ""
