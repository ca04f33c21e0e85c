from dataclasses import replace

import numpy as np
import pytest

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Observation
from robot_rl.policies.compact_vla import CompactVLA, VLAConfig
from robot_rl.policies.encoder import Encoder, EncoderConfig
from robot_rl.policies.imitation import Demonstrations, imitate, offset_targets
from robot_rl.policies.loading import load_vla
from robot_rl.sim.franka import SimFranka
from tests.fakes import SPEC, floats, images, slider_bundle


def demonstrations(labels, episodes, instructions=None, disturbed=()):
    count = len(labels)
    actions = np.array([[label, 0] for label in labels], np.float32)
    return Demonstrations(
        frames=np.random.default_rng(0).integers(256, size=(count, 1, 16, 16, 3), dtype=np.uint8),
        instructions=instructions or ["go"] * count,
        states=np.zeros((count, 3), np.float32),
        labels=actions,
        executed=actions / 2,
        disturbed=np.isin(np.arange(count), disturbed),
        hints=np.zeros((count, 1), np.float32),
        episodes=np.array(episodes),
    )


def test_offsets_move_the_state_and_the_targets_and_stop_at_the_episode_end():
    data = demonstrations([0.1, 0.2, 0.3, 0.4, 0.5], [0, 0, 0, 0, 1], disturbed=[1])
    futures, chunks, valid = offset_targets(data, MotionModel(SPEC), delay=2, chunk=3)
    assert futures[0, :, 1] == pytest.approx([0, 0.05, 0.15]), "rolled through what was executed"
    assert chunks[0, 2, :2, 0] == pytest.approx([0.3, 0.4])
    assert valid[0].tolist() == [[True, True, False], [True, False, False], [True, True, False]]
    assert valid[4].tolist() == [[True, False, False], [False] * 3, [False] * 3]


def test_imitation_teaches_the_instruction():
    vla = CompactVLA(
        Encoder(SPEC, EncoderConfig(("go", "stop"))), VLAConfig(chunk=4, trained_delay=2, hidden=32)
    )
    data = demonstrations([0.4] * 9 + [-0.4] * 9, [0] * 9 + [1] * 9, ["go"] * 9 + ["stop"] * 9)
    data.frames[:] = data.frames[0]  # Only the instruction tells the episodes apart.
    seen = {"eye": data.frames[0, 0]}
    imitate(
        vla, data, MotionModel(SPEC), steps=150, batch_size=16, learning_rate=3e-3, on_step=lambda *_: None
    )
    state = floats(0, 0, 0)
    moves = [vla.predict(Observation(seen, state, word, 0), state)[0, 0] for word in ("Go!", "please stop")]
    assert moves == pytest.approx([0.4, -0.4], abs=0.1)


def test_a_frame_is_never_resized_and_a_foreign_instruction_is_refused():
    vla, state = load_vla(slider_bundle()), floats(0, 0, 0)
    with pytest.raises(InputError, match=r"camera 'eye' gave \(32, 32, 3\)"):
        vla.predict(Observation({"eye": np.zeros((32, 32, 3), np.uint8)}, state, "go", 0), state)
    with pytest.raises(InputError, match="knows no word"):
        vla.predict(Observation(images(), state, "allez", 0), state)


@pytest.fixture(scope="module")
def robot():
    return SimFranka(LockstepClock(), world="nominal")


def test_the_shipped_vla_steers_from_the_future_state(shipped, robot):
    vla = load_vla(shipped)
    robot.reset(1)
    observation = robot.observe()
    sideways = []
    for side in (-0.03, 0.03):
        future = observation.state.copy()
        future[[1, 5]] = robot.truth().cube[1] + side
        sideways.append(vla.predict(observation, future)[0, 1])
    assert sideways[0] > 0.005 > -0.005 > sideways[1]


def test_the_shipped_vla_goes_where_the_instruction_says(shipped, robot):
    vla, goals = load_vla(shipped), []
    robot.reset(2)
    observation = robot.observe()
    for instruction in robot.task.instructions[:4]:
        chunk = vla.predict(replace(observation, instruction=instruction), observation.state)
        goals.append(observation.state[:2] + chunk[:, :2].sum(axis=0))
    on_target = np.linalg.norm(np.array(goals) - robot.truth().cube[:2], axis=1) < 0.025
    named = observation.instruction.split()[-2]
    assert [i for i, hit in zip(robot.task.instructions[:4], on_target, strict=True) if hit] == [
        f"pick up the {named} cube"
    ]
