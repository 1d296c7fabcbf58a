"""Pickles the checks' messages. PyTorch's own pickling of a tensor writes an archive of its whole storage."""

from __future__ import annotations

import ctypes
import io
import pickle
from typing import Any

import torch

from ._private import unseen


def _unpack_tensor(data: bytes, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    with unseen():
        tensor = torch.empty(shape, dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided or value.is_meta:
            return NotImplemented
        with unseen():
            dense = value.detach().resolve_conj().resolve_neg().contiguous()
            data = bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())) if dense.nbytes else b""
        return _unpack_tensor, (data, tuple(value.shape), value.dtype)


def pack(message: Any) -> bytes:
    out = io.BytesIO()
    _Pickler(out, pickle.HIGHEST_PROTOCOL).dump(message)
    return out.getvalue()


def unpack(data: bytes | memoryview) -> Any:
    return pickle.loads(data)
