"""Random robots under policies and operators that try everything. The robot judges each command itself."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.channels import step_limits
from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import ActionChannel, Orientation, RobotSpec, StateChannel
from robot_rl.core.types import Observation
from robot_rl.policies.parts import blank_bundle
from tests.fakes import Chunks, Operator, pushing_controller

REACHES = {"deg": 180, "rad": math.pi, "m": 1, "mm": 800, "counts": 2048, "%": 100}
ANGLES = "rx", "ry", "rz"
TICKS = 24


def random_robot(rng):
    """Its spec, a workspace and a starting pose, which may lie outside both."""
    state, action, workspace, orientations = [], [], {}, ()

    def channel(name, unit, low, high, mode):
        state.append(StateChannel(name, unit, low, high))
        told = f"{name}_setpoint" if mode == "delta" or rng.random() < 0.3 else None
        state.extend([StateChannel(told, unit, low, high)] if told else [])
        step = (high - low) * rng.uniform(0.005, 0.1)
        ends, stated = ((-step, step), None) if mode == "delta" else ((low, high), rng.choice([step, None]))
        action.append(ActionChannel(name, unit, *ends, mode, name, told, max_step=stated))
        if rng.random() < 0.5 and name not in ANGLES:
            workspace[name] = tuple(sorted(rng.uniform(low, high, 2).tolist()))

    for number in range(rng.integers(1, 6)):
        unit = str(rng.choice(list(REACHES)))
        low, high = (REACHES[unit] * np.sort(rng.uniform(-1, 1, 2) + np.array([-0.1, 0.1]))).tolist()
        name = "gripper" if number == 3 else f"joint_{number}"
        channel(name, unit, low, high + 0.01 * REACHES[unit], str(rng.choice(["absolute", "delta"])))
    if rng.random() < 0.5:
        mode, form = str(rng.choice(["absolute", "delta"])), str(rng.choice(["rotvec", "euler"]))
        spans = [(-math.pi, math.pi), (-0.6, 0.6), (2.6, 3.7) if mode == "absolute" else (-1.0, 1.0)]
        for name in ANGLES:
            channel(name, "rad", *spans[rng.integers(2 if name == "ry" else 3)], mode)
        orientations = (Orientation(ANGLES, form),)
    spec = RobotSpec("any", rng.uniform(2, 100), "base", tuple(state), tuple(action), (), orientations)
    moved = [spec.state[spec.state_index(c.measured)] for c in action]
    return spec, workspace, np.float32([c.low + (c.high - c.low) * rng.uniform(-0.3, 1.3) for c in moved])


class Judge:
    """A robot that lags behind its setpoints."""

    def __init__(self, spec, workspace, pose, lag):
        self.spec, self.clock, self.lag, self.moves = spec, LockstepClock(), lag, 0
        self.delta = np.array([c.mode == "delta" for c in spec.action])
        self.turns = np.isin([c.name for c in spec.action], ANGLES)
        self.ranges = np.array([(c.low, c.high) for c in spec.action]).T
        self.box = np.array([workspace.get(c.name, (-np.inf, np.inf)) for c in spec.action]).T
        self.pose = self.setpoint = pose.astype(float)

    def reset(self, seed):
        pass

    def observe(self):
        values = {}
        for channel, at, told in zip(self.spec.action, self.pose, self.setpoint, strict=True):
            values |= {channel.measured: at, channel.setpoint: told}
        return Observation({}, np.float32([values[c.name] for c in self.spec.state]), "", self.clock.now())

    def rotation(self, values):
        euler = self.spec.orientations[0].form == "euler"
        return (
            Rotation.from_euler("xyz", values[self.turns])
            if euler
            else Rotation.from_rotvec(values[self.turns])
        )

    def command(self, action):
        last, steps = self.setpoint, step_limits(self.spec)
        slack = 1e-5 * (1 + np.abs(last))
        target = np.where(self.delta, last + action, action)
        moved = np.abs(target - last)
        if self.turns.any() and not self.delta[-1]:
            moved[self.turns] = (self.rotation(action) * self.rotation(last).inv()).magnitude()
        assert (moved <= steps + slack).all(), "the step limit"
        assert within(target, self.box, last, slack), "the workspace"
        assert within(action, self.ranges, np.where(self.delta, 0, last), slack), "the range"
        self.moves += moved.any()
        self.setpoint, self.pose = target, target + self.lag * (self.pose - target) * ~self.turns


def within(values, bounds, last, slack):
    """From outside, a command may stay or come back."""
    low, high = np.minimum(bounds[0], last), np.maximum(bounds[1], last)
    return ((low - slack <= values) & (values <= high + slack)).all()


def hostile(rng, spec):
    low, high = np.array([(c.low, c.high) for c in spec.action]).T
    choices = [low, high, rng.uniform(low, high), 1e30 * rng.standard_normal(len(low))]
    action = np.array(choices)[rng.integers(4, size=len(low)), range(len(low))]
    return np.float32(action * rng.choice([1, np.nan, np.inf], p=[0.94, 0.03, 0.03]))


class HostileChunks(Chunks):
    def __init__(self, delay, draw):
        super().__init__(delay)
        self.draw = draw

    def arrivals(self, tick):
        for chunk, _ in super().arrivals(tick):
            yield chunk, np.repeat([self.draw() for _ in range(2)], 4, axis=0)


@settings(max_examples=200)
@given(st.integers(0, 2**32))
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Gimbal lock")
def test_no_command_breaks_a_step_limit_or_leaves_the_workspace(seed):
    rng = np.random.default_rng(seed)
    spec, workspace, pose = random_robot(rng)
    robot = Judge(spec, workspace, pose, rng.choice([0, 0.6]))
    controller = pushing_controller(blank_bundle(spec), (5 * torch.randn(2 * len(spec.action))).tolist())
    config, chunks = ActorConfig(delay=1, max_ticks=TICKS), HostileChunks(1, lambda: hostile(rng, spec))
    policy_stack = PolicyStack(BasePolicyClient(config, MotionModel(spec, workspace), chunks, 1), controller)
    hand = Operator({tick: hostile(rng, spec) for tick in rng.integers(TICKS, size=6)})
    actor = Actor(config, SafetyConfig(workspace, max_observation_age=1), robot, robot.clock, policy_stack)
    assert actor.run(Episode(0, seed, teleop=hand)).ticks == TICKS
    assert robot.moves, "holding still for good would be safe too"


@pytest.mark.parametrize(
    ("name", "unit", "low", "high", "limit"),
    [
        ("elbow", "deg", -180, 180, 6),
        ("elbow", "rad", -math.pi, math.pi, math.radians(6)),
        ("elbow", "deg", -15, 15, 1),
        ("x", "m", -1, 1, 0.5 / 30),
        ("elbow", "counts", 0, 4095, 4095 / 60),
        ("gripper", "deg", 0, 90, 90),
        ("suction", "1", 0, 1, 1),
    ],
)
def test_a_channel_that_states_no_step_limit_has_one(name, unit, low, high, limit):
    action = ActionChannel(name, unit, low, high, "absolute", name)
    spec = RobotSpec("any", 30, "base", (StateChannel(name, unit, low, high),), (action,), ())
    assert step_limits(spec) == pytest.approx([limit])
