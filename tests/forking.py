"""Starts `python -m MODULE` as a fork of a process that has imported PyTorch and the other large libraries.

Those imports take 3 to 6 s, and a `train` makes them in three processes. robot-rl's own modules are still
imported anew. The caller gets a small proxy process, which passes on its arguments, environment, folder,
streams and signals, and ends as the fork does. The fork is not the proxy's child and does not get SIGSTOP, so
a test of the process tree must start Python itself.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

_LIBRARIES = "torch._dynamo", "mujoco_warp", "scipy.stats", "matplotlib.figure", "aiohttp.web", "av", "cv2"
"""None of them may start a thread, or read a variable that a test sets."""
_ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
_status = []


@cache
def _server():
    """It ends with this process, which holds its stdin."""
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=_ENVIRONMENT, start_new_session=True)
    proxy = server.stdout.readline().decode().strip()
    assert proxy, "the fork server did not start"
    return server, proxy


def python():
    """The proxy's path, to stand in for `sys.executable`. The first call starts the server."""
    return _server()[1]


def fork_children(proxy=python):
    """From now on the learner and the inference worker that this process starts are forks."""
    from robot_rl.runtime import subprocesses

    class Sys:
        def __getattr__(self, name):
            return proxy() if name == "executable" else getattr(sys, name)

    subprocesses.sys = Sys()


def _proxy(address, flag, *arguments):
    assert flag == "-m"
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.connect(address)
    socket.send_fds(link, [json.dumps([arguments, str(Path.cwd()), dict(os.environ)]).encode()], [0, 1, 2])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda number, _: link.send(bytes([number])))
    if (status := int(link.recv(8))) < 0:
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def _serve():
    """Returns only in a fork: the proxy's path, and the link to the one that asked."""
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))  # The AV1 encoder may have raised it.
    greeting = os.dup(1)
    os.dup2(2, 1)
    atexit.register(_leave)
    gc.disable()
    for name in _LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    folder = TemporaryDirectory(prefix="forks-", dir="/tmp", delete=False)  # A socket's path must be short.
    address, proxy = f"{folder.name}/socket", Path(folder.name, "python")
    proxy.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", __file__, address])} "$@"\n')
    proxy.chmod(0o700)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        with os.fdopen(greeting, "w") as parent:
            print(proxy, file=parent)
        while 0 not in select.select([0, listener], [], [])[0]:
            link, _ = listener.accept()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return str(proxy), link
            link.close()
    folder.cleanup()
    os._exit(0)


def _watch(link, job):
    """Signals go one way and the exit status the other. A proxy that was killed takes the job with it."""
    ended = os.pidfd_open(job)
    try:
        while ended not in select.select([link, ended], [], [])[0]:
            os.kill(job, (link.recv(1) or [signal.SIGKILL])[0])
        link.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
    finally:
        os._exit(0)


def _run(proxy, link):
    request, streams, _, _ = socket.recv_fds(link, 2**20, 3)
    if job := os.fork():
        for stream in streams:
            os.close(stream)
        _watch(link, job)
    link.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, folder, environment = json.loads(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    first = [] if environment.get("PYTHONSAFEPATH") else [folder]
    sys.path[:0] = first + [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
    sys.modules["torch"].seed()  # Each new process has a seed of its own.
    fork_children(lambda: proxy)
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        sys.exit(0)
    except SystemExit as ending:
        _status.append(ending.code)
        raise


def _leave():
    """The last of the exit handlers. Taking PyTorch apart would take longer than many a command does."""
    if _status and isinstance(_status[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_status[0])


if __name__ == "__main__":
    _proxy(*sys.argv[1:]) if sys.argv[1:] else _run(*_serve())
