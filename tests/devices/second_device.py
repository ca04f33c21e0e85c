"""A device named `second` that computes on the CPU, and is as strict as a GPU about where tensors are.

It is a PyTorch back end written in Python. One cannot be removed again, so tests use it in a child process.
"""

from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("second")
SECOND, CPU, aten = torch.device("second", 0), torch.device("cpu"), torch.ops.aten
counts = Counter()
"""Of each operation on the device, and under "waits" of those for which a GPU's host would wait."""

_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_COPYING = aten.copy_, aten._to_copy, aten.to
_READING = aten._local_scalar_dense, aten.item, aten.is_nonzero, aten.nonzero, aten.equal


class OnSecond(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(held.is_inference()):
            made = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=SECOND, **layout)
        made.held = held
        return made

    def __repr__(self):
        return f"OnSecond({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError("a tensor on second:0 needs .cpu() before .numpy()")

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **kwargs or {})


def _run(op, /, *args, **kwargs):
    kind, given = op.overloadpacket, tree_leaves((args, kwargs))
    if kind is aten.to:  # Inference mode hands it over whole.
        return op.decompose(*args, **kwargs)
    counts[kind.__name__] += 1
    # As with CUDA, a scalar may be on the CPU, and so may the indices into a tensor that is not.
    checked = [args[0], *args[2:3]] if kind in _INDEXING else [] if kind in _COPYING else given
    written = args[:1] if op._schema.is_mutable and kind not in _COPYING else ()
    if any(_on_cpu(each) and each.dim() for each in checked) or any(map(_on_cpu, written)):
        raise RuntimeError(f"{op} was given tensors on two devices, cpu and second:0")
    leaves = kwargs.get("device") == CPU
    if kind is aten.copy_:
        counts["waits"] += _on_cpu(args[0]) or (_on_cpu(args[1]) and not any(args[2:]))
    elif kind in _INDEXING:
        counts["waits"] += any(_on_cpu(i) or i.dtype == torch.bool for i in args[1] if i is not None)
    else:
        counts["waits"] += kind in _READING or (leaves and kind is aten._to_copy)
    result = op(*tree_map(_held, args), **tree_map(_held, kwargs))
    own = {
        id(_held(each)): each for each in given if isinstance(each, torch.Tensor) and op._schema.is_mutable
    }

    def placed(value):
        if not isinstance(value, torch.Tensor) or leaves:
            return value
        return own[id(value)] if id(value) in own else OnSecond(value)

    return tree_map(placed, result)


def _on_cpu(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, OnSecond)


def _held(value):
    return value.held if isinstance(value, OnSecond) else CPU if isinstance(value, torch.device) else value


def _copy_from(source, target, non_blocking=False):
    return _run(aten.copy_.default, target, source, non_blocking)


_library = torch.library.Library("aten", "IMPL")
for _op in (aten.empty.memory_format, aten.empty_strided.default):
    _library.impl(_op, lambda *args, op=_op, **kwargs: _run(op, *args, **kwargs), "PrivateUse1")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
