import os
import subprocess
import sys

TRAINING = """
from pathlib import Path
import torch
from robot_rl.runtime.peers import peers

def gloo_runs():
    return any("gloo" in thread.read_text() for thread in Path("/proc/self/task").glob("*/comm"))

with peers(on_gpu=False):
    torch.optim.Adam([torch.nn.Parameter(torch.ones(1))]).step()
    print(gloo_runs())
print(gloo_runs())
"""


def test_no_thread_of_the_process_group_outlives_a_training():
    launch = {"TORCHELASTIC_RUN_ID": "test", "RANK": "0", "WORLD_SIZE": "1"}
    launch |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    said = subprocess.check_output([sys.executable, "-c", TRAINING], env=os.environ | launch, timeout=120)
    assert said.split() == [b"True", b"False"]
