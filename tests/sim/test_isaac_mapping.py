"""The translations between Isaac Lab's tensors and our specs. `make isaac` tests them against Isaac Lab."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from robot_rl.core.errors import InputError
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.go2 import COLUMNS, JOINTS, SPEC, STAND
from robot_rl.sim.go2.walk import Walk
from robot_rl.sim.isaac.go2 import Go2Velocity
from robot_rl.sim.isaac.lift import FrankaLift
from robot_rl.sim.isaac.plain import Plain
from robot_rl.sim.isaac.worlds import GO2, LIFT, IsaacWorlds
from robot_rl.sim.pick import Pick

SHUFFLED = [JOINTS[i] for i in (7, 2, 9, 0, 11, 4, 1, 10, 3, 6, 5, 8)]
NONE, FIRST, ALL = (torch.tensor(mask) for mask in ([False, False], [True, False], [True, True]))
REWARD = torch.tensor([2.0, 3.0])


def with_joints(names):
    return SimpleNamespace(scene={"robot": SimpleNamespace(joint_names=names)}, num_envs=2, device="cpu")


def go2(joints=SHUFFLED):
    return Go2Velocity(with_joints([f"{name}_joint" for name in joints]), None)


def readings(**terms):
    rows = {name: torch.tensor([values] * 2, dtype=torch.float32) for name, values in terms.items()}
    return {"readings": rows, "policy": torch.ones(2, 5)}


def go2_readings(xyzw=(0, 0, 0, 1)):
    numbers = np.array([JOINTS.index(name) for name in SHUFFLED])
    joints = {
        "position": numbers.tolist(),
        "speed": (numbers + 20).tolist(),
        "torque": (numbers + 40).tolist(),
    }
    return readings(**joints, gyro=[0, 0, 0], xyzw=xyzw, command=[0.5, 0, 0])


def test_a_go2_bundle_has_the_same_spec_inputs_and_rest_from_either_simulator():
    isaac, ours = Go2Velocity.wiring, Walk.wiring
    assert (Go2Velocity.spec, isaac.inputs, isaac.rest) == (SPEC, ours.inputs, ours.rest)


@pytest.mark.parametrize("joint", JOINTS)
def test_a_go2_action_reaches_the_joint_of_its_name(joint):
    actions = torch.from_numpy(STAND).repeat(2, 1)
    actions[:, JOINTS.index(joint)] += 0.5
    assert go2().command(actions)[0].tolist() == pytest.approx([2 * (name == joint) for name in SHUFFLED])


def test_go2_joints_are_read_by_name():
    state = go2().advance(go2_readings(), REWARD, ALL).state[0]
    for group, first in (("position", 0), ("speed", 20), ("torque", 40)):
        assert state[COLUMNS[group]].tolist() == list(range(first, first + 12))


def test_a_go2_with_its_nose_down_has_gravity_ahead():
    xyzw = 0, 1.02 * math.sin(0.15), 0, 1.02 * math.cos(0.15)  # Noise leaves it off unit length.
    gravity = go2().advance(go2_readings(xyzw), REWARD, ALL).state[0, COLUMNS["gravity"]]
    assert gravity.tolist() == pytest.approx([math.sin(0.3), 0, -math.cos(0.3)], abs=1e-6)


def test_one_go2_ends_its_episode_without_disturbing_another():
    ending, going_on, observed = go2(), go2(), go2_readings()
    for translation in (ending, going_on):
        first = translation.advance(observed, REWARD, ALL).state
        translation.command(torch.from_numpy(STAND + 0.1).repeat(2, 1))
    expected = going_on.advance(observed, REWARD, NONE).state
    assert not torch.equal(expected[:, COLUMNS["gait"]], first[:, COLUMNS["gait"]])
    assert torch.equal(ending.outcome(observed, REWARD, FIRST).state, expected)
    assert torch.equal(ending.advance(observed, REWARD, FIRST).state, torch.stack([first[0], expected[1]]))


def test_a_missing_joint_is_named():
    with pytest.raises(InputError, match="no joint 'RR_calf_joint'"):
        go2(JOINTS[:-1])


def lift_at(tool):
    lift = FrankaLift(with_joints(["panda_finger_joint2", "panda_joint1", "panda_finger_joint1"]), None)
    observed = readings(
        tool=tool, joints=[0.01, 1, 0.02], cube=[0.4, 0.1, 0.02], goal=[0.6, 0, 0.2, 0, 0, 0, 1]
    )
    lift.advance(observed, REWARD, ALL)
    return lift, observed


def test_lifting_has_the_controls_of_pick_and_adds_two_places():
    pick, (lift, observed) = Pick.controls.spec(), lift_at([0.5, 0, 0.1])
    assert (lift.spec.action, lift.spec.rate_hz, lift.spec.state[:8]) == (
        pick.action,
        pick.rate_hz,
        pick.state,
    )
    sent = lift.command(torch.tensor([[0.02, -0.01, 0, 0.06]] * 2))
    assert sent[0].tolist() == pytest.approx([0.52, -0.01, 0.1, 1, 0, 0, 0, 0.03, 0.03])
    fresh, state = lift.advance(observed, REWARD, FIRST).state.tolist()
    expected = {
        "x": 0.5,
        "gripper": 0.03,
        "x_setpoint": 0.52,
        "gripper_setpoint": 0.06,
        "cube_y": 0.1,
        "goal_z": 0.2,
    }
    assert {name: state[lift.spec.state_index(name)] for name in expected} == pytest.approx(expected)
    assert fresh[4:8] == pytest.approx([0.5, 0, 0.1, 0.08])


def test_the_setpoint_of_a_blocked_arm_stays_near_it_and_in_the_workspace_of_pick():
    lift, _ = lift_at([0.5, 0, 0.03])
    for _ in range(10):
        sent = lift.command(torch.tensor([[0.025, 0, -0.025, 0]] * 2))
    floor = load_recipe("pick").safety.workspace["z"][0]
    assert sent[0, :3].tolist() == pytest.approx([0.565, 0, floor])


def box(*shape, low=-np.inf, high=np.inf):
    return spaces.Box(low, high, shape)


def plain(groups, actions, agent=None, cameras=False):
    kinds = {"single_observation_space": spaces.Dict(groups), "single_action_space": actions}
    return Plain(
        SimpleNamespace(spec=SimpleNamespace(id="Task"), step_dt=0.05, num_envs=2, device="cpu", **kinds),
        agent,
        cameras,
    )


def test_an_unmapped_task_shows_the_policy_only_what_its_own_actor_reads():
    agent = SimpleNamespace(obs_groups={"actor": ["policy", "arm"], "critic": ["policy", "truth"]})
    groups = {
        "policy": box(1),
        "arm": spaces.Dict(a=box(1), b=box(1)),
        "truth": box(1),
        "camera": box(8, 8, 3),
    }
    task, one = plain(groups, box(1), agent), torch.ones(2, 1)
    observed = {"policy": one, "arm": {"a": 2 * one, "b": 3 * one}, "truth": 4 * one}
    assert (len(task.wiring.inputs), task.spec.rate_hz) == (3, 20)
    task.command(7 * one)
    final = task.outcome(observed, REWARD, FIRST)
    assert (final.state.tolist(), final.privileged.tolist()) == (
        [[1, 2, 3, 7, 2, 1], [1, 2, 3, 7, 3, 0]],
        [[4], [4]],
    )
    assert task.advance(observed, REWARD, FIRST).state.tolist() == [[1, 2, 3, 0, 0, 0], [1, 2, 3, 7, 3, 0]]


@pytest.mark.parametrize(
    ("actions", "clip", "high", "rest", "scale"),
    [(box(1), None, 100, 0, 1), (box(1), 2.0, 2, 0, 1), (box(1, low=0, high=6), None, 6, 3, 3)],
)
def test_an_unmapped_action_keeps_its_scale(actions, clip, high, rest, scale):
    task = plain({"policy": box(1)}, actions, SimpleNamespace(clip_actions=clip))
    assert (task.spec.action[0].high, task.wiring.rest, task.wiring.scale) == (high, (rest,), (scale,))


@pytest.mark.parametrize(
    ("observed", "actions", "message"),
    [(box(8, 8, 3), box(1), "'policy' of Task is an image"), (box(1), spaces.Discrete(3), "Discrete")],
)
def test_spaces_that_no_policy_here_fits_are_refused(observed, actions, message):
    with pytest.raises(InputError, match=message):
        plain({"policy": observed}, actions)


def test_with_cameras_the_tasks_own_images_stay_out_of_the_state():
    task = plain({"policy": spaces.Dict(image=box(3, 8, 8), arm=box(1))}, box(1), cameras=True)
    observed = {"policy": {"image": torch.ones(2, 3, 8, 8), "arm": torch.full((2, 1), 5)}}
    assert task.outcome(observed, REWARD, NONE).state[0].tolist() == [5, 0, 2, 0]
    assert len(task.spec.state) == 4


@pytest.mark.parametrize(
    ("backend", "options", "message"),
    [
        ("warp", {}, "must be 'auto', not 'warp'"),
        ("auto", {"device": "gpu"}, "not 'gpu'"),
        ("auto", {"device": "cuda:99"}, "no CUDA GPU"),
        ("auto", {"overrides": "env.a=1"}, "must be a list"),
        ("auto", {"reward_scale": 0.0}, "must be positive"),
        ("auto", {"assets": "nowhere"}, "nowhere holds no Isaac Lab assets"),
    ],
)
def test_bad_options_are_refused_before_isaac_lab_is_imported(backend, options, message):
    with pytest.raises(InputError, match=message):
        IsaacWorlds(2, backend, 0, **options)


@pytest.mark.parametrize(("name", "task"), [("isaac-go2", GO2), ("isaac-lift", LIFT)])
def test_the_recipes_name_the_mapped_tasks_and_say_how_to_install_isaac_lab(name, task):
    worlds = load_recipe(name).worlds
    assert worlds.options["task"] == task
    with pytest.raises(InputError, match="make isaac-install"):
        worlds(2, "auto", 0)
