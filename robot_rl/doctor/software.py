"""Whether what the recipe needs is installed."""

from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

from robot_rl.core.errors import InputError
from robot_rl.core.plugins import load_class
from robot_rl.doctor.checks import Finding
from robot_rl.recipes.schema import Plugin


def check_packages(actor_only: bool) -> Finding:
    """An `actor_only` machine has imported what it needs by now, so only the versions are checked."""
    try:
        requirements = [Requirement(line) for line in metadata.requires("robot-rl") or ()]
    except metadata.PackageNotFoundError:
        return "warning", "robot-rl is not installed, so its requirements are unknown; run: pip install -e ."
    needed = [need for need in requirements if not need.marker or need.marker.evaluate({"extra": ""})]
    unmet, absent = [], []
    for need in needed:
        try:
            version = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            absent.append(need.name)
            continue
        if not need.specifier.contains(version, prereleases=True):
            unmet.append(f"{need.name} is {version}, not {need.specifier}")
    unmet += [f"{name} is missing" for name in absent if not actor_only]
    if unmet:
        return "failed", f"{'; '.join(unmet)}; in a checkout, run: pip install -c constraints.txt ."
    return "ok", f"all {len(needed) - len(absent)} requirements are met"


def check_classes(plugins: list[Plugin]) -> Finding:
    problems = []
    for plugin in plugins:
        try:
            load_class(plugin.name)
        except InputError as error:
            problems.append(str(error))
    if problems:
        return "failed", f"{'; '.join(problems)}; correct the name, or install what it imports"
    return "ok", f"the recipe's {len(plugins)} classes import"


def check_cuda(devices: list[str]) -> Finding:
    """`devices` are those of the networks that run on this machine."""
    asked = sorted(set(map(str, devices)) - {"cpu"})
    if not asked or not find_spec("torch"):
        return "skipped", "the recipe runs nothing on a GPU of this machine"
    import torch

    from robot_rl.policies.devices import Device, unusable_gpu

    if asked == ["auto"] and (cause := unusable_gpu()):
        return "warning", f"auto means the CPU here, because {cause}"
    found = {name: Device.named(name).where for name in asked}
    gpus = [f"{name} is {torch.cuda.get_device_name(at)}" for name, at in found.items() if at.type == "cuda"]
    return (
        ("ok", ", ".join(gpus))
        if gpus
        else ("skipped", "this machine has no CUDA GPU, so auto means the CPU")
    )
