"""What identification found, in a person's terms."""

from collections.abc import Iterator, Mapping

from robot_rl.data.adaptation import Estimate
from robot_rl.robots.go2 import JOINTS

_LEGS = {"FL": "left front", "FR": "right front", "RL": "left hind", "RR": "right hind"}
_PARTS = {"hip": "hip", "thigh": "thigh", "calf": "knee"}
_WAYS = {"x": ("back", "forward"), "y": ("to the right", "to the left"), "z": ("down", "up")}
_LOAD, _SHIFT, _GRIP, _WEAK, _DAMPED, _LATE = 0.7, 0.015, 0.6, 0.15, 0.25, 0.8
"""What is worth a remark: kilograms, metres, a friction, two shares of the rating and one of a tick."""


def findings(estimates: Mapping[str, Estimate]) -> list[str]:
    """A phrase for each number that is unusual, and whose 95% interval leaves out the usual value."""
    return list(_remarks(estimates)) or ["nothing unusual"]


def _remarks(estimates: Mapping[str, Estimate]) -> Iterator[str]:
    if _differs(load := estimates["payload"], 0, _LOAD):
        kind = "of load" if load.value > 0 else "less than a Go2's weight"
        yield "about {:.1f} kg {kind} ({:.1f} to {:.1f})".format(*_sizes(load), kind=kind)
    for axis, ways in _WAYS.items():
        if _differs(shift := estimates[f"balance_{axis}"], 0, _SHIFT):
            phrase = "the trunk's centre of mass lies {:.1f} cm {way} ({:.1f} to {:.1f})"
            yield phrase.format(*_sizes(shift, 100), way=ways[shift.value > 0])
    if (floor := estimates["friction"]).value < _GRIP and floor.high < 1:
        yield "the floor is slippery, with a friction of {:.2f} ({:.2f} to {:.2f})".format(*_sizes(floor))
    for joint in JOINTS:
        if _differs(motor := estimates[joint], 1, _WEAK):
            leg, part = joint.split("_")
            share = "{:.0%} of its torque ({:.0%} to {:.0%})".format(*_sizes(motor))
            yield f"the {_LEGS[leg]} {_PARTS[part]} gives {share}"
    if _differs(damping := estimates["damping"], 1, _DAMPED):
        yield "the motors have {:.0%} of their usual damping ({:.0%} to {:.0%})".format(*_sizes(damping))
    if _differs(delay := estimates["delay"], 0, _LATE):
        yield "commands take effect {:.0f} ms late ({:.0f} to {:.0f})".format(*_sizes(delay, 20))


def _differs(estimate: Estimate, usual: float, by: float) -> bool:
    return abs(estimate.value - usual) > by and not estimate.low <= usual <= estimate.high


def _sizes(estimate: Estimate, unit: float = 1.0) -> tuple[float, ...]:
    """The value and the interval's two ends, which all have one sign, without it."""
    return abs(unit * estimate.value), *sorted(abs(unit * end) for end in (estimate.low, estimate.high))
