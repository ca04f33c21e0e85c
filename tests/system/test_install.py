"""The package as a user gets it: built, installed elsewhere, and run from another folder."""

import json
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
SMALL = (
    "--episodes 1 --practice.demonstrations 1 --practice.evaluation-episodes 1 --learner.warm-up-updates 5"
)
IMPORT_ALL = """
import importlib, pkgutil, robot_rl
for module in pkgutil.walk_packages(robot_rl.__path__, "robot_rl."):
    if module.name != "robot_rl.__main__":
        print(importlib.import_module(module.name).__file__)
"""


def run(*command, cwd):
    result = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed(source, tmp_path):
    copy, venv, work = tmp_path / "copy", tmp_path / "venv", tmp_path / "work"
    ignore = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignore)
    if source == "wheel":
        run(find_uv_bin(), "build", "--python", sys.executable, cwd=copy)  # By way of the sdist.
        [package] = (copy / "dist").glob("*.whl")
    else:
        identity = (
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        )
        for arguments in (("init",), ("add", "."), (*identity, "commit", "-m", "test")):
            run("git", *arguments, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    run(find_uv_bin(), "pip", "install", "--python", venv, "--no-deps", package, cwd=tmp_path)
    shutil.rmtree(copy)
    [packages] = venv.glob("lib/*/site-packages")
    assert {path.name.split("-")[0] for path in packages.iterdir()} == {"robot_rl"}
    # Borrows the dependencies. The .pth files beside them, and so the editable checkout, are not read.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    work.mkdir()
    (work / "sim.py").write_text("raise RuntimeError('the user has a sim.py too')")
    files = [Path(line) for line in run(venv / "bin/python", "-c", IMPORT_ALL, cwd=work).splitlines()]
    installed = {path.relative_to(packages).parts[1] for path in files}
    assert {"sim", "policies", "reward_models", "hardware"} <= installed
    summary = json.loads(run(venv / "bin/robot-rl", "demo", *SMALL.split(), "--json", cwd=work))
    assert summary["episodes"] == 1
    assert Path(summary["report"]).samefile(work / "runs/demo/report.html")
