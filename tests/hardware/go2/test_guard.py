import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from robot_rl.hardware.go2.guard import DAMPED, TUCKED, Guard
from robot_rl.hardware.go2.messages import Follow, Lower, MotorLimits, Rest, Rise, Sensed
from robot_rl.robots.go2 import DAMPING, SPEC, STAND, STIFFNESS

PERIOD = 0.01
SPRAWLED = [0.4, 1.2, -2.7] * 4
CALM = Sensed(0.0, SPRAWLED, [0] * 12, [0] * 12, [0] * 3, [1, 0, 0, 0], 35, [0] * 3, stop=False, start=False)
STRIDE = Follow((STAND + 0.2).tolist())


def rolled(angle):
    return {"quaternion": [math.cos(angle / 2), math.sin(angle / 2), 0, 0]}


HAZARDS = {
    "stop_button": {"stop": True},
    "fell": rolled(1.1),
    "overheated": {"temperature": 80},
    "stale_state": {"at": -1.0},
}


class Bench:
    def __init__(self, phase="idle"):
        self.guard, self.now, self.drives = Guard(MotorLimits(0.08, 80, 10)), 0.0, []
        if phase != "idle":
            self.run(0, Rise(1))
            self.run(0.5 if phase == "rising" else 2.1)
        if phase in ("following", "resting", "lowering"):
            self.run(0, STRIDE)
            self.run(0, {"following": STRIDE, "resting": Rest(), "lowering": Lower()}[phase])
        assert self.guard.phase == phase

    def run(self, seconds, order=None, **sensed):
        if order:
            self.guard.obey(order, self.now)
        for _ in range(max(1, round(seconds / PERIOD))):
            self.now += PERIOD
            self.drives.append(self.guard.step(replace(CALM, **{"at": self.now} | sensed), self.now))
            if self.guard.starting:
                self.guard.take(CALM, self.now)
        return self.drives[-1]

    @property
    def report(self):
        return self.guard.report(CALM)


@pytest.mark.parametrize("hazard", HAZARDS)
def test_before_the_robot_is_taken_a_hazard_is_shown_and_nothing_is_sent(hazard):
    bench = Bench()
    bench.run(0.1, STRIDE, **HAZARDS[hazard])
    assert bench.report.fault == hazard
    bench.run(0.1, Lower())
    assert bench.report.fault == ""
    assert bench.guard.finished(bench.now)
    assert all(drive is None for drive in bench.drives)


def test_it_rises_smoothly_from_where_it_lies_by_way_of_the_tuck():
    bench = Bench("ready")
    targets = np.array([drive.target for drive in bench.drives if drive])
    assert targets[0] == pytest.approx(SPRAWLED, abs=1e-3)
    assert abs(targets - TUCKED).max(1).min() < 1e-3
    assert targets[-1] == pytest.approx(STAND)
    assert abs(np.diff(targets, axis=0)).max() / PERIOD < 2
    assert bench.report.risen == 1


def test_commands_get_the_gains_of_training_and_stay_in_range():
    drive = Bench("ready").run(0, Follow([9.0] * 12))
    assert (drive.stiffness, drive.damping) == (STIFFNESS, DAMPING)
    assert drive.target.tolist() == [channel.high for channel in SPEC.action]


@pytest.mark.parametrize("target", [[0.0] * 11, [math.nan] * 12])
def test_a_broken_command_brings_damping(target):
    bench = Bench("following")
    assert bench.run(0, Follow(target)) is DAMPED
    assert bench.report.fault == "invalid_command"


def test_silence_in_an_episode_brings_damping_within_100_ms():
    bench = Bench("following")
    for _ in range(50):
        assert bench.run(0.06, STRIDE).stiffness == STIFFNESS
    assert bench.run(0.09, STRIDE) is DAMPED
    assert bench.report.fault == "actor_silent"


@pytest.mark.parametrize("phase", ["ready", "resting"])
def test_between_episodes_it_stands_through_any_silence(phase):
    bench = Bench(phase)
    drive = bench.run(20)
    assert drive.target == pytest.approx(STAND)
    assert drive.stiffness > STIFFNESS
    bench.run(0.6, Rise(2))
    assert (bench.report.phase, bench.report.risen) == ("ready", 2)


def test_a_paused_episode_rests_and_then_goes_on():
    bench = Bench("following")
    for _ in range(15):
        drive = bench.run(0.02, Rest())
    assert drive.target == pytest.approx(STAND)
    assert bench.run(0, STRIDE).stiffness == STIFFNESS
    assert bench.run(0.09) is DAMPED


@pytest.mark.parametrize("phase", ["rising", "ready", "following", "resting", "lowering"])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_brings_damping_at_once_and_it_lasts(phase, hazard):
    bench = Bench(phase)
    assert bench.run(0, **HAZARDS[hazard]) is DAMPED
    assert bench.run(0, STRIDE) is DAMPED
    assert bench.run(3, Rise(2)) is DAMPED
    assert bench.report.fault == hazard


def test_a_second_controller_brings_damping():
    bench = Bench("ready")
    bench.guard.rival(bench.now)
    assert bench.run(0, Rise(2), start=True) is DAMPED
    assert bench.report.fault == "second_controller"
    assert "another program" in bench.report.obstacle


def damped():
    bench = Bench("following")
    bench.run(0, stop=True)
    return bench


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ({"stop": True}, "let go"),
        (rolled(0.5), "belly"),
        (rolled(math.pi), "belly"),
        ({"temperature": 75}, "cool"),
        ({"at": -1.0}, "cable"),
        ({"gyro": [0, 0, -1.0]}, "moving"),
    ],
)
def test_start_counts_only_if_it_is_pressed_while_the_robot_is_fit(state, advice):
    bench = damped()
    bench.run(0.1, Rise(2))
    assert bench.run(0.1, start=True, **state) is DAMPED
    assert advice in bench.report.obstacle
    assert bench.run(1, start=True) is DAMPED
    assert "START" in bench.report.obstacle
    bench.run(0.1)
    assert bench.run(2.1, start=True).target == pytest.approx(STAND)
    assert (bench.report.fault, bench.report.risen) == ("", 2)


@pytest.mark.parametrize("orders", [[], [Rise(2), Rest()], [Rise(2), Lower()]])
def test_start_does_nothing_unless_a_reset_is_waiting(orders):
    bench = damped()
    for order in orders:
        bench.run(0, order)
    assert bench.run(0.1, start=True) is DAMPED
    assert bench.run(1, Rise(3)) is DAMPED


@pytest.mark.parametrize("phase", ["rising", "ready", "following", "resting"])
def test_closing_lowers_it_slowly_and_leaves_it_damped(phase):
    bench = Bench(phase)
    first = len(bench.drives) - 1
    bench.run(1.4, Lower())
    assert not bench.guard.finished(bench.now)
    assert bench.run(1.5) is DAMPED
    assert bench.guard.finished(bench.now)
    targets = np.array([drive.target for drive in bench.drives[first:] if drive is not DAMPED])
    assert targets[-1] == pytest.approx(TUCKED, abs=1e-3)
    assert abs(np.diff(targets, axis=0)).max() / PERIOD < 2


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0.1]),
            st.sampled_from([None, Rise(2), Rise(3), STRIDE, Rest(), Lower()]),
            st.sampled_from([{}, *HAZARDS.values()]),
        ),
        max_size=12,
    )
)
def test_without_start_nothing_ends_damping(events):
    bench = damped()
    first = len(bench.drives)
    for seconds, order, sensed in events:
        bench.run(seconds, order, **sensed)
    assert all(drive is DAMPED for drive in bench.drives[first - 1 :])
