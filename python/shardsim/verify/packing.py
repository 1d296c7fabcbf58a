"""Pickles the checks' messages. PyTorch's own pickling of a tensor writes an archive of its whole storage."""

from __future__ import annotations

import ctypes
import pickle
from types import SimpleNamespace
from typing import Any

import torch

from ._private import unseen

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _unpack_tensor(data: bytearray, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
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
    """Buffers that make the pickle when joined. Those of large tensors are the tensors' own memory."""
    parts: list[Any] = []
    with unseen():
        _Pickler(SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL).dump(message)
    return parts


def unpack(data: bytes | memoryview) -> Any:
    with unseen():
        return pickle.loads(data)
