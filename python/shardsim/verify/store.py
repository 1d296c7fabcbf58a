"""The key-value store that ranks share. The host holds it, so no port is opened and no wait goes unnoticed."""

from __future__ import annotations

from collections.abc import Iterable

import torch.distributed as dist

from .link import Link


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class Store(dist.Store):
    #: PyTorch's C++ holds a store without keeping its Python half alive.
    _made: list[Store] = []  # noqa: RUF012

    def __init__(self, link: Link, prefix: str) -> None:
        super().__init__()
        self._link, self._prefix = link, prefix
        self._made.append(self)

    def set(self, key: str, value: str | bytes) -> None:
        self._link.store("set", self._prefix + key, _bytes(value))

    def get(self, key: str) -> bytes:
        return self._link.store("get", self._prefix + key)

    def add(self, key: str, amount: int) -> int:
        return int(self._link.store("add", self._prefix + key, b"%d" % amount))

    def append(self, key: str, value: str | bytes) -> None:
        self._link.store("append", self._prefix + key, _bytes(value))

    def compare_set(self, key: str, expected: str | bytes, desired: str | bytes) -> bytes:
        return self._link.store("compare_set", self._prefix + key, _bytes(desired), _bytes(expected))

    def check(self, keys: Iterable[str]) -> bool:
        return all(self._link.store("check", self._prefix + key) == b"1" for key in keys)

    def wait(self, keys: Iterable[str], timeout: object = None) -> None:
        for key in keys:
            self.get(key)

    def delete_key(self, key: str) -> bool:
        return self._link.store("erase", self._prefix + key) == b"1"

    def num_keys(self) -> int:
        return int(self._link.store("count", self._prefix))

    def clone(self) -> Store:
        return self
