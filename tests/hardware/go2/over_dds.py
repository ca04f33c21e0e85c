"""Run by test_robot.py, in a network namespace. Nothing here depends on how fast the machine is."""

import math
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import psutil
import pytest

from benchmarks.go2_stand_in import stand_in
from robot_rl.actor.episode import Episode
from robot_rl.console.state import Command
from robot_rl.core.clock import RealtimeClock
from robot_rl.core.errors import InputError, LinkError
from robot_rl.hardware.go2.bus import Bus
from robot_rl.hardware.go2.guard import DAMPED
from robot_rl.hardware.go2.idl import LowCmd
from robot_rl.hardware.go2.robot import Go2
from robot_rl.hardware.go2.wire import low_cmd
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.go2 import COLUMNS, RATE_HZ, STAND, STIFFNESS
from robot_rl.robots.go2_state import GAIT_HZ
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.session import Session
from tests.ros.isolation import require_isolation
from tests.waiting import until

eventually = partial(until, seconds=60)
PATIENT = {"interface": "lo", "silence": 60.0, "timeout": 60.0, "recovery": 120.0}
DOOMED_ACTOR = """
import time
from robot_rl.hardware.go2.link import CommanderLink
from robot_rl.hardware.go2.messages import MotorLimits, Rise
link = CommanderLink("lo", MotorLimits(60, 80, 60))
link.send(Rise(1))
time.sleep(120)
"""


@pytest.fixture(scope="module")
def peer():
    require_isolation()
    with stand_in() as ask:
        yield ask


@pytest.fixture
def ask(peer):
    peer(reboot=True)
    return peer


def go2(**options):
    return closing(Go2(RealtimeClock(), **PATIENT | options))


def recipe(**overrides):
    return load_recipe("go2", {"robot.options": PATIENT, "safety.max_observation_age": 60.0} | overrides)


def channels(robot, group):
    return robot.observe().state[COLUMNS[group]]


def commanders(parent=None):
    return [each for each in psutil.Process(parent).children() if "go2.commander" in " ".join(each.cmdline())]


def test_a_dry_run_senses_and_sends_nothing(ask):
    dry = recipe(**{"safety.dry_run": True, "actor.max_ticks": 10})
    with (
        open_runtime(dry) as runtime,
        runtime.actor(load_controller(dry.load_bundle(), dry.residual)) as actor,
    ):
        assert actor.run(Episode(0, 0)).ticks == 10
        robot = runtime.robot
        ask(sticks=[0.5, -1.0, 0.0, 0.05])
        eventually(lambda: channels(robot, "command").tolist() == [0, -0.25, 1])
        for axes, command in ([2, 0.05], [1, 0, 0]), ([], [0, 0, 0]), ([math.nan, -1, 0.5], [0, -0.5, 0.5]):
            robot.steer(axes)
            assert channels(robot, "command").tolist() == command
        for change, ended in ({"temperature": 80}, "overheated"), ({"roll": 3.0}, "fell"):
            ask(**change)
            eventually(lambda ended=ended: robot.observe().ended == ended)
    status = ask()
    assert (status.commands, status.requests, status.mode) == (0, [], "normal")


def test_nothing_is_sent_before_the_bundle_fits_and_the_operator_says_start(ask):
    with (
        pytest.raises(InputError, match="does not fit the robot"),
        open_runtime(recipe(bundle="shipped:pick")),
    ):
        pass
    ask(roll=0.0, steps=100)
    walk = recipe(**{"actor.max_ticks": 10**6})
    with open_runtime(walk) as runtime, ThreadPoolExecutor() as pool:
        session, console = Session(runtime, "Walking", walk.teleop(runtime.robot)), runtime.console
        with runtime.actor(load_controller(walk.load_bundle(), walk.residual)) as actor:
            outcome = pool.submit(session.run, actor, Episode(0, 0))
            try:
                eventually(
                    lambda: "Stand clear" in console.status.prompt and console.status.phase == "waiting"
                )
                assert (ask().commands, ask().requests) == (0, [])
                console.submit(Command("start"))
                eventually(lambda: console.status.episode == 0 and console.status.phase == "waiting")
                assert ask().stiffness == 60, "the policy must wait for a second start"
                ask(paused=True)  # Or a busy machine could make it fall.
                console.submit(Command("start"))
                eventually(lambda: ask().stiffness == STIFFNESS)
                console.submit(Command("pause"))
                eventually(lambda: ask().stiffness == 60)
                console.submit(Command("start"))
                eventually(lambda: ask().stiffness == STIFFNESS)
            finally:
                console.submit(Command("stop"))
            assert outcome.result().ticks


