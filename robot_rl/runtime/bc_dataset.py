"""A run or a LeRobot dataset as demonstrations for fine-tuning: which of its ticks are worth imitating."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.pauses import hesitations
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.frame_cache import FrameCache
from robot_rl.data.lerobot.matching import require_size
from robot_rl.data.logs import Log, open_logs
from robot_rl.data.overview import cause_of, first_cause
from robot_rl.data.recordings import Recording
from robot_rl.policies.imitation.batches import Demonstrations
from robot_rl.policies.normaliser import square_frames
from robot_rl.reporting.terminal import progress


@contextmanager
def open_demonstrations(
    sources: Sequence[str], spec: RobotSpec, scratch: Path, pixels: int | None = None
) -> Iterator[tuple[Demonstrations, dict[str, str]]]:
    """Also gives what is wrong with each episode that could not be read.

    Frames are cached in `scratch`, as squares of so many `pixels` if that is given.
    """
    opened = [open_logs(source, spec) for source in sources]
    places = [f"{source}: " * (len(sources) > 1) for source in sources]
    episodes = [(place, *each) for place, (found, _) in zip(places, opened, strict=True) for each in found]
    broken = {
        place + name: cause
        for place, (_, found) in zip(places, opened, strict=True)
        for name, cause in found.items()
    }
    motion = MotionModel(spec)
    logs: list[Log] = []
    taught: list[Array] = []
    instructions: list[str] = []
    with ExitStack() as stack:
        cameras = [replace(c, width=pixels, height=pixels) if pixels else c for c in spec.cameras]
        frames = {c.name: stack.enter_context(closing(FrameCache(spec, c, scratch))) for c in cameras}
        with progress("Reading", len(episodes)) as show:
            for count, (place, episode, read) in enumerate(episodes, 1):
                try:
                    log = read()
                    if (chosen := worth_imitating(episode, log.executed, log.human, motion)).any():
                        _cache(episode, spec, frames, len(instructions), pixels)
                        chosen &= ~(log.human & _hesitations(spec, log, frames, len(instructions)))
                        logs, taught = [*logs, log], [*taught, chosen]
                        instructions += [episode.instruction] * episode.length
                except InputError as error:
                    broken[place + episode.name] = cause_of(episode, error)
                show(count, "")
        if not logs:
            cause = first_cause(broken) if broken else "none succeeded or had a correction"
            raise InputError(f"{', '.join(sources)} has no episode to learn from: {cause}")
        executed, chosen = np.concatenate([log.executed for log in logs]), np.concatenate(taught)
        states = np.concatenate([log.states for log in logs])
        numbers = np.repeat(range(len(logs)), [len(log.states) for log in logs])
        yield (
            Demonstrations(frames, instructions, states, executed, executed, chosen, ~chosen, numbers),
            broken,
        )


def worth_imitating(episode: Recording, executed: Array, human: Array, motion: MotionModel) -> Array:
    """What a person did, unless the demonstration failed, and the policy's way from its last help to success.

    A wait for a chunk is nobody's choice, and a policy that imitated it would learn to stall.
    """
    if episode.demonstration:
        return human & (episode.success is not False)
    waiting = (executed == motion.hold_after(np.concatenate([executed[:1], executed[:-1]]))).all(axis=1)
    helped_later = human[::-1].cumsum()[::-1] > 0
    return human | (~helped_later & ~waiting & bool(episode.success))


def _hesitations(spec: RobotSpec, log: Log, frames: Mapping[str, FrameCache], start: int) -> Array:
    def pictures(tick: int) -> list[Array]:
        return [cache[np.array([start + tick])][0] for cache in frames.values()]

    return hesitations(spec, log.states, log.executed, pictures)


def _cache(
    episode: Recording, spec: RobotSpec, frames: Mapping[str, FrameCache], start: int, pixels: int | None
) -> None:
    for cache in frames.values():
        cache.truncate(start)  # An episode that broke part of the way may have left some.
    for images in episode.frames(cameras=list(frames)):
        require_size(images, spec)
        kept = square_frames(spec, images, pixels) if pixels else [images[name] for name in frames]
        for cache, frame in zip(frames.values(), kept, strict=True):
            cache.append(frame)
