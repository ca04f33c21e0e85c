"""Child processes of the fault campaign, and their own record of what was commanded and acknowledged."""

import dataclasses
import hashlib
import os
import sys
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from robot_rl.actor.outbox import Outbox
from robot_rl.cli.main import main
from robot_rl.core.channels import step_limits
from robot_rl.core.plugins import load_class
from robot_rl.core.protocols import Robot
from robot_rl.core.types import Array, Observation, Tick
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.transport.messages import TickReport, decode, encode

_SLACK_S = 0.1
"""Between the safety layer's look at the clock and the witness's."""


def digest(tick: Tick) -> str:
    """Of all but the actor's name, under which a late episode may be filed anew."""
    return hashlib.sha256(encode(replace(tick, actor=""))).hexdigest()[:20]


def run(arguments: list[str], log: Path, network: int) -> None:
    """`robot-rl`, in the network namespace of the process `network`. Notes go beside its `log`."""
    with Path(f"/proc/{network}/ns/net").open() as namespace:
        os.setns(namespace)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    if arguments[0] == "actor":
        _watch_delivery(log.parent)
        _watch_robot(log.parent, load_recipe(arguments[1]))
    sys.exit(main(arguments))


def _note(folder: Path, kind: str, line: object) -> None:
    with (folder / kind).open("a") as file:
        file.write(f"{line}\n")


def _watch_delivery(folder: Path) -> None:
    add, acknowledge = Outbox.add, Outbox._acknowledge

    def note_tick(kind: str, frame: bytes) -> None:
        if isinstance(report := decode(frame), TickReport):
            _note(folder, kind, digest(report.tick))

    def adding(outbox: Outbox, frame: bytes) -> None:
        note_tick("made", frame)
        add(outbox, frame)

    def acknowledging(outbox: Outbox) -> None:
        note_tick("acknowledged", outbox._pending[0][0])
        acknowledge(outbox)

    Outbox.add, Outbox._acknowledge = adding, acknowledging


def _watch_robot(folder: Path, recipe: Recipe) -> None:
    """The recipe's robot stalls while a file says so, and judges its commands apart from the safety layer."""
    kind = load_class(recipe.robot.name)
    reset, observe, command, close = kind.reset, kind.observe, kind.command, kind.close
    seen: list[Observation] = []
    """The newest that the camera gave."""
    sent: list[Array] = []

    def stall(call: str) -> None:
        while (folder / f"stalled-{call}").exists():
            time.sleep(0.01)

    def resetting(robot: Robot, seed: int) -> None:
        _note(folder, "opened", os.getpid())
        reset(robot, seed)
        sent.clear()

    def observing(robot: Robot) -> Observation:
        stall("observe")
        now = observe(robot)
        if seen and (folder / "stalled-camera").exists():
            now = dataclasses.replace(now, images=seen[0].images, captured_at=seen[0].captured_at)
        seen[:] = [now]
        return now

    def commanding(robot: Robot, action: Array) -> None:
        spec, state = robot.spec, seen[0].state
        delta = np.array([c.mode == "delta" for c in spec.action])
        now = np.array([state[spec.state_index(c.setpoint or c.measured)] for c in spec.action])
        now = np.where(delta, now, sent[0]) if sent else now
        move = np.where(delta, action, action - now)
        low, high = np.array(
            [recipe.safety.workspace.get(c.measured, (-np.inf, np.inf)) for c in spec.action]
        ).T
        blind = time.monotonic() - seen[0].captured_at > recipe.safety.max_observation_age + _SLACK_S
        safe = (
            np.allclose(action, action.clip(*np.array([(c.low, c.high) for c in spec.action]).T))
            and (np.abs(move) <= step_limits(spec) + 1e-4).all()
            and np.allclose(
                now + move, (now + move).clip(np.minimum(low, now), np.maximum(high, now)), atol=1e-4
            )
            and not (blind and np.abs(move).max() > 1e-6)
        )
        _note(folder, "commands", "safe" if safe else "unsafe")
        sent[:] = [action]
        command(robot, action)
        stall("command")

    def closing(robot: Robot) -> None:
        _note(folder, "closed", os.getpid())
        close(robot)

    kind.reset, kind.observe, kind.command, kind.close = resetting, observing, commanding, closing
