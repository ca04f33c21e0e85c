"""A transparent reward model, and an actor's side of the conversation with a learner."""

import numpy as np
from msgspec.structs import replace

from robot_rl.core.types import Outcome
from robot_rl.transport.messages import PROTOCOL, Join, OutcomeReport, TickReport
from tests.fakes import SPEC, make_tick


class Brightness:
    """A reward model for which done is brighter than any frame of a failure."""

    slow, settings = False, {}

    def __init__(self, bundle):
        self.bar = np.zeros(1)

    def watch(self, first, instruction):
        return lambda images: np.array([images["eye"].mean() / 255])

    def score(self, embeddings):
        return embeddings[:, 0], 1.0 * (embeddings[:, 0] > self.bar)

    def fit(self, episodes):
        self.bar = np.array([max([0.5, *(e.embeddings.max() for e in episodes if not e.success)])])

    def weights(self):
        return {"bar": self.bar}

    def load_weights(self, weights):
        self.bar = weights["bar"]


def join(learner, recipe, **changes):
    message = Join(PROTOCOL, "robot", SPEC, recipe.load_bundle().parts["encoder"].version, True)
    return learner.respond(b"a", replace(message, **changes))


def play(learner, episode, brightness, verdict, terminated=False, judge="operator", **fields):
    demonstration = episode == 0
    fields |= {
        "episode": episode,
        "demonstration": demonstration,
        "control": "human" if demonstration else "policy",
    }
    acks = [learner.respond(b"a", TickReport(make_tick(i, b, **fields))) for i, b in enumerate(brightness)]
    outcome = Outcome("robot", episode, demonstration, len(acks) - 1, 0, terminated, verdict, judge=judge)
    learner.respond(b"a", OutcomeReport(outcome))
    return [ack.done for ack in acks]
