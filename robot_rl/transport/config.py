"""The recipe's `[link]` section."""

import msgspec

from robot_rl.core.bounds import Positive


class LinkConfig(msgspec.Struct, frozen=True):
    keys: str = ""
    spool: str = ""
    max_staleness: Positive = 2.0
