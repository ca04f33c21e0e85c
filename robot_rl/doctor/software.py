"""Whether what the recipe needs is installed."""

from importlib import metadata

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


def check_cuda(devices: list[object]) -> Finding:
    asked = sorted({device for device in map(str, devices) if device.startswith("cuda")})
    if not asked:
        return "skipped", "the recipe asks for no CUDA device on this machine"
    import torch

    from robot_rl.policies.devices import Device

    names = [f"{name} is {torch.cuda.get_device_name(Device.named(name).where)}" for name in asked]
    return "ok", ", ".join(names)
