from itertools import repeat

import numpy as np
import pytest

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import ResidualLimits
from tests.fakes import Chunks, Operator, Recorder, Slider, floats, pushing_controller, slider_bundle


def run(hand=None, chunks=None, learner=None, bias=0.0, robot=None, demonstration=False, **faults):
    robot = robot or Slider(LockstepClock(), **faults)
    chunks, learner = chunks or Chunks(3), learner or Recorder()
    controller = pushing_controller(slider_bundle(), [bias])
    config = ActorConfig(delay=chunks.delay, max_ticks=24, exploration=0.0)
    base = BasePolicyClient(config, MotionModel(robot.spec), chunks, chunks.delay)
    actor = Actor(config, SafetyConfig(), robot, robot.clock, PolicyStack(base, controller))
    actor.run(Episode(0, 0, demonstration, Operator(hand or {}), learner))
    assert [tick.executed for tick in learner.ticks if tick.executed] == robot.commands
    return learner.ticks


def test_an_empty_queue_holds_the_robot_still_whatever_the_residual_wants():
    ticks = run(bias=0.4)
    assert [(tick.control, tick.executed) for tick in ticks[:3]] == [("hold", [0, 0])] * 3
    assert ticks[3].residual[0] > 0.15
    assert ticks[3].executed == pytest.approx(np.add(ticks[3].base, ticks[3].residual))


def test_the_policy_is_asked_from_the_state_in_which_its_chunk_starts():
    chunks = Chunks(3)
    ticks = run(chunks=chunks)
    starts = [tick for tick in chunks.futures if tick < len(ticks)]
    assert len(starts) > 4
    for start in starts:
        assert chunks.futures[start] == pytest.approx(ticks[start].state, abs=1e-5)


def test_a_200_ms_nudge_is_recorded_whole_and_exactly_its_ticks_are_flagged():
    learner = Recorder()
    ticks = run({8: floats(-0.25, 0.5), 9: floats(-0.25, 0.5)}, learner=learner)
    flagged = [tick for tick in ticks if tick.control == "human"]
    assert [(tick.index, tick.executed) for tick in flagged] == [(8, [-0.25, 0.5]), (9, [-0.25, 0.5])]
    assert all(tick.base == pytest.approx([0.1, 0.3]) for tick in flagged), "the VLA runs in shadow"
    assert learner.outcome.human_ticks == 2


def test_no_chunk_from_before_the_end_of_a_takeover_is_executed():
    ticks = run({8: floats(-0.25, 0.5), 9: floats(-0.25, 0.5)})
    driven = [tick for tick in ticks[10:] if tick.control == "policy"]
    assert driven[0].index == 13
    assert all(tick.index - tick.chunk_age >= 10 for tick in driven)


def test_the_clipped_action_is_recorded_as_executed():
    tick = run({5: floats(2.0, 0.25)})[5]
    assert (tick.human[0], tick.executed[0], tick.violations) == (2.0, 0.5, ["speed"])


@pytest.mark.parametrize("fault", ["stale", "blind"])
def test_a_fault_holds_the_robot_against_the_operator_too_and_voids_the_queue(fault):
    ticks = run({8: floats(0.3, 0.3)}, **{fault: {8, 9}})
    assert [tick.control for tick in ticks[7:14]] == ["policy", *["hold"] * 5, "policy"]
    assert all(tick.executed == pytest.approx([0, 0.3]) for tick in ticks[8:13])


def test_steps_stay_bounded_at_chunk_joins_with_a_slow_start_and_a_starved_queue():
    class Erratic(Chunks):
        def arrivals(self, tick):
            for chunk, _ in super().arrivals(tick):
                self.delay = 1 + 5 * (chunk % 2)
                yield chunk, np.tile(floats(3 * (-1) ** chunk, chunk % 2), (3, 1))

    ticks = run(chunks=Erratic(9))
    controls, sent = [tick.control for tick in ticks[9:-1]], np.array([tick.executed for tick in ticks])
    assert {"hold", "policy"} == set(controls)
    assert np.abs(sent[:, 0]).max() == 0.5
    assert np.abs(np.diff(sent[:, 1])).max() == pytest.approx(0.4)


def test_a_policy_that_returns_nan_never_moves_the_robot():
    ticks = run(chunks=Chunks(1, (np.nan, 0.3)))
    assert {tuple(tick.executed) for tick in ticks} == {(0, 0)}
    assert ["invalid_action"] in [tick.violations for tick in ticks]


def test_done_terminates_and_the_time_limit_truncates():
    done, timed_out = run(learner=Recorder(done_after=7))[-1], run()[-1]
    assert (done.index, done.terminated, done.truncated, done.control) == (7, True, False, "hold")
    assert (timed_out.index, timed_out.terminated, timed_out.truncated) == (24, False, True)


def test_the_policy_never_drives_in_a_demonstration():
    ticks = run({5: floats(0.2, 0.2)}, demonstration=True, learner=Recorder(done_after=7))
    assert [tick.index for tick in ticks if tick.control != "hold"] == [5]
    assert len(ticks) == 25


def test_an_interrupt_ends_on_a_hold():
    class Interrupted(Recorder):
        def done(self, episode):
            if len(self.ticks) == 6:
                raise KeyboardInterrupt

    robot = Slider(LockstepClock())
    with pytest.raises(KeyboardInterrupt):
        run(learner=Interrupted(), robot=robot)
    assert np.allclose(robot.commands[-2:], [[0.1, 0.3], [0, 0.3]])


def test_the_rate_is_fixed_and_a_late_tick_is_not_followed_by_a_burst():
    class Sluggish(Slider):
        def command(self, action):
            super().command(action)
            self.clock.sleep_until(self.clock.now() + (0.35 if len(self.commands) == 5 else 0.03))

    gaps = np.diff([tick.executed_at for tick in run(robot=Sluggish(LockstepClock()))])
    assert gaps == pytest.approx([0.1] * 4 + [0.35] + [0.1] * 19)


@pytest.mark.parametrize(
    ("explore", "given", "need"), [(True, None, 0.8), (False, None, 0), (True, [0, 0], 0)]
)
def test_the_need_reaches_the_residual_in_practice_and_the_noise_in_half(monkeypatch, explore, given, need):
    robot, controller = Slider(LockstepClock()), pushing_controller(slider_bundle(), [0.0])
    noises, residuals, kind = [], [], type(controller)
    monkeypatch.setattr(kind, "noise", lambda *inputs: noises.append(inputs[-1]) or repeat(0))
    monkeypatch.setattr(kind, "residual", lambda *inputs: residuals.append(inputs[-1]) or np.zeros(2))
    config = ActorConfig(max_ticks=1)
    base = BasePolicyClient(config, MotionModel(robot.spec), Chunks(0), 0)
    stack = PolicyStack(base, controller, ResidualLimits(noise=given))
    actor = Actor(config, SafetyConfig(), robot, robot.clock, stack)
    for number in range(4):
        actor.run(Episode(number, 0, explore=explore, need_to_explore=0.8))
    assert (noises, residuals) == ([0, need, need, 0] * explore, [need] * 4)
