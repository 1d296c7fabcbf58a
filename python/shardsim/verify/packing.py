"""Pickles the checks' messages. PyTorch's own pickling of a tensor writes an archive of its whole storage."""

from __future__ import annotations

import ctypes
import io
import pickle
from collections.abc import Iterable
from typing import Any

import torch

from ._private import unseen

_PLAIN = (torch.Tensor, torch.nn.Parameter)
LARGE_BYTES = 1 << 16


def _unpack_tensor(data: Any, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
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


def pack(message: Any) -> tuple[bytes, list[memoryview]]:
    """The pickle, and as its attachments the memory of large tensors."""
    attachments: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < LARGE_BYTES:
            return True
        attachments.append(buffer.raw())
        return False

    pickled = io.BytesIO()
    with unseen():
        _Pickler(pickled, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside).dump(message)
    return pickled.getvalue(), attachments


def unpack(pickled: bytes, attachments: Iterable[Any]) -> Any:
    """Attachments are not copied, and equal ones share their memory. So their tensors must never be written to."""
    with unseen():
        return pickle.loads(pickled, buffers=attachments)
