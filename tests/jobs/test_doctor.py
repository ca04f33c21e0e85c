from contextlib import ExitStack, closing
from importlib import metadata
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from robot_rl.actor.cropping import CroppedRobot
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.core.types import Observation, Timing
from robot_rl.data.bundle import Bundle
from robot_rl.data.references import save_references
from robot_rl.doctor import doctor, examination
from robot_rl.inference.worker import InferenceWorker
from robot_rl.recipes.schema import Recipe
from robot_rl.transport.messages import PROTOCOL, Ping, Pong
from robot_rl.transport.sockets import Server
from tests.data.test_references import scene
from tests.fakes import SPEC, floats, slider_bundle

HERE = "tests.jobs.test_doctor"
TWO_EYES = msgspec.structs.replace(SPEC, cameras=(Camera("front", 64, 48), Camera("wrist", 64, 48)))
SIZE = 64, 48


class Bench:
    """A robot that notes what is done to it."""

    calls, frames = [], {}

    def __init__(self, clock, fault=""):
        if fault == "absent":
            raise ConnectionRefusedError("nobody\nis there")
        self.clock, self.fault, self.rng = clock, fault, np.random.default_rng(0)
        self.spec = TWO_EYES if self.frames else SPEC

    def observe(self):
        if self.fault == "raises":
            raise TimeoutError("no frame")
        self.clock.sleep_until(self.clock.now() + 0.15 * (self.fault == "blocks"))
        noise = np.random.default_rng(0) if self.fault == "frozen" else self.rng
        shape = (8, 16, 3) if self.fault == "small" else (16, 16, 3)
        eye = noise.integers(0, 2 if self.fault == "blank" else 255, shape, np.uint8)
        images = {
            name: frame ^ noise.integers(0, 2, frame.shape, np.uint8) for name, frame in self.frames.items()
        }
        now = self.clock.now()
        captured = {"stale": now - 1, "slow": now // 0.25 * 0.25, "wall": now + 1e9}.get(self.fault, now)
        return Observation(
            images or {"eye": eye}, floats(0, np.nan if self.fault == "nan" else 0, 0), "go", captured
        )

    def reset(self, seed):
        self.calls.append("reset")

    def command(self, action):
        self.calls.append("command")

    def close(self):
        self.calls.append("close")


class SimulatedBench(Bench):
    succeeded = blundered = snapshot = lambda self: None


class Stick:
    def __init__(self, robot, plugged=True):
        if not plugged:
            raise InputError("no stick is plugged in")

    def begin(self, *_):
        raise AssertionError("the doctor runs no episode")

    poll = verdict = begin

    def close(self):
        pass


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(examination, "RealtimeClock", lambda: clock)
    monkeypatch.setattr(Bench, "calls", [])
    clock = LockstepClock()
    yield clock
    assert set(Bench.calls) <= {"close"}, "the doctor moved the robot"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    slider_bundle().save(folder := tmp_path_factory.mktemp("bundle"))
    return str(folder)


@pytest.fixture
def serve():
    stop = Event()

    def start(respond):
        server = stack.enter_context(closing(Server("tcp://127.0.0.1:0")))

        def run():
            while not stop.is_set():
                server.answer(lambda client, message: respond(message), 0.01)

        (thread := Thread(target=run)).start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        return server.address

    with ExitStack() as stack:
        yield start


@pytest.fixture
def worker(serve, clock):
    def start(seconds=0.0, trained_delay=4, spec=SPEC):
        def predict(queries):
            clock.sleep_until(clock.now() + seconds)
            return np.zeros((len(queries), 8, 2), np.float32)

        policy = SimpleNamespace(spec=spec, version="p", timing=Timing(4, trained_delay, 1), predict=predict)
        return serve(lambda message: InferenceWorker(policy).respond([message])[0])

    return start


def examine(fault="", learner=None, server=None, **changes):
    table = {
        "bundle": "",
        "robot": {"class": f"{HERE}:Bench", "options": {"fault": fault}},
        "teleop": {"class": f"{HERE}:Stick"},
        "policy": {"class": "robot_rl.policies.loading:load_vla"},
        "reward": {"class": f"{HERE}:Stick"},
    }
    diagnosis = doctor(msgspec.convert(table | changes, Recipe), learner, server)
    checks = {check.name: f"{check.status}: {check.detail}" for check in diagnosis.checks}
    assert len(checks) == len(diagnosis.checks)
    assert diagnosis.ok == all(check.status != "failed" for check in diagnosis.checks)
    assert all("\n" not in check.detail for check in diagnosis.checks)
    return checks


def having(status, checks):
    return {name for name, detail in checks.items() if detail.startswith(status)}


def test_a_sound_rig_passes_with_a_child_worker_and_is_only_closed(bundle):
    checks = examine(bundle=bundle)
    assert checks.keys() - having("ok", checks) == {"cuda", "drift eye", "camera swaps", "learner"}
    assert not having("failed", checks)
    assert Bench.calls == ["close"]


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("absent", "robot", "ConnectionRefusedError: nobody is there"),
        ("raises", "robot", "no frame"),
        ("blank", "camera eye", "blank"),
        ("frozen", "camera eye", "frozen"),
        ("small", "camera eye", "(8, 16, 3)"),
        ("nan", "state", "x_setpoint"),
        ("stale", "observation age", "1000 ms old"),
        ("wall", "observation age", "not in the past"),
        ("slow", "observation rate", "4.0 new observations"),
    ],
)
def test_a_fault_fails_its_own_check_and_the_rest_go_on(fault, name, words):
    checks = examine(fault)
    assert having("failed", checks) == {name}
    assert words in checks[name]
    assert {"bundle", "fast path", "inference", "learner"} <= having("skipped", checks)
    assert Bench.calls == ["close"] * (fault != "absent")


