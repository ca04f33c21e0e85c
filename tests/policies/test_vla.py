from dataclasses import replace

import numpy as np
import pytest

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Observation, Query
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.training import TrainableCompactVLA
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.imitation.batches import BatchSampler, Demonstrations
from robot_rl.policies.imitation.trainer import Trainer
from robot_rl.policies.loading import load_vla
from robot_rl.policies.parts import KeypointConfig
from robot_rl.sim.franka import SimFranka
from tests.fakes import SPEC, floats, images, slider_bundle

STILL = floats(0, 0, 0)


def demonstrations(labels, episodes, instructions=None, disturbed=(), untaught=()):
    """Every frame is the same."""
    count = len(labels)
    actions = np.array([[label, 0.25] for label in labels], np.float32)
    return Demonstrations(
        frames={"eye": np.stack([images()["eye"]] * count)},
        instructions=instructions or ["go"] * count,
        states=np.zeros((count, 3), np.float32),
        labels=actions,
        executed=actions / 2,
        taught=~np.isin(np.arange(count), untaught),
        disturbed=np.isin(np.arange(count), disturbed),
        episodes=np.array(episodes),
    )


def trained(data, steps=150, **shape):
    encoder = KeypointEncoder(SPEC, KeypointConfig(("go", "stop"), keypoints=2))
    vla = CompactVLA(encoder.eval(), VLAConfig(**{"chunk": 4, "trained_delay": 2, "hidden": 32} | shape))
    student = TrainableCompactVLA(vla, keep_keypoints=len(set(data.instructions)) == 1)
    sampler = BatchSampler(data, MotionModel(SPEC), vla.config.trained_delay, student.ticks)
    trainer = Trainer(student, sampler, steps=steps, batch_size=16, rate=3e-3, seed=0)
    for _ in range(steps):
        trainer.step()
    encoder.eval()
    return vla


def ask(instruction="go", **fields):
    return Query(Observation(images(), STILL, instruction, 0), STILL, **fields)


def test_offsets_move_the_state_and_the_targets_and_stop_at_the_episode_end():
    data = demonstrations([0.1, 0.2, 0.3, 0.4, 0.5], [0, 0, 0, 0, 1], disturbed=[1])
    batch = BatchSampler(data, MotionModel(SPEC), 2, range(3)).at(np.array([0, 4]))
    assert batch.futures[0, :, 1] == pytest.approx([0, 0.05, 0.15]), "rolled through what was executed"
    assert batch.actions[0, 2] == pytest.approx(np.array([[0.3, 0.25], [0.4, 0.25], [0, 0.25]]))
    assert batch.valid[0].tolist() == [[True, True, False], [True, False, False], [True, True, False]]
    assert batch.valid[1].tolist() == [[True, False, False], [False] * 3, [False] * 3]


def test_history_stays_in_its_episode_and_only_taught_ticks_are_drawn():
    data = demonstrations([0.1] * 6, [0, 0, 0, 1, 1, 1], untaught=[0, 1, 5])
    batch = BatchSampler(data, MotionModel(SPEC), 1, [-1, 0, 1], history=2).draw(50)
    assert set(map(tuple, batch.moments.tolist())) == {(0, 1, 2), (3, 3, 3), (3, 3, 4)}
    assert batch.valid[batch.rows == 4][0, 0].tolist() == [True, True, False]


def test_imitation_teaches_the_instruction():
    vla = trained(demonstrations([0.4] * 9 + [-0.4] * 9, [0] * 9 + [1] * 9, ["go"] * 9 + ["stop"] * 9))
    assert vla.predict([ask("Go!"), ask("please stop")])[:, 0, 0] == pytest.approx([0.4, -0.4], abs=0.1)


def test_a_head_that_knows_its_lead_can_act_on_it():
    data = demonstrations([0.4, 0.0, -0.4, 0.4], [0, 0, 0, 1], untaught=[1])
    data.executed[:], data.states[2:] = 0, [[3], [-3]]  # At tick 0 only the lead tells offsets apart.
    vla = trained(data, 300, knows_lead=True)
    assert vla.predict([ask(lead=0), ask(lead=2)])[:, 0, 0] == pytest.approx([0.4, -0.4], abs=0.1)


def test_a_flow_head_draws_both_ways_and_rtc_keeps_to_the_committed_one():
    vla = trained(demonstrations([0.4] * 40 + [-0.4] * 40, [0] * 40 + [1] * 40), 1000, flow=True)
    free = vla.predict([ask()] * 40)[:, :, 0].mean(axis=1)
    assert free.min() < -0.25 < 0.25 < free.max()
    for way in (0.4, -0.4):
        joined = vla.predict([ask(committed=np.tile(floats(way, 0.25), (2, 1)), frozen=2)] * 10)
        assert joined[:, 3, 0] == pytest.approx([way] * 10, abs=0.15)


def test_a_frame_is_never_resized_and_a_foreign_instruction_is_refused():
    vla = load_vla(slider_bundle())
    with pytest.raises(InputError, match=r"camera 'eye' gave \(32, 32, 3\)"):
        vla.predict([Query(Observation({"eye": np.zeros((32, 32, 3), np.uint8)}, STILL, "go", 0), STILL)])
    with pytest.raises(InputError, match="knows no word"):
        vla.predict([ask("allez")])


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
        sideways.append(vla.predict([Query(observation, future)])[0, 0, 1])
    assert sideways[0] > 0.005 > -0.005 > sideways[1]


def test_the_shipped_vla_goes_where_the_instruction_says(shipped, robot):
    vla, goals = load_vla(shipped), []
    robot.reset(2)
    observation = robot.observe()
    for instruction in robot.task.instructions[:4]:
        [chunk] = vla.predict([Query(replace(observation, instruction=instruction), observation.state)])
        goals.append(observation.state[:2] + chunk[:, :2].sum(axis=0))
    on_target = np.linalg.norm(np.array(goals) - robot.truth().cube[:2], axis=1) < 0.025
    named = observation.instruction.split()[-2]
    assert [i for i, hit in zip(robot.task.instructions[:4], on_target, strict=True) if hit] == [
        f"pick up the {named} cube"
    ]
