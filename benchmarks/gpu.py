"""Checks and times everything that can run on a GPU. `make gpu` runs this; see docs/gpu.md.

It installs nothing. Each part has a process of its own, so that a fault of the GPU spoils no other.
"""

import argparse
import json
import os
import pkgutil
import subprocess
import sys
import time
import tomllib
import zipfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_ROOT = Path(__file__).resolve().parent.parent
_OURS = "numpy", "msgspec", "PIL", "safetensors", "huggingface_hub", "httpx", "filelock"
_LEROBOT = (
    "lerobot",
    "av",
    "cv2",
    "einops",
    "pyarrow",
    "rich",
    "scipy",
    "tensorboard",
    "torchvision",
    "transformers",
)
_WARP = "warp", "mujoco_warp", "mujoco", "scipy"
PARTS: dict[str, tuple[str, dict[str, Any], tuple[str, ...]]] = {
    "learner": ("gpu_parts:learner", {}, ()),
    "encoder": ("gpu_parts:encoder", {}, ()),
    "encoder-224": ("gpu_parts:encoder", {"pixels": 224}, ()),
    "reward-model": ("gpu_parts:reward_model", {}, ()),
    "compact-vla": ("gpu_parts:compact_vla", {}, ()),
    "compact-vla-flow": ("gpu_parts:compact_vla", {"flow": True}, ()),
    "ppo": ("gpu_posttraining:ppo", {}, ()),
    "ppo-flow": ("gpu_posttraining:ppo", {"flow": True}, ()),
    "siglip": ("gpu_libraries:siglip", {}, ("transformers",)),
    "lerobot": ("gpu_libraries:lerobot", {}, _LEROBOT),
    "warp-franka": ("gpu_libraries:warp_franka", {}, (*_WARP, "pytest", "tensorboard")),
    "warp-go2": ("gpu_libraries:warp_go2", {}, _WARP),
    "warp-posttrain": ("gpu_posttraining:warp_posttrain", {}, (*_WARP, "rich", "tensorboard")),
}
"""Each one's function, its options, and the packages that it needs beyond `_OURS`."""
_SECONDS = 570
"""For all the parts together."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--device", default="cuda", help="cpu rehearses it without a GPU")
    parser.add_argument("--small", action="store_true", help="one small camera, and no time for the timings")
    parser.add_argument("--wheels", type=Path, default=_ROOT / ".wheels")
    parser.add_argument("--result", type=Path, help=argparse.SUPPRESS)
    args, deadline = parser.parse_args(), time.monotonic() + _SECONDS
    for name in set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {name!r}")
    if args.result:
        args.result.write_text(json.dumps(measure(args.parts[0], args.device, args.small)))
        return 0
    if sys.version_info < (3, 12) or not find_spec("torch"):
        sys.exit(f"Nothing was run: {sys.executable} must be Python 3.12 or newer, and have torch.")
    with TemporaryDirectory() as scratch:
        sys.path.append(site := str(Path(scratch, "site")))
        Path(site).mkdir()
        unpack(args.wheels, site)
        if absent := _absent(_OURS):
            sys.exit(f"Nothing was run: this Python lacks {absent}. Bring the wheels of `make gpu-wheels`.")
        print(describe(args.device), flush=True)
        path = os.pathsep.join([str(_ROOT), site, *filter(None, [os.environ.get("PYTHONPATH")])])
        os.environ.update(PYTHONPATH=path, HF_HUB_OFFLINE="1")
        results = [run(name, args, Path(scratch), deadline) for name in args.parts or PARTS]
    print(", ".join(f"{results.count(status)} {status}" for status in ("ok", "failed", "not run")))
    return int("failed" in results or "ok" not in results)


def unpack(wheels: Path, site: str) -> None:
    """Those that are not installed. What the machine has was chosen to suit its torch."""
    ours = f"cp{sys.version_info.major}{sys.version_info.minor}"
    if not any(metadata.distributions(name="robot-rl")):  # The command line looks up its version.
        version = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["version"]
        (info := Path(site, f"robot_rl-{version}.dist-info")).mkdir()
        (info / "METADATA").write_text(f"Name: robot-rl\nVersion: {version}\n")
    for wheel in sorted(wheels.glob("*.whl")):
        name, *_, abi, _ = wheel.stem.split("-")
        if any(metadata.distributions(name=name)):
            continue
        if abi not in ("none", "abi3", ours):
            print(f"{wheel.name} is not for this Python, {ours}; see GPU_PYTHON in docs/gpu.md")
            continue
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)


def describe(name: str) -> str:
    import torch

    from robot_rl.core.errors import InputError
    from robot_rl.policies.devices import Device, unusable_gpu

    if name != "cpu" and not torch.cuda.is_available():
        cause = unusable_gpu() or "this machine has no CUDA GPU"
        sys.exit(f'Nothing was run: {cause}. To rehearse: make gpu ARGS="--device cpu --small"')
    try:
        device = Device.named(name)
    except InputError as error:
        sys.exit(f"Nothing was run: {error}")
    title = "A rehearsal on the CPU" if name == "cpu" else torch.cuda.get_device_name(device.where)
    return f"{title}, with torch {torch.__version__} and Python {sys.version.split()[0]}"


def run(name: str, args: argparse.Namespace, scratch: Path, deadline: float) -> str:
    began, result, log = time.monotonic(), scratch / f"{name}.json", scratch / f"{name}.log"
    if absent := _absent(PARTS[name][2]):
        print(f"not run {name}: this Python lacks {absent}", flush=True)
        return "not run"
    command = [sys.executable, "-m", "benchmarks.gpu", name, f"--device={args.device}", f"--result={result}"]
    command += ["--small"] * args.small
    try:
        with log.open("w") as output:
            subprocess.run(command, stdout=output, stderr=output, timeout=deadline - began, check=True)
    except subprocess.CalledProcessError:
        status, lines = "failed", log.read_text(errors="replace").splitlines()[-25:]
    except subprocess.TimeoutExpired:
        status, lines = "failed", [f"the time ran out; run it alone with: make gpu ARGS={name}"]
    else:
        figures = json.loads(result.read_text()).items()
        status, lines = "ok", [f"{key}: {float(f'{value:.3g}'):,.12g}" for key, value in figures]
    print(f"{status:7} {name}, in {time.monotonic() - began:.0f} s", *lines, sep="\n          ", flush=True)
    return status


def measure(name: str, where: str, small: bool) -> dict[str, float]:
    import torch

    from benchmarks.gpu_parts import FULL, SMALL
    from robot_rl.policies.devices import Device

    torch.set_num_threads(1)  # As in the learner.
    (function, options, _), device = PARTS[name], Device.named(where).where
    if device.type == "cuda":
        torch.cuda.set_device(device)
    figures = pkgutil.resolve_name(f"benchmarks.{function}")(device, SMALL if small else FULL, **options)
    if device.type == "cuda":
        figures["MB that torch took on the GPU"] = torch.cuda.max_memory_allocated(device) / 1e6
    return figures


def _absent(packages: tuple[str, ...]) -> str:
    return ", ".join(name for name in packages if not find_spec(name))


if __name__ == "__main__":
    sys.exit(main())
