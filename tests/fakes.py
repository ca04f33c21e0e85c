"""A one-axis robot with a gripper, and stand-ins for the actor's peers."""

import numpy as np
import torch
from msgspec.structs import replace

from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Observation, TeleopInput, Tick, Timing
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import encode_frames
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import load_residual, residual_part, vla_bundle
from robot_rl.policies.parts import KeypointConfig, ResidualConfig

SPEC = RobotSpec(
    name="slider",
    rate_hz=10,
    frame="base",
    state=tuple(StateChannel(name, "m", -5, 5) for name in ("x", "x_setpoint", "grip")),
    action=(
        ActionChannel("dx", "m", -0.5, 0.5, "delta", "x", "x_setpoint", lag=0.25),
        ActionChannel("grip", "m", 0, 1, "absolute", "grip", max_step=0.4),
    ),
    cameras=(Camera("eye", 16, 16),),
)
FEATURES, INPUTS = 8, 15
"""Of the slider's encoder and of its residual."""


def floats(*values):
    return np.array(values, np.float32)


def images(brightness=0):
    return {"eye": np.full((16, 16, 3), brightness, np.uint8)}


def slider_bundle():
    encoder = KeypointEncoder(SPEC, KeypointConfig(("go", "stop"), keypoints=1, features=4)).eval()
    return vla_bundle(CompactVLA(encoder, VLAConfig(chunk=8, trained_delay=4, hidden=8)))


def pushing_controller(bundle, bias, config=None):
    """Its residual's output begins with `bias`, whatever it sees."""
    residual = load_residual(bundle, config or ResidualConfig())
    residual.net[-1].bias.data[: len(bias)] = torch.tensor(bias)
    return load_controller(Bundle(bundle.spec, {**bundle.parts, "residual": residual_part(residual)}), None)


class Slider:
    """Written apart from MotionModel, so that it can be the truth that rollforward is compared with."""

    spec = SPEC

    def __init__(self, clock, stale=(), blind=()):
        self.clock, self.stale, self.blind = clock, stale, blind
        self.reset(0)

    def reset(self, seed):
        self.x = self.setpoint = self.grip = 0.0
        self.commands = []
        self.looks = 0

    def observe(self):
        tick, self.looks = self.looks, self.looks + 1
        state = floats(np.nan if tick in self.blind else self.x, self.setpoint, self.grip)
        return Observation(images(), state, "go", self.clock.now() - (tick in self.stale))

    def command(self, action):
        self.commands.append(action.tolist())
        self.setpoint += action[0]
        self.x += 0.75 * (self.setpoint - self.x)
        self.grip = action[1]

    def close(self):
        pass


class Chunks:
    """Answers every request `delay` ticks later with the same action eight times."""

    version, timing = "fake", Timing(horizon=8, trained_delay=8)

    def __init__(self, delay, action=(0.1, 0.3)):
        self.delay, self.action, self.pending, self.futures = delay, action, [], {}
        self.queries = []

    def request(self, tick, chunk, query):
        self.pending.append((tick, chunk))
        self.futures[tick + self.delay] = query.future_state
        self.queries.append(query)

    def arrivals(self, tick):
        while self.pending and tick >= self.pending[0][0] + self.delay:
            yield self.pending.pop(0)[1], np.tile(floats(*self.action), (8, 1))


class Operator:
    """An operator who gives `actions`, by tick."""

    def __init__(self, actions):
        self.actions = actions

    def begin(self, seed, demonstrate):
        self.tick = -1

    def poll(self, observation):
        self.tick += 1
        return TeleopInput(self.actions.get(self.tick))

    def verdict(self):
        return False


class Recorder:
    """A learner link that keeps the ticks, and says done once it has `done_after` of them."""

    def __init__(self, done_after=None):
        self.ticks, self.done_after = [], done_after

    def send(self, tick, images):
        self.ticks.append(replace(tick, frames=encode_frames(images)))

    def done(self, episode):
        return len(self.ticks) == self.done_after

    def finish(self, outcome):
        self.outcome = outcome


def make_tick(index=0, brightness=0, **changes):
    fields = {
        "actor": "robot",
        "episode": 0,
        "index": index,
        "demonstration": False,
        "instruction": "go",
        "captured_at": 0.0,
        "executed_at": 0.0,
        "frames": encode_frames(images(brightness)),
        "features": [0.1 * index] * FEATURES,
        "state": [0.0, 0.0, 0.5],
        "chunk": 1,
        "chunk_age": 2,
        "base": [0.1, 0.5],
        "residual": [0.0, 0.0],
        "human": None,
        "executed": [0.1, 0.5],
        "control": "policy",
        "violations": [],
        "terminated": False,
        "truncated": False,
        "policy_version": "p",
        "encoder_version": "e",
        "residual_version": 0,
    }
    return Tick(**fields | changes)


class Joints:
    """Two joints and a gripper at 30 Hz, which go where they are told, before a camera with sensor noise."""

    def __init__(self, clock, **options):
        self.spec, self.clock, self.rng = self.describe(**options), clock, np.random.default_rng(0)
        self.closed = False
        self.reset(0)

    @staticmethod
    def describe(unit="deg", reach=180.0, max_step=None, camera=True):
        spans = dict.fromkeys(("shoulder", "elbow"), (unit, -reach, reach)) | {"gripper": ("%", 0.0, 100.0)}
        state = tuple(StateChannel(name, *span) for name, span in spans.items())
        action = tuple(ActionChannel(n, *span, "absolute", n, max_step=max_step) for n, span in spans.items())
        return RobotSpec("joints", 30, "joint", state, action, (Camera("eye", 16, 16),) * camera)

    def reset(self, seed):
        self.pose, self.commands = floats(0, 0, 50), []

    def observe(self):
        frames = {c.name: self.rng.integers(0, 256, (16, 16, 3), np.uint8) for c in self.spec.cameras}
        return Observation(frames, self.pose, "go", self.clock.now())

    def command(self, action):
        self.commands.append(action.tolist())
        self.pose = action

    def close(self):
        self.closed = True


class Succeeding:
    """What makes a robot `Simulated`."""

    def succeeded(self):
        return True

    def blundered(self):
        return False

    def snapshot(self):
        return {}
