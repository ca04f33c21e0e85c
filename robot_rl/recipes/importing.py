"""A LeRobot dataset's episodes as a run's demonstrations. See docs/datasets.md."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from robot_rl.actor.scheduler import Queued, Scheduler
from robot_rl.console.terminal import progress
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Policy
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.types import Array, Images, Observation, Outcome, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.dataset import DatasetEpisode, read_dataset
from robot_rl.data.dataset_metadata import ACTION, STATE, Info
from robot_rl.data.frames import encode_frames
from robot_rl.data.hub import locate_dataset
from robot_rl.data.overview import Overview, cause_of, first_cause, overview
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.loading import load_corrector
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.runs import claim_run, require_resumable


def import_dataset(source: str, recipe: Recipe, out: Path) -> tuple[Overview, int]:
    """The dataset's episodes that the run now holds, and how many of those it did not hold before."""
    if RunFolder(Path(source)).store.exists():
        raise InputError(f"{source} is a run; `robot-rl data export` makes a dataset of it")
    dataset, bundle, run = (
        read_dataset(locate_dataset(source)),
        recipe.load_bundle(),
        RunFolder(out.resolve()),
    )
    _require_fit(source, dataset.info, bundle.spec)
    require_resumable(run, recipe)
    converter, stored = _Converter(recipe, bundle), _stored(run)
    broken, imported, added = dict(dataset.broken), [], 0
    with ExitStack() as stack, progress("Importing", len(dataset.episodes)) as show:
        store = None
        for count, episode in enumerate(dataset.episodes, 1):
            try:
                states, actions = _numbers(episode, bundle.spec)
                actor = _actor_name(episode, states, actions)
                known = (actor, episode.index) in stored
                # Whole before any of it is stored, so that a frame that fails leaves nothing behind.
                ticks = [] if known else list(converter.ticks(actor, episode, states, actions))
            except InputError as error:
                broken[episode.name] = cause_of(episode, error)
                continue
            if ticks:
                # Only now, so that a dataset with nothing usable leaves no run.
                store = store or stack.enter_context(_claimed_store(run, recipe, bundle))
                for tick in ticks:
                    store.add_tick(tick)
                commands, verdict = episode.length - 1, episode.success is not False
                added += store.add_outcome(
                    Outcome(actor, episode.index, True, commands, commands, False, verdict)
                )
            imported.append(episode)
            show(count, "")
    if not imported:
        raise InputError(f"{source} has no episode to import: {first_cause(broken)}")
    return overview(
        imported, (camera.name for camera in bundle.spec.cameras), dataset.info.fps, broken
    ), added


def _require_fit(source: str, info: Info, spec: RobotSpec) -> None:
    def mismatch(field: str, found: object, wanted: object) -> InputError:
        return InputError(f"{source} does not fit the robot: {field} is {found!r}, the robot's is {wanted!r}")

    if not math.isclose(info.fps, spec.rate_hz, rel_tol=1e-3):
        raise mismatch("fps", info.fps, spec.rate_hz)
    cameras = [camera.name for camera in spec.cameras]
    if not set(cameras) <= set(info.cameras):
        raise mismatch("the list of cameras", list(info.cameras), cameras)
    for key, channels in ((STATE, spec.state), (ACTION, spec.action)):
        if key not in info.features:
            raise InputError(f"{source} does not fit the robot: it has no {key}")
        feature = info.features[key]
        if feature.shape != (len(channels),):
            raise mismatch(f"the shape of {key}", list(feature.shape), [len(channels)])
        for index, name in enumerate(feature.channels or ()):
            if name != channels[index].name:
                raise mismatch(f"the name of {key}[{index}]", name, channels[index].name)


def _numbers(episode: DatasetEpisode, spec: RobotSpec) -> tuple[Array, Array]:
    if episode.length < 2:
        raise InputError("one frame shows no step")
    states, actions = (episode.numbers(key).astype(np.float32) for key in (STATE, ACTION))
    for key, values, size in ((STATE, states, len(spec.state)), (ACTION, actions, len(spec.action))):
        if values.shape[1] != size:
            raise InputError(f"{key} has {values.shape[1]} numbers, the robot's has {size}")
        for frame, _ in np.argwhere(~np.isfinite(values)):
            raise InputError(f"{key} is not finite in frame {frame}")
    # A dataset states no units. A leader arm may overshoot a little, but degrees for radians overshoot a lot.
    for channel, values in zip(spec.action, actions.T, strict=True):
        width = channel.high - channel.low
        for value in values[(values < channel.low - width) | (values > channel.high + width)]:
            raise InputError(
                f"action {channel.name} is {value:g}, far outside the robot's "
                f"{channel.low:g} to {channel.high:g} {channel.unit}; are the units the same?"
            )
    return states, actions


