"""The person beside the twin. It reaches the actor as a person would: by its status, services and Joy."""

import math
from typing import Any

import msgspec
import numpy as np

from robot_rl.console.state import Status, TeleopMessage
from robot_rl.core.channels import grippers
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Array, Observation, TeleopInput
from robot_rl.hardware.franka.config import OPEN
from robot_rl.hardware.ros.node import Node
from robot_rl.recipes.schema import Recipe
from robot_rl.ros.console import TEXT, TRIGGER, VERDICT
from robot_rl.ros.joy import JOY, press
from robot_rl.ros.plant import Plant
from robot_rl.sim.operator import ScriptedOperator

_AGAIN, _SETTLE = 1.0, 0.3
"""Seconds until a request that has had no effect is repeated, and that a new scene gets before the start."""


class ScriptedRosOperator:
    """It lays out each episode's scene and gives its instruction. If `scripted`, it is the operator too."""

    def __init__(self, node: Node, recipe: Recipe, plant: Plant, scripted: bool) -> None:
        self._node, self._recipe, self._plant = node, recipe, plant
        self._operator = ScriptedOperator(plant) if scripted else None
        self._status, self._input = Status(), TeleopInput()
        self._episode: int | None = None
        self._targets, self._quiet_until, self._judged = 0, -math.inf, False
        node.subscribe("actor/status", TEXT, self._hear, reliable=True)
        self._instruct = node.publisher("actor/instruction", TEXT)
        if scripted:
            self._joy, self._verdict = node.publisher("joy", JOY), node.caller("actor/verdict", VERDICT)
            self._start, self._stop = node.caller("actor/start", TRIGGER), node.caller("actor/stop", TRIGGER)

    def attend(self, now: float, targets: int) -> None:
        """The actor sends a target a tick, so their count is the operator's clock."""
        status = self._status
        if status.phase == "waiting" and status.episode != self._episode:
            self._prepare(status)
            self._quiet_until = now + _SETTLE
        if status.phase == "waiting" and status.instruction != self._plant.instruction:
            self._instruct(data=self._plant.instruction)
        elif self._operator:
            if status.phase != "running":
                self._input = TeleopInput()
            elif targets != self._targets and not self._input.end_episode:
                self._input = self._operator.poll(Observation({}, self._plant.state(), "", now))
            self._targets = targets
            axes, buttons = press(self._hand(self._input.action))
            self._joy(header=self._node.header("joy"), axes=axes, buttons=buttons)
            self._speak(now, status)

    def _hear(self, text: Any) -> None:
        self._status = msgspec.json.decode(text.data, type=Status)

    def _prepare(self, status: Status) -> None:
        self._episode, self._judged = status.episode, False
        seed = episode_seed("rehearsal", self._recipe.seed, status.episode or 0)
        self._plant.lay_out(seed)
        if self._operator:
            self._operator.begin(seed, status.demonstration)

    def _speak(self, now: float, status: Status) -> None:
        if status.phase == "verdict" or self._input.end_episode:
            if not self._judged:  # A second verdict could overrule the first after the scene has changed.
                self._verdict(data=self._plant.succeeded())
            self._judged = True
        elif now >= self._quiet_until:
            dropped = status.phase == "running" and status.held not in ("", "Paused")
            if status.phase == "waiting" or (dropped and self._input.action is None):
                self._start()
                self._quiet_until = now + _AGAIN
            elif status.phase == "finished":
                self._stop()
                self._quiet_until = now + _AGAIN

    def _hand(self, action: Array | None) -> TeleopMessage:
        if action is None:
            return TeleopMessage(engaged=False)
        spec = self._plant.spec
        grips, full = grippers(spec), self._recipe.console.speed * np.array([c.high for c in spec.action])
        axes = np.clip(action / full, -1, 1)[~grips].tolist()
        return TeleopMessage(True, axes, 0 if not grips.any() else 1 if action[grips][0] > OPEN / 2 else -1)
