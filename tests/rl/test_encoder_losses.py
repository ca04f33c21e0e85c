import numpy as np

from robot_rl.rl.encoder_losses import mixup_partners


def test_a_tick_is_mixed_with_the_nearest_imitated_tick_of_a_success_that_has_its_grip():
    batch = {
        "progress": np.array([0.50, 0.51, 0.52, 0.53, 0.70, 0.10]),
        "imitated": np.array([1, 0, 1, 1, 1, 1]),
        "succeeded": np.array([1, 1, 0, 1, 1, 1]),
        "sides": np.array([[0], [0], [0], [1], [0], [0]]),
    }
    mixup = mixup_partners(batch, np.random.default_rng(0))
    assert mixup["mixed"].tolist() == [1, 0, 0, 0, 1, 1]
    assert mixup["partner"][mixup["mixed"] > 0].tolist() == [4, 0, 0]
