"""Stand-ins for openpi's and GR00T's servers, on loopback. They share no code with the clients."""

import io
import json
from contextlib import suppress
from threading import Event, Thread

import msgpack
import numpy as np
import zmq
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve


class StandIn:
    """`policy` gets each request's observation. Bytes that it returns are sent as they are."""

    def __init__(self, policy):
        self.policy, self.seen, self.tokens, self.port, self.running = policy, [], [], 0, False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.running:
            self.stop()

    def recipe_keys(self, **options):
        options = {"address": self.address, **options}
        return {"policy.class": self.client} | {f"policy.options.{k}": v for k, v in options.items()}


class OpenPiServer(StandIn):
    client = "robot_rl.policies.remote.openpi:OpenPi"

    def start(self):
        self._connections = []
        self._server = serve(self._handle, "127.0.0.1", self.port, compression=None, max_size=None)
        self.port, self.running = self._server.socket.getsockname()[1], True
        self.address = f"ws://127.0.0.1:{self.port}"
        Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self.running = False
        for connection in self._connections:
            connection.close_socket()
        self._server.shutdown()

    def _handle(self, connection):
        self._connections.append(connection)
        self.tokens.append(connection.request.headers.get("Authorization"))
        with suppress(ConnectionClosed):
            connection.send(msgpack.packb({}))
            for message in connection:
                self.seen.append(seen := msgpack.unpackb(message, object_hook=self._unpack))
                try:
                    reply = self.policy(seen)
                except Exception as error:
                    connection.send(
                        f"Traceback (most recent call last):\n  ...\n{type(error).__name__}: {error}\n"
                    )
                    return
                if not isinstance(reply, bytes):
                    reply = msgpack.packb({"actions": reply, "server_timing": {}}, default=self._pack)
                connection.send(reply)

    @staticmethod
    def _pack(array):
        return {
            b"__ndarray__": True,
            b"data": array.tobytes(),
            b"dtype": array.dtype.str,
            b"shape": array.shape,
        }

    @staticmethod
    def _unpack(packed):
        if b"__ndarray__" in packed:
            return np.ndarray(packed[b"shape"], packed[b"dtype"], packed[b"data"])
        return packed


class GrootServer(StandIn):
    """Whatever the `wire`, `policy` gets a map for each modality, and returns actions by their bare keys."""

    client = "robot_rl.policies.remote.groot:Groot"
    WIRES = "flat", "npy", "msgpack-numpy"

    def __init__(self, policy, video, state, action, wire="msgpack-numpy", history=(0,)):
        super().__init__(policy)
        self.wire, self.history, self.keys = wire, history, {"video": video, "state": state, "action": action}

    def start(self):
        context, self._stop = zmq.Context(), Event()
        socket = context.socket(zmq.REP)
        socket.bind(f"tcp://127.0.0.1:{self.port or '*'}")
        self.address, self.running = socket.last_endpoint.decode(), True
        self.port = int(self.address.rpartition(":")[2])

        def run():
            while not self._stop.is_set():
                if socket.poll(10):
                    try:
                        reply = self._answer(msgpack.unpackb(socket.recv(), object_hook=self._unpack))
                    except Exception as error:
                        reply = {"error": str(error)}
                    socket.send(
                        reply if isinstance(reply, bytes) else msgpack.packb(reply, default=self._pack)
                    )
            context.destroy(0)

        self._thread = Thread(target=run, daemon=True)
        self._thread.start()

    def stop(self):
        self.running = False
        self._stop.set()
        self._thread.join()

    def _answer(self, request):
        self.tokens.append(request.get("api_token"))
        if request["endpoint"] == "get_modality_config":
            keys = {
                name: [f"{name}.{key}" if self.wire == "flat" else key for key in keys]
                for name, keys in self.keys.items()
            }
            keys["language"] = ["annotation.human.task_description"]
            return {name: self._modality(name, each) for name, each in keys.items()}
        data = request["data"]
        if self.wire == "flat":
            seen = {name: {k: data[f"{name}.{k}"] for k in self.keys[name]} for name in ("video", "state")}
            seen["language"] = {key: data[key].tolist() for key in data if key.startswith("annotation.")}
        else:
            seen = data["observation"]
        self.seen.append(seen)
        if isinstance(actions := self.policy(seen), bytes):
            return actions
        return {f"action.{k}": v for k, v in actions.items()} if self.wire == "flat" else [actions, {}]

    def _modality(self, name, keys):
        settings = {"delta_indices": self.history if name == "video" else [0], "modality_keys": keys}
        marker = "__ModalityConfig__" if self.wire == "msgpack-numpy" else "__ModalityConfig_class__"
        return {marker: True, "as_json": json.dumps(settings) if self.wire == "flat" else settings}

    def _pack(self, array):
        if self.wire == "msgpack-numpy":
            return {b"nd": True, b"type": array.dtype.str, b"shape": array.shape, b"data": array.tobytes()}
        np.save(file := io.BytesIO(), array)
        return {"__ndarray_class__": True, "as_npy": file.getvalue()}

    def _unpack(self, packed):
        if self.wire == "msgpack-numpy":
            return (
                np.ndarray(packed[b"shape"], packed[b"type"], packed[b"data"]) if b"nd" in packed else packed
            )
        return np.load(io.BytesIO(packed["as_npy"])) if "__ndarray_class__" in packed else packed


def stand_in(maker, policy, camera):
    """For a robot with one camera. `policy` takes its frame and the state, and gives a chunk."""
    if maker == "openpi":
        return OpenPiServer(lambda seen: policy(seen["observation/image"], seen["observation/state"]))

    def batched(seen):
        chunk = policy(seen["video"][camera][0, 0], seen["state"]["all"][0, 0])
        return chunk if isinstance(chunk, bytes) else {"all": chunk[None]}

    return GrootServer(batched, [camera], ["all"], ["all"])
