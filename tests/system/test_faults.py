"""Short, seeded versions of the fault campaign and of the fuzzer."""

import json
import subprocess
import sys
from pathlib import Path


def benchmark(name, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_one_fault_of_each_kind_loses_nothing_that_was_acknowledged(tmp_path):
    audit = benchmark("faults", "--out", tmp_path / "lab", "--faults", 16)
    assert min(audit["acknowledged"], audit["commands"]) > 60
    harms = (
        "acknowledged_and_lost",
        "stored_twice",
        "unsafe_commands",
        "hang_ups_without_closing",
        "tracebacks",
    )
    assert {name: audit[name] for name in harms} == dict.fromkeys(harms, 0)


def test_damaged_messages_and_files_are_taken_or_refused():
    counts = benchmark("fuzz", "--cases", 3000)
    assert all(results.get("refused") for results in counts.values())
    assert counts["learner"]["taken"] > 20
