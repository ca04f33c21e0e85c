"""Which frames and cameras of an episode a caller asks for."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from robot_rl.core.errors import InputError, unknown


def select_indices(episode: str, length: int, indices: Sequence[int] | None) -> Sequence[int]:
    if indices is None:
        return range(length)
    chosen = [int(index) for index in indices]
    if any(a > b for a, b in pairwise([0, *chosen, length - 1])):
        raise InputError(f"{episode}: frame indices must ascend within 0..{length - 1}")
    return chosen


def select_cameras(available: Collection[str], cameras: Sequence[str] | None) -> list[str]:
    for name in cameras or ():
        if name not in available:
            raise unknown("camera", name, available)
    return list(available if cameras is None else cameras)
