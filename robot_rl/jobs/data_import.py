"""A LeRobot dataset's episodes, or those of a recording, as a run's demonstrations. See docs/datasets.md."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Policy
from robot_rl.core.spec import require_match
from robot_rl.core.types import Array, Control, Observation, Outcome, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import encode_frames
from robot_rl.data.lerobot.dataset import DatasetEpisode
from robot_rl.data.lerobot.matching import require_size
from robot_rl.data.logs import Log, open_logs
from robot_rl.data.overview import Overview, cause_of, first_cause, overview
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode
from robot_rl.data.store import EpisodeStore
from robot_rl.inference.client import LocalChunks
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.runs import claim_run, require_resumable, resumed_recipe


def import_dataset(source: str, recipe: Recipe, out: Path, successes: bool = False) -> tuple[Overview, int]:
    """The dataset's episodes that the run now holds, and how many of those it did not hold before.

    Of another run it takes the demonstrations and, if asked, the `successes` that needed no help.
    """
    recipe = resumed_recipe(run := RunFolder(out.resolve()), recipe)
    bundle = recipe.load_bundle()
    if Path(source).expanduser().resolve() == run.root:
        raise InputError(f"{source} is the run itself; choose another --out")
    logs, broken = open_logs(source, bundle.spec)
    logs = [(e, read) for e, read in logs if is_shown(e, successes) or isinstance(e, DatasetEpisode)]
    require_resumable(run, recipe)
    converter, stored, imported, added = _Converter(recipe, bundle), _stored(run), [], 0
    copies: Counter[str] = Counter()
    with ExitStack() as stack, progress("Importing", len(logs)) as show:
        store = None
        for number, (episode, read) in enumerate(logs, 1):
            try:
                log, shown = read(), is_shown(episode, successes)
                taken = stored[actor := _actor_name(episode, log.states, log.executed)]
                copies[actor] += 1
                # Editing a dataset renumbers its episodes, so only their content tells which are new.
                known = copies[actor] <= len(taken)
                index = next(index for index in count(episode.index) if index not in taken)
                # Whole before any of it is stored, so that a frame that fails leaves nothing behind.
                ticks = [] if known else list(converter.ticks((actor, index), episode, log, shown))
            except InputError as error:
                broken[episode.name] = cause_of(episode, error)
                continue
            if ticks:
                # Only now, so that a dataset with nothing usable leaves no run.
                store = store or stack.enter_context(_claimed_store(run, recipe, bundle))
                store.add_tick(*ticks)
                helped = sum(tick.control == "human" for tick in ticks)
                verdict = episode.success is not False if shown else episode.success
                added += store.add_outcome(
                    Outcome(actor, index, shown, len(ticks) - 1, helped, False, verdict)
                )
                taken.add(index)
            imported.append(episode)
            show(number, "")
    if not imported:
        raise InputError(f"{source} has no episode to import: {first_cause(broken)}")
    return overview(
        imported, (camera.name for camera in bundle.spec.cameras), bundle.spec.rate_hz, broken
    ), added


def is_shown(episode: DatasetEpisode | RunEpisode, successes: bool) -> bool:
    """Whether it is imported as a demonstration. `successes` that needed no help may count as such."""
    return episode.demonstration or (successes and episode.unassisted)


def _actor_name(episode: DatasetEpisode | RunEpisode, states: Array, actions: Array) -> str:
    """Made from the content, so that an episode is known again in a moved, converted or extended dataset."""
    digest = hashlib.sha256(states.tobytes() + actions.tobytes() + episode.instruction.encode())
    return f"import-{digest.hexdigest()[:12]}"


def _stored(run: RunFolder) -> defaultdict[str, set[int]]:
    """The episodes of each actor."""
    found: defaultdict[str, set[int]] = defaultdict(set)
    if run.store.exists():
        with closing(EpisodeStore(run.store)) as store:
            for outcome in store.outcomes():
                found[outcome.actor].add(outcome.episode)
    return found


@contextmanager
def _claimed_store(run: RunFolder, recipe: Recipe, bundle: Bundle) -> Iterator[EpisodeStore]:
    with claim_run(run, recipe), closing(EpisodeStore(run.store)) as store:
        if not Bundle.exists(run.bundle):
            bundle.save(run.bundle)  # It says which robot and encoder the stored ticks belong to.
        yield store


class _Converter:
    """Makes the ticks that an actor in lockstep would have recorded, with the policy in shadow."""

    def __init__(self, recipe: Recipe, bundle: Bundle) -> None:
        self._spec, self._ticks = bundle.spec, count()
        self._motion = MotionModel(bundle.spec, recipe.safety.workspace)
        self._controller = load_controller(bundle, recipe.residual)
        self._policy: Policy = recipe.policy(bundle)
        require_match(self._policy.spec, bundle.spec, "the policy")
        delay = recipe.actor.delay
        self._base = BasePolicyClient(recipe.actor, self._motion, LocalChunks(self._policy, delay), delay)

    def ticks(
        self, key: tuple[str, int], episode: DatasetEpisode | RunEpisode, log: Log, shown: bool
    ) -> Iterator[Tick]:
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
            yield Tick(
                actor=key[0],
                episode=key[1],
                index=index,
                demonstration=shown,
                instruction=episode.instruction,
                captured_at=time,
                executed_at=time,
                frames=encode_frames(images),
                features=self._controller.features(observation).tolist(),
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
