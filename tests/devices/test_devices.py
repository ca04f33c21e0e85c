import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import gpu
from robot_rl.core.errors import InputError
from robot_rl.doctor.software import check_cuda
from robot_rl.policies.devices import Device, has_gpu
from robot_rl.recipes.loader import load_recipe


def test_the_device_paths_run_on_a_second_device():
    command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).with_name("on_second.py"))]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def nvidia_smi(monkeypatch, tmp_path):
    """Torch finds no GPU. Until this is called with a script, the machine has no nvidia-smi."""

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    has_gpu.cache_clear()
    yield install
    has_gpu.cache_clear()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo NVIDIA A10, 535.54.03", "cannot use the NVIDIA A10"),
        ("echo Driver/library version mismatch; exit 18", "version mismatch"),
    ],
)
def test_auto_says_once_why_a_gpu_goes_unused_and_so_does_doctor(script, cause, nvidia_smi, caplog):
    nvidia_smi(script)
    assert [Device.named("auto").where.type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count(cause) == 1
    status, detail = check_cuda(["auto"])
    assert status == "warning" and cause in detail
    assert check_cuda(["cpu"])[0] == "skipped"
    with pytest.raises(InputError, match=cause):
        check_cuda(["auto", "cuda:99"])


@pytest.mark.parametrize("hidden", [False, True])
def test_auto_is_quiet_with_no_gpu_or_one_that_is_hidden(hidden, nvidia_smi, caplog, monkeypatch):
    if hidden:
        nvidia_smi("echo NVIDIA A10, 535.54.03")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (Device.named("auto").where.type, caplog.text) == ("cpu", "")
    assert check_cuda(["auto"])[0] == "skipped"


def test_the_device_goes_to_classes_that_take_one_unless_their_options_say_otherwise():
    recipe = load_recipe("debug", {"reward.options.device": "cpu"})
    assert recipe.policy.on_device("cuda:1").options == {"device": "cuda:1"}
    assert recipe.reward.on_device("cuda:1").options["device"] == "cpu"
    assert recipe.policy.on_device("auto") == recipe.policy
    assert recipe.teleop.on_device("cuda:1") == recipe.teleop


def test_make_gpu_reports_no_gpu_an_absent_package_and_a_failure(nvidia_smi, monkeypatch, capsys, tmp_path):
    def make(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu", f"--wheels={tmp_path}", *arguments])
        return gpu.main()

    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in ("PYTHONPATH", "HF_HUB_OFFLINE"):  # So that they are put back.
        monkeypatch.setenv(name, "")
    with pytest.raises(SystemExit, match="Nothing was run: this machine has no CUDA GPU"):
        make()
    # The child process knows neither part, and so fails at once.
    monkeypatch.setattr(gpu, "PARTS", {"lacking": ("", {}, ("nowhere",)), "broken": ("", {}, ())})
    assert make("--device=cpu") == 1
    report = capsys.readouterr().out
    assert "not run lacking: this Python lacks nowhere" in report
    assert "failed  broken" in report and "0 ok, 1 failed, 1 not run" in report
