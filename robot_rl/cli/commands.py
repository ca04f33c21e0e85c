"""The commands that take a recipe. Each announces its result once, as data and as a sentence.

Each imports its job only once it is chosen, so the robot's computer needs no more than an actor does.
"""

from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from robot_rl.cli.process import stop_on_signals
from robot_rl.core.errors import InputError
from robot_rl.data.run import RunFolder
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.wording import count_of
from robot_rl.transport.addresses import require_address

if TYPE_CHECKING:
    from robot_rl.reporting.statistics import Evaluation

type Announce = Callable[[object, str], None]


def run(arguments: Namespace, overrides: Mapping[str, Any], announce: Announce) -> None:
    if arguments.command == "report":
        from robot_rl.reporting.conclusion import conclusion
        from robot_rl.reporting.report import write_report

        report = write_report(folder := RunFolder(arguments.run.resolve()))
        announce({"report": str(report)}, "\n".join([*conclusion(folder), f"Report: {report}"]))
    elif arguments.command == "review":
        _review(arguments, announce)
    elif arguments.command == "view":
        _view(arguments, announce)
    elif arguments.command == "export":
        from robot_rl.jobs.export import export_onnx

        exported = export_onnx(arguments.bundle, arguments.out)
        announce(exported, f"Policy: {exported.onnx}\nLayout: {exported.layout}")
    else:
        _COMMANDS[arguments.command](load_recipe(arguments.recipe, overrides), arguments, announce)


