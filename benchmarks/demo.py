"""Wall time and peak memory of `robot-rl demo`, with its summary. Arguments go to the demo.

    python benchmarks/demo.py --out runs/seed0 --seed 0

Memory is the resident size summed over all its processes, so shared libraries count several times.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress

import psutil

if __name__ == "__main__":
    started, peak = time.monotonic(), 0
    demo = psutil.Popen(
        [sys.executable, "-m", "robot_rl", "demo", "--json", *sys.argv[1:]], stdout=subprocess.PIPE
    )
    while demo.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(process.memory_info().rss for process in [demo, *demo.children(recursive=True)])
            )
        time.sleep(0.25)
    if demo.returncode:
        sys.exit(demo.returncode)
    minutes = (time.monotonic() - started) / 60
    print(
        json.dumps({"minutes": round(minutes, 1), "peak_gb": round(peak / 1e9, 2)} | json.load(demo.stdout))
    )
