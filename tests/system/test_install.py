"""The package as a user gets it: built, installed elsewhere, and run from another folder."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
SMALL = (
    "--episodes 1 --practice.demonstrations 1 --practice.evaluation-episodes 1 --learner.warm-up-updates 5"
)
NOTES = "RECORD", "direct_url.json", "uv_cache.json", "uv_build.json"
IMPORT_ALL = """
import importlib, pkgutil, robot_rl
for module in pkgutil.walk_packages(robot_rl.__path__, "robot_rl."):
    if module.name != "robot_rl.__main__":
        print(importlib.import_module(module.name).__file__)
"""


def run(*command, cwd):
    alone = os.environ | {"PYTHONPATH": ""}  # It might name the checkout.
    result = subprocess.run([*map(str, command)], cwd=cwd, env=alone, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install(package, venv):
    """Returns the environment's folder of packages."""
    venv.parent.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    run(find_uv_bin(), "pip", "install", "--python", venv, "--no-deps", package, cwd=venv.parent)
    [packages] = venv.glob("lib/*/site-packages")
    assert {path.name.split("-")[0] for path in packages.iterdir()} == {"robot_rl"}
    return packages


def contents(venv):
    """Of all its files, less the environment's own path and the installer's notes of their origin."""
    return {
        path.relative_to(venv): path.read_bytes().replace(bytes(venv), b"")
        for path in venv.rglob("*")
        if path.is_file() and not path.is_symlink() and path.name not in NOTES
    }


def test_the_wheel_and_the_git_url_install_the_same_files_and_the_demo_runs_from_them(tmp_path):
    copy, venv, other, work = (tmp_path / name for name in ("copy", "wheel/venv", "git/venv", "work"))
    ignore = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignore)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for arguments in (("init",), ("add", "."), (*identity, "commit", "-m", "test")):
        run("git", *arguments, cwd=copy)
    install(f"git+{copy.as_uri()}", other)
    shutil.rmtree(copy / ".git")
    run(find_uv_bin(), "build", "--python", sys.executable, cwd=copy)  # By way of the sdist.
    [wheel] = (copy / "dist").glob("*.whl")
    packages = install(wheel, venv)
    shutil.rmtree(copy)
    ours, theirs = contents(venv), contents(other)
    assert not [path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)]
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
