"""A client of Isaac GR00T's policy server: MessagePack over ZeroMQ's REQ and REP.

The modality config that a server sends tells its version of the protocol:

    its marker                 its settings   arrays          observations
    __ModalityConfig_class__   JSON text      .npy            flat keys, such as video.front (N1.5)
    __ModalityConfig_class__   a map          .npy            a map for each modality
    __ModalityConfig__         a map          msgpack-numpy   a map for each modality
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any

import msgspec
import numpy as np

from robot_rl.core.channels import grippers
from robot_rl.core.errors import InputError, LinkError, unknown
from robot_rl.core.limits import MAX_CHANNELS
from robot_rl.core.plugins import read_options
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.remote.arrays import ArrayForm, as_msgpack_numpy, as_npy, decode, encode, read_array
from robot_rl.policies.remote.mapping import ActionColumns, StateVector, leaves
from robot_rl.policies.remote.policy import RemoteOptions, RemotePolicy, too_slow
from robot_rl.transport.addresses import require_tcp
from robot_rl.transport.sockets import ask_once

_MOST_HISTORY = 64


class _Modality(msgspec.Struct, frozen=True):
    delta_indices: Annotated[tuple[int, ...], msgspec.Meta(min_length=1, max_length=MAX_CHANNELS)] = (0,)
    """Ticks from the present one."""
    modality_keys: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_CHANNELS)] = ()


@dataclass(frozen=True)
class _Config:
    video: _Modality
    state: _Modality
    action: _Modality
    language: _Modality
    flat: bool
    form: ArrayForm


class Groot(RemotePolicy):
    """The server's modality config gives the keys and the history. The recipe says what each key means."""

    def __init__(self, bundle: Bundle, **options: Any) -> None:
        spec, given = bundle.spec, read_options(RemoteOptions, options, "option of Groot", "policy.options")
        require_tcp(given.address)
        super().__init__(spec, given, "GR00T", "GR00T_API_TOKEN")
        with self._naming_the_server(InputError):
            config = self._config = self._read_config(given.timeout)
        self._failed = False
        cameras = _by_key("cameras", "video.", given.cameras, config.video, _usual_cameras(spec, config))
        state = _by_key("state", "state.", given.state, config.state, _usual_state(spec, config))
        usual = _split(spec, [channel.name for channel in spec.action], config.action)
        self._cameras = {key: self._camera(name) for key, name in cameras.items()}
        self._state = {
            key: StateVector(spec, each, f"policy.options.state.{key}") for key, each in state.items()
        }
        self._actions = ActionColumns(
            spec, _by_key("actions", "action.", given.actions, config.action, usual)
        )
        self._begin(history=-min(*config.video.delta_indices, *config.state.delta_indices))

    def _ask(self, query: Query, timeout: float) -> dict[str, Array]:
        config, failed, self._failed = self._config, self._failed, True
        if failed and self._read_config(timeout) != config:
            raise LinkError("came back with another modality config")
        observation = self._observation(query)
        data = observation if config.flat else {"observation": observation, "options": None}
        reply = self._call({"endpoint": "get_action", "data": data}, config.form, timeout)
        actions = reply[0] if isinstance(reply, list) and reply else reply  # Its info follows.
        arrays = {}
        for key in self._actions.widths:
            if not (isinstance(actions, dict) and key in actions):
                raise LinkError(f"sent a reply without {key!r}")
            batch = read_array(actions[key], key)
            if batch.ndim != 3 or len(batch) != 1:
                raise LinkError(f"sent {key!r} of shape {batch.shape}, not (1, ticks, columns)")
            arrays[key] = batch[0]
        self._failed = False
        return arrays

    def _observation(self, query: Query) -> dict[str, Any]:
        """Every value has a batch axis of 1 and then a time axis."""
        config, seen = self._config, (*query.earlier, query.observation)
        states = np.stack([*(each.state for each in query.earlier), query.future_state])
        video = {
            key: np.stack([self._frame(seen[ago - 1], camera) for ago in config.video.delta_indices])[None]
            for key, camera in self._cameras.items()
        }
        states = states[[ago - 1 for ago in config.state.delta_indices]]
        state = {key: vector(states)[None] for key, vector in self._state.items()}
        text = [[query.observation.instruction]]
        if config.flat:
            return video | state | dict.fromkeys(config.language.modality_keys, np.array(text))
        return {
            "video": video,
            "state": state,
            "language": dict.fromkeys(config.language.modality_keys, text),
        }

    def _read_config(self, timeout: float) -> _Config:
        reply = self._call({"endpoint": "get_modality_config"}, as_npy, timeout)
        try:
            entries = msgspec.convert(reply, dict[str, dict[str, Any]])
            flat, settings = isinstance(entries["action"]["as_json"], str), []
            for name in ("video", "state", "action", "language"):
                found = entries[name]["as_json"] if name in entries else {}
                found = msgspec.json.decode(found) if isinstance(found, str) else found
                settings.append(msgspec.convert(found, _Modality))
        except (msgspec.DecodeError, KeyError, RecursionError) as error:
            raise LinkError(f"sent no modality config that can be read: {error!r}") from error
        video, state, action, language = settings
        if not all(-_MOST_HISTORY <= ago <= 0 for ago in (*video.delta_indices, *state.delta_indices)):
            raise LinkError(f"wants observations from other ticks than this and the last {_MOST_HISTORY}")
        form = as_msgpack_numpy if "__ModalityConfig__" in entries["action"] else as_npy
        return _Config(video, state, action, language, flat, form)

    def _call(self, request: dict[str, Any], form: ArrayForm, timeout: float) -> Any:
        request |= {"api_token": self._token} if self._token else {}
        try:
            frame = ask_once(self._options.address, encode(request, form), timeout, self._options.timeout)
        except TimeoutError as error:
            raise too_slow(timeout) from error
        if frame == b"ERROR":
            raise LinkError("sent ERROR and no cause, as the old servers do that speak only pickle")
        reply = decode(frame)
        if isinstance(reply, dict) and "error" in reply:
            raise LinkError(f"sent an error: {reply['error']}")
        return reply


