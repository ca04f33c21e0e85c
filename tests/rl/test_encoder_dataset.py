import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.spec import ActionChannel, StateChannel
from robot_rl.policies.units import Units
from robot_rl.rl.encoder_dataset import EncoderDataset, EncoderEpisode
from robot_rl.rl.hindsight import harmless
from tests.fakes import SPEC


@pytest.mark.parametrize(
    ("success", "demonstrated", "imitated"),
    [(True, 10, "xx...xxxxxx."), (True, 9, ".....xxxxxx."), (False, 10, ".....xx.....")],
)
def test_the_way_to_a_correction_is_imitated_only_in_a_quick_success(success, demonstrated, imitated):
    human, unused = np.array(list("ppppphhppppp")) == "h", np.zeros(0)
    quick = harmless(human, demonstrated, 10)
    example = EncoderEpisode(
        unused, unused, "go", unused, unused, unused, human, False, success, harmless=quick
    )
    assert "".join(np.where(example.imitated(), "x", ".")) == imitated


def test_a_demonstration_that_was_stuck_counts_for_less_than_a_fluent_one():
    def shown(ticks, place):
        state, action = np.full((ticks, 3), place, np.float32), np.zeros((ticks, 2), np.float32)
        state[::2, 2] += 1  # It goes to and fro, which is no stall.
        pictures, human = np.zeros((ticks, 1, 8, 8, 3)), np.ones(ticks, bool)
        return EncoderEpisode(pictures, np.arange(ticks), "go", state, action, action, human, True, True)

    dataset = EncoderDataset([shown(20, 0), shown(24, 0), shown(200, 5)], Units(SPEC), 10)
    drawn = dataset.batch(dataset.draw(1, 1000, np.random.default_rng(0))[0])
    assert 0.1 < drawn["state"][:, 0].mean() < 1 / 3


def test_hindsight_leads_to_the_grasp_of_a_gripper_that_closes_smoothly():
    ranges = {"pan": ("deg", 0, 100), "gripper": ("%", 0, 100)}
    spec = replace(
        SPEC,
        state=tuple(StateChannel(name, *rest) for name, rest in ranges.items()),
        action=tuple(ActionChannel(name, *rest, "absolute", name) for name, rest in ranges.items()),
    )
    ticks = np.arange(60)
    state = np.c_[ticks, np.interp(ticks, [10, 29], [40, 0])].astype(np.float32)
    (units := Units(spec)).measure(state, state)
    shown = EncoderEpisode(
        np.zeros((60, 1, 8, 8, 3)), ticks, "go", state, state, state, ticks >= 0, True, True
    )
    offsets = EncoderDataset([shown], units, 10).batch(np.array([5, 40]))["offsets"] * units.state_radius[0]
    assert not units.switch.any()
    assert offsets[:, [0, 2]].round().tolist() == [[18, 54], [19, 19]]


def driven(places, moves):
    state = np.c_[places, np.zeros((len(places), 2))].astype(np.float32)
    action = np.c_[moves, np.zeros(len(places))].astype(np.float32)
    ticks = np.arange(len(places))
    return EncoderEpisode(
        np.zeros((len(ticks), 1, 8, 8, 3)), ticks, "go", state, action, action, ticks >= 0, True, True
    )


def test_ticks_that_get_the_robot_nowhere_are_seldom_drawn_and_the_stop_at_the_end_still_is():
    (units := Units(SPEC)).step[:] = 0.01
    places = np.r_[np.arange(20), np.full(40, 20), np.arange(21, 36), np.full(5, 36)] * 0.01
    dataset = EncoderDataset([driven(places, np.full(80, 0.01))], units, 10)
    drawn = np.bincount(dataset.draw(1, 20_000, np.random.default_rng(0))[0], minlength=80)
    assert 0 < drawn[20:56].mean() < drawn[:20].mean() / 10
    assert drawn[-3:-1].min() > drawn[:20].mean() / 2


def test_the_future_actions_are_means_over_the_next_second_and_end_in_a_hold():
    (units := Units(SPEC)).step[:], units.centre[:] = 1, 0
    future = EncoderDataset([driven(np.arange(20), np.arange(20))], units, 10).batch(np.array([0, 15]))[
        "future"
    ]
    assert future[:, ::2].tolist() == [[1.5, 4, 7.5], [16.5, 6, 0]]


def test_an_operators_tick_is_drawn_more_often_unless_its_episode_failed():
    (units := Units(SPEC)).step[:] = 0.01
    helped = vars(driven(np.arange(20) * 0.01, np.full(20, 0.01))) | {"demonstration": False}
    kinds = {"demonstration": True}, {"human": np.zeros(20, bool)}, {"success": False}
    dataset = EncoderDataset([EncoderEpisode(**helped | kind) for kind in kinds], units, 10)
    drawn = dataset.draw(1, 10_000, np.random.default_rng(0))[0]
    shown, own, failed = np.bincount(drawn // 20, weights=dataset.batch(drawn)["imitated"])
    assert shown / own == pytest.approx(3, rel=0.1)
    assert failed < shown / 2
