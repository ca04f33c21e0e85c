"""Episodes of a dataset or of another run, as the ticks that a run stores."""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Policy
from robot_rl.core.spec import require_match
from robot_rl.core.types import Control, Images, Observation, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.compression import EpisodeVideos, kept_as_jpeg
from robot_rl.data.frames import encode_frames, large_cameras
from robot_rl.data.lerobot.dataset import DatasetEpisode
from robot_rl.data.lerobot.matching import require_size
from robot_rl.data.logs import Log
from robot_rl.data.pictures import PictureCache
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode
from robot_rl.data.store import Video
from robot_rl.inference.client import LocalChunks
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.parts import FITTED, FittedConfig
from robot_rl.recipes.schema import Recipe


class TickConverter:
    """Makes the ticks that an actor in lockstep would have recorded, with the policy in shadow."""

    def __init__(self, recipe: Recipe, bundle: Bundle, run: RunFolder) -> None:
        self._spec, self._ticks = bundle.spec, count()
        self._motion = MotionModel(bundle.spec, recipe.safety.workspace)
        self._controller = load_controller(bundle, recipe.residual)
        self._encodes = not recipe.fits_encoder(bundle)
        """A learner that fits its encoder has no use for the features of another."""
        self._pictures = None
        if large_cameras(bundle.spec) and not self._encodes:
            pixels = (
                bundle.part(FITTED, FITTED, FittedConfig)[1].pixels
                if FITTED in bundle.parts
                else recipe.encoder.pixels
            )
            self._pictures = PictureCache(run, bundle.spec, pixels)
        self._policy: Policy = recipe.load_policy(bundle)
        require_match(self._policy.spec, bundle.spec, "the policy")
        delay = recipe.actor.delay
        self._base = BasePolicyClient(recipe.actor, self._motion, LocalChunks(self._policy, delay), delay)

    def convert(
        self, key: tuple[str, int], episode: DatasetEpisode | RunEpisode, log: Log, shown: bool
    ) -> tuple[list[Tick], list[Video]]:
        """A run's frames are copied as they are stored, so that they lose nothing more."""
        ticks, spec, file = [], self._spec, None
        source = episode.ticks() if isinstance(episode, RunEpisode) else None
        videos = EpisodeVideos(spec) if large_cameras(spec) and not source else None
        for tick, images in self._ticks_of(key, episode, log, shown):
            kept = {name: images[name] for name in kept_as_jpeg(spec, tick.index)}
            ticks.append(replace(tick, frames=next(source).frames if source else encode_frames(kept)))
            if videos:
                videos.add(images)
            if self._pictures:  # The learner then need not decode these frames again.
                file = self._pictures.open(ticks[0]) if file is None else file
                self._pictures.take(file, tick, images)
        if isinstance(episode, RunEpisode):
            return ticks, episode.videos()
        return ticks, videos.finish() if videos else []

    def _ticks_of(
        self, key: tuple[str, int], episode: DatasetEpisode | RunEpisode, log: Log, shown: bool
    ) -> Iterator[tuple[Tick, Images]]:
        states, actions = log.states, log.executed
        human = log.human | (shown and not episode.demonstration)
        self._base.flush()
        for index, images in enumerate(
            episode.frames(cameras=[camera.name for camera in self._spec.cameras])
        ):
            require_size(images, self._spec)
            time, last = index / self._spec.rate_hz, index == episode.length - 1
            observation = Observation(images, states[index], episode.instruction, time)
            queued = self._base.next(now := next(self._ticks), observation)
            control: Control = (
                "hold" if last or (shown and not human[index]) else "human" if human[index] else "policy"
            )
            tick = Tick(
                actor=key[0],
                episode=key[1],
                index=index,
                demonstration=shown,
                instruction=episode.instruction,
                captured_at=time,
                executed_at=time,
                frames={},
                features=self._controller.features(observation).tolist() if self._encodes else [],
                state=states[index].tolist(),
                chunk=queued.chunk if queued else None,
                chunk_age=now - queued.asked if queued else None,
                base=queued.action.tolist() if queued else None,
                residual=None,
                human=actions[index].tolist() if control == "human" else None,
                executed=(self._motion.hold_after(actions[index - 1]) if last else actions[index]).tolist(),
                control=control,
                violations=[],
                terminated=False,
                truncated=last,
                policy_version=self._policy.version,
                encoder_version=self._controller.encoder_version,
                residual_version=0,
            )
            yield tick, images
