"""The layout labels, on pictures of a small spot on a textured table."""

import numpy as np

from robot_rl.rl.layouts import layout_labels

TABLE = np.random.default_rng(0).integers(80, 120, (1, 64, 64, 3))


def scene(row, column, light=1.0):
    picture = TABLE.copy()
    picture[:, row : row + 3, column : column + 3] = 200, 30, 30
    return (light * picture).astype(np.uint8)


def test_a_few_examples_tell_where_a_small_object_is_whatever_the_light():
    rng = np.random.default_rng(1)
    places = rng.integers(20, 42, (60, 2))
    labels = np.c_[layout_labels([scene(*place, rng.uniform(0.8, 1.2)) for place in places]), np.ones(60)]
    line = np.linalg.lstsq(labels[:20], places[:20], rcond=0.01)[0]
    assert np.abs(labels[20:] @ line - places[20:]).mean() < 2  # Guessing the middle errs by 5.5.


def test_the_noise_of_a_scene_that_never_changes_is_not_magnified():
    rng = np.random.default_rng(2)
    labels = layout_labels([scene(30, 30) + rng.integers(0, 3, TABLE.shape) for _ in range(10)])
    assert labels.std() < 0.25


def test_a_black_picture_has_finite_labels():
    assert not layout_labels([np.zeros((2, 16, 16, 3), np.uint8)] * 3).any()