def test_only_a_simulated_robot_may_be_frozen_or_in_lockstep():
    robot = {"class": f"{HERE}:SimulatedBench", "options": {"fault": "frozen"}}
    assert not having("failed", examine(robot=robot, clock="lockstep"))
    assert having("failed", examine(clock="lockstep")) == {"safety"}


def test_faults_of_the_recipe_are_all_reported_at_once(bundle, monkeypatch):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "1.0" if name == "numpy" else version(name))
    checks = examine(
        bundle=bundle,
        cameras={"crops": {"eye": [0, 0, 8, 8]}},
        teleop={"class": f"{HERE}:Stick", "options": {"plugged": False}},
        reward={"class": "nowhere:Reward", "options": {"device": "cuda:99"}},
        safety={"workspace": {"y": [0, 1]}},
    )
    causes = {
        "packages": "numpy is 1.0",
        "classes": "nowhere:Reward",
        "cuda": "cuda:99",
        "safety": "workspace axis 'y'",
        "teleop": "no stick",
        "bundle": "crop",
    }
    assert having("failed", checks) == causes.keys()
    assert all(cause in checks[name] for name, cause in causes.items())


@pytest.mark.parametrize(
    ("front", "wrist", "expected"),
    [
        ({"seed": 0, "light": 0.5, "objects": 1}, {"seed": 1}, ("ok", "ok", "ok")),
        ({"seed": 0, "shift": (2.5, 0)}, {"seed": 1}, ("warning: the picture has moved", "ok", "ok")),
        ({"seed": 0, "turn": 9}, {"seed": 1, "shift": (8, 0)}, ("failed", "warning", "ok")),
        ({"seed": 1}, {"seed": 0}, ("warning", "warning", "failed: front shows what wrist did")),
    ],
)
def test_cropped_cameras_are_compared_with_their_references(
    tmp_path, monkeypatch, clock, front, wrist, expected
):
    crops = {"wrist": (2, 2, 62, 46)}
    monkeypatch.setattr(Bench, "frames", {"front": scene(0, SIZE), "wrist": scene(1, SIZE)})
    save_references(tmp_path, CroppedRobot(Bench(clock), crops).observe().images)
    Bench.frames.update(front=scene(size=SIZE, **front), wrist=scene(size=SIZE, **wrist))
    checks = examine(cameras={"crops": crops, "references": str(tmp_path)})
    for name, start in zip(("drift front", "drift wrist", "camera swaps"), expected, strict=True):
        assert checks[name].startswith(start)
    assert ("pose" in checks["drift wrist"]) == (expected[1] != "ok")


