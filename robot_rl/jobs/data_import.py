"""A LeRobot dataset's episodes, or those of a recording, as a run's demonstrations. See docs/datasets.md."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Outcome
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import large_cameras
from robot_rl.data.lerobot.dataset import DatasetEpisode
from robot_rl.data.logs import open_logs
from robot_rl.data.overview import Overview, cause_of, first_cause, overview
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode
from robot_rl.data.store import IMPORTED, SIMULATED, EpisodeStore
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.importing import TickConverter
from robot_rl.runtime.runs import claim_run, require_resumable, resumed_recipe


def import_dataset(
    source: str,
    recipe: Recipe,
    out: Path,
    successes: bool = False,
    attempts: bool = False,
    simulated: bool = False,
) -> tuple[Overview, int]:
    """The dataset's episodes that the run now holds, and how many of those it did not hold before.

    Of another run it takes the demonstrations and, if asked, the `successes` that needed no help, which
    count as such. With `attempts` it takes all the others too, as practice. No `simulated` episode is a
    demonstration, since those set the scales of the robot's motion.
    """
    recipe = resumed_recipe(run := RunFolder(out.resolve()), recipe)
    bundle = recipe.load_bundle()
    if Path(source).expanduser().resolve() == run.root:
        raise InputError(f"{source} is the run itself; choose another --out")
    logs, broken = open_logs(source, bundle.spec)
    logs = [
        (e, read) for e, read in logs if attempts or is_shown(e, successes) or isinstance(e, DatasetEpisode)
    ]
    require_resumable(run, recipe)
    converter, stored, imported, added = TickConverter(recipe, bundle, run), _stored(run), [], 0
    copies: Counter[str] = Counter()
    with ExitStack() as stack, progress("Importing", len(logs)) as show:
        store = None
        for number, (episode, read) in enumerate(logs, 1):
            try:
                log, shown = read(), is_shown(episode, successes) and not simulated
                actor = (SIMULATED if simulated else IMPORTED) + _digest(episode, log.states, log.executed)
                taken = stored[actor]
                copies[actor] += 1
                # Editing a dataset renumbers its episodes, so only their content tells which are new.
                known = copies[actor] <= len(taken)
                index = next(index for index in count(episode.index) if index not in taken)
                # Whole before any of it is stored, so that a frame that fails leaves nothing behind.
                ticks, videos = ([], []) if known else converter.convert((actor, index), episode, log, shown)
            except InputError as error:
                broken[episode.name] = cause_of(episode, error)
                continue
            if ticks:
                # Only now, so that a dataset with nothing usable leaves no run.
                store = store or stack.enter_context(_claimed_store(run, recipe, bundle))
                store.add_tick(*ticks, videos=videos)
                helped = sum(tick.control == "human" for tick in ticks)
                verdict = episode.success is not False if is_shown(episode, successes) else episode.success
                outcome = Outcome(actor, index, shown, len(ticks) - 1, helped, False, verdict)
                if isinstance(episode, RunEpisode):
                    outcome = replace(outcome, judge=episode.judge, operator_ended=episode.ended_early)
                added += store.add_outcome(outcome)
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


def _digest(episode: DatasetEpisode | RunEpisode, states: Array, actions: Array) -> str:
    """Made from the content, so that an episode is known again in a moved, converted or extended dataset."""
    digest = hashlib.sha256(states.tobytes() + actions.tobytes() + episode.instruction.encode())
    return digest.hexdigest()[:12]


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
        if large_cameras(bundle.spec):
            store.allow_video()
        yield store
