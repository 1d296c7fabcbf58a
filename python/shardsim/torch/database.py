"""The ATen calls that PyTorch's operator samples make, forward and backward."""

from __future__ import annotations

import contextlib
import functools
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch

from . import _private
from ._private import Overload
from .calls import Call, short_name
from .nests import map_tensors, tensors_in

#: Over all tensors of a call.
MAX_ELEMENTS = 2000
_SAMPLES_PER_ENTRY = 60
_SAMPLES_PER_ENTRY_IN_A_SWEEP = 5
_NEAREST_ENTRIES = 3


@functools.cache
def family(op: Overload) -> str:
    """The name that an op shares with its in-place, `out=`, functional and foreach variants."""
    return re.sub(r"^_foreach_|_functional$", "", short_name(op)).strip("_")


@functools.cache
def _trigrams(name: str) -> frozenset[str]:
    padded = "_" + re.sub(r"nn\.functional\.|native_|_backward|_forward", "", name).replace(".", "_").strip("_") + "_"
    return frozenset(padded[at : at + 3] for at in range(len(padded) - 2))


@functools.cache
def entries() -> Sequence[Any]:
    """Empty where the database does not import."""
    try:
        return _private.operator_database()
    except ImportError:
        return []


@functools.cache
def _record(index: int, samples: int) -> dict[str, list[Call]]:
    entry = entries()[index]
    calls: dict[str, list[Call]] = defaultdict(list)

    def record(op: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if Call(op, args, kwargs).elements <= MAX_ELEMENTS:
            calls[family(op)].append(Call(op, *map_tensors(lambda t: t.detach().clone(), (args, kwargs))))
        return op(*args, **kwargs)

    dtype = torch.float32 if torch.float32 in entry.supported_dtypes("cpu") else torch.int64
    differentiable = entry.supports_autograd and dtype.is_floating_point
    torch.default_generator.manual_seed(0)
    random.seed(0)
    # The database holds samples that fail on purpose, or for want of a library. Many seed every kind of device,
    # which takes longer than the rest of the sample.
    with contextlib.suppress(Exception), mock.patch("torch.manual_seed", torch.default_generator.manual_seed):
        for sample in itertools.islice(_private.database_samples(entry, dtype, differentiable), samples):
            with contextlib.suppress(Exception), _private.Intercept(record):
                results = [t for t in tensors_in(entry(sample.input, *sample.args, **sample.kwargs)) if t.requires_grad]
                torch.autograd.backward(results, [torch.rand_like(result) for result in results])
    return calls


@functools.cache
def _nearest_first(name: str) -> list[int]:
    def distance(index: int) -> float:
        entry = entries()[index]
        ours, theirs = _trigrams(name), _trigrams(f"{entry.name}_{entry.variant_test_name}")
        return -len(ours & theirs) / len(ours | theirs)

    return sorted(range(len(entries())), key=distance)


def recorded_calls(op: Overload, sweep: bool = False) -> list[Call]:
    """Calls of the op's family from the entries with the nearest names, or with `sweep` from all entries."""
    name = family(op)
    nearest = _nearest_first(name)
    if sweep:
        return [call for index in nearest for call in _record(index, _SAMPLES_PER_ENTRY_IN_A_SWEEP).get(name, [])]
    return [call for index in nearest[:_NEAREST_ENTRIES] for call in _record(index, _SAMPLES_PER_ENTRY).get(name, [])]
