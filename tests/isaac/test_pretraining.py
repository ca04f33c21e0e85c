"""From `robot-rl pretrain` in Isaac Lab's environment to `robot-rl eval` in ours."""

import subprocess
from contextlib import closing

import torch

from robot_rl.api import load_recipe, posttrain
from robot_rl.data.bundle import Bundle
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.loading import vla_bundle
from robot_rl.policies.parts import KeypointConfig
from robot_rl.sim.isaac.worlds import IsaacWorlds
from tests.isaac.running import ASSETS, ISAAC, OURS, json_of


def pretrain(recipe, out, worlds, iterations):
    flags = {
        "--out": out,
        "--worlds.options.assets": ASSETS,
        "--worlds.options.device": "cpu",
        "--pretrain.worlds": worlds,
        "--ppo.iterations": iterations,
    }
    words = (str(word) for flag in flags.items() for word in flag)
    return json_of(ISAAC / "robot-rl", "pretrain", recipe, *words, "--json")["bundle"]


def test_a_go2_policy_from_isaac_lab_runs_in_our_actor(tmp_path):
    bundle = pretrain("isaac-go2", tmp_path / "bundle", worlds=16, iterations=5)
    flags = "--bundle", bundle, "--world", "nominal", "--episodes", "2", "--actor.max_ticks", "100", "--json"
    report = json_of(OURS / "robot-rl", "eval", "go2-walk", *flags)
    print(report)
    assert report["mean_ticks"] == 100, "so young a policy should stand, and it fell"


def test_a_lifting_policy_trains_and_a_robot_that_cannot_see_the_cube_refuses_it(tmp_path):
    bundle = pretrain("isaac-lift", tmp_path / "bundle", worlds=2, iterations=2)
    assert [channel.name for channel in Bundle.load(tmp_path / "bundle").spec.state][8] == "cube_x"
    command = OURS / "robot-rl", "eval", "isaac-lift", "--bundle", bundle, "--episodes", "1"
    refusal = subprocess.run(command, capture_output=True, text=True)
    print(refusal.stderr)
    assert refusal.returncode == 2
    assert "does not fit the robot" in refusal.stderr


def test_a_vla_is_post_trained_on_the_frames_of_a_camera_task(tmp_path):
    options = {
        "task": "Isaac-Cartpole-Camera",
        "assets": ASSETS,
        "device": "cpu",
        "cameras": ["tiled_camera"],
    }
    with closing(IsaacWorlds(2, "auto", 0, **options)) as worlds:
        worlds.reset()
        before = worlds.render(everyone := torch.ones(2, dtype=torch.bool))["tiled_camera"]
        for _ in range(10):
            worlds.step(torch.ones(2, 1))
        after, [camera] = worlds.render(everyone)["tiled_camera"], worlds.spec.cameras
    assert (before.dtype, before.shape) == (torch.uint8, (2, camera.height, camera.width, 3))
    assert (before != after).any(), "the cart has moved"
    encoder = KeypointEncoder(worlds.spec, KeypointConfig(("balance",)))
    start = vla_bundle(CompactVLA(encoder, VLAConfig(8, 4)))
    start.save(tmp_path / "start")
    keys = {"worlds.options": options | {"instruction": "balance"}, "bundle": tmp_path / "start"}
    keys |= {"posttrain": {"worlds": 2, "chunks": 8, "iterations": 2, "warm_up": 0}}
    posttrain(load_recipe("isaac-go2", keys), tmp_path / "out")
    assert Bundle.load(tmp_path / "out").parts["vla"].version != start.parts["vla"].version
