import numpy as np
import pytest

from robot_rl.rl.examples import Example, harmless


@pytest.mark.parametrize(
    ("success", "demonstrated", "imitated"),
    [(True, 10, "xx...xxxxxx."), (True, 9, ".....xxxxxx."), (False, 10, ".....xx.....")],
)
def test_the_way_to_a_correction_is_imitated_only_in_a_quick_success(success, demonstrated, imitated):
    human, unused = np.array(list("ppppphhppppp")) == "h", np.zeros(0)
    quick = harmless(human, demonstrated, 10)
    example = Example(unused, unused, "go", unused, unused, unused, human, False, success, harmless=quick)
    assert "".join(np.where(example.imitated(), "x", ".")) == imitated