def test_the_shipped_bundle_stands_up_walks_rests_and_lies_down(ask):
    walk = recipe(**{"actor.max_ticks": 150})
    with (
        open_runtime(walk) as runtime,
        runtime.actor(load_controller(walk.load_bundle(), walk.residual)) as actor,
    ):
        robot, send, statuses = runtime.robot, runtime.robot.command, []

        def command(action):
            """The physics waits for each command, and the actor for each state."""
            if not statuses:
                ask(paused=True, steps=100)
            send(action)
            eventually(lambda: np.allclose(ask().target, action))
            statuses.append(ask(steps=4))
            eventually(lambda: np.allclose(channels(robot, "position"), statuses[-1].joints, 0, 1e-6))

        robot.command = command
        ask(sticks=[0, 0, 0, 0.5])
        assert actor.run(Episode(0, 0)).ticks == 150
        assert statuses[0].position[2] > 0.25
        velocity = np.subtract(statuses[150].travel, statuses[50].travel) / 2
        assert velocity == pytest.approx([0.5, 0, 0], abs=0.2)
        eventually(lambda: ask().stiffness == 60)
        rested = ask(steps=400, paused=False)
        assert rested.position[2] > 0.25
        assert rested.tilt < 0.2
    status = eventually(lambda: (status := ask()).position[2] < 0.12 and status)
    assert status.damped_at
    assert status.released_at_height < 0.15
    assert status.bad_commands == status.contested_commands == 0


def test_after_the_stop_button_it_stays_down_until_start(ask, caplog):
    ask(roll=0.0, steps=100)
    with ThreadPoolExecutor() as pool, go2() as robot:
        robot.reset(0)
        robot.steer([1, 0, 0])
        for tick in (1, 2, 3):
            for _ in range(tick):  # However often it is looked at, the gait moves on once a command.
                assert channels(robot, "gait")[0] == pytest.approx(
                    math.sin(math.tau * tick * GAIT_HZ / RATE_HZ)
                )
            robot.command(STAND + 0.01 * tick)
        assert channels(robot, "setpoint") == pytest.approx(STAND + 0.03)

        ask(keys=["L2", "B"])
        eventually(lambda: robot.observe().ended == "stop_button")
        damped_at = eventually(lambda: ask().damped_at)
        ask(keys=[], roll=0.0, steps=200)
        reset = pool.submit(robot.reset, 1)
        eventually(lambda: "press START" in caplog.text)
        assert ask().damped_at == damped_at
        ask(reboot=True)
        ask(roll=0.0, steps=200)
        eventually(
            lambda: not reset.running() or ask(keys=[] if time.time() % 0.4 < 0.2 else ["start"]).requests
        )
        reset.result()
        assert 1003 in ask().requests, "a robot that was restarted meanwhile must be released again"
        assert robot.observe().ended == ""
        eventually(lambda: ask().position[2] > 0.25)

        [commander] = commanders()
        commander.terminate()
        eventually(lambda: ask().damped_at)
        eventually(lambda: robot.observe().ended == "commander_lost")
        with pytest.raises(LinkError, match="commander ended"):
            robot.reset(2)


def test_killing_the_actor_brings_damping_and_leaves_no_process(ask):
    ask(roll=0.0, steps=100)
    with subprocess.Popen([sys.executable, "-c", DOOMED_ACTOR]) as actor:
        try:
            eventually(lambda: ask().commands and ask().stiffness)
            [commander] = commanders(actor.pid)
        finally:
            actor.kill()
    eventually(lambda: ask().damped_at)
    eventually(lambda: not commander.is_running() or commander.status() == psutil.STATUS_ZOMBIE)
    assert ask().damped_at


def refused(cause, **options):
    """A short `timeout` may run out on a busy machine before the step that is meant to fail."""
    for timeout in (1.0, 5.0, 30.0):
        with pytest.raises(InputError) as error, go2(timeout=timeout, **options) as robot:
            robot.reset(0)
        if cause in str(error.value):
            break
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"switcher": "stubborn"}, "'normal' is still active"),
        ({"switcher": "failing"}, "code 7006"),
        ({"mute": True}, "no Go2 sent a sound LowState"),
        ({"roll": 3.0}, "not level"),
    ],
)
def test_it_does_not_start(ask, change, cause):
    ask(**{"roll": 0.0} | change, steps=100)
    refused(cause)
    assert (ask().commands, ask().mode) == (0, "normal")


def test_it_does_not_start_beside_another_sender_and_a_wrong_crc_is_ignored(ask):
    ask(roll=0.0, steps=100)
    bus, message = Bus("lo"), low_cmd(DAMPED)
    writer = bus.writer("rt/lowcmd", LowCmd)
    message.crc ^= 1
    with ThreadPoolExecutor() as pool:
        refusal = pool.submit(refused, "another program sends LowCmd")
        while not refusal.done():
            writer.write(message)
            time.sleep(0.01)
        refusal.result()
    status = ask()
    assert status.commands == status.bad_commands > 0
    assert status.damped_at is None
