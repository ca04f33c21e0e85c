"""Whether the fast path, inference and the learner answer in time."""

import math
from collections.abc import Callable
from contextlib import closing
from statistics import median

import numpy as np

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import LinkError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.types import Array, Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import encode_frames
from robot_rl.doctor.checks import Finding
from robot_rl.doctor.senses import SensorLog
from robot_rl.inference.client import InferenceClient
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.schema import Recipe
from robot_rl.transport.messages import PROTOCOL, Describe, Description, Message, Ping, Pong
from robot_rl.transport.sockets import Client

_PATIENCE = 5.0
"""Seconds for a server that is said to be running already."""


def check_fast_path(recipe: Recipe, bundle: Bundle, watched: SensorLog, clock: Clock) -> Finding:
    controller, seen = load_controller(bundle, recipe.residual), watched.seen[-1]
    base = MotionModel(bundle.spec).hold(seen.state)

    def tick() -> None:
        controller.residual(controller.features(seen), seen.state, base)
        encode_frames(seen.images)  # Large frames take this time on another thread, perhaps of the same core.

    work, period = _timed(tick, clock, 9)[0], 1 / bundle.spec.rate_hz
    detail = (
        f"observing takes {1000 * watched.call:.1f} ms, and encoder, residual and JPEG {1000 * work:.1f} ms, "
        f"of a {1000 * period:.0f} ms tick"
    )
    share = (watched.call + work) / period
    if recipe.clock == "lockstep" or share <= 0.7:
        return "ok", detail
    return (
        "failed" if share > 1 else "warning",
        f"{detail}; free a core, or use smaller frames or a lower rate",
    )


def check_inference(recipe: Recipe, server: str, spec: RobotSpec, seen: Observation, clock: Clock) -> Finding:
    config, keys = recipe.actor, recipe.link.keys
    with closing(Client(server, "inference worker", min(_PATIENCE, config.patience), keys)) as probe:
        _ask(probe, Describe(PROTOCOL), Description, "serve")
    # On a lockstep clock the client waits for each chunk.
    with closing(InferenceClient(server, LockstepClock(), 0, config.patience, keys=keys)) as client:
        require_match(client.spec, spec, "the served policy")
        mode, timing = BasePolicyClient(config, MotionModel(spec), client, 1).mode, client.timing

        def infer() -> Array:
            client.request(0, 0, Query(seen, seen.state, earlier=(seen,) * timing.history))
            chunk = next(client.arrivals(0))[1]
            if chunk is None:
                raise LinkError(f"the inference worker at {server} went away during the check")
            return chunk

        seconds, chunk = _timed(infer, clock, 3)
    if not np.isfinite(chunk).all():
        return "failed", "the policy's actions are not finite; check its weights and normalisation"
    measured = 0 if recipe.clock == "lockstep" else max(1, math.ceil(seconds * spec.rate_hz))
    ticks = max(measured, config.delay + config.delay_jitter)
    delay = ticks * config.quantisation
    detail = (
        f"{1000 * seconds:.0f} ms, which the actor takes as {ticks} ticks; "
        f"trained for a delay of {timing.trained_delay}, with chunks of {len(chunk)}"
    )
    if mode == "sync":
        waits = "the robot waits for each chunk; `robot-rl finetune` trains a bundle's policy to keep moving"
        return ("ok", detail) if config.inference == "sync" else ("warning", f"{detail}, so {waits}")
    # Rolled forward, a chunk starts when it arrives. Otherwise its start has expired by then.
    if delay * (1 if mode == "rollforward" else 2) > len(chunk):
        return "failed", f"{detail}; chunks would run out, so serve it on a faster device or lengthen them"
    if mode == "rollforward" and delay > timing.trained_delay:
        return "warning", f"{detail}; `robot-rl finetune --max-delay {delay}` trains a bundle's policy for it"
    return "ok", detail


def check_learner(
    recipe: Recipe, address: str, spec: RobotSpec | None, bundle: Bundle | None, clock: Clock
) -> Finding:
    with closing(
        Client(address, "learner", min(_PATIENCE, recipe.actor.patience), recipe.link.keys)
    ) as client:
        seconds, pong = _timed(lambda: _ask(client, Ping(PROTOCOL), Pong, "learner"), clock, 3)
    detail = f"a round trip takes {1000 * seconds:.1f} ms"
    if spec:
        require_match(pong.spec, spec, "the learner")
    if bundle and (version := bundle.parts["encoder"].version) != pong.encoder_version:
        return "failed", f"its encoder is {pong.encoder_version} and this one {version}; give both one bundle"
    if recipe.clock == "realtime" and (ticks := seconds * pong.spec.rate_hz) > 2:
        return "warning", f"{detail}, so done would end an episode {ticks:.0f} ticks late; use a faster link"
    return "ok", detail


def _ask[Reply](client: Client, message: Message, expected: type[Reply], command: str) -> Reply:
    client.send(message)
    reply = client.poll(expected, client.patience)
    if reply is None:
        raise LinkError(f"{client.silence()}; start `robot-rl {command}`, and check the address and keys")
    return reply


def _timed[Result](call: Callable[[], Result], clock: Clock, repeats: int) -> tuple[float, Result]:
    """The median seconds, without a first call that may connect or compile."""
    result, seconds = call(), []
    for _ in range(repeats):
        began = clock.now()
        result = call()
        seconds.append(clock.now() - began)
    return median(seconds), result
