"""A gamepad as the joy package's game_controller_node reports it, laid out as in the console. Pure."""

import math
from collections.abc import Sequence

from robot_rl.console.state import TeleopMessage, Verb

JOY = "sensor_msgs/msg/Joy"
_AXES, _BUTTONS = 6, 15
_LEFT_X, _LEFT_Y, _RIGHT_X, _RIGHT_Y, _OPEN, _CLOSE = range(_AXES)
"""Sticks are positive to the left and up. Triggers run from 0 at rest to -1."""
_TAKEOVER, _UP, _DOWN, _LEFT, _RIGHT = range(10, _BUTTONS)
_VERBS: dict[int, Verb] = {0: "success", 1: "failure", 2: "discard", 3: "start", 4: "stop", 6: "pause"}


class Gamepad:
    """Reads Joy messages as teleoperation and as presses of the console's buttons."""

    def __init__(self) -> None:
        self._down = set(_VERBS)  # A button that is down from the first message on was not pressed for us.
        self.refusal = ""

    def read(self, axes: Sequence[float], buttons: Sequence[int]) -> tuple[TeleopMessage, list[Verb]]:
        """The teleoperation, and the console's verb for each button that has gone down."""
        self.refusal = _refusal(axes, buttons)
        if self.refusal:
            return TeleopMessage(engaged=False, lost=True), []
        before, self._down = self._down, {button for button in _VERBS if buttons[button]}
        verbs = [_VERBS[button] for button in sorted(self._down - before)]
        if not buttons[_TAKEOVER]:
            return TeleopMessage(engaged=False), verbs
        sideways, upwards = buttons[_RIGHT] - buttons[_LEFT], buttons[_UP] - buttons[_DOWN]
        push = axes[_LEFT_Y], axes[_LEFT_X], axes[_RIGHT_Y], sideways, upwards, axes[_RIGHT_X]
        opens, closes = axes[_OPEN] < -0.5, axes[_CLOSE] < -0.5
        pushed = [min(1.0, max(-1.0, each)) for each in push]
        return TeleopMessage(True, pushed, 0 if opens == closes else 1 if opens else -1), verbs


def press(hand: TeleopMessage) -> tuple[list[float], list[int]]:
    """The axes and buttons that come nearest to `hand`."""
    axes, buttons = [0.0] * _AXES, [0] * _BUTTONS
    push = [*hand.axes, *[0.0] * 6][:6]
    axes[_LEFT_Y], axes[_LEFT_X], axes[_RIGHT_Y], sideways, upwards, axes[_RIGHT_X] = push
    axes[_OPEN], axes[_CLOSE] = -float(hand.grip > 0), -float(hand.grip < 0)
    buttons[_TAKEOVER:] = map(
        int, (hand.engaged, upwards > 0.5, upwards < -0.5, sideways < -0.5, sideways > 0.5)
    )
    return axes, buttons


def _refusal(axes: Sequence[float], buttons: Sequence[int]) -> str:
    if len(axes) != _AXES or len(buttons) < _BUTTONS:
        return (
            f"{len(axes)} axes and {len(buttons)} buttons are not the layout of game_controller_node; "
            "joy_node's differs from pad to pad"
        )
    return "" if all(map(math.isfinite, axes)) else "an axis is not finite"