def _review(arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.review import review

    result = review(arguments.run)
    lines = [
        f"Reviewed {count_of(result.reviewed, 'episode')}, and overturned {result.overturned}.",
        f"Only the learned done has judged {count_of(result.unreviewed, 'episode')}.",
    ]
    announce(result, "\n".join(lines + [f"Report: {result.report}"] * bool(result.report)))


def _view(arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.view import view

    result = view(arguments.run, arguments.episodes, arguments.out)
    episodes = count_of(len(result.episodes), "episode")
    lines = [
        *(f"Left out {name}: {cause}" for name, cause in result.broken.items()),
        (f"Wrote {episodes} to {arguments.out}" if arguments.out else f"Showed {episodes}")
        + (f", with Q as of update {result.updates}" if result.updates else ""),
    ]
    announce(result, "\n".join(lines))


def _train_offline(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.train_offline import train_offline

    summary = train_offline(recipe, arguments.out, arguments.data, arguments.simulated)
    check = (
        "passed their check on held-out episodes, so the bundle has the new residual"
        if summary.kept_residual
        else "did not pass their check on held-out episodes, so the residual is as it was"
    )
    lines = [
        f"Learned from {count_of(summary.episodes, 'episode')} and "
        f"{count_of(summary.demonstrations, 'demonstration')}",
        f"The critics {check}",
        f"Bundle: {summary.bundle}",
    ]
    announce(summary, "\n".join(lines))


def _train(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    if getattr(arguments, "offline", False):
        return _train_offline(recipe, arguments, announce)
    if getattr(arguments, "simulated", ()):
        raise InputError("--simulated needs --offline; practice can go on from that run")
    from robot_rl.jobs.train import train, train_from_scratch
    from robot_rl.reporting.conclusion import conclusion

    if getattr(arguments, "from_scratch", False):
        summary = train_from_scratch(recipe, arguments.out)
    else:
        summary = train(recipe, arguments.out, getattr(arguments, "data", ()))
    lines = conclusion(run := RunFolder(Path(summary.report).parent))
    if run.adaptation.exists():
        episodes = count_of(summary.episodes, "episode")
        lines.append(f"Adaptation: {episodes} in {summary.robot_minutes:.1f} minutes of robot time")
    if summary.success_before is not None and summary.success_after is not None:
        lines.append(
            f"Unassisted success: {summary.success_before:.0%} before, {summary.success_after:.0%} after"
        )
    lines += [f"Bundle: {summary.bundle}", f"Report: {summary.report}"]
    announce(summary, "\n".join(lines))


def _pretrain(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.pretrain import pretrain

    bundle = pretrain(recipe, arguments.out)
    announce({"bundle": str(bundle)}, f"Bundle: {bundle}")


def _posttrain(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.posttrain import posttrain

    if result := posttrain(recipe, arguments.out):
        lines = [f"Trained on {count_of(result.episodes, 'episode')} and {count_of(result.ticks, 'tick')}"]
        for name, shown in (("success", ".0%"), ("return", ".3g")):
            if name in result.first.keys() & result.last.keys():
                first, last = (format(each[name], shown) for each in (result.first, result.last))
                lines.append(f"{name.capitalize()} while exploring: {first} at first, {last} at last")
        announce(result, "\n".join([*lines, f"Bundle: {result.bundle}"]))


def _finetune(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.finetune import finetune

    result = finetune(recipe, arguments.data, arguments.out)
    lines = [
        *(f"Left out {name}: {cause}" for name, cause in result.broken.items()),
        f"Trained on {count_of(result.ticks, 'tick')} of {count_of(result.episodes, 'episode')}, "
        f"for up to {count_of(result.trained_delay, 'tick')} of delay",
        f"Bundle: {result.bundle}",
    ]
    announce(result, "\n".join(lines))


def _eval(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.eval import compare, evaluate

    if not arguments.against:
        result = evaluate(recipe, arguments.episodes, arguments.server)
        announce(result, _score(result))
        return
    both = compare(recipe, arguments.against, arguments.episodes, arguments.server)
    lines = [
        f"{recipe.base_policy}: {_score(both)}",
        f"{arguments.against}: {_score(both.against)}",
        f"The first alone succeeded on {count_of(both.wins, 'layout')}, "
        f"the second on {both.losses} (p = {both.p_value:.2g})",
    ]
    announce(both, "\n".join(lines))


def _deploy(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.deploy import deploy

    result = deploy(
        recipe,
        arguments.episodes,
        arguments.instruction,
        arguments.out,
        arguments.server,
        arguments.unattended,
    )
    sentence = f"The model ended {result.done} of {count_of(result.episodes, 'episode')} as done"
    if result.done and result.confirmed is not None:
        sentence += f", and the simulator agrees with {result.confirmed}"
    announce(result, sentence + (f"\nRecording: {result.run}" if result.run else ""))


def _score(result: "Evaluation") -> str:
    low, high = result.interval
    return (
        f"Success {result.success:.0%} of {count_of(result.episodes, 'episode')} "
        f"(95% interval {low:.0%} to {high:.0%}), "
        f"{result.mean_ticks:.1f} ticks on average, blunders {result.blunders:.0%}"
        + "".join(f", {name.replace('_', ' ')} {value:.3g}" for name, value in result.measures.items())
    )


def _record(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.record import record

    result = record(recipe, arguments.episodes, arguments.out)
    others = f"{result.failed} without success, {result.discarded} discarded"
    announce(result, f"{result.run} holds {count_of(result.episodes, 'demonstration')} ({others})")


def _setup(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.jobs.setup import set_up

    file = set_up(recipe, arguments.out)
    announce({"recipe": str(file)}, f"Recipe: {file}")


def _doctor(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.doctor import doctor

    found = doctor(recipe, arguments.learner, arguments.server)
    announce(found, "\n".join(f"{check.status:<8}{check.name}: {check.detail}" for check in found.checks))
    if not found.ok:
        raise SystemExit(1)


def _actor(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    from robot_rl.runtime.practice import practise
    from robot_rl.runtime.robot import open_runtime

    require_address(arguments.learner, recipe.link.keys)
    with open_runtime(recipe, arguments.server) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        outcomes, late_ticks = practise(runtime, teleop, arguments.learner)
    episodes = sum(not outcome.demonstration for outcome in outcomes)
    counts = {"episodes": episodes, "demonstrations": len(outcomes) - episodes, "late_ticks": late_ticks}
    shown = count_of(counts["demonstrations"], "demonstration")
    announce(counts, f"Sent {shown} and {count_of(episodes, 'episode')}")


def _server(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    def ready(address: str) -> None:
        stop_on_signals(stop)
        announce({"address": address}, f"Listening on {address}; Ctrl-C stops")

    stop = Event()
    if arguments.command == "serve":
        from robot_rl.runtime.policy_server import serve_policy

        serve_policy(recipe, arguments.bind, ready, stop)
    else:
        from robot_rl.runtime.learner import serve_learner

        serve_learner(recipe, arguments.out, arguments.bind, ready, stop)


def _cluster(recipe: Recipe, arguments: Namespace, announce: Announce) -> None:
    if not find_spec("ray"):
        raise InputError("cluster needs Ray; in a checkout, run: pip install -c constraints.txt '.[cluster]'")
    from robot_rl.jobs.cluster import ClusterSize, train_on_cluster

    size = ClusterSize(arguments.actors, arguments.servers, arguments.rewards, arguments.gpus)
    result = train_on_cluster(recipe, arguments.out, arguments.ray, arguments.bind, size)
    episodes = count_of(sum(result.episodes.values()), "episode")
    announce(result, f"Practice: {episodes}\nBundle: {result.bundle}")


_COMMANDS = {
    "cluster": _cluster,
    "demo": _train,
    "train": _train,
    "pretrain": _pretrain,
    "posttrain": _posttrain,
    "finetune": _finetune,
    "record": _record,
    "setup": _setup,
    "doctor": _doctor,
    "eval": _eval,
    "deploy": _deploy,
    "actor": _actor,
    "learner": _server,
    "serve": _server,
}
