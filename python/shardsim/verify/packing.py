"""Pickles the checks' messages. PyTorch's own pickling of a tensor writes an archive of its whole storage."""

from __future__ import annotations

import array
import ctypes
import io
import pickle
from typing import Any

import torch

from ._private import unseen

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_LARGE = 1 << 16
_ALIGNMENT = 16


def _unpack_tensor(data: bytearray | memoryview, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(data, dtype=dtype).view(shape) if data else torch.empty(shape, dtype=dtype, device="cpu")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) not in _PLAIN or value.layout != torch.strided or value.is_meta:
            return NotImplemented
        dense = value.resolve_conj().resolve_neg().contiguous()
        memory: Any = (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())
        memory.owner = dense
        data = pickle.PickleBuffer(memory) if dense.nbytes else bytearray()
        return _unpack_tensor, (data, tuple(value.shape), value.dtype)


def pack(message: Any) -> list[Any]:
    """Buffers to be joined: the pickle, large tensors' own memory, and the sizes of all these."""
    large: list[pickle.PickleBuffer] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE:
            return True
        large.append(buffer)
        return False

    pickled = io.BytesIO()
    with unseen():
        _Pickler(pickled, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside).dump(message)
    parts = [pickled.getbuffer(), *(buffer.raw() for buffer in large)]
    padded = (piece for part in parts for piece in (part, bytes(-part.nbytes % _ALIGNMENT)))
    return [*padded, array.array("q", [*(part.nbytes for part in parts), len(parts)])]


def unpack(data: Any) -> Any:
    """Large tensors are not copied: they keep the writable buffer `data` alive."""
    whole = memoryview(data)
    words, parts, start = whole.cast("q"), [], 0
    for size in words[-1 - words[-1] : -1]:
        parts.append(whole[start : start + size])
        start += size + -size % _ALIGNMENT
    with unseen():
        return pickle.loads(parts[0], buffers=parts[1:])
