"""The order of the checks, and what each needs from those before it."""

from contextlib import closing, nullcontext
from importlib.util import find_spec
from pathlib import Path

from robot_rl.actor.cropping import CroppedRobot
from robot_rl.core.channels import step_limits
from robot_rl.core.clock import RealtimeClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Simulated
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.threads import use_one_thread
from robot_rl.data.bundle import Bundle
from robot_rl.doctor import senses, software, speeds
from robot_rl.doctor.checks import Checklist, Diagnosis, need
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.subprocesses import inference_process

_NO_ROBOT, _NO_POLICY = "the robot did not open", "the recipe has no bundle yet"
_UNSOUND = "it needs a sound observation, and a bundle that fits"


def doctor(recipe: Recipe, learner: str | None = None, server: str | None = None) -> Diagnosis:
    """`learner` and `server` are the addresses of processes that are running already."""
    use_one_thread()  # As in the actor, whose time is measured.
    report, clock = Checklist(), RealtimeClock()
    robot = spec = watched = None
    _software(report, recipe, learner, server)
    try:
        with report.guard("robot"):
            robot = recipe.robot(clock)
            view = CroppedRobot(robot, recipe.cameras.crops, names=recipe.cameras.names)
            spec, first = view.spec, senses.watch(view, clock)
            report.add("robot", "ok", f"{spec.name} at {spec.rate_hz:g} Hz")
            watched = _sensors(report, recipe, spec, first, isinstance(robot, Simulated))
        with report.guard("safety"):
            MotionModel(need(spec, _NO_ROBOT), recipe.safety.workspace)
            if recipe.clock == "lockstep" and not isinstance(robot, Simulated):
                raise InputError('the lockstep clock is for simulated robots; set clock = "realtime"')
            report.add(
                "safety", "ok", f"the workspace and the clock suit the robot; {_steps(need(spec, _NO_ROBOT))}"
            )
        with report.guard("teleop"), closing(recipe.teleop(need(robot, _NO_ROBOT))):
            report.add("teleop", "ok", f"{recipe.teleop.name} opens")
        # The robot stays open, since its driver's threads take their share of the machine in a run too.
        bundle = _policy(report, recipe, server, spec, watched, clock)
    finally:
        if robot is not None:
            with report.guard("robot closing"):
                robot.close()
    with report.guard("learner"):
        address = need(learner, "no learner's address was given")
        report.add("learner", *speeds.check_learner(recipe, address, spec, bundle, clock))
    return Diagnosis(all(check.status != "failed" for check in report.checks), report.checks)


def _steps(spec: RobotSpec) -> str:
    most = {f"{step:.3g} {c.unit}" for c, step in zip(spec.action, step_limits(spec), strict=True)}
    return f"its step limits are {', '.join(sorted(most))} a tick"


def _software(report: Checklist, recipe: Recipe, learner: str | None, server: str | None) -> None:
    actor_only = bool(server) and not find_spec("torch")
    models = [
        plugin
        for plugin, away in ((recipe.policy, server), (recipe.reward, learner or actor_only))
        if not away
    ]
    with report.guard("packages"):
        report.add("packages", *software.check_packages(actor_only))
    with report.guard("classes"):
        report.add("classes", *software.check_classes([recipe.robot, recipe.teleop, *models]))
    with report.guard("cuda"):
        devices = [recipe.finetune.device.replace("auto", recipe.device), recipe.device] if models else []
        devices += [plugin.options["device"] for plugin in models if "device" in plugin.options]
        report.add("cuda", *software.check_cuda(devices))


def _sensors(
    report: Checklist, recipe: Recipe, spec: RobotSpec, watched: senses.SensorLog, simulated: bool
) -> senses.SensorLog | None:
    """Returns `watched` if a policy could be run on it."""
    paced, frames, sound = recipe.clock == "realtime", {}, False
    with report.guard("state"):
        status, detail = senses.check_state(spec, watched)
        report.add("state", status, detail)
        sound = status == "ok"
    with report.guard("observation age"):
        report.add("observation age", *senses.check_age(watched, recipe.safety.max_observation_age, paced))
    with report.guard("observation rate"):
        report.add("observation rate", *senses.check_rate(spec, watched, paced))
    for camera in spec.cameras:
        with report.guard(name := f"camera {camera.name}"):
            status, detail = senses.check_camera(camera, watched, simulated)
            report.add(name, status, detail)
            frame = watched.seen[-1].images.get(camera.name)
            if status == "ok" and frame is not None:
                frames[camera.name] = frame
            sound &= frame is not None and frame.shape == (camera.height, camera.width, 3)
    folder = Path(recipe.cameras.references) if recipe.cameras.references else None
    unset = "cameras.references names no folder"
    for camera in spec.cameras:
        with report.guard(name := f"drift {camera.name}"):
            report.add(name, *senses.check_drift(need(folder, unset), camera.name, frames))
    with report.guard("camera swaps"):
        report.add("camera swaps", *senses.check_swaps(need(folder, unset), frames))
    return watched if sound else None


def _policy(
    report: Checklist,
    recipe: Recipe,
    server: str | None,
    spec: RobotSpec | None,
    watched: senses.SensorLog | None,
    clock: Clock,
) -> Bundle | None:
    """Returns the bundle if it loads."""
    bundle = fitting = None
    with report.guard("bundle"):
        need(recipe.base_policy or None, _NO_POLICY)
        bundle = recipe.load_bundle()
        require_match(bundle.spec, need(spec, f"it loads, but {_NO_ROBOT}"), "the bundle")
        fitting = bundle
        report.add("bundle", "ok", f"{recipe.base_policy} fits the robot")
    unfit = _UNSOUND if recipe.base_policy else _NO_POLICY
    with report.guard("fast path"):
        finding = speeds.check_fast_path(recipe, need(fitting, unfit), need(watched, _UNSOUND), clock)
        report.add("fast path", *finding)
    with report.guard("inference"):
        need(server or fitting, unfit)
        spec, seen = need(spec, _NO_ROBOT), need(watched, _UNSOUND).seen[-1]
        with nullcontext(server) if server else inference_process(recipe) as address:
            finding = speeds.check_inference(recipe, address, spec, seen, clock)
        report.add("inference", *finding)
    return bundle
