"""From an input at the console to the robot's command, by the real clock, on the `pick` twin.

    python benchmarks/console.py --out RUN [--seconds N]

A client speaks the page's protocol over loopback: an input every 25 ms, and a picture every 60. An
input counts as answered by the first command made from it or a later one. In the second half, two
more clients ask for pictures with every input and never read one.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import aiohttp
import numpy as np

from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore

SMALLEST = 1e-6
"""Each input pushes this much harder than the last, which tells them apart and hardly moves the arm."""
SPEED = 0.0125


async def operate(address: str, seconds: float) -> tuple[list[float], list[int]]:
    """When each input was sent, and the late ticks at the start, half way and at the end."""
    async with aiohttp.ClientSession() as http:
        live, *frozen = [await http.ws_connect(address.replace("/?", "/live?")) for _ in range(3)]
        seen = {"status": {"phase": ""}}

        async def look() -> None:
            while True:
                await live.send_json({"type": "look"})
                seen.update(await live.receive_json())
                await asyncio.sleep(0.06)

        looking, sent, late = asyncio.create_task(look()), [], []
        while seen["status"]["phase"] != "waiting":
            await asyncio.sleep(0.1)
        await live.send_json({"type": "order", "verb": "start"})
        await asyncio.sleep(3)
        for stuck in ([], frozen):
            late.append(seen["status"]["late_ticks"])
            until = time.monotonic() + seconds / 2
            while time.monotonic() < until:
                sent.append(time.monotonic())
                push = [SMALLEST * len(sent)]
                await live.send_json({"type": "hand", "engaged": True, "axes": push, "seen": seen["stamp"]})
                for socket in stuck:
                    await socket.send_json({"type": "look"})
                await asyncio.sleep(0.025)
        late.append(seen["status"]["late_ticks"])
        looking.cancel()
        await live.send_json({"type": "order", "verb": "stop"})
    return sent, late


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    train = [sys.executable, "-m", "robot_rl", "train", "pick", "--out", str(given.out)]
    shown = "--episodes", "0", "--practice.evaluation_episodes", "1"
    subprocess.run([*train, *shown], check=True, capture_output=True)  # So that the learner is at work.
    by_hand = "--teleop", "browser", "--actor.max_ticks", "100000"
    with subprocess.Popen(
        [*train, *by_hand], stdout=sys.stderr, stderr=subprocess.PIPE, text=True
    ) as process:
        address = next(found[1] for line in process.stderr if (found := re.match(r"Console: (\S+)", line)))
        sent, late = asyncio.run(operate(address, given.seconds))
        process.communicate()
    with closing(EpisodeStore(RunFolder(given.out).store)) as store:
        driven = [tick for tick in store.ticks() if tick.control == "human" and not tick.demonstration]
    inputs = [round(tick.human[0] / SPEED / SMALLEST) for tick in driven]
    answers = np.searchsorted(inputs, np.arange(1, inputs[-1] + 1))
    delays = 1000 * (np.array([tick.executed_at for tick in driven])[answers] - sent[: inputs[-1]])
    for half, name in enumerate(("alone", "beside frozen clients")):
        ms = np.percentile(np.array_split(delays, 2)[half], [50, 99, 100]).round(1).tolist()
        print(
            json.dumps({"half": name, "median_p99_worst_ms": ms, "late_ticks": late[half + 1] - late[half]})
        )
