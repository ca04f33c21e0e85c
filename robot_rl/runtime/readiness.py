"""Why the robot cannot go on, if so: a peer, the disk or one of its own senses."""

from robot_rl.actor.episode import Sink
from robot_rl.actor.link import LearnerLink
from robot_rl.actor.loop import Actor
from robot_rl.data.recorder import Recorder
from robot_rl.inference.client import InferenceClient


def peer_trouble(link: LearnerLink | None, actor: Actor | None, finishing: bool) -> str:
    """A job that is `finishing` still needs its learner, but no more actions."""
    reason = link.blocked_reason(finishing) if link else ""
    return reason or ("" if finishing else inference_trouble(actor))


def inference_trouble(actor: Actor | None) -> str:
    source = actor.policy_stack.base.source if actor and actor.policy_stack else None
    return source.blocked_reason() if isinstance(source, InferenceClient) else ""


def own_trouble(sink: Sink | None, suspect: Actor | None) -> str:
    """What only a person can mend: a recording's disk, or the senses of an actor that has had a fault."""
    reason = sink.blocked_reason() if isinstance(sink, Recorder) else ""
    return reason or (suspect.blocked_reason() if suspect else "")
