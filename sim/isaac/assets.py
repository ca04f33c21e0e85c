"""Stand-ins for the assets that Isaac Lab would download, made from our MuJoCo models.

They have the stock assets' paths and names, so a task's config is the same with either.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco

from robot_rl.robots.go2 import LEGS
from robot_rl.sim.franka.model import build_panda
from robot_rl.sim.go2.model import build_go2

_GROUND = "Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda"
_LAYER = '#usda 1.0\n(\ndefaultPrim = "Asset"\nmetersPerUnit = 1\nupAxis = "Z"\n)\ndef Xform "Asset" {}\n'
_PLANE = (
    '{\ndef Plane "Plane" (prepend apiSchemas = ["PhysicsCollisionAPI"]) {\nuniform token axis = "Z"\n}\n}'
)
_TOKEN_MASS = {"mass": "0.001", "diaginertia": "1e-6 1e-6 1e-6"}
"""In USD, a body with no mass is given a default one."""
_CARTPOLE = """
<body name="slider">
  <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
  <body name="cart">
    <joint name="slider_to_cart" type="slide" axis="0 1 0" range="-4 4"/>
    <inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
    <geom type="box" size="0.1 0.1 0.1"/>
    <body name="pole">
      <joint name="cart_to_pole" axis="1 0 0"/>
      <inertial pos="0 0 0.5" mass="0.2" diaginertia="0.017 0.017 0.001"/>
    </body>
  </body>
</body>
"""


def write_assets(folder: Path, converter: Path) -> None:
    """`converter` is the program mujoco_usd_converter, which needs an environment of its own."""
    root = folder / "Isaac/IsaacLab"
    _write_layer(root / _GROUND, _PLANE)
    for path, body in {
        "Unitree/Go2/go2.usd": _go2(),
        "FrankaEmika/franka_panda.usda": _bare(build_panda()),
        "Classic/Cartpole/cartpole.usd": ElementTree.fromstring(_CARTPOLE),
    }.items():
        asset, model = root / "Robots" / path, Element("mujoco", model="converted")
        SubElement(model, "compiler", angle="radian")
        SubElement(model, "worldbody").append(body)
        with tempfile.NamedTemporaryFile(suffix=".xml") as source:
            ElementTree.ElementTree(model).write(source.name)
            flags = "--no-layer-structure", "--no-physics-scene"
            subprocess.run([converter, source.name, asset.parent, *flags], check=True)
        _write_layer(asset, "(prepend references = @./converted.usdc@) {\n}")


def _write_layer(path: Path, prim: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_LAYER.format(prim))


def _bare(spec: mujoco.MjSpec) -> Element:
    """The robot's bodies, joints and simple shapes. Isaac Lab adds motors, and decides what collides."""
    spec.compile()
    (robot,) = ElementTree.fromstring(spec.to_xml()).findall("worldbody/body")
    for body in list(robot.iter("body")):
        for child in list(body):
            if child.tag in ("site", "camera", "frame") or child.get("type") == "mesh":
                body.remove(child)
            for key in ("contype", "conaffinity", "group"):
                child.attrib.pop(key, None)
            if child.tag == "inertial" and child.get("mass") == "0":
                child.attrib.update(_TOKEN_MASS)
    return robot


def _go2() -> Element:
    base = _bare(build_go2())
    base.set("pos", "0 0 0")
    named = {element.get("name"): element for element in (*base.iter("body"), *base.iter("geom"))}
    for leg in LEGS:  # The task's reward for time in the air reads the contacts of bodies named so.
        calf, sphere = named[f"{leg}_calf"], named[leg]
        calf.remove(sphere)
        foot = SubElement(calf, "body", name=f"{leg}_foot", pos=sphere.attrib.pop("pos"))
        SubElement(foot, "inertial", _TOKEN_MASS, pos="0 0 0")
        foot.append(sphere)
    return base


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("converter", type=Path)
    write_assets(**vars(parser.parse_args()))
