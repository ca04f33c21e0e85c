"""Online RL with every process on one machine, and the demo that is made of it."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.protocols import Simulated, Teleop
from robot_rl.core.records import tested, worse_than_start
from robot_rl.data.adaptation import is_practice, read_adaptation
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.files import write_json
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs import train_stages
from robot_rl.jobs.eval import evaluate_on
from robot_rl.jobs.pretrain import pretrain
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.fast_path.resnet import RESNET
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting import figures
from robot_rl.reporting.report import write_report
from robot_rl.reporting.statistics import Evaluation
from robot_rl.runtime.loggers import require_loggers
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import RobotRuntime, open_runtime, serving
from robot_rl.runtime.runs import finish_videos, require_resumable, resumed_recipe
from robot_rl.runtime.subprocesses import learner_process
from robot_rl.runtime.unattended import open_resets

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """What a run achieved and what it cost in robot and operator time, as summary.json stores it."""

    success_before: float | None
    """None if the operator stopped the run, is a person, or has a robot that is not simulated."""
    success_after: float | None
    """Of the bundle that the run ends with."""
    tests: list[bool]
    """Whether each of the last test episodes succeeded."""
    kept_start: bool
    """The practised policy did worse, so the bundle holds the starting one."""
    episodes: int
    demonstrations: int
    robot_minutes: float
    """Ticks of demonstration and practice at the robot's rate, without the resets."""
    operator_minutes: float
    false_done_rate: float
    late_ticks: int
    calls: list[str]
    """Why unattended practice called for a person, each time."""
    bundle: str
    report: str
    findings: list[str] = dataclasses.field(default_factory=list)
    """What the last round of adaptation found and decided, in sentences."""


def train(recipe: Recipe, out: str | Path, data: Sequence[str | Path] = ()) -> Summary:
    """Demonstrate, clone a base policy if the recipe has none, practise, evaluate and report.

    Each of `data`, a dataset or a run, counts as demonstrations. A run that is already in `out` goes on.
    """
    run, sources = RunFolder(Path(out).expanduser().resolve()), [str(source) for source in data]
    require_loggers(recipe)  # Demonstrations may come before the learner starts.
    given = resumed_recipe(run, recipe)
    if given.adapt.rounds and not is_practice(run):
        if sources:
            raise InputError("adaptation takes no demonstrations; leave out --data, or give --adapt.rounds 0")
        return _adapt(given, run)
    cloning = train_stages.clones(given, run)
    recipe = replace(given, bundle=str(run.base)) if cloning else given
    # With nothing to do before the learner starts, a recipe that it refuses gets one message and no plan.
    plan = train_stages.plan(given, run, sources)
    if early := bool(sources) or cloning:
        _log.info("%s", plan)
    if cloning:
        require_resumable(run, recipe)
    else:
        train_stages.take_in(recipe, run, sources)
    with ExitStack() as stack:
        runtime = stack.enter_context(open_runtime(given, policy=not cloning))
        if recipe.unattended.enabled:
            open_resets(recipe, runtime.view.spec)  # A mistake there shows before the demonstrations.
        teleop = stack.enter_context(closing(recipe.teleop(runtime.robot)))
        if cloning:
            if not Bundle.exists(run.base):
                train_stages.clone(runtime, teleop, run, sources)
            if runtime.console.stopped:
                raise Stopped
            train_stages.take_in(recipe, run, train_stages.sources(run, sources))
            runtime = dataclasses.replace(runtime, recipe=recipe, policy=stack.enter_context(serving(recipe)))
        before, after, late_ticks = _practise(runtime, teleop, run, "" if early else plan)
    with closing(EpisodeStore(run.store)) as store:
        stored = store.outcomes()
    outcomes = [outcome for outcome in stored if not outcome.discarded]
    kept_start = worse_than_start(outcomes)
    if before is not None and after is not None and after < before:
        start = recipe.load_bundle()
        Bundle(start.spec, {**start.parts, **Defaults.of(Bundle.load(run.bundle)).parts()}).save(run.bundle)
        after, kept_start = before, True
    practice = figures.practice(outcomes)
    ticks_a_minute = 60 * runtime.robot.spec.rate_hz
    summary = Summary(
        success_before=before,
        success_after=after,
        tests=tested(outcomes, "latest"),
        kept_start=kept_start,
        episodes=len(practice),
        demonstrations=sum(outcome.demonstration and outcome.counts for outcome in outcomes),
        robot_minutes=round(sum(outcome.ticks for outcome in outcomes) / ticks_a_minute, 2),
        operator_minutes=round(sum(outcome.human_ticks for outcome in outcomes) / ticks_a_minute, 2),
        false_done_rate=sum(outcome.false_done for outcome in practice) / max(1, len(practice)),
        late_ticks=late_ticks,
        calls=[outcome.call for outcome in stored if outcome.call],
        bundle=str(run.bundle),
        report=str(run.report),
    )
    write_json(run.summary, summary)
    write_report(run)
    finish_videos(run, runtime.view.spec)
    return summary


