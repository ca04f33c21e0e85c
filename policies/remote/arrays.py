"""MessagePack with arrays in it, as the servers write it. Only plain numbers are read, never a pickle."""

import io
import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from robot_rl.core.errors import LinkError
from robot_rl.core.types import Array

MAX_REPLY_BYTES = 8 * 2**20
_NUMBERS = re.compile(r"[<>|=]?[fiu][1248]")

type ArrayForm = Callable[[Array], dict[Any, Any]]


def as_openpi(array: Array) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def as_msgpack_numpy(array: Array) -> dict[bytes, Any]:
    dtype = array.dtype.str
    return {b"nd": True, b"type": dtype, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}


def as_npy(array: Array) -> dict[str, Any]:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def encode(request: object, form: ArrayForm) -> bytes:
    return msgspec.msgpack.encode(request, enc_hook=form)


def decode(reply: bytes) -> Any:
    """Arrays stay as the maps that they came as, until `read_array` is asked for one."""
    if len(reply) > MAX_REPLY_BYTES:
        raise LinkError(f"sent {len(reply)} bytes, and a reply may have {MAX_REPLY_BYTES}")
    try:
        return msgspec.msgpack.decode(reply)
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError, ValueError) as error:
        raise LinkError(f"sent something that is not MessagePack: {error}") from error


def read_array(packed: object, name: str) -> Array:
    """`packed` is in any of the three forms, or is a nested list. The result is float64."""
    order: Any = "C"
    try:
        match packed:
            case list():
                return np.array(packed, np.float64)
            case {"__ndarray_class__": _, "as_npy": bytes(npy)}:
                # np.load would reserve as much memory as the header claims.
                np.lib.format.read_magic(file := io.BytesIO(npy))
                shape, fortran, found = np.lib.format.read_array_header_1_0(file)
                dtype, data, order = found.str, file.read(), "F" if fortran else "C"
            case {b"__ndarray__": _, b"dtype": dtype, b"shape": shape, b"data": data}:
                pass
            case {b"nd": True, b"type": dtype, b"shape": shape, b"data": data}:
                pass
            case _:
                raise ValueError("it is no array")
        if not (isinstance(dtype, str) and _NUMBERS.fullmatch(dtype)):
            raise ValueError(f"its dtype is {dtype!r}, and only plain numbers are read")
        return np.frombuffer(data, dtype).reshape(shape, order=order).astype(np.float64)
    except Exception as error:  # NumPy's parser of headers alone raises five kinds.
        raise LinkError(f"sent {name!r} in a form that cannot be read: {error}") from error