def _by_key(
    option: str, prefix: str, given: Any, modality: _Modality, usual: Mapping[str, Any]
) -> dict[str, Any]:
    """What each of the server's keys means. A recipe may write a key with or without its `prefix`."""
    if not isinstance(given, dict | None):
        raise InputError(f"policy.options.{option} must be a table, with the server's keys")
    keys, meanings = {key.removeprefix(prefix): key for key in modality.modality_keys}, dict(usual)
    for path, meaning in leaves(given or {}):
        if (name := ".".join(path).removeprefix(prefix)) not in keys:
            raise unknown(f"key of the server in policy.options.{option}", name, keys)
        meanings[keys[name]] = meaning
    if missing := [name for name, key in keys.items() if key not in meanings]:
        raise InputError(f"policy.options.{option} must give the server's {', '.join(missing)}")
    return meanings


def _usual_cameras(spec: RobotSpec, config: _Config) -> dict[str, str]:
    names = {camera.name for camera in spec.cameras}
    return {key: name for key in config.video.modality_keys if (name := key.removeprefix("video.")) in names}


def _usual_state(spec: RobotSpec, config: _Config) -> dict[str, list[str]]:
    alone = len(config.state.modality_keys) == 1
    names = [c.name for c in spec.state] if alone else [c.measured for c in spec.action]
    return _split(spec, names, config.state)


def _split(spec: RobotSpec, names: list[str], modality: _Modality) -> dict[str, list[str]]:
    """One key gets all the `names`, and two share them if they are an arm's and its gripper's."""
    keys, grips = sorted(modality.modality_keys, key=lambda key: "gripper" in key), grippers(spec)
    if len(keys) == 1:
        return {keys[0]: names}
    if ["gripper" in key for key in keys] == [False, True] and grips.sum() == 1:
        return {keys[0]: list(compress(names, ~grips)), keys[1]: list(compress(names, grips))}
    return {}
