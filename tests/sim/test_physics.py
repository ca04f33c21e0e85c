"""Warp compiles for minutes for each kind of model, so all that steps on it here is the Go2."""

import copy

import mujoco
import numpy as np
import pytest
import torch

from robot_rl.core.errors import InputError
from robot_rl.sim.batched.cameras import BatchedCameras
from robot_rl.sim.batched.physics import open_physics
from robot_rl.sim.cameras import SimCameras
from robot_rl.sim.go2.model import build_go2

VARIED = (
    "body_mass",
    "body_ipos",
    "geom_friction",
    "actuator_gainprm",
    "actuator_biasprm",
    "actuator_forcerange",
)
STANDING = np.array([0.0, 0.8, -1.5] * 4)
BOTH = pytest.mark.parametrize("backend", ["mujoco", "warp-cpu"])


@pytest.fixture(scope="module")
def model():
    return build_go2().compile()


def stand(physics, height=0.33):
    physics.data("qpos")[:, 2] = height
    physics.data("qpos")[:, 7:] = physics.data("ctrl")[:] = torch.tensor(STANDING)


def test_both_back_ends_follow_plain_mujoco_with_one_field_changed_in_each_world(model):
    models = [copy.copy(model) for _ in range(1 + len(VARIED))]
    base, floor = model.body("base").id, model.geom("floor").id
    models[1].body_mass[base] += 5
    models[2].body_ipos[base, 0] += 0.1
    models[3].geom_friction[floor, 0] = 0.05
    models[4].actuator_gainprm[:, 0] *= 1.2
    models[5].actuator_biasprm[:, 2] *= 4
    models[6].actuator_forcerange[:] = -2, 2
    plain = []
    for each in models:
        data = mujoco.MjData(each)
        mujoco.mj_setConst(each, data)
        data.qpos[2], data.qpos[7:], data.ctrl[:] = 0.33, STANDING, STANDING
        mujoco.mj_step(each, data, nstep=60)
        plain.append(data)
    assert min(np.abs(data.qpos - plain[0].qpos).max() for data in plain[1:]) > 0.02

    for backend, error in (("mujoco", 1e-9), ("warp-cpu", 1e-3)):
        physics = open_physics(model, len(models), backend, VARIED)
        read = {name: physics.data(name) for name in ("qpos", "qvel", "actuator_force")}
        for name in VARIED:
            physics.parameter(name)[:] = torch.tensor(np.array([getattr(each, name) for each in models]))
        stand(physics)
        physics.settle_constants()
        for _ in range(15):
            physics.step(4)
        for (name, found), scale in zip(read.items(), (1, 20, 20), strict=True):
            wanted = np.array([getattr(data, name) for data in plain])
            assert found.numpy() == pytest.approx(wanted, abs=scale * error), (backend, name)


@BOTH
def test_each_world_can_have_its_own_gravity(model, backend):
    physics = open_physics(model, 2, backend, [*VARIED, "opt.gravity"])
    physics.parameter("opt.gravity")[1] = torch.tensor([2.0, 0, 0])
    stand(physics, height=3)
    physics.settle_constants()
    physics.step(4)
    speeds = physics.data("qvel")[:, :3].numpy() / (4 * model.opt.timestep)
    assert speeds[1] - speeds[0] == pytest.approx([2, 0, 9.81], abs=0.01)


@BOTH
def test_fields_have_mujocos_shapes(model, backend):
    physics, data = open_physics(model, 2, backend, VARIED), mujoco.MjData(model)
    for name in ("time", "qpos", "act", "xquat", "xfrc_applied", "sensordata", "cam_xmat", "cvel"):
        assert physics.data(name).shape == (2, *np.shape(getattr(data, name)))
    for name in VARIED:
        assert physics.parameter(name).numpy() == pytest.approx(np.array([getattr(model, name)] * 2))


@BOTH
def test_a_reset_touches_only_its_worlds_and_forward_shows_it(model, backend):
    physics = open_physics(model, 3, backend, VARIED)
    qpos, time, places = (physics.data(name) for name in ("qpos", "time", "xpos"))
    for which in torch.tensor([[False, True, False], [True, False, True]]):
        stand(physics)
        physics.step(5)
        before = qpos.clone()
        physics.reset(which)
        physics.forward(which)
        assert torch.equal(qpos[~which], before[~which])
        assert torch.equal(time == 0, which)
        assert qpos[which][0].numpy() == pytest.approx(model.qpos0)
        assert places[which][0, model.body("base").id].numpy() == pytest.approx(model.qpos0[:3])


@pytest.mark.parametrize(("name", "room"), [("contacts_per_world", 2), ("constraints_per_world", 8)])
def test_warp_says_when_it_drops_contacts_or_constraints(name, room):
    spec = build_go2()
    spec.add_numeric(name=name, data=[room], size=1)
    physics = open_physics(spec.compile(), 2, "warp-cpu", VARIED)
    stand(physics, height=1.0)
    physics.step(2)
    stand(physics, height=0.3)
    with pytest.raises(InputError, match=f"'{name}' above {room}"):
        physics.step(2)


def test_warp_names_a_field_that_it_lacks(model):
    with pytest.raises(InputError, match="did you mean 'body_mass'"):
        open_physics(model, 2, "warp-cpu", ["body_mas"])
    with pytest.raises(InputError, match="did you mean 'qpos'"):
        open_physics(model, 2, "warp-cpu").data("qposs")


@BOTH
def test_each_world_is_drawn_as_it_would_be_alone(backend):
    spec = build_go2()
    spec.worldbody.add_camera(name="side", pos=[0, -1, 0.4], xyaxes=[1, 0, 0, 0, 0.1, 1])
    model = spec.compile()
    changes = {"cam_pos": 0.1, "cam_quat": 0.1, "geom_rgba": -0.2, "light_diffuse": -0.3, "light_dir": -0.6}
    physics = open_physics(model, len(changes) + 1, backend, (*VARIED, *changes))
    cameras, alone, wanted = BatchedCameras(physics, 24), SimCameras(one := copy.copy(model), 24), []
    for world, changed in enumerate([None, *changes]):
        for name, change in changes.items():
            value = getattr(one, name)
            value[:] = getattr(model, name)
            value[:, 1] += change * (name == changed)
            if name in ("cam_quat", "light_dir"):
                value /= np.linalg.norm(value)
            physics.parameter(name)[world] = torch.tensor(value)
        data = mujoco.MjData(one)
        mujoco.mj_forward(one, data)
        wanted.append(alone.render(data)["side"].astype(int))
    wanted = np.array(wanted)
    assert np.abs(wanted[1:] - wanted[0]).mean(axis=(1, 2, 3)).min() > 1

    physics.forward()
    frames = cameras.render()["side"]
    some = cameras.render(which := torch.arange(physics.count) % 2 == 1)["side"]
    assert (frames.dtype, frames.shape) == (torch.uint8, (physics.count, 24, 24, 3))
    assert np.abs(frames.numpy() - wanted).mean(axis=(1, 2, 3)).max() < 0.2
    assert torch.equal(some, frames[which])
    assert len(cameras.render(torch.zeros_like(which))["side"]) == 0