def train_from_scratch(recipe: Recipe, out: Path) -> Summary:
    """Pretrain the starting policy into `out` first, unless that is already done."""
    run = RunFolder(out.resolve())
    require_loggers(recipe)
    # Its encoder is taught by the simulator, as a shipped one is, and stays frozen like one.
    recipe = resumed_recipe(run, replace(recipe, bundle=str(run.pretrained))).filled(
        {"lerobot.encoder": RESNET}
    )
    require_resumable(run, recipe)
    if not Bundle.exists(run.pretrained):
        pretrain(recipe, run.pretrained)
    return train(recipe, out)


def _adapt(recipe: Recipe, run: RunFolder) -> Summary:
    """The robot's own trial decides what is kept. The simulator's scores are only reported."""
    from robot_rl.jobs.adapt import adapt, require_adaptable  # It imports MuJoCo.

    require_adaptable(recipe, run)
    before = _scored_before(run, recipe)
    with open_runtime(recipe) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        late_ticks, best = adapt(runtime, teleop, run), Bundle.load(run.bundle)
        if before is None:
            before = _score(runtime, recipe.load_bundle(), run, "before")
        after = _score(dataclasses.replace(runtime, policy=recipe.load_policy(best)), best, run, "after")
    with closing(EpisodeStore(run.store)) as store:
        outcomes, adaptation = store.outcomes(), read_adaptation(run)
    summary = Summary(
        success_before=before,
        success_after=after,
        tests=[],
        kept_start=not any(each.kept for each in adaptation.rounds),
        episodes=sum(outcome.counts for outcome in outcomes),
        demonstrations=0,
        robot_minutes=round(sum(outcome.ticks for outcome in outcomes) / (60 * best.spec.rate_hz), 2),
        operator_minutes=0.0,
        false_done_rate=0.0,
        late_ticks=late_ticks,
        calls=[],
        bundle=str(run.bundle),
        report=str(write_report(run)),
        findings=adaptation.sentences(),
    )
    write_json(run.summary, summary)
    return summary


def _practise(
    runtime: RobotRuntime, teleop: Teleop, run: RunFolder, plan: str
) -> tuple[float | None, float | None, int]:
    """The success before and after, and how many ticks were late."""
    recipe, before = runtime.recipe, _scored_before(run, runtime.recipe)
    with learner_process(recipe, run.root) as learner:
        if plan:
            _log.info("%s", plan)
        # A time limit that follows from the demonstrations is only known later.
        if before is None and not recipe.leaves("actor.max_ticks"):
            before = _score(runtime, recipe.load_bundle(), run, "before")
        _, late_ticks = practise(runtime, teleop, learner, run.store, test_start=not _can_score(runtime))
    practised = Bundle.load(run.bundle)
    runtime = dataclasses.replace(runtime, recipe=recipe.filled(Defaults.of(practised).values))
    if before is None:
        before = _score(runtime, recipe.load_bundle(), run, "before")
    return before, _score(runtime, practised, run, "after"), late_ticks


def _can_score(runtime: RobotRuntime) -> bool:
    return isinstance(runtime.robot, Simulated) and not (runtime.recipe.attended or runtime.console.stopped)


def _scored_before(run: RunFolder, recipe: Recipe) -> float | None:
    """The starting policy's success, if the run has it and only goes on for more episodes."""
    path = run.evaluation("before")
    if not (path.exists() and run.recipe.exists()):
        return None
    if load_recipe(run.recipe, {"practice.episodes": recipe.practice.episodes}) != recipe:
        return None
    return msgspec.json.decode(path.read_bytes(), type=Evaluation).success


def _score(runtime: RobotRuntime, bundle: Bundle, run: RunFolder, when: str) -> float | None:
    if not _can_score(runtime):
        return None
    controller, episodes = (
        load_controller(bundle, runtime.recipe.residual),
        runtime.recipe.practice.evaluation_episodes,
    )
    try:
        evaluation = evaluate_on(
            runtime, controller, episodes, f"Evaluating {when}", run.video(when), Defaults.of(bundle).limits
        )
    except Stopped:
        return None
    write_json(run.evaluation(when), evaluation)
    return evaluation.success
