"""Numbers in sentences."""


def count_of(number: int, noun: str) -> str:
    """Such as "1 episode" or "2 episodes"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
