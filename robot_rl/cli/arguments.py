"""The command line's grammar. It imports nothing heavy, so that --help and typos answer at once."""

import argparse
import os
import sys
import tomllib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from robot_rl.core.errors import InputError

_OVERRIDES = "Any recipe key is a flag too: --actor.delay 2, --safety.workspace.z '[0.02, 0.3]'."
_ADDRESS = "tcp://HOST:PORT"
_DATASET = "a LeRobot dataset's folder or hub id"
_SHORTHANDS: dict[str, tuple[str, type, str]] = {
    "seed": ("seed", int, "seed of the layouts and of training"),
    "bundle": (
        "bundle",
        str,
        "a bundle, a LeRobot policy's folder or lerobot:HUB_ID, instead of the recipe's",
    ),
    "episodes": ("practice.episodes", int, "practice episodes in all"),
    "delay": ("actor.delay", int, "inference delay in ticks"),
    "inference": ("actor.inference", str, "rollforward, rtc, naive or sync (default: what suits the policy)"),
    "steps": ("finetune.steps", int, "training steps"),
    "max-delay": ("finetune.max_delay", int, "the largest inference delay to train for, in ticks"),
    "world": ("robot.options.world", str, "twin, or nominal for the pretraining world"),
    "teleop": ("teleop.class", str, "browser, spacemouse, lerobot or a class; implies --clock realtime"),
    "clock": ("clock", str, "lockstep or realtime"),
}
_ON_THE_ROBOT = ("seed", "bundle", "delay", "inference", "world", "clock", "teleop")
_DEVICES = {
    "browser": "robot_rl.console.takeover:Browser",
    "spacemouse": "robot_rl.hardware.spacemouse:SpaceMouse",
    "lerobot": "robot_rl.hardware.lerobot_teleop:LeRobotTeleop",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Once(argparse.Action):
    """For a flag that looks as if it could be repeated, where the second would replace the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, given: argparse.Namespace, value: Any, *_: Any
    ) -> None:
        if getattr(given, self.dest) is not None:
            parser.error(f"{self.option_strings[0]} can be given only once here")
        setattr(given, self.dest, value)


def parse(argv: Sequence[str] | None) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own arguments, and the recipe overrides by dotted key."""
    arguments, rest = _parser().parse_known_args([*map(_at_home, sys.argv[1:] if argv is None else argv)])
    if rest and "recipe" not in arguments:
        raise InputError(f"{arguments.command} does not take {rest[0]}")
    overrides = {
        key[1:]: value for key, value in vars(arguments).items() if key[0] == "=" and value is not None
    }
    if device := overrides.get("teleop.class"):
        overrides = {"clock": "realtime"} | overrides | {"teleop.class": _DEVICES.get(device, device)}
    words = iter(rest)
    for word in words:
        if not word.startswith("--"):
            raise InputError(
                f"unexpected argument {word!r}; overrides go after the recipe, as --section.key VALUE"
            )
        key, equals, attached = word[2:].partition("=")
        text = attached if equals else next(words, "--")
        if text.startswith("--"):
            raise InputError(
                f"--{key} needs a value, if it is a recipe key (see robot-rl {arguments.command} --help)"
            )
        overrides[key.replace("-", "_")] = _value(text)
    return arguments, overrides


def _at_home(word: str) -> str:
    """A shell does not expand the ~ in `--out=~/x`."""
    flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    return flag + equals + os.path.expanduser(value)  # noqa: PTH111  Path's would tidy any other word.


def _value(text: str) -> Any:
    """A TOML value, where a string needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _parser() -> _Parser:
    parser = _Parser(prog="robot-rl", description="Online RL that makes a VLA policy reliable on your robot.")
    parser.add_argument("--version", action="version", version=version("robot-rl"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    groups = {"": commands}

    def group(name: str, job: str) -> None:
        sub = commands.add_parser(name, help=job, description=job)
        groups[name] = sub.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, job: str, *shorthands: str, recipe: bool = True) -> argparse.ArgumentParser:
        """A `name` of two words is a command within a group."""
        epilog = _OVERRIDES if shorthands else None
        parent, _, word = name.rpartition(" ")
        sub = groups[parent].add_parser(word, help=job, description=job, epilog=epilog, allow_abbrev=False)
        sub.set_defaults(command=name)
        if recipe:
            sub.add_argument(
                "recipe", metavar="RECIPE", help="a built-in one, such as pick or go2-walk, or a TOML file"
            )
        for flag in shorthands:
            key, kind, meaning = _SHORTHANDS[flag]
            sub.add_argument(f"--{flag}", dest=f"={key}", type=kind, metavar=flag.upper(), help=meaning)
        sub.add_argument("--json", action="store_true", help="print one JSON object on stdout")
        return sub

    def out(sub: argparse.ArgumentParser, meaning: str, default: Path | None = None) -> None:
        sub.add_argument(
            "--out", type=Path, metavar="DIR", required=not default, default=default, help=meaning
        )

    resumes = "the run's folder; a run that is there goes on"
    demo = command(
        "demo", "the whole loop on the Franka twin", "seed", "episodes", "delay", "clock", recipe=False
    )
    out(demo, f"{resumes} (default: runs/demo)", Path("runs/demo"))
    demo.add_argument("--from-scratch", action="store_true", help="pretrain the VLA first")
    demo.set_defaults(recipe="pick")

    out(command("pretrain", "train a starting policy in simulation", "seed"), "the new bundle's folder")
    out(
        command(
            "posttrain", "RL of a policy's own weights, in parallel simulation", "seed", "bundle", "delay"
        ),
        "the new bundle's folder; an interrupted training there goes on",
    )
    train = command("train", "demonstrations, a base policy and online RL, here", "episodes", *_ON_THE_ROBOT)
    train.add_argument(
        "--data", action="append", default=[], metavar="PATH", help=f"demonstrations: a run, or {_DATASET}"
    )
    train.add_argument(
        "--offline", action="store_true", help="learn from all episodes of --data, with no robot"
    )
    train.add_argument(
        "--simulated", action="append", default=[], metavar="PATH", help="with --offline, simulated episodes"
    )
    out(train, resumes)

    tune = command(
        "finetune", "train a VLA for a delay, or fold a run into it", "seed", "bundle", "steps", "max-delay"
    )
    tune.add_argument(
        "--data",
        action="append",
        required=True,
        metavar="PATH",
        help=f"a run's folder, or {_DATASET}; may be repeated",
    )
    out(tune, "the new bundle's folder; an interrupted training there goes on")

    record = command("record", "record demonstrations", "seed", "world", "clock", "teleop")
    record.add_argument("--episodes", type=int, default=20, help="successful ones in all (default: 20)")
    out(record, "the recording's folder; one that is there goes on")
    out(
        command("setup", "name and crop cameras, mark the workspace and the reset pose", "teleop"),
        "for the new recipe; a set-up that is there goes on",
    )
    doctor = command("doctor", "check everything before a run, moving nothing", "bundle", "teleop")
    doctor.add_argument("--learner", metavar=_ADDRESS, help="a running learner to reach")

    actor = command("actor", "drive the robot and stream ticks to a learner", "episodes", *_ON_THE_ROBOT)
    actor.add_argument("--learner", required=True, metavar=_ADDRESS, help="the learner's address")
    for practising in (train, actor):
        practising.add_argument(
            "--unattended",
            dest="=unattended.enabled",
            action="store_const",
            const=True,
            help="go on with nobody there, once the learned done has earned it",
        )
    learner = command("learner", "store and learn from what actors send", "seed", "bundle")
    out(learner, resumes)
    serve = command("serve", "answer actors' requests for action chunks", "bundle")
    cluster = command("cluster", "a learner here, and simulated actors on Ray", "episodes", "seed", "bundle")
    out(cluster, resumes)
    cluster.add_argument("--ray", required=True, metavar="HOST:PORT", help="of the cluster's head")
    cluster.add_argument("--actors", type=int, required=True, help="simulated robots, a core each")
    cluster.add_argument("--servers", type=int, default=0, help="inference workers (default: one an actor)")
    cluster.add_argument("--rewards", type=int, default=0, help="workers for a slow reward (default: none)")
    cluster.add_argument("--gpus", type=float, default=0.0, help="for each of those workers (default: 0)")
    for server in (learner, serve, cluster):
        server.add_argument(
            "--bind", default="tcp://127.0.0.1:0", metavar=_ADDRESS, help="default: a free loopback port"
        )

    evaluate = command("eval", "score frozen weights, unassisted", *_ON_THE_ROBOT)
    evaluate.add_argument("--episodes", type=int, default=100, help="default: 100")
    evaluate.add_argument(
        "--against", action=_Once, metavar="BUNDLE", help="another bundle, to take turns with"
    )
    deploy = command("deploy", "put a finished policy to work, with no learner", *_ON_THE_ROBOT[:-1])
    deploy.add_argument("--episodes", type=int, default=1, help="default: 1")
    deploy.add_argument("--instruction", default="", metavar="TEXT", help="default: the robot's own")
    deploy.add_argument("--out", type=Path, metavar="DIR", help="record the episodes there, for train --data")
    deploy.add_argument(
        "--unattended", action="store_true", help="let a real robot reset and start without asking"
    )
    for client in (actor, evaluate, deploy, doctor):
        client.add_argument("--server", metavar=_ADDRESS, help="a running `serve` (default: start one)")

    keys = command("keys", "make the keys that join several machines", recipe=False)
    keys.add_argument("actors", nargs="*", default=["robot"], metavar="ACTOR", help="names (default: robot)")
    out(keys, "the keys' folder; those that are there are kept")
    status = command("status", "show each actor's health and success", recipe=False)
    status.add_argument("--learner", required=True, metavar=_ADDRESS, help="the learner's address")
    status.add_argument("--link.keys", dest="keys", default="", metavar="DIR", help="any actor's keys")
    rollback = command("rollback", "take a stopped run back to its best weights", recipe=False)
    rollback.add_argument("run", type=Path, metavar="DIR", help="the run's folder")

    report = command("report", "write a run's HTML report", recipe=False)
    report.add_argument("run", type=Path, metavar="DIR", help="the run's folder")
    review = command("review", "judge the episodes that the model was least sure of", recipe=False)
    review.add_argument("run", type=Path, metavar="DIR", help="the folder of a run that is not running")
    view = command("view", "open a run's episodes in Rerun", recipe=False)
    view.add_argument("run", type=Path, metavar="RUN", help="the folder of a run or a recording")
    view.add_argument(
        "--episodes",
        action="extend",
        nargs="+",
        default=[],
        metavar="EPISODE",
        help="such as 3, 10-14, arm2/7 or all (default: the last 10)",
    )
    view.add_argument(
        "--out", type=Path, metavar="DIR", help="write a .rrd file for each, and open no viewer"
    )

    onnx = command("export", "write a walking or other small policy as ONNX", recipe=False)
    onnx.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or shipped:go2-walk")
    onnx.add_argument("--out", type=Path, metavar="FILE", required=True, help="a new .onnx file")

    group("data", "describe, import and export LeRobot datasets")
    info = command("data info", "count the episodes of a run or dataset, and name broken ones", recipe=False)
    info.add_argument("path", metavar="PATH", help=f"a run's folder, or {_DATASET}")
    take = command("data import", "add a dataset to a run as demonstrations", "seed", "bundle", recipe=False)
    take.add_argument("path", metavar="PATH", help=f"a recording's folder, or {_DATASET}")
    take.add_argument("--recipe", required=True, help="the recipe that will train the run")
    out(take, "the run's folder, new or not")
    export = command("data export", "write a run's episodes as a LeRobot v3.0 dataset", recipe=False)
    export.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
    out(export, "the new dataset's folder")

    group("reward", "train, apply and judge progress and done models")
    teach = command("reward train", "train a reward model on recordings", recipe=False)
    out(teach, "the new bundle's folder")
    teach.add_argument("--backbone", help="a SigLIP's hub id or folder, or a bundle for its encoder")
    teach.add_argument(
        "--hold-out", type=float, default=0.2, metavar="SHARE", help="of the episodes (default: 0.2)"
    )
    teach.add_argument("--seed", type=int, default=0, help="of the split and the training")
    labels = teach.add_mutually_exclusive_group()
    labels.add_argument("--reference", metavar="EPISODE", help="one-shot: use this episode alone")
    labels.add_argument("--teacher", metavar="MODEL", help="learn the labels of vlm:ID or lerobot:ID")
    score = command("reward score", "progress and done through each episode", recipe=False)
    judge = command("reward eval", "judge a reward model on episodes it was not trained on", recipe=False)
    judge.add_argument("--video", type=Path, metavar="FILE", help="an MP4 of the best and worst episodes")
    for sub in (score, judge):
        sub.add_argument("model", metavar="MODEL", help="a bundle's folder, vlm:ID or lerobot:ID")
    for sub in (teach, score, judge):
        sub.add_argument(
            "--data", action=_Once, required=True, metavar="PATH", help=f"a run's folder, or {_DATASET}"
        )
        sub.add_argument("--camera", action="append", default=[], metavar="NAME", help="may be repeated")
    return parser
