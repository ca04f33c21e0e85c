"""The recipe's `[log]` section."""

import msgspec


class LogConfig(msgspec.Struct, frozen=True):
    """Where a run's curves go besides TensorBoard."""

    wandb: str = ""
