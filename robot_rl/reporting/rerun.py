"""An episode as a Rerun recording, with its layout. Only `view` imports this. See docs/watching.md."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Tick
from robot_rl.data.frames import encode_frames

_COLOURS = {
    **{"base": (140, 149, 159), "residual": (191, 135, 255), "executed": (84, 174, 255)},
    **{"progress": (74, 194, 107), "done": (250, 225, 125), "takeover": (251, 143, 68)},
    **{"q": (84, 174, 255), "disagreement": (140, 149, 159)},
}
_ACTIONS = "base", "residual", "executed"
_FLUSH_EVERY = 30
"""Ticks. Rerun would otherwise queue frames in memory for a slow disk."""


@dataclass(frozen=True)
class Step:
    """One tick with its frames, and what is known of its `progress`, `done`, `q` and `disagreement`."""

    tick: Tick
    images: Images
    learned: Mapping[str, float]


@dataclass
class _Curves:
    """An episode's numbers by entity path, which Rerun takes far faster as columns than as rows."""

    length: int
    values: dict[tuple[str, ...], Array] = field(default_factory=dict)

    def put(self, path: tuple[str, ...], index: int, value: float) -> None:
        if path not in self.values:
            self.values[path] = np.full(self.length, np.nan)  # Rerun draws a gap there.
        self.values[path][index] = value


def write_recording(
    path: Path, run: str, title: str, spec: RobotSpec, length: int, steps: Iterable[Step]
) -> None:
    """Only one tick's frames are in memory at a time. The recordings of one `run` share a layout."""
    # The viewer lists a recording by its id until it is opened, and merges those that share one.
    application, recording = f"robot-rl {_plain(run)}", f"{_plain(title)}-{secrets.token_hex(4)}"
    curves, control, instruction = _Curves(length), None, None
    with rr.RecordingStream(application, recording_id=recording) as stream:
        stream.set_log_time_enabled(False)
        stream.save(path, _blueprint(spec))
        stream.send_recording_name(title)
        for index, step in enumerate(steps):
            stream.set_time("tick", sequence=index)
            stream.set_time("time", duration=index / spec.rate_hz)
            for camera, jpeg in encode_frames(step.images).items():
                stream.log(["cameras", camera], rr.EncodedImage(contents=jpeg, media_type="image/jpeg"))
            if step.tick.instruction != instruction:
                instruction = step.tick.instruction
                stream.log("instruction", rr.TextDocument(instruction, media_type=rr.MediaType.TEXT))
            if step.tick.control != control:
                control = step.tick.control
                stream.log("control", rr.StateChange(state=control))
            _add_numbers(curves, spec, index, step)
            if index % _FLUSH_EVERY == 0:
                stream.flush()
        _send_curves(stream, curves, spec.rate_hz)


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:64]


def _add_numbers(curves: _Curves, spec: RobotSpec, index: int, step: Step) -> None:
    for channel, value in zip(spec.state, step.tick.state, strict=True):
        curves.put(("state", channel.name), index, value)
    for kind in _ACTIONS:
        for action, value in zip(spec.action, getattr(step.tick, kind) or (), strict=False):
            curves.put(("action", action.name, kind), index, value)
    for name, value in {"takeover": step.tick.control == "human", **step.learned}.items():
        curves.put((name,), index, value)


def _send_curves(stream: rr.RecordingStream, curves: _Curves, rate_hz: float) -> None:
    ticks = np.arange(curves.length)
    times = [rr.TimeColumn("tick", sequence=ticks), rr.TimeColumn("time", duration=ticks / rate_hz)]
    for parts, values in curves.values.items():
        entity, name = rr.new_entity_path(list(parts)), parts[-1]
        colour = None if parts[0] == "state" else _COLOURS[name]
        modes = rr.components.InterpolationMode
        mode = modes.StepAfter if parts in (("takeover",), ("done",)) else modes.Linear
        stream.log(entity, rr.SeriesLines(names=name, colors=colour, interpolation_mode=mode), static=True)
        stream.send_columns(entity, times, rr.Scalars.columns(scalars=values))


def _blueprint(spec: RobotSpec) -> rrb.Blueprint:
    """The cameras, over who drove and what the learner thinks. Beside them, a plot for each channel."""
    cameras = [
        rrb.Spatial2DView(origin=rr.new_entity_path(["cameras", camera.name]), name=camera.name)
        for camera in spec.cameras
    ]
    rows: list[tuple[float, rrb.View | rrb.Container]] = [
        (1.3, rrb.TextDocumentView(origin="instruction", name="Instruction")),
        *([(5, rrb.Horizontal(*cameras))] if cameras else []),
        (2, rrb.StateTimelineView(origin="control", name="Who drove")),
        (3, rrb.TimeSeriesView(contents=["/progress", "/done", "/takeover"], name="Progress and done")),
        (3, rrb.TimeSeriesView(contents=["/q", "/disagreement"], name="Q")),
    ]
    actions = _plots("action", [(c.name, c.unit) for c in spec.action], "Actions")
    state = _plots("state", [(c.name, c.unit) for c in spec.state], "State")
    return rrb.Blueprint(
        rrb.Horizontal(
            rrb.Vertical(*(view for _, view in rows), row_shares=[share for share, _ in rows]),
            rrb.Tabs(actions, state, active_tab=0),
        ),
        rrb.BlueprintPanel(state="expanded"),  # It lists the episodes.
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline="time"),
    )


def _plots(root: str, channels: Sequence[tuple[str, str]], title: str) -> rrb.Grid:
    """A legend would cover a small plot, so only the first action has one."""
    views = [
        rrb.TimeSeriesView(
            origin=rr.new_entity_path([root, name]),
            name=f"{name} ({unit})" if unit else name,
            plot_legend=rrb.PlotLegend(visible=root == "action" and number == 0),
        )
        for number, (name, unit) in enumerate(channels)
    ]
    return rrb.Grid(*views, name=title)