def _actor_name(episode: DatasetEpisode, states: Array, actions: Array) -> str:
    """Made from the content, so that an episode is known again in a moved, converted or extended dataset."""
    digest = hashlib.sha256(states.tobytes() + actions.tobytes() + episode.instruction.encode())
    return f"import-{digest.hexdigest()[:12]}"


def _stored(run: RunFolder) -> set[tuple[str, int]]:
    if not run.store.exists():
        return set()
    with closing(EpisodeStore(run.store)) as store:
        return {(outcome.actor, outcome.episode) for outcome in store.outcomes()}


@contextmanager
def _claimed_store(run: RunFolder, recipe: Recipe, bundle: Bundle) -> Iterator[EpisodeStore]:
    with claim_run(run, recipe), closing(EpisodeStore(run.store)) as store:
        if not Bundle.exists(run.bundle):
            bundle.save(run.bundle)  # It says which robot and encoder the stored ticks belong to.
        yield store


class _Converter:
    """Makes the ticks that an actor in lockstep would have recorded, with the policy in shadow."""

    def __init__(self, recipe: Recipe, bundle: Bundle) -> None:
        self._config, self._spec = recipe.actor, bundle.spec
        self._motion = MotionModel(bundle.spec, recipe.safety.workspace)
        self._corrector = load_corrector(bundle, recipe.residual)
        self._policy: Policy = recipe.policy(bundle)
        require_match(self._policy.spec, bundle.spec, "the policy")

    def ticks(self, actor: str, episode: DatasetEpisode, states: Array, actions: Array) -> Iterator[Tick]:
        config = self._config
        scheduler = Scheduler(self._motion, config.inference, config.horizon, config.delay)
        due: dict[int, tuple[int, Array]] = {}
        for index, images in enumerate(
            episode.frames(cameras=[camera.name for camera in self._spec.cameras])
        ):
            self._require_size(images)
            time, last = index / self._spec.rate_hz, index == episode.length - 1
            observation = Observation(images, states[index], episode.instruction, time)
            queued = self._next_base(scheduler, due, index, observation)
            yield Tick(
                actor=actor,
                episode=episode.index,
                index=index,
                demonstration=True,
                instruction=episode.instruction,
                captured_at=time,
                executed_at=time,
                frames=encode_frames(images),
                features=self._corrector.features(observation).tolist(),
                state=states[index].tolist(),
                chunk=queued.chunk if queued else None,
                chunk_age=index - queued.asked if queued else None,
                base=queued.action.tolist() if queued else None,
                residual=None,
                human=None if last else actions[index].tolist(),
                executed=(self._motion.hold_after(actions[index - 1]) if last else actions[index]).tolist(),
                control="hold" if last else "human",
                violations=[],
                terminated=False,
                truncated=last,
                policy_version=self._policy.version,
                encoder_version=self._corrector.encoder_version,
                residual_version=0,
            )

    def _next_base(
        self, scheduler: Scheduler, due: dict[int, tuple[int, Array]], tick: int, observation: Observation
    ) -> Queued | None:
        """`due` holds the chunk in flight, by the tick at which it arrives."""
        if tick in due:
            scheduler.receive(tick, *due.pop(tick))
        if request := scheduler.plan(tick, observation.state):
            due[tick + self._config.delay] = (
                request.chunk,
                self._policy.predict(observation, request.future_state),
            )
        if tick in due:
            scheduler.receive(tick, *due.pop(tick))
        return scheduler.pop(tick)

    def _require_size(self, images: Images) -> None:
        for camera in self._spec.cameras:
            height, width, _ = images[camera.name].shape
            if (width, height) != (camera.width, camera.height):
                raise InputError(
                    f"camera {camera.name} is {width} by {height}, "
                    f"the robot's is {camera.width} by {camera.height}"
                )
