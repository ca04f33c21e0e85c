"""A bundle's small policy as ONNX, with the layout of its input and output."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch

from robot_rl.core.errors import InputError
from robot_rl.data.files import write_atomically, write_json
from robot_rl.policies.loading import load_mlp, load_whole
from robot_rl.policies.onnx_graphs import onnx_model
from robot_rl.policies.parts import MLP
from robot_rl.recipes.schema import find_bundle
from robot_rl.runtime.runs import require_absent

FORMAT = 1


@dataclass(frozen=True)
class Exported:
    """The paths of the ONNX model and of the JSON file that names its inputs and outputs."""

    onnx: str
    layout: str


def export_onnx(source: str, out: Path) -> Exported:
    bundle, layout_file = find_bundle(source), out.with_suffix(".json")
    if bundle.kind("vla") != MLP:
        raise InputError(f"{source} holds a VLA; only a policy that reads the state alone can be exported")
    if out.suffix != ".onnx":
        raise InputError(f"--out must end in .onnx, as its layout is written beside it; {out} does not")
    require_absent(out, layout_file)
    spec, base = bundle.spec, load_mlp(bundle)
    network, inputs = (
        (load_whole(bundle), spec.state)
        if "residual" in bundle.parts
        else (base, tuple(spec.state[spec.state_index(name)] for name in base.config.inputs))
    )
    layout = {
        "format": FORMAT,
        "robot": spec.name,
        "rate_hz": spec.rate_hz,
        "frame": spec.frame,
        "state": [{"name": c.name, "unit": c.unit} for c in inputs],
        "action": [{"name": c.name, "unit": c.unit, "mode": c.mode} for c in spec.action],
    }
    names = {"input_names": ["state"], "output_names": ["action"]}
    model = onnx_model(network, torch.zeros(2, len(inputs)), **names, dynamic_shapes=({0: "batch"},))
    for node in model.graph.node:
        node.ClearField("metadata_props")  # Stack traces, with this machine's paths.
    model.metadata_props.add(key="layout", value=msgspec.json.encode(layout).decode())
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, model.SerializeToString())
    write_json(layout_file, layout)
    return Exported(str(out.resolve()), str(layout_file.resolve()))
