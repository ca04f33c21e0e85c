"""Finding the field in which two configs differ, so that an error can name it."""

from collections.abc import Container
from typing import Any


def first_difference(
    a: Any, b: Any, ignore: Container[str] = (), path: str = ""
) -> tuple[str, Any, Any] | None:
    """The path and both values of the first difference between two trees of dicts and lists."""
    if isinstance(a, dict) and isinstance(b, dict):
        children = [
            (a.get(key), b.get(key), f"{path}.{key}".lstrip(".")) for key in a | b if key not in ignore
        ]
    elif isinstance(a, list | tuple) and isinstance(b, list | tuple):
        if len(a) != len(b):
            return f"the length of {path}", len(a), len(b)
        children = [(x, y, f"{path}[{i}]") for i, (x, y) in enumerate(zip(a, b, strict=True))]
    else:
        return None if a == b else (path, a, b)
    return next(filter(None, (first_difference(x, y, ignore, where) for x, y, where in children)), None)
