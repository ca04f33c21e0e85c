"""The actor node under `mode:=deploy`, with the demo's bundle. The twin is in its process, in lockstep."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.hardware.ros.node import Node, message
from robot_rl.ros.deployment import RUN
from tests.demo import save_demo_bundle
from tests.ros.isolation import run_cases, sourced
from tests.ros.launching import launch
from tests.ros.test_nodes import operator  # noqa: F401  It is a fixture.


def test_with_rclpy(tmp_path):
    run_cases(__file__, tmp_path, OMP_NUM_THREADS="1", **sourced())


def run(node, instruction=None, name="instruction"):
    value = {"type": 4, "string_value": instruction}
    parameters = [message("rcl_interfaces/msg/Parameter", name=name, value=value)] if instruction else []
    return node.call("/rehearsal/actor/run", RUN, 600, parameters=parameters).result


def case_a_call_takes_an_instruction_and_returns_the_outcome(operator, tmp_path):  # noqa: F811
    given = {
        "recipe": "pick",
        "bundle": save_demo_bundle(tmp_path / "bundle"),
        "out": str(tmp_path / "shift"),
    }
    [actor], _ = launch("actor", mode="deploy", namespace="rehearsal", **given)
    operator.start(actor)
    operator.wait(lambda status: status.phase == "waiting")
    assert run(operator.node).reason == "the robot has not been reset yet; call home first"

    results = []
    for _ in range(4):
        assert operator.ask("home").success
        answer = run(operator.node)
        results.append(json.loads(answer.reason))
        assert answer.successful == results[-1]["done"]
    confirmed = [each["succeeded"] for each in results if each["done"]]
    assert len(confirmed) >= 3 and all(confirmed)

    assert operator.ask("home").success
    assert "knows no word" in run(operator.node, "dance").reason
    assert "did you mean 'instruction'" in run(operator.node, "lift", name="task").reason
    assert operator.ask("pause").success
    with closing(Node("caller")) as caller, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(run, caller, "lift the blue block")
        operator.wait(lambda status: status.held == "Paused")
        assert "busy" in operator.ask("home").message
        assert operator.ask("stop").success
        stopped = json.loads(waiting.result().reason)
    assert (stopped["instruction"], stopped["ending"]) == ("lift the blue block", "operator")
    assert operator.processes["actor"].wait(600) == 0 and "Traceback" not in operator.log("actor")
    with closing(EpisodeStore(RunFolder(tmp_path / "shift").store)) as store:
        assert [each.verdict for each in store.outcomes()] == [*(each["done"] for each in results), None]
