import numpy as np
import pytest

from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.data.bundle import Bundle
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import fitted_part
from robot_rl.policies.parts import FITTED, FittedConfig, ResidualConfig

ARM = RobotSpec(
    "arm",
    30,
    "base",
    (StateChannel("elbow", "deg", -180, 180), StateChannel("grip", "%", 0, 100)),
    (
        ActionChannel("elbow", "deg", -180, 180, "absolute", "elbow"),
        ActionChannel("grip", "%", 0, 100, "absolute", "grip"),
    ),
    (Camera("eye", 160, 120),),
)
STATES = np.stack([np.arange(20.0, 80.0), np.repeat([90.0, 10.0], 30)], axis=1).astype(np.float32)
"""The elbow turns by a degree a tick, and the gripper closes at once."""


def controller(drives, **config):
    encoder = FittedEncoder(ARM, FittedConfig(pixels=16, **config))
    encoder.units.measure(STATES[:-1], STATES[1:])
    encoder.drives.fill_(drives)
    encoder.head[-1].bias.data[:] = 50
    return load_controller(Bundle(ARM, {FITTED: fitted_part(encoder)}), ResidualConfig())


def correction(made, need=0.0):
    features = made.encoder.encode({"eye": np.zeros((120, 160, 3), np.uint8)}, "go")
    return made.residual(features, STATES[0], STATES[0], need)


def test_a_joint_counts_from_its_setpoint_and_a_gripper_over_its_span():
    units = controller(False).encoder.units
    assert units.action(STATES[0], np.array([22, 10])).tolist() == [2, -1]
    assert units.command(STATES[0], np.array([2, -1])).tolist() == [22, 10]


def test_exploration_is_sized_by_the_demonstrations_unless_it_is_given():
    def deviation(given, need=0.0):
        noise = controller(False).noise(given, np.random.default_rng(0), need)
        return np.std([next(noise)[0] for _ in range(4000)])

    assert deviation(None) == pytest.approx(0.015, rel=0.2)
    assert deviation(None, need=1) == pytest.approx(0.08, rel=0.2)
    assert deviation([18, 0], need=1) == pytest.approx(18, rel=0.2)


@pytest.mark.parametrize(("push", "explored"), [(0.002, 0.032), (-0.002, -0.032), (0.05, 0.13)])
def test_the_need_to_explore_magnifies_the_residual_by_no_more_than_the_noise(push, explored):
    made = controller(False)
    made.policy._net = lambda _: np.array([push, 0, 0, 0], np.float32)
    assert correction(made)[0] == pytest.approx(push, rel=0.02)
    assert correction(made, need=1)[0] == pytest.approx(explored, rel=0.02)


def test_a_wild_head_moves_no_faster_than_the_demonstrations_and_only_once_it_drives():
    assert correction(controller(False)).tolist() == [0, 0]
    assert correction(controller(True))[0] == pytest.approx(1)
    assert correction(controller(True, reach=0.001))[0] == pytest.approx(0.18)


def test_a_slow_demonstration_gives_steps_as_slow():
    units, slow = controller(False).encoder.units, STATES * np.float32([0.05, 1])
    units.measure(slow[:-1], slow[1:])
    assert units.step[0] == pytest.approx(0.05, rel=1e-3)
