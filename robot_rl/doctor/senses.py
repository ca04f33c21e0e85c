"""What the robot senses while it stands still: its cameras, its state and how fresh they are."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robot_rl.core.protocols import Clock, Robot
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Images, Observation
from robot_rl.data.references import find_swaps, load_reference, measure_drift, reference_path
from robot_rl.doctor.checks import Finding, Skipped, Status

_BLANK = 2.0
"""Grey levels of deviation across a frame."""
_NUDGED, _MOVED = 0.025, 0.06
"""Shares of a frame's longer side."""
_CONVINCING = 0.6
"""Below this likeness, what has moved may be the arm in front of a bare table."""
_ON_THE_ARM = ("wrist", "hand", "gripper")
_SAVE = "save new references in the console's set-up"


@dataclass(frozen=True)
class SensorLog:
    """Observations taken twice a tick."""

    seen: list[Observation]
    ages: list[float]
    seconds: float
    call: float
    """The median seconds that `observe` took."""


def watch(robot: Robot, clock: Clock) -> SensorLog:
    robot.observe()  # The first may compile a renderer or wake a camera.
    rate = robot.spec.rate_hz
    seen, ages, calls, times = [], [], [], []
    for _ in range(2 * max(5, math.ceil(rate)) + 1):
        times.append(clock.now())
        observation = robot.observe()
        calls.append(clock.now() - times[-1])
        ages.append(clock.now() - observation.captured_at)
        images = {name: image.copy() for name, image in observation.images.items()}  # Drivers reuse buffers.
        seen.append(replace(observation, images=images, state=observation.state.copy()))
        clock.sleep_until(times[-1] + 0.5 / rate)
    return SensorLog(seen, ages, times[-1] - times[0], float(np.median(calls)))


def check_state(spec: RobotSpec, watched: SensorLog) -> Finding:
    for shape in {seen.state.shape for seen in watched.seen} - {(len(spec.state),)}:
        return (
            "failed",
            f"the state has the shape {shape}, and the spec {len(spec.state)} channels; fix either",
        )
    finite = np.isfinite([seen.state for seen in watched.seen])
    if broken := [channel.name for column, channel in enumerate(spec.state) if not finite[:, column].all()]:
        return "failed", f"not finite: {', '.join(broken)}; check the sensor and its driver"
    return "ok", f"all {len(spec.state)} channels are finite"


def check_age(watched: SensorLog, limit: float, paced: bool) -> Finding:
    if not paced:
        raise Skipped("in lockstep an observation does not age")
    if min(watched.ages) < -1e-3 or not np.isfinite(watched.ages).all():
        return "failed", "captured_at is not in the past; stamp it with the clock that the robot is given"
    detail = f"up to {1000 * max(watched.ages):.0f} ms old, of {1000 * limit:.0f} ms allowed"
    if max(watched.ages) <= limit:
        return "ok", detail
    return (
        "failed" if np.median(watched.ages) > limit else "warning",
        f"{detail}, so the robot would be held; speed up the slowest sensor, check that captured_at is "
        "on the robot's given clock, or raise safety.max_observation_age",
    )


def check_rate(spec: RobotSpec, watched: SensorLog, paced: bool) -> Finding:
    if not paced:
        raise Skipped("in lockstep each tick waits for its observation")
    rate = (len({seen.captured_at for seen in watched.seen}) - 1) / watched.seconds
    detail = f"{rate:.1f} new observations a second, for {spec.rate_hz:g} ticks"
    if rate >= 0.85 * spec.rate_hz:
        return "ok", detail
    status: Status = "failed" if rate < 0.5 * spec.rate_hz else "warning"
    return status, f"{detail}; raise the slowest sensor's rate, or give each camera a USB bus of its own"


def check_camera(camera: Camera, watched: SensorLog, simulated: bool) -> Finding:
    size = f"{camera.width} by {camera.height}"
    if any(camera.name not in seen.images for seen in watched.seen):
        return "failed", "an observation has no frame from it; check its cable and its name in the driver"
    frames = [seen.images[camera.name] for seen in watched.seen]
    for frame in frames:
        if frame.shape != (camera.height, camera.width, 3) or frame.dtype != np.uint8:
            return "failed", f"it gives {frame.dtype} of shape {frame.shape}; make that uint8 RGB, {size}"
    if frames[-1].std(axis=(0, 1)).max() < _BLANK:
        return "failed", "the picture is blank; check the lens cap, the light and the exposure"
    # A real sensor's noise changes every frame.
    if not simulated and all(np.array_equal(frame, frames[-1]) for frame in frames[len(frames) // 2 :]):
        return "failed", "the stream is frozen on one frame; plug the camera in again or restart its driver"
    return "ok", size


def check_drift(folder: Path, camera: str, frames: Images) -> Finding:
    if camera not in frames:
        raise Skipped("the camera gives no sound frame")
    if not reference_path(folder, camera).exists():
        return "warning", f"there is no {reference_path(folder, camera)}; {_SAVE}"
    reference, frame = load_reference(folder, camera), frames[camera]
    if reference.shape != frame.shape:
        return (
            "failed",
            f"its reference is {reference.shape[1]} by {reference.shape[0]}, not its size; {_SAVE}",
        )
    drift, side = measure_drift(reference, frame), max(frame.shape[:2])
    on_the_arm = any(word in camera.casefold() for word in _ON_THE_ARM)
    remedy = f"put the camera back, or {_SAVE}"
    if on_the_arm:
        remedy = f"a camera on the arm compares only from the reference's pose; from there, {remedy}"
    if not drift.recognised:
        return "warning", f"the scene is not its reference's (likeness {drift.likeness:.2f}); {remedy}"
    if drift.pixels <= _NUDGED * side:
        return "ok", f"within {_NUDGED * side:.1f} px of its reference (likeness {drift.likeness:.2f})"
    if drift.likeness < _CONVINCING:
        return "warning", (
            f"part of the picture has moved by {drift.pixels:.1f} px (likeness {drift.likeness:.2f}); "
            "to tell whether the camera has, put the arm in the reference's pose and the objects as they were"
        )
    return (
        "failed" if drift.pixels > _MOVED * side and not on_the_arm else "warning",
        f"the picture has moved by up to {drift.pixels:.1f} px ({drift.shift[0]:+.1f} right, "
        f"{drift.shift[1]:+.1f} down, {drift.turn:+.1f}° clockwise, ×{drift.zoom:.2f}); {remedy}",
    )


def check_swaps(folder: Path, frames: Images) -> Finding:
    references = {
        name: load_reference(folder, name) for name in frames if reference_path(folder, name).exists()
    }
    if len(references) < 2:
        raise Skipped("there are not two working cameras with references")
    if swaps := find_swaps(references, frames):
        found = ", ".join(f"{name} shows what {other} did" for name, other in swaps.items())
        return "failed", f"{found}; name each camera by its serial number or its /dev/v4l/by-id path"
    return "ok", "no camera looks more like another's reference than its own"
