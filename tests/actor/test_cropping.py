import pytest

from robot_rl.actor.cropping import CroppedRobot
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.spec import require_match
from tests.fakes import SPEC, Slider


def test_a_crop_fills_the_frame_and_a_bundle_made_without_it_is_refused():
    robot = Slider(LockstepClock())
    whole = robot.observe()
    whole.images["eye"][:9, 7:] = 200
    robot.observe = lambda: whole
    view = CroppedRobot(robot, {"eye": (8, 0, 16, 8)})
    assert (view.observe().images["eye"].shape, view.observe().images["eye"].min()) == ((16, 16, 3), 200)
    with pytest.raises(InputError, match=r"cameras\[0\].crop"):
        require_match(SPEC, view.spec, "the bundle")


@pytest.mark.parametrize(
    ("crops", "cause"),
    [({"eyes": (0, 0, 1, 1)}, "did you mean 'eye'"), ({"eye": (0, 0, 17, 8)}, "within 16 by 16")],
)
def test_a_bad_crop_is_refused(crops, cause):
    with pytest.raises(InputError, match=cause):
        CroppedRobot(Slider(LockstepClock()), crops)
