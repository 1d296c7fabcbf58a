"""Finds the models that a script uses, and names their modules and weights without the prefixes of wrappers."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from . import _private
from .deposits import deposit
from .progress import copy_of, wrap
from .protocol import Channel
from .records import Ranks, Weight
from .values import digest


def _wrapped_by(module: nn.Module) -> nn.Module | None:
    children = _private.children_of(module)
    if len(children) != 1 or not children.keys() <= _private.WRAPPED or any(True for _ in _private.own_weights(module)):
        return None
    return next(iter(children.values()))


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _walk(module: nn.Module, name: str, path: tuple[int, ...] = ()) -> Iterator[tuple[str, nn.Module]]:
    if id(module) in path:
        return
    yield name, module
    is_wrapper = _wrapped_by(module) is not None
    for key, child in _private.children_of(module).items():
        yield from _walk(child, name if is_wrapper else _join(name, key), (*path, id(module)))


@dataclass(eq=False)
class Watched:
    """A weight, the record of it, and the module attributes that hold it."""

    tensor: torch.Tensor
    record: Weight
    owners: list[tuple[nn.Module, str]] = field(default_factory=list)

    def take_gradient(self, channel: Channel, is_final: bool, scale: torch.Tensor | None = None) -> None:
        gradient = self.tensor.grad if self.tensor.is_leaf else None
        if gradient is None:
            # Megatron and its kin accumulate there, in a wider dtype.
            gradient, is_final = getattr(self.tensor, "main_grad", None), False
        if isinstance(gradient, torch.Tensor) and not self.record.is_buffer:
            self.keep_gradient(channel, gradient, scale)
            self.record.gradient_is_final = is_final and not self.record.may_be_data

    def keep_gradient(self, channel: Channel, gradient: torch.Tensor, scale: torch.Tensor | None = None) -> None:
        held = copy_of(gradient)
        if held and scale is not None:
            with _private.unseen():
                held.local /= scale
        self.record.gradient = held and deposit(channel, held, key=(id(self.record),))

    def has_changed(self) -> bool:
        local, before = _private.local_of(self.tensor), self.record.before.local
        with _private.unseen():
            return (
                local is not None
                and (local.shape, local.dtype) == (before.shape, before.dtype)
                and not before.equal(local)
            )


class Model:
    """A tree of modules, for one period. With no root, it holds loose tensors."""

    def __init__(self, root: nn.Module | None, index: int) -> None:
        self.index = index
        self.modules = list(_walk(root, "")) if root is not None else []
        self.weights: list[Watched] = []
        self.trains = False
        #: Some parameter has no values between passes.
        self.is_hollow = False
        #: Its tensors only have gradients, as inputs may. They are weights if the script goes on to change them.
        self.is_guess = False
        #: The ids of the modules that have run.
        self.ran: set[int] = set()

    def _lasting(self) -> dict[int, torch.Tensor]:
        return {key: kept for _, module in self.modules for key, kept in _private.sharded_by_fsdp(module).items()}

    def parameters(self) -> list[torch.Tensor]:
        weights = (weight for _, module in self.modules for weight in _private.own_weights(module))
        return [tensor for _, tensor, is_buffer in weights if not is_buffer]

    def stand_ins(self) -> set[int]:
        """The ids of what FSDP has gathered."""
        return set(self._lasting())

    def read_weights(self) -> tuple[list[str], list[str]]:
        """Copies them as they are now. Gives the names of the parameters that cannot be read, and of the empty ones."""
        lasting = self._lasting()
        unreadable: list[str] = []
        empty: list[str] = []
        replicas: dict[str, Ranks] = {}
        found: dict[int, Watched] = {}
        with _private.unseen():
            random_state = digest(torch.get_rng_state())
        for prefix, module in self.modules:
            ranks, ignored = _private.replicated_by(module)
            for inner, part in _walk(module, "") if ranks else ():
                names = (_join(inner, key) for key, _, _ in _private.own_weights(part))
                replicas |= {_join(prefix, name): ranks for name in names if name not in ignored}
            for key, tensor, is_buffer in _private.own_weights(module):
                name, tensor = _join(prefix, key), lasting.get(id(tensor), tensor)
                if id(tensor) not in found:
                    if (before := copy_of(tensor)) is None or not (before.local.numel() or before.spread):
                        if not is_buffer:
                            (empty if before else unreadable).append(name)
                        continue
                    record = Weight(self.index, [], before, is_buffer=is_buffer, replicated_over=replicas.get(name, ()))
                    record.in_norm = isinstance(module, (nn.LayerNorm, nn.RMSNorm))
                    record.random_state = random_state
                    found[id(tensor)] = Watched(tensor, record)
                found[id(tensor)].record.names.append(name)
                found[id(tensor)].record.classes[name] = type(module).__name__
                found[id(tensor)].owners.append((module, key))
        self.weights, self.is_hollow = list(found.values()), bool(unreadable or empty)
        return unreadable, empty

    def refresh(self) -> None:
        """Follows weights that were replaced by new tensors, as buffers often are."""
        lasting = self._lasting()
        for weight in self.weights:
            for module, key in weight.owners[:1]:
                held = {name: tensor for name, tensor, _ in _private.own_weights(module)}.get(key, weight.tensor)
                weight.tensor = lasting.get(id(held), held)


class Models(list[Model]):
    """Those of one period."""

    @property
    def have_modules(self) -> bool:
        return any(model.modules for model in self)

    def weights(self) -> Iterator[Watched]:
        for model in self:
            model.refresh()
            yield from model.weights


class Census:
    """Knows every live module, so that one which is called by itself can be named by the model that it is part of."""

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
        self._serials = itertools.count()
        wrap(nn.Module, "__init__", self._count)
        wrap(nn.Module, "__setstate__", self._count)

    def _count(self, original: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        self._alive[next(self._serials)] = module

    def _roots(self) -> list[nn.Module]:
        modules = list(self._alive.values())
        inner = {id(child) for module in modules for child in _private.children_of(module).values()}
        return [module for module in modules if id(module) not in inner]

    def root_of(self, module: nn.Module) -> nn.Module:
        """The largest tree that it is part of; of equals, the newest, which is the outer wrapper."""
        best, most = module, 0
        for root in self._roots():
            members = {id(member) for _, member in _walk(root, "")}
            if id(module) in members and len(members) >= most:
                best, most = root, len(members)
        return best

    def names_of_parameters(self) -> dict[int, str]:
        modules = (pair for root in self._roots() for pair in _walk(root, ""))
        return {id(t): _join(prefix, key) for prefix, module in modules for key, t, _ in _private.own_weights(module)}
