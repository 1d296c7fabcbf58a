"""Where in memory a tensor's elements are. `.data =` and shared storage change that without an op."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Footprint:
    """Equal for two tensors that show the same elements in the same way."""

    #: Held, so that no other storage gets its identity.
    storage: torch.UntypedStorage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    #: Whether it reads as the conjugate, or the negative, of what is stored.
    bits: tuple[bool, bool]

    @staticmethod
    def of(tensor: torch.Tensor) -> Footprint:
        place = tensor.untyped_storage(), int(tensor.storage_offset())
        return Footprint(
            *place, tuple(tensor.shape), tensor.stride(), tensor.dtype, (tensor.is_conj(), tensor.is_neg())
        )

    def without_values(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")

    @property
    def span(self) -> tuple[int, int, int]:
        """Its address space, its first byte, and the byte after its last. Each meta storage is a space of its own."""
        on_meta = self.storage.device.type == "meta"
        first = (0 if on_meta else self.storage.data_ptr()) + self.offset * self.dtype.itemsize
        reach = 0 if 0 in self.shape else 1 + sum((size - 1) * step for size, step in zip(self.shape, self.strides))
        return id(self.storage) if on_meta else 0, first, first + reach * self.dtype.itemsize

    def _addresses(self) -> torch.Tensor:
        _, first, end = self.span
        return torch.arange(first, end, self.dtype.itemsize, device="cpu").as_strided(self.shape, self.strides)

    def interleaves(self, other: Footprint) -> bool:
        """Whether the two have no element in common although their spans meet, as two columns of a matrix."""
        comparable = self.dtype == other.dtype and self.storage.device.type != "meta"
        return comparable and not torch.isin(self._addresses(), other._addresses()).any()


def meeting(footprints: Mapping[str, Footprint]) -> Iterator[tuple[str, str]]:
    """The pairs whose spans meet."""
    open_spans: list[tuple[tuple[int, int], str]] = []
    for (space, first, end), name in sorted((footprint.span, name) for name, footprint in footprints.items()):
        if first < end:
            open_spans = [(last, other) for last, other in open_spans if last > (space, first)]
            yield from ((other, name) for _, other in open_spans)
            open_spans.append(((space, end), name))