def test_an_arm_that_moved_over_a_bare_table_does_not_fail_its_camera(tmp_path, monkeypatch):
    def table(arm, *cubes):
        frame = np.full((48, 64, 3), 140, np.uint8)
        frame[4:18, arm : arm + 22] = 60
        for row, column in cubes:
            frame[row : row + 6, column : column + 6] = 200, 20, 20
        return frame

    save_references(tmp_path, {"front": table(14, (24, 4), (38, 20), (26, 40))})
    frames = {"front": table(24, (38, 8), (24, 26), (38, 52)), "wrist": scene(1, SIZE)}
    monkeypatch.setattr(Bench, "frames", frames)
    detail = examine(cameras={"references": str(tmp_path)})["drift front"]
    assert detail.startswith("warning: part of the picture has moved")


def test_a_missing_or_resized_reference_is_named(tmp_path):
    cameras = {"references": str(tmp_path)}
    assert examine(cameras=cameras)["drift eye"].startswith("warning: there is no")
    save_references(tmp_path, {"eye": scene(0, SIZE)})
    assert examine(cameras=cameras)["drift eye"].startswith("failed: its reference is 64 by 48")


def test_a_fast_path_longer_than_the_tick_fails(bundle, worker):
    assert examine("blocks", bundle=bundle, server=worker())["fast path"].startswith(
        "failed: observing takes 150"
    )


@pytest.mark.parametrize(
    ("policy", "actor", "status", "words"),
    [
        ({"seconds": 0.25}, {}, "ok", "250 ms, which the actor takes as 3 ticks"),
        ({"seconds": 0.45}, {}, "warning", "--max-delay 5"),
        ({"seconds": 0.25}, {"quantisation": 2}, "warning", "--max-delay 6"),
        ({"seconds": 0.85}, {}, "failed", "run out"),
        ({"seconds": 0.45}, {"inference": "naive"}, "failed", "run out"),
        ({"seconds": 0.85, "trained_delay": 0}, {}, "warning", "waits for each chunk"),
        ({}, {"inference": "rtc"}, "failed", "flow policy"),
        ({"spec": TWO_EYES}, {}, "failed", "the served policy does not fit"),
    ],
)
def test_latency_is_held_against_the_trained_delay_and_the_chunk(worker, policy, actor, status, words):
    detail = examine(server=worker(**policy), actor=actor)["inference"]
    assert detail.startswith(status) and words in detail


@pytest.mark.parametrize(
    ("seconds", "changes", "start"),
    [
        (0.02, {}, "ok: a round trip takes 20.0 ms"),
        (0.3, {}, "warning"),
        (0, {"encoder_version": "other"}, "failed: its encoder is other"),
        (0, {"spec": TWO_EYES}, "failed: the learner does not fit"),
    ],
)
def test_the_learner_is_pinged_and_never_joined(bundle, serve, worker, clock, seconds, changes, start):
    heard, version = [], Bundle.load(Path(bundle)).parts["encoder"].version

    def respond(message):
        heard.append(message)
        clock.sleep_until(clock.now() + seconds)
        return Pong(**{"spec": SPEC, "encoder_version": version} | changes)

    assert examine(bundle=bundle, learner=serve(respond), server=worker())["learner"].startswith(start)
    assert set(heard) == {Ping(PROTOCOL)}


def test_silent_peers_fail_with_the_command_that_starts_them():
    with closing(Server("tcp://127.0.0.1:0")) as mute:
        checks = examine(learner=mute.address, server=mute.address, actor={"patience": 0.02})
    assert having("failed", checks) == {"inference", "learner"}
    assert "robot-rl serve" in checks["inference"] and "robot-rl learner" in checks["learner"]
