"""The actor's health, as ROS's diagnostic tools read it."""

from typing import Any

from robot_rl.hardware.ros.node import message
from robot_rl.runtime.robot import RobotRuntime

DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
_OK, _WARN, _ERROR = b"\0", b"\1", b"\2"
_ROUTINE = {"speed", "workspace"}
"""Violations that only shorten a command."""
_SILENT = 5.0
"""Seconds that a learner may owe an answer."""


def diagnose(node: str, runtime: RobotRuntime, joy_refusal: str) -> list[Any]:
    status = runtime.console.status

    def finding(name: str, level: bytes, problem: str, **values: object) -> Any:
        return message(
            "diagnostic_msgs/msg/DiagnosticStatus",
            name=f"{node}: {name}",
            hardware_id=runtime.view.spec.name,
            level=level if problem else _OK,
            message=problem or "ok",
            values=[message("diagnostic_msgs/msg/KeyValue", key=k, value=str(v)) for k, v in values.items()],
        )

    faults = ", ".join(each for each in status.violations if each not in _ROUTINE)
    loop = {"phase": status.phase, "late_ticks": status.late_ticks, "dry_run": runtime.recipe.safety.dry_run}
    findings = [
        finding("loop", _ERROR if faults else _WARN, faults or status.held or status.alarm, **loop),
        finding("input", _WARN, joy_refusal or "the device is lost" * status.device_lost),
    ]
    if learner := status.learner:
        silence = f"silent for {learner.silent_seconds:.0f} s" * (learner.silent_seconds > _SILENT)
        counts = {"updates": learner.updates, "unacknowledged": learner.unacknowledged}
        findings.append(finding("learner", _ERROR, silence, **counts))
    # The loop reads the robot only while it runs or waits. In between, every stream would seem to lag.
    for stream in getattr(runtime.robot, "streams", ()) if status.phase != "loading" else ():
        age = runtime.clock.now() - stream.captured_at
        stale = "stale" * (age > runtime.recipe.safety.max_observation_age + 1 / runtime.view.spec.rate_hz)
        findings.append(finding(stream.topic, _ERROR, stream.refusal or stale, age=round(age, 3)))
    return findings
