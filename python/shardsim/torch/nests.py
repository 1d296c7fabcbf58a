"""Walks the nests of lists, tuples and dicts that an op's arguments and results are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

# PyTorch's pytrees do the same, but take several times as long, and an audit is mostly this.


def items_of(kind: Any, nest: Any) -> Iterator[Any]:
    if isinstance(nest, kind):
        yield nest
    elif isinstance(nest, (list, tuple, dict)):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from items_of(kind, item)


def replace_items(kind: Any, change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, kind):
        return change(nest)
    if isinstance(nest, dict):
        return {key: replace_items(kind, change, item) for key, item in nest.items()}
    if isinstance(nest, (list, tuple)):
        items = [replace_items(kind, change, item) for item in nest]
        return items if isinstance(nest, list) else tuple(items)
    return nest


def tensors_in(nest: Any) -> Iterator[torch.Tensor]:
    return items_of(torch.Tensor, nest)


def map_tensors(change: Callable[[torch.Tensor], Any], nest: Any) -> Any:
    return replace_items(torch.Tensor, change, nest)
