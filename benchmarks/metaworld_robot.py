"""A Meta-World task as a robot, through `robot_rl.api` alone. The task's scripted expert is the operator.

The policy gets two pictures and the arm's own state. Make one in a process: a second renderer gives garbage.
"""

import warnings
from typing import Any

import numpy as np

from robot_rl.api import ActionChannel, Camera, Clock, Observation, RobotSpec, StateChannel, TeleopInput

PIXELS, REPEAT = 64, 3
STEP = 0.01 * REPEAT
CAMERAS = {"front": "corner4", "wrist": "gripperPOV"}
RANGES = {"x": (-0.5, 0.5), "y": (0.35, 1.0), "z": (0.0, 0.5)}
WORDS = {"box-close-v3": "put the lid on the box", "coffee-push-v3": "push the mug to the red dot"}


class MetaWorld:
    def __init__(self, clock: Clock, task: str) -> None:
        import metaworld
        import mujoco
        from metaworld.policies import ENV_POLICY_MAP

        warnings.filterwarnings("ignore", module="metaworld|gymnasium")
        self.spec, self.clock, self.task = self.describe(), clock, task
        env = self.env = metaworld.ALL_V3_ENVIRONMENTS[task]()
        env._set_task_called, env._partially_observable = True, False  # The goal is for the expert only.
        env._freeze_rand_vec, env.seeded_rand_vec, env.max_path_length = False, True, 10**9
        env.__dict__.pop("sawyer_observation_space", None)
        env.model.vis.quality.offsamples = env.model.vis.quality.shadowsize = 0
        env.model.camera("corner4").fovy = 32
        self.expert, self.renderer = ENV_POLICY_MAP[task](), mujoco.Renderer(env.model, PIXELS, PIXELS)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.renderer.scene.flags[int(flag)] = 0
        self.reset(0)

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        state = [StateChannel(a + s, "m", *RANGES[a]) for s in ("", "_setpoint") for a in "xyz"]
        state += [StateChannel("gripper", "1", 0.0, 1.0), StateChannel("gripper_setpoint", "1", 0.0, 1.0)]
        action = [ActionChannel("d" + a, "m", -STEP, STEP, "delta", a, a + "_setpoint") for a in "xyz"]
        action += [ActionChannel("gripper", "1", 0.0, 1.0, "absolute", "gripper", "gripper_setpoint")]
        cameras = tuple(Camera(name, PIXELS, PIXELS) for name in CAMERAS)
        return RobotSpec("metaworld-sawyer", 10.0, "world", tuple(state), tuple(action), cameras)

    def reset(self, seed: int) -> None:
        self.env.seed(int(seed))
        self.truth, _ = self.env.reset()
        self.grip, self.success = 1.0, False
        self.frames: dict[str, Any] = {}

    def observe(self) -> Observation:
        if not self.frames:
            for name, camera in CAMERAS.items():
                self.renderer.update_scene(self.env.data, camera)
                self.frames[name] = self.renderer.render()[::-1, ::-1].copy()
        state = np.r_[self.truth[:3], self.env.data.mocap_pos[0], self.truth[3], self.grip].astype(np.float32)
        return Observation(self.frames, state, WORDS.get(self.task, self.task), self.clock.now())

    def command(self, action: np.ndarray) -> None:
        self.grip, self.frames = float(action[3]), {}
        for _ in range(REPEAT):
            self.truth, _, _, _, info = self.env.step(np.r_[action[:3] / STEP, 1 - 2 * self.grip])
        self.success = bool(info["success"])

    def advice(self) -> np.ndarray:
        action = np.clip(self.expert.get_action(self.truth.copy()), -1, 1)
        return np.array([*(action[:3] * STEP), (1 - action[3]) / 2], np.float32)

    def nearness(self) -> float:
        hand, thing, goal = self.truth[:3], self.truth[4:7], self.truth[-3:]
        return float(-np.linalg.norm(hand - thing) - np.linalg.norm((thing - goal)[:2]))

    def succeeded(self) -> bool:
        return self.success

    def blundered(self) -> bool:
        return False

    def snapshot(self) -> dict[str, Any]:
        return dict(self.observe().images)

    def close(self) -> None:
        if self.renderer._gl_context:  # MuJoCo 3.3 frees GL objects in whichever context is current.
            self.renderer._gl_context.make_current()
            self.renderer._mjr_context.free()
        self.renderer.close()


class Expert:
    """It demonstrates, and in practice takes over briefly when the task has stopped coming nearer.

    Success need not last here, so it ends an episode 0.3 s after one, as a person would.
    """

    def __init__(
        self, robot: MetaWorld, patience: int = 5, length: int = 5, corrections: int = 3, noise: float = 0.1
    ) -> None:
        self.robot, self.patience, self.length = robot, patience, length
        self.corrections, self.noise = corrections, noise

    def begin(self, seed: int, demonstrate: bool) -> None:
        self.demonstrate, self.rng, self.used = demonstrate, np.random.default_rng(seed), 0
        self.best, self.stalled, self.left, self.done = -np.inf, 0, 0, 0

    def poll(self, observation: Observation) -> TeleopInput:
        robot, nearness = self.robot, self.robot.nearness()
        action = robot.advice()
        action[:3] = np.clip(action[:3] + self.rng.normal(0, self.noise * STEP, 3), -STEP, STEP)
        self.done = self.done + 1 if robot.succeeded() else 0
        if self.demonstrate:
            return TeleopInput(action, end_episode=self.done > 3)
        if self.done > 3:
            return TeleopInput(end_episode=True)
        self.stalled = 0 if nearness > self.best + 0.004 or robot.succeeded() else self.stalled + 1
        self.best = max(self.best, nearness)
        if not self.left and self.stalled >= self.patience and self.used < self.corrections:
            self.left, self.used = self.length, self.used + 1
        if self.left:
            self.left, self.stalled, self.best = self.left - 1, 0, nearness
            return TeleopInput(action)
        return TeleopInput()

    def verdict(self) -> bool:
        return self.robot.succeeded()

    def close(self) -> None:
        pass
