import numpy as np
import pytest

from robot_rl.data.adaptation import Estimate
from robot_rl.robots.go2 import COLUMNS, MAX_COMMAND, SPEC
from robot_rl.sim.go2.findings import findings
from robot_rl.sim.go2.identification import FITTED
from robot_rl.sim.go2.trial import Walked, judge, objection


def walks(seed, episodes, lag, speed=1.0, **flags):
    """A robot that makes all but the share `lag` of each command, which changes every 5 seconds."""
    rng, states = np.random.default_rng(seed), np.zeros((episodes, 1000, len(SPEC.state)))
    commands = (speed * MAX_COMMAND * rng.uniform(-1, 1, (episodes, 4, 3))).repeat(250, 1)
    made = (1 - lag) * commands + rng.normal(0, 0.2, commands.shape)
    states[..., COLUMNS["command"]] = commands
    states[..., COLUMNS["velocity"]] = states[..., COLUMNS["gyro"]] = made
    return [Walked([each], **flags) for each in states]


def test_a_better_policy_is_kept_and_a_worse_one_refused_under_other_commands():
    better, worse = (judge(walks(0, 6, 0.3), walks(1, 3, lag)) for lag in (0.1, 0.6))
    assert better.kept
    assert better.new_error < better.old_error
    assert not worse.kept
    assert "refused: it tracked worse" in worse.sentence


@pytest.mark.parametrize("speed", [1.0, 0.4])
def test_an_equal_policy_is_seldom_kept_even_if_it_is_driven_gently(speed):
    assert sum(judge(walks(seed, 6, 0.4), walks(100 + seed, 3, 0.4, speed)).kept for seed in range(40)) <= 2


def test_a_policy_that_lags_a_third_less_is_seldom_refused():
    assert sum(judge(walks(seed, 6, 0.3), walks(100 + seed, 3, 0.2)).kept for seed in range(40)) >= 36


def test_a_trial_of_standing_or_of_unlike_commands_shows_nothing():
    forward, back = walks(0, 6, 0.5), walks(1, 3, 0.0)
    for side, command in (forward, (1, 0, 0)), (back, (-1, 0, 0)):
        for each in side:
            each.pieces[0][:, COLUMNS["command"]] = command
    for new in walks(1, 3, 0.0, speed=0.0), back:
        assert "long enough under like commands" in judge(forward, new).reason


def test_a_fall_outweighs_tracking_even_if_every_old_episode_was_judged_a_failure():
    old, new = walks(0, 6, 0.5, rejected=True), walks(1, 2, 0.0) + walks(2, 1, 0.0, crashed=True)
    assert judge(old, new).reason == "it fell or was stopped in 1 of 3 episodes, and the old one in 0 of 6"
    assert judge(walks(0, 6, 0.5, crashed=True), new).kept
    assert "judged a failure" in judge(walks(0, 6, 0.5), walks(1, 3, 0.0, rejected=True)).reason


def test_a_trial_is_given_up_only_once_its_outcome_is_settled():
    fall = [Walked([], crashed=True)]
    assert objection([Walked([])] * 6, fall, planned=3)
    assert not objection([Walked([])] * 3 + fall * 3, fall, planned=3)


def test_findings_name_what_is_both_unusual_and_sure():
    usual = {name: Estimate(guess, guess - 0.01, guess + 0.01) for name, (_, guess, _) in FITTED.items()}
    assert findings(usual) == ["nothing unusual"]
    unusual = {
        "payload": Estimate(6.1, 5.8, 6.4),
        "balance_x": Estimate(-0.02, -0.025, -0.015),
        "RR_calf": Estimate(0.5, 0.48, 0.52),
        "FL_hip": Estimate(0.7, 0.3, 1.1),
    }
    assert findings(usual | unusual) == [
        "about 6.1 kg of load (5.8 to 6.4)",
        "the trunk's centre of mass lies 2.0 cm back (1.5 to 2.5)",
        "the right hind knee gives 50% of its torque (48% to 52%)",
    ]
