"""Online RL with every process on one machine, and the demo that is made of it."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from robot_rl.console.report import write_report
from robot_rl.core.errors import Stopped
from robot_rl.core.protocols import Simulated
from robot_rl.data.bundle import Bundle
from robot_rl.data.files import write_json
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.loading import load_corrector
from robot_rl.recipes.children import learner_process
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.evaluation import evaluate_on
from robot_rl.recipes.practice import practise
from robot_rl.recipes.reading import load_recipe
from robot_rl.recipes.rig import Rig, open_rig
from robot_rl.recipes.runs import require_resumable
from robot_rl.recipes.scores import Evaluation
from robot_rl.recipes.starting import pretrain


@dataclass(frozen=True)
class Summary:
    success_before: float | None
    """None if the operator stopped the run, is a person, or has a robot that is not simulated."""
    success_after: float | None
    episodes: int
    demonstrations: int
    robot_minutes: float
    """Ticks of demonstration and practice at the robot's rate, without the resets."""
    operator_minutes: float
    false_done_rate: float
    late_ticks: int
    bundle: str
    report: str


def train(recipe: Recipe, out: str | Path) -> Summary:
    """Evaluate, demonstrate, practise, evaluate and report. A run that is already in `out` goes on."""
    run = RunFolder(Path(out).resolve())
    with open_rig(recipe) as rig, closing(recipe.teleop(rig.robot)) as teleop:
        before = _scored_before(run, recipe)
        with learner_process(recipe, run.root) as learner:
            if before is None:
                before = _score(rig, recipe.load_bundle(), run, "before")
            _, late_ticks = practise(rig, teleop, learner, run.store)
        after = _score(rig, Bundle.load(run.bundle), run, "after")
    with closing(EpisodeStore(run.store)) as store:
        outcomes = [outcome for outcome in store.outcomes() if not outcome.discarded]
    practice = [outcome for outcome in outcomes if not outcome.demonstration]
    ticks_a_minute = 60 * rig.robot.spec.rate_hz
    summary = Summary(
        success_before=before,
        success_after=after,
        episodes=len(practice),
        demonstrations=len(outcomes) - len(practice),
        robot_minutes=round(sum(outcome.ticks for outcome in outcomes) / ticks_a_minute, 2),
        operator_minutes=round(sum(outcome.human_ticks for outcome in outcomes) / ticks_a_minute, 2),
        false_done_rate=sum(outcome.false_done for outcome in practice) / max(1, len(practice)),
        late_ticks=late_ticks,
        bundle=str(run.bundle),
        report=str(write_report(run)),
    )
    write_json(run.summary, summary)
    return summary


def train_from_scratch(recipe: Recipe, out: Path) -> Summary:
    """Pretrain the starting policy into `out` first, unless that is already done."""
    run = RunFolder(out.resolve())
    recipe = replace(recipe, bundle=str(run.pretrained))
    require_resumable(run, recipe)
    if not Bundle.exists(run.pretrained):
        pretrain(recipe, run.pretrained)
    return train(recipe, out)


def _scored_before(run: RunFolder, recipe: Recipe) -> float | None:
    """The starting policy's success, if the run has it and only goes on for more episodes."""
    path = run.evaluation("before")
    if not (path.exists() and run.recipe.exists()):
        return None
    if load_recipe(run.recipe, {"practice.episodes": recipe.practice.episodes}) != recipe:
        return None
    return msgspec.json.decode(path.read_bytes(), type=Evaluation).success


def _score(rig: Rig, bundle: Bundle, run: RunFolder, when: str) -> float | None:
    if rig.recipe.attended or rig.desk.stopped or not isinstance(rig.robot, Simulated):
        return None
    corrector, episodes = load_corrector(bundle, rig.recipe.residual), rig.recipe.practice.evaluation_episodes
    try:
        evaluation = evaluate_on(rig, corrector, episodes, f"Evaluating {when}", run.video(when))
    except Stopped:
        return None
    write_json(run.evaluation(when), evaluation)
    return evaluation.success
