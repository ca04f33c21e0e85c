"""The recipe's `[link]` section."""

import msgspec

from robot_rl.core.bounds import Positive


class LinkConfig(msgspec.Struct, frozen=True):
    """An actor's keys, the folder of its spool, and how many seconds it drives on stale weights."""

    keys: str = ""
    spool: str = ""
    max_staleness: Positive = 2.0
